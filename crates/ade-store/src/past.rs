//! What a key's earlier sessions held: their events, and how the present session follows them.
//!
//! Events are only appended. A session's entry says up to which sequence they count, and the entry
//! counts once `threads.json` names that session. So a writer that dies leaves all as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use ade_protocol::{Envelope, Event};
use serde::{Deserialize, Serialize};
use serde_json::to_value;

use crate::lock::FileLock;
use crate::private::{private, sync_parent};
use crate::{Error, Result, disk, document};

const PAGE_BYTES: u64 = 128 << 10;

/// How a session follows the key's earlier ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Past {
    /// The sequence of the last earlier event, which is added to each of the session's own.
    pub last_sequence: u64,
    /// The first and last sequence of each run of events that has left the history.
    #[serde(default)]
    pub retracted: Vec<[u64; 2]>,
    /// Those that leave it if the session's first message says that it takes their place.
    #[serde(default)]
    pub retracting: Vec<[u64; 2]>,
    /// How many turns have been replaced.
    #[serde(default)]
    pub generation: u64,
    /// A model that has refused a recap, and the bytes of recap and message that it is thought to take.
    #[serde(default)]
    pub room: Option<(String, usize)>,
    /// Whether the session is known to have been told the earlier conversation, for good.
    #[serde(default)]
    pub is_told: bool,
}

impl Past {
    /// Whether an earlier event is a part of the history. A retry takes no fork or fallback back.
    fn holds(&self, envelope: &Envelope) -> bool {
        let is_retracted = |at| self.retracted.iter().any(|[from, to]| (*from..=*to).contains(&at));
        let stays = matches!(envelope.event(), Event::ThreadContinued(it) if it.reason.is_known());
        envelope
            .sequence()
            .is_none_or(|at| at <= self.last_sequence && (stays || !is_retracted(at)))
    }
}

/// What is noted of a key's sessions.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sessions {
    /// By session.
    pub pasts: BTreeMap<String, Past>,
    /// Those that have to be deleted, but for the one that the key has.
    pub spare: BTreeSet<String>,
}

/// The folder of one key's earlier events. All its calls block.
#[derive(Debug, Clone)]
pub struct Archive(PathBuf);

/// The sole right to change an [`Archive`], among all processes.
#[derive(Debug)]
pub struct Archivist {
    archive: Archive,
    lock: FileLock,
}

/// Some rows, oldest first, each with the offset of its end. `None` stands for an unreadable one.
type Rows = Vec<(Option<Envelope>, u64)>;

impl Archive {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    fn events(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    fn index(&self) -> PathBuf {
        self.0.join("sessions.json")
    }

    /// What is noted of the key's sessions. It is empty for a key that has had only one.
    pub fn sessions(&self) -> Result<Sessions> {
        let path = self.index();
        let Some((bytes, _)) = disk::read(&path)? else { return Ok(Sessions::default()) };
        let document = document::parse(&path, &bytes)?;
        let (pasts, spare) = (document.get("pasts").zip(document.get("spare")))
            .ok_or_else(|| Error::damaged(&path, "its `pasts` or `spare` cannot be read"))?;
        Ok(Sessions { pasts, spare })
    }

    /// The events of `past` in the page before the offset `end`, or in the last, and where that page
    /// begins. `None` stands for a row that cannot be read.
    pub fn page(&self, past: &Past, end: Option<u64>) -> Result<(Vec<Option<Envelope>>, u64)> {
        let path = self.events();
        let mut file = File::open(&path).map_err(Error::io("read", &path))?;
        let end = end.map_or_else(|| end_of(&mut file, past.last_sequence, &path), Ok)?;
        let (rows, start) = rows_before(&mut file, end).map_err(Error::io("read", &path))?;
        let is_held = |row: &Option<Envelope>| row.as_ref().is_none_or(|row| past.holds(row));
        Ok((rows.into_iter().map(|(row, _)| row).filter(is_held).collect(), start))
    }

    /// Waits for any other writer, for up to 30 seconds.
    pub fn lock(&self) -> Result<Archivist> {
        Ok(Archivist { lock: FileLock::take(&self.0.join("lock"))?, archive: self.clone() })
    }

    /// Removes the whole folder.
    pub fn remove(&self) -> Result<()> {
        disk::if_present(fs::remove_dir_all(&self.0))
            .map(drop)
            .map_err(Error::io("remove", &self.0))
    }
}

impl Archivist {
    /// Changes what is noted of the key's sessions.
    pub fn note(&self, key: &str, change: impl FnOnce(&mut Sessions)) -> Result<()> {
        let (mut sessions, mut document) = (self.archive.sessions()?, document::empty());
        change(&mut sessions);
        document.set("key", &key.into());
        document.set("pasts", &to_value(&sessions.pasts).map_err(Error::invalid)?);
        document.set("spare", &to_value(&sessions.spare).map_err(Error::invalid)?);
        disk::replace(&self.archive.index(), &document::print(&document)?, &self.lock).map(drop)
    }

