//! A client for a thread's MCP servers: streamable HTTP, on loopback only.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};

use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::text;

const PROTOCOL: &str = "2025-06-18";
const SESSION: &str = "mcp-session-id";

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Shakes hands with the server, makes one request and returns its result.
pub(super) async fn request(server: &Value, method: &str, params: Value) -> Outcome<Value> {
    if server["type"] != "http" {
        return Err("the mock calls only MCP servers of type http".into());
    }
    let mut client = Client { server, session: None };
    let hello = json!({"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": {"name": "ade-mock", "version": "1"}});
    client.call(1, "initialize", hello).await?;
    client.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
    client.call(2, method, params).await
}

struct Client<'a> {
    server: &'a Value,
    session: Option<HeaderValue>,
}

impl Client<'_> {
    async fn call(&mut self, id: u8, method: &str, params: Value) -> Outcome<Value> {
        let body = self
            .post(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
            .await?;
        let reply = reply_in(&body, id).ok_or("the MCP server sent no JSON-RPC reply")?;
        match reply.get("error") {
            Some(error) => Err(text(&error["message"]).into()),
            None => Ok(reply["result"].clone()),
        }
    }

    async fn post(&mut self, message: Value) -> Outcome<Vec<u8>> {
        let url: Uri = text(&self.server["url"]).parse()?;
        let address = loopback(&url)
            .ok_or("the mock calls only MCP servers at an http:// address on loopback")?;
        let mut request = Request::post(url.path_and_query().map_or("/", |path| path.as_str()))
            .header(HOST, url.authority().map_or("", |authority| authority.as_str()))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream")
            .header("mcp-protocol-version", PROTOCOL);
        for (name, value) in self.server["headers"].as_object().into_iter().flatten() {
            request = request.header(name, text(value));
        }
        if let Some(session) = &self.session {
            request = request.header(SESSION, session);
        }
        let request = request.body(message.to_string())?;

        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(address).await?))
                .await?;
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head, body.collect().await?.to_bytes()))
        };
        // The connection is driven here, so that an interrupt closes it.
        let ((head, body), ()) = tokio::try_join!(exchange, connection)?;
        if !head.status.is_success() {
            return Err(format!("the MCP server answered {}", head.status).into());
        }
        self.session = head.headers.get(SESSION).cloned().or(self.session.take());
        Ok(body.into())
    }
}

/// A body is one JSON reply, or server-sent events with the reply among them.
fn reply_in(body: &[u8], id: u8) -> Option<Value> {
    let events = body.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    let mut messages = events.filter_map(|data| serde_json::from_slice::<Value>(data).ok());
    let is_reply = |message: &Value| message["id"] == id && message["method"].is_null();
    serde_json::from_slice(body).ok().or_else(|| messages.find(is_reply))
}

fn loopback(url: &Uri) -> Option<(IpAddr, u16)> {
    let address = match url.host()? {
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        host => host.trim_matches(['[', ']']).parse::<IpAddr>().ok()?,
    };
    (url.scheme_str() == Some("http") && address.is_loopback())
        .then_some((address, url.port_u16().unwrap_or(80)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_found_among_server_sent_events() {
        let body = b"data:\r\n\r\ndata: {\"id\":2,\"method\":\"ping\"}\n\ndata: {\"id\":2,\"result\":7}\r\n\r\n";
        assert_eq!(reply_in(body, 2), Some(json!({"id": 2, "result": 7})));
        assert_eq!(reply_in(b"<html>", 2), None);
    }

    #[test]
    fn only_plain_loopback_addresses_are_called() {
        let allowed = |url: &str| loopback(&url.parse().unwrap()).is_some();
        assert!(
            allowed("http://127.0.0.1:7/mcp")
                && allowed("http://[::1]:7")
                && allowed("http://localhost")
        );
        assert!(
            !allowed("http://example.test")
                && !allowed("http://192.0.2.1")
                && !allowed("https://127.0.0.1")
        );
    }
}
