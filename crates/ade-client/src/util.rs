//! Small pieces that every layer uses.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

/// Has an `async fn` return a boxed future. Otherwise its state is a part of each caller's, and its
/// code is compiled again beside each, in the host's crates too. It is for the large and much used.
pub(crate) use async_recursion::async_recursion as boxed;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Result};

/// Gives a [`Stream`](futures_core::Stream) an inherent `next`, so that readers import no trait.
macro_rules! inherent_next {
    ($item:ty) => {
        /// The next item, or `None` at the end.
        ///
        /// # Cancel safety
        ///
        /// Cancel safe: a dropped call loses no item.
        pub async fn next(&mut self) -> Option<$item> {
            futures_util::StreamExt::next(self).await
        }
    };
}

/// No code panics while it holds one of our locks, so poison carries no news.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time as the runtime writes it.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// Runs file work off the async threads.
///
/// tokio starts a thread for each job of a burst, and the memory of those threads stays. So jobs
/// share a few lanes. None waits for a lane or keeps one for long, since one job may wait for another.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (give, given) = oneshot::channel();
    // Its caller may have gone.
    run_in_lane(Box::new(move || drop(give.send(work())))).await?;
    given.await.map_err(|_| Error::panicked())?
}

/// Not generic, or tokio's code for a task would be compiled for each caller.
#[boxed]
async fn run_in_lane(work: Box<dyn FnOnce() + Send>) -> Result<()> {
    const LONGEST_WAIT: Duration = Duration::from_millis(250);
    const LONGEST_STAY: Duration = Duration::from_millis(25);
    static LANES: Semaphore = Semaphore::const_new(4);
    let queued = async {
        let lane = timeout(LONGEST_WAIT, LANES.acquire()).await;
        let mut job = tokio::task::spawn_blocking(work);
        let quick = timeout(LONGEST_STAY, &mut job).await;
        drop(lane);
        match quick {
            Ok(outcome) => outcome,
            Err(_) => job.await,
        }
    };
    // In a task, since a caller that is not polled again would keep its lane.
    AbortOnDropHandle::new(tokio::spawn(queued)).await.flatten().map_err(Error::task)
}

/// `text` trimmed, or an error that calls it `what`.
pub(crate) fn not_blank<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    match text.trim() {
        "" => Err(Error::invalid(format!("{what} is blank; give it some text"))),
        text => Ok(text),
    }
}

/// The runtime writes a missing value as an empty string as often as it leaves it out.
pub(crate) fn not_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// A number that no other call gives, and that nobody outside can foresee.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}

#[cfg(test)]
#[tokio::test]
async fn callers_that_are_not_polled_again_hold_up_no_job() {
    use futures_util::FutureExt;

    let (done, mut all_done) = tokio::sync::mpsc::unbounded_channel();
    let job = |done: tokio::sync::mpsc::UnboundedSender<()>| move || Ok(done.send(()));
    let mut parked: Vec<_> = (0..100).map(|_| Box::pin(blocking(job(done.clone())))).collect();
    parked.iter_mut().for_each(|caller| drop(caller.now_or_never()));
    for _ in &parked {
        timeout(Duration::from_secs(60), all_done.recv()).await.unwrap();
    }
}
