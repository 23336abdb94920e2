//! The lower layers' errors as ours. They convert through functions: a `From` would make their types
//! public.

use std::io;
use std::sync::Arc;

use ade_machine::{Cause, Class, Failure, Fault};
use ade_protocol::ErrorCode;

use super::{Error, ErrorKind};

impl Error {
    pub(crate) fn rpc(error: ade_rpc::Error) -> Self {
        Self::wrap(error.code(), error)
    }

    pub(crate) fn runtime(error: ade_runtime::Error) -> Self {
        let kind = match &error {
            ade_runtime::Error::HomeFile { cause, .. } => kind_of(cause),
            ade_runtime::Error::StillRunning { .. } => ErrorKind::Locked,
            _ => ErrorKind::Other,
        };
        Self::wrap(error.code().into(), error).of_kind(kind)
    }

    pub(crate) fn store(error: ade_store::Error) -> Self {
        let kind = match &error {
            ade_store::Error::Io { source, .. } => kind_of(source),
            error if error.is_damaged() => ErrorKind::DamagedStore,
            _ => ErrorKind::Other,
        };
        Self::wrap(ErrorCode::ProtocolError, error).of_kind(kind)
    }

    /// A file of ours could not be read or written. The message names it.
    pub(crate) fn disk(error: io::Error) -> Self {
        let kind = kind_of(&error);
        Self::wrap(ErrorCode::ProtocolError, error).of_kind(kind)
    }

    pub(crate) fn task(error: tokio::task::JoinError) -> Self {
        if error.is_panic() { Self::panicked() } else { Self::disposed() }.caused_by(error)
    }

    /// The error as the machine takes it.
    pub(crate) fn to_cause(&self) -> Cause {
        let source = self.source.as_deref();
        let class = match (&self.code, source.and_then(|source| source.downcast_ref())) {
            (ErrorCode::ThreadNotFound, _) => Class::Gone,
            (ErrorCode::TransportClosed, _) if self.unsent => Class::Offline,
            (ErrorCode::TransportClosed | ErrorCode::Disposed, _)
            | (_, Some(ade_rpc::Error::LineTooLong)) => Class::Cut,
            (ErrorCode::RpcTimeout, _) | (_, Some(ade_rpc::Error::Unreadable(..))) => {
                Class::Unanswered
            }
            _ => Class::Refused,
        };
        Cause { class, error: Arc::new(self.clone()) }
    }

    pub(crate) fn of_failure(failure: &Failure) -> Self {
        Self::of(&failure.fault).unsent(failure.is_unsent)
    }

    pub(crate) fn of(fault: &Fault) -> Self {
        let given = |cause: &Cause| match cause.error.downcast_ref::<Self>() {
            Some(ours) => ours.clone().unsent(false),
            None => Self::refused(cause.to_string()),
        };
        let (code, kind) = match fault {
            Fault::Given(cause) => return given(cause),
            Fault::TurnInFlight => (ErrorCode::TurnInFlight, ErrorKind::Other),
            Fault::Offline | Fault::Restarted => (ErrorCode::TransportClosed, ErrorKind::Other),
            Fault::Draining => (ErrorCode::Disposed, ErrorKind::Other),
            Fault::OverBudget(..) => (ErrorCode::InvalidOption, ErrorKind::Budget),
            // `Uncounted` passes, and a host takes the kind `Budget` as final.
            Fault::Uncounted | Fault::SteerRefused(_) => (ErrorCode::RpcError, ErrorKind::Other),
            Fault::Unpriced(_) | Fault::Unconfined => (ErrorCode::Unsupported, ErrorKind::Other),
            Fault::UnreadableBudget => (ErrorCode::InvalidOption, ErrorKind::Other),
            Fault::QueueFull => (ErrorCode::RpcError, ErrorKind::QueueFull),
            Fault::NoSuchRequest(_) => (ErrorCode::ApprovalNotFound, ErrorKind::Other),
            Fault::IsQuestion(_) => (ErrorCode::InvalidOption, ErrorKind::Other),
            Fault::Unstoppable => (ErrorCode::RpcTimeout, ErrorKind::Other),
            Fault::NewSession => (ErrorCode::ThreadNotFound, ErrorKind::LostSession),
            Fault::FrozenProvider => (ErrorCode::RpcError, ErrorKind::Frozen),
            Fault::TimeIsUp(_) => (ErrorCode::RpcError, ErrorKind::TurnTimeout),
            Fault::TooManyCalls(_) => (ErrorCode::RpcError, ErrorKind::TooManyToolCalls),
            Fault::ToolCutOff(_) => (ErrorCode::RpcError, ErrorKind::ToolCutOff),
            Fault::NotStored => (ErrorCode::RpcError, ErrorKind::NotStored),
            Fault::MaybeNotStored(cause) => (given(cause).code, ErrorKind::NotStored),
            Fault::Unfinished
            | Fault::Switched
            | Fault::Unasked
            | Fault::Unanswerable(_)
            | Fault::NoText
            | Fault::GivenUp
            | Fault::NotRepeated(_)
            | Fault::StuckSubagent => (ErrorCode::RpcError, ErrorKind::FailedTurn),
        };
        let error = Self::new(code, fault.to_string()).of_kind(kind);
        let retryable = match fault {
            Fault::Uncounted => true,
            // A host that sent it again by itself would have its tools run twice.
            Fault::NotRepeated(_) | Fault::ToolCutOff(_) => false,
            _ => error.retryable,
        };
        error.retryable(retryable).unsent(matches!(fault, Fault::TurnInFlight))
    }
}

/// The client's locks are its only file operations with a time limit.
fn kind_of(error: &io::Error) -> ErrorKind {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
        io::ErrorKind::TimedOut => ErrorKind::Locked,
        _ => ErrorKind::Disk,
    }
}
