//! The one error type.

use std::fmt;
use std::sync::Arc;

use ade_protocol::ErrorCode;
use ade_protocol::outcome::Verdict;
use ade_protocol::transcript::Reply;
use serde::Serialize;

/// The result of a call to the client.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a turn failed. The message names the cause and says what to do.
///
/// It serializes as `{code, kind, message}`.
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
    #[serde(skip)]
    reply: Option<Arc<Reply>>,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The cases that share an [`ErrorCode`] with others but call for their own handling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The thread has spent its budget. The model was not called.
    Budget,
    /// The turn ended as failed. [`Error::reply`] has what it said until then.
    FailedTurn,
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
    /// The code says it all. Later releases may give such an error a kind of its own, so do not
    /// match on this.
    Other,
}

impl Error {
    /// An error of the host's own, for example from a hook that returns this type.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let message = message.into().into();
        Self { code, kind: ErrorKind::Other, message, reply: None, source: None }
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

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidOption, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::RpcError, message)
    }

    pub(crate) fn disposed() -> Self {
        Self::new(ErrorCode::Disposed, "the client was disposed; start a new one")
    }

    pub(crate) fn still_restarting() -> Self {
        let message = "the connection to the runtime is being brought back, so nothing was sent; \
                       call again later";
        Self::new(ErrorCode::TransportClosed, message)
    }

    /// Turns a refusal inside a successful answer into an error.
    pub(crate) fn from_verdict(action: &str, verdict: Verdict) -> Result<Verdict> {
        if verdict.ok != Some(false) {
            return Ok(verdict);
        }
        let why = [verdict.message, verdict.reason].into_iter().flatten().collect::<Vec<_>>();
        Err(Self::refused(format!("the runtime refused `{action}`: {}", why.join("; "))))
    }

    pub(crate) fn turn_in_flight() -> Self {
        let message = "a turn is running on this thread, so nothing was sent or changed; wait for \
                       it to end, steer it, or interrupt it";
        Self::new(ErrorCode::TurnInFlight, message)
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
        Self { kind, ..self }
    }

    pub(crate) fn with_reply(self, reply: Reply) -> Self {
        Self { reply: Some(Arc::new(reply)), ..self }
    }

    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Takes over a lower layer's message, and keeps that error as the source.
    pub(crate) fn wrap(
        code: ErrorCode,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(code, source.to_string()).caused_by(source)
    }

    /// Whether the runtime refused a call because it has no such session.
    pub(crate) fn is_absence_of(&self, session_id: &str) -> bool {
        let cause = self.source.as_deref().and_then(|source| source.downcast_ref());
        matches!(cause, Some(ade_rpc::Error::Refused(_, remote)) if remote.is_absence_of(session_id))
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

// The lower layers' errors convert through functions: a `From` would make their types public.
impl Error {
    pub(crate) fn rpc(error: ade_rpc::Error) -> Self {
        Self::wrap(error.code(), error)
    }

    pub(crate) fn runtime(error: ade_runtime::Error) -> Self {
        Self::wrap(error.code().into(), error)
    }

    pub(crate) fn store(error: ade_store::Error) -> Self {
        let kind = if error.is_damaged() { ErrorKind::DamagedStore } else { ErrorKind::Other };
        Self::wrap(ErrorCode::ProtocolError, error).of_kind(kind)
    }

    /// A file of ours could not be read or written. The message names it.
    pub(crate) fn disk(error: std::io::Error) -> Self {
        Self::wrap(ErrorCode::ProtocolError, error)
    }

    pub(crate) fn task(error: tokio::task::JoinError) -> Self {
        match error.is_panic() {
            true => Self::refused("a callback panicked; fix it and call again").caused_by(error),
            false => Self::disposed().caused_by(error),
        }
    }
}
