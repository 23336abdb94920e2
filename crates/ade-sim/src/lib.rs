//! Runs the real [`Machine`](ade_machine::Machine) against a model of the runtime, on virtual time.
//!
//! One seed decides everything: the provider, what the host does, every delay and every fault.
//!
//! | Module | Its job |
//! |---|---|
//! | `steps` | What the parts tell each other |
//! | `world` | The clock, the dice and the agenda |
//! | `host` | Calls as an application would, at any moment |
//! | `driver` | Feeds the machine, and carries out its effects |
//! | `link` | The connection and the processes, with their faults |
//! | `runtime` | The runtime and its providers, with their recorded races |
//! | `oracle` | Compares what the host was told with what happened |

mod driver;
mod host;
mod link;
mod oracle;
mod runtime;
mod steps;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use crate::driver::Driver;
use crate::world::World;

/// How often each fault, race and limit was met.
pub type Tally = BTreeMap<&'static str, u64>;

/// What one or more seeds gave.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// What they met.
    pub tally: Tally,
    /// The lowest seed that failed, and why.
    pub failure: Option<(u64, String)>,
    /// Every step, if this is a replay.
    pub trace: Option<String>,
}

impl Report {
    fn merge(mut self, other: Self) -> Self {
        other.tally.into_iter().for_each(|(name, n)| *self.tally.entry(name).or_default() += n);
        self.failure = self.failure.into_iter().chain(other.failure).min();
        self
    }
}

/// Runs seeds on all cores, up to the first that fails.
pub fn simulate(seeds: Range<u64>) -> Report {
    let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|seed| *seed < end.load(Relaxed))
            .map(|seed| run(seed, None))
            .inspect(|it| it.failure.iter().for_each(|(seed, _)| _ = end.fetch_min(*seed, Relaxed)))
            .fold(Report::default(), Report::merge)
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let reports = workers.into_iter().map(|it| it.join().unwrap_or_else(|e| resume_unwind(e)));
        reports.fold(Report::default(), Report::merge)
    })
}

/// Runs one seed, and keeps its trace.
pub fn replay(seed: u64) -> Report {
    run(seed, Some(String::new()))
}

fn run(seed: u64, trace: Option<String>) -> Report {
    let mut world = World::new(seed, trace);
    let why = match catch_unwind(AssertUnwindSafe(|| Driver::new(&mut world).run(&mut world))) {
        Ok(result) => result.err().map(|error| error.to_string()),
        Err(_) => Some("something panicked".into()),
    };
    Report { tally: world.tally, failure: why.map(|why| (seed, why)), trace: world.trace }
}
