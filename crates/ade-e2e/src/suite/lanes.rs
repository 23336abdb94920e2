//! Runs jobs side by side, in a mix that keeps the cores busy and starves none of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::job::Job;

/// The runtime gives OpenCode 15 s to start, which several that start together can miss.
const LANES_PER_OPENCODE: usize = 4;

struct Queue {
    jobs: Vec<Job>,
    /// How many more jobs may start OpenCode now.
    opencodes: usize,
}

impl Queue {
    fn take(&mut self, prefers_mock: bool) -> Option<Job> {
        let mock = self.jobs.iter().position(|job| prefers_mock && !job.is_real());
        let any = || self.jobs.iter().position(|job| self.opencodes > 0 || !job.starts_opencode());
        let job = self.jobs.remove(mock.or_else(any)?);
        self.opencodes -= usize::from(job.starts_opencode());
        Some(job)
    }
}

pub(super) fn run(jobs: Vec<Job>, lanes: usize) {
    let queue = Mutex::new(Queue { jobs, opencodes: lanes.div_ceil(LANES_PER_OPENCODE) });
    let (lock, freed) = (|| queue.lock().unwrap_or_else(PoisonError::into_inner), Condvar::new());
    let next = |prefers_mock: bool| {
        let mut queue = lock();
        while !queue.jobs.is_empty() {
            match queue.take(prefers_mock) {
                Some(job) => return Some(job),
                None => queue = freed.wait(queue).unwrap_or_else(PoisonError::into_inner),
            }
        }
        None
    };
    // The mocks mostly wait, so one lane plays them beside the real ones.
    let lane = |number: usize| {
        while let Some(job) = next(number == 0) {
            let starts_opencode = job.starts_opencode();
            // After a panic its verdicts are missing, which fails its trials.
            catch_unwind(AssertUnwindSafe(|| job.run())).ok();
            lock().opencodes += usize::from(starts_opencode);
            freed.notify_all();
        }
    };
    thread::scope(|scope| {
        for number in 0..lanes.max(1) {
            scope.spawn(move || lane(number));
        }
    });
}
