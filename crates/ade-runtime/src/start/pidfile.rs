//! `runtime.pid`, in the format that the TypeScript client reads and writes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use ade_paths::Home;
use serde::Serialize;
use serde_json::Value;

use crate::Endpoint;
use crate::files::{self, Lock};
use crate::process::{Process, SPAWN_MARK};

const MAX_BYTES: u64 = 64 * 1024;

pub(super) fn path(home: &Home) -> PathBuf {
    home.as_path().join("runtime.pid")
}

/// Held for a whole start. Whoever replaces or removes the pidfile holds it.
pub(super) fn lock_path(home: &Home) -> PathBuf {
    home.as_path().join("runtime.lock")
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    version: u32,
    pub(super) pid: u32,
    pub(super) socket_path: PathBuf,
    /// The owner, or 0 when there is none.
    pub(super) parent_pid: u32,
    started_at: String,
    /// The variable that marks all that the runtime started. The TypeScript client writes none.
    pub(super) marker: Option<String>,
}

impl Record {
    /// `None` for a file that is absent, unreadable or without a pid and a socket.
    pub(super) fn read(home: &Home) -> Option<Self> {
        let mut text = String::new();
        File::open(path(home)).ok()?.take(MAX_BYTES).read_to_string(&mut text).ok()?;
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        let pid = |name: &str| i32::try_from(json[name].as_u64()?).ok().map(i32::cast_unsigned);
        Some(Self {
            version: 1,
            pid: pid("pid").filter(|&pid| pid > 0)?,
            socket_path: json["socketPath"].as_str().filter(|path| !path.is_empty())?.into(),
            parent_pid: pid("parentPid").unwrap_or(0),
            started_at: json["startedAt"].as_str().unwrap_or_default().to_owned(),
            marker: json["marker"].as_str().filter(|it| it.starts_with(SPAWN_MARK)).map(Into::into),
        })
    }

    /// `started_at` in seconds since the Unix epoch.
    pub(super) fn started(&self) -> Option<u64> {
        let at = humantime::parse_rfc3339(&self.started_at).ok()?;
        Some(at.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs())
    }

    fn text(&self) -> io::Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }
}

/// The pidfile of our own child.
#[derive(Debug)]
pub(super) struct Pidfile {
    /// Stays open, so that a later write can never land in a successor's file.
    file: File,
    record: Record,
}

impl Pidfile {
    pub(super) fn write(home: &Home, process: &Process, endpoint: &Endpoint) -> io::Result<Self> {
        let record = Record {
            version: 1,
            pid: process.pid(),
            socket_path: endpoint.as_path().to_owned(),
            parent_pid: std::process::id(),
            started_at: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            marker: Some(process.marker().to_owned()),
        };
        let mut draft = tempfile::NamedTempFile::with_prefix_in("runtime.pid.", home)?;
        draft.write_all(format!("{}\n", record.text()?).as_bytes())?;
        Ok(Self { file: draft.persist(path(home))?, record })
    }

    /// Says that the owner has gone, so that no start adopts a runtime that is about to end.
    pub(super) fn disown(mut self) -> io::Result<()> {
        // Padding to the old length makes it a single write, after which the file still parses.
        let width = self.record.text()?.chars().count();
        self.record.parent_pid = 0;
        self.file.rewind()?;
        self.file.write_all(format!("{:width$}\n", self.record.text()?).as_bytes())
    }
}

/// Removes the record of `pid`. A start that is under way deals with the file itself.
pub(super) fn remove_if_for(home: &Home, pid: u32) -> io::Result<()> {
    let is_ours = || Record::read(home).is_some_and(|record| record.pid == pid);
    if is_ours()
        && let Some(_lock) = Lock::take_if_free(&lock_path(home))?
        && is_ours()
    {
        files::remove(&path(home))?;
    }
    Ok(())
}
