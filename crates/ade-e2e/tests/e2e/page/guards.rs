use ade_e2e::Lab;
use anyhow::Result;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::Server;
use crate::support::signal;

const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                       Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

/// The head of the response.
async fn get(server: &Server, path: &str, headers: &str) -> Result<String> {
    let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", server.port)).await?);
    let upgrade = if path.starts_with("/ws") { UPGRADE } else { "" };
    stream.write_all(format!("GET {path} HTTP/1.1\r\n{headers}{upgrade}\r\n").as_bytes()).await?;
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    Ok(head)
}

async fn exchange(server: &Server, messages: &[String]) -> Result<Vec<Value>> {
    let address = format!("ws://127.0.0.1:{}/ws?token={}", server.port, server.token);
    let (mut socket, _) = tokio_tungstenite::connect_async(address).await?;
    let mut replies = Vec::new();
    for message in messages {
        socket.send(message.as_str().into()).await?;
        replies.push(serde_json::from_str(socket.next().await.unwrap()?.to_text()?)?);
    }
    Ok(replies)
}

pub(super) async fn only_the_page_gets_in(lab: Lab) -> Result<()> {
    let mut serve = lab.serve(0)?;
    let server =
        Server::run(serve.args(["--permissions", "deny", "--cwd"]).arg(lab.project()), 0).await?;
    let (port, token) = (server.port, server.token.as_str());
    assert_eq!(hex::decode(token)?.len(), 32);
    let own = format!("Host: 127.0.0.1:{port}\r\n");
    let from = |origin: &str| format!("{own}Origin: {origin}\r\n");
    let (wrong, longer) = ("0".repeat(token.len()), format!("{token}0"));
    for (path, admitted) in [("/?token=$", 200), ("/assets/$/main.js", 200), ("/ws?token=$", 101)] {
        for (token, headers, status) in [
            (token, own.clone(), admitted),
            (token, from(&format!("http://127.0.0.1:{port}")), admitted),
            (token, format!("Host: localhost:{port}\r\n"), admitted),
            ("", own.clone(), 401),
            (&wrong, own.clone(), 401),
            (&token[..8], own.clone(), 401),
            (&longer, own.clone(), 401),
            (token, from("http://site.example"), 403),
            (token, from("null"), 403),
            (token, from("http://127.0.0.1:1"), 403),
            (token, from(&format!("http://127.0.0.1:{port}.site.example")), 403),
            (token, format!("Host: site.example:{port}\r\n"), 403),
            (token, "Host: 127.0.0.1\r\n".into(), 403),
            (token, String::new(), 403),
        ] {
            let head = get(&server, &path.replace('$', token), &headers).await?;
            assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{path} {headers}: {head}");
            assert!(head.contains("content-security-policy: default-src 'none'"), "{head}");
        }
    }
    for path in ["/", "/ws", "/assets/main.js", "/markdown"] {
        assert!(get(&server, path, &own).await?.starts_with("HTTP/1.1 401"), "{path}");
    }

    let long = json!({ "id": 1, "method": "doctor", "args": ["x".repeat(5 << 20)] }).to_string();
    let list = json!({ "id": "two", "method": "threads.list" }).to_string();
    let replies = exchange(&server, &["{".into(), long, list]).await?;
    assert_eq!(replies[0]["error"]["code"], "protocol_error");
    assert_eq!(replies[1]["error"]["code"], "invalid_option");
    assert_eq!(replies[2], json!({ "id": "two", "ok": true, "value": [] }));

    // A thread has the page's model and the command line's policy and folder.
    let asked =
        json!({ "provider": "codex", "model": lab.model_id(), "permissions": "always-allow" });
    exchange(&server, &[json!({ "method": "threads.open", "args": ["a", asked] }).to_string()])
        .await?;
    let created = lab.control().await?.calls_of("create").await?.remove(0);
    assert_eq!(crate::threads::support::stored(&lab)?["a"]["permissionPolicy"]["fallback"], "deny");
    assert_eq!(created["requestedCwd"], json!(lab.project()));

    let second = lab.serve(port)?.output().await?;
    let complaint = String::from_utf8(second.stderr)?;
    assert!(!second.status.success() && complaint.contains("another --port"), "{complaint}");
    server.stop().await
}

pub(super) async fn the_demo_serves_its_tour(lab: Lab) -> Result<()> {
    let mut demo = Command::new(lab.site().target().join("debug/ade-demo"));
    // Ctrl-C goes to the whole group, and the demo leaves it to `ade-chat`.
    #[cfg(unix)]
    demo.process_group(0);
    let mut server = Server::run(demo.args(["--mock", "--serve"]), 2).await?;
    let export = json!({ "method": "thread.export", "args": ["tour"] }).to_string();
    let reply = exchange(&server, &[export]).await?.remove(0);
    assert!(reply["value"].as_str().is_some_and(|all| all.contains("`approve`")), "{reply}");
    signal("INT", &format!("-{}", server.process.id().unwrap())).await?;
    assert!(server.process.wait().await?.success());
    Ok(())
}
