use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// How the runtime's process ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exit {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// The signal that ended it, such as `SIGKILL`.
    pub signal: Option<String>,
    /// The last lines that it wrote to stderr after it had started.
    pub error: Option<String>,
}

/// A predicate, such as "exited with code 1". It leaves out [`Exit::error`].
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.signal, self.code) {
            (Some(signal), _) => write!(f, "was ended by {signal}"),
            (None, Some(code)) => write!(f, "exited with code {code}"),
            (None, None) => f.write_str("exited"),
        }
    }
}

/// Waits for the end without reaping, so that the pid and its group cannot be given to a stranger
/// while the rest of the tree is being ended.
#[cfg(unix)]
pub(super) fn wait(child: &mut std::process::Child) -> io::Result<Exit> {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let pid = Pid::from_child(child);
    let status = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options))?;
    Ok(Exit {
        code: status.and_then(|status| status.exit_status()),
        signal: status.and_then(|status| status.terminating_signal()).map(signal_name),
        error: None,
    })
}

/// Waits for the end. The open handle keeps the pid from being given to a stranger.
#[cfg(windows)]
pub(super) fn wait(child: &mut std::process::Child) -> io::Result<Exit> {
    Ok(Exit { code: child.wait()?.code(), ..Exit::default() })
}

#[cfg(unix)]
fn signal_name(number: i32) -> String {
    use rustix::process::Signal;

    let name = match Signal::from_named_raw(number) {
        Some(Signal::ABORT) => "SIGABRT",
        Some(Signal::BUS) => "SIGBUS",
        Some(Signal::FPE) => "SIGFPE",
        Some(Signal::HUP) => "SIGHUP",
        Some(Signal::ILL) => "SIGILL",
        Some(Signal::INT) => "SIGINT",
        Some(Signal::KILL) => "SIGKILL",
        Some(Signal::PIPE) => "SIGPIPE",
        Some(Signal::QUIT) => "SIGQUIT",
        Some(Signal::SEGV) => "SIGSEGV",
        Some(Signal::TERM) => "SIGTERM",
        Some(Signal::TRAP) => "SIGTRAP",
        _ => return format!("signal {number}"),
    };
    name.to_owned()
}
