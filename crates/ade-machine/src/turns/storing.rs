//! Keeps a turn from ending until the runtime is shown to have stored it.
//!
//! The runtime buffers its transcripts, drops the buffer when it stops, and says nothing when a
//! write fails.

use std::ops::Range;
use std::time::Duration;

use ade_protocol::Cursor;

use crate::fault::{Cause, Fault};
use crate::io::{Answer, Call, CallId, Effect, TurnNumber};
use crate::timers::{Out, Time};

/// The pause before a check that has failed is made once more.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const REMEMBERED_GAPS: usize = 256;

/// A turn that has had its `done`.
#[derive(Debug)]
pub(super) struct Finished {
    pub(super) number: TurnNumber,
    pub(super) fault: Option<Fault>,
    /// A turn that has failed says why, and not that it was not stored.
    pub(super) has_failed: bool,
    pub(super) sequences: Vec<Range<u64>>,
    pub(super) end: Cursor,
}

#[derive(Debug, PartialEq)]
enum Stage {
    /// Its interrupt has yet to end its commands.
    Held,
    Checking {
        call: CallId,
        is_last: bool,
    },
    Waiting(Time),
}

#[derive(Debug, Default)]
pub(crate) struct Storing {
    turns: Vec<(Finished, Stage)>,
    pub(crate) unstored: Vec<Cursor>,
}

impl Finished {
    fn check(&self, is_last: bool, out: &mut Out) -> Stage {
        Stage::Checking { call: out.call(Call::Flush(self.sequences.clone(), self.end)), is_last }
    }

    fn end(self, loss: Option<Fault>, out: &mut Out) {
        let loss = loss.filter(|_| !self.has_failed);
        out.emit(Effect::End(self.number, self.fault.or(loss)));
    }
}

impl Storing {
    pub(super) fn begin(&mut self, turn: Finished, is_held: bool, out: &mut Out) {
        let stage = if is_held { Stage::Held } else { turn.check(false, out) };
        self.turns.push((turn, stage));
    }

    /// Goes on with each held turn whose interrupt is over.
    pub(crate) fn release(&mut self, is_stopping: impl Fn(TurnNumber) -> bool, out: &mut Out) {
        for (turn, stage) in &mut self.turns {
            if *stage == Stage::Held && !is_stopping(turn.number) {
                *stage = turn.check(false, out);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Returns whether `unstored` has grown.
    pub(crate) fn answer(
        &mut self,
        id: CallId,
        answer: &Result<Answer, Cause>,
        out: &mut Out,
    ) -> bool {
        let is_its = |stage: &Stage| matches!(stage, Stage::Checking { call, .. } if *call == id);
        let Some(index) = self.turns.iter().position(|(_, stage)| is_its(stage)) else {
            return false;
        };
        let (turn, stage) = self.turns.remove(index);
        match answer {
            Ok(Answer::Yes) => turn.end(None, out),
            Ok(_) => {
                self.unstored.push(turn.end);
                self.unstored.drain(..self.unstored.len().saturating_sub(REMEMBERED_GAPS));
                out.report("transcript", Fault::NotStored);
                turn.end(Some(Fault::NotStored), out);
                return true;
            }
            Err(_) if matches!(stage, Stage::Checking { is_last: false, .. }) => {
                self.turns.push((turn, Stage::Waiting(out.after(RETRY_PAUSE))));
            }
            Err(cause) => turn.end(Some(Fault::MaybeNotStored(cause.clone())), out),
        }
        false
    }

    pub(crate) fn advance(&mut self, out: &mut Out) {
        for (turn, stage) in &mut self.turns {
            if matches!(*stage, Stage::Waiting(until) if out.has_passed(until)) {
                *stage = turn.check(true, out);
            }
        }
    }

    /// For when the transcript is rewritten, deleted, or written out by the client's end.
    pub(crate) fn waive(&mut self, out: &mut Out) {
        self.turns.drain(..).for_each(|(turn, _)| turn.end(None, out));
    }
}
