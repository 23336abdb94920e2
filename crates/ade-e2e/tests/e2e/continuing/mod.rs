//! A key goes on in a new session. Each is judged by what the model is sent, and by the export.

mod dying;
mod fallbacks;
mod forks;
mod losses;
mod moves;
mod retries;
mod rivals;

use std::fs;
use std::path::Path;

use ade_e2e::{Lab, Scenario};
use ade_sdk::event::ContinuationReason;
use ade_sdk::{Ade, Envelope, Event, Thread, Tool, ToolContext};
use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use serde_json::Value;
use tokio::process::Command;

use crate::support::say;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        dying::scenarios(),
        fallbacks::scenarios(),
        forks::scenarios(),
        losses::scenarios(),
        moves::scenarios(),
        retries::scenarios(),
        rivals::scenarios(),
    ];
    topics.into_iter().flatten().collect()
}

/// The export, whose sequences have to rise.
async fn export(ade: &Ade, key: &str) -> Result<Vec<Envelope>> {
    let events: Vec<_> = ade.threads().export(key).await?.try_collect().await?;
    let sequences: Vec<_> = events.iter().filter_map(Envelope::sequence).collect();
    assert!(sequences.is_sorted_by(|a, b| a < b), "{sequences:?}");
    assert!(events.iter().all(|event| !event.json().contains("[earlier conversation")));
    Ok(events)
}

fn messages(events: &[Envelope]) -> Vec<&str> {
    fn text(envelope: &Envelope) -> Option<&str> {
        match envelope.event() {
            Event::UserMessage(message) if message.begins_turn() => Some(&message.text),
            _ => None,
        }
    }
    events.iter().filter_map(text).collect()
}

fn reasons(events: &[Envelope]) -> Vec<ContinuationReason> {
    let reason = |envelope: &Envelope| match envelope.event() {
        Event::ThreadContinued(continued) => Some(continued.reason.clone()),
        _ => None,
    };
    events.iter().filter_map(reason).collect()
}

/// The earlier messages that the model has, but for the questions about them.
async fn recall(thread: &Thread) -> Result<Vec<String>> {
    let reply = say(thread, "{{recall}}").await?;
    let said = reply.strip_prefix("Earlier: ").unwrap().split(" | ").map(str::trim);
    Ok(said.filter(|it| !["{{recall}}", ""].contains(it)).map(Into::into).collect())
}

/// A tool that answers with its thread's key.
fn whoami() -> Tool {
    Tool::new("whoami", "Names the thread", async |_: NoArguments, call: ToolContext| {
        anyhow::Ok(format!("you are {}", call.thread_key()))
    })
}

#[derive(serde::Deserialize, ade_sdk::schemars::JsonSchema)]
#[schemars(crate = "ade_sdk::schemars")]
struct NoArguments {}

const WHOAMI: &str = "{{tool host whoami {} }}";

/// The ids of all that the runtime has, whether or not a key leads to them.
async fn sessions(lab: &Lab) -> Result<Vec<Value>> {
    let mut raw = crate::threads::support::behind_its_back(lab).await?;
    let all = raw.call("list", serde_json::json!({"includeArchived": true})).await?;
    Ok(all.as_array().unwrap().iter().map(|session| session["sessionId"].clone()).collect())
}

/// Gives `user` what a new container has: Codex's settings, and no provider's sessions.
async fn new_user_home(lab: &Lab, user: &Path) -> Result<()> {
    let (codex, claude) = (user.join(".codex"), user.join(".claude"));
    let settings = fs::read(lab.user_home().join(".codex/config.toml"))?;
    [&codex, &claude].into_iter().filter(|it| it.exists()).try_for_each(fs::remove_dir_all)?;
    fs::create_dir_all(user)?;
    // On a folder that was never used, two of Codex's processes can race.
    copy(&lab.dir().with_file_name("warm-codex"), &codex).await?;
    Ok(fs::write(codex.join("config.toml"), settings)?)
}

async fn copy(from: &Path, to: &Path) -> Result<()> {
    ensure!(Command::new("cp").arg("-a").args([from, to]).status().await?.success(), "no copy");
    Ok(())
}
