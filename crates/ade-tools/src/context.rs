use std::sync::Arc;

use tokio_util::sync::CancellationToken;

/// What a tool knows about the call it is answering.
///
/// A cancelled tool is polled once more and then dropped. Work that it has handed to a task or a
/// thread goes on, and can watch a clone of this.
#[derive(Debug, Clone)]
pub struct ToolContext {
    pub(crate) thread_key: Arc<str>,
    pub(crate) cancel: CancellationToken,
}

impl ToolContext {
    /// A call on this thread that is never cancelled, for testing a tool's function by itself.
    pub fn new(thread_key: impl Into<String>) -> Self {
        Self { thread_key: thread_key.into().into(), cancel: CancellationToken::new() }
    }

    /// The key of the thread whose agent made the call.
    pub fn thread_key(&self) -> &str {
        &self.thread_key
    }

    /// Whether the call was given up: the turn was interrupted, the tool's time limit has passed, the
    /// provider hung up, or the thread's tools are no longer served.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled). This is cancel safe.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }
}
