//! Commands that only wait for a state.

use crate::io::{Effect, Outcome, Ticket, Wait};
use crate::queue::Queue;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::turns::Turns;

/// The state that is waited on, besides the turns.
pub(crate) struct View<'a> {
    pub(crate) standing: &'a Standing,
    pub(crate) is_closed: bool,
    /// No turn runs, or can begin with no further call.
    pub(crate) is_idle: bool,
    pub(crate) is_unattended: bool,
    /// `None` if events have been missed.
    pub(crate) queue: Option<&'a Queue>,
}

#[derive(Debug, Default)]
pub(crate) struct Waiters(Vec<(Ticket, Wait, Time)>);

impl Waiters {
    pub(crate) fn push(&mut self, ticket: Ticket, wait: Wait, out: &Out) {
        self.0.push((ticket, wait, out.after(PATIENCE)));
    }

    pub(crate) fn abandon(&mut self, ticket: Ticket) {
        self.0.retain(|(its, ..)| *its != ticket);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn needs_transcript(&self) -> bool {
        self.0.iter().any(|(_, wait, _)| !matches!(wait, Wait::AtRest | Wait::Unattended(_)))
    }

    pub(crate) fn advance(&mut self, view: &View<'_>, turns: &mut Turns, out: &mut Out) {
        self.0.retain(|&(ticket, wait, until)| {
            let result = match wait {
                Wait::AtRest => {
                    let is_at_rest = view.is_closed || (view.is_idle && turns.storing.is_empty());
                    is_at_rest.then_some(Ok(Outcome::Done))
                }
                Wait::Unattended(turn) => {
                    (view.is_unattended && turns.gate.is_open(turn)).then_some(Ok(Outcome::Done))
                }
                _ if !view.standing.is_ready() => view.standing.refusal(until, out).map(Err),
                Wait::InStep => Some(Ok(Outcome::Done)),
                Wait::Queue => Some(Ok(Outcome::Queued(view.queue.map(Queue::waiting)))),
                // A message that is on its way may never begin one.
                Wait::CurrentTurn => match turns.gate.current_turn() {
                    Some(turn) if turns.gate.has_arrived(turn) => {
                        turns.want(turn);
                        out.emit(Effect::Attach(ticket, turn));
                        Some(Ok(Outcome::Done))
                    }
                    _ => (view.is_idle || out.has_passed(until)).then_some(Ok(Outcome::Done)),
                },
            };
            result.map(|result| out.reply(ticket, result.map_err(Into::into))).is_none()
        });
    }
}
