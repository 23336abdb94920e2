//! Options that cannot work are refused before the runtime sees them.

use std::time::Duration;

use ade_e2e::{Lab, Scenario};
use ade_sdk::{
    Budget, ErrorCode, Fallback, Headers, MAX_KEY_BYTES, MAX_MESSAGE_BYTES, McpServer, Message,
    OpenOptions, Origin, PermissionPolicy, Provider, Update,
};
use anyhow::Result;
use serde_json::json;

use super::support::{calls, refused, stored, symlink};
use crate::support::{CURRENT, EVERY_RUNTIME};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, bad_options_name_their_cause).shares_runtime(),
        Scenario::new(CURRENT, any_text_is_a_key),
        Scenario::new(CURRENT, what_the_runtime_offers_decides),
    ]
}

async fn bad_options_name_their_cause(lab: Lab) -> Result<()> {
    let builder = lab.builder().mcp_headers(async |_, server| {
        assert_ne!(server, "panics");
        Headers::from([("X-Badge".into(), "hush\n".into())])
    });
    refused(builder.clone().instructions(" ").start().await, ErrorCode::InvalidOption, "blank");
    let ade = builder.start().await?;
    let into_home = lab.project().join("link");
    symlink(lab.home(), &into_home)?;
    let (ok, policy) = (|| lab.options(), || PermissionPolicy::new(Fallback::Ask));
    let server = || McpServer::http(lab.model().url());
    let many_rules = (0..257).fold(policy(), |policy, n| policy.deny_tool(format!("tool{n}")));
    let cases = [
        (OpenOptions::new(), "needs a provider and a model"),
        (ok().model(Provider::Codex, " "), "model is blank"),
        (ok().model("clyde".into(), "m"), "provider \"clyde\""),
        (ok().model("ollama".into(), "qwen3:8b"), "provider \"ollama\""),
        (ok().instructions("\n"), "`instructions` is blank"),
        (ok().instructions("x".repeat(MAX_MESSAGE_BYTES + 1)), "limit"),
        (ok().setting_sources("local".into()), "no setting source"),
        (ok().budget(Budget::cost_usd(f64::NAN)), "finite"),
        (ok().cwd("work"), "is relative"),
        (ok().cwd("~/work"), "`~`"),
        (ok().cwd("/"), "filesystem root"),
        (ok().cwd(std::env::home_dir().unwrap()), "home directory itself"),
        (ok().cwd(into_home.join("work")), "inside the SDK home"),
        (ok().attachment_roots([lab.project(), into_home]), "link"),
        (ok().attachment_roots((0..33).map(|n| lab.dir().join(n.to_string()))), "32"),
        (ok().permissions(policy().sandbox_root("work")), "sandbox root"),
        (ok().permissions(policy().deny_tool(" ")), "rule is blank"),
        (ok().permissions(policy().approval_timeout(Duration::ZERO)), "timeout"),
        (ok().permissions(many_rules), "256"),
        (ok().mcp_server("host", server()), "kept for the client"),
        (ok().mcp_server("s", server().header("X-Badge: hush", "")), "header's name"),
        (ok().mcp_server("s", server().header("X-Badge", "hush\r\nX: y")), "line break"),
        (ok().mcp_server("from-callback", server()), "line break"),
    ];
    for (options, words) in cases {
        let error =
            refused(ade.threads().open("a", options).await, ErrorCode::InvalidOption, words);
        assert!(!error.to_string().contains("hush"), "{error}");
    }
    let panicking = ade.threads().open("a", ok().mcp_server("panics", server())).await;
    refused(panicking, ErrorCode::RpcError, "panicked");
    assert_eq!(ade.threads().list().await?, []);
    if !lab.backend().is_real() {
        assert_eq!(calls(&lab, "create").await?.len(), 0);
    }

    let unknown = ade.threads().open("a", ok().reasoning_effort("utmost")).await;
    refused(unknown, ErrorCode::InvalidOption, "utmost");
    assert_eq!(ade.threads().list().await?, []);

    let thread = ade.threads().open("a", ok().reasoning_effort("High")).await?;
    let with = |effort| Message::new("Hi").reasoning_effort(effort);
    refused(thread.send(with("utmost")).await, ErrorCode::InvalidOption, "utmost");
    refused(thread.steer(with("high")).await, ErrorCode::InvalidOption, "`update`");
    refused(thread.steer(Message::command("/compact")).await, ErrorCode::InvalidOption, "`send`");
    thread.send(with("Low")).await?.finish().await?;
    refused(thread.edit_last(with("high")).await, ErrorCode::InvalidOption, "`update`");
    refused(thread.update(Update::new().force(true)).await, ErrorCode::InvalidOption, "empty");
    refused(thread.set_model(" ").await, ErrorCode::InvalidOption, "blank");
    Ok(ade.dispose().await?)
}

async fn any_text_is_a_key(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (threads, longest) = (ade.threads(), "é".repeat(MAX_KEY_BYTES / 2));
    for key in ["a", "A", "../a", "__proto__", "two\nlines \"\0\\ 🦀", &longest] {
        let thread = threads.open(&format!(" {key}\n"), lab.options()).await?;
        assert_eq!((thread.key(), thread.origin()), (key, Origin::Created));
        assert_eq!(stored(&lab)?[key]["sessionId"], thread.id());
    }
    for (key, words) in [(" \t".into(), "blank"), (longest + "x", "1025 bytes")] {
        refused(threads.open(&key, lab.options()).await, ErrorCode::InvalidOption, words);
        refused(threads.get(&key).await, ErrorCode::InvalidOption, words);
        refused(threads.delete(&key).await, ErrorCode::InvalidOption, words);
    }
    refused(threads.resume("b").await, ErrorCode::ThreadNotFound, "\"b\"");
    assert_eq!(threads.list().await?.len(), 6);
    Ok(ade.dispose().await?)
}

async fn what_the_runtime_offers_decides(lab: Lab) -> Result<()> {
    lab.script(|s| s.without_capability("mcpServers").model("newer", "newer/one", json!({})))
        .await?;
    let ade = lab.builder().start().await?;
    let with_server = lab.options().mcp_server("notes", McpServer::stdio("notes"));
    refused(ade.threads().open("a", with_server).await, ErrorCode::Unsupported, "MCP servers");
    let newer = ade
        .threads()
        .open("a", OpenOptions::new().model("newer".into(), "newer/one").accept_less(true))
        .await?;
    assert_eq!(newer.model().provider.as_str(), "newer");
    let local = OpenOptions::new().model("ollama".into(), "opencode/ollama/lab-model");
    assert_eq!(ade.threads().open("b", local).await?.model().provider, Provider::OpenCode);
    Ok(ade.dispose().await?)
}
