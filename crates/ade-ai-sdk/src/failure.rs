//! What a browser is told of an error.

use ade_client::{Error, ErrorKind};
use ade_protocol::ErrorCode;

pub(crate) const FAILED: &str = "The assistant could not answer. Try again.";

/// An HTTP status for an error, and words that a stranger may read. The error's own message can name
/// paths and accounts, so log that.
pub fn public_error(error: &Error) -> (u16, &'static str) {
    match (error.kind(), error.code()) {
        (ErrorKind::Budget, _) => (402, "This conversation has reached its limit."),
        (ErrorKind::ContextFull, _) => (413, "That was too long for the assistant."),
        (ErrorKind::TurnTimeout, _) => (504, "The answer took too long, and was stopped."),
        (ErrorKind::TooManyToolCalls, _) => {
            (502, "The answer took too many steps, and was stopped.")
        }
        (ErrorKind::UnknownOutcome, _) => (409, "It is not known what became of that message."),
        (ErrorKind::FailedTurn, _) => (502, FAILED),
        (_, ErrorCode::InvalidOption) => (400, "That message cannot be taken."),
        (_, ErrorCode::ThreadNotFound) => (404, "There is no such conversation."),
        (_, ErrorCode::ApprovalNotFound) => (409, "That request is not open."),
        (_, ErrorCode::TurnInFlight) => (409, "The assistant is still answering."),
        (_, code) if code == ErrorCode::Disposed || error.is_retryable() => {
            (503, "The assistant is busy. Try again in a moment.")
        }
        _ => (502, FAILED),
    }
}

pub(crate) fn invalid(why: &str) -> Error {
    Error::new(ErrorCode::InvalidOption, why)
}
