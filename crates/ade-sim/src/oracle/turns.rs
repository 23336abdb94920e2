//! Each turn has only its own events, and ends once: well and on the disk, or for a real cause.

use ade_machine::{Fault, Ticket, Time, TurnNumber};
use ade_protocol::Event;
use ade_protocol::event::{DeliveryState, TurnStatus};
use anyhow::{Result, bail, ensure};

use super::Oracle;
use crate::runtime::{Runtime, Turn};
use crate::steps::ticket_of;
use crate::world::World;

/// A turn as the host has been shown it.
#[derive(Default)]
pub(super) struct Shown {
    /// Which of the runtime's turns it is, and since when that is known.
    real: Option<(usize, Time)>,
    sender: Option<Ticket>,
    is_awaited: bool,
    /// Those that its failure tells of.
    messages: Vec<Ticket>,
    text: String,
    status: Option<TurnStatus>,
    /// The host has interrupted this turn.
    pub(super) may_stop: bool,
    pub(super) has_ended: bool,
}

impl Oracle {
    pub(super) fn attach(&mut self, ticket: Ticket, number: TurnNumber) -> Result<()> {
        let sender = self.case(ticket).is_message.then_some(ticket);
        let shown = self.turns.entry(number).or_default();
        ensure!(!shown.has_ended, "{ticket:?} is given {number:?}, which has ended");
        (shown.sender, shown.is_awaited) = (shown.sender.or(sender), true);
        Ok(())
    }

    pub(super) fn show(
        &mut self,
        number: TurnNumber,
        index: usize,
        rt: &Runtime,
        now: Time,
    ) -> Result<()> {
        let (shown, entry) = (self.turns.entry(number).or_default(), &rt.transcript.log[index]);
        ensure!(!shown.has_ended, "{number:?} gets event #{index} after its end");
        if let Some(real) = entry.turn {
            let is_own = shown.real.get_or_insert((real, now)).0 == real
                && shown.sender.is_none_or(|it| it == rt.turns[real].input.ticket);
            ensure!(is_own, "{number:?} gets event #{index}, which is another turn's");
        }
        match entry.envelope.event() {
            Event::UserMessage(echo) => match echo.delivery_state {
                Some(DeliveryState::Queued | DeliveryState::Accepted) => {}
                _ => shown.messages.push(ticket_of(&echo.text)),
            },
            Event::Text(delta) => shown.text.push_str(&delta.text),
            Event::Done(done) => shown.status = Some(done.status.clone()),
            _ => {}
        }
        Ok(())
    }

    /// Only a turn that has failed before it did anything may begin again.
    pub(super) fn repeat(
        &mut self,
        number: TurnNumber,
        rt: &Runtime,
        world: &mut World,
    ) -> Result<()> {
        let shown = self.turns.entry(number).or_default();
        ensure!(shown.status.is_none(), "{number:?} begins again after its readers had its end");
        let Some((real, _)) = shown.real.take() else { bail!("{number:?} has not begun") };
        let turn = &rt.turns[real];
        shown.text.clear();
        ensure!(turn.status.is_some_and(|it| it != "completed"), "{number:?} is repeated in vain");
        ensure!(
            !self.case(turn.input.ticket).has_acted,
            "{number:?} is repeated, though it has acted"
        );
        world.meets("machine: repeats a turn", true);
        world.meets("machine: gives up on a model", turn.status == Some("interrupted"));
        Ok(())
    }

    pub(super) fn runs(&self, number: TurnNumber, runtime: &Runtime) -> bool {
        let real = self.turns[&number].real.map(|(real, _)| &runtime.turns[real]);
        real.is_some_and(|turn| turn.status.is_none() && turn.life == runtime.life)
    }

    pub(super) fn end(
        &mut self,
        number: TurnNumber,
        fault: Option<&Fault>,
        runtime: &Runtime,
        world: &mut World,
    ) -> Result<()> {
        let ended = Shown { has_ended: true, ..Shown::default() };
        let shown = self.turns.insert(number, ended).unwrap_or_default();
        ensure!(!shown.has_ended, "{number:?} ends twice");
        ensure!(fault.is_some() || shown.status.is_some(), "{number:?} ends with no result");
        if fault.is_some() || shown.status != Some(TurnStatus::Completed) {
            shown.messages.iter().for_each(|ticket| self.case(*ticket).is_reported = true);
        }
        match (shown.real.map(|(real, _)| &runtime.turns[real]), shown.sender, fault) {
            (Some(turn), _, Some(fault)) => {
                let is_just = self.has_cause(turn, fault, runtime, world);
                ensure!(is_just, "{number:?} fails with no cause: {fault}");
            }
            (Some(turn), _, None) => self.check_result(number, &shown, turn, runtime, world)?,
            // Nothing was written, and the message is back in the line.
            (None, _, Some(Fault::Offline)) => {}
            (None, Some(sender), Some(fault)) => self.fail(sender, fault, runtime, world)?,
            (None, ..) => {}
        }
        self.turns.entry(number).or_default().real = shown.real;
        Ok(())
    }

    fn has_cause(&mut self, turn: &Turn, fault: &Fault, rt: &Runtime, world: &mut World) -> bool {
        let is_stored = rt.has_stored(turn);
        match fault {
            // A turn that was given up for another model has no end of its own if the move fails.
            Fault::Given(_) | Fault::GivenUp | Fault::Offline
                if turn.was_retried || turn.status == Some("failed") =>
            {
                true
            }
            Fault::Given(_) | Fault::Restarted | Fault::Unfinished => turn.life < rt.life,
            Fault::NotRepeated(_) => world.meets("machine: moves on, and repeats nothing", true),
            Fault::FrozenProvider => turn.has_frozen,
            Fault::Switched => self.case(turn.input.ticket).is_before_switch,
            Fault::NoText => world.meets("machine: finds no text", turn.drops_text) || !is_stored,
            Fault::StuckSubagent => world.meets("machine: stops a stuck turn", turn.has_ghost),
            Fault::NotStored => world.meets("machine: finds a turn not stored", !is_stored),
            // These two carry the failure of a call.
            Fault::Unanswerable(_) => world.meets("machine: gives a request up", true),
            Fault::MaybeNotStored(_) => true,
            _ => false,
        }
    }

    fn check_result(
        &self,
        number: TurnNumber,
        shown: &Shown,
        turn: &Turn,
        runtime: &Runtime,
        world: &mut World,
    ) -> Result<()> {
        let case = &self.cases[turn.input.ticket.0 as usize];
        let (status, text) = (shown.status.as_ref().map(TurnStatus::as_str), &shown.text);
        ensure!(status == turn.status, "{number:?} ends as {status:?}, not {:?}", turn.status);
        let is_ours = case.is_message && shown.messages.contains(&turn.input.ticket);
        if status != Some("failed") && (is_ours || shown.is_awaited) {
            ensure!(runtime.has_stored(turn), "{number:?} ends well, but is not on the disk");
            let is_right = status != Some("completed") || *text == turn.said;
            ensure!(is_right, "{number:?} has the text {text:?}, not {:?}", turn.said);
        }
        if turn.stop_asked_at.is_some() && !shown.may_stop && !case.may_stop {
            // An interrupt names no turn, so one that crosses a `done` meets the next.
            let has_crossed = case.written_at <= turn.stop_asked_at
                && turn.stop_asked_at <= shown.real.map(|(_, since)| since);
            let is_limit = world.meets("limit: an interrupt stops the next turn", has_crossed);
            ensure!(is_limit, "{number:?} was interrupted, though nobody asked for that");
        }
        Ok(())
    }
}
