//! The signals that ask the program to stop.

use std::io;

use crate::failure::{Failure, Outcome, Signal};

/// Once this exists, those signals no longer end the process: they wait here.
pub(crate) struct Signals {
    hangup: os::Hangup,
    interrupt: os::Interrupt,
    terminate: os::Terminate,
}

impl Signals {
    /// Cancel safe.
    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.hangup.recv() => Signal::Hangup,
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
        }
    }

    /// Runs `work`, and drops it if a signal comes first.
    pub(crate) async fn race<T, E: Into<Failure>>(
        &mut self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Outcome<T> {
        tokio::select! {
            biased;
            signal = self.next() => Err(Failure::Signal(signal)),
            outcome = work => outcome.map_err(Into::into),
        }
    }

    pub(crate) fn catch() -> Outcome<Self> {
        Self::listen().map_err(|cause| Failure::io("catch signals", cause))
    }

    #[cfg(unix)]
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    #[cfg(windows)]
    fn listen() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
        Ok(Self { hangup: ctrl_close()?, interrupt: ctrl_c()?, terminate: ctrl_break()? })
    }
}

#[cfg(unix)]
mod os {
    pub(super) use tokio::signal::unix::{
        Signal as Hangup, Signal as Interrupt, Signal as Terminate,
    };
}

#[cfg(windows)]
mod os {
    pub(super) use tokio::signal::windows::{
        CtrlBreak as Terminate, CtrlC as Interrupt, CtrlClose as Hangup,
    };
}
