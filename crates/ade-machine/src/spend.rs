//! Counts what a thread spends, keeps it to its budget, and has the ledger saved.

use std::time::Duration;

use ade_protocol::event::BudgetExceeded;
use ade_protocol::transcript::{Usage, UsageFold};

use crate::fault::{Cause, Fault};
use crate::io::{Answer, Call, CallId};
use crate::profile::Profile;
use crate::queue::Queue;
use crate::timers::{Out, Time};

/// Codex reports its tokens just before `done`. A turn that is about to complete is left to do so.
const GRACE: Duration = Duration::from_millis(300);
/// A replay of many turns is a few writes.
const SAVE_SPACING: Duration = Duration::from_millis(20);
const SAVE_RETRY: Duration = Duration::from_secs(30);

/// Keeps a thread whose budget has run out from reaching the model again.
#[derive(Debug)]
enum Brake {
    Due,
    Cancelling(Vec<CallId>),
    Grace(Time),
}

#[derive(Debug, Default)]
pub(crate) struct Spend {
    pub(crate) fold: UsageFold,
    /// The fold as far as it is known to be whole, if part of the transcript could not be read.
    whole: Option<UsageFold>,
    is_over: bool,
    brake: Option<Brake>,
}

impl Spend {
    pub(crate) fn new(fold: UsageFold) -> Self {
        Self { fold, ..Self::default() }
    }

    pub(crate) fn usage(&self) -> Usage {
        let mut usage = self.fold.total();
        usage.complete = self.is_whole();
        usage
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.whole.is_none()
    }

    pub(crate) fn whole(&self) -> &UsageFold {
        self.whole.as_ref().unwrap_or(&self.fold)
    }

    pub(crate) fn note_hole(&mut self) {
        self.whole.get_or_insert_with(|| self.fold.clone());
    }

    /// Goes back to where the count is whole, for the transcript to be read from there.
    pub(crate) fn recount(&mut self) {
        self.fold = self.whole.take().unwrap_or_else(|| std::mem::take(&mut self.fold));
    }

    /// The event for the moment at which the budget runs out, if this is it.
    pub(crate) fn check(&mut self, profile: &Profile) -> Option<BudgetExceeded> {
        self.fold.run_on(&profile.costing.model, &profile.costing.prices);
        let exhausted = profile.budget.filter(|budget| budget.is_exhausted_by(&self.usage()));
        let was_over = std::mem::replace(&mut self.is_over, exhausted.is_some());
        let mut exceeded = BudgetExceeded::default();
        (exceeded.budget, exceeded.usage) = (exhausted.filter(|_| !was_over)?, self.usage());
        self.brake = Some(Brake::Due);
        Some(exceeded)
    }

    /// Why the budget allows no further turn, if it does not.
    pub(crate) fn bar(&self, profile: &Profile) -> Option<Fault> {
        let refusal = profile.costing.refusal(profile.budget, &profile.provider, &self.fold);
        let Some(budget) = profile.budget else { return refusal };
        let usage = self.usage();
        match budget.is_exhausted_by(&usage) {
            true => Some(Fault::OverBudget(budget, Box::new(usage))),
            false => refusal.or((!usage.complete).then_some(Fault::Uncounted)),
        }
    }

    /// Returns whether the thread is to be interrupted.
    pub(crate) fn advance(&mut self, is_busy: bool, queue: &Queue, out: &mut Out) -> bool {
        self.brake.take_if(|_| !is_busy || !self.is_over);
        if let Some(Brake::Due) = self.brake {
            let cancels = queue.waiting().into_iter().map(|it| out.call(Call::CancelSteer(it.id)));
            self.brake = Some(Brake::Cancelling(cancels.collect()));
        }
        if matches!(&self.brake, Some(Brake::Cancelling(calls)) if calls.is_empty()) {
            self.brake = Some(Brake::Grace(out.after(GRACE)));
        }
        self.brake.take_if(|it| matches!(it, Brake::Grace(end) if out.has_passed(*end))).is_some()
    }

    /// A message that could not be cancelled has begun, and is interrupted with the rest.
    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        if let Some(Brake::Cancelling(calls)) = &mut self.brake
            && calls.extract_if(.., |call| *call == id).count() > 0
            && let Err(cause) = answer
        {
            out.report("budget", cause.clone());
        }
    }
}

/// One save at a time, and another after it if the ledger has changed meanwhile.
#[derive(Debug, Default)]
pub(crate) struct Saves {
    pub(crate) is_due: bool,
    call: Option<CallId>,
    not_before: Time,
    is_failing: bool,
}

impl Saves {
    pub(crate) fn advance(&mut self, out: &mut Out) {
        if self.is_due && self.call.is_none() && out.has_passed(self.not_before) {
            (self.is_due, self.call) = (false, Some(out.call(Call::Save)));
        }
    }

    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        if self.call.take_if(|call| *call == id).is_none() {
            return;
        }
        if let (Err(cause), false) = (answer, self.is_failing) {
            out.report("usage", cause.clone());
        }
        self.is_failing = answer.is_err();
        self.is_due |= self.is_failing;
        self.not_before = out.after(if self.is_failing { SAVE_RETRY } else { SAVE_SPACING });
    }
}
