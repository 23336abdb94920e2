//! A provider's own command does what it says, or is refused.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{ErrorCode, Event, Message, Thread};
use anyhow::Result;

use super::support::refused;
use crate::support::{REAL, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, on_codex).shares_runtime(),
        Scenario::new(Backends::REAL.only(&[Agent::Claude]), on_claude),
        Scenario::new(Backends::REAL.only(&[Agent::OpenCode]), on_opencode).shares_runtime(),
    ]
}

async fn is_refused(thread: &Thread, command: &str, words: &str) {
    let sent = thread.send(Message::command(command)).await;
    assert!(refused(sent, ErrorCode::Unsupported, words).is_unsent());
}

async fn compacts(thread: &Thread) -> Result<()> {
    say(thread, "My berth is 4").await?;
    let spent = thread.usage().budgeted_tokens();
    assert_eq!(say(thread, Message::command("/compact")).await?, "");
    let history = thread.history().await?;
    assert!(history.iter().any(|it| matches!(it.event(), Event::ContextCompact(_))));
    assert!(thread.usage().budgeted_tokens() > spent);
    assert_eq!(say(thread, "{{say Here}}").await?, "Here");
    Ok(())
}

async fn on_codex(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    refused(thread.send(Message::command("/compact")).await, ErrorCode::RpcError, "nothing");
    compacts(&thread).await?;
    for command in ["/PLAN a voyage", "/goal", "/reviews"] {
        is_refused(&thread, command, "cannot follow").await;
    }
    for command in ["/inject A note", "!sleep 1; echo zq$((6 * 7))"] {
        assert_eq!(say(&thread, Message::command(command)).await?, "");
        assert_eq!(say(&thread, "{{say Here}}").await?, "Here", "after {command}");
    }
    assert!(lab.model().requests().pop().unwrap().contains("zq42"));
    thread.set_model(Agent::Claude.model_id()).await?;
    is_refused(&thread, "/compact", "a switch").await;
    Ok(ade.dispose().await?)
}

async fn on_claude(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    compacts(&thread).await?;
    is_refused(&thread, "/output-style", "cannot follow").await;
    say(&thread, Message::command("/clear")).await?;
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Hello").await?;
    assert!(!lab.model().requests().pop().unwrap().contains("My berth is 4"));
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    is_refused(&thread, "/compact", "a restart").await;
    Ok(ade.dispose().await?)
}

async fn on_opencode(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    is_refused(&thread, "/compact", "as text").await;
    Ok(ade.dispose().await?)
}
