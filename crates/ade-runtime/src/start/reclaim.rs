//! What a pidfile's process is to us, and ending it when it is a stale runtime.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::time::Duration;

use ade_paths::Home;

use super::pidfile::Record;
use crate::process::{Signal, Snapshot, Tree, signal};
use crate::{Endpoint, Error, Result};

const GRACE: Duration = Duration::from_secs(if cfg!(windows) { 0 } else { 3 });
const HEAD_START: Duration = Duration::from_secs(2);
/// The TypeScript client stamps its record after the first connection, up to a minute late.
const SECONDS_BEFORE_RECORD: u64 = 120;
/// The system reports start times in whole seconds, from a rounded boot time.
const SECONDS_AFTER_RECORD: u64 = 2;

pub(super) enum Holder {
    /// No record, a dead pid, or a process that is not shown to be this home's runtime.
    Nobody,
    /// A process in its last moments, whose socket may accept a little longer.
    Ending,
    /// This home's runtime.
    Runtime { process: Snapshot, endpoint: Endpoint, owner: Owner },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Alive,
    /// It has given the runtime up and signalled it.
    Stopping,
    Dead,
}

pub(super) fn holder(home: &Home, endpoint: &Endpoint) -> Holder {
    let Some(record) = Record::read(home) else { return Holder::Nobody };
    // A process loses its memory, and so its arguments, before it closes its sockets.
    let is_ending = |process: &Snapshot| !process.running || process.arguments.is_empty();
    match Snapshot::of(record.pid) {
        Some(process) if is_ending(&process) => Holder::Ending,
        Some(process) if is_runtime(&process, &record, home, endpoint) => Holder::Runtime {
            process,
            owner: match record.parent_pid {
                0 => Owner::Stopping,
                pid if Snapshot::of(pid).is_some_and(|owner| owner.running) => Owner::Alive,
                _ => Owner::Dead,
            },
            endpoint: Endpoint::at(record.socket_path),
        },
        // It may have lost its memory between the reading of its arguments and of its variables.
        Some(_) if Snapshot::of(record.pid).as_ref().is_none_or(is_ending) => Holder::Ending,
        _ => Holder::Nobody,
    }
}

/// Pids are recycled and homes are copied, so the record alone proves nothing. The process has to
/// have started when the record says, and has to name this home or its endpoint itself.
fn is_runtime(process: &Snapshot, record: &Record, home: &Home, endpoint: &Endpoint) -> bool {
    let on_time = record.started().is_some_and(|at| {
        (at.saturating_sub(SECONDS_BEFORE_RECORD)..=at + SECONDS_AFTER_RECORD)
            .contains(&process.started)
    });
    let names_endpoint = process
        .arguments
        .windows(2)
        .any(|pair| pair[0] == "--socket" && pair[1] == endpoint.as_path());
    process.pid != std::process::id() && on_time && (names_home(process, home) || names_endpoint)
}

fn names_home(process: &Snapshot, home: &Home) -> bool {
    let its_home = process.variables.get(OsStr::new("ADE_HOME"));
    its_home.is_some_and(|its| same_dir(its.as_ref(), home.as_ref()))
}

fn same_dir(a: &Path, b: &Path) -> bool {
    matches!((fs::canonicalize(a), fs::canonicalize(b)), (Ok(a), Ok(b)) if a == b)
}

/// Ends a runtime that nobody owns or that no longer answers, with all that it started.
pub(super) fn end(process: &Snapshot, owner: Owner) -> Result<()> {
    let mut tree = Tree::of(process);
    // The runtime handles one SIGTERM; a second would cut its orderly shutdown short.
    if owner == Owner::Stopping && tree.ends_within(HEAD_START) {
        return Ok(());
    }
    tracing::info!(pid = process.pid, "ending a stale runtime");
    if tree.scan().contains(&process.pid) {
        signal(&[process.pid], Signal::Terminate);
    }
    if !tree.ends_within(GRACE) && tree.kill().contains(&process.pid) {
        return Err(Error::StillRunning { pid: process.pid });
    }
    Ok(())
}

/// Ends what the last runtime has left running. One whose owner is killed ends itself, but not
/// OpenCode's servers.
pub(super) fn end_orphans(home: &Home) {
    let Some(record) = Record::read(home) else { return };
    let Some((marker, started)) = record.marker.as_ref().zip(record.started()) else { return };
    let mut orphans = Snapshot::since(started.saturating_sub(SECONDS_BEFORE_RECORD));
    // A copy of the home has the same marker.
    orphans.retain(|it| it.variables.contains_key(OsStr::new(marker)) && names_home(it, home));
    let mut tree = Tree::of_all(&orphans);
    let members = tree.scan();
    // The runtime may live after all, or have started this very program.
    if members.is_empty() || members.contains(&record.pid) || members.contains(&std::process::id())
    {
        return;
    }
    tracing::info!(?members, "ending what the last runtime has left running");
    signal(&members, Signal::Terminate);
    if !tree.ends_within(GRACE) {
        tree.kill();
    }
}
