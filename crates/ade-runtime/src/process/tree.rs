//! Finding and ending everything that a process started.
//!
//! Providers run in process groups of their own and lose their parent when the runtime crashes,
//! so neither a group kill nor a walk down from the runtime finds them. They are known by a
//! variable whose name is unique to one spawn, which they inherit.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};
use std::{io, thread};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::Variables;

pub(super) const POLL: Duration = Duration::from_millis(10);
/// Only a process stuck in the kernel, or one that changed its user, outlasts this.
pub(super) const KILL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Signal {
    /// A request to end. Windows has none, so there it does nothing.
    Terminate,
    Kill,
}

/// A process and all that came from it.
#[derive(Debug)]
pub(crate) struct Tree {
    /// Our own unreaped child, whose pid therefore also names its group beyond doubt.
    child: Option<(u32, OsString)>,
    /// Members seen so far, by pid and start time, so that a recycled pid is not among them.
    known: HashSet<(Pid, u64)>,
}

impl Tree {
    /// The tree of a child that was started with `marker` (`NAME=value`) and is not yet reaped.
    pub(crate) fn of_child(pid: u32, marker: OsString) -> Self {
        Self { child: Some((pid, marker)), known: HashSet::new() }
    }

    /// The tree of a process that somebody else started.
    pub(crate) fn of(process: &Snapshot) -> Self {
        Self::of_all(std::slice::from_ref(process))
    }

    pub(crate) fn of_all(processes: &[Snapshot]) -> Self {
        let known = processes.iter().map(|it| (Pid::from_u32(it.pid), it.started));
        Self { child: None, known: known.collect() }
    }

    /// The members that are running now. They are remembered, since they may be orphans next time.
    pub(crate) fn scan(&mut self) -> Vec<u32> {
        let Some(mut system) = system(ProcessesToUpdate::All, basics()) else { return Vec::new() };
        let mut members = self.marked(&mut system);
        let mut children: HashMap<Pid, Vec<&sysinfo::Process>> = HashMap::new();
        for (pid, process) in system.processes() {
            if self.known.contains(&(*pid, process.start_time())) {
                members.push(*pid);
            }
            if let Some(parent) = process.parent() {
                children.entry(parent).or_default().push(process);
            }
        }
        let mut running = HashSet::new();
        while let Some(pid) = members.pop() {
            let Some(process) = system.process(pid) else { continue };
            self.known.insert((pid, process.start_time()));
            if is_running(process) {
                running.insert(pid.as_u32());
            }
            // Windows keeps a dead parent's pid, which a younger process may have by now.
            let younger = |child: &&sysinfo::Process| child.start_time() >= process.start_time();
            let offspring = children.remove(&pid).unwrap_or_default();
            members.extend(offspring.into_iter().filter(younger).map(sysinfo::Process::pid));
        }
        running.into_iter().collect()
    }

    /// Our child, its group and the bearers of its marker.
    fn marked(&self, system: &mut System) -> Vec<Pid> {
        let Some((child, marker)) = &self.child else { return Vec::new() };
        // The environment of anything older is none of our business.
        let born = system.process(Pid::from_u32(*child)).map_or(0, sysinfo::Process::start_time);
        let recent = system.processes().values().filter(|process| process.start_time() >= born);
        let mut recent: Vec<_> = recent.map(sysinfo::Process::pid).collect();
        let environ = basics().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&recent), false, environ);
        recent.retain(|&pid| {
            pid.as_u32() == *child
                || group_of(pid.as_u32()) == Some(*child)
                || system.process(pid).is_some_and(|process| process.environ().contains(marker))
        });
        recent
    }

    /// Waits for all members to end by themselves, and says if they did.
    pub(crate) fn ends_within(&mut self, limit: Duration) -> bool {
        self.until_gone(limit, |_| {}).is_empty()
    }

    /// Kills the members, and any that they start meanwhile. Gives those that survived.
    pub(crate) fn kill(&mut self) -> Vec<u32> {
        let survivors = self.until_gone(KILL_LIMIT, |running| signal(running, Signal::Kill));
        if !survivors.is_empty() {
            tracing::warn!(?survivors, "some of the runtime's processes would not end");
        }
        survivors
    }

    fn until_gone(&mut self, limit: Duration, each_round: impl Fn(&[u32])) -> Vec<u32> {
        let deadline = Instant::now() + limit;
        loop {
            let running = self.scan();
            each_round(&running);
            if running.is_empty() || Instant::now() >= deadline {
                return running;
            }
            thread::sleep(POLL);
        }
    }
}

