//! The measured processes.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

/// Time for the last turn's watchdog and for tokio's spare threads to end.
pub(crate) const SETTLING: Duration = Duration::from_secs(12);

static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| crate::Options::parse().client);

/// A running child and what it prints. Dropping it kills it.
pub(crate) struct Child {
    process: std::process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let spawned = command.stdout(Stdio::piped()).spawn();
        let mut process = spawned.with_context(|| format!("the sandbox has no {program}"))?;
        let lines = BufReader::new(process.stdout.take().context("no output")?).lines();
        Ok(Self { process, lines })
    }

    /// The client, in one of its roles.
    pub(crate) fn client(role: &str, home: &Path, socket: &Path, rest: &[String]) -> Result<Self> {
        Self::spawn(Command::new(&*CLIENT).arg(role).args([home, socket]).args(rest))
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    /// The words of its next line.
    pub(crate) fn words(&mut self) -> Result<Vec<String>> {
        let line = self.lines.next().context("the measured process has ended")??;
        Ok(line.split(' ').map(Into::into).collect())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("could not end process {}: {error}", self.id());
        }
    }
}

/// A size from a process's status, in millions of bytes.
pub(crate) fn megabytes(pid: u32, field: &str) -> Result<f64> {
    Ok(status(Path::new(&format!("/proc/{pid}")), field)? * 1024.0 / 1e6)
}

/// How often the process's threads have gone to sleep, and so how often they were woken.
pub(crate) fn wake_ups(pid: u32) -> Result<f64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))?;
    threads.map(|thread| status(&thread?.path(), "voluntary_ctxt_switches")).sum()
}

fn status(process: &Path, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(process.join("status")).context("this needs Linux")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Ok(value.with_context(|| format!("the process has no {field}"))?.parse()?)
}
