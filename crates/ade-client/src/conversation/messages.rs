//! Sends a message at a moment when the runtime will not lose it.

use std::sync::Arc;
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::action::{Action, RerunLastTurn, SendMessage, Steer};
use ade_protocol::outcome::{Rollback, SteerReceipt, Verdict};
use futures_util::TryFutureExt;
use tokio::time::timeout;

use super::gate::{Claim, Hold, Moment, TurnNumber};
use super::state::State;
use super::{Conversation, Held, Lapse, Placed, Slot};
use crate::{Error, ErrorKind, Result, Subscription};

/// The longest that a message waits for its moment.
const SETTLE_LIMIT: Duration = Duration::from_secs(60);
/// How long a message whose call was cut off gets to show that it arrived.
const ECHO_WAIT: Duration = Duration::from_secs(2);

/// A turn, with its events from the first.
pub(crate) struct Begun {
    pub(crate) slot: Arc<Slot>,
    pub(crate) events: Subscription<Placed>,
    /// How much of its text came before `events`.
    pub(crate) text_before: usize,
}

impl Begun {
    fn of(slot: Arc<Slot>) -> Self {
        let (events, text_before) = slot.subscribe();
        Self { slot, events, text_before }
    }
}

/// Where a steer is expected to land.
enum Aim {
    NewTurn(Arc<Slot>),
    Running(TurnNumber),
}

impl Conversation {
    pub(crate) async fn send(self: &Arc<Self>, mut send: SendMessage) -> Result<Begun> {
        let claim = self.state().outbox.mark(&send.text, &mut send.metadata);
        let title = self.title_after(send.display_text.as_ref().unwrap_or(&send.text));
        Ok(self.begin(claim, send, title).await?.0)
    }

    pub(crate) async fn rerun(self: &Arc<Self>, rerun: RerunLastTurn) -> Result<(Begun, Rollback)> {
        let (begun, rollback) = self.begin(Claim::Rerun, rerun, None).await?;
        let rollback = rollback.flatten().ok_or_else(|| {
            let message = "the runtime did not say what it rolled back; read the history again";
            Error::new(ErrorCode::ProtocolError, message)
        })?;
        Ok((begun, rollback))
    }

    /// Calls an action that begins a turn. Its answer is missing if only events show that it did.
    async fn begin<A>(
        self: &Arc<Self>,
        claim: Claim,
        action: A,
        title: Option<String>,
    ) -> Result<(Begun, Option<A::Output>)>
    where
        A: Action<Output: Send> + 'static,
    {
        let (begun, held) = self
            .admit(|state| match state.gate.moment_for_message() {
                Moment::Idle => {
                    let turn = state.gate.claim(claim.clone());
                    Some(Ok(Begun::of(state.slot(turn))))
                }
                Moment::Starting | Moment::Running(_) => Some(Err(Error::turn_in_flight())),
                Moment::Unsettled => None,
            })
            .await?;
        let (this, slot) = (self.clone(), begun.slot.clone());
        let written = async move {
            let _held = held;
            match this.prepare(title).and_then(|()| this.write(&action)).await {
                Ok(answer) => Ok(Some(answer)),
                Err(error) => this.settle_failure(&slot, error).await.map(|()| None),
            }
        };
        let answer = self.shared.uninterrupted(written).await?;
        match begun.slot.ended.is_cancelled().then(|| begun.slot.outcome()) {
            Some(Err(refusal)) if refusal.code() == ErrorCode::TurnInFlight => Err(refusal),
            _ => Ok((begun, answer)),
        }
    }

    pub(crate) async fn steer(self: &Arc<Self>, mut steer: Steer) -> Result<SteerReceipt> {
        let claim = self.state().outbox.mark(&steer.text, &mut steer.metadata);
        loop {
            let (aim, held) = self
                .admit(|state| match state.gate.moment_for_message() {
                    Moment::Idle => {
                        let turn = state.gate.claim(claim.clone());
                        Some(Ok(Aim::NewTurn(state.slot(turn))))
                    }
                    Moment::Running(turn) => Some(Ok(Aim::Running(turn))),
                    Moment::Starting | Moment::Unsettled => None,
                })
                .await?;
            match (self.offer_steer(steer.clone(), claim.clone(), &aim, held).await, aim) {
                // Codex has ended the turn, and the `done` is on its way.
                (Err(late), Aim::Running(turn)) if late.to_string().contains("no active turn") => {
                    timeout(SETTLE_LIMIT, self.ended(Some(turn))).await.map_err(|_| late)??;
                }
                (answer, _) => return answer,
            }
        }
    }

