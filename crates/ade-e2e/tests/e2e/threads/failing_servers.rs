//! MCP servers that do not start, or cannot be reached.

use std::future::ready;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Reply;
use ade_sdk::{ClientEvent, McpServer, Subscription};
use anyhow::{Result, bail};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::any;
use futures_util::{FutureExt, StreamExt};
use tokio::net::{TcpListener, TcpSocket};

use super::STDIO_SERVER;
use super::support::so_far;
use crate::cli::program::send;
use crate::support::{say, warnings};

const SECRET: &str = "hush-hush";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, each_failed_server_is_named_once_with_its_reason)
            .shares_runtime(),
        Scenario::new(Backends::CURRENT.only(&[Agent::Claude]), ade_chat_warns_of_a_failed_server),
    ]
}

/// Those so far, by the server's name.
fn failures(events: &mut Subscription<ClientEvent>) -> Vec<String> {
    let mut all = Vec::new();
    while let Some(Some(event)) = events.next().now_or_never() {
        if let ClientEvent::McpServerFailed { key, server, reason, .. } = event {
            all.push(format!("{key} {server}: {reason}"));
        }
    }
    all.sort();
    all
}

async fn each_failed_server_is_named_once_with_its_reason(lab: Lab) -> Result<()> {
    // The port is ours, and nothing listens on it.
    let closed = TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    let away = McpServer::http(format!("http://{}/mcp?key={SECRET}", closed.local_addr()?));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let locked = McpServer::http(format!("http://{}/mcp", listener.local_addr()?));
    let refuse = async || (StatusCode::UNAUTHORIZED, format!("{SECRET} is no key of ours"));
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", any(refuse))).into_future());
    let shell = |name: &str, script: &str| {
        let file = lab.dir().join(name);
        std::fs::write(&file, script)
            .map(|()| McpServer::stdio("/bin/sh").arg(file.to_str().unwrap()))
    };
    let dying = shell("dying", r#"echo "The licence $LICENCE is over" >&2; exit 3"#)?;
    let options = (lab.options().mcp_server("away", away.header("X-Key", SECRET)))
        .mcp_server("dies_early", dying.env("LICENCE", SECRET))
        .mcp_server("locked", locked.header("X-Key", SECRET))
        .mcp_server("missing", McpServer::stdio("no-such-server"))
        .mcp_server("works", shell("working", &format!("echo Starting >&2\n{STDIO_SERVER}"))?);
    let ade = lab.builder().start().await?;
    if !lab.backend().is_real() {
        let reply = (Reply::new().server_fails("away", format!("No connection with {SECRET}")))
            .server_fails("dies_early", format!("The licence {SECRET} is over"))
            .server_fails("locked", "401")
            .server_fails("missing", "no-such-server: command not found");
        lab.script(|script| script.once("{{hold}}", reply.hold().say("Hi"))).await?;
    }
    let mut events = ade.events();
    let thread = ade.threads().open("a", options).await?;
    let mut live = thread.events();
    // Codex tells when it has given up, and does not hold a turn back for that.
    let mut early = Box::pin(
        ade.events().filter(|it| ready(matches!(it, ClientEvent::McpServerFailed { .. }))).skip(3),
    );
    let turn = thread.send("{{hold}}").await?;
    lab.wait_for_hold().await?;
    if lab.agent() == Agent::Codex {
        early.next().await;
    }
    lab.release().await?;
    turn.finish().await?;
    let told = failures(&mut events);
    let [away, dying, locked, missing] = told.as_slice() else { bail!("{told:#?}") };
    let says =
        |it: &str, words: [&str; 2]| words.iter().any(|word| it.to_lowercase().contains(word));
    assert!(away.starts_with("a away: ") && says(away, ["connect", "sending request"]), "{away}");
    assert_eq!(dying, "a dies_early: The licence [hidden] is over");
    assert!(locked.starts_with("a locked: ") && says(locked, ["401", "auth"]), "{locked}");
    assert_eq!(missing, "a missing: no-such-server: command not found");
    assert!(told.iter().all(|it| !it.contains(SECRET) && !it.contains("rmcp")), "{told:#?}");
    assert_eq!(warnings(&[SECRET]), 0);
    for shown in [so_far(&mut live), thread.history().await?] {
        let shown = format!("{shown:?}");
        assert!(lab.agent() != Agent::Codex || shown.contains("dies_early"), "{shown}");
        assert!(!shown.contains(SECRET), "{shown}");
    }

    say(&thread, "Again").await?;
    assert_eq!(failures(&mut events), [""; 0]);
    Ok(ade.dispose().await?)
}

async fn ade_chat_warns_of_a_failed_server(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let crm = McpServer::http(format!("{}/mcp", lab.model().url())).header("X-Key", SECRET);
    let options = lab.options().mcp_server("crm", crm).mcp_server("db", McpServer::stdio("db"));
    ade.threads().open("a", options).await?;
    let reply = (Reply::new().server_fails("db", "No licence"))
        .server_fails("crm", format!("Unauthorized: {SECRET}"));
    lab.script(|script| script.on("Hello", reply.say("Hi"))).await?;
    let run = send(&lab, "a", "Hello", &[]).await?;
    assert_eq!(run.ok().trim(), "Hi");
    // This client was never given the header's value, so it could not find that in a reason.
    for warning in ["`db` has failed: No licence", "`crm` has failed: it refused the credentials"] {
        assert!(run.stderr.contains(&format!("warning: the MCP server {warning}")), "{run:#?}");
    }
    Ok(ade.dispose().await?)
}
