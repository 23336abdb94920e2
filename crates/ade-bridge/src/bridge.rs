//! The host's handle, and its builder.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use ade_client::{Ade, OpenOptions, Result};
use futures_core::Stream;
use futures_util::{StreamExt, stream};

use crate::hooks::{Hooks, boxed};
use crate::session::Session;
use crate::shared::Shared;
use crate::{Call, KeyAccess, MAX_CALLS_IN_FLIGHT, ModelAccess, Opening, Peer, Pushes, lock};

/// Serves any number of views from one client. Clones share it.
///
/// It keeps the runtime alive until it is [closed](Self::close), or it and its peers are dropped.
#[derive(Clone)]
pub struct Bridge {
    shared: Arc<Shared>,
    sessions: Arc<Mutex<Vec<Weak<Session>>>>,
}

impl Bridge {
    /// Sets up a bridge to `ade`.
    pub fn builder(ade: Ade) -> BridgeBuilder {
        BridgeBuilder { ade, hooks: Hooks::default() }
    }

    /// Admits a view whose transport pairs each call with its reply, as Tauri's IPC does.
    ///
    /// `name` tells the hooks who calls: a window's label, or a user that the host has
    /// authenticated. Drop the peer when the view closes or loads another document.
    pub fn connect(&self, name: &str) -> (Peer, Pushes) {
        let (session, queue) = Session::new(self.shared.clone(), name.to_owned());
        let pushes = Pushes::new(queue, session.closed.clone());
        let mut sessions = lock(&self.sessions);
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(&session));
        (Peer::new(session), pushes)
    }

    /// Admits a view on one stream of messages, such as a WebSocket, and returns what to send it.
    ///
    /// A reply carries its call's `id`, and comes before any push of the subscription that it
    /// names. While [`MAX_CALLS_IN_FLIGHT`] calls run, `calls` is not read. The stream ends after
    /// the last reply, or when the bridge closes.
    pub fn serve<S>(
        &self,
        name: &str,
        calls: S,
    ) -> impl Stream<Item = String> + Send + Unpin + use<S>
    where
        S: Stream<Item: AsRef<str>> + Send + 'static,
    {
        let (peer, pushes) = self.connect(name);
        let calls = calls.take_until(self.shared.closed.clone().cancelled_owned());
        let replies = calls.map(move |call| peer.call(call.as_ref()));
        let replies = replies.buffer_unordered(MAX_CALLS_IN_FLIGHT).map(Some);
        stream::select(replies.chain(stream::iter([None])), pushes.map(Some))
            .scan((), |(), message| std::future::ready(message))
            .boxed()
    }

    /// Takes `key` from every view: its subscriptions end, and it must be opened again.
    pub fn forget(&self, key: &str) {
        self.sessions().iter().for_each(|session| session.release(key.trim()));
    }

    /// Serves the views from another client. With its next call, a view's keys pass the gates and
    /// are opened again, and its subscriptions go on under their ids. Keys that fail are dropped,
    /// and missed events are not replayed.
    pub fn replace_client(&self, ade: Ade) {
        self.shared.replace_client(ade);
    }

    /// Ends every view's subscriptions, and answers `disposed` from now on. Conversations go on.
    pub fn close(&self) {
        self.shared.closed.cancel();
        let _client = self.shared.take_client();
        self.sessions().iter().for_each(|session| session.close());
    }

    fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.sessions).iter().filter_map(Weak::upgrade).collect()
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let closed = self.shared.closed.is_cancelled();
        f.debug_struct("Bridge").field("closed", &closed).finish_non_exhaustive()
    }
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

impl BridgeBuilder {
    /// Decides every call. Without it, all are allowed.
    pub fn authorize<F>(mut self, allow: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.authorize = boxed(allow);
        self
    }

    /// Decides the `accounts.*`, `credentials.*` and `presets.*` calls. Without it, all are
    /// refused. On a runtime without accounts, one that is allowed answers `unsupported`.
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

    /// Decides each `thread.fork`. Without it, all are refused: a fork is a new thread that
    /// [`open_options`](Self::open_options) is not asked about, with a budget that nothing has been
    /// spent of.
    pub fn allow_forks<F>(mut self, allow: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.forks = boxed(allow);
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
        Bridge { shared: Arc::new(Shared::new(self.ade, self.hooks)), sessions: Arc::default() }
    }
}

impl fmt::Debug for BridgeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BridgeBuilder").field("ade", &self.ade).finish_non_exhaustive()
    }
}
