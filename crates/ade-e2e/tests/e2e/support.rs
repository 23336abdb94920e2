//! What the scenarios of several topics share.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, suite};
use ade_sdk::{AutoRestart, ClientEvent, Event, Message, Subscription, Thread, Turn, TurnStatus};
use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// For what does not depend on the provider.
pub(crate) const EVERY_RUNTIME: Backends = Backends::ALL.only(&[Agent::Codex]);
pub(crate) const REAL: Backends = Backends::REAL.only(&[Agent::Codex]);
pub(crate) const MOCKS: Backends = Backends::MOCKS.only(&[Agent::Codex]);
pub(crate) const CURRENT: Backends = Backends::CURRENT.only(&[Agent::Codex]);

pub(crate) fn at_once() -> AutoRestart {
    AutoRestart::new().backoff(Duration::ZERO)
}

/// The text of the reply to `message`.
pub(crate) async fn say(thread: &Thread, message: impl Into<Message>) -> Result<String> {
    Ok(thread.send(message).await?.finish().await?.text)
}

/// What the model says to `{{count}}`.
pub(crate) fn counted(to: usize) -> String {
    (1..=to).map(|n| format!("{n} ")).collect()
}

pub(crate) async fn next_text(turn: &mut Turn) -> Option<String> {
    loop {
        if let Event::Text(delta) = turn.next().await?.event() {
            return Some(delta.text.clone());
        }
    }
}

/// Begins a turn, and returns when the model is halfway through it.
pub(crate) async fn held_turn(thread: &Thread) -> Result<Turn> {
    let mut turn = thread.send("{{hold}}").await?;
    next_text(&mut turn).await.context("the turn ended without a word")?;
    Ok(turn)
}

pub(crate) async fn until_idle(thread: &Thread) -> Result<()> {
    while let Some(turn) = thread.current_turn().await? {
        turn.finish().await?;
    }
    Ok(())
}

pub(crate) async fn times_seen(lab: &Lab, text: &str) -> Result<usize> {
    Ok(lab.messages_seen_by_model().await?.iter().filter(|seen| seen.contains(text)).count())
}

pub(crate) async fn assert_next_turn_is_clean(thread: &Thread) -> Result<()> {
    let mut turn = thread.send("{{say Clean}}").await?;
    while let Some(envelope) = turn.next().await {
        let id = envelope.event().turn_id();
        assert!(id.is_none() || id == turn.id().as_deref(), "{}", envelope.json());
    }
    let reply = turn.finish().await?;
    assert_eq!((reply.text.as_str(), reply.status), ("Clean", TurnStatus::Completed));
    Ok(())
}

/// Waits until the client has a new runtime, and its threads are bound to it.
pub(crate) async fn restarted(events: &mut Subscription<ClientEvent>) -> Result<()> {
    loop {
        if let ClientEvent::Restart { ok: true, .. } = events.next().await.context("no restart")? {
            return Ok(());
        }
    }
}

/// Polls for what no event tells of. The scenario's time limit ends a wait in vain.
pub(crate) async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Signals a process, or with a minus sign a group.
pub(crate) async fn signal(name: &str, id: &str) -> Result<()> {
    let sent =
        Command::new("sh").args(["-c", r#"kill -s "$0" -- "$1""#, name, id]).status().await?;
    ensure!(sent.success(), "could not send {name} to {id}");
    Ok(())
}

/// How many warnings have all these words.
pub(crate) fn warnings(words: &[&str]) -> usize {
    let fits = |line: &&str| line.contains("WARN") && words.iter().all(|word| line.contains(word));
    suite::log().lines().filter(fits).count()
}
