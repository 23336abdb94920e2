//! Notices a runtime that has stopped answering, though its connection is open.
//!
//! It is asked only while a call waits, so an idle client costs nothing. Misses are counted, not
//! timed: a machine that has slept, or a host that was stopped, comes back to one miss at most.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use ade_protocol::method::{Method, Ping};
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

const SPACING: Duration = Duration::from_secs(5);
/// 45 s in all. A flood of calls has been seen to block a runtime for 30.
const MISSES: u32 = 9;

/// A ping that is waited for however late it is answered.
#[derive(Serialize)]
pub(super) struct Heartbeat {}

impl Method for Heartbeat {
    const NAME: &'static str = Ping::NAME;
    const TIMEOUT: Duration = Duration::from_secs(3600);
    type Output = <Ping as Method>::Output;
}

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

    /// Returns when the runtime has frozen.
    pub(super) async fn stops<F: Future>(&self, ping: impl Fn() -> F) {
        loop {
            sleep(SPACING).await;
            self.is_watched.store(false, SeqCst);
            if self.calls.load(SeqCst) == 0 {
                self.first_call.notified().await;
                continue;
            }
            self.is_heard.store(false, SeqCst);
            let (mut answer, mut misses) = (pin!(ping()), 0);
            while timeout(SPACING, &mut answer).await.is_err() {
                misses = if self.is_heard.swap(false, SeqCst) { 0 } else { misses + 1 };
                if misses == MISSES {
                    return;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    async fn is_frozen<F: Future>(pulse: &Pulse, ping: impl Fn() -> F) -> bool {
        timeout(DAY, pulse.stops(ping)).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn only_silence_under_a_waiting_call_is_a_freeze() {
        let pulse = Pulse::default();
        assert!(!is_frozen(&pulse, pending::<()>).await);

        let _call = pulse.wait();
        assert!(!is_frozen(&pulse, || sleep(Duration::from_secs(40))).await);
        let other_news = || async {
            loop {
                sleep(Duration::from_secs(30)).await;
                pulse.hear();
            }
        };
        assert!(!is_frozen(&pulse, other_news).await);
        assert!(is_frozen(&pulse, pending::<()>).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_jump_of_the_clock_is_one_miss() {
        let pulse = Pulse::default();
        let _call = pulse.wait();
        let mut stops = pin!(pulse.stops(pending::<()>));
        assert!(timeout(SPACING * 2, &mut stops).await.is_err());
        tokio::time::advance(DAY).await;
        assert!(timeout(SPACING * 2, &mut stops).await.is_err());
        assert!(timeout(SPACING * MISSES, &mut stops).await.is_ok());
    }
}
