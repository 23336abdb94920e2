//! One state of a table's file, read in pieces.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::disk::{self, Seen};
use crate::index::{Index, KeyId, Place};
use crate::object::Object;
use crate::scan::Scanner;
use crate::{Error, Result, document};

pub(crate) const ENTRIES: &str = "threads";

pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) id: KeyId,
    pub(crate) quoted_key: String,
    /// Indented as if it stood alone.
    pub(crate) json: String,
    /// Whether a later entry has the same key.
    pub(crate) is_hidden: bool,
}

impl Entry {
    /// An object with this as its one member.
    pub(crate) fn to_object(&self) -> Object {
        let mut object = Object::default();
        object.set_json(&self.key, self.json.clone());
        object
    }

    fn read(scanner: &mut Scanner<impl Read>) -> io::Result<Self> {
        let (quoted_key, key) = scanner.name()?;
        let json = scanner.value()?.replace("\n  ", "\n").replace("\n  ", "\n");
        Ok(Self { id: KeyId::of(&key), key, quoted_key, json, is_hidden: false })
    }
}

/// What is known of a file, for as long as it stays the same.
pub(crate) struct Known {
    pub(crate) seen: Seen,
    pub(crate) index: Index,
}

/// A file that is open and has been checked to its end. Replacing the file does not change it.
pub(crate) struct Snapshot<'a> {
    pub(crate) known: Arc<Known>,
    /// The members beside the entries.
    pub(crate) document: Object,
    /// Where the object of the entries lies.
    entries: Range<u64>,
    file: File,
    path: &'a Path,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(path: &'a Path, file: File, seen: Seen) -> Result<Self> {
        let (document, entries) = match outline(&file, seen.len()) {
            Err(error) if error.kind() == ErrorKind::InvalidData => return Err(damage(path)),
            outline => outline.map_err(Error::io("read", path))?,
        };
        document::check_version(path, &document)?;
        let (entries, places) = entries
            .ok_or_else(|| Error::damaged(path, "its `threads` is missing or is not an object"))?;
        let known = Arc::new(Known { seen, index: Index::new(places) });
        Ok(Self { known, document, entries, file, path })
    }

    /// All the entries of a key.
    pub(crate) fn entries_of(&self, id: KeyId) -> Result<Object> {
        entries_at(&self.file, self.known.index.find(id)).map_err(Error::io("read", self.path))
    }

    /// Visits every entry, in the file's order.
    pub(crate) fn each(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let failed = Error::io("read", self.path);
        let mut scanner = scan(&self.file, self.entries.clone()).map_err(&failed)?;
        let mut is_first = true;
        while scanner.has_member(std::mem::take(&mut is_first)).map_err(&failed)? {
            let start = scanner.position();
            let mut entry = Entry::read(&mut scanner).map_err(&failed)?;
            let last = self.known.index.find(entry.id).last();
            entry.is_hidden = last.is_some_and(|last| last.bytes().start > start);
            visit(entry)?;
        }
        // An editor may write into the file where we would replace it.
        match self.known.seen.has_same_content(&self.file).map_err(&failed)? {
            true => Ok(()),
            false => Err(failed(changed())),
        }
    }
}

/// The entries at these places. It is an error if the file has others there.
pub(crate) fn entries_at(file: &File, places: &[Place]) -> io::Result<Object> {
    let mut entries = Object::default();
    for place in places {
        let entry = Entry::read(&mut scan(file, place.bytes())?)?;
        if entry.id != place.id {
            return Err(changed());
        }
        entries.push(entry.key, &entry.quoted_key, entry.json);
    }
    Ok(entries)
}

type Entries = (Range<u64>, Vec<Place>);

fn outline(file: &File, len: u64) -> io::Result<(Object, Option<Entries>)> {
    let mut scanner = scan(file, 0..len)?;
    while scanner.skip("\u{feff}")? {}
    let (mut document, mut entries, mut is_first) = (Object::default(), None, true);
    while scanner.has_member(std::mem::take(&mut is_first))? {
        let (quoted_name, name) = scanner.name()?;
        if name == ENTRIES {
            entries = places(&mut scanner)?;
            document.push(name, &quoted_name, "{}".into());
        } else {
            document.push(name, &quoted_name, scanner.value()?.replace("\n  ", "\n"));
        }
    }
    scanner.peek()?.map_or(Ok((document, entries)), |_| Err(ErrorKind::InvalidData.into()))
}

/// Steps over a value, and if it is an object, tells where its members lie.
fn places(scanner: &mut Scanner<impl Read>) -> io::Result<Option<Entries>> {
    if scanner.peek()? != Some(b'{') {
        return scanner.value().map(|_| None);
    }
    let (opening, mut places) = (scanner.position(), Vec::new());
    while scanner.has_member(places.is_empty())? {
        let start = scanner.position();
        let (_, key) = scanner.name()?;
        scanner.value()?;
        places.push(Place::new(KeyId::of(&key), start..scanner.position()));
    }
    Ok(Some((opening..scanner.position(), places)))
}

fn scan(mut file: &File, bytes: Range<u64>) -> io::Result<Scanner<Take<&File>>> {
    file.seek(SeekFrom::Start(bytes.start))?;
    Ok(Scanner::new(file.take(bytes.end - bytes.start), bytes.start))
}

/// Only a parser that sees the whole text can say in which line it goes wrong.
fn damage(path: &Path) -> Error {
    let parse = |(bytes, _): (Vec<u8>, _)| document::parse(path, &bytes);
    let parsed = disk::read(path).and_then(|read| read.map(parse).transpose());
    parsed.err().unwrap_or_else(|| Error::io("read", path)(changed()))
}

fn changed() -> io::Error {
    io::Error::other("it changed while it was read; try again")
}
