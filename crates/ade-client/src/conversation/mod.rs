//! One open thread's state, kept in step with the runtime's events.
//!
//! Events change the state inline, under a lock that is never held across a wait or a callback.

mod binding;
mod catch_up;
mod confinement;
mod create;
mod draft;
mod failure;
mod gate;
mod guards;
mod history;
mod interrupt;
mod messages;
mod outbox;
mod queue;
mod requests;
mod servers;
mod settings;
mod slot;
mod state;
mod title;
#[cfg(feature = "tools")]
mod tools;
mod watchdog;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ade_protocol::action::Action;
use ade_protocol::transcript::{QueueFold, UsageFold};
use ade_protocol::{Cursor, Envelope};
use ade_store::{LedgerEntry, Record};
use tokio::sync::Notify;

pub(crate) use self::catch_up::Lapse;
use self::gate::{Hold, TurnNumber};
pub(crate) use self::history::Reader;
pub(crate) use self::interrupt::Target;
pub(crate) use self::messages::Begun;
pub(crate) use self::outbox::command_metadata;
pub(crate) use self::requests::Handler;
pub(crate) use self::servers::TOOL_SERVER;
pub(crate) use self::slot::{Placed, Slot};
use self::state::{Due, State};
#[cfg(feature = "tools")]
pub(crate) use self::tools::ToolServers;
use crate::client::Shared;
use crate::util::lock;
use crate::{Error, Result};

const SAVE_SPACING: Duration = Duration::from_millis(20);

pub(crate) struct Conversation {
    pub(crate) shared: Arc<Shared>,
    key: String,
    state: Mutex<State>,
    changed: Notify,
    /// What the ledger holds. Its lock keeps saves in order.
    saved: tokio::sync::Mutex<Option<LedgerEntry>>,
    /// How many saves were asked for that the task at work has not ticked off.
    saves_due: AtomicUsize,
    /// Whether a task sees to it that held events do not wait for the next call.
    is_tended: AtomicBool,
    /// Held from reading or writing the stored record until the state has it too.
    recording: tokio::sync::Mutex<()>,
    /// Keeps two answers to one request from both passing the check that it is open.
    answering: tokio::sync::Mutex<()>,
    /// The queue as the whole transcript shows it, up to a position.
    stored_queue: tokio::sync::Mutex<(Cursor, QueueFold)>,
    /// The first sequence of the last page read, and where in the transcript to find older ones.
    page_hint: Mutex<Option<(u64, u64)>>,
}

