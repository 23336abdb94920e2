//! What runtimes after 1.2.77 do differently, as the mock's current profile has it from their source.

mod history;
mod queue;
mod servers;
mod unasked;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Reply;
use ade_sdk::transcript::{RowBody, RowFold};
use ade_sdk::{ErrorCode, ErrorKind, Event, McpServer, OpenOptions, Provider};
use anyhow::Result;
use futures_util::StreamExt;
use serde_json::json;

use crate::safety::support::script;
use crate::support::{CURRENT, held_turn, say, times_seen, until_idle};
use crate::threads::support::refused;

const CLAUDE: Backends = Backends::CURRENT.only(&[Agent::Claude]);

pub(crate) fn scenarios() -> Vec<Scenario> {
    let own = vec![
        Scenario::new(CURRENT, a_provider_comes_from_path_or_the_error_says_so),
        Scenario::new(CURRENT, commentary_is_no_part_of_the_answer),
        Scenario::new(CLAUDE, a_failure_is_read_from_its_presentation),
        Scenario::new(CURRENT, newer_providers_and_names),
    ];
    let topics = [unasked::scenarios, servers::scenarios, history::scenarios, queue::scenarios];
    own.into_iter().chain(topics.into_iter().flat_map(|topic| topic())).collect()
}

async fn a_provider_comes_from_path_or_the_error_says_so(lab: Lab) -> Result<()> {
    lab.script(|script| script.provider("codex", json!({"installed": false}))).await?;
    let claude = script(lab.dir().join("bin/claude"), "echo Here")?;
    let ade = lab.builder().env("PATH", claude.parent().unwrap()).start().await?;
    let variables = lab.control().await?.process().await?.env;
    let mut given = tokio::process::Command::new(&variables["CLAUDE_CODE_EXECUTABLE_PATH"]);
    assert_eq!(given.env_clear().envs(&variables).output().await?.stdout, b"Here\n");

    let turn = ade.threads().open("a", lab.options()).await?.send("Hi").await?;
    let error = refused(turn.finish().await, ErrorCode::RpcError, "on `PATH` or allow");
    assert!(!error.is_retryable());
    Ok(ade.dispose().await?)
}

async fn commentary_is_no_part_of_the_answer(lab: Lab) -> Result<()> {
    let said = |(phase, text)| json!({"type": "text", "text": text, "phase": phase, "messageId": "m", "turnId": "$TURN"});
    let parts = [("commentary", "Maybe 3."), ("final_answer", "7"), ("commentary", "Or 9.")];
    lab.script(|script| script.on("", Reply::new().events(parts.map(said), 1))).await?;
    let (ade, thread) = lab.open("a").await?;
    let reply = thread.send("How many?").await?.finish().await?;
    assert_eq!((&*reply.text, &*reply.last_message), ("Maybe 3.\n\n7\n\nOr 9.", "7"));
    let mut rows = RowFold::default();
    thread.history().await?.iter().for_each(|envelope| drop(rows.push(envelope)));
    assert_eq!(rows.rows().iter().filter(|row| matches!(row.body, RowBody::Text(_))).count(), 3);
    Ok(ade.dispose().await?)
}

async fn a_failure_is_read_from_its_presentation(lab: Lab) -> Result<()> {
    let failing = |presentation| {
        let info = json!({"category": "unknown", "presentation": presentation});
        let error = json!({"type": "error", "message": "It stopped.", "errorInfo": info, "turnId": "$TURN"});
        let done = json!({"type": "done", "status": "failed", "turnId": "$TURN"});
        Reply::new().events([error, done], 1)
    };
    let plain = failing(json!({"title": "Oops", "body": "", "nextAction": "Pick another model."}));
    let full =
        failing(json!({"title": "Oops", "body": "", "technicalDetail": "prompt is too long"}));
    lab.script(|script| script.on("plain", plain).on("full", full)).await?;
    let (ade, thread) = lab.open("a").await?;
    refused(
        thread.send("plain").await?.finish().await,
        ErrorCode::RpcError,
        "; Pick another model",
    );
    let thread = ade.threads().open("b", lab.options()).await?;
    assert_eq!(
        thread.send("full").await?.finish().await.unwrap_err().kind(),
        ErrorKind::ContextFull
    );

    let thread = ade.threads().open("c", lab.options()).await?;
    let events: Vec<_> = thread.send("{{fail 529}}").await?.collect().await;
    assert!(events.iter().any(|it| matches!(it.event(), Event::Activity(it) if it.provider_retry)));
    Ok(ade.dispose().await?)
}

async fn newer_providers_and_names(lab: Lab) -> Result<()> {
    let ade = lab.builder().env("DAEX_HOME", "/elsewhere").start().await?;
    let control = lab.control().await?;
    assert_eq!(control.process().await?.env.get("DAEX_HOME"), None);
    let reserved = lab.options().mcp_server("daex-cto", McpServer::stdio("x"));
    refused(ade.threads().open("a", reserved).await, ErrorCode::InvalidOption, "daex-cto");

    use Provider::{Antigravity, Copilot, Devin, Grok, Kimi, Muse, Qwen};
    let statuses = ade.providers().status().await?;
    for provider in [Antigravity, Copilot, Devin, Grok, Kimi, Muse, Qwen] {
        assert!(statuses.contains_key(&provider), "{provider}");
        // A runtime that lacks it would run the turn on Claude.
        let options = OpenOptions::new().model(provider.clone(), format!("{provider}/one"));
        refused(
            ade.threads().open("a", options.clone()).await,
            ErrorCode::InvalidOption,
            "provider",
        );
        control.model(provider.as_str(), &format!("{provider}/one"), json!({})).await?;
        refused(
            ade.threads().open("a", options).await,
            ErrorCode::Unsupported,
            "cannot be confined",
        );
    }
    let options = OpenOptions::new().model(Kimi, "kimi/one").accept_less(true);
    let thread = ade.threads().open("a", options).await?;
    let turn = held_turn(&thread).await?;
    thread.steer("queued").await?;
    turn.interrupt().await?;
    until_idle(&thread).await?;
    assert_eq!(
        (say(&thread, "{{say Next}}").await?, times_seen(&lab, "queued").await?),
        ("Next".into(), 1)
    );
    Ok(ade.dispose().await?)
}
