//! Runs scenarios, each on each of its backends in a process of its own.
//!
//! So a scenario has its own log, descriptors and tokio runtime, and a hang ends only itself.

use std::any::type_name;
use std::backtrace::Backtrace;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::Pin;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{Agent, Backend, Backends, Lab, Site, site};

/// The first argument of the process that runs one scenario.
const RUN_ONE: &str = "--run-one";
const SKIPPED: u8 = 77;
const LOG_TAIL_LINES: usize = 120;
const ONLY_WAITS: &str = "From here on, this scenario only waits.";
const POLL: Duration = Duration::from_millis(10);

type Body = Box<dyn Fn(Lab) -> Pin<Box<dyn Future<Output = Result<()>>>>>;

/// An `async fn(Lab) -> anyhow::Result<()>` and the backends it runs on.
pub struct Scenario {
    name: &'static str,
    backends: Backends,
    limit: Duration,
    log_filter: &'static str,
    starts_opencode: bool,
    mostly_waits: bool,
    body: Body,
}

impl Scenario {
    /// A scenario named after its function and module, with two minutes to finish.
    pub fn new<F, R>(backends: Backends, function: F) -> Self
    where
        F: Fn(Lab) -> R + 'static,
        R: Future<Output = Result<()>> + 'static,
    {
        let path = type_name::<F>();
        Self {
            name: path.split_once("::").map_or(path, |(_crate, rest)| rest),
            backends,
            limit: Duration::from_secs(120),
            log_filter: "info,ade=debug",
            starts_opencode: false,
            mostly_waits: false,
            body: Box::new(move |lab| Box::pin(function(lab))),
        }
    }

    /// Sets its time limit.
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Makes its log take everything, from every crate.
    pub fn trace(self) -> Self {
        Self { log_filter: "trace", ..self }
    }

    /// Says that it starts OpenCode whichever agent its backend has.
    pub fn starts_opencode(self) -> Self {
        Self { starts_opencode: true, ..self }
    }

    /// Has it start before all others. It has the machine to itself until it calls [`only_waits_now`],
    /// and then goes on beside them, in none of their places.
    pub fn mostly_waits(self) -> Self {
        Self { mostly_waits: true, ..self }
    }

    /// The runtime gives OpenCode 15 s to start, which two slow cores miss if they are shared.
    fn runs_alone(&self, backend: Backend) -> bool {
        backend.is_real() && (backend.agent == Agent::OpenCode || self.starts_opencode)
    }

    fn run(&self, backend: Backend) -> Result<()> {
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}\n{}", own_frames(&Backtrace::capture()));
        }));
        let filter: Targets = self.log_filter.parse()?;
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Log);
        tracing_subscriber::registry().with(lines).with(filter).try_init()?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let lab = Lab::new(backend).await?;
            let body = tokio::time::timeout(self.limit, (self.body)(lab.clone()));
            body.await.map_err(|_| anyhow!("it did not finish within {:?}", self.limit))??;
            lab.no_process_left().await
        })
    }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Skipped(String);

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SKIPPED: {}", self.0)
    }
}

/// What a scenario returns when this machine cannot run it. With `LAB_STRICT=1` that is a failure.
pub fn skip(reason: &str) -> Result<()> {
    Err(anyhow::Error::msg(Skipped(reason.into())))
}

