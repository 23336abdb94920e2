//! One writer at a time, among threads and among processes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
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
    file: File,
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
        create_parent(&self.path)?;
        let file = private().create(true).truncate(false).open(&self.path)?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    let reason = format!("another client has held it for {patience:?}");
                    return Err(io::Error::new(io::ErrorKind::TimedOut, reason));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
        *turn = Instant::now();
        Ok(Held { file, _turn: turn })
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting shares the file.
        if let Err(error) = self.file.unlock() {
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
