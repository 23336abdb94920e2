//! Rust functions as tools. This crate has no `schemars` of its own, as a user's need not.

use std::convert::Infallible;
use std::net::TcpListener;
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{
    Decision, ErrorCode, Event, Fallback, McpServer, OpenOptions, PermissionPolicy, Thread, Tool,
    ToolContext, TurnStatus,
};
use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::view::Screen;
use crate::support::{at_once, restarted, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, run_fail_stop_and_outlive_restarts)
            .limit(Duration::from_secs(240)),
        Scenario::new(Backends::CURRENT, a_thread_gets_its_first_tool),
        Scenario::new(Backends::MOCKS.only(&[Agent::Codex]), other_servers_gain_nothing),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// The number on the receipt.
    id: u32,
}

/// A tool whose answer tells which `version` of it ran, and for which thread.
fn find(name: &str, version: &'static str) -> Tool {
    Tool::new(name, "Looks an order up", move |order: Order, call: ToolContext| async move {
        match order.id {
            0 => bail!("there is no order 0"),
            13 => panic!("unlucky"),
            id => Ok(format!("{version} found {id} for {}", call.thread_key())),
        }
    })
}

fn cue(tool: &str, id: u32) -> String {
    format!(r#"{{{{tool host {tool} {{"id": {id}}} }}}}"#)
}

/// Has the model call a tool, which must not trouble the host with a request.
async fn call(thread: &Thread, tool: &str, id: u32) -> Result<String> {
    let mut turn = thread.send(cue(tool, id)).await?;
    while let Some(envelope) = turn.next().await {
        assert!(!matches!(envelope.event(), Event::ApprovalRequest(_)), "{}", envelope.json());
    }
    Ok(turn.finish().await?.text)
}

#[track_caller]
fn has(text: String, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Whether a command that needs consent was asked about. It is rejected, and must not have run.
async fn asks_before_a_command(lab: &Lab, thread: &Thread) -> Result<bool> {
    let file = lab.dir().join("written");
    let mut turn = thread.send(format!("{{{{escalate touch {}}}}}", file.display())).await?;
    let mut has_asked = false;
    while let Some(envelope) = turn.next().await {
        if let Event::ApprovalRequest(_) = envelope.event() {
            for request in thread.pending_approvals().await? {
                thread.approve(&request.item_id, Decision::Reject).await?;
                has_asked = true;
            }
        }
    }
    turn.finish().await?;
    assert!(!file.exists());
    Ok(has_asked)
}

async fn run_fail_stop_and_outlive_restarts(lab: Lab) -> Result<()> {
    let (started, mut calls) = mpsc::unbounded_channel();
    let wait = Tool::new("wait", "Never answers", move |_: Order, call: ToolContext| {
        started.send(call).unwrap();
        std::future::pending::<Result<(), Infallible>>()
    });
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    // A title spares the model a request for one.
    let options = || lab.options().title("Named").tool(find("find", "v1"));
    let thread = ade.threads().open("a", options().tool(wait)).await?;
    let mut screen = Screen::of(&thread).await?;
    has(call(&thread, "find", 7).await?, "v1 found 7 for a");
    has(call(&thread, "find", 0).await?, "there is no order 0");
    has(call(&thread, "find", 13).await?, "the tool panicked: unlucky");
    if lab.backend().is_real() && lab.agent() != Agent::Codex {
        assert!(lab.model().requests()[0].contains("The number on the receipt."));
    }

    let turn = thread.send(cue("wait", 1)).await?;
    let running = calls.recv().await.context("the tool is gone")?;
    assert!(!running.is_cancelled());
    turn.interrupt().await?;
    running.cancelled().await;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);

    let replaced = OpenOptions::new().tool(find("find", "v2")).tool(find("added", "v2"));
    ade.threads().open("a", replaced).await?;
    let last = call(&thread, "find", 8).await?;
    screen.shows(&last).await?;
    has(last, "v2 found 8");
    assert_eq!((screen.requests(), Screen::of(&thread).await?.requests()), (vec![], vec![]));
    assert_eq!(asks_before_a_command(&lab, &thread).await?, lab.agent() != Agent::Claude);
    // Codex does not listen for a new list, so it is started again.
    match lab.agent() {
        Agent::Codex if !lab.backend().is_old() => {
            assert_eq!(lab.control().await?.calls_of("updateSession").await?.len(), 1);
        }
        _ => has(call(&thread, "added", 8).await?, "v2 found 8"),
    }

    let under = |fallback| {
        let policy = PermissionPolicy::new(fallback).deny_tool("mcp:host:secret");
        options().permissions(policy).tool(find("secret", "v1"))
    };
    let asking = ade.threads().open("ask", under(Fallback::Ask)).await?;
    ade.threads().open("deny", under(Fallback::Deny)).await?;
    if lab.backend().is_old() {
        ade.threads().open("bare", lab.options()).await?;
        let first = ade.threads().open("bare", options()).await;
        assert_eq!(first.unwrap_err().code(), ErrorCode::Unsupported);
    }

    // Each thread costs a start of its provider, so the policies are tried after the restarts.
    let is_cheap = !lab.backend().is_real() || lab.agent() == Agent::Codex;
    let mut events = ade.events();
    lab.runtime_process()?.kill();
    restarted(&mut events).await?;
    keeps_its_policy(&lab, &asking, true).await?;
    if is_cheap {
        has(call(&thread, "added", 9).await?, "v2 found 9 for a");
    }
    ade.dispose().await?;

    let squatter = TcpListener::bind(("127.0.0.1", port_of(&lab, "a")?))?;
    let ade = lab.builder().start().await?;
    let taken = ade.threads().open("a", options()).await.unwrap_err();
    has(taken.to_string(), &format!("{}, because the port is taken", squatter.local_addr()?));
    ade.threads().open("new", options()).await?;
    assert_ne!(port_of(&lab, "new")?, port_of(&lab, "a")?);
    drop(squatter);
    let denying = ade.threads().open("deny", under(Fallback::Deny)).await?;
    keeps_its_policy(&lab, &denying, false).await?;
    if is_cheap {
        let thread =
            ade.threads().open("a", OpenOptions::new().tool(find("renamed", "v3"))).await?;
        has(call(&thread, "renamed", 10).await?, "v3 found 10 for a");
    }
    Ok(ade.dispose().await?)
}

async fn keeps_its_policy(lab: &Lab, thread: &Thread, asks: bool) -> Result<()> {
    has(call(thread, "find", 7).await?, &format!("v1 found 7 for {}", thread.key()));
    let denied = say(thread, &cue("secret", 7)).await?;
    assert!(!denied.contains("found 7"), "{denied}");
    assert_eq!(asks_before_a_command(lab, thread).await?, asks);
    Ok(())
}

fn port_of(lab: &Lab, key: &str) -> Result<u16> {
    let grants = std::fs::read(lab.home().join("thread-tools.json"))?;
    let grants: serde_json::Value = serde_json::from_slice(&grants)?;
    Ok(grants["threads"][key]["port"].as_u64().context("no port is stored")?.try_into()?)
}

async fn a_thread_gets_its_first_tool(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("default").await?;
    let with_tool = || OpenOptions::new().tool(find("find", "v1"));
    match ade.threads().open("default", with_tool()).await {
        Err(refusal) if lab.agent() == Agent::Claude => {
            assert_eq!(refusal.code(), ErrorCode::Unsupported);
        }
        opened => has(opened.map(|_| call(&thread, "find", 7))?.await?, "found 7"),
    }

    ade.threads()
        .open("ask", lab.options().permissions(PermissionPolicy::new(Fallback::Ask)))
        .await?;
    let thread = ade.threads().open("ask", with_tool()).await?;
    has(call(&thread, "find", 7).await?, "v1 found 7 for ask");

    // A session that is lost comes back with its tools.
    lab.control().await?.forget(&thread.id()).await?;
    thread.summary().await.unwrap_err();
    has(call(&thread, "find", 8).await?, "v1 found 8 for ask");
    Ok(ade.dispose().await?)
}

async fn other_servers_gain_nothing(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let other = McpServer::http(format!("{}/mcp", lab.model().url()));
    let options = lab.options().mcp_server("crm", other).tool(find("find", "v1"));
    let thread = ade.threads().open("a", options).await?;
    let mut turn = thread.send("{{tool crm find {} }}").await?;
    let request = super::next_request(&mut turn).await?;
    thread.approve(&request.item_id, Decision::Reject).await?;
    turn.finish().await?;

    let misnamed = ade.threads().open("c", lab.options().tool(find("find order", "v1"))).await;
    assert_eq!(misnamed.unwrap_err().code(), ErrorCode::InvalidOption);
    Ok(ade.dispose().await?)
}
