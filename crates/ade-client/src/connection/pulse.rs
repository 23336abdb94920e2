//! Notices a runtime that has stopped answering, though its connection is open.
//!
//! It is asked only while a call waits, so an idle client costs nothing. Misses are counted, not
//! timed: a machine that has slept, or a host that was stopped, comes back to one miss at most.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tokio::sync::Notify;

const SPACING: Duration = Duration::from_secs(5);
/// With a ping's own 2 s, about 50 s. A flood of calls has been seen to block a runtime for 30.
const MISSES: u32 = 7;

#[derive(Default)]
pub(super) struct Pulse {
    calls: AtomicUsize,
    is_heard: AtomicBool,
    is_watched: AtomicBool,
    first_call: Notify,
}

/// A call that waits for its answer.
pub(super) struct Waiting<'a>(&'a Pulse);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

impl Pulse {
    pub(super) fn wait(&self) -> Waiting<'_> {
        self.calls.fetch_add(1, SeqCst);
        if !self.is_watched.swap(true, SeqCst) {
            self.first_call.notify_one();
        }
        Waiting(self)
    }

    /// An answer or an event has come.
    pub(super) fn hear(&self) {
        self.is_heard.store(true, SeqCst);
    }

    /// Returns when the runtime has frozen. `ping` says whether it has answered.
    pub(super) async fn stops<F: Future<Output = bool>>(&self, ping: impl Fn() -> F) {
        let mut misses = 0;
        while misses < MISSES {
            self.is_heard.store(false, SeqCst);
            tokio::time::sleep(SPACING).await;
            self.is_watched.store(false, SeqCst);
            if misses == 0 && self.calls.load(SeqCst) == 0 {
                self.first_call.notified().await;
                continue;
            }
            let is_heard = || self.is_heard.load(SeqCst);
            misses = if is_heard() || ping().await || is_heard() { 0 } else { misses + 1 };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::timeout;

    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    #[tokio::test(start_paused = true)]
    async fn only_a_row_of_misses_under_a_waiting_call_is_a_freeze() {
        let (pulse, pings) = (Pulse::default(), AtomicUsize::new(0));
        let answers_every = |nth: usize| {
            let pings = &pings;
            move || ready(pings.fetch_add(1, SeqCst) % nth == nth - 1)
        };
        assert!(timeout(DAY, pulse.stops(answers_every(usize::MAX))).await.is_err());
        assert_eq!(pings.load(SeqCst), 0);

        let _call = pulse.wait();
        assert!(timeout(DAY, pulse.stops(answers_every(MISSES as usize))).await.is_err());
        assert!(timeout(DAY, pulse.stops(answers_every(usize::MAX))).await.is_ok());
    }
}