/// What the system says about one process.
pub(crate) struct Snapshot {
    pub(crate) pid: u32,
    /// False for one that has ended and waits to be reaped.
    pub(crate) running: bool,
    /// Whether a signal has stopped it.
    pub(crate) stopped: bool,
    /// Seconds since the Unix epoch.
    pub(crate) started: u64,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) variables: Variables,
}

impl Snapshot {
    pub(crate) fn of(pid: u32) -> Option<Self> {
        let id = Pid::from_u32(pid);
        let details = basics().with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always);
        let system = system(ProcessesToUpdate::Some(&[id]), details)?;
        let process = system.process(id)?;
        Some(Self {
            pid,
            running: is_running(process),
            stopped: process.status() == ProcessStatus::Stop,
            started: process.start_time(),
            arguments: process.cmd().to_vec(),
            variables: variables_in(process),
        })
    }

    pub(crate) fn children(&self) -> Vec<Self> {
        Self::all(|process| {
            process.parent() == Some(Pid::from_u32(self.pid))
                && process.start_time() >= self.started
        })
    }

    /// Every process that began at this second or later.
    pub(crate) fn since(started: u64) -> Vec<Self> {
        Self::all(|process| process.start_time() >= started)
    }

    fn all(is_wanted: impl Fn(&sysinfo::Process) -> bool) -> Vec<Self> {
        let Some(system) = system(ProcessesToUpdate::All, basics()) else { return Vec::new() };
        let wanted = system.processes().values().filter(|process| is_wanted(process));
        wanted.filter_map(|process| Self::of(process.pid().as_u32())).collect()
    }
}

pub(super) fn variables_in(process: &sysinfo::Process) -> Variables {
    let pairs = process.environ().iter().filter_map(|pair| pair.to_str()?.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

pub(super) fn basics() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

pub(super) fn system(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> Option<System> {
    let mut system =
        System::new().inspect_err(|error| tracing::warn!(%error, "cannot list processes")).ok()?;
    system.refresh_processes_specifics(which, true, details);
    Some(system)
}

pub(super) fn is_running(process: &sysinfo::Process) -> bool {
    !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
}

pub(crate) fn signal(pids: &[u32], signal: Signal) {
    for &pid in pids {
        if let Err(error) = send(pid, signal) {
            tracing::debug!(pid, ?signal, %error, "could not signal a process");
        }
    }
}

#[cfg(unix)]
pub(super) fn unix_pid(pid: u32) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(pid.try_into().ok()?)
}

#[cfg(unix)]
fn send(pid: u32, signal: Signal) -> io::Result<()> {
    let signal = match signal {
        Signal::Terminate => rustix::process::Signal::TERM,
        Signal::Kill => rustix::process::Signal::KILL,
    };
    Ok(rustix::process::kill_process(unix_pid(pid).ok_or(io::ErrorKind::InvalidInput)?, signal)?)
}

#[cfg(windows)]
pub(super) fn send(pid: u32, signal: Signal) -> io::Result<()> {
    use super::command::{command, system32};

    if let Signal::Kill = signal {
        let mut taskkill = command(&system32("taskkill.exe")?);
        let output = taskkill.args(["/F", "/PID", &pid.to_string()]).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
    }
    Ok(())
}

/// Linux gives a kernel thread the group 0, which rustix's `getpgid` takes for impossible.
#[cfg(target_os = "linux")]
fn group_of(pid: u32) -> Option<u32> {
    super::instance::stat_field(pid, 5)?.try_into().ok()
}

#[cfg(all(unix, not(target_os = "linux")))]
fn group_of(pid: u32) -> Option<u32> {
    let group = rustix::process::getpgid(Some(unix_pid(pid)?)).ok()?;
    group.as_raw_nonzero().get().try_into().ok()
}

#[cfg(windows)]
fn group_of(_pid: u32) -> Option<u32> {
    None
}
