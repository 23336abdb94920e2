//! As little of an MCP client as shows what is on the wire.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

pub(crate) fn frame(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

#[derive(Clone)]
pub(crate) struct Client {
    port: u16,
    pub(crate) verb: &'static str,
    pub(crate) headers: String,
}

impl Client {
    pub(crate) fn new(port: u16, token: &str) -> Self {
        let headers = format!("Host: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n");
        Self { port, verb: "POST", headers }
    }

    pub(crate) async fn send(&self, body: &str) -> TcpStream {
        let request = format!(
            "{} /mcp HTTP/1.1\r\n{}Accept: application/json, text/event-stream\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
            self.verb,
            self.headers,
            body.len(),
        );
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        soon(stream.write_all(request.as_bytes())).await.unwrap();
        stream
    }

    /// The status and the body of the response.
    pub(crate) async fn exchange(&self, body: &str) -> (u16, String) {
        let mut response = String::new();
        soon(self.send(body).await.read_to_string(&mut response)).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        assert!(status != 200 || head.contains("content-type: application/json"), "{head}");
        (status, body.to_owned())
    }

    pub(crate) async fn status(&self) -> u16 {
        self.exchange(&frame("ping", json!({}))).await.0
    }

    pub(crate) async fn request(&self, method: &str, params: Value) -> Value {
        let (status, body) = self.exchange(&frame(method, params)).await;
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    pub(crate) async fn names(&self) -> Vec<String> {
        let reply = self.request("tools/list", json!({})).await;
        let tools = reply["result"]["tools"].as_array().unwrap();
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The text of the result, or of the tool error.
    pub(crate) async fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let reply =
            self.request("tools/call", json!({ "name": name, "arguments": arguments })).await;
        let text = reply["result"]["content"][0]["text"].as_str().unwrap().to_owned();
        if reply["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }
}
