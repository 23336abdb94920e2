//! The host's handle.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use ade_client::{Ade, Result};
use futures_core::Stream;
use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::hooks::Hooks;
use crate::session::Session;
use crate::wire::disposed;
use crate::{BridgeBuilder, MAX_CALLS_IN_FLIGHT, Peer, Pushes, lock};

/// Serves any number of views from one client. Clones share it.
///
/// It keeps the runtime alive until it is [closed](Self::close), or it and its peers are dropped.
#[derive(Clone)]
pub struct Bridge(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) hooks: Hooks,
    pub(crate) closed: CancellationToken,
    /// Each client is in an `Arc` of its own, by which a session tells that it was replaced.
    client: Mutex<Option<Arc<Ade>>>,
    sessions: Mutex<Vec<Weak<Session>>>,
}

impl Shared {
    pub(crate) fn client(&self) -> Result<Arc<Ade>> {
        lock(&self.client).clone().ok_or_else(disposed)
    }
}

impl Bridge {
    /// Sets up a bridge to `ade`.
    pub fn builder(ade: Ade) -> BridgeBuilder {
        BridgeBuilder::new(ade)
    }

    pub(crate) fn new(ade: Ade, hooks: Hooks) -> Self {
        let (client, closed) = (Mutex::new(Some(Arc::new(ade))), CancellationToken::new());
        Self(Arc::new(Shared { hooks, closed, client, sessions: Mutex::default() }))
    }

    /// Admits a view whose transport pairs each call with its reply, as Tauri's IPC does.
    ///
    /// `name` tells the hooks who calls: a window's label, or a user that the host has
    /// authenticated. Drop the peer when the view closes or loads another document.
    pub fn connect(&self, name: &str) -> (Peer, Pushes) {
        let (session, pushes) = Session::new(self.0.clone(), name.to_owned());
        let mut sessions = lock(&self.0.sessions);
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
        let calls = calls.take_until(self.0.closed.clone().cancelled_owned());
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
        let _old = lock(&self.0.client).as_mut().map(|old| std::mem::replace(old, Arc::new(ade)));
    }

    /// Ends every view's subscriptions, and answers `disposed` from now on. Conversations go on.
    pub fn close(&self) {
        self.0.closed.cancel();
        let _client = lock(&self.0.client).take();
        self.sessions().iter().for_each(|session| session.close());
    }

    fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.0.sessions).iter().filter_map(Weak::upgrade).collect()
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let closed = self.0.closed.is_cancelled();
        f.debug_struct("Bridge").field("closed", &closed).finish_non_exhaustive()
    }
}
