//! What each thread has spent: one small file for each key, so no cost grows with their number.

use std::path::{Path, PathBuf};

use ade_protocol::Cursor;
use ade_protocol::transcript::UsageFold;

use crate::lock::Lock;
use crate::object::Object;
use crate::{Error, Result, disk, document};

/// What a thread has spent, and how far into which session that was counted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LedgerEntry {
    /// The session that the fold's position lies in.
    pub session_id: String,
    /// The spend of this session and of the key's earlier ones.
    pub usage: UsageFold,
    /// The ids of the messages that waited in the session's queue at that position.
    pub queued: Vec<String>,
    /// Where the turns end that the runtime could not store.
    pub unstored: Vec<Cursor>,
}

impl LedgerEntry {
    /// An entry for `usage`, counted up to a position in this session.
    pub fn new(session_id: impl Into<String>, usage: UsageFold) -> Self {
        Self { session_id: session_id.into(), usage, queued: Vec::new(), unstored: Vec::new() }
    }

    fn read(document: &Object) -> Option<Self> {
        // The fold would read a missing count as 0, and so hand the budget back.
        let total = document.object("usage")?.object("total")?;
        total.get::<u64>("inputTokens").and(total.get::<u64>("outputTokens"))?;
        total.get::<u64>("totalTokens")?;
        let queued =
            document.json("queued").map_or(Some(Vec::new()), |_| document.get("queued"))?;
        let unstored =
            document.json("unstored").map_or(Some(Vec::new()), |_| document.get("unstored"))?;
        let (session_id, usage) = (document.get("sessionId")?, document.get("usage")?);
        Some(Self { session_id, usage, queued, unstored })
    }
}

pub(crate) struct Ledger {
    dir: PathBuf,
    lock: Lock,
}

impl Ledger {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { lock: Lock::new(dir.with_added_extension("lock")), dir }
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<LedgerEntry>> {
        Ok(load(&self.path(key))?.map(|(_, entry)| entry))
    }

    pub(crate) fn save(&self, key: &str, entry: &LedgerEntry) -> Result<()> {
        let path = self.path(key);
        let held = self.lock.take()?;
        let mut document = load(&path)?.map_or_else(document::empty, |(document, _)| document);
        document.set("key", &key.into());
        document.set("sessionId", &entry.session_id.as_str().into());
        document.set("usage", &serde_json::to_value(&entry.usage).map_err(Error::invalid)?);
        document.set("queued", &entry.queued.as_slice().into());
        if !entry.unstored.is_empty() || document.json("unstored").is_some() {
            let unstored = serde_json::to_value(&entry.unstored).map_err(Error::invalid)?;
            document.set("unstored", &unstored);
        }
        disk::create_parent(&path).map_err(Error::io("create", &self.dir))?;
        disk::replace(&path, &document::print(&document)?, &held).map(drop)
    }

    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        disk::remove(&self.path(key), &*self.lock.take()?)
    }

    fn path(&self, key: &str) -> PathBuf {
        self.dir.join(disk::name_for(key)).with_extension("json")
    }
}

fn load(path: &Path) -> Result<Option<(Object, LedgerEntry)>> {
    let Some((bytes, _)) = disk::read(path)? else { return Ok(None) };
    let document = document::parse(path, &bytes)?;
    let entry = LedgerEntry::read(&document).ok_or_else(|| {
        Error::damaged(path, "its `sessionId`, `usage`, `queued` or `unstored` cannot be read")
    })?;
    Ok(Some((document, entry)))
}
