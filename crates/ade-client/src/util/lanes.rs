//! Runs file work off the async threads.
//!
//! tokio starts a thread for most jobs of a burst, and the memory of those threads stays. So jobs
//! queue for a few lanes, each of which keeps one thread until the queue is empty.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::{Error, Result};

const LANES: usize = 2;
/// A lane whose job takes longer does not count, since that job may wait for another.
const QUICK: Duration = Duration::from_millis(25);
/// Past this, each job that waits gets a lane.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    /// Each with the time at which it came.
    jobs: VecDeque<(Instant, Job)>,
    /// When each lane last began a job.
    lanes: HashMap<u64, Instant>,
    opened: u64,
}

/// One for each tokio runtime, since a runtime's end waits for its threads.
type Queues = HashMap<runtime::Id, Queue>;

fn queues() -> MutexGuard<'static, Queues> {
    static QUEUES: LazyLock<Mutex<Queues>> = LazyLock::new(Mutex::default);
    QUEUES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Once polled, `work` runs even if the future is dropped.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (give, given) = oneshot::channel();
    let job = move || {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        // Its caller may have gone.
        give.send(outcome.unwrap_or_else(|_| Err(Error::panicked()))).ok();
    };
    run(Box::new(job)).await;
    given.await.map_err(|_| Error::disposed())?
}

/// Queues the job, and keeps the queue moving until it has ended.
fn run(job: Job) -> BoxFuture<'static, ()> {
    let (tokio, (end, mut ended)) = (Handle::current(), oneshot::channel::<()>());
    let job = move || {
        let _end = end;
        job();
    };
    queues().entry(tokio.id()).or_default().jobs.push_back((Instant::now(), Box::new(job)));
    keep_moving(&tokio);
    Box::pin(async move {
        while timeout(QUICK, &mut ended).await.is_err() {
            keep_moving(&tokio);
        }
    })
}

/// Opens a lane if a job needs one.
fn keep_moving(tokio: &Handle) {
    let mut queues = queues();
    let Some(queue) = queues.get_mut(&tokio.id()) else { return };
    let Some((since, _)) = queue.jobs.front() else { return };
    let quick_lanes = queue.lanes.values().filter(|began| began.elapsed() < QUICK).count();
    if quick_lanes < LANES || since.elapsed() > LONGEST_WAIT {
        queue.opened += 1;
        let lane = Lane { of: tokio.id(), number: Some(queue.opened) };
        queue.lanes.insert(queue.opened, Instant::now());
        drop(queues);
        tokio.spawn_blocking(|| lane.work());
    }
}

struct Lane {
    of: runtime::Id,
    /// `None` once it has left.
    number: Option<u64>,
}

impl Lane {
    fn work(mut self) {
        while let Some(job) = self.next() {
            job();
        }
    }

    /// With no job left it leaves at once, so that the next one opens another lane.
    fn next(&mut self) -> Option<Job> {
        let mut queues = queues();
        let queue = queues.get_mut(&self.of)?;
        let job = queue.jobs.pop_front().map(|(_, job)| job);
        match job {
            Some(_) => drop(queue.lanes.insert(self.number?, Instant::now())),
            None => drop(self.leave(&mut queues)),
        }
        job
    }

    /// The last to leave takes the queue along.
    fn leave(&mut self, queues: &mut Queues) -> Option<Queue> {
        let lanes = &mut queues.get_mut(&self.of)?.lanes;
        lanes.remove(&self.number.take()?);
        lanes.is_empty().then(|| queues.remove(&self.of))?
    }
}

/// A runtime that is ending drops a lane that has not begun. What its jobs hold has to be let go.
impl Drop for Lane {
    fn drop(&mut self) {
        let _unlocked_first = self.leave(&mut queues());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Condvar};

    use futures_util::FutureExt;
    use futures_util::future::try_join_all;

    use super::*;

    const HANG: Duration = Duration::from_secs(60);

    /// Says whether `count` jobs have come here before any of them gave up.
    fn meet(
        place: &Arc<(Mutex<usize>, Condvar)>,
        count: usize,
    ) -> impl Future<Output = Result<bool>> + use<> {
        let place = place.clone();
        blocking(move || {
            let mut arrived = place.0.lock().unwrap();
            *arrived += 1;
            place.1.notify_all();
            Ok(!place.1.wait_timeout_while(arrived, HANG, |it| *it < count).unwrap().1.timed_out())
        })
    }

    #[tokio::test]
    async fn jobs_that_wait_for_each_other_all_end() {
        let place = Arc::default();
        let met = try_join_all((0..100).map(|_| meet(&place, 100))).await;
        assert_eq!(met.unwrap(), [true; 100]);
    }

    #[tokio::test]
    async fn the_job_of_a_dropped_caller_runs_behind_jobs_that_wait_for_it() {
        let place = Arc::default();
        let mut waiting = Box::pin(try_join_all((0..LANES).map(|_| meet(&place, LANES + 1))));
        assert!((&mut waiting).now_or_never().is_none());
        meet(&place, 0).now_or_never();
        assert_eq!(waiting.await.unwrap(), [true; LANES]);
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_own_job() {
        let (failed, other) = tokio::join!(blocking::<()>(|| panic!("no")), blocking(|| Ok(1)));
        assert_eq!((failed.unwrap_err().code(), other.unwrap()), (Error::panicked().code(), 1));
    }

    #[test]
    fn a_runtime_that_has_ended_keeps_no_job() {
        let tokio = runtime::Builder::new_current_thread().build().unwrap().handle().clone();
        let (_entered, held) = (tokio.enter(), Arc::new(()));
        let its = held.clone();
        let _unpolled = run(Box::new(move || drop(its)));
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
