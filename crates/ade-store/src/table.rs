//! Entries by thread key, shared with other processes.
//!
//! A write replaces a whole file. So in a large table, new keys gather in a small second file, which
//! is merged into the first from time to time. Where both have a key, the first counts.

use std::path::{Path, PathBuf};

use crate::index::KeyId;
use crate::lock::{Held, Lock};
use crate::object::Object;
use crate::sheet::{Change, Sheet};
use crate::snapshot::{Entry, Snapshot};
use crate::{Result, disk};

/// A smaller table is as quickly written whole.
const LARGE: usize = 256;

pub(crate) struct Table {
    whole: Sheet,
    recent: Sheet,
    lock: Lock,
}

/// A key as it is on disk, with other writers kept out. Dropping it changes nothing.
pub(crate) struct Edit<'a> {
    /// It has, and may be given, no other member than the key.
    pub(crate) entries: Object,
    key: Option<&'a str>,
    recent: Option<Snapshot<'a>>,
    target: Target<'a>,
    table: &'a Table,
    held: Held<'a>,
}

enum Target<'a> {
    Recent,
    Whole(Option<Snapshot<'a>>),
}

impl Table {
    pub(crate) fn new(path: PathBuf) -> Self {
        let (lock, recent) =
            (path.with_added_extension("lock"), path.with_extension("recent.json"));
        Self { whole: Sheet::new(path), recent: Sheet::new(recent), lock: Lock::new(lock) }
    }

    pub(crate) fn path(&self) -> &Path {
        self.whole.path()
    }

    /// An object with the entry of `key`, if any. While the files stay the same, no other is read.
    pub(crate) fn get(&self, key: &str) -> Result<Object> {
        // In this order here and below, or a merge in between would hide the key from both reads.
        let recent = self.recent.get(key)?;
        Ok(or(self.whole.get(key)?, recent))
    }

    /// As [`get`](Self::get), for the key that comes first.
    pub(crate) fn first(&self) -> Result<Object> {
        let recent = self.recent.first()?;
        Ok(or(self.whole.first()?, recent))
    }

    /// Visits the entry of every key.
    pub(crate) fn each(&self, mut visit: impl FnMut(Entry)) -> Result<()> {
        let mut recent = Vec::new();
        self.recent.each(|entry| recent.push(entry))?;
        self.whole.each(|entry| {
            recent.retain(|other| other.id != entry.id);
            visit(entry);
        })?;
        recent.into_iter().for_each(visit);
        Ok(())
    }

    /// Whether a client that knows only the first file would miss a key.
    pub(crate) fn has_recent(&self) -> bool {
        self.recent.path().exists()
    }

    /// The file that is written is read anew, since a write must not rest on a time stamp.
    pub(crate) fn edit<'a>(&'a self, key: Option<&'a str>) -> Result<Edit<'a>> {
        let held = self.lock.take()?;
        let recent = self.recent.load()?;
        let entries_in = |snapshot: &Option<Snapshot<'_>>| match snapshot.as_ref().zip(key) {
            Some((snapshot, key)) => snapshot.entries_of(KeyId::of(key)),
            None => Ok(Object::default()),
        };
        let is_new =
            key.map(|key| self.whole.get(key)).transpose()?.is_some_and(|it| is_empty(&it));
        let len = self.whole.last_len();
        // At the root, merging costs each new key as much as writing the small file does.
        let has_room = recent.as_ref().is_none_or(|it| it.known.index.len() < len.isqrt());
        let (entries, target) = if is_new && len >= LARGE && has_room {
            (entries_in(&recent)?, Target::Recent)
        } else {
            let whole = self.whole.load()?;
            (or(entries_in(&whole)?, entries_in(&recent)?), Target::Whole(whole))
        };
        Ok(Edit { entries, key, recent, target, table: self, held })
    }
}

impl Edit<'_> {
    /// Whether a commit writes every entry of the table.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.target, Target::Whole(_))
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.commit_with(|_| Ok(()))
    }

    /// Lets `rewrite` change the text of every entry that is written.
    pub(crate) fn commit_with(self, rewrite: impl Fn(&mut Entry) -> Result<()>) -> Result<()> {
        let Self { entries, key, recent, target, table, held } = self;
        let edited = key.map_or_else(Vec::new, |key| listed(key, &entries));
        let mut change = Change { key, edited, added: Vec::new() };
        let Target::Whole(whole) = target else {
            return table.recent.write(&held, recent, change, rewrite);
        };
        let Some(recent) = recent else { return table.whole.write(&held, whole, change, rewrite) };
        let is_known = |id| whole.as_ref().is_some_and(|it| !it.known.index.find(id).is_empty());
        recent.each(|entry| {
            if !(entry.is_hidden || is_known(entry.id) || key == Some(&entry.key)) {
                change.added.push(entry);
            }
            Ok(())
        })?;
        drop(recent);
        table.whole.write(&held, whole, change, rewrite)?;
        disk::remove(table.recent.path(), &held)
    }
}

fn is_empty(entries: &Object) -> bool {
    entries.names().next().is_none()
}

fn or(whole: Object, recent: Object) -> Object {
    if is_empty(&whole) { recent } else { whole }
}

fn listed(key: &str, entries: &Object) -> Vec<Entry> {
    let count = entries.members().count();
    let entry = |(at, (quoted_key, json)): (usize, (&str, &str))| Entry {
        key: key.into(),
        id: KeyId::of(key),
        quoted_key: quoted_key.into(),
        json: json.into(),
        is_hidden: at + 1 < count,
    };
    entries.members().enumerate().map(entry).collect()
}
