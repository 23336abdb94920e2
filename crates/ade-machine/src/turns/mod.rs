//! Follows each turn from its message to its one end.

mod commands;
mod gate;
mod steps;
mod storing;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ade_protocol::event::{Done, Status, TurnStatus};
use ade_protocol::{Cursor, Envelope, Event};

use self::commands::Commands;
pub(crate) use self::gate::{CLAIM_FIELD, COMMAND_FIELD, Claim, Gate, Moment};
use self::steps::Steps;
use self::storing::{Finished, Storing};
use crate::fault::Fault;
use crate::io::{Effect, Message, TurnNumber};
use crate::quirks::{self, Quirks};
use crate::timers::{Out, Time};

/// What is known of a turn that has not ended, beyond its place at the gate.
#[derive(Debug)]
struct Record {
    number: TurnNumber,
    id: Option<String>,
    /// Whether it is ours, or somebody here waits for it. Only then is its storing checked.
    is_wanted: bool,
    /// Whether its message is this machine's.
    is_ours: bool,
    /// Our message, until the runtime shows that it has taken it.
    untaken: Option<Arc<Message>>,
    is_echoed: bool,
    is_command: bool,
    has_started: bool,
    /// What it ends with, unless it completes.
    verdict: Option<Fault>,
    /// A tool that its provider has stopped waiting for.
    cut_off: Option<String>,
    /// When each open call began, by its id.
    calls: HashMap<String, Time>,
    sequences: Vec<Range<u64>>,
    steps: Steps,
}

impl Record {
    fn observe(&mut self, envelope: &Envelope, now: Time) {
        let event = envelope.event();
        if self.id.is_none() {
            self.id = event.turn_id().map(str::to_owned);
        }
        match (envelope.sequence(), self.sequences.last_mut()) {
            // What lies between may be its own, missed in a gap and never stored.
            (Some(next), Some(run)) if run.end <= next => run.end = next.saturating_add(1),
            (Some(next), _) => self.sequences.push(next..next.saturating_add(1)),
            (None, _) => {}
        }
        self.steps.observe(event);
        if !(event.ends_turn() || matches!(event, Event::Error(_))) {
            self.untaken = None;
        }
        match event {
            Event::UserMessage(echo) if !self.is_echoed => {
                (self.is_echoed, self.is_command) = (true, echo.metadata[COMMAND_FIELD] == true);
            }
            Event::Status(status) if status.turn_status == TurnStatus::Started => {
                self.has_started |= event.turn_id().is_some();
            }
            // In a turn that has started, these are the model's words.
            Event::Error(error) if !self.has_started && quirks::is_busy_refusal(&error.message) => {
                self.verdict = Some(Fault::TurnInFlight);
            }
            Event::ToolCall(call) => drop(self.calls.entry(call.item_id.clone()).or_insert(now)),
            Event::ToolResult(call) => {
                let since = self.calls.remove(&call.item_id).unwrap_or(now);
                if quirks::is_cut_off(call, now.saturating_sub(since)) {
                    self.cut_off = Some(call.tool.clone());
                }
            }
            _ => {}
        }
    }

    fn fault(&mut self, done: &Done, quirks: Quirks) -> Option<Fault> {
        if done.status != TurnStatus::Completed {
            return self.verdict.take();
        }
        let is_empty = quirks.has_steps && !self.is_command && self.steps.lacks_text(done);
        self.cut_off.take().map(Fault::ToolCutOff).or(is_empty.then_some(Fault::NoText))
    }
}

/// A turn that has had its `done`, and has yet to end.
#[derive(Debug)]
pub(crate) struct Closed {
    number: TurnNumber,
    fault: Option<Fault>,
    has_failed: bool,
    leaves_commands: bool,
    /// Our message, if the turn has had nothing but its failure.
    pub(crate) untaken: Option<Arc<Message>>,
    /// What has to be found in the transcript, and where that ends.
    stored: Option<(Vec<Range<u64>>, Cursor)>,
}

impl Closed {
    pub(crate) fn number(&self) -> TurnNumber {
        self.number
    }