    async fn offer_steer(
        self: &Arc<Self>,
        steer: Steer,
        claim: Claim,
        aim: &Aim,
        held: Held,
    ) -> Result<SteerReceipt> {
        let slot = match aim {
            Aim::NewTurn(slot) => Some(slot.clone()),
            Aim::Running(_) => None,
        };
        let shown = steer.display_text.as_ref().unwrap_or(&steer.text);
        let (this, title) = (self.clone(), slot.as_ref().and_then(|_| self.title_after(shown)));
        let written = async move {
            let _held = held;
            let write = |()| this.write_steer(&steer, claim, slot.is_some());
            let answer = this.prepare(title).and_then(write).await;
            if let Ok(SteerReceipt { queued: true, steer_id, .. }) = &answer {
                this.change(|state| state.note_queued(steer_id));
            }
            match (slot, &answer) {
                (Some(slot), Err(error)) => this.withdraw(&slot, error),
                (Some(slot), Ok(receipt)) if receipt.queued || receipt.reason.is_some() => {
                    this.withdraw(&slot, &Error::turn_in_flight());
                }
                _ => {}
            }
            answer
        };
        let receipt = self.shared.uninterrupted(written).await?;
        match receipt.reason.as_deref() {
            None => Ok(receipt),
            Some("queue_full") => {
                let message = "the thread's queue is full, so the message was not taken; wait for \
                               the turn to end, or cancel a queued message";
                Err(Error::refused(message).of_kind(ErrorKind::QueueFull))
            }
            Some(reason) => Err(Error::refused(format!("the runtime refused the steer: {reason}"))),
        }
    }

    /// Sends again the queued messages that the runtime has dropped, after the turn that took their
    /// place. The runtime takes that turn for ended, and would begin a second one beside it.
    pub(super) fn requeue(self: &Arc<Self>) {
        tracing::info!(key = self.key, "the runtime dropped a queued message; sending it again");
        // The event that showed the drop has taken the hold.
        let held = Held(self.clone(), Hold::Requeue);
        let paused = Held::new(self, &mut self.state(), Hold::Pause);
        let usurper = self.state().gate.current_turn();
        self.in_background("requeue", async move |this| {
            let _held = held;
            this.ended(usurper).await?;
            drop(paused);
            let displaced = this.state().outbox.displaced.take();
            for dropped in displaced.unwrap_or_default() {
                let answer = match this.steer(dropped.clone()).await {
                    // After a cut with no echo, it has not arrived.
                    Err(cut) if cut.is_cut() => this.steer(dropped).await,
                    answer => answer,
                };
                if let Err(error) = answer {
                    this.shared.report("requeue", &error);
                }
            }
            Ok(())
        });
    }

    /// The echo of a steer stands in for an answer that was cut off. On an idle thread it serves at
    /// once, since some providers answer only when the turn has ended.
    async fn write_steer(
        self: &Arc<Self>,
        steer: &Steer,
        claim: Claim,
        is_idle: bool,
    ) -> Result<SteerReceipt> {
        let mut echo = self.state().outbox.expect_echo(claim);
        let answer = tokio::select! {
            biased;
            answer = self.write(steer) => answer,
            Ok(receipt) = &mut echo, if is_idle => return Ok(receipt),
        };
        match answer {
            Err(cut) if cut.is_cut() && self.ready().await.is_ok() => {
                timeout(ECHO_WAIT, echo).await.ok().and_then(Result::ok).ok_or(cut)
            }
            answer => answer,
        }
    }

