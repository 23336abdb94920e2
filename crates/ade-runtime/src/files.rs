//! Locks between processes, and small file chores.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// An exclusive lock on a file. The system frees it if the process dies.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// Polls, because a blocking wait could not be cancelled.
    pub(crate) async fn take(path: &Path, limit: Duration) -> io::Result<Self> {
        let file = tokio::fs::OpenOptions::from(options()).open(path).await?.into_std().await;
        let deadline = Instant::now() + limit;
        while !try_lock(&file)? {
            if Instant::now() >= deadline {
                let waited = format!("another process has held it for {} s", limit.as_secs());
                return Err(io::Error::new(io::ErrorKind::TimedOut, waited));
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(Self(file))
    }

    pub(crate) fn take_if_free(path: &Path) -> io::Result<Option<Self>> {
        let file = options().open(path)?;
        Ok(try_lock(&file)?.then(|| Self(file)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting shares the file.
        if let Err(error) = self.0.unlock() {
            tracing::warn!(%error, "could not release a lock");
        }
    }
}

fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    options
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Removes a file that may be gone already.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
