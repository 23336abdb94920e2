//! A file of entries by thread key, shared with other processes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::disk::{self, Seen};
use crate::lock::{Held, Lock, acquire};
use crate::object::Object;
use crate::{Error, Result, document};

const ENTRIES: &str = "threads";

pub(crate) struct Table {
    path: PathBuf,
    lock: Lock,
    cache: Mutex<Option<(Seen, Arc<Object>)>>,
}

/// The entries as they are on disk, with other writers kept out. Dropping it changes nothing.
pub(crate) struct Edit<'a> {
    pub(crate) entries: Object,
    document: Object,
    table: &'a Table,
    held: Held<'a>,
}

impl Table {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { lock: Lock::new(path.with_added_extension("lock")), path, cache: Mutex::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The entries. While the file stays the same this costs one `stat`.
    pub(crate) fn read(&self) -> Result<Arc<Object>> {
        let mut cache = acquire(&self.cache);
        if let Some((seen, entries)) = &*cache
            && disk::identity(&self.path)?.as_ref() == Some(&seen.identity)
        {
            return Ok(entries.clone());
        }
        let (_, entries, seen) = self.load()?;
        let entries = Arc::new(entries);
        *cache = seen.map(|seen| (seen, entries.clone()));
        Ok(entries)
    }

    /// Starts from the file, never from the cache: a write must not rest on a time stamp.
    pub(crate) fn edit(&self) -> Result<Edit<'_>> {
        let held = self.lock.take()?;
        let (document, entries, _) = self.load()?;
        Ok(Edit { entries, document, table: self, held })
    }

    fn load(&self) -> Result<(Object, Object, Option<Seen>)> {
        let Some((bytes, seen)) = disk::read(&self.path)? else {
            return Ok((document::empty(), Object::default(), None));
        };
        let document = document::parse(&self.path, &bytes)?;
        let entries = document.object(ENTRIES).ok_or_else(|| {
            Error::damaged(&self.path, "its `threads` is missing or is not an object")
        })?;
        Ok((document, entries, Some(seen)))
    }
}

impl Edit<'_> {
    pub(crate) fn commit(mut self) -> Result<()> {
        self.document.set_json(ENTRIES, self.entries.print());
        let seen = disk::replace(&self.table.path, &document::print(&self.document)?, &self.held)?;
        *acquire(&self.table.cache) = Some((seen, Arc::new(self.entries)));
        Ok(())
    }
}
