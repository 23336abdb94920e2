//! What the supervisor, the link and their users have in common.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use ade_paths::Home;
use ade_protocol::ErrorCode;
use ade_protocol::action::{Action, GetSummary};
use ade_protocol::session::SessionSummary;
use ade_runtime::{Child, Logins, Signature};
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::intake::{self, Intake};
use super::link::Peer;
use super::{AutoRestart, ClientEvent, Link, Sink, Source};
use crate::feed::Feed;
use crate::util::{boxed, lock, now};
use crate::{Error, Result, Subscription};

/// How long a call waits for a connection that is being brought back.
const RECOVERY_WAIT: Duration = Duration::from_secs(60);
/// How often a call that only reads is made again when the connection is cut under it.
const REREADS: usize = 5;
const RECENT_ERRORS: usize = 20;
/// The runtime writes its buffer out within a second, so this leaves ample room.
const RECENTLY: Duration = Duration::from_secs(60);

/// The connection, as a call finds it.
#[derive(Clone)]
pub(crate) enum Reach {
    Up(Arc<Link>),
    Recovering,
    Down(Error),
}

impl Reach {
    pub(crate) fn link(&self) -> Option<&Arc<Link>> {
        match self {
            Self::Up(link) if !link.is_closed() => Some(link),
            _ => None,
        }
    }
}

/// The host's choices about the runtime.
#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) auto_restart: AutoRestart,
    pub(crate) require_compatible_runtime: bool,
    pub(crate) logins: Logins,
}

pub(crate) struct Hub {
    pub(crate) home: Home,
    pub(crate) source: Source,
    pub(crate) peer: Mutex<Peer>,
    pub(crate) intake: Mutex<Intake>,
    /// When, in what, and why.
    pub(crate) recent_errors: Mutex<VecDeque<(String, String, String)>>,
    pub(crate) signature: OnceCell<Option<Signature>>,
    pub(crate) tokio: Handle,
    pub(super) rules: Rules,
    pub(super) child: Mutex<Option<Arc<Child>>>,
    /// Set by a completed turn, which shows that the runtime is not in a crash loop.
    pub(super) turn_completed: AtomicBool,
    /// The supervisor is to wind everything up.
    pub(super) disposing: CancellationToken,
    /// Background tasks are to stop where they stand.
    pub(super) ending: CancellationToken,
    pub(super) tasks: TaskTracker,
    pub(super) polling: tokio::sync::Mutex<()>,
    /// How the client ended, once it has.
    pub(super) outcome: watch::Sender<Option<Result<()>>>,
    is_draining: AtomicBool,
    /// When each session last had an event, those of other clients included.
    activity: Mutex<HashMap<String, Instant>>,
    reach: watch::Sender<Reach>,
    events: Mutex<Feed<ClientEvent>>,
    sink: Weak<dyn Sink>,
}

impl Hub {
    pub(crate) fn new(
        home: Home,
        source: Source,
        rules: Rules,
        sink: Weak<dyn Sink>,
        tokio: Handle,
    ) -> Self {
        Self {
            home,
            source,
            peer: Mutex::default(),
            intake: Mutex::default(),
            recent_errors: Mutex::default(),
            signature: OnceCell::new(),
            tokio,
            rules,
            child: Mutex::default(),
            turn_completed: AtomicBool::new(false),
            disposing: CancellationToken::new(),
            ending: CancellationToken::new(),
            tasks: TaskTracker::new(),
            polling: tokio::sync::Mutex::default(),
            outcome: watch::Sender::new(None),
            is_draining: AtomicBool::new(false),
            activity: Mutex::default(),
            reach: watch::Sender::new(Reach::Recovering),
            events: Mutex::default(),
            sink,
        }
    }

    /// The supervisor keeps it until the client has ended.
    pub(super) fn sink(&self) -> Option<Arc<dyn Sink>> {
        self.sink.upgrade()
    }

    pub(super) fn tell(&self, news: impl FnOnce(&dyn Sink)) {
        self.sink().inspect(|sink| news(&**sink));
    }

    pub(crate) fn owns_runtime(&self) -> bool {
        lock(&self.child).as_ref().is_some_and(|child| !child.has_exited())
    }

    /// What tells this runtime from its successors, if it has said.
    pub(crate) fn epoch(&self) -> Option<String> {
        lock(&self.intake).epoch.clone()
    }

