//! How a command ends when it does not succeed.

use std::io::Write;
use std::process::ExitCode;

use ade_sdk::{Error, ErrorCode};

use crate::signals::Signal;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    Error(Error),
    Signal(Signal),
}

impl Failure {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Error::new(ErrorCode::InvalidOption, message).into()
    }

    /// Tells the user, and gives the exit code.
    pub(crate) fn report(self) -> ExitCode {
        match self {
            Self::Error(error) => {
                let _ = writeln!(std::io::stderr(), "error: {}: {error}", error.code());
                ExitCode::FAILURE
            }
            Self::Signal(signal) => ExitCode::from(128 + signal as u8),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
