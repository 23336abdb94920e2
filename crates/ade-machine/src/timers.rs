//! The time, the next deadline, and the effects that the parts have asked for.
//!
//! No part sets or clears a timer. Each asks [`Out::has_passed`] for the time that it waits on,
//! whenever it looks at its state, and the earliest of those is the deadline.

use std::collections::VecDeque;
use std::time::Duration;

use ade_protocol::Event;

use crate::fault::{Failure, Fault};
use crate::io::{Call, CallId, Effect, Outcome, Ticket, TurnNumber};

/// The time since any fixed moment. It never goes back.
pub type Time = Duration;

/// The longest that a command waits for the link, or for the moment at which it can go.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Out {
    pub(crate) now: Time,
    pub(crate) deadline: Option<Time>,
    pub(crate) effects: VecDeque<Effect>,
    /// Set by each step that another part may have been waiting for.
    pub(crate) has_moved: bool,
    calls: u64,
}

impl Out {
    /// If it has not, the machine is woken when it has.
    pub(crate) fn has_passed(&mut self, time: Time) -> bool {
        if time > self.now {
            self.deadline = Some(self.deadline.map_or(time, |other| other.min(time)));
        }
        time <= self.now
    }

    pub(crate) fn after(&self, wait: Duration) -> Time {
        self.now.saturating_add(wait)
    }

    pub(crate) fn emit(&mut self, effect: Effect) {
        self.has_moved = true;
        self.effects.push_back(effect);
    }

    pub(crate) fn call(&mut self, call: Call) -> CallId {
        self.calls += 1;
        self.emit(Effect::Call(CallId(self.calls), call));
        CallId(self.calls)
    }

    pub(crate) fn announce(&mut self, event: Event, turns: Vec<TurnNumber>) {
        self.emit(Effect::Announce(Box::new(event), turns));
    }

    pub(crate) fn report(&mut self, scope: &'static str, fault: impl Into<Fault>) {
        self.emit(Effect::Report(scope, fault.into()));
    }

    pub(crate) fn reply(&mut self, ticket: Ticket, result: Result<Outcome, Failure>) {
        self.emit(Effect::Reply(ticket, result));
    }

    /// The result of work whose caller may have gone, or never was one.
    pub(crate) fn conclude(
        &mut self,
        ticket: Option<Ticket>,
        scope: &'static str,
        result: Result<Outcome, Failure>,
    ) {
        match (ticket, result) {
            (Some(ticket), result) => self.reply(ticket, result),
            (None, Err(failure)) => self.report(scope, failure.fault),
            (None, Ok(_)) => self.has_moved = true,
        }
    }
}
