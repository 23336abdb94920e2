//! The one error type.

mod lower;

use std::fmt;
use std::sync::Arc;

use ade_machine::Fault;
use ade_protocol::ErrorCode;
use ade_protocol::frame::RemoteError;
use ade_protocol::outcome::Verdict;
use ade_protocol::transcript::Reply;
use serde::{Deserialize, Serialize};

/// The result of a call to the client.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a turn failed. The message names the cause and says what to do.
///
/// It serializes as `{code, kind, message, retryable, unsent}`.
///
/// ```no_run
/// # use ade_client::{ErrorKind, Thread};
/// # use ade_protocol::ErrorCode;
/// # async fn example(thread: Thread) -> ade_client::Result<()> {
/// match thread.send("Where is order 7?").await {
///     Ok(turn) => println!("{}", turn.finish().await?.text),
///     Err(error) if error.kind() == ErrorKind::Budget => println!("A person will take over."),
///     Err(error) if error.code() == ErrorCode::TurnInFlight => println!("One moment."),
///     Err(error) => return Err(error),
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Serialize)]
pub struct Error {
    code: ErrorCode,
    kind: ErrorKind,
    message: Arc<str>,
    retryable: bool,
    unsent: bool,
    #[serde(skip)]
    reply: Option<Arc<Reply>>,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The cases that share an [`ErrorCode`] with others but call for their own handling.
///
/// | Kind | Code |
/// |---|---|
/// | `Budget` | `invalid_option` |
/// | `LostSession` | `thread_not_found` |
/// | `DamagedStore` | `protocol_error` |
/// | `Frozen` | `transport_closed`, or `rpc_error` for a Claude or Codex process |
/// | `NotStored`, `DiskFull`, `Locked`, `Disk` | That of the call or connection that failed |
/// | Any other of a turn or message | `rpc_error` |
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The thread has spent its budget. The model was not called.
    Budget,
    /// The turn ended as failed. [`Error::reply`] has what it said until then.
    FailedTurn,
    /// The message, or what the turn's tools gave, is more than the model's context takes. The
    /// thread goes on, with that shortened.
    ContextFull,
    /// The turn was stopped at its time limit. [`Error::reply`] has what it said until then.
    TurnTimeout,
    /// The turn was stopped at its limit of tool calls. [`Error::reply`] has what it said until then.
    TooManyToolCalls,
    /// The provider stopped waiting for a tool, at a limit that the client could not lift.
    /// [`Error::reply`] has what the model said without the result.
    ToolCutOff,
    /// A stored file is damaged, or from a newer release. It was left as it is.
    DamagedStore,
    /// The key is known, but the runtime no longer has its conversation.
    LostSession,
    /// The model's answer never fitted the type. [`Error::reply`] has the last one.
    InvalidAnswer,
    /// The agent asked for an approval or an answer, and the thread has no handler.
    InputRequired,
    /// The thread's queue is full. The message was not taken.
    QueueFull,
    /// Too many turns run and wait. The message was not sent.
    Overloaded,
    /// A message with this id may have reached the model, but the history has no turn of it. It was
    /// not sent again.
    UnknownOutcome,
    /// The turn has ended, but is not known to be in the history. [`Error::reply`] has what it said.
    NotStored,
    /// The runtime or the provider had frozen, and is being replaced.
    Frozen,
    /// The disk or the user's quota is full.
    DiskFull,
    /// Another process has held one of the home's locks for too long.
    Locked,
    /// A file of the client's cannot be read or written for another reason, or the home is gone.
    Disk,
    /// The code says it all. Later releases may give such an error a kind of its own, so do not
    /// match on this.
    Other,
}

ade_protocol::spelt_by_serde!(ErrorKind);