    pub(crate) fn has_fault(&self) -> bool {
        self.fault.is_some()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Turns {
    pub(crate) gate: Gate,
    pub(crate) storing: Storing,
    pub(crate) commands: Commands,
    records: Vec<Record>,
}

impl Turns {
    fn record(&mut self, number: TurnNumber) -> &mut Record {
        let index = self.records.iter().position(|it| it.number == number).unwrap_or_else(|| {
            self.records.push(Record {
                number,
                id: None,
                is_wanted: false,
                is_ours: false,
                untaken: None,
                is_echoed: false,
                is_command: false,
                has_started: false,
                verdict: None,
                cut_off: None,
                calls: HashMap::new(),
                sequences: Vec::new(),
                steps: Steps::default(),
            });
            self.records.len() - 1
        });
        &mut self.records[index]
    }

    fn find(&self, number: TurnNumber) -> Option<&Record> {
        self.records.iter().find(|record| record.number == number)
    }

    pub(crate) fn numbers(&self) -> Vec<TurnNumber> {
        self.records.iter().map(|record| record.number).collect()
    }

    pub(crate) fn claim(&mut self, claim: Claim) -> TurnNumber {
        let number = self.gate.claim(claim);
        self.own(number);
        number
    }

    pub(crate) fn own(&mut self, number: TurnNumber) {
        let record = self.record(number);
        (record.is_ours, record.is_wanted) = (true, true);
    }

    pub(crate) fn note_message(&mut self, number: TurnNumber, message: &Arc<Message>) {
        self.record(number).untaken = Some(message.clone());
    }

    pub(crate) fn is_ours(&self, number: TurnNumber) -> bool {
        self.find(number).is_some_and(|record| record.is_ours)
    }

    pub(crate) fn want(&mut self, number: TurnNumber) {
        self.record(number).is_wanted = true;
    }

    /// Makes `why` the turn's failure, unless it has one or completes after all.
    pub(crate) fn condemn(&mut self, number: TurnNumber, why: Fault) {
        if self.gate.is_open(number) {
            self.record(number).verdict.get_or_insert(why);
        }
    }

    pub(crate) fn is_condemned(&self, number: TurnNumber) -> bool {
        self.find(number).is_some_and(|record| record.verdict.is_some())
    }

    /// Whether the runtime has refused the turn's message because another turn runs.
    pub(crate) fn is_refused(&self, number: TurnNumber) -> bool {
        self.find(number).is_some_and(|it| matches!(it.verdict, Some(Fault::TurnInFlight)))
    }

    pub(crate) fn id_of(&self, number: TurnNumber) -> Option<String> {
        self.find(number)?.id.clone()
    }

    pub(crate) fn ghosts(&self) -> &[String] {
        let current = self.gate.current_turn().and_then(|number| self.find(number));
        current.map_or(&[], |record| record.steps.ghosts())
    }

    /// Takes the next event, and returns its turn. `is_queued` says whether messages now wait.
    pub(crate) fn observe(
        &mut self,
        envelope: &Envelope,
        is_queued: bool,
        now: Time,
    ) -> Option<TurnNumber> {
        let number = self.gate.observe(envelope.event(), is_queued);
        self.commands.observe(envelope, number);
        number.inspect(|number| self.record(*number).observe(envelope, now))
    }

    /// Follows [`observe`](Self::observe) for a `done`, once that has been published.
    pub(crate) fn close(
        &mut self,
        number: TurnNumber,
        (done, at): (&Done, Option<Cursor>),
        quirks: Quirks,
    ) -> Option<Closed> {
        let mut record = self.records.extract_if(.., |it| it.number == number).next()?;
        Some(Closed {
            number,
            fault: record.fault(done, quirks),
            untaken: record.untaken.take(),
            has_failed: done.status == TurnStatus::Failed,
            leaves_commands: self.commands.close(number, done.status == TurnStatus::Completed),
            stored: at.filter(|_| record.is_wanted).map(|end| (record.sequences, end)),
        })
    }

    /// Opens a closed turn again, for a message that has yet to be written.
    pub(crate) fn reopen(&mut self, number: TurnNumber, claim: Claim, out: &mut Out) {
        self.gate.reclaim(number, claim);
        self.own(number);
        out.emit(Effect::CancelTools);
    }

    /// Ends a closed turn once it is stored, with `fault` unless it has one.
    pub(crate) fn end(&mut self, turn: Closed, fault: Option<Fault>, out: &mut Out) {
        let Closed { number, has_failed, leaves_commands, .. } = turn;
        self.gate.abandon(number);
        self.records.retain(|record| record.number != number);
        let fault = turn.fault.or(fault);
        match turn.stored {
            Some((sequences, end)) => {
                let turn = Finished { number, fault, has_failed, sequences, end };
                self.storing.begin(turn, leaves_commands, out);
            }
            None => out.emit(Effect::End(number, fault)),
        }
        if self.gate.current_turn().is_none() {
            out.emit(Effect::CancelTools);
        }
    }

    /// No event that a transcript could show lies between the last and the one with this sequence.
    pub(crate) fn skip_to(&mut self, sequence: u64) {
        let begun = self.records.iter_mut().filter(|record| !record.sequences.is_empty());
        begun.for_each(|record| record.sequences.push(sequence..sequence));
    }

    /// The transcript has been rewritten, and may be numbered anew.
    pub(crate) fn forget_sequences(&mut self, out: &mut Out) {
        self.records.iter_mut().for_each(|record| record.sequences.clear());
        self.storing.waive(out);
    }

    /// Takes back a turn whose message has not arrived, or has begun none.
    pub(crate) fn withdraw(&mut self, number: TurnNumber, why: &Fault, out: &mut Out) {
        self.gate.abandon(number);
        self.end_abandoned(why, out);
    }

    /// Ends each turn that the gate has given up, and tells subscribers, who get no `done`.
    pub(crate) fn end_abandoned(&mut self, why: &Fault, out: &mut Out) {
        for record in self.records.extract_if(.., |it| !self.gate.is_open(it.number)) {
            self.commands.close(record.number, false);
            let why = record.verdict.unwrap_or_else(|| why.clone());
            if record.is_echoed {
                out.announce(failed_status(&why, record.id), vec![record.number]);
            }
            out.emit(Effect::End(record.number, Some(why)));
        }
    }

    /// Ends every turn. Whoever calls this has told the subscribers.
    pub(crate) fn fail_all(&mut self, why: &Fault, out: &mut Out) {
        self.gate.abandon_all();
        self.commands.close_all();
        self.records.drain(..).for_each(|it| out.emit(Effect::End(it.number, Some(why.clone()))));
        out.emit(Effect::CancelTools);
    }
}

/// Stands for the end that the runtime has not given: of one turn, or without an id of all.
pub(crate) fn failed_status(why: &Fault, turn_id: Option<String>) -> Event {
    let mut status = Status::default();
    (status.turn_status, status.synthetic) = (TurnStatus::Failed, true);
    (status.message, status.turn_id) = (Some(why.to_string()), turn_id);
    Event::Status(status)
}
