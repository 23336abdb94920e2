//! Carries out what a machine has decided: on its feeds, its callers, its tasks and its one timer.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ade_machine::{Call, CallId, Effect, Machine, Outcome, Ticket, Time, TurnNumber};
use ade_protocol::event::TurnStatus;
use ade_protocol::input::Request;
use ade_protocol::transcript::Usage;
use ade_protocol::{Envelope, Event};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::spans::{Occasion, Spans};
use super::{Begun, Conversation, Place, Slot, calls};
use crate::connection::Link;
use crate::feed::Feed;
use crate::setup::{tell_of_failed_servers, without_verdicts};
use crate::util::now;
use crate::{Error, Result};

/// A job's work. It says whether it has begun a turn.
pub(super) type Work =
    Box<dyn FnOnce(Arc<Conversation>) -> BoxFuture<'static, Result<bool>> + Send>;

/// What a command gave.
pub(crate) struct Replied {
    pub(crate) outcome: Outcome,
    /// The turn that it has begun or found.
    pub(crate) turn: Option<Begun>,
}

struct Caller {
    reply: oneshot::Sender<Result<Replied>>,
    turn: Option<Begun>,
    work: Option<Work>,
    /// Set if it may begin a turn.
    occasion: Option<Occasion>,
}

/// A command that has been given. Dropping it abandons the command.
pub(crate) struct Pending {
    reply: oneshot::Receiver<Result<Replied>>,
    unanswered: Option<(Arc<Conversation>, Ticket)>,
}

impl Future for Pending {
    type Output = Result<Replied>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let reply = ready!(self.reply.poll_unpin(cx));
        self.unanswered = None;
        Poll::Ready(reply.unwrap_or_else(|_| Err(Error::disposed())))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some((conversation, ticket)) = self.unanswered.take() {
            let _caller = conversation.tell_both(|machine, outlets| {
                machine.abandon(ticket);
                outlets.callers.remove(&ticket)
            });
        }
    }
}

type Task = AbortOnDropHandle<Option<()>>;

#[derive(Default)]
pub(super) struct Outlets {
    pub(super) feed: Feed<Envelope>,
    pub(super) referrals: Feed<Request>,
    pub(super) spans: Spans,
    slots: Vec<Arc<Slot>>,
    /// Counts the thread's turn towards the client's load.
    place: Option<Place>,
    callers: HashMap<Ticket, Caller>,
    tickets: u64,
    /// The calls that have no answer yet.
    tasks: HashMap<CallId, tokio::task::AbortHandle>,
    /// It is set again only for an earlier deadline: to wake a machine too soon does no harm.
    timer: Option<(Time, Task)>,
    /// Keeps a conversation live while its machine has work. Each of its tasks does so too.
    pin: Option<Arc<Conversation>>,
}

impl Outlets {
    pub(super) fn expect(
        &mut self,
        on: &Arc<Conversation>,
        work: Option<Work>,
        occasion: Option<Occasion>,
    ) -> (Ticket, Pending) {
        self.tickets += 1;
        let (ticket, (sender, reply)) = (Ticket(self.tickets), oneshot::channel());
        self.callers.insert(ticket, Caller { reply: sender, turn: None, work, occasion });
        (ticket, Pending { reply, unanswered: Some((on.clone(), ticket)) })
    }

    /// `link` is the connection that the machine has decided for.
    pub(super) fn carry_out(
        &mut self,
        on: &Arc<Conversation>,
        machine: &mut Machine,
        link: Option<&Arc<Link>>,
    ) {
        // First, so that whoever is told that a turn has begun or ended finds it counted so.
        let is_busy = !machine.is_idle() && machine.closed().is_none();
        if is_busy != self.place.is_some() {
            self.place = is_busy.then(|| on.client.load.occupy(on.key()));
        }
        while let Some(effect) = machine.next_effect() {
            match effect {
                Effect::Publish { envelope, turn, spent } => {
                    self.publish(on, &envelope, turn, spent.as_ref());
                }
                Effect::Show { envelope, turn, spent } => {
                    self.slot(on, turn).push(&envelope, spent.as_ref());
                }
                Effect::Repeat(turn, spent) => self.slot(on, turn).begin_again(&spent),
                Effect::Announce(event, turns) => self.announce(on, machine, *event, &turns),
                Effect::Refer(request, shown) => {
                    shown
                        .into_iter()
                        .for_each(|(event, turn)| self.slot(on, turn).push(&event, None));
                    self.referrals.publish(&request);
                }
                Effect::Record(call) => {
                    if let Some(audit) = &on.client.audit {
                        audit.record(on.key(), *call);
                    }
                }
                Effect::Attach(ticket, turn) => {
                    let begun = Begun::of(self.slot_for(on, turn, Some(ticket)).clone());
                    self.callers.entry(ticket).and_modify(|caller| caller.turn = Some(begun));
                }
                Effect::End(turn, fault) => {
                    for slot in self.slots.extract_if(.., |slot| slot.number == turn) {
                        let end_span = || self.spans.end(turn, || slot.outcome().err());
                        slot.end_after(fault.as_ref().map(Error::of), end_span);
                    }
                }
                Effect::Reply(ticket, result) => {
                    self.reply(ticket, result.map_err(|failure| Error::of_failure(&failure)));
                }
                Effect::Call(id, call) => self.call(on, id, call, link.cloned()),
                Effect::Cancel(id) => self.tasks.remove(&id).iter().for_each(|task| task.abort()),
                Effect::CancelTools => {
                    #[cfg(feature = "tools")]
                    on.client.context.tools.cancel(on.key());
                    crate::setup::withdraw_consents(&on.thread);
                }
                Effect::Report(scope, fault) => on.client.hub().report(scope, &Error::of(&fault)),
            }
        }
        if let Some(why) = machine.closed() {
            self.feed.end();
            self.referrals.end();
            // The client's end stops the tasks whose answers they wait for.
            let waiting: Vec<_> = self.callers.keys().copied().collect();
            waiting.into_iter().for_each(|ticket| self.reply(ticket, Err(Error::of(why))));
        }
        let has_work = machine.deadline().is_some() || machine.has_open_request();
        if has_work != self.pin.is_some() {
            self.pin = has_work.then(|| on.clone());
        }
        self.set_timer(on, machine.deadline());
    }

