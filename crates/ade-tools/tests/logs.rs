//! Nothing secret is logged. A program of its own, because it takes the global subscriber.
#![cfg(test)]

#[expect(dead_code, reason = "shared with the other tests")]
#[path = "tools/client.rs"]
mod client;

use std::io;
use std::sync::Mutex;

use ade_tools::{Tool, ToolServer};
use serde_json::{Map, Value, json};

use crate::client::Client;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Capture;

impl io::Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_trace_has_the_hosts_lines_but_no_token_argument_or_result() {
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(|| Capture).init();
    let tool = Tool::new("look", "", |_: Map<String, Value>, context| async move {
        tracing::info!(?context, "the host's own line");
        Ok::<_, String>("secret result")
    });
    let server = ToolServer::bind(0).await.unwrap();
    server.serve("main", "secret-token", vec![tool.clone()], |_| false);
    let client = Client::new(server.port(), "secret-token");
    assert_eq!(
        client.call("look", json!({ "value": { "a": "secret" } })).await.unwrap(),
        "secret result"
    );
    assert_eq!(Client::new(server.port(), "secret-guess").status().await, 401);
    tracing::info!(?server, ?tool);

    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    assert!(log.contains("the host's own line") && !log.contains("secret"), "{log}");
}
