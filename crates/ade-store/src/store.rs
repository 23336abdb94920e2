//! The store's operations.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fmt, fs};

use ade_paths::Home;

use crate::Archive;
use crate::access::Grants;
use crate::index::KeyId;
use crate::ledger::Ledger;
use crate::lock::acquire;
use crate::object::Object;
use crate::private::private;
use crate::server::scrub_headers;
use crate::table::{Edit, Table};
use crate::time::{self, Moment};
use crate::{Error, LedgerEntry, Record, Result, ToolAccess, disk, document};

const FORKING: &str = "forking";

/// The threads of one home. Any number of threads and processes may use a home at once.
///
/// Keys are taken as they are: trimming them is the caller's job. Every call but
/// [`touch`](Self::touch) blocks, and fails if its file is damaged or the system refuses.
pub struct Store {
    threads: Table,
    ledger: Ledger,
    grants: Grants,
    archives: PathBuf,
    /// Times of opening that are not written yet, by key.
    touched: Mutex<HashMap<KeyId, Moment>>,
}

impl Store {
    /// Opens the store of `home`. Nothing is created until the first write.
    ///
    /// Header values that an old TypeScript client stored are removed from the file at once.
    ///
    /// # Errors
    ///
    /// If `threads.json` is damaged, in a later format, or cannot be read.
    pub fn open(home: &Home) -> Result<Self> {
        let home = home.as_path();
        let store = Self {
            threads: Table::new(home.join("threads.json")),
            ledger: Ledger::new(home.join("thread-usage")),
            grants: Grants::new(home.join("thread-tools.json")),
            archives: home.join("thread-history"),
            touched: Mutex::default(),
        };
        let mut has_headers = false;
        store.threads.each(|entry| has_headers |= scrub_headers(&entry.json).is_some())?;
        if has_headers && let Err(error) = store.edit(None).and_then(|edit| store.commit(edit)) {
            tracing::warn!(%error, "could not remove old header values from the thread store");
        }
        Ok(store)
    }

    /// The record of `key`. One that names no session reads as absent.
    pub fn get(&self, key: &str) -> Result<Option<Record>> {
        // Before the file, or a write in between would hide the time from both.
        let touched = acquire(&self.touched).get(&KeyId::of(key)).copied();
        Ok(find(&self.threads.get(key)?, key, touched))
    }

    /// Every record with its key, sorted by key.
    pub fn records(&self) -> Result<Vec<(String, Record)>> {
        let touched = acquire(&self.touched).clone();
        let mut all = Vec::new();
        self.threads.each(|entry| {
            let record = find(&entry.to_object(), &entry.key, touched.get(&entry.id).copied());
            all.extend(record.map(|record| (entry.key, record)));
        })?;
        all.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(all)
    }

    /// The key of each session, and when that was created, if it is known.
    pub fn keys_by_session(&self) -> Result<HashMap<String, (String, Option<String>)>> {
        let mut keys = HashMap::new();
        self.threads.each(|entry| {
            let record = Object::parse(&entry.json).unwrap_or_default();
            let session_id = record.get::<String>("sessionId").filter(|id| !id.is_empty());
            keys.extend(session_id.map(|id| (id, (entry.key, record.get("createdAt")))));
        })?;
        Ok(keys)
    }

    /// Writes `record` if `key` is absent or holds the session `replacing`, and returns the record
    /// that now stands: another session in it means that somebody else came first.
    ///
    /// A replaced record keeps its time of creation and the members that we do not know.
    pub fn insert(&self, key: &str, replacing: Option<&str>, record: Record) -> Result<Record> {
        self.insert_over(key, |standing| replacing == Some(&standing.session_id), record)
    }

    /// The same, if `key` is absent or still has the record `old`.
    pub fn replace(&self, key: &str, old: &Record, record: Record) -> Result<Record> {
        let is_old = |standing: &Record| {
            Record { last_opened_at: old.last_opened_at.clone(), ..standing.clone() } == *old
        };
        self.insert_over(key, is_old, record)
    }

    fn insert_over(
        &self,
        key: &str,
        may_go: impl FnOnce(&Record) -> bool,
        mut record: Record,
    ) -> Result<Record> {
        document::check_key(key)?;
        let mut edit = self.edit(Some(key))?;
        if let Some(standing) = Record::find(&edit.entries, key) {
            if !may_go(&standing) {
                return Ok(standing);
            }
            record.created_at = standing.created_at;
        }
        let record = record.put(&mut edit.entries, key)?;
        self.commit(edit)?;
        Ok(record)
    }

    /// Changes the record of `key` as it is on disk now, and returns it. Its `last_opened_at` has
    /// moved to the present when `change` sees it; if nothing else changes, that is a `touch`.
    ///
    /// `change` runs under the lock, so it must not write to the store.
    pub fn update(&self, key: &str, change: impl FnOnce(&mut Record)) -> Result<Option<Record>> {
        let mut edit = self.edit(Some(key))?;
        let now = Moment::now();
        let Some(before) = find(&edit.entries, key, Some(now)) else { return Ok(None) };
        let mut record = before.clone();
        change(&mut record);
        if record == before {
            acquire(&self.touched).insert(KeyId::of(key), now);
            return Ok(Some(record));
        }
        let record = record.put(&mut edit.entries, key)?;
        self.commit(edit)?;
        Ok(Some(record))
    }