    /// Drops what an earlier writer left after the event with this sequence, or with 0 all.
    pub fn rewind(&self, last_sequence: u64) -> Result<()> {
        let path = self.archive.events();
        let open = private().read(true).create(last_sequence == 0).truncate(false).open(&path);
        let mut file = open.map_err(Error::io("write", &path))?;
        let end = if last_sequence == 0 { 0 } else { end_of(&mut file, last_sequence, &path)? };
        file.set_len(end).and_then(|()| sync_parent(&path)).map_err(Error::io("write", &path))
    }

    /// Adds events. They are on the disk after the call that `is_last`.
    pub fn append(&self, events: &[Envelope], is_last: bool) -> Result<()> {
        let path = self.archive.events();
        let append = || {
            let mut file = BufWriter::new(private().read(true).append(true).open(&path)?);
            if !ends_with_line(file.get_mut())? {
                writeln!(file)?;
            }
            events.iter().try_for_each(|event| writeln!(file, "{}", event.json()))?;
            let file = file.into_inner()?;
            if is_last { file.sync_all() } else { Ok(()) }
        };
        append().map_err(Error::io("write", &path))
    }
}

fn ends_with_line(file: &mut File) -> io::Result<bool> {
    let Some(last) = file.metadata()?.len().checked_sub(1) else { return Ok(true) };
    let mut byte = [0];
    file.seek(SeekFrom::Start(last))?;
    file.read_exact(&mut byte).map(|()| byte == *b"\n")
}

/// Where the row with this sequence ends. Only an unfinished writer's rows come after it.
fn end_of(file: &mut File, last_sequence: u64, path: &Path) -> Result<u64> {
    let mut end = file.metadata().map_err(Error::io("read", path))?.len();
    while end > 0 {
        let (rows, start) = rows_before(file, end).map_err(Error::io("read", path))?;
        let mut numbered =
            rows.iter().filter_map(|(row, end)| Some((row.as_ref()?.sequence()?, end)));
        match numbered.rfind(|(sequence, _)| *sequence <= last_sequence) {
            Some((sequence, end)) if sequence == last_sequence => return Ok(*end),
            Some(_) => break,
            None => end = start,
        }
    }
    Err(Error::damaged(path, format!("it is cut off before the event {last_sequence}")))
}

/// The whole rows in about a page before `end`, and where the first begins.
fn rows_before(file: &mut File, end: u64) -> io::Result<(Rows, u64)> {
    let mut reach = PAGE_BYTES;
    let (start, bytes) = loop {
        let (from, mut bytes) = (end.saturating_sub(reach), Vec::new());
        file.seek(SeekFrom::Start(from))?;
        file.take(end - from).read_to_end(&mut bytes)?;
        let first_break = bytes.iter().position(|byte| *byte == b'\n');
        match first_break.filter(|at| at + 1 < bytes.len()) {
            _ if from == 0 => break (0, bytes),
            Some(at) => break (from + at as u64 + 1, bytes.split_off(at + 1)),
            None => reach *= 2,
        }
    };
    let (mut rows, mut row_end) = (Vec::new(), start);
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        row_end += line.len() as u64;
        let line = String::from_utf8_lossy(line);
        let line = line.trim_start_matches('\u{feff}').trim();
        rows.extend((!line.is_empty()).then(|| (line.parse().ok(), row_end)));
    }
    Ok((rows, start))
}
