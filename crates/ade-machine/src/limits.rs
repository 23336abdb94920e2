//! Keeps each turn to its time and its number of tool calls.

use std::time::Duration;

use crate::fault::Fault;
use crate::io::TurnNumber;
use crate::timers::{Out, Time};

/// The limits on each turn of a thread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// How long it may take.
    pub time: Option<Duration>,
    /// How many tool calls it may try. They are counted by their requests, so each has to ask.
    pub tool_calls: Option<u32>,
}

/// What the running turn has used.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    turn: Option<TurnNumber>,
    since: Time,
    calls: u32,
    has_tripped: bool,
}

impl Meter {
    fn follow(&mut self, turn: Option<TurnNumber>, now: Time) {
        if self.turn != turn {
            *self = Self { turn, since: now, calls: 0, has_tripped: false };
        }
    }

    /// Counts a call, and says whether it may be considered.
    pub(crate) fn admit(&mut self, turn: Option<TurnNumber>, limits: Limits, now: Time) -> bool {
        self.follow(turn, now);
        self.calls = self.calls.saturating_add(1);
        turn.is_none() || limits.tool_calls.is_none_or(|max| self.calls <= max)
    }

    /// Whether the turn has been stopped, so that it may begin nothing more.
    pub(crate) fn has_stopped(&self, turn: Option<TurnNumber>) -> bool {
        self.has_tripped && self.turn == turn
    }

    /// Returns a turn that is to be stopped, once.
    pub(crate) fn advance(
        &mut self,
        turn: Option<TurnNumber>,
        limits: Limits,
        out: &mut Out,
    ) -> Option<(TurnNumber, Fault)> {
        self.follow(turn, out.now);
        let turn = turn.filter(|_| !self.has_tripped)?;
        let excess = limits.tool_calls.filter(|max| self.calls > *max).map(Fault::TooManyCalls);
        let is_up = |time: &Duration| out.has_passed(self.since.saturating_add(*time));
        let fault = excess.or_else(|| limits.time.filter(is_up).map(Fault::TimeIsUp))?;
        self.has_tripped = true;
        Some((turn, fault))
    }
}