    /// Calls an action that has the runtime begin a turn by itself, or refuses in its answer.
    pub(crate) async fn begin_by<A>(self: &Arc<Self>, action: &A) -> Result<Verdict>
    where
        A: Action<Output = Verdict>,
    {
        self.check_may_spend().await?;
        Error::from_verdict(A::NAME, self.call_listed(action).await?)
    }

    /// Refuses a new turn while the client shuts down, the budget does not allow one, or the
    /// provider cannot be confined.
    pub(crate) async fn check_may_spend(self: &Arc<Self>) -> Result<()> {
        let must_recount = {
            let state = self.state();
            state.record.budget.is_some() && state.whole_usage.is_some()
        };
        if must_recount {
            self.fall_behind(Lapse::Gap);
        }
        self.ready().await?;
        self.check_confined().await?;
        self.refusal(&self.state()).map_or(Ok(()), Err)
    }

    fn refusal(&self, state: &State) -> Option<Error> {
        if self.shared.draining.is_cancelled() {
            let message = "the client is shutting down, so the message was not sent";
            return Some(Error::new(ErrorCode::Disposed, message));
        }
        state.shortfall().or_else(|| state.budget_refusal())
    }

    /// Waits until `decide` lets a message go or refuses it.
    async fn admit<T>(
        self: &Arc<Self>,
        mut decide: impl FnMut(&mut State) -> Option<Result<T>>,
    ) -> Result<(T, Held)> {
        let admission = async {
            loop {
                self.check_may_spend().await?;
                let decided = self.until(|state| {
                    if state.behind.is_some() || (!state.is_confined() && !state.gate.is_paused()) {
                        return Some(None);
                    }
                    let decision = self.refusal(state).map(Err).or_else(|| decide(state))?;
                    Some(Some(decision.map(|go| (go, Held::new(self, state, Hold::Message)))))
                });
                if let Some(decision) = decided.await? {
                    return decision;
                }
            }
        };
        timeout(SETTLE_LIMIT, admission).await.unwrap_or_else(|_| {
            Err(if self.is_busy() { Error::turn_in_flight() } else { Error::still_restarting() })
        })
    }

    /// What has to be done between a message's admission and its call.
    async fn prepare(self: &Arc<Self>, title: Option<String>) -> Result<()> {
        self.check_folder().await?;
        self.name(title).await;
        Ok(())
    }

    /// Writes on the connection that the gate's decision was made for, never on a later one.
    async fn write<A: Action>(self: &Arc<Self>, action: &A) -> Result<A::Output> {
        let link = self.shared.link_now().ok_or_else(Error::still_restarting)?;
        let answer = link.call(Some(&self.session_id()), action).await;
        self.shared.take_events(&link).await;
        answer.map_err(|error| self.explain(error))
    }

    /// Finds out whether a message whose call failed has arrived all the same. It is never sent
    /// again, since the model could then get it twice.
    async fn settle_failure(self: &Arc<Self>, slot: &Slot, error: Error) -> Result<()> {
        let has_arrived = |state: &mut State| state.gate.has_arrived(slot.number).then_some(());
        if error.is_cut() && self.ready().await.is_ok() {
            let _ = timeout(ECHO_WAIT, self.until(has_arrived)).await;
        }
        let is_in_doubt = error.is_cut() || error.code() == ErrorCode::RpcTimeout;
        if is_in_doubt && slot.has_events() {
            return Ok(());
        }
        self.withdraw(slot, &error);
        Err(error)
    }

    fn withdraw(self: &Arc<Self>, slot: &Slot, why: &Error) {
        self.change(|state| {
            state.gate.abandon(slot.number);
            state.end_abandoned(|| why.clone());
        });
    }

    /// The turn that runs, or is about to, once that is settled.
    pub(crate) async fn current_turn(self: &Arc<Self>) -> Result<Option<Begun>> {
        self.ready().await?;
        let found = self.in_step(|state| match state.gate.current_turn() {
            Some(turn) if state.gate.has_arrived(turn) => Some(Some(Begun::of(state.slot(turn)))),
            // A message that is on its way may never begin one.
            Some(_) => None,
            None => state.gate.is_at_rest().then_some(None),
        });
        timeout(SETTLE_LIMIT, found).await.unwrap_or(Ok(None))
    }
}
