//! Lets several `ade-chat` processes share a home.
//!
//! The runtime stops with the process that started it, which would fail the others' turns. So each
//! holds a shared lock while it needs the runtime, and the owner takes the lock alone to leave.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, SystemTime};

use ade_sdk::Home;

use crate::failure::{Failure, Outcome};
use crate::output;

/// A blocking lock could not be given up at a signal.
const POLL: Duration = Duration::from_millis(25);
const POLLS_BEFORE_A_NOTE: u64 = 120;

/// The lock file. Its time is that of the runtime's last use.
pub(crate) struct Presence(File);

impl Presence {
    pub(crate) fn new(home: &Home) -> Outcome<Self> {
        lock_file(&home.as_path().join("ade-chat.lock")).map(Self)
    }

    /// Keeps the runtime's owner from leaving, after waiting for one that is on its way out.
    pub(crate) async fn enter(&self) {
        let why = "waiting for another ade-chat to stop its runtime";
        wait_for(|| self.0.try_lock_shared(), why).await;
        self.note_use();
    }

    pub(crate) fn leave(&self) {
        self.note_use();
        self.unlock();
    }

    /// Waits until no other process needs the runtime, and keeps new ones waiting until the exit.
    pub(crate) async fn be_alone(&self) {
        let why = "waiting for another ade-chat that uses this runtime; Ctrl-C stops it anyway";
        wait_for(|| self.0.try_lock(), why).await;
    }

    /// Whether no process needs the runtime just now.
    pub(crate) fn is_alone(&self) -> bool {
        self.be_alone_if(|| true).then(|| self.unlock()).is_some()
    }

    /// As [`be_alone`](Self::be_alone), if that takes no waiting and `is_due` holds by then.
    pub(crate) fn be_alone_if(&self, is_due: impl FnOnce() -> bool) -> bool {
        let is_taken = !matches!(self.0.try_lock(), Err(TryLockError::WouldBlock)) && is_due();
        if !is_taken {
            self.unlock();
        }
        is_taken
    }

    /// The time since a process last entered or left.
    pub(crate) fn idle_time(&self) -> Duration {
        let used = self.0.metadata().and_then(|it| it.modified());
        used.map_or(Duration::MAX, |at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()))
    }

    fn note_use(&self) {
        if let Err(error) = self.0.set_modified(SystemTime::now()) {
            tracing::debug!(%error, "a kept runtime may end early");
        }
    }

    fn unlock(&self) {
        // Windows calls it an error to unlock what is not locked. The exit unlocks in any case.
        let _ = self.0.unlock();
    }
}

pub(crate) fn lock_file(path: &Path) -> Outcome<File> {
    let file = File::options().create(true).truncate(false).read(true).write(true).open(path);
    file.map_err(|cause| Failure::io(&format!("open {}", path.display()), cause))
}

/// Tries for a lock until it has it, and says `why` if that takes long.
pub(crate) async fn wait_for(attempt: impl Fn() -> Result<(), TryLockError>, why: &str) {
    for polls in 0_u64.. {
        match attempt() {
            Ok(()) => return,
            Err(TryLockError::Error(error)) => {
                return tracing::debug!(%error, "this home cannot be shared");
            }
            Err(TryLockError::WouldBlock) if polls == POLLS_BEFORE_A_NOTE => output::note(why),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
        }
    }
}
