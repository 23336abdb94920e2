//! Private files that are replaced whole.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::lock::FileLock;
pub(crate) use crate::private::create_parent;
use crate::private::{private, sync_parent};
use crate::{Error, Result};

const MAX_MIB: u64 = 256;

/// Tells one state of a file from the next without reading it.
#[derive(PartialEq)]
pub(crate) struct Identity {
    len: u64,
    modified: Option<SystemTime>,
    /// The device, the inode and the time of its last change.
    #[cfg(unix)]
    inode: (u64, u64, i64, i64),
}

impl From<&Metadata> for Identity {
    fn from(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            len: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.dev(), file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}

/// The state of a file that was read or written.
pub(crate) struct Seen {
    pub(crate) identity: Identity,
    /// Keeps the inode's number from going to a later file within one tick of the clock. On Windows
    /// an open file would stop others from replacing it.
    #[cfg(unix)]
    _open: File,
}

impl Seen {
    fn new(file: File) -> io::Result<Self> {
        Ok(Self {
            identity: Identity::from(&file.metadata()?),
            #[cfg(unix)]
            _open: file,
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.identity.len
    }

    /// Whether nothing has been written into `file`. Its name may have gone to another.
    pub(crate) fn has_same_content(&self, file: &File) -> io::Result<bool> {
        let now = Identity::from(&file.metadata()?);
        Ok((now.len, now.modified) == (self.identity.len, self.identity.modified))
    }
}

pub(crate) fn open(path: &Path) -> Result<Option<(File, Seen)>> {
    let open = || {
        // Opening a pipe would wait for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        // Taken first, so that a change during a read shows as a change afterwards.
        let seen = Seen::new(file.try_clone()?)?;
        check_size(seen.identity.len)?;
        Ok((file, seen))
    };
    if_present(open()).map_err(Error::io("read", path))
}

pub(crate) fn read(path: &Path) -> Result<Option<(Vec<u8>, Seen)>> {
    let Some((mut file, seen)) = open(path)? else { return Ok(None) };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    Ok(Some((bytes, seen)))
}

pub(crate) fn replace(path: &Path, text: &str, lock: &FileLock) -> Result<Seen> {
    replace_with(path, lock, |file| {
        file.write_all(text.as_bytes()).map_err(Error::io("write", path))
    })
}

/// Puts what `fill` writes in the file's place, so that a crash at any moment leaves the old or
/// the new.
pub(crate) fn replace_with(
    path: &Path,
    _lock: &FileLock,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Seen> {
    // The lock allows a fixed name, so the drafts of killed writers do not pile up.
    let draft = path.with_added_extension("new");
    let begin = || {
        if_present(fs::remove_file(&draft))?;
        private().create_new(true).open(&draft).map(BufWriter::new)
    };
    let finish = |file: BufWriter<File>| {
        let file = file.into_inner()?;
        check_size(file.metadata()?.len())?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)?;
        Seen::new(file)
    };
    let write = || {
        let mut file = begin().map_err(Error::io("write", path))?;
        fill(&mut file)?;
        finish(file).map_err(Error::io("write", path))
    };
    write().inspect_err(|_| {
        if let Err(error) = if_present(fs::remove_file(&draft)) {
            tracing::warn!(%error, path = %draft.display(), "could not remove an unfinished file");
        }
    })
}

pub(crate) fn remove(path: &Path, _lock: &FileLock) -> Result<()> {
    let removed = fs::remove_file(path).and_then(|()| sync_parent(path));
    if_present(removed).map(drop).map_err(Error::io("remove", path))
}

/// A hash, since a key can be any text and a file system may ignore case.
pub(crate) fn name_for(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

fn check_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_MIB << 20 {
        let reason = format!("it is larger than the limit of {MAX_MIB} MiB");
        return Err(io::Error::new(ErrorKind::FileTooLarge, reason));
    }
    Ok(())
}

pub(crate) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
