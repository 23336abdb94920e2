//! One process, as opposed to any later one that gets its id.

use std::io;
use std::time::{Duration, SystemTime};

/// By how much a start time can be off. Only Linux tells it finer than in whole seconds.
pub const START_PRECISION: Duration =
    Duration::from_millis(if cfg!(target_os = "linux") { 10 } else { 1000 });

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Instance {
    pub(super) pid: u32,
    /// Counted from the [`origin`].
    pub(super) started: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Halt {
    /// Windows cannot, so there it does nothing.
    Suspend,
    Kill,
}

impl Instance {
    fn is_current(self) -> bool {
        Self::of(self.pid) == Some(self)
    }

    /// Does nothing if the process has ended.
    pub(super) fn halt(self, how: Halt) {
        if let Err(error) = self.send(how) {
            tracing::debug!(self.pid, ?how, %error, "could not signal a process");
        }
    }

    #[cfg(unix)]
    fn send(self, how: Halt) -> io::Result<()> {
        use rustix::process::{self, Signal};

        let pid = super::tree::unix_pid(self.pid).ok_or(io::ErrorKind::InvalidInput)?;
        let signal = match how {
            Halt::Suspend => Signal::STOP,
            Halt::Kill => Signal::KILL,
        };
        // The descriptor stays with its process, so nothing can come between check and signal.
        #[cfg(target_os = "linux")]
        if let Ok(fd) = process::pidfd_open(pid, process::PidfdFlags::empty()) {
            if self.is_current() {
                process::pidfd_send_signal(fd, signal)?;
            }
            return Ok(());
        }
        if self.is_current() {
            process::kill_process(pid, signal)?;
        }
        Ok(())
    }

    #[cfg(windows)]
    fn send(self, how: Halt) -> io::Result<()> {
        match how {
            Halt::Kill if self.is_current() => super::tree::send(self.pid, super::Signal::Kill),
            _ => Ok(()),
        }
    }

    #[cfg(target_os = "linux")]
    pub(super) fn of(pid: u32) -> Option<Self> {
        let ticks = stat_field(pid, 22)?;
        let per_second = rustix::param::clock_ticks_per_second();
        let started = Duration::from_millis(ticks.checked_mul(1000)?.checked_div(per_second)?);
        Some(Self { pid, started })
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn of(pid: u32) -> Option<Self> {
        use super::tree::{basics, system};

        let id = sysinfo::Pid::from_u32(pid);
        let system = system(sysinfo::ProcessesToUpdate::Some(&[id]), basics())?;
        Some(Self { pid, started: Duration::from_secs(system.process(id)?.start_time()) })
    }
}

/// The moment from which start times count: on Linux, the system's start.
pub(super) fn origin() -> io::Result<SystemTime> {
    if !cfg!(target_os = "linux") {
        return Ok(SystemTime::UNIX_EPOCH);
    }
    // Taken first, so that a delay makes processes seem older, which spares them.
    let now = SystemTime::now();
    let text = std::fs::read_to_string("/proc/uptime")?;
    let seconds = text.split(' ').next().and_then(|it| it.parse().ok());
    let origin = seconds.and_then(|it| now.checked_sub(Duration::try_from_secs_f64(it).ok()?));
    origin.ok_or_else(|| io::Error::other("the system does not tell how long it has been up"))
}

/// The id of the process's session, in the sense of `setsid`.
#[cfg(target_os = "linux")]
pub(super) fn session_of(process: &sysinfo::Process) -> Option<u32> {
    stat_field(process.pid().as_u32(), 6)?.try_into().ok().filter(|id| *id != 0)
}

/// On Windows, a session is all of a user's programs.
#[cfg(not(target_os = "linux"))]
pub(super) fn session_of(process: &sysinfo::Process) -> Option<u32> {
    cfg!(unix).then(|| process.session_id()).flatten().map(sysinfo::Pid::as_u32)
}

/// `number` is the field's in proc_pid_stat(5), and at least 3.
#[cfg(target_os = "linux")]
pub(super) fn stat_field(pid: u32, number: usize) -> Option<u64> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::process::{Signal, command, signal};

    #[test]
    fn a_process_with_the_same_id_and_another_start_is_not_signalled() {
        for (is_same, expected) in [(true, 9), (false, 15)] {
            let mut child = command("sleep".as_ref()).arg("600").spawn().unwrap();
            let mut instance = Instance::of(child.id()).unwrap();
            instance.started -= START_PRECISION * u32::from(!is_same);
            instance.halt(Halt::Kill);
            signal(&[child.id()], Signal::Terminate);
            assert_eq!(child.wait().unwrap().signal(), Some(expected));
        }
    }
}
