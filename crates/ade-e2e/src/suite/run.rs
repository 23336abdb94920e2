//! A scenario's process, as the suite watches it.

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use libtest_mimic::Completion;

use super::scenario::{ONLY_WAITS, SKIPPED};
use crate::Site;
use crate::lab::Lender;

/// The first argument of that process. Then come the name, and the loan of a shared lab.
pub(super) const RUN_ONE: &str = "--run-one";
const LOG_TAIL_LINES: usize = 120;
const POLL: Duration = Duration::from_millis(10);

pub(super) struct Run {
    name: String,
    child: Child,
    log: PathBuf,
    /// The scenario times itself out sooner, unless it blocks its thread.
    deadline: Instant,
}

impl Run {
    pub(super) fn start(name: &str, limit: Duration, lender: Option<&Lender>) -> Result<Self> {
        let log = Site::current()?.out().join(format!("logs/{}.log", name.replace("::", ".")));
        log.parent().map(fs::create_dir_all).transpose()?;
        let file = File::create(&log)?;
        let mut command = Command::new(own_program()?);
        command.args([RUN_ONE, name]).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        lender.map(|lender| lender.lend_to(&mut command)).transpose()?;
        let child = command.spawn()?;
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

    pub(super) fn until_it_only_waits(mut self) -> Result<Self> {
        while self.poll()?.is_none() && !self.read_log()?.contains(ONLY_WAITS) {}
        Ok(self)
    }

    pub(super) fn finish(mut self, show: bool) -> Result<Completion> {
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