    pub(crate) fn note_completed_turn(&self) {
        self.turn_completed.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_activity(&self, session_id: &str) {
        let (mut activity, now) = (lock(&self.activity), Instant::now());
        if let Some(last) = activity.get_mut(session_id) {
            *last = now;
            return;
        }
        if activity.len() == activity.capacity() {
            activity.retain(|_, last| now - *last < RECENTLY);
        }
        activity.insert(session_id.to_owned(), now);
    }

    /// The runtime has written out all the events that the session had before `when`.
    pub(crate) fn note_written(&self, session_id: &str, when: Instant) {
        let mut activity = lock(&self.activity);
        if activity.get(session_id).is_some_and(|last| *last < when) {
            activity.remove(session_id);
        }
    }

    /// The sessions whose newest events the runtime may not have written yet.
    pub(super) fn recently_active(&self) -> Vec<String> {
        let activity = lock(&self.activity);
        let recent = activity.iter().filter(|(_, last)| last.elapsed() < RECENTLY);
        recent.map(|(session_id, _)| session_id.clone()).collect()
    }

    /// New turns are refused from now on.
    pub(crate) fn drain(&self) {
        self.is_draining.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::SeqCst)
    }

    pub(crate) fn check_not_disposed(&self) -> Result<()> {
        if self.disposing.is_cancelled() { Err(Error::disposed()) } else { Ok(()) }
    }

    /// The connection. While it is being brought back, this waits for it.
    #[boxed]
    pub(crate) async fn link(&self) -> Result<Arc<Link>> {
        let usable = |reach: &Reach| match reach {
            Reach::Down(error) => Some(Err(error.clone())),
            reach => reach.link().cloned().map(Ok),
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
        found.unwrap_or_else(|| Err(Error::offline()))
    }

    /// The connection, if it is up at this moment.
    pub(crate) fn link_now(&self) -> Option<Arc<Link>> {
        self.reach.borrow().link().cloned()
    }

    /// The connection as it is at this moment, which the supervisor may not have noticed yet.
    pub(crate) fn reach(&self) -> Reach {
        match &*self.reach.borrow() {
            Reach::Up(link) if link.is_closed() => Reach::Recovering,
            reach => reach.clone(),
        }
    }

    /// `Down` is for good.
    pub(super) fn set_reach(&self, new: Reach) {
        self.reach.send_modify(|reach| {
            if !matches!(reach, Reach::Down(_)) {
                *reach = new;
            }
        });
        self.tell(|sink| sink.follow_link());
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
    #[boxed]
    pub(crate) async fn summary(&self, session_id: &str) -> Result<Option<SessionSummary>> {
        match self.read(Some(session_id), &GetSummary::new()).await {
            Ok(summary) => Ok(Some(summary).filter(|summary| !summary.session_id.is_empty())),
            Err(error) if error.is_absence_of(session_id) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Takes the events that came before a call's answer. Pushed ones have been taken already.
    #[boxed]
    pub(crate) async fn take_events(&self, link: &Link) {
        // The poller meets and reports the same failure.
        while !link.pushes && intake::poll_once(self, link).await.unwrap_or(false) {}
    }

    /// Runs `work` until it or the client ends.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        // Or each future that wraps it would double its size, and each would get its own task code.
        let work: BoxFuture<'static, T> = Box::pin(work);
        self.tasks.spawn_on(self.ending.clone().run_until_cancelled_owned(work), &self.tokio)
    }

    /// Runs `work` to its end even if the caller stops waiting for it.
    pub(crate) async fn uninterrupted<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.spawn(work).await.map_err(Error::task)?.ok_or_else(Error::disposed)?
    }

    pub(crate) fn subscribe(&self) -> Subscription<ClientEvent> {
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
        recent.push_back((now(), scope.into(), error.to_string()));
    }

    /// Ends every call, turn and stream, and sets the supervisor to wind up.
    pub(crate) fn close(&self, error: &Error) {
        self.drain();
        self.reach.send_replace(Reach::Down(error.clone()));
        self.tell(|sink| sink.close(error));
        lock(&self.events).end();
        self.disposing.cancel();
    }

    /// Ends the client at once, from any thread, with or without a tokio runtime.
    pub(crate) fn abandon(&self) {
        self.ending.cancel();
        self.close(&Error::disposed());
        self.tell(|sink| sink.release());
        if let Some(child) = lock(&self.child).take() {
            child.signal_stop();
        }
        self.outcome.send_modify(|outcome| {
            outcome.get_or_insert(Ok(()));
        });
    }

    /// Waits for the client to end.
    pub(crate) async fn outcome(&self) -> Result<()> {
        let mut outcome = self.outcome.subscribe();
        let ended = outcome.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        ended.unwrap_or(Ok(()))
    }
}
