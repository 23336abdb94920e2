//! Runs scenarios, each on each of its backends in a process of its own.
//!
//! So a scenario has its own log, descriptors and tokio runtime, and a hang ends only itself.

mod job;
mod lanes;
mod run;
mod scenario;

use std::num::NonZero;
use std::process::ExitCode;
use std::sync::mpsc;
use std::{env, thread};

use libtest_mimic::{Arguments, Trial};

use self::job::{Case, Job};
use self::run::RUN_ONE;
pub use self::scenario::{Scenario, log, only_waits_now, skip};

/// How many more scenarios run at once than there are cores, since each spends time waiting.
const SPARE_LANES: usize = 2;

/// The `main` of a suite, given each module's scenarios.
///
/// Leading arguments are filters, all of which a name must contain. The rest are libtest's.
pub fn main(modules: impl IntoIterator<Item = Vec<Scenario>>) -> ExitCode {
    let scenarios: Vec<_> = modules.into_iter().flatten().collect();
    let mut runs = scenarios.iter().flat_map(|scenario| {
        let named = move |backend| (format!("{}::{backend}", scenario.name), scenario, backend);
        scenario.backends.iter().map(named)
    });
    let mut args: Vec<_> = env::args().collect();
    if let [_, flag, wanted, loan @ ..] = &args[..]
        && flag == RUN_ONE
        && let Some((_, scenario, backend)) = runs.find(|(name, ..)| name == wanted)
    {
        return scenario.main(backend, loan.first().map(String::as_str));
    }

    let filter_count = args.iter().skip(1).take_while(|arg| !arg.starts_with('-')).count();
    let filters: Vec<_> = args.drain(1..=filter_count).collect();
    let mut arguments = Arguments::from_iter(args);
    let (mut trials, mut cases) = (Vec::new(), Vec::new());
    for (name, scenario, backend) in runs {
        if !filters.iter().all(|filter| name.contains(filter)) {
            continue;
        }
        let (verdict, awaited) = mpsc::channel();
        let trial = Trial::ignorable_test(name.clone(), move || awaited.recv()?);
        if !(arguments.list || arguments.is_filtered_out(&trial) || arguments.is_ignored(&trial)) {
            cases.push(Case::new(name, scenario, backend, arguments.nocapture, verdict));
        }
        trials.push(trial);
    }

    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    // A trial only waits for its verdict, so each has a thread and is reported when it ends.
    let lanes = arguments.test_threads.replace(trials.len().max(1)).unwrap_or(cores + SPARE_LANES);
    thread::scope(|scope| {
        scope.spawn(|| lanes::run(Job::all_of(cases), lanes));
        libtest_mimic::run(&arguments, trials).exit_code()
    })
}
