//! What the host decides, and what it is told in order to decide.

use std::fmt;

use ade_client::{OpenOptions, Result, ThreadSummary};
use ade_protocol::config::Provider;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

pub(crate) type Hook<In, Out> = Option<Box<dyn Fn(In) -> BoxFuture<'static, Out> + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) authorize: Hook<Call, bool>,
    pub(crate) accounts: Hook<Call, bool>,
    pub(crate) commands: Hook<Call, bool>,
    pub(crate) forks: Hook<Call, bool>,
    pub(crate) key: Hook<KeyAccess, bool>,
    pub(crate) model: Hook<ModelAccess, bool>,
    pub(crate) open_options: Hook<Opening, Result<OpenOptions>>,
}

/// A call as the view made it. `Debug` leaves the arguments out, since an answer may be a secret.
#[derive(Clone)]
#[non_exhaustive]
pub struct Call {
    /// The name given to [`Bridge::connect`](crate::Bridge::connect).
    pub peer: String,
    /// A method on the allowlist, such as `thread.send`.
    pub method: String,
    /// Its arguments, neither checked nor trimmed. To judge a key, use
    /// [`allow_thread_key`](crate::BridgeBuilder::allow_thread_key).
    pub args: Vec<Value>,
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { peer, method, .. } = self;
        f.debug_struct("Call").field("peer", peer).field("method", method).finish_non_exhaustive()
    }
}

/// A thread that a view would use or learn of.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KeyAccess {
    /// The name given to [`Bridge::connect`](crate::Bridge::connect).
    pub peer: String,
    /// The key, trimmed as the client trims it.
    pub key: String,
}

/// A model that a view has chosen.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelAccess {
    /// The name given to [`Bridge::connect`](crate::Bridge::connect).
    pub peer: String,
    /// The thread.
    pub key: String,
    /// The model, trimmed. It need not be in the catalog.
    pub model_id: String,
    /// The provider, which a view names only on `threads.open`.
    pub provider: Option<Provider>,
}

/// A view's `threads.open`, with the only four options that it can ask for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Opening {
    /// The name given to [`Bridge::connect`](crate::Bridge::connect).
    pub peer: String,
    /// The thread.
    pub key: String,
    /// The thread as it is now. `None` for a new key, and if the runtime has lost its conversation.
    pub summary: Option<ThreadSummary>,
    /// The provider asked for.
    pub provider: Option<Provider>,
    /// The model asked for.
    pub model: Option<String>,
    /// The title asked for.
    pub title: Option<String>,
    /// The reasoning effort asked for.
    pub reasoning_effort: Option<String>,
}

pub(crate) fn boxed<In, F>(hook: impl Fn(In) -> F + Send + Sync + 'static) -> Hook<In, F::Output>
where
    F: Future + Send + 'static,
{
    Some(Box::new(move |input| hook(input).boxed()))
}