impl Conversation {
    fn new(shared: &Arc<Shared>, key: &str, record: Record, usage: UsageFold) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            key: key.to_owned(),
            state: Mutex::new(State::new(record, usage)),
            changed: Notify::new(),
            saved: tokio::sync::Mutex::default(),
            saves_due: AtomicUsize::new(0),
            is_tended: AtomicBool::new(false),
            recording: tokio::sync::Mutex::default(),
            answering: tokio::sync::Mutex::default(),
            stored_queue: tokio::sync::Mutex::new((Cursor::START, QueueFold::default())),
            page_hint: Mutex::default(),
        })
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    /// The state, for reading. A change that others may be waiting for goes through `change`.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(crate) fn session_id(&self) -> String {
        self.state().record.session_id.clone()
    }

    /// Changes the state, wakes those who wait on it, and starts the work that has become due.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        let due = std::mem::take(&mut state.due);
        let needs_watching =
            state.gate.is_busy() && !std::mem::replace(&mut state.is_watched, true);
        drop(state);
        self.changed.notify_waiters();
        if needs_watching {
            self.shared.spawn(self.clone().watch());
        }
        due.into_iter().for_each(|due| self.start(due));
        result
    }

    fn start(self: &Arc<Self>, due: Due) {
        match due {
            Due::SaveUsage => self.save_usage_soon(),
            Due::NoteCompletion => self.shared.turn_completed.store(true, Ordering::Relaxed),
            Due::CancelTools => self.cancel_tools(),
            Due::StopSpending => self.stop_spending(),
            Due::Requeue => self.requeue(),
            Due::Attend(request) => self.attend(*request),
        }
    }

    /// Starts work that has no caller, and reports its failure.
    fn in_background<F>(self: &Arc<Self>, scope: &'static str, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (work, shared) = (Box::pin(work(self.clone())), self.shared.clone());
        self.shared.spawn(async move { work.await.unwrap_or_else(|e| shared.report(scope, &e)) });
    }

    /// Waits until `look` finds something in the state, or the thread is closed.
    async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state();
                if let Some(error) = &state.closed {
                    return Err(error.clone());
                }
                if let Some(found) = look(&mut state) {
                    return Ok(found);
                }
            }
            changed.await;
        }
    }

    /// Waits until the turn, if there is one, has ended.
    async fn ended(&self, turn: Option<TurnNumber>) -> Result<()> {
        self.until(|state| turn.is_none_or(|turn| !state.gate.is_open(turn)).then_some(())).await
    }

    pub(crate) fn receive(self: &Arc<Self>, envelope: Envelope) {
        let is_held = self.change(|state| {
            state.receive(envelope);
            state.behind.is_some()
        });
        if is_held && !self.is_tended.swap(true, Ordering::AcqRel) {
            self.shared.spawn(self.clone().tend());
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.state().gate.is_busy()
    }

    /// Waits until no turn runs or is about to.
    pub(crate) async fn idle(&self) {
        // A closed thread is idle too.
        self.until(|state| state.gate.is_at_rest().then_some(())).await.unwrap_or(());
    }

    pub(crate) fn lose_runtime(self: &Arc<Self>, why: &Error) {
        self.change(|state| state.lose_runtime(why));
    }

    /// Ends the thread's turns and streams. Later calls fail with `why`.
    pub(crate) fn close(self: &Arc<Self>, why: &Error) {
        // A handler may own a handle, whose drop must not run under the lock.
        let _handler = self.change(|state| {
            let why = state.closed.get_or_insert_with(|| why.clone()).clone();
            state.fail_turns(&why);
            state.due.clear();
            state.feed.end();
            state.requests.handler.take()
        });
        self.stop_serving_tools();
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.state().closed.clone().map_or(Ok(()), Err)
    }

    /// Calls an action on the thread's session.
    pub(crate) async fn call<A: Action>(self: &Arc<Self>, action: &A) -> Result<A::Output> {
        let link = self.ready().await?;
        let session_id = self.session_id();
        link.call(Some(&session_id), action).await.map_err(|error| self.explain(error))
    }

    /// The same for an action that not every runtime has.
    pub(crate) async fn call_listed<A: Action>(self: &Arc<Self>, action: &A) -> Result<A::Output> {
        self.ready().await?.require::<A>()?;
        self.call(action).await
    }

    /// The same for an action that changes nothing, and so outlives a cut connection.
    pub(crate) async fn read<A: Action>(self: &Arc<Self>, action: &A) -> Result<A::Output> {
        self.ready().await?;
        let session_id = self.session_id();
        self.shared.read(Some(&session_id), action).await.map_err(|error| self.explain(error))
    }

    /// Notices that the runtime has lost the session, so that the next call deals with it.
    fn explain(self: &Arc<Self>, error: Error) -> Error {
        if !error.is_absence_of(&self.session_id()) {
            return error;
        }
        self.fall_behind(Lapse::Gap);
        Error::lost_session(&self.key).caused_by(error)
    }

    /// Saves at once, and then leaves a pause, so that a replay of many turns is a few writes.
    fn save_usage_soon(self: &Arc<Self>) {
        if self.saves_due.fetch_add(1, Ordering::AcqRel) > 0 {
            return;
        }
        self.in_background("usage", async |this| {
            loop {
                let due = this.saves_due.load(Ordering::Acquire);
                this.save_usage().await.unwrap_or_else(|error| this.shared.report("usage", &error));
                tokio::time::sleep(SAVE_SPACING).await;
                if this.saves_due.fetch_sub(due, Ordering::AcqRel) == due {
                    return Ok(());
                }
            }
        });
    }

    /// Writes what the thread has spent, and what waits, to the ledger, unless it is there already.
    pub(crate) async fn save_usage(&self) -> Result<()> {
        let mut saved = self.saved.lock().await;
        let entry = {
            let state = self.state();
            let usage = state.whole_usage.as_ref().unwrap_or(&state.usage);
            let mut entry = LedgerEntry::new(&state.record.session_id, usage.clone());
            entry.queued = state.queued_ids();
            let is_deleted = state.closed.as_ref().is_some_and(Error::is_no_thread);
            if is_deleted || saved.as_ref() == Some(&entry) {
                return Ok(());
            }
            entry
        };
        let (key, written) = (self.key.clone(), entry.clone());
        // The ledger has one lock, and each save that waited for it there would take a thread.
        let _turn = self.shared.ledger_turn.lock().await;
        self.shared.store(move |store| store.save_usage(&key, &entry)).await?;
        *saved = Some(written);
        Ok(())
    }

    /// Closes the thread as deleted, and waits until it can write nothing more.
    pub(crate) async fn retire(self: &Arc<Self>) {
        self.close(&Error::no_thread(&self.key));
        self.shared.registry.remove(self);
        drop(self.saved.lock().await);
    }

    /// Changes the thread's record, in the store first.
    async fn amend(
        self: &Arc<Self>,
        change: impl Fn(&mut Record) + Clone + Send + 'static,
    ) -> Result<()> {
        let (key, stored_change) = (self.key.clone(), change.clone());
        let _turn = self.recording.lock().await;
        let stored = self.shared.store(move |store| store.update(&key, stored_change)).await?;
        stored.ok_or_else(|| Error::no_thread(&self.key))?;
        self.change(|state| change(&mut state.record));
        Ok(())
    }

    #[cfg(not(feature = "tools"))]
    fn cancel_tools(&self) {}

    #[cfg(not(feature = "tools"))]
    fn stop_serving_tools(&self) {}
}

/// Keeps other calls from going out until it is dropped.
struct Held(Arc<Conversation>, Hold);

impl Held {
    fn new(conversation: &Arc<Conversation>, state: &mut State, hold: Hold) -> Self {
        *state.gate.hold(hold) += 1;
        Self(conversation.clone(), hold)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.change(|state| *state.gate.hold(self.1) -= 1);
    }
}
