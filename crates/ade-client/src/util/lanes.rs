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

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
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

/// `work` does not begin once the future has been dropped.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (give, given) = oneshot::channel();
    let job = move || {
        if !give.is_closed() {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            give.send(outcome.unwrap_or_else(|_| Err(Error::panicked()))).ok();
        }
    };
    run(Box::new(job)).await;
    given.await.map_err(|_| Error::disposed())?
}

/// Queues the job, and keeps the queue moving for as long as the job may be in it.
fn run(job: Job) -> BoxFuture<'static, ()> {
    let (tokio, (end, mut ended)) = (Handle::current(), oneshot::channel::<()>());
    let job = move || {
        let _end = end;
        job();
    };
    queues().entry(tokio.id()).or_default().jobs.push_back(Box::new(job));
    Box::pin(
        async move { while keep_moving(&tokio) && timeout(QUICK, &mut ended).await.is_err() {} },
    )
}

/// Opens a lane if one is lacking, and says whether any job waits.
fn keep_moving(tokio: &Handle) -> bool {
    let mut queues = queues();
    let Some(queue) = queues.get_mut(&tokio.id()).filter(|it| !it.jobs.is_empty()) else {
        return false;
    };
    if queue.lanes.values().filter(|began| began.elapsed() < QUICK).count() < LANES {
        queue.opened += 1;
        let lane = Lane { of: tokio.id(), number: Some(queue.opened) };
        queue.lanes.insert(queue.opened, Instant::now());
        drop(queues);
        tokio.spawn_blocking(|| lane.work());
    }
    true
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
        let job = queue.jobs.pop_front();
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
    use std::sync::{Arc, Barrier};

    use futures_util::FutureExt;
    use futures_util::future::try_join_all;

    use super::*;

    const HANG: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn jobs_that_wait_for_each_other_all_end() {
        let all = Arc::new(Barrier::new(LANES * 3));
        let meet = |all: Arc<Barrier>| blocking(move || Ok(all.wait()));
        let jobs = try_join_all((0..LANES * 3).map(|_| meet(all.clone())));
        timeout(HANG, jobs).await.unwrap().unwrap();
    }

    #[tokio::test]
    async fn callers_that_are_not_polled_again_hold_up_no_job() {
        let (done, mut all_done) = tokio::sync::mpsc::unbounded_channel();
        let job = |done: tokio::sync::mpsc::UnboundedSender<()>| move || Ok(done.send(()));
        let mut parked: Vec<_> = (0..100).map(|_| Box::pin(blocking(job(done.clone())))).collect();
        parked.iter_mut().for_each(|caller| drop(caller.now_or_never()));
        for _ in &parked {
            timeout(HANG, all_done.recv()).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_own_job() {
        let (failed, other) = tokio::join!(blocking::<()>(|| panic!("no")), blocking(|| Ok(1)));
        assert_eq!((failed.is_err(), other.unwrap()), (true, 1));
    }

    #[test]
    fn a_runtime_that_has_ended_keeps_no_job() {
        let tokio =
            runtime::Builder::new_current_thread().enable_time().build().unwrap().handle().clone();
        let (_entered, held) = (tokio.enter(), Arc::new(()));
        let its = held.clone();
        queues().entry(tokio.id()).or_default().jobs.push_back(Box::new(move || drop(its)));
        keep_moving(&tokio);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
