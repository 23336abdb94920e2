//! Tool filters, header values that expire, and servers that are replaced during a turn.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{ErrorCode, Headers, McpServer, McpServers, OpenOptions, Permissions};
use anyhow::Result;
use serde_json::json;

use crate::support::{CURRENT, EVERY_RUNTIME, at_once, held_turn, restarted};
use crate::threads::mcp::{badge, serve};
use crate::threads::support::{calls, forget, refused, stored};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, a_hidden_tool_stays_hidden),
        Scenario::new(
            Backends::CURRENT.only(&[Agent::Claude, Agent::OpenCode]),
            a_filter_that_cannot_be_kept_is_refused,
        ),
        Scenario::new(EVERY_RUNTIME, only_a_runtime_that_says_so_gets_a_filter).shares_runtime(),
        Scenario::new(CURRENT, headers_are_asked_for_before_each_turn),
        Scenario::new(CURRENT, servers_that_wait_for_the_turns_end_outlive_a_crash),
    ]
}

fn free(lab: &Lab) -> OpenOptions {
    lab.options().permissions(Permissions::AlwaysAllow)
}

async fn a_hidden_tool_stays_hidden(lab: Lab) -> Result<()> {
    let (ade, url) = (lab.builder().start().await?, serve().await?);
    let options = (free(&lab).mcp_server("denied", McpServer::http(&url).deny_tool("badge")))
        .mcp_server("other", McpServer::http(&url).allow_tool("another"))
        .mcp_server("allowed", McpServer::http(&url).allow_tool("badge"));
    let thread = ade.threads().open("a", options).await?;
    assert_eq!(stored(&lab)?["a"]["mcpServers"]["denied"]["disallowedTools"], json!(["badge"]));
    forget(&lab, &thread).await?;
    ade.dispose().await?;

    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", OpenOptions::new()).await?;
    assert_eq!(badge(&thread, "allowed").await?, "none");
    for server in ["denied", "other"] {
        assert!(badge(&thread, server).await?.contains("No such tool"), "{server}");
    }
    refused(thread.set_model(Agent::Claude.model_id()).await, ErrorCode::Unsupported, "filter");
    let padded = free(&lab).mcp_server("gate", McpServer::stdio("x").deny_tool("badge "));
    refused(ade.threads().open("b", padded).await, ErrorCode::InvalidOption, "plain names");
    Ok(ade.dispose().await?)
}

async fn a_filter_that_cannot_be_kept_is_refused(lab: Lab) -> Result<()> {
    let (ade, url) = (lab.builder().start().await?, serve().await?);
    let server = McpServer::http(&url).allow_tool("another").deny_tool("badge");
    let options = free(&lab).mcp_server("gate", server.clone());
    refused(ade.threads().open("a", options.clone()).await, ErrorCode::Unsupported, "\"gate\"");
    let plain = ade.threads().open("plain", free(&lab)).await?;
    let servers = McpServers::from([("gate".into(), server.into())]);
    refused(plain.update_mcp_servers(servers).await, ErrorCode::Unsupported, "filter");

    // What can be kept still is.
    let thread = ade.threads().open("a", options.accept_less(true)).await?;
    assert_eq!(
        badge(&thread, "gate").await?.contains("No such tool"),
        lab.agent() == Agent::Claude
    );
    assert_eq!(stored(&lab)?["a"]["mcpServers"]["gate"]["allowedTools"], json!(["another"]));
    Ok(ade.dispose().await?)
}

async fn only_a_runtime_that_says_so_gets_a_filter(lab: Lab) -> Result<()> {
    if !lab.backend().is_old() {
        lab.script(|script| script.without_capability("mcpToolFilters")).await?;
    }
    let ade = lab.builder().start().await?;
    let options = free(&lab).mcp_server("gate", McpServer::http(serve().await?).deny_tool("badge"));
    refused(ade.threads().open("a", options).await, ErrorCode::Unsupported, "cannot filter");
    Ok(ade.dispose().await?)
}

async fn headers_are_asked_for_before_each_turn(lab: Lab) -> Result<()> {
    static TOKEN: AtomicUsize = AtomicUsize::new(0);
    let supply = async |_, _| {
        let token = TOKEN.load(Relaxed);
        Headers::from([(
            "X-Badge".into(),
            if token == 9 { "\n".into() } else { token.to_string() },
        )])
    };
    let (ade, url) = (lab.builder().mcp_headers(supply).start().await?, serve().await?);
    let options = free(&lab).mcp_server("gate", McpServer::http(&url));
    let options = options.mcp_server("desk", McpServer::http(&url).header("X-Badge", "given"));
    let thread = ade.threads().open("a", options).await?;
    let updates = async || {
        let all = calls(&lab, "updateSession").await.unwrap();
        all.iter().filter(|args| args.get("mcpServers").is_some()).count()
    };
    assert_eq!((badge(&thread, "gate").await?, updates().await), ("0".into(), 0));
    TOKEN.store(1, Relaxed);
    assert_eq!([badge(&thread, "desk").await?, badge(&thread, "gate").await?], ["given", "1"]);
    TOKEN.store(2, Relaxed);
    assert!(thread.retry().await?.0.finish().await?.text.contains("<2>"));
    TOKEN.store(3, Relaxed);
    thread.refresh_mcp_headers().await?;
    assert_eq!(updates().await, 3);
    drop(thread);

    let again = McpServer::http(&url).header("X-Badge", "renewed");
    let thread = ade.threads().open("a", OpenOptions::new().mcp_server("desk", again)).await?;
    assert_eq!([badge(&thread, "desk").await?, badge(&thread, "gate").await?], ["renewed", "3"]);
    TOKEN.store(9, Relaxed);
    assert!(refused(thread.send("Hi").await, ErrorCode::InvalidOption, "X-Badge").is_unsent());
    assert_eq!(updates().await, 4);

    // A new value does not bring back what another client has taken away.
    let other = lab.builder().start().await?;
    let hiding =
        McpServers::from([("gate".into(), McpServer::http(&url).deny_tool("badge").into())]);
    other.threads().resume("a").await?.update_mcp_servers(hiding).await?;
    other.dispose().await?;
    TOKEN.store(4, Relaxed);
    for server in ["gate", "desk"] {
        assert!(badge(&thread, server).await?.contains("No such tool"), "{server}");
    }
    Ok(ade.dispose().await?)
}

async fn servers_that_wait_for_the_turns_end_outlive_a_crash(lab: Lab) -> Result<()> {
    let (ade, url) = (lab.builder().auto_restart(at_once()).start().await?, serve().await?);
    let (thread, mut events) = (ade.threads().open("a", free(&lab)).await?, ade.events());
    let turn = held_turn(&thread).await?;
    thread.update_mcp_servers([("gate".into(), McpServer::http(&url).into())].into()).await?;
    assert!(thread.summary().await?.mcp_servers_pending);
    turn.interrupt().await?;
    assert_eq!(badge(&thread, "gate").await?, "none");

    let _turn = held_turn(&thread).await?;
    thread.update_mcp_servers(McpServers::new()).await?;
    assert!(lab.runtime_process()?.kill());
    restarted(&mut events).await?;
    assert!(badge(&thread, "gate").await?.contains("No such tool"));
    assert_eq!(stored(&lab)?["a"].get("mcpServersPending"), None);
    Ok(ade.dispose().await?)
}
