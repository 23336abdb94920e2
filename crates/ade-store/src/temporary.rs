//! Which keys are temporary, and whether the client that made them still lives.
//!
//! A key is temporary while an empty file, its mark, has its name. The mark is on disk before
//! anything else of the thread, and goes last. The key names its owner, who holds a lock.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ade_paths::Home;

use crate::private::{create_parent, private, sync_parent};
use crate::{Error, Result};

const PREFIX: &str = "temporary-";
const LOCK: &str = ".lock";
const ID_BYTES: usize = 8;

/// The marks of a home's temporary keys. Every call blocks.
#[derive(Debug, Clone)]
pub struct Marks(PathBuf);

/// The right to one client's temporary keys. It ends with this value, or with the process.
#[derive(Debug)]
pub struct Owner {
    id: String,
    lock: File,
    path: PathBuf,
}

impl Marks {
    /// The marks of `home`. Nothing is created.
    pub fn of(home: &Home) -> Self {
        Self(home.as_path().join("temporary"))
    }

    /// An owner that has no keys yet.
    pub fn new_owner(&self) -> Result<Owner> {
        loop {
            // Until it is locked, another client can take the file for a dead owner's, and remove it.
            if let Some(owner) = self.take(self.new_id()?)?.filter(|owner| owner.path.exists()) {
                return Ok(owner);
            }
        }
    }

    /// Marks a new key, and returns it.
    pub fn add(&self, owner: &Owner) -> Result<String> {
        let key = format!("{PREFIX}{}-{}", owner.id, self.new_id()?);
        let mark = self.0.join(&key);
        let made = private().create_new(true).open(&mark).and_then(|_| sync_parent(&mark));
        made.map(|()| key).map_err(Error::io("create", &mark))
    }

    /// How long ago a key was marked, if that can be told.
    pub fn age(&self, key: &str) -> Option<Duration> {
        self.0.join(key).metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    /// Removes a key's mark.
    pub fn remove(&self, key: &str) -> Result<()> {
        remove(&self.0.join(key))
    }

    /// The keys that are marked, whoever owns them.
    pub fn keys(&self) -> Result<HashSet<String>> {
        Ok(self.names()?.into_iter().filter(|name| owner_of(name).is_some()).collect())
    }

    /// Takes the place of each owner that has ended, and gives it with its keys.
    pub fn abandoned(&self) -> Result<Vec<(Owner, Vec<String>)>> {
        let names = self.names()?;
        let ids = names.iter().filter_map(|name| name.strip_suffix(LOCK).or(owner_of(name)));
        let ids: BTreeSet<_> = ids.filter(|id| is_id(id)).collect();
        let owners: Vec<_> =
            ids.into_iter().map(|id| self.take(id.into())).collect::<Result<_>>()?;
        // Read again, since an owner may have added one before it ended.
        let keys = self.keys()?;
        let with_keys = |owner: Owner| {
            let own = keys.iter().filter(|key| owner_of(key) == Some(&owner.id)).cloned().collect();
            (owner, own)
        };
        Ok(owners.into_iter().flatten().map(with_keys).collect())
    }

    /// `None` if somebody holds it.
    fn take(&self, id: String) -> Result<Option<Owner>> {
        let path = self.0.join(format!("{id}{LOCK}"));
        let open = || private().create(true).truncate(false).open(&path);
        let lock = create_parent(&path).and_then(|()| open()).map_err(Error::io("lock", &path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Owner { id, lock, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &path)(error)),
        }
    }

    fn names(&self) -> Result<Vec<String>> {
        let name =
            |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
        match fs::read_dir(&self.0).and_then(|entries| entries.map(name).collect()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(Error::io("read", &self.0)),
        }
    }

    fn new_id(&self) -> Result<String> {
        let mut random = [0; ID_BYTES];
        getrandom::fill(&mut random)
            .map_err(|error| Error::io("make a name in", &self.0)(error.into()))?;
        Ok(hex::encode(random))
    }
}

impl Owner {
    /// Removes its lock file. Any key that it still has is abandoned.
    pub fn resign(&self) -> Result<()> {
        remove(&self.path)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting shares the file.
        if let Err(error) = self.lock.unlock() {
            tracing::warn!(%error, "could not release the lock on the temporary threads");
        }
    }
}

fn owner_of(key: &str) -> Option<&str> {
    let (owner, own) = key.strip_prefix(PREFIX)?.split_once('-')?;
    (is_id(owner) && is_id(own)).then_some(owner)
}

fn is_id(text: &str) -> bool {
    text.len() == 2 * ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(Error::io("remove", file)),
    }
}