/// Lets the other scenarios begin, in one that [mostly waits](Scenario::mostly_waits).
pub fn only_waits_now() {
    eprintln!("{ONLY_WAITS}");
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// What the running scenario has logged through `tracing` so far.
pub fn log() -> String {
    String::from_utf8_lossy(&LOG.lock().unwrap_or_else(PoisonError::into_inner)).into()
}

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap_or_else(PoisonError::into_inner).extend(line);
        io::stderr().write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
    if let [_, flag, wanted] = &args[..]
        && flag == RUN_ONE
        && let Some((_, scenario, backend)) = runs.find(|(name, ..)| name == wanted)
    {
        let (began, outcome) = (Instant::now(), scenario.run(backend));
        eprintln!("It took {:.1?}.", began.elapsed());
        return report(outcome);
    }

    let filter_count = args.iter().skip(1).take_while(|arg| !arg.starts_with('-')).count();
    let filters: Vec<_> = args.drain(1..=filter_count).collect();
    let arguments = Arguments::from_iter(args);
    let mut chosen: Vec<_> =
        runs.filter(|(name, ..)| filters.iter().all(|filter| name.contains(filter))).collect();
    // Last, so that the others are waited for only once.
    chosen.sort_by_key(|&(_, scenario, backend)| {
        (scenario.mostly_waits, scenario.runs_alone(backend))
    });
    let trials = chosen.into_iter().map(|(name, scenario, backend)| {
        static MACHINE: RwLock<()> = RwLock::new(());
        let (limit, show, alone) =
            (scenario.limit, arguments.nocapture, scenario.runs_alone(backend));
        if scenario.mostly_waits && will_run(&arguments, &name) {
            let run = Run::start(&name, limit).and_then(Run::until_it_only_waits);
            return Trial::ignorable_test(name, move || conclude(run, show));
        }
        Trial::ignorable_test(name.clone(), move || {
            let _whole = alone.then(|| MACHINE.write());
            let _share = (!alone).then(|| MACHINE.read());
            conclude(Run::start(&name, limit), show)
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

fn will_run(arguments: &Arguments, name: &str) -> bool {
    let trial = Trial::test(name, || Ok(()));
    !(arguments.list || arguments.is_filtered_out(&trial) || arguments.is_ignored(&trial))
}

fn conclude(run: Result<Run>, show: bool) -> Result<Completion, Failed> {
    run.and_then(|run| run.finish(show)).map_err(|error| format!("{error:#}").into())
}

fn report(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Skipped>() && !site::strict() => {
            eprintln!("{error}");
            SKIPPED.into()
        }
        Err(error) => {
            eprintln!("Error: {error:#}\n{}", own_frames(error.backtrace()));
            ExitCode::FAILURE
        }
    }
}

/// Where in this workspace the error came from, if `RUST_BACKTRACE` is set.
fn own_frames(backtrace: &Backtrace) -> String {
    let backtrace = backtrace.to_string();
    let frames: Vec<_> = backtrace.lines().filter(|line| line.contains("at ./crates/")).collect();
    frames.join("\n")
}

/// The process of one scenario.
struct Run {
    name: String,
    child: Child,
    log: PathBuf,
    /// The scenario times itself out sooner, unless it blocks its thread.
    deadline: Instant,
}

impl Run {
    fn start(name: &str, limit: Duration) -> Result<Self> {
        let log = Site::current()?.out().join(format!("logs/{}.log", name.replace("::", ".")));
        log.parent().map(fs::create_dir_all).transpose()?;
        let file = File::create(&log)?;
        let child = Command::new(own_program()?)
            .args([RUN_ONE, name])
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()?;
        let deadline = Instant::now() + limit + Duration::from_secs(30);
        Ok(Self { name: name.to_owned(), child, log, deadline })
    }

    /// Gives it a moment, unless it has ended.
    fn poll(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        match status {
            Some(_) => {}
            None if Instant::now() > self.deadline => self.child.kill()?,
            None => std::thread::sleep(POLL),
        }
        Ok(status)
    }

    fn read_log(&self) -> Result<String> {
        let log = fs::read(&self.log).context("could not read the scenario's log")?;
        Ok(String::from_utf8_lossy(&log).into_owned())
    }

    fn until_it_only_waits(mut self) -> Result<Self> {
        while self.poll()?.is_none() && !self.read_log()?.contains(ONLY_WAITS) {}
        Ok(self)
    }

    fn finish(mut self, show: bool) -> Result<Completion> {
        let status = loop {
            if let Some(status) = self.poll()? {
                break status;
            }
        };
        let log = self.read_log()?;
        if show {
            eprintln!("---- {} ----\n{log}", self.name);
        }
        let lines: Vec<_> = log.lines().collect();
        if status.success() {
            Ok(Completion::Completed)
        } else if status.code() == Some(SKIPPED.into()) {
            Ok(Completion::ignored_with(lines.last().unwrap_or(&"SKIPPED")))
        } else {
            let tail = &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..];
            let tail: Vec<_> = tail.iter().map(|line| format!("{line:.1000}")).collect();
            bail!("{}\n({status}; the whole log is {})", tail.join("\n"), self.log.display())
        }
    }
}

fn own_program() -> io::Result<PathBuf> {
    // On Linux this still works after a build has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}
