//! Alone in its program, since it installs the global subscriber.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "helpers of tests")]

#[path = "connection/server.rs"]
#[allow(dead_code, reason = "shared with the other tests")]
mod server;

use std::io;
use std::sync::Mutex;

use ade_protocol::action::Create;
use ade_protocol::config::{McpServer, Provider};
use ade_protocol::method::{Call, Initialize};
use serde_json::json;
use server::*;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn secrets_reach_no_log_and_no_error() {
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(|| Log).init();
    let mut create = Create::new(Provider::Codex, "m");
    let remote = McpServer::http("http://localhost/mcp").header("Authorization", "hunter2");
    create.mcp_servers.insert("a".into(), remote.into());
    create.mcp_servers.insert("b".into(), McpServer::stdio("b").env("KEY", "hunter2").into());
    let create = Call::new(None, &create);
    let handshake = Initialize::new("app", 1, Some("hunter2"));

    let (connection, mut server) = connect(1 << 16);
    let serve = async move {
        for _ in 0..2 {
            // The runtime echoes a session's configuration: here well, twice, and garbled.
            let request = server.request().await.unwrap();
            assert!(request.to_string().contains("hunter2"));
            let result = json!({ "result": request["params"]["args"], "echo": request });
            let reply = json!({ "id": request["id"], "result": result });
            server.write(format!("{reply}\n{reply}\n!{reply}\n{request}\n")).await;
        }
        server.request().await.unwrap();
    };
    let call = async {
        let shaken = connection.call(&handshake).await.unwrap();
        let created = connection.call(&create).await.unwrap();
        let cut_off = connection.call(&create).await.unwrap_err();
        format!("{shaken:?} {created:?} {cut_off} {cut_off:?} {connection:?}")
    };
    let (shown, ()) = soon(async { tokio::join!(call, serve) }).await;

    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    assert!(log.contains("calling the runtime") && log.contains("not JSON"), "{log}");
    assert!(!log.contains("hunter2"), "{log}");
    assert!(!shown.contains("hunter2"), "{shown}");
}
