//! One view: its threads, its subscriptions, and what the host allows it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use ade_client::{Ade, ClientEvent, Error, Result, SignIn, Subscription, Thread, ThreadChange};
use ade_protocol::ErrorCode;
use ade_protocol::config::Provider;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::args::{Args, Fields};
use crate::hooks::Hook;
use crate::rows::Pager;
use crate::shared::Shared;
use crate::topics::Topic;
use crate::uploads::{Files, Uploads};
use crate::wire::{Json, Push, disposed, invalid};
use crate::{KeyAccess, MAX_SUBSCRIPTIONS, ModelAccess, Opening, lock};

/// Small, since the backlog that counts is the client's: that one can tell of a gap.
const QUEUED_PUSHES: usize = 16;

/// A push, with the token that ends its subscription.
pub(crate) type Queued = (Json, CancellationToken);

pub(crate) struct Session {
    pub(crate) bridge: Arc<Shared>,
    pub(crate) name: String,
    pub(crate) closed: CancellationToken,
    pushes: mpsc::Sender<Queued>,
    /// The client that `held` belongs to. Its lock makes calls wait for a move to another.
    client: tokio::sync::Mutex<Weak<Ade>>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    threads: HashMap<String, Thread>,
    subscriptions: HashMap<String, Subscribed>,
    subscriptions_made: u64,
    sign_ins: HashMap<String, SignIn>,
    uploads: Uploads,
    /// Read before each use of the rest. A task could be late, and release a key made anew.
    deletions: Option<Subscription<ClientEvent>>,
}

struct Subscribed {
    topic: Topic,
    ended: CancellationToken,
    pager: Option<Pager>,
}

impl Session {
    pub(crate) fn new(bridge: Arc<Shared>, name: String) -> (Arc<Self>, mpsc::Receiver<Queued>) {
        let closed = bridge.closed.child_token();
        let (pushes, queue) = mpsc::channel(QUEUED_PUSHES);
        let (client, held) = Default::default();
        (Arc::new(Self { bridge, name, closed, pushes, client, held }), queue)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.closed.is_cancelled() { Err(disposed()) } else { Ok(()) }
    }

    pub(crate) fn close(&self) {
        self.closed.cancel();
        let _held = std::mem::take(&mut *lock(&self.held));
    }

