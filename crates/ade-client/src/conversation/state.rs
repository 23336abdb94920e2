//! What is known of a conversation, and how each event changes it. Nothing here waits.

use std::sync::Arc;

use ade_protocol::config::McpServers;
use ade_protocol::event::{BudgetExceeded, Status, TurnStatus};
use ade_protocol::input::Request;
use ade_protocol::transcript::{QueueFold, Usage, UsageFold};
use ade_protocol::{Cursor, Envelope, Event, Stitcher};
use ade_store::Record;
use serde_json::Value;

use super::catch_up::Behind;
use super::confinement::Confinement;
use super::gate::{Gate, Hold, TurnNumber};
use super::outbox::Outbox;
use super::requests::Requests;
use super::slot::Slot;
use crate::feed::Feed;
use crate::util::now;
use crate::{Capabilities, Error, ErrorKind};

/// Work that an event calls for, which is started once the lock is released.
pub(super) enum Due {
    SaveUsage,
    NoteCompletion,
    CancelTools,
    StopSpending,
    Requeue,
    Attend(Box<Request>),
}

pub(crate) struct State {
    pub(crate) record: Record,
    /// The provider's own name for the model, as the runtime last gave it.
    pub(crate) model: String,
    pub(crate) capabilities: Capabilities,
    pub(crate) feed: Feed<Envelope>,
    /// The MCP servers as the runtime was last given them, header values included.
    pub(super) servers: Option<McpServers>,
    /// Whether the thread was opened, and not only resumed, so that a lost session is made anew.
    pub(super) may_recreate: bool,
    pub(super) confinement: Option<Confinement>,
    pub(super) gate: Gate,
    pub(super) queue: QueueFold,
    pub(super) outbox: Outbox,
    pub(super) requests: Requests,
    /// Whether the last summary showed an open request. A plan approval outlives its turn.
    pub(super) is_awaiting_input: bool,
    pub(super) usage: UsageFold,
    /// The usage as far as it is known to be whole, if part of the transcript could not be read.
    pub(super) whole_usage: Option<UsageFold>,
    pub(super) is_over_budget: bool,
    /// The last stored event that subscribers were given.
    pub(super) delivered: Cursor,
    /// Live events up to here have been read from the transcript already.
    pub(super) caught_up: Cursor,
    pub(super) behind: Option<Behind>,
    pub(super) closed: Option<Error>,
    pub(super) events_seen: u64,
    pub(super) is_watched: bool,
    pub(super) due: Vec<Due>,
    slots: Vec<Arc<Slot>>,
    stitcher: Stitcher,
}

impl State {
    pub(super) fn new(record: Record, usage: UsageFold) -> Self {
        Self {
            model: record.model.clone(),
            record,
            capabilities: Capabilities::default(),
            feed: Feed::default(),
            servers: None,
            may_recreate: false,
            confinement: None,
            gate: Gate::default(),
            queue: QueueFold::default(),
            outbox: Outbox::new(),
            requests: Requests::default(),
            is_awaiting_input: false,
            delivered: Cursor::START,
            usage,
            whole_usage: None,
            is_over_budget: false,
            caught_up: Cursor::START,
            behind: None,
            closed: None,
            events_seen: 0,
            is_watched: false,
            due: Vec::new(),
            slots: Vec::new(),
            stitcher: Stitcher::default(),
        }
    }

    /// Takes an event as it comes from the connection.
    pub(super) fn receive(&mut self, envelope: Envelope) {
        self.events_seen += 1;
        if self.closed.is_some() || envelope.session_id() != self.record.session_id {
            return;
        }
        match &mut self.behind {
            Some(behind) => behind.hold(envelope),
            None if envelope.cursor().is_some_and(|at| self.caught_up.covers(at)) => {}
            None => self.deliver(envelope),
        }
    }

    /// Takes the next event that subscribers have not seen.
    pub(super) fn deliver(&mut self, envelope: Envelope) {
        self.delivered = envelope.cursor().unwrap_or(self.delivered);
        for envelope in self.stitcher.push(envelope) {
            self.apply(&envelope);
        }
    }

    fn apply(&mut self, envelope: &Envelope) {
        let event = envelope.event();
        let spent = self.usage.push(envelope);
        if self.outbox.observe(event) {
            *self.gate.hold(Hold::Requeue) += 1;
            self.due.push(Due::Requeue);
        }
        self.observe_queue(event);
        self.requests.observe(event);
        let turn = self.gate.observe(event, !self.queue.messages().is_empty());
        let slot = turn.map(|turn| self.slot(turn));
        self.feed.publish(envelope);
        if let Some(slot) = slot.as_ref().filter(|_| !self.is_our_own_business(event)) {
            slot.push(envelope, spent.as_ref());
        }
        if spent.is_some() {
            self.check_budget(slot.as_deref());
        }
        match event {
            Event::Text(_) | Event::Reasoning(_) => return,
            Event::ApprovalRequest(request) => {
                let request = Request::from_event(request, &self.record.provider);
                self.due.push(Due::Attend(Box::new(request)));
            }
            Event::SessionMetaUpdated(meta) => {
                if let Some(title) = meta.title.change() {
                    self.record.title = title.cloned();
                }
            }
            Event::Done(done) => {
                self.due.push(Due::SaveUsage);
                if let Some(slot) = slot {
                    self.slots.retain(|other| other.number != slot.number);
                    slot.end(None);
                    self.due.extend(self.gate.current_turn().is_none().then_some(Due::CancelTools));
                    let is_completed = done.status == TurnStatus::Completed;
                    self.due.extend(is_completed.then_some(Due::NoteCompletion));
                }
            }
            _ => {}
        }
        self.end_abandoned(unfinished);
    }

