//! Readies a session for one of the provider's own commands, or refuses a command that would not run.

use std::time::SystemTime;

use ade_machine::quirks::{self, Commands, Quirks};
use ade_protocol::ErrorCode;
use ade_protocol::action::SlashCommands;

use super::Binding;
use super::processes::end_idle_provider;
use crate::connection::Link;
use crate::util::blocking;
use crate::{Error, Result};

pub(crate) async fn ready_for_command(thread: &Binding, command: &str) -> Result<()> {
    let (link, provider) = (thread.context.hub.link().await?, thread.record().provider);
    // Only runtimes that list no commands are known to be like this.
    if link.features.is_scripted || link.lists::<SlashCommands>() == Some(true) {
        return Ok(());
    }
    let as_text = |rest| {
        let message = format!("this runtime would give {provider} the command as text{rest}");
        Err(Error::new(ErrorCode::Unsupported, message))
    };
    match Quirks::of(&provider).commands {
        Commands::None => as_text("; use another provider"),
        Commands::NotFirstAfterRestart if is_first_after_restart(thread, &link).await? => {
            as_text(" after a restart; send a message first")
        }
        Commands::CompactsUnseen if quirks::is_compaction(command) => {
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

async fn is_first_after_restart(thread: &Binding, link: &Link) -> Result<bool> {
    let Some(last) = thread.source().await?.own_part().last_message().await? else {
        return Ok(false);
    };
    let (sent, socket) = (humantime::parse_rfc3339(last.timestamp()).ok(), link.endpoint.clone());
    // A named pipe has no such time.
    let started = move || Ok(std::fs::metadata(socket.as_path()).and_then(|it| it.modified()).ok());
    let started: Option<SystemTime> = blocking(started).await?;
    Ok(sent.zip(started).is_some_and(|(sent, started)| sent < started))
}