    fn held(&self) -> Result<MutexGuard<'_, Held>> {
        let mut held = lock(&self.held);
        self.check_open()?;
        while let Some(event) = held.deletions.as_mut().and_then(|all| all.next().now_or_never()?) {
            if let ClientEvent::ThreadLifecycle { key, change: ThreadChange::Deleted, .. } = event {
                held.threads.remove(&key);
                held.uploads.take(&key);
                // These end by themselves, once the view has the thread's last events.
                held.subscriptions.retain(|_, one| one.topic.key() != Some(&key));
            }
        }
        Ok(held)
    }

    pub(crate) fn thread(&self, key: &str) -> Result<Thread> {
        self.held()?.threads.get(key).cloned().ok_or_else(not_open)
    }

    pub(crate) async fn open(&self, ade: &Ade, key: &str, asked: Fields) -> Result<Thread> {
        let mut opening = Opening::new(&self.name, key, asked);
        let options = if let Some(hook) = &self.bridge.hooks.open_options {
            opening.summary = ade.threads().get(key).await?;
            self.unless_closed(hook(opening)).await??
        } else {
            if let Some(model) = &opening.model {
                self.require_model(key, model, opening.provider.clone()).await?;
            }
            opening.into_options()
        };
        let thread = ade.threads().open(key, options).await?;
        self.held()?.threads.insert(key.to_owned(), thread.clone());
        Ok(thread)
    }

    pub(crate) fn upload(&self, key: &str, args: &mut Args) -> Result<()> {
        self.held()?.uploads.add(key, args)
    }

    pub(crate) fn take_uploads(&self, key: &str) -> Files {
        lock(&self.held).uploads.take(key)
    }

    pub(crate) fn release(&self, key: &str) {
        let mut held = lock(&self.held);
        held.threads.remove(key);
        held.uploads.take(key);
        let of_key = held.subscriptions.extract_if(|_, one| one.topic.key() == Some(key));
        of_key.for_each(|(_, one)| one.ended.cancel());
    }

    /// Pushes begin once `replied` is cancelled, so that the view knows the id by then.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        ade: &Ade,
        topic: Topic,
        replied: CancellationToken,
    ) -> Result<String> {
        let id = {
            let mut held = self.held()?;
            held.subscriptions_made += 1;
            format!("s{}", held.subscriptions_made)
        };
        self.subscribe_as(&id, ade, topic, replied).await.map(|()| id)
    }

    async fn subscribe_as(
        self: &Arc<Self>,
        id: &str,
        ade: &Ade,
        topic: Topic,
        replied: CancellationToken,
    ) -> Result<()> {
        let (pushes, pager) =
            topic.start(ade, id, self.hides_keys(), |key| self.thread(key)).await?;
        let mut held = self.held()?;
        if topic.key().is_some_and(|key| !held.threads.contains_key(key)) {
            return Err(not_open());
        }
        if held.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            let why = format!("this view has {MAX_SUBSCRIPTIONS} subscriptions; end some first");
            return Err(invalid(why));
        }
        let ended = self.closed.child_token();
        let forwarding = self.clone().forward(topic.clone(), pushes, replied, ended.clone());
        tokio::spawn(ended.clone().run_until_cancelled_owned(forwarding));
        held.subscriptions.insert(id.to_owned(), Subscribed { topic, ended, pager });
        Ok(())
    }

    /// Every push passes the key gate here.
    async fn forward(
        self: Arc<Self>,
        topic: Topic,
        mut pushes: BoxStream<'static, Push>,
        replied: CancellationToken,
        ended: CancellationToken,
    ) {
        replied.cancelled().await;
        while let Some(Push { key, json }) = pushes.next().await {
            if let Some(key) = key
                && !self.allows_key(&key).await.unwrap_or(false)
            {
                // A thread's pushes are of no use with one missing.
                topic.key().inspect(|key| self.release(key));
                match ended.is_cancelled() {
                    true => return,
                    false => continue,
                }
            }
            match json {
                Ok(json) => {
                    if self.pushes.send((json, ended.clone())).await.is_err() {
                        return;
                    }
                }
                Err(error) => tracing::error!(%error, "a push cannot be sent to a view"),
            }
        }
    }

    /// Uses the view's sign-ins, by their ids.
    pub(crate) fn sign_ins<T>(
        &self,
        with: impl FnOnce(&mut HashMap<String, SignIn>) -> T,
    ) -> Result<T> {
        Ok(with(&mut self.held()?.sign_ins))
    }

    pub(crate) fn unsubscribe(&self, id: &str) {
        lock(&self.held).subscriptions.remove(id).inspect(|one| one.ended.cancel());
    }

    pub(crate) fn pager(&self, key: &str, id: &str) -> Result<Pager> {
        let held = self.held()?;
        let of_key = held.subscriptions.get(id).filter(|one| one.topic.key() == Some(key));
        of_key.and_then(|one| one.pager.clone()).ok_or_else(|| {
            invalid("`subscriptionId` must come from `thread.rows.subscribe` on this thread")
        })
    }

    /// The bridge's client, once all that the view holds has been moved to it.
    pub(crate) async fn follow_client(self: &Arc<Self>) -> Result<Arc<Ade>> {
        let mut followed = self.client.lock().await;
        let ade = self.bridge.client()?;
        if followed.ptr_eq(&Arc::downgrade(&ade)) {
            return Ok(ade);
        }
        *followed = Arc::downgrade(&ade);
        let (threads, subscriptions) = {
            let mut held = self.held()?;
            held.deletions = Some(ade.events());
            held.sign_ins.clear();
            (std::mem::take(&mut held.threads), std::mem::take(&mut held.subscriptions))
        };
        subscriptions.values().for_each(|one| one.ended.cancel());
        for key in threads.into_keys() {
            if self.allows_key(&key).await?
                && let Err(error) = self.open(&ade, &key, Fields::default()).await
            {
                tracing::warn!(key, %error, "a view loses a thread that the new client cannot open");
            }
        }
        let already = CancellationToken::new();
        already.cancel();
        for (id, one) in subscriptions {
            if let Err(error) = self.subscribe_as(&id, &ade, one.topic, already.clone()).await {
                tracing::warn!(%error, "a view loses a subscription with the old client");
            }
        }
        self.check_open().map(|()| ade)
    }

    pub(crate) fn hides_keys(&self) -> bool {
        self.bridge.hooks.key.is_some()
    }

    pub(crate) async fn allows_key(&self, key: &str) -> Result<bool> {
        let access = || KeyAccess { peer: self.name.clone(), key: key.to_owned() };
        self.ask(&self.bridge.hooks.key, access).await
    }

    pub(crate) async fn require_model(
        &self,
        key: &str,
        model_id: &str,
        provider: Option<Provider>,
    ) -> Result<()> {
        let (peer, key, model_id) = (self.name.clone(), key.to_owned(), model_id.to_owned());
        let access = || ModelAccess { peer, key, model_id, provider };
        require(self.ask(&self.bridge.hooks.model, access).await?, "this model")
    }

    /// A gate that is not set allows.
    pub(crate) async fn ask<In>(
        &self,
        gate: &Hook<In, bool>,
        input: impl FnOnce() -> In,
    ) -> Result<bool> {
        let Some(gate) = gate else { return self.check_open().map(|()| true) };
        let verdict = AssertUnwindSafe(async { gate(input()).await }).catch_unwind();
        Ok(self.unless_closed(verdict).await?.unwrap_or_else(|_| {
            tracing::error!(peer = self.name, "a gate of the bridge panicked, and so refuses");
            false
        }))
    }

    /// Waits for a hook, but only for as long as the view is there.
    async fn unless_closed<T>(&self, hook: impl Future<Output = T>) -> Result<T> {
        let output = self.closed.run_until_cancelled(hook).await.ok_or_else(disposed)?;
        self.check_open().map(|()| output)
    }
}

pub(crate) fn require(allowed: bool, what: &str) -> Result<()> {
    match allowed {
        true => Ok(()),
        false => {
            Err(Error::new(ErrorCode::Unauthorized, format!("the host does not allow {what}")))
        }
    }
}

fn not_open() -> Error {
    Error::new(
        ErrorCode::ThreadNotFound,
        "this view has not opened the thread; call `threads.open`",
    )
}
