//! A file system that is small enough to fill.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use tempfile::TempDir;

/// Where the sandbox mounts it.
pub(crate) const MOUNT: &str = "/mnt/ade-lab-small-disk";
pub(crate) const BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(20);

/// The sandbox's small disk, which is in memory. One scenario has it at a time.
#[derive(Debug)]
pub struct SmallDisk {
    folder: TempDir,
    _lock: File,
}

impl SmallDisk {
    /// Waits until no other scenario has it. `None` if the sandbox has no namespaces, and so no disk.
    pub async fn take() -> Result<Option<Self>> {
        if !Path::new(MOUNT).is_dir() {
            return Ok(None);
        }
        let lock = File::open(MOUNT)?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let folder = tempfile::tempdir_in(MOUNT)?;
        fs::create_dir(folder.path().join("files"))?;
        Ok(Some(Self { folder, _lock: lock }))
    }

    /// An empty folder on it.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    /// Takes all free space. A file can still grow to the end of its last page.
    pub fn fill(&self) -> Result<()> {
        let mut ballast = File::options().create(true).append(true).open(self.ballast())?;
        match ballast.write_all(&vec![0; BYTES + 1]) {
            Err(error) if error.kind() == ErrorKind::StorageFull => Ok(()),
            Err(error) => Err(error.into()),
            Ok(()) => bail!("{MOUNT} is larger than it should be"),
        }
    }

    /// Gives back what [`fill`](Self::fill) took.
    pub fn free(&self) -> Result<()> {
        Ok(fs::remove_file(self.ballast())?)
    }

    fn ballast(&self) -> PathBuf {
        self.folder.path().join("ballast")
    }
}