    /// Forgets `key`: its earlier events, its record, its usage and its tool token. An absent key is
    /// no error, so a call that failed half way can be repeated.
    pub fn remove(&self, key: &str) -> Result<()> {
        self.archive(key).remove()?;
        let mut edit = self.edit(Some(key))?;
        if edit.entries.remove(key) {
            self.commit(edit)?;
        }
        self.ledger.remove(key)?;
        self.grants.remove(key)
    }

    /// Notes that `key` was opened now. This store's reads show it at once, and the file gets it
    /// with the next write or [`flush`](Self::flush). Dropping the store does not flush.
    pub fn touch(&self, key: &str) {
        acquire(&self.touched).insert(KeyId::of(key), Moment::now());
    }

    /// Writes what [`touch`](Self::touch) has put off, and puts every key into `threads.json`, where
    /// the TypeScript client looks for it.
    pub fn flush(&self) -> Result<()> {
        self.grants.merge()?;
        if acquire(&self.touched).is_empty() && !self.threads.has_recent() {
            return Ok(());
        }
        self.commit(self.edit(None)?)
    }

    /// What `key` has spent. A damaged entry is an error, since a budget depends on it.
    pub fn usage(&self, key: &str) -> Result<Option<LedgerEntry>> {
        self.ledger.get(key)
    }

    /// Replaces what `key` has spent. A damaged entry is an error here too, and stays.
    pub fn save_usage(&self, key: &str, entry: &LedgerEntry) -> Result<()> {
        self.ledger.save(key, entry)
    }

    /// The events of the earlier sessions of `key`. Nothing is read or created.
    pub fn archive(&self, key: &str) -> Archive {
        Archive::new(self.archives.join(disk::name_for(key)))
    }

    /// Notes that `key` is being made a fork, or no longer is. Until it has a record, nothing else
    /// leads to its archive.
    pub fn note_forking(&self, key: &str, is_forking: bool) -> Result<()> {
        let note = self.archives.with_file_name(FORKING).join(disk::name_for(key));
        let outcome = match is_forking {
            true => disk::create_parent(&note)
                .and_then(|()| private().create(true).open(&note)?.write_all(key.as_bytes())),
            false => disk::if_present(fs::remove_file(&note)).map(drop),
        };
        outcome.map_err(Error::io("write", &note))
    }

    /// The keys that are [noted](Self::note_forking), by a client that lives or by one that has died.
    pub fn forking(&self) -> Result<Vec<String>> {
        let folder = self.archives.with_file_name(FORKING);
        let read = || -> io::Result<_> {
            let notes = disk::if_present(fs::read_dir(&folder))?.into_iter().flatten();
            let key = |note: io::Result<fs::DirEntry>| fs::read_to_string(note?.path());
            notes.filter_map(|note| disk::if_present(key(note)).transpose()).collect()
        };
        read().map_err(Error::io("read", &folder))
    }

    /// The port of this home's tool server: that of the oldest grant, while there is one.
    pub fn tool_port(&self) -> Result<Option<u16>> {
        self.grants.port()
    }

    /// The grant of `key`, if it has one.
    pub fn tool_access(&self, key: &str) -> Result<Option<ToolAccess>> {
        self.grants.get(key)
    }

    /// The grant of `key`. If it has none, it gets `port` and a random token.
    pub fn grant_tool_access(&self, key: &str, port: u16) -> Result<ToolAccess> {
        document::check_key(key)?;
        self.grants.grant(key, port)
    }

    fn edit<'a>(&'a self, key: Option<&'a str>) -> Result<Edit<'a>> {
        let mut edit = self.threads.edit(key)?;
        edit.entries.rewrite_each(scrub_headers);
        Ok(edit)
    }

    /// Writes an edit, along with the times that were waiting for a write.
    fn commit(&self, edit: Edit<'_>) -> Result<()> {
        let touched = if edit.is_whole() { acquire(&self.touched).clone() } else { HashMap::new() };
        edit.commit_with(|entry| {
            if let Some(scrubbed) = scrub_headers(&entry.json) {
                entry.json = scrubbed;
            }
            if let Some(&at) = touched.get(&entry.id).filter(|_| !entry.is_hidden) {
                let (mut records, key) = (entry.to_object(), &entry.key);
                if let Some(record) = find(&records, key, Some(at)) {
                    record.put(&mut records, key)?;
                    entry.json = records.json(key).unwrap_or(&entry.json).to_owned();
                }
            }
            Ok(())
        })?;
        if !touched.is_empty() {
            acquire(&self.touched).retain(|key, at| touched.get(key) != Some(at));
        }
        Ok(())
    }
}

fn find(records: &Object, key: &str, opened_at: Option<Moment>) -> Option<Record> {
    let mut record = Record::find(records, key)?;
    if let Some(at) = opened_at {
        time::advance(&mut record.last_opened_at, &at.text());
    }
    Some(record)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.threads.path()).finish_non_exhaustive()
    }
}
