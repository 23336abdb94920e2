//! What the handles and the background tasks of one client have in common.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ade_paths::Home;
use ade_protocol::ErrorCode;
use ade_protocol::action::{Action, GetSummary};
use ade_protocol::session::SessionSummary;
use ade_runtime::{Child, Signature};
use ade_store::Store;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::builder::Settings;
use super::doctor::RecentError;
use super::intake::Intake;
use super::link::Peer;
use super::source::Source;
use super::usage_limits::UsageLimits;
use super::{Ade, ClientEvent, Keeper, Link};
use crate::catalog::CatalogCache;
use crate::feed::Feed;
use crate::threads::Registry;
use crate::util::{blocking, lock, now};
use crate::{Error, Result, Subscription};

/// How long a call waits for a connection that is being brought back.
const RECOVERY_WAIT: Duration = Duration::from_secs(60);
/// How often a call that only reads is made again when the connection is cut under it.
const REREADS: usize = 5;
const RECENT_ERRORS: usize = 20;

/// The connection, as a call finds it.
#[derive(Clone)]
pub(super) enum Reach {
    Up(Arc<Link>),
    Recovering,
    Down(Error),
}

pub(crate) struct Shared {
    pub(crate) home: Home,
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
    pub(crate) catalog: CatalogCache,
    #[cfg(feature = "tools")]
    pub(crate) tool_servers: crate::conversation::ToolServers,
    /// Set by a completed turn, which shows that the runtime is not in a crash loop.
    pub(crate) turn_completed: AtomicBool,
    pub(crate) ledger_turn: tokio::sync::Mutex<()>,
    /// New turns are refused.
    pub(crate) draining: CancellationToken,
    /// The supervisor is to wind everything up.
    pub(super) disposing: CancellationToken,
    /// Background tasks are to stop where they stand.
    pub(super) ending: CancellationToken,
    pub(super) tasks: TaskTracker,
    pub(super) source: Source,
    pub(super) child: Mutex<Option<Arc<Child>>>,
    pub(super) peer: Mutex<Peer>,
    pub(super) intake: Mutex<Intake>,
    pub(super) polling: tokio::sync::Mutex<()>,
    pub(super) usage_limits: UsageLimits,
    pub(super) recent_errors: Mutex<VecDeque<RecentError>>,
    pub(super) signature: OnceCell<Option<Signature>>,
    /// How the client ended, once it has.
    pub(super) outcome: watch::Sender<Option<Result<()>>>,
    pub(super) tokio: Handle,
    reach: watch::Sender<Reach>,
    events: Mutex<Feed<ClientEvent>>,
    store: Arc<Store>,
    keeper: Weak<Keeper>,
}

impl Shared {
    pub(super) fn new(
        home: Home,
        store: Store,
        source: Source,
        settings: Settings,
        keeper: Weak<Keeper>,
        tokio: Handle,
    ) -> Self {
        Self {
            home,
            settings,
            registry: Registry::default(),
            catalog: CatalogCache::default(),
            #[cfg(feature = "tools")]
            tool_servers: Default::default(),
            turn_completed: AtomicBool::new(false),
            ledger_turn: tokio::sync::Mutex::default(),
            draining: CancellationToken::new(),
            disposing: CancellationToken::new(),
            ending: CancellationToken::new(),
            tasks: TaskTracker::new(),
            source,
            child: Mutex::default(),
            peer: Mutex::default(),
            intake: Mutex::default(),
            polling: tokio::sync::Mutex::default(),
            usage_limits: UsageLimits::default(),
            recent_errors: Mutex::default(),
            signature: OnceCell::new(),
            outcome: watch::Sender::new(None),
            tokio,
            reach: watch::Sender::new(Reach::Recovering),
            events: Mutex::default(),
            store: Arc::new(store),
            keeper,
        }
    }

    /// A handle to give to a callback, unless the last one has gone.
    pub(crate) fn handle(&self) -> Option<Ade> {
        self.keeper.upgrade().map(Ade)
    }

    pub(crate) fn check_not_disposed(&self) -> Result<()> {
        if self.disposing.is_cancelled() { Err(Error::disposed()) } else { Ok(()) }
    }

