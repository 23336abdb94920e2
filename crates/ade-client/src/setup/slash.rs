//! Readies a session for one of the provider's own commands, or refuses a command that would not run.

use std::time::{Duration, SystemTime};

use ade_machine::Fault;
use ade_machine::quirks::{self, Commands, Quirks};
use ade_protocol::action::SlashCommands;
use ade_protocol::{Envelope, ErrorCode, Event};
use tokio::time::{Instant, sleep};

use super::Binding;
use super::processes::{end_idle_provider, with_processes};
use crate::connection::Link;
use crate::util::blocking;
use crate::{Error, Result};

const SHELL_WAIT: Duration = Duration::from_secs(120);
/// A command that has no turn by then will have none.
const START_WAIT: Duration = Duration::from_secs(10);
const LOOK_SPACING: Duration = Duration::from_millis(100);

pub(crate) async fn ready_for_command(thread: &Binding, command: &str) -> Result<()> {
    let (link, provider) = (thread.context.hub.link().await?, thread.record().provider);
    // It may clear the conversation.
    thread.facts().last_look = None;
    let (quirks, typed) = (Quirks::of(&provider), command.trim().to_lowercase());
    let name = typed.split_whitespace().next().unwrap_or_default();
    if quirks.unruly_commands.iter().any(|start| name.starts_with(start)) {
        let message = format!("the client cannot follow {name:?} on {provider}; ask in a message");
        return Err(Error::new(ErrorCode::Unsupported, message));
    }
    // Only runtimes that list no commands are known to be like the rest.
    if link.features.is_scripted || link.lists::<SlashCommands>() == Some(true) {
        return Ok(());
    }
    let as_text = |rest| {
        let message = format!("this runtime would give {provider} the command as text{rest}");
        Err(Error::new(ErrorCode::Unsupported, message))
    };
    match quirks.commands {
        Commands::None => as_text("; use another provider"),
        Commands::NotFirst if is_first(thread, &link).await? => {
            as_text(" after a restart or a switch; send a message first")
        }
        Commands::Unseen if quirks::is_compaction(name) => {
            if !thread.source().await?.has_answer().await? {
                return Err(Error::refused(
                    "the model has said nothing yet that could be compacted",
                ));
            }
            end_idle_provider(thread).await
        }
        _ => Ok(()),
    }
}

/// Waits for a shell command that the runtime has reported as ended. A message would join its turn,
/// and never end.
pub(crate) async fn outlast_shell_command(thread: &Binding) -> Result<()> {
    let may_have_one = {
        let facts = thread.facts();
        facts.last_look.is_none() && Quirks::of(&facts.record.provider).commands == Commands::Unseen
    };
    let link = thread.context.hub.link_now().filter(|it| may_have_one && !it.features.is_scripted);
    let Some(link) = link else { return Ok(()) };
    let is_shell = |it: &Envelope| match it.event() {
        Event::UserMessage(echo) => {
            ade_machine::is_command(&echo.metadata) && quirks::is_shell_command(&echo.text)
        }
        _ => false,
    };
    let last = thread.source().await?.own_part().last_message().await?;
    let Some(last) = last.filter(is_shell) else { return Ok(()) };
    let began = Instant::now();
    while with_processes(thread, |_, providers| !providers.is_empty()).await? {
        let (link, session_id, since) =
            (link.clone(), thread.session_id(), last.timestamp().to_owned());
        let look = move || link.site.is_codex_at_work(&session_id, &since).map_err(Error::disk);
        match blocking(look).await? {
            Some(true) if began.elapsed() > SHELL_WAIT => {
                return Err(Error::of(&Fault::TurnInFlight));
            }
            Some(false) => break,
            None if began.elapsed() > START_WAIT => break,
            _ => sleep(LOOK_SPACING).await,
        }
    }
    Ok(())
}

/// Whether the session's last message went to another provider or another runtime.
async fn is_first(thread: &Binding, link: &Link) -> Result<bool> {
    let socket = link.endpoint.clone();
    // A named pipe has no such time.
    let started = move || Ok(std::fs::metadata(socket.as_path()).and_then(|it| it.modified()).ok());
    let started: Option<SystemTime> = blocking(started).await?;
    let look = |envelope: Envelope| match envelope.event() {
        Event::ModelHandoff(_) => Some(true),
        Event::UserMessage(echo) if echo.begins_turn() => {
            let sent = humantime::parse_rfc3339(envelope.timestamp()).ok();
            Some(sent.zip(started).is_some_and(|(sent, started)| sent < started))
        }
        _ => None,
    };
    Ok(thread.source().await?.own_part().find_back(look).await? == Some(true))
}
