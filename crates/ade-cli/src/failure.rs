//! How a command ends when it does not succeed.

use std::io;
use std::process::ExitCode;

use ade_sdk::{Error, ErrorCode};

use crate::output;
use crate::signals::Signal;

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

    /// Tells the user, and gives the exit code.
    pub(crate) fn report(self) -> ExitCode {
        match self {
            Self::Error(error) => {
                output::error(&error);
                ExitCode::FAILURE
            }
            Self::Usage(message) => {
                output::error(&Error::new(ErrorCode::InvalidOption, message));
                ExitCode::from(2)
            }
            Self::Signal(signal) => ExitCode::from(128 + signal as u8),
            Self::ClosedPipe => ExitCode::SUCCESS,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
