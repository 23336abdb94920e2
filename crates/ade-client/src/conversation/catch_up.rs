//! Brings a thread up to date from its transcript: when it is opened, when the runtime's buffer no
//! longer has what was missed, and when the runtime has restarted.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ade_protocol::{Cursor, Envelope, ErrorCode};

use super::state::{Due, State, unfinished};
use super::{Conversation, Reader};
use crate::client::Link;
use crate::feed::{MAX_BACKLOG_EVENTS, gap};
use crate::{Error, OpenOptions, Origin, Result};

/// How often catching up may be cut off or overtaken before the caller is told.
const ROUNDS: usize = 20;
/// Reconnects slow down, so after a few rounds the caller is told once it has waited this long.
const PATIENCE: Duration = Duration::from_secs(60);
const SURE_ROUNDS: usize = 4;
/// The pauses before each new try at catching up, while live events are held.
const RETRY_SECONDS: [u64; 6] = [1, 2, 4, 8, 16, 32];

/// Why events may be missing. A later case includes the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lapse {
    /// Turns go on, but some of their events were not delivered.
    Gap,
    /// The runtime is a new one. It runs no old turn and has no header values.
    Restart,
    /// The thread was not open, so nobody waits for the events.
    Closed,
}

pub(super) struct Behind {
    lapse: Lapse,
    /// Live events, which wait for the stored ones before them.
    held: Vec<Envelope>,
    /// Set when more was missed after reading began.
    is_overtaken: bool,
}

impl Behind {
    pub(super) fn hold(&mut self, envelope: Envelope) {
        if self.held.len() >= MAX_BACKLOG_EVENTS {
            self.held.clear();
            self.is_overtaken = true;
        }
        self.held.push(envelope);
    }
}

impl State {
    pub(super) fn fall_behind(&mut self, lapse: Lapse) {
        let lapse = self.behind.as_ref().map_or(lapse, |behind| behind.lapse.max(lapse));
        self.behind = Some(Behind { lapse, held: Vec::new(), is_overtaken: true });
    }

    /// Takes stored events. `false` once they have reached the held ones, which are not shortened.
    fn take_stored(&mut self, page: Vec<Envelope>, delivers: bool) -> bool {
        let Some(behind) = self.behind.as_ref().filter(|behind| !behind.is_overtaken) else {
            return false;
        };
        let first_held = behind.held.iter().find_map(Envelope::cursor);
        for envelope in page {
            let at = envelope.cursor();
            if at.zip(first_held).is_some_and(|(at, held)| at.covers(held)) {
                return false;
            }
            if delivers && at.is_none_or(|at| !self.delivered.covers(at)) {
                self.deliver(envelope);
                continue;
            }
            self.usage.push(&envelope);
            if !delivers {
                self.inherit_queue(envelope.event());
            }
        }
        true
    }

    /// Lets the held events go, unless more has been missed in the meantime.
    fn release(&mut self, was_running: bool) -> bool {
        let Some(behind) = self.behind.take_if(|behind| !behind.is_overtaken) else { return false };
        if behind.lapse > Lapse::Gap && !was_running {
            self.gate.abandon_shown();
            self.lose_queue();
            self.outbox.keep_only(self.queue.messages());
            self.end_abandoned(unfinished);
        }
        self.due.push(Due::SaveUsage);
        if self.whole_usage.is_none() && !self.delivered.covers(self.usage.position()) {
            self.delivered = self.usage.position();
        }
        self.caught_up = self.delivered;
        self.check_budget(None);
        behind.held.into_iter().for_each(|envelope| self.receive(envelope));
        true
    }
}

impl Conversation {
    /// Holds live events from now on, until somebody has caught up.
    pub(crate) fn fall_behind(self: &Arc<Self>, lapse: Lapse) {
        self.change(|state| {
            if lapse == Lapse::Restart && state.gate.is_busy() {
                let message = "the runtime has restarted, and the turn ended with the old one";
                state.lose_runtime(&Error::new(ErrorCode::TransportClosed, message));
            }
            state.fall_behind(lapse);
        });
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.state().behind.is_some()
    }

    /// The connection, once the thread is bound to its session and has missed nothing.
    pub(crate) async fn ready(self: &Arc<Self>) -> Result<Arc<Link>> {
        self.check_open()?;
        let link = self.shared.link().await?;
        if !self.is_behind() {
            return Ok(link);
        }
        self.catch_up_in_task().await?;
        self.shared.link().await
    }

