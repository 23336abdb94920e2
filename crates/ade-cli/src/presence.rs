//! Lets several `ade-chat` processes share a home.
//!
//! The runtime stops with the process that started it, which would fail the others' turns. So each
//! holds a shared lock while it needs the runtime, and the owner takes the lock alone to leave.

use std::fs::{File, TryLockError};
use std::time::Duration;

use ade_sdk::Home;

use crate::failure::{Failure, Outcome};
use crate::output;

/// A blocking lock could not be given up at a signal.
const POLL: Duration = Duration::from_millis(25);
const POLLS_BEFORE_A_NOTE: u64 = 120;

pub(crate) struct Presence(File);

impl Presence {
    pub(crate) fn new(home: &Home) -> Outcome<Self> {
        let path = home.as_path().join("ade-chat.lock");
        let file = File::options().create(true).truncate(false).read(true).write(true).open(&path);
        file.map(Self).map_err(|cause| Failure::io(&format!("open {}", path.display()), cause))
    }

    /// Keeps the runtime's owner from leaving, after waiting for one that is on its way out.
    pub(crate) async fn enter(&self) {
        self.lock(File::try_lock_shared, "waiting for another ade-chat to stop its runtime").await;
    }

    pub(crate) fn leave(&self) {
        // Windows calls it an error to unlock what is not locked. The exit unlocks in any case.
        let _ = self.0.unlock();
    }

    /// Waits until no other process needs the runtime, and keeps new ones waiting until the exit.
    pub(crate) async fn be_alone(&self) {
        let why = "waiting for another ade-chat that uses this runtime; Ctrl-C stops it anyway";
        self.lock(File::try_lock, why).await;
    }

    async fn lock(&self, attempt: fn(&File) -> Result<(), TryLockError>, why: &str) {
        for polls in 0_u64.. {
            match attempt(&self.0) {
                Ok(()) => return,
                Err(TryLockError::Error(error)) => {
                    return tracing::debug!(%error, "this home cannot be shared");
                }
                Err(TryLockError::WouldBlock) if polls == POLLS_BEFORE_A_NOTE => output::note(why),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            }
        }
    }
}
