//! Ends the commands of an interrupted turn. Codex leaves them running, and the other providers
//! leave what has gone into the background or into a session of its own.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use ade_confine::{Mark, Variables, session_of};
use ade_machine::Interrupted;
use ade_machine::quirks::Quirks;
use ade_protocol::action::StopTask;
use ade_runtime::{Kinship, Running, START_PRECISION};

use super::Binding;
use super::opencode::{Command, Server, named};
use crate::util::blocking;
use crate::{Error, Result};

pub(crate) async fn end_commands(thread: &Binding, turns: Vec<Interrupted>) -> Result<()> {
    let now = SystemTime::now();
    // Claude would take a task that is killed under it for news, and begin a turn about it.
    for task in turns.iter().flat_map(|turn| &turn.tasks) {
        if let Err(error) = thread.call(&StopTask::new(task)).await {
            thread.context.hub.report("stopTask", &error);
        }
    }
    let (home, session_id) = (thread.context.hub.home.clone(), thread.session_id());
    let (cwd, provider) = (thread.cwd(), thread.facts().record.provider.clone());
    let quirks = Quirks::of(&provider);
    blocking(move || {
        let Some(runtime) = Running::runtime_of(&home) else { return Ok(()) };
        let end = |turn: &Interrupted| match (stretch(turn, now)?, &turn.first_call) {
            (stretch, _) if !quirks.shares_process => runtime.end_commands(&stretch, |it| {
                kinship(it, quirks).filter(|_| session_of(it) == Some(&session_id))
            }),
            (stretch, Some(call)) => end_on_shared_server(&runtime, &stretch, &cwd, call),
            (_, None) => Ok(()),
        };
        // One failure does not spare the other turns' commands.
        let outcomes: Vec<_> = turns.iter().map(end).collect();
        outcomes.into_iter().collect::<io::Result<()>>().map_err(|cause| {
            Error::refused(format!("the turn has ended, but its commands may still run: {cause}"))
        })
    })
    .await
}

/// When the turn's commands can have begun.
fn stretch(turn: &Interrupted, now: SystemTime) -> io::Result<Range<SystemTime>> {
    let time = |text: &str| humantime::parse_rfc3339(text).map_err(io::Error::other);
    let end = match &turn.next_began_at {
        Some(next) => time(next)? - START_PRECISION,
        None => now + START_PRECISION,
    };
    Ok(time(&turn.began_at)?..end)
}

/// `None` for what is no command, such as a stdio server.
fn kinship(variables: &Variables, quirks: Quirks) -> Option<Kinship> {
    match quirks.command_variable {
        Some(name) => variables.contains_key(OsStr::new(name)).then(Kinship::default),
        None => Mark::of(variables).map(kinship_by),
    }
}

fn kinship_by(mark: Mark<'_>) -> Kinship {
    Kinship { id: Some(mark.id.to_owned()), uptime: mark.uptime }
}

/// Only the server knows which thread gave a command. It is asked if any command is left.
fn end_on_shared_server(
    runtime: &Running,
    stretch: &Range<SystemTime>,
    cwd: &Path,
    call: &str,
) -> io::Result<()> {
    let (own, mut failure) =
        (LazyCell::new(|| own_commands(runtime, stretch.start, cwd, call)), None);
    runtime.end_commands(stretch, |variables| {
        let mark = Mark::of(variables).filter(|_| session_of(variables).is_none())?;
        let own = own.as_ref().inspect_err(|error| failure = Some(error.to_string())).ok()?;
        own.contains(&named(mark.folder.into(), mark.text)).then(|| kinship_by(mark))
    })?;
    failure.map_or(Ok(()), |why| Err(io::Error::other(format!("OpenCode's server failed: {why}"))))
}

/// The commands of the session that made `call`, but for those that another gave at the same time.
fn own_commands(
    runtime: &Running,
    since: SystemTime,
    cwd: &Path,
    call: &str,
) -> io::Result<Vec<Command>> {
    let mut all = Vec::new();
    for server in runtime.children().iter().filter_map(Server::of) {
        match server.commands(cwd, since, call) {
            // It is starting, and has run nothing yet.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
            commands => all.extend(commands?),
        }
    }
    let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|(is_own, _)| *is_own);
    let own = own.into_iter().map(|(_, command)| command);
    Ok(own.filter(|command| others.iter().all(|(_, other)| other != command)).collect())
}
