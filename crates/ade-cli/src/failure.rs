//! How a command ends when it does not succeed.

use std::io;

use ade_sdk::{Error, ErrorCode};

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    Error(Error),
    /// The command line is wrong.
    Usage(String),
    Signal(Signal),
    /// Nobody reads standard output any more, as after `| head`. That is no error.
    ClosedPipe,
}

impl Failure {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Error::new(ErrorCode::InvalidOption, message).into()
    }

    /// A failure of this program's own input or output, for which the client has no code.
    pub(crate) fn io(action: &str, cause: impl Into<io::Error>) -> Self {
        Error::new("io_error".into(), format!("cannot {action}: {}", cause.into())).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// A request to stop, with the number that Unix gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Hangup = 1,
    Interrupt = 2,
    Pipe = 13,
    Terminate = 15,
}

impl Signal {
    /// Whether somebody wants the process gone, as opposed to having read enough.
    pub(crate) fn is_urgent(self) -> bool {
        self != Self::Pipe
    }
}
