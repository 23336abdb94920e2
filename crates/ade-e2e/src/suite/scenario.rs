//! One scenario, as its own process runs it.

use std::any::type_name;
use std::backtrace::Backtrace;
use std::fmt;
use std::io::{self, Write};
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{Backend, Backends, Lab, site};

pub(super) const SKIPPED: u8 = 77;
pub(super) const ONLY_WAITS: &str = "From here on, this scenario only waits.";

type Body = Box<dyn Fn(Lab) -> Pin<Box<dyn Future<Output = Result<()>>>>>;

/// An `async fn(Lab) -> anyhow::Result<()>` and the backends it runs on.
pub struct Scenario {
    pub(super) name: &'static str,
    pub(super) backends: Backends,
    pub(super) limit: Duration,
    pub(super) starts_opencode: bool,
    pub(super) mostly_waits: bool,
    pub(super) shares_runtime: bool,
    log_filter: &'static str,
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
            shares_runtime: false,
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

    /// Has it start first, and give up its lane when it calls [`only_waits_now`].
    pub fn mostly_waits(self) -> Self {
        Self { mostly_waits: true, ..self }
    }

    /// Lets its client adopt a real runtime that other scenarios use before and after it. So it
    /// may not stop the runtime, give it variables or settings, or write in the user's home.
    pub fn shares_runtime(self) -> Self {
        Self { shares_runtime: true, ..self }
    }

    /// The whole life of its process. `loan` describes the lab, if that is a shared one.
    pub(super) fn main(&self, backend: Backend, loan: Option<&str>) -> ExitCode {
        let (began, outcome) = (Instant::now(), self.run(backend, loan));
        eprintln!("It took {:.1?}.", began.elapsed());
        report(outcome)
    }

    fn run(&self, backend: Backend, loan: Option<&str>) -> Result<()> {
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}\n{}", own_frames(&Backtrace::capture()));
        }));
        let filter: Targets = self.log_filter.parse()?;
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Log);
        tracing_subscriber::registry().with(lines).with(filter).try_init()?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let lab = match loan {
                Some(loan) => Lab::borrow(backend, loan)?,
                None => Lab::new(backend).await?,
            };
            let body = tokio::time::timeout(self.limit, (self.body)(lab.clone()));
            body.await.map_err(|_| anyhow!("it did not finish within {:?}", self.limit))??;
            // The lender looks when it has stopped its runtime.
            if loan.is_none() { lab.no_process_left().await } else { Ok(()) }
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

/// Lets another scenario have the lane, in one that [mostly waits](Scenario::mostly_waits).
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
