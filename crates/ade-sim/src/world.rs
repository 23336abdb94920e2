//! What every part shares: the clock, the dice, the agenda and the trace.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{Arguments, Write};
use std::ops::RangeInclusive;

use ade_machine::Time;
use fastrand::Rng;

use crate::Tally;
use crate::steps::{Fact, Input, Step};

pub(crate) struct World {
    pub(crate) now: Time,
    pub(crate) rng: Rng,
    agenda: BTreeMap<(Time, u64), Step>,
    scheduled: u64,
    /// What the machine gets before anything else happens.
    pub(crate) inbox: VecDeque<Input>,
    /// What has really happened, which only the oracle is told.
    pub(crate) facts: Vec<Fact>,
    /// Each seed has only some kinds of fault, so that the common ones do not drown the rest.
    hazards: BTreeMap<&'static str, bool>,
    /// Once it is, no new fault strikes.
    pub(crate) is_calm: bool,
    pub(crate) tally: Tally,
    pub(crate) trace: Option<String>,
}

impl World {
    pub(crate) fn new(seed: u64, trace: Option<String>) -> Self {
        let (agenda, inbox, facts, hazards, tally) = Default::default();
        let (now, rng) = (Time::ZERO, Rng::with_seed(seed));
        Self { now, rng, agenda, scheduled: 0, inbox, facts, hazards, is_calm: false, tally, trace }
    }

    pub(crate) fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Whether a fault strikes now.
    pub(crate) fn strikes(&mut self, hazard: &'static str, percent: u32) -> bool {
        !self.is_calm
            && self.chance(percent)
            && *self.hazards.entry(hazard).or_insert_with(|| self.rng.bool())
            && self.meets(hazard, true)
    }

    /// Counts a fault or a race if it has happened, and says if it has.
    pub(crate) fn meets(&mut self, name: &'static str, has_happened: bool) -> bool {
        if has_happened {
            *self.tally.entry(name).or_default() += 1;
            self.log("*", format_args!("{name}"));
        }
        has_happened
    }

    pub(crate) fn log(&mut self, who: &str, what: Arguments<'_>) {
        if let Some(trace) = &mut self.trace {
            _ = writeln!(trace, "{:>9.3} {who:<7} {what}", self.now.as_secs_f64());
        }
    }

    /// A moment that is some of these milliseconds away.
    pub(crate) fn within(&mut self, millis: RangeInclusive<u64>) -> Time {
        self.now + Time::from_millis(self.rng.u64(millis))
    }

    pub(crate) fn after(&mut self, millis: RangeInclusive<u64>, step: Step) {
        let time = self.within(millis);
        self.at(time, step);
    }

    pub(crate) fn at(&mut self, time: Time, step: Step) {
        self.scheduled += 1;
        self.agenda.insert((time, self.scheduled), step);
    }

    /// Moves the clock to the next step or the machine's deadline. After a jump, both are overdue.
    pub(crate) fn next(&mut self, deadline: Option<Time>) -> Option<Step> {
        let (time, step) = match self.agenda.first_entry() {
            Some(first) if deadline.is_none_or(|deadline| first.key().0 <= deadline) => {
                (first.key().0, first.remove())
            }
            _ => (deadline?, Step::Machine(Input::Wake)),
        };
        self.now = self.now.max(time);
        Some(step)
    }
}