    fn slot(&mut self, on: &Conversation, turn: TurnNumber) -> &Arc<Slot> {
        self.slot_for(on, turn, None)
    }

    /// A new turn's span goes under that of the command `by` which it begins. A steer or a job is not
    /// told its turn, and is the first in the line.
    fn slot_for(&mut self, on: &Conversation, turn: TurnNumber, by: Option<Ticket>) -> &Arc<Slot> {
        let index = self.slots.iter().position(|slot| slot.number == turn).unwrap_or_else(|| {
            let callers = self.callers.iter().filter(|(its, _)| by.is_none_or(|by| by == **its));
            let occasions = callers.filter_map(|(its, it)| Some((its, it.occasion.as_ref()?)));
            let first = occasions.min_by_key(|(ticket, _)| **ticket).map(|(_, occasion)| occasion);
            self.spans.begin(turn, &on.thread, first);
            self.slots.push(Arc::new(Slot::new(turn)));
            self.slots.len() - 1
        });
        &self.slots[index]
    }

    fn publish(
        &mut self,
        on: &Arc<Conversation>,
        envelope: &Envelope,
        turn: Option<TurnNumber>,
        spent: Option<&Usage>,
    ) {
        let scrubbed;
        let mut envelope = envelope;
        match envelope.event() {
            Event::SessionMetaUpdated(meta) => {
                if let Some(title) = meta.title.change() {
                    on.thread.facts().record.title = title.cloned();
                }
            }
            Event::Done(done) if done.status == TurnStatus::Completed && turn.is_some() => {
                on.client.hub().note_completed_turn();
            }
            Event::TurnDiagnostics(it) if on.thread.server_failures.hear(it) => {
                scrubbed = without_verdicts(envelope.clone());
                envelope = &scrubbed;
                let it = on.clone();
                on.client
                    .hub()
                    .spawn(async move { tell_of_failed_servers(&it.thread, false).await });
            }
            _ => {}
        }
        self.feed.publish(envelope);
        turn.into_iter().for_each(|turn| self.slot(on, turn).push(envelope, spent));
        self.spans.observe(envelope, turn, spent);
    }

    pub(super) fn announce(
        &mut self,
        on: &Conversation,
        machine: &Machine,
        event: Event,
        turns: &[TurnNumber],
    ) {
        let envelope = Envelope::synthetic(machine.session_id(), &now(), event);
        self.feed.publish(&envelope);
        turns.iter().for_each(|turn| self.slot(on, *turn).push(&envelope, None));
    }

    fn reply(&mut self, ticket: Ticket, result: Result<Outcome>) {
        if let Some(Caller { reply, turn, .. }) = self.callers.remove(&ticket) {
            // A caller that has gone is about to say so.
            reply.send(result.map(|outcome| Replied { outcome, turn })).ok();
        }
    }

    fn call(&mut self, on: &Arc<Conversation>, id: CallId, call: Call, link: Option<Arc<Link>>) {
        let work = match &call {
            Call::Run(ticket) => self.callers.get_mut(ticket).and_then(|it| it.work.take()),
            _ => None,
        };
        let conversation = on.clone();
        let task = on.client.hub().spawn(async move {
            let answer = calls::perform(&conversation, id, call, link, work).await;
            conversation.tell_both(|machine, outlets| {
                outlets.tasks.remove(&id);
                machine.answer(id, &answer);
            });
        });
        self.tasks.insert(id, task.abort_handle());
    }

    fn set_timer(&mut self, on: &Arc<Conversation>, deadline: Option<Time>) {
        let is_sooner = |due: &Time| self.timer.as_ref().is_none_or(|(set, _)| due < set);
        let Some(due) = deadline.filter(is_sooner) else { return };
        let (conversation, wait) = (Arc::downgrade(on), due.saturating_sub(on.born.elapsed()));
        let task = on.client.hub().spawn(async move {
            tokio::time::sleep(wait).await;
            conversation.upgrade().inspect(|it| it.tell_both(|_, outlets| outlets.timer = None));
        });
        self.timer = Some((due, AbortOnDropHandle::new(task)));
    }
}
