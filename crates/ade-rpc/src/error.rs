//! Why a call failed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::frame::{MAX_FRAME_BYTES, RemoteError};

/// Why a call failed, or the connection ended.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The runtime answered with an error.
    #[error("the runtime refused `{0}`: {1}")]
    Refused(&'static str, RemoteError),
    /// The runtime did not answer in time. The connection lives on.
    #[error("the runtime did not answer `{0}` within {1:?}; the call may still take effect")]
    TimedOut(&'static str, Duration),
    /// The answer does not have the documented shape.
    #[error("cannot read the runtime's answer to `{0}`; check that its version is supported")]
    Unreadable(&'static str, #[source] Arc<serde_json::Error>),
    /// The parameters cannot be written as JSON. Nothing was sent.
    #[error("cannot encode `{0}`")]
    Unwritable(&'static str, #[source] Arc<serde_json::Error>),
    /// The request is too long for the runtime. Nothing was sent.
    #[error("`{0}` is larger than the limit of {limit} MiB; send less", limit = MAX_FRAME_BYTES >> 20)]
    RequestTooLong(&'static str),
    /// The runtime sent an endless line, which ended the connection.
    #[error("the runtime sent a line longer than the limit of {} MiB", MAX_FRAME_BYTES >> 20)]
    LineTooLong,
    /// Either side closed the connection, or it broke.
    #[error("the connection to the runtime is closed")]
    Closed(#[source] Option<Arc<io::Error>>),
}

impl Error {
    /// The code that this stands for.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Refused(_, remote) => remote.error_code(),
            Self::TimedOut(..) => ErrorCode::RpcTimeout,
            Self::Unreadable(..) | Self::LineTooLong => ErrorCode::ProtocolError,
            Self::Unwritable(..) | Self::RequestTooLong(_) => ErrorCode::InvalidOption,
            Self::Closed(_) => ErrorCode::TransportClosed,
        }
    }
}