    /// Waits until `look` finds something in a state that has missed nothing.
    pub(super) async fn in_step<T>(
        self: &Arc<Self>,
        mut look: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        loop {
            let found = self.until(|state| match state.behind {
                Some(_) => Some(None),
                None => look(state).map(Some),
            });
            match found.await? {
                Some(found) => return Ok(found),
                None => drop(self.ready().await?),
            }
        }
    }

    /// Boxed, since catching up makes calls that wait for [`ready`](Self::ready) in their turn.
    fn catch_up_in_task(self: &Arc<Self>) -> futures_util::future::BoxFuture<'_, Result<Origin>> {
        let this = self.clone();
        Box::pin(self.shared.uninterrupted(async move {
            let _key = this.shared.registry.lock(&this.key).await;
            let options = this.state().may_recreate.then(OpenOptions::new);
            this.catch_up(options.as_ref()).await
        }))
    }

    /// For when there is no caller. A thread that cannot catch up must not keep a turn waiting.
    pub(crate) async fn catch_up_or_report(self: &Arc<Self>) {
        if let Err(error) = self.ready().await {
            self.shared.report("rebind", &error);
            if !error.is_cut() {
                self.change(|state| state.fail_turns(&error));
            }
        }
    }

    /// Tries again where catching up has failed, since a thread's subscribers may make no call.
    pub(super) async fn tend(self: Arc<Self>) {
        for pause in RETRY_SECONDS {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            if !self.is_behind() || self.check_open().is_err() {
                break;
            }
            if let Err(error) = self.ready().await {
                self.shared.report("rebind", &error);
            }
        }
        self.is_tended.store(false, Ordering::Release);
    }

    /// The caller holds the key's lock. With `options`, a lost session is created again.
    pub(crate) async fn catch_up(
        self: &Arc<Self>,
        options: Option<&OpenOptions>,
    ) -> Result<Origin> {
        let (mut origin, began) = (Origin::Resumed, Instant::now());
        for _ in (0..ROUNDS).take_while(|&n| n < SURE_ROUNDS || began.elapsed() < PATIENCE) {
            self.check_open()?;
            self.shared.link().await?;
            let Some(lapse) = self.begin_round() else { return Ok(origin) };
            match self.round(lapse, options, &mut origin).await {
                Err(error) if !error.is_cut() => return Err(error),
                Ok(true) => {
                    self.attend_pending();
                    return Ok(origin);
                }
                _ => {}
            }
        }
        Err(Error::still_restarting())
    }

    fn begin_round(&self) -> Option<Lapse> {
        let mut state = self.state();
        // If the transcript could not be read at the opening, what it holds is still the past.
        let is_unread = state.whole_usage.is_some() && state.delivered == Cursor::START;
        let behind = state.behind.as_mut()?;
        behind.is_overtaken = false;
        if is_unread {
            behind.lapse = Lapse::Closed;
        }
        let lapse = behind.lapse;
        if let Some(whole) = state.whole_usage.take() {
            state.usage = whole;
        }
        Some(lapse)
    }

    async fn round(
        self: &Arc<Self>,
        lapse: Lapse,
        options: Option<&OpenOptions>,
        origin: &mut Origin,
    ) -> Result<bool> {
        let is_running = self.bind(lapse, options, origin).await?.is_running();
        let after = {
            let state = self.state();
            // A turn that began before the thread was opened is followed from its start, and the
            // ledger has only the ids of queued messages.
            let has_queue = !state.queue.messages().is_empty();
            let needs_past = lapse == Lapse::Closed && (is_running || has_queue);
            if needs_past { state.delivered } else { state.usage.position() }
        };
        let delivers = lapse != Lapse::Closed || is_running;
        if let Err(error) = self.read_missed(after, delivers, lapse == Lapse::Closed).await {
            if error.is_cut() {
                return Err(error);
            }
            self.shared.report("getEventHistory", &error);
            self.change(|state| {
                state.whole_usage = Some(state.usage.clone());
                state.announce(gap(None));
            });
        }
        Ok(self.change(|state| state.release(is_running)))
    }

    async fn read_missed(
        self: &Arc<Self>,
        after: Cursor,
        delivers: bool,
        is_past: bool,
    ) -> Result<()> {
        let mut reader = Reader::open(&self.shared, &self.session_id(), after).await?;
        while let Some(mut page) = reader.next_page().await? {
            page.retain(|envelope| !reader.has_seen(envelope));
            let goes_on = self.change(|state| {
                let goes_on = state.take_stored(page, delivers);
                if is_past {
                    state.due.clear();
                    state.is_over_budget = false;
                }
                goes_on
            });
            if !goes_on {
                break;
            }
        }
        Ok(())
    }
}
