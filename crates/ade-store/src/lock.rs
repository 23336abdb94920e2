//! One writer at a time, among threads and among processes.

use std::fs::{File, TryLockError};
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::private::{create_parent, private};
use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(30);

/// A lock on a file of its own, because a rename over the guarded file would defeat one on that.
pub(crate) struct Lock {
    path: PathBuf,
    /// When this process last got it. Threads queue here, so only one polls the file.
    last_taken: Mutex<Instant>,
}

/// Proof of holding a [`Lock`]. The system frees it if the process dies.
pub(crate) struct Held<'a> {
    lock: FileLock,
    _turn: MutexGuard<'a, Instant>,
}

impl Lock {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, last_taken: Mutex::new(Instant::now()) }
    }

    pub(crate) fn take(&self) -> Result<Held<'_>> {
        self.take_within(PATIENCE).map_err(Error::io("lock", &self.path))
    }

    /// Polls, because a blocking wait on a suspended process would have no end.
    fn take_within(&self, patience: Duration) -> io::Result<Held<'_>> {
        let arrived = Instant::now();
        let mut turn = acquire(&self.last_taken);
        // Time in a queue that moves does not count; a queue that is stuck gives up together.
        let deadline = arrived.max(*turn) + patience;
        let lock = FileLock::take_by(&self.path, deadline, patience)?;
        *turn = Instant::now();
        Ok(Held { lock, _turn: turn })
    }
}

impl Deref for Held<'_> {
    type Target = FileLock;

    fn deref(&self) -> &FileLock {
        &self.lock
    }
}

/// A locked file, which can change threads.
#[derive(Debug)]
pub(crate) struct FileLock(File);

impl FileLock {
    pub(crate) fn take(path: &Path) -> Result<Self> {
        Self::take_by(path, Instant::now() + PATIENCE, PATIENCE).map_err(Error::io("lock", path))
    }

    fn take_by(path: &Path, deadline: Instant, patience: Duration) -> io::Result<Self> {
        create_parent(path)?;
        let file = private().create(true).truncate(false).open(path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    let reason = format!("another client has held it for {patience:?}");
                    return Err(io::Error::new(io::ErrorKind::TimedOut, reason));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting shares the file.
        if let Err(error) = self.0.unlock() {
            tracing::warn!(%error, "could not release the store's lock");
        }
    }
}

/// Locks a mutex whose value a panic cannot leave half changed.
pub(crate) fn acquire<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_is_never_released_is_an_error() {
        let dir = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| Lock::new(dir.path().join("lock")));
        let held = theirs.take().unwrap();
        let refused = ours.take_within(Duration::from_millis(10)).err().unwrap();
        assert_eq!(refused.kind(), io::ErrorKind::TimedOut);
        drop(held);
        assert!(ours.take_within(Duration::ZERO).is_ok());
    }
}
