//! One file of entries by thread key.
//!
//! Its text is never in memory whole. An allocator would keep what that took, for each thread
//! that had done it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::index::{Index, KeyId, Place};
use crate::lock::{FileLock, acquire};
use crate::object::Object;
use crate::snapshot::{ENTRIES, Entry, Known, Snapshot, entries_at};
use crate::{Error, Result, disk, document};

/// What each line of an entry begins with.
const MARGIN: &str = "\n    ";

pub(crate) struct Sheet {
    path: PathBuf,
    cache: Mutex<Option<Arc<Known>>>,
}

/// What a write does to the entries of a file.
pub(crate) struct Change<'a> {
    /// The key whose entries are replaced, and those that take their place.
    pub(crate) key: Option<&'a str>,
    pub(crate) edited: Vec<Entry>,
    /// Entries of keys that the file does not have.
    pub(crate) added: Vec<Entry>,
}

impl Sheet {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, cache: Mutex::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// An object with the entry of `key`, if any. While the file stays the same, no other is read.
    pub(crate) fn get(&self, key: &str) -> Result<Object> {
        self.look_up(|_| Some(KeyId::of(key)))
    }

    /// As [`get`](Self::get), for the key that comes first.
    pub(crate) fn first(&self) -> Result<Object> {
        self.look_up(Index::first)
    }

    /// How many entries it had when it was last looked into.
    pub(crate) fn last_len(&self) -> usize {
        acquire(&self.cache).as_ref().map_or(0, |known| known.index.len())
    }

    fn look_up(&self, pick: impl Fn(&Index) -> Option<KeyId>) -> Result<Object> {
        let mut cache = acquire(&self.cache);
        let Some((file, seen)) = disk::open(&self.path)? else {
            *cache = None;
            return Ok(Object::default());
        };
        // An edit in place can keep a file's identity and still move its entries.
        if let Some(known) = cache.as_ref().filter(|known| known.seen.identity == seen.identity)
            && let places = pick(&known.index).map_or(&[][..], |id| known.index.find(id))
            && let Ok(entries) = entries_at(&file, places)
        {
            return Ok(entries);
        }
        *cache = None;
        let snapshot = Snapshot::new(&self.path, file, seen)?;
        let known = cache.insert(snapshot.known.clone());
        pick(&known.index).map_or(Ok(Object::default()), |id| snapshot.entries_of(id))
    }

    /// Visits the entry of every key.
    pub(crate) fn each(&self, mut visit: impl FnMut(Entry)) -> Result<()> {
        let Some(snapshot) = self.load()? else { return Ok(()) };
        *acquire(&self.cache) = Some(snapshot.known.clone());
        snapshot.each(|entry| {
            if !entry.is_hidden {
                visit(entry);
            }
            Ok(())
        })
    }

    pub(crate) fn load(&self) -> Result<Option<Snapshot<'_>>> {
        disk::open(&self.path)?
            .map(|(file, seen)| Snapshot::new(&self.path, file, seen))
            .transpose()
    }

    /// Writes `snapshot` with a change. `rewrite` may alter every entry on its way to the new file.
    pub(crate) fn write(
        &self,
        held: &FileLock,
        mut snapshot: Option<Snapshot<'_>>,
        Change { key, mut edited, added }: Change<'_>,
        rewrite: impl Fn(&mut Entry) -> Result<()>,
    ) -> Result<()> {
        let mut document = (snapshot.as_mut())
            .map_or_else(document::empty, |snapshot| std::mem::take(&mut snapshot.document));
        // No JSON has a NUL, so it can mark where the entries go.
        document.set_json(ENTRIES, "{\0}".into());
        let frame = document.print() + "\n";
        let (head, tail) = frame.split_once('\0').unwrap_or_default();

        let count = snapshot.as_ref().map_or(0, |snapshot| snapshot.known.index.len());
        let mut places = Vec::with_capacity(count + added.len() + 1);
        let seen = disk::replace_with(&self.path, held, |file| {
            let mut draft = Draft { file, len: 0, places: &mut places };
            let failed = Error::io("write", &self.path);
            draft.write(head).map_err(&failed)?;
            let mut put = |mut entry: Entry| {
                rewrite(&mut entry)?;
                document::check_value(&entry.json)?;
                draft.add(&entry).map_err(&failed)
            };
            // The old file is closed with this, or Windows could not replace it.
            if let Some(snapshot) = snapshot {
                snapshot.each(|entry| match key {
                    Some(key) if key == entry.key => edited.drain(..).try_for_each(&mut put),
                    // To JavaScript, a key that differs in a lone surrogate is another.
                    _ if entry.is_hidden && !entry.key.contains('\u{fffd}') => Ok(()),
                    _ => put(entry),
                })?;
            }
            added.into_iter().chain(edited).try_for_each(put)?;
            let margin = if draft.places.is_empty() { "" } else { "\n  " };
            draft.write(margin).and_then(|()| draft.write(tail)).map_err(&failed)
        })?;
        *acquire(&self.cache) = Some(Arc::new(Known { seen, index: Index::new(places) }));
        Ok(())
    }
}

/// A file in the making, and where its entries have gone.
struct Draft<'a> {
    file: &'a mut dyn Write,
    len: u64,
    places: &'a mut Vec<Place>,
}

impl Draft<'_> {
    fn write(&mut self, text: &str) -> io::Result<()> {
        self.len += text.len() as u64;
        self.file.write_all(text.as_bytes())
    }

    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        self.write(if self.places.is_empty() { "" } else { "," })?;
        self.write(MARGIN)?;
        let start = self.len;
        for text in [&entry.quoted_key, ": ", &entry.json.replace('\n', MARGIN)] {
            self.write(text)?;
        }
        self.places.push(Place::new(entry.id, start..self.len));
        Ok(())
    }
}
