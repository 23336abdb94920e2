//! What the host decides, and what it is told in order to decide.

use std::fmt;

use ade_client::{Ade, OpenOptions, Result, ThreadSummary};
use ade_protocol::config::Provider;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::Bridge;

pub(crate) type Hook<In, Out> = Option<Box<dyn Fn(In) -> BoxFuture<'static, Out> + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) authorize: Hook<Call, bool>,
    pub(crate) accounts: Hook<Call, bool>,
    pub(crate) commands: Hook<Call, bool>,
    pub(crate) key: Hook<KeyAccess, bool>,
    pub(crate) model: Hook<ModelAccess, bool>,
    pub(crate) open_options: Hook<Opening, Result<OpenOptions>>,
}

/// A call as the view made it. `Debug` leaves the arguments out, since an answer may be a secret.
#[derive(Clone)]
#[non_exhaustive]
pub struct Call {
    /// The name given to [`Bridge::connect`].
    pub peer: String,
    /// A method on the allowlist, such as `thread.send`.
    pub method: String,
    /// Its arguments, neither checked nor trimmed. To judge a key, use
    /// [`allow_thread_key`](BridgeBuilder::allow_thread_key).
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
    /// The name given to [`Bridge::connect`].
    pub peer: String,
    /// The key, trimmed as the client trims it.
    pub key: String,
}

/// A model that a view has chosen.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelAccess {
    /// The name given to [`Bridge::connect`].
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
    /// The name given to [`Bridge::connect`].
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

/// Sets up a [`Bridge`]. [`Bridge::builder`] makes one.
///
/// The gates are asked in the order in which they are listed here. A refusal is `unauthorized`, and
/// the client is not called. A gate that panics refuses.
#[must_use]
pub struct BridgeBuilder {
    ade: Ade,
    hooks: Hooks,
}

fn boxed<In, F>(hook: impl Fn(In) -> F + Send + Sync + 'static) -> Hook<In, F::Output>
where
    F: Future + Send + 'static,
{
    Some(Box::new(move |input| hook(input).boxed()))
}

impl BridgeBuilder {
    pub(crate) fn new(ade: Ade) -> Self {
        Self { ade, hooks: Hooks::default() }
    }

    /// Decides every call. Without it, all are allowed.
    pub fn authorize<F>(mut self, allow: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.authorize = boxed(allow);
        self
    }

    /// Decides the `accounts.*`, `credentials.*` and `presets.*` calls. Without it, all are
    /// refused. This client manages no accounts, so one that is allowed answers `unsupported`.
    pub fn allow_account_management<F>(
        mut self,
        allow: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.accounts = boxed(allow);
        self
    }

    /// Decides each message that a view marks with `command: true`. Without it, all are refused,
    /// and any other message is text. On Codex, a command can run any program, unasked.
    pub fn allow_commands<F>(mut self, allow: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.commands = boxed(allow);
        self
    }

    /// Decides which threads a view may use or learn of. Without it, all are allowed.
    ///
    /// It is asked for each call, list row and push that has a key, so a change of mind counts at
    /// once. Keep it cheap.
    pub fn allow_thread_key<F>(
        mut self,
        allow: impl Fn(KeyAccess) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.key = boxed(allow);
        self
    }

    /// Decides the model of `thread.setModel`, and that of `threads.open` unless
    /// [`open_options`](Self::open_options) does. Without it, all are allowed, and a view can move
    /// a thread to a provider that keeps less of its policy.
    pub fn allow_model<F>(
        mut self,
        allow: impl Fn(ModelAccess) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.model = boxed(allow);
        self
    }

    /// Gives the options of every `threads.open`, in place of the view's. This is where a thread
    /// gets its policy, directory and tools.
    ///
    /// [`OpenOptions::new`] resumes a stored thread and creates none. An error goes to the view.
    pub fn open_options<F>(mut self, options: impl Fn(Opening) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<OpenOptions>> + Send + 'static,
    {
        self.hooks.open_options = boxed(options);
        self
    }

    /// The bridge.
    pub fn build(self) -> Bridge {
        Bridge::new(self.ade, self.hooks)
    }
}

impl fmt::Debug for BridgeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BridgeBuilder").field("ade", &self.ade).finish_non_exhaustive()
    }
}