impl Error {
    /// An error of the host's own, for example from a hook that returns this type.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        use ErrorCode::{ConnectFailed, DownloadFailed, RpcTimeout, TransportClosed, TurnInFlight};
        let retryable = matches!(
            code,
            ConnectFailed | DownloadFailed | RpcTimeout | TransportClosed | TurnInFlight
        );
        let (kind, message) = (ErrorKind::Other, message.into().into());
        Self { code, kind, message, retryable, unsent: false, reply: None, source: None }
    }

    /// The code, which the TypeScript client spells the same way.
    pub fn code(&self) -> ErrorCode {
        self.code.clone()
    }

    /// A finer case, where there is one.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the turn had said by the time it failed.
    pub fn reply(&self) -> Option<&Reply> {
        self.reply.as_deref()
    }

    /// Whether the same call can succeed later, with nothing changed or repaired meanwhile.
    ///
    /// It does not say that a message may safely be sent again; [`is_unsent`](Self::is_unsent) does.
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    /// Whether this is the error of a message that the model has not got and never will. Otherwise
    /// it may have, so look at the history before sending it again.
    pub fn is_unsent(&self) -> bool {
        self.unsent
    }

    pub(crate) fn retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    pub(crate) fn unsent(self, unsent: bool) -> Self {
        Self { unsent, ..self }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidOption, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::RpcError, message)
    }

    pub(crate) fn disposed() -> Self {
        Self::new(ErrorCode::Disposed, "the client was disposed; start a new one")
    }

    pub(crate) fn offline() -> Self {
        Self::of(&Fault::Offline)
    }

    pub(crate) fn panicked() -> Self {
        Self::refused("a callback panicked; fix it and call again")
    }

    /// Turns a refusal inside a successful answer into an error.
    pub(crate) fn from_verdict(action: &str, verdict: Verdict) -> Result<Verdict> {
        if verdict.ok != Some(false) {
            return Ok(verdict);
        }
        let why = [verdict.message, verdict.reason].into_iter().flatten().collect::<Vec<_>>();
        Err(Self::refused(format!("the runtime refused `{action}`: {}", why.join("; "))))
    }

    pub(crate) fn no_thread(key: &str) -> Self {
        let message = format!("no thread has the key {key:?}; open it with a model to create it");
        Self::new(ErrorCode::ThreadNotFound, message)
    }

    pub(crate) fn lost_session(key: &str) -> Self {
        let message = format!(
            "the runtime no longer has the conversation of {key:?}; open the key to begin a new one"
        );
        Self::new(ErrorCode::ThreadNotFound, message).of_kind(ErrorKind::LostSession)
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        let retryable = match kind {
            ErrorKind::FailedTurn
            | ErrorKind::InvalidAnswer
            | ErrorKind::QueueFull
            | ErrorKind::Overloaded
            | ErrorKind::Frozen
            | ErrorKind::Locked => true,
            ErrorKind::Other => self.retryable,
            _ => false,
        };
        Self { kind, retryable, ..self }
    }

    pub(crate) fn with_reply(self, reply: Reply) -> Self {
        Self { reply: Some(Arc::new(reply)), ..self }
    }

    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// The error with no trace of a secret that the runtime may have quoted.
    pub(crate) fn without(self, secret: &str) -> Self {
        Self { message: self.message.replace(secret, "[hidden]").into(), source: None, ..self }
    }

    /// Takes over a lower layer's message, and keeps that error as the source.
    pub(crate) fn wrap(
        code: ErrorCode,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(code, source.to_string()).caused_by(source)
    }

    /// The runtime's own words, if it has refused a call.
    pub(crate) fn remote(&self) -> Option<&RemoteError> {
        match self.source.as_deref()?.downcast_ref()? {
            ade_rpc::Error::Refused(_, remote) => Some(remote),
            _ => None,
        }
    }

    /// Whether the runtime refused a call because it has no such session.
    pub(crate) fn is_absence_of(&self, session_id: &str) -> bool {
        self.remote().is_some_and(|remote| remote.is_absence_of(session_id))
    }

    pub(crate) fn is_no_thread(&self) -> bool {
        self.code == ErrorCode::ThreadNotFound && self.kind != ErrorKind::LostSession
    }

    /// Whether the connection ended, as opposed to the runtime having answered.
    pub(crate) fn is_cut(&self) -> bool {
        self.code == ErrorCode::TransportClosed
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("code", &self.code)
            .field("kind", &self.kind)
            .field("message", &self.message)
            .field("retryable", &self.retryable)
            .field("unsent", &self.unsent)
            .finish_non_exhaustive()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let source = self.source.as_deref()?;
        // A report of the chain would say it twice.
        if source.to_string() == *self.message { source.source() } else { Some(source) }
    }
}

impl From<ade_paths::PathError> for Error {
    fn from(error: ade_paths::PathError) -> Self {
        Self::wrap(ErrorCode::InvalidOption, error)
    }
}
