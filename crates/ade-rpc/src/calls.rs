//! The calls in flight, shared by the callers, the writer and the reader.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ade_protocol::frame::RemoteError;
use tokio::sync::mpsc;

/// The JSON of a result, or the runtime's refusal.
pub(crate) type Outcome = Result<String, RemoteError>;

enum Stage {
    /// Numbered, but not yet known to jsonrpsee's background task.
    Waiting,
    Written,
    Answered(Outcome),
}

/// Sees to it that jsonrpsee hears of each id that it has written exactly once: an id that it does
/// not expect ends its client, and one that it never hears of stays in its memory.
pub(crate) struct Calls {
    next_id: AtomicU64,
    stages: Mutex<HashMap<u64, Stage>>,
    settled: mpsc::UnboundedSender<u64>,
}

impl Calls {
    pub(crate) fn new() -> (Self, mpsc::UnboundedReceiver<u64>) {
        let (settled, ids) = mpsc::unbounded_channel();
        (Self { next_id: AtomicU64::new(0), stages: Mutex::default(), settled }, ids)
    }

    /// Returns the new call's id.
    pub(crate) fn begin(&self) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.stages().insert(id, Stage::Waiting);
        id
    }

    /// Whether the call is still wanted, and so is to be written.
    pub(crate) fn may_write(&self, id: u64) -> bool {
        let wanted = self.stages().get_mut(&id).map(|stage| *stage = Stage::Written).is_some();
        if !wanted {
            self.settle(id);
        }
        wanted
    }

    pub(crate) fn answer(&self, id: u64, outcome: Outcome) {
        match self.stages().get_mut(&id) {
            Some(stage @ Stage::Written) => {
                *stage = Stage::Answered(outcome);
                self.settle(id);
            }
            _ => tracing::debug!(id, "ignoring a reply that nobody waits for"),
        }
    }

    /// Ends the call, and returns its outcome if it has one.
    pub(crate) fn finish(&self, id: u64) -> Option<Outcome> {
        match self.stages().remove(&id)? {
            Stage::Answered(outcome) => return Some(outcome),
            Stage::Written => self.settle(id),
            Stage::Waiting => {}
        }
        None
    }

    fn settle(&self, id: u64) {
        // With the receiver gone, so is jsonrpsee's record of the call.
        self.settled.send(id).ok();
    }

    fn stages(&self) -> MutexGuard<'_, HashMap<u64, Stage>> {
        self.stages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