    /// The connection. While it is being brought back, this waits for it.
    pub(crate) async fn link(&self) -> Result<Arc<Link>> {
        let usable = |reach: &Reach| match reach {
            Reach::Up(link) if !link.is_closed() => Some(Ok(link.clone())),
            Reach::Down(error) => Some(Err(error.clone())),
            _ => None,
        };
        if let Some(at_once) = usable(&self.reach.borrow()) {
            return at_once;
        }
        let (mut reach, mut found) = (self.reach.subscribe(), None);
        let settled = reach.wait_for(|reach| {
            found = usable(reach);
            found.is_some()
        });
        let _ = tokio::time::timeout(RECOVERY_WAIT, settled).await.map(drop);
        found.unwrap_or_else(|| Err(Error::still_restarting()))
    }

    /// The connection, if it is up at this moment.
    pub(crate) fn link_now(&self) -> Option<Arc<Link>> {
        match &*self.reach.borrow() {
            Reach::Up(link) if !link.is_closed() => Some(link.clone()),
            _ => None,
        }
    }

    /// `Down` is for good.
    pub(super) fn set_reach(&self, new: Reach) {
        self.reach.send_modify(|reach| {
            if !matches!(reach, Reach::Down(_)) {
                *reach = new;
            }
        });
    }

    /// Makes a call that changes nothing, and so can be made again on the next connection.
    pub(crate) async fn read<A: Action>(
        &self,
        session_id: Option<&str>,
        action: &A,
    ) -> Result<A::Output> {
        let mut rereads = 0..REREADS;
        loop {
            match self.link().await?.call(session_id, action).await {
                Err(error) if error.is_cut() && rereads.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// A session's summary, or `None` if the runtime has no such session.
    pub(crate) async fn summary(&self, session_id: &str) -> Result<Option<SessionSummary>> {
        match self.read(Some(session_id), &GetSummary::new()).await {
            Ok(summary) => Ok(Some(summary).filter(|summary| !summary.session_id.is_empty())),
            Err(error) if error.is_absence_of(session_id) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, ade_store::Error> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        blocking(move || work(&store).map_err(Error::store)).await
    }

    /// Runs `work` until it or the client ends.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        // Each future that wraps another would otherwise double its size.
        let work = Box::pin(work);
        self.tasks.spawn_on(self.ending.clone().run_until_cancelled_owned(work), &self.tokio)
    }

    /// Runs `work` to its end even if the caller stops waiting for it.
    pub(crate) async fn uninterrupted<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.spawn(work).await.map_err(Error::task)?.ok_or_else(Error::disposed)?
    }

    pub(super) fn subscribe(&self) -> Subscription<ClientEvent> {
        lock(&self.events).subscribe(|_| true)
    }

    pub(crate) fn emit(&self, event: ClientEvent) {
        lock(&self.events).publish(&event);
    }

    /// Logs a failure that has no caller to go to, and keeps it for the doctor.
    pub(crate) fn report(&self, scope: &str, error: &Error) {
        if error.code() == ErrorCode::Disposed {
            return;
        }
        tracing::warn!(scope, code = %error.code(), error = ?error.to_string());
        let mut recent = lock(&self.recent_errors);
        if recent.len() == RECENT_ERRORS {
            recent.pop_front();
        }
        recent.push_back(RecentError {
            at: now(),
            scope: scope.into(),
            message: error.to_string(),
        });
    }

    /// Ends every call, turn and stream, and sets the supervisor to wind up.
    pub(super) fn close(&self, error: &Error) {
        self.draining.cancel();
        self.reach.send_replace(Reach::Down(error.clone()));
        self.registry.close(error);
        lock(&self.events).end();
        self.disposing.cancel();
    }

    /// Ends the client at once, from any thread, with or without a tokio runtime.
    pub(super) fn abandon(&self) {
        self.ending.cancel();
        self.close(&Error::disposed());
        self.release();
        if let Some(child) = lock(&self.child).take() {
            child.signal_stop();
        }
        self.outcome.send_modify(|outcome| {
            outcome.get_or_insert(Ok(()));
        });
    }

    /// Lets go of the threads, which point back here, and of the tool servers' ports.
    pub(super) fn release(&self) {
        self.registry.forget_all();
        #[cfg(feature = "tools")]
        self.tool_servers.stop();
    }

    /// Waits for the client to end.
    pub(super) async fn outcome(&self) -> Result<()> {
        let mut outcome = self.outcome.subscribe();
        let ended = outcome.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        ended.unwrap_or(Ok(()))
    }
}