    /// Whether `event` is a request that the client answers without troubling the host.
    pub(super) fn is_our_own_business(&self, event: &Event) -> bool {
        let Event::ApprovalRequest(request) = event else { return false };
        self.answers_itself(&request.detail, &request.description)
    }

    pub(super) fn answers_itself(&self, detail: &Value, description: &str) -> bool {
        self.requests.is_for_our_tools(detail) || self.own_ask(detail, description).is_some()
    }

    pub(super) fn slot(&mut self, number: TurnNumber) -> Arc<Slot> {
        if let Some(slot) = self.slots.iter().find(|slot| slot.number == number) {
            return slot.clone();
        }
        let slot = Arc::new(Slot::new(number));
        self.slots.push(slot.clone());
        slot
    }

    /// Fails each turn that the gate has given up.
    pub(super) fn end_abandoned(&mut self, why: impl Fn() -> Error) {
        for slot in self.slots.extract_if(.., |slot| !self.gate.is_open(slot.number)) {
            slot.end(Some(&why()));
        }
    }

    /// Fails every turn, and forgets all that lived only in the runtime's memory.
    pub(super) fn fail_turns(&mut self, why: &Error) {
        self.gate.abandon_all();
        self.lose_queue();
        self.requests.forget_all();
        self.due.extend([Due::CancelTools, Due::SaveUsage]);
        self.end_abandoned(|| why.clone());
    }

    /// Tells subscribers that the runtime is gone, which it cannot do itself.
    pub(super) fn lose_runtime(&mut self, why: &Error) {
        let mut status = Status::default();
        (status.turn_status, status.synthetic) = (TurnStatus::Failed, true);
        status.message = Some(why.to_string());
        self.announce(Event::Status(status));
        self.note_unconfirmed_steers();
        self.fail_turns(why);
    }

    /// Gives subscribers and the running turn an event of the client's own.
    pub(crate) fn announce(&mut self, event: Event) {
        let envelope = Envelope::synthetic(&self.record.session_id, &now(), event);
        self.feed.publish(&envelope);
        self.slots.iter().for_each(|slot| slot.push(&envelope, None));
    }

    pub(crate) fn usage(&self) -> Usage {
        let mut usage = self.usage.total();
        usage.complete = self.whole_usage.is_none();
        usage
    }

    /// Announces the moment at which the budget runs out, and has a running turn stopped.
    pub(super) fn check_budget(&mut self, slot: Option<&Slot>) {
        let usage = self.usage();
        let exhausted = self.record.budget.filter(|budget| budget.is_exhausted_by(&usage));
        let was_over = std::mem::replace(&mut self.is_over_budget, exhausted.is_some());
        let Some(budget) = exhausted.filter(|_| !was_over) else { return };
        let mut exceeded = BudgetExceeded::default();
        (exceeded.budget, exceeded.usage) = (budget, usage);
        exceeded.turn_id = slot.and_then(Slot::turn_id);
        self.announce(Event::BudgetExceeded(exceeded));
        self.due.extend(self.gate.is_busy().then_some(Due::StopSpending));
    }

    /// Why the budget allows no further turn, if it does not.
    pub(super) fn budget_refusal(&self) -> Option<Error> {
        let (budget, usage) = (self.record.budget?, self.usage());
        if budget.is_exhausted_by(&usage) {
            let limits = [
                budget.max_tokens.map(|max| format!("{} of {max} tokens", usage.total_tokens)),
                budget
                    .max_cost_usd
                    .zip(usage.cost_usd)
                    .map(|(max, cost)| format!("${cost} of ${max}")),
            ];
            let spent = limits.into_iter().flatten().collect::<Vec<_>>().join(", ");
            let error = Error::invalid(format!(
                "the thread has spent its budget ({spent}), so the message was not sent; raise \
                 or clear the budget"
            ));
            return Some(error.of_kind(ErrorKind::Budget));
        }
        // Not of the kind `Budget`: a host takes that as final, and this passes.
        (!usage.complete).then(|| {
            Error::refused(
                "the thread has a budget, and its transcript could not be read to count what it \
                 has spent; send again, or clear the budget",
            )
        })
    }
}

/// The error of a turn that is over without a `done`.
pub(super) fn unfinished() -> Error {
    let message = "the runtime ended the turn without a result; read the history to see how far \
                   it got, and send the message again if need be";
    Error::refused(message).of_kind(ErrorKind::FailedTurn)
}
