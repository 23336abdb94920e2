//! Runs scenarios, each on each of its backends in a process of its own.
//!
//! So a scenario has its own log, descriptors and tokio runtime, and a hang ends only itself.

use std::any::type_name;
use std::backtrace::Backtrace;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::Pin;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail};
use libtest_mimic::{Arguments, Completion, Trial};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{Agent, Backend, Backends, Lab, Site, site};

/// The first argument of the process that runs one scenario.
const RUN_ONE: &str = "--run-one";
const SKIPPED: u8 = 77;
const LOG_TAIL_LINES: usize = 120;

type Body = Box<dyn Fn(Lab) -> Pin<Box<dyn Future<Output = Result<()>>>>>;

/// An `async fn(Lab) -> anyhow::Result<()>` and the backends it runs on.
pub struct Scenario {
    name: &'static str,
    backends: Backends,
    limit: Duration,
    log_filter: &'static str,
    starts_opencode: bool,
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
        return report(scenario.run(backend));
    }

    let filter_count = args.iter().skip(1).take_while(|arg| !arg.starts_with('-')).count();
    let filters: Vec<_> = args.drain(1..=filter_count).collect();
    let arguments = Arguments::from_iter(args);
    let mut chosen: Vec<_> =
        runs.filter(|(name, ..)| filters.iter().all(|filter| name.contains(filter))).collect();
    // Last, so that the others are waited for only once.
    chosen.sort_by_key(|&(_, scenario, backend)| scenario.runs_alone(backend));
    let trials = chosen.into_iter().map(|(name, scenario, backend)| {
        static MACHINE: RwLock<()> = RwLock::new(());
        let (limit, show, alone) =
            (scenario.limit, arguments.nocapture, scenario.runs_alone(backend));
        Trial::ignorable_test(name.clone(), move || {
            let _whole = alone.then(|| MACHINE.write());
            let _share = (!alone).then(|| MACHINE.read());
            supervise(&name, limit, show).map_err(|error| format!("{error:#}").into())
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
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

fn supervise(name: &str, limit: Duration, show: bool) -> Result<Completion> {
    let path = Site::current()?.out().join(format!("logs/{}.log", name.replace("::", ".")));
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::create(&path)?;
    let mut child = Command::new(own_program()?)
        .args([RUN_ONE, name])
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(file)
        .spawn()?;
    // The scenario times itself out, unless it blocks its thread.
    let deadline = Instant::now() + limit + Duration::from_secs(30);
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() > deadline => child.kill()?,
            None => {}
        }
        std::thread::sleep(Duration::from_millis(10));
    };

    let log = fs::read(&path).context("could not read the scenario's log")?;
    let log = String::from_utf8_lossy(&log);
    if show {
        eprintln!("---- {name} ----\n{log}");
    }
    let lines: Vec<_> = log.lines().collect();
    if status.success() {
        Ok(Completion::Completed)
    } else if status.code() == Some(SKIPPED.into()) {
        Ok(Completion::ignored_with(lines.last().unwrap_or(&"SKIPPED")))
    } else {
        let tail = &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..];
        let tail: Vec<_> = tail.iter().map(|line| format!("{line:.1000}")).collect();
        bail!("{}\n({status}; the whole log is {})", tail.join("\n"), path.display())
    }
}

fn own_program() -> io::Result<PathBuf> {
    // On Linux this still works after a build has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}
