//! Each command has one reply. Each message reaches the model once, or is reported as dropped, and
//! only something that really happened may drop it.

use std::time::Duration;

use ade_machine::{
    Class, Command, Failure, Fault, Message, Outcome, Target, Ticket, Time, WhenBusy,
};
use ade_protocol::Event;
use ade_protocol::event::DeliveryState;
use ade_protocol::outcome::StopMode;
use anyhow::{Result, bail, ensure};

use super::Oracle;
use crate::runtime::Runtime;
use crate::steps::{contents, text_of, ticket_of};
use crate::world::World;

/// How long a command may wait for the link or for its moment, and then fail.
const PATIENCE: Duration = Duration::from_secs(60);

/// A command, and its message if it has one.
#[derive(Default)]
pub(super) struct Case {
    since: Time,
    target: Option<Target>,
    is_replied: bool,
    is_abandoned: bool,
    is_unsent: bool,
    /// It has failed, though the runtime may have it.
    is_in_doubt: bool,
    pub(super) text: String,
    /// A crash has taken the event of its edit.
    pub(super) has_lost_edit: bool,
    pub(super) is_message: bool,
    pub(super) is_read: bool,
    pub(super) has_acted: bool,
    pub(super) is_restored: bool,
    is_sent_again: bool,
    /// A switch of model that may interrupt waits behind it.
    pub(super) is_before_switch: bool,
    /// The rest is of its newest write.
    pub(super) written_at: Option<Time>,
    pub(super) is_taken: bool,
    pub(super) is_echoed: bool,
    /// The host has interrupted the whole thread.
    pub(super) may_stop: bool,
    /// Something has happened that may drop it.
    pub(super) may_drop: bool,
    /// The host can tell that the model may not have it.
    pub(super) is_reported: bool,
}

impl Case {
    /// Whether it has gone out, and may yet show itself as a turn.
    fn is_in_the_air(&self) -> bool {
        let is_open = self.is_message || self.is_taken || !self.is_replied;
        self.written_at.is_some() && is_open && !self.is_echoed && !self.is_reported
    }

    pub(super) fn read(&mut self, text: &str, world: &mut World) -> Result<()> {
        // A turn was given up for a fallback, the move failed, and the host undid that interrupt.
        let is_asked_for = self.is_read && self.is_restored && self.is_sent_again;
        let is_once = !self.is_read
            || world.meets("limit: the host restores what was sent again", is_asked_for);
        ensure!(is_once, "the model gets {text} twice");
        ensure!(!self.is_unsent, "the model gets {text}, which was called unsent");
        let is_current =
            text == self.text || world.meets("limit: a crash hides an edit", self.has_lost_edit);
        ensure!(is_current, "the model gets {text} in place of {}", self.text);
        self.is_read = true;
        Ok(())
    }

    pub(super) fn conclude(&self) -> Result<()> {
        let Self { text, is_abandoned, .. } = self;
        ensure!(self.is_replied || *is_abandoned, "the command of {text} gets no reply");
        if self.is_message && !self.is_read {
            ensure!(self.is_reported || *is_abandoned, "{text} is lost, and nobody is told");
            let was_accepted =
                self.is_taken || !(self.is_unsent || self.is_in_doubt || *is_abandoned);
            ensure!(!was_accepted || self.may_drop, "{text} is dropped with no cause");
        }
        Ok(())
    }
}

impl Oracle {
    pub(crate) fn command(&mut self, ticket: Ticket, command: &Command, now: Time) {
        let mut case = Case { since: now, text: text_of(ticket), ..Case::default() };
        // An interrupt reaches the messages before it, and none after it.
        match command {
            Command::Message(_) => case.is_message = true,
            Command::Interrupt(Target::Turn(turn)) => {
                self.turns.entry(*turn).or_default().may_stop = true;
            }
            Command::Interrupt(Target::Thread(mode)) => self.cases.iter_mut().for_each(|it| {
                it.may_stop = true;
                it.may_drop |= *mode == StopMode::DropQueue;
            }),
            Command::Job(job) if job.when_busy == WhenBusy::Interrupt => {
                for it in &mut self.cases {
                    (it.is_before_switch, it.may_stop, it.may_drop) = (true, true, true);
                }
            }
            _ => {}
        }
        if let Command::Interrupt(target) = command {
            case.target = Some(target.clone());
        }
        self.cases.push(case);
    }

    pub(crate) fn abandon(&mut self, ticket: Ticket, world: &mut World) {
        let case = self.case(ticket);
        case.is_abandoned = !case.is_replied;
        world.meets("race: a future is dropped in flight", case.is_abandoned && case.is_taken);
    }

    pub(super) fn write(&mut self, it: &Message, world: &mut World) -> Result<()> {
        let case = self.case(ticket_of(contents(it).0));
        let is_first = case.written_at.replace(world.now).is_none();
        ensure!(
            !is_first || !case.is_abandoned,
            "{} goes out after its future was dropped",
            case.text
        );
        if let Message::Repeat(_) = it {
            (case.is_taken, case.is_echoed, case.is_read) = (false, false, false);
            // Its caller has had a reply, so only its turn can say that it has failed.
            (case.is_in_doubt, case.is_reported, case.is_message) = (true, false, true);
            self.is_continuing = false;
            return Ok(());
        }
        case.is_sent_again |= world.meets("machine: sends a queued message again", case.is_taken);
        (case.is_taken, case.is_echoed) = (false, false);
        let is_doomed = case.is_before_switch;
        (case.may_stop, case.may_drop, case.is_reported) = (is_doomed, is_doomed, false);
        Ok(())
    }

    fn steer(&mut self, id: &str, runtime: &Runtime) -> &mut Case {
        self.case(runtime.steers[ticket_of(id).0 as usize])
    }

    /// What one of the runtime's events tells the host of its messages.
    pub(super) fn note_news(&mut self, event: &Event, runtime: &Runtime) {
        match event {
            Event::UserMessage(echo) => {
                let case = self.case(ticket_of(&echo.text));
                case.is_echoed |= echo.text == case.text || case.has_lost_edit;
                case.is_reported |= echo.delivery_state == Some(DeliveryState::Unprocessed);
            }
            Event::SystemNotice(notice) => {
                notice
                    .cancelled_steer()
                    .into_iter()
                    .for_each(|id| self.steer(id, runtime).is_reported = true);
            }
            Event::QueueRecovery(recovery) => {
                for it in &recovery.restored_steers {
                    self.steer(&it.steer_id, runtime).is_reported = false;
                }
            }
            _ => {}
        }
    }

    /// The same for one of the machine's own, which has to be true.
    pub(super) fn announce(&mut self, event: &Event, runtime: &Runtime) -> Result<()> {
        match event {
            Event::SystemNotice(notice) => {
                let case = self.steer(notice.cancelled_steer().unwrap_or_default(), runtime);
                ensure!(case.may_drop, "{} is called dropped, with no cause", case.text);
                case.is_reported = true;
            }
            // This ends all turns, even one whose steer has had no echo.
            Event::Status(status) if status.turn_id.is_none() => {
                for case in &mut self.cases {
                    case.is_reported |= case.is_taken && !case.is_echoed && !case.has_lost_edit;
                }
            }
            Event::Gap(_) => bail!("subscribers are told of a gap, though all could be read"),
            _ => {}
        }
        Ok(())
    }

    /// Whether the runtime has a message whose call ended with no sign of that.
    pub(super) fn is_unseen(&mut self, ticket: Ticket, rt: &Runtime, world: &mut World) -> bool {
        let case = self.case(ticket);
        let had_no_sign = !case.is_echoed || rt.echoes_late(ticket);
        let is_unseen = had_no_sign && (case.is_in_doubt || case.is_abandoned);
        world.meets("limit: a call meets a turn with no echo yet", is_unseen)
    }

    pub(super) fn reply(
        &mut self,
        ticket: Ticket,
        result: &Result<Outcome, Failure>,
        runtime: &Runtime,
        world: &mut World,
    ) -> Result<()> {
        let case = self.case(ticket);
        ensure!(!case.is_replied && !case.is_abandoned, "{ticket:?} gets a reply too many");
        case.is_replied = true;
        match (result, case.target.clone()) {
            (Err(Failure { fault, is_unsent }), _) => {
                ensure!(!(*is_unsent && case.is_read), "{ticket:?} is called unsent, but was read");
                (case.is_unsent, case.is_in_doubt) = (*is_unsent, !is_unsent);
                self.fail(ticket, fault, runtime, world)?;
            }
            (Ok(_), Some(Target::Turn(number))) => {
                ensure!(!self.runs(number, runtime), "{number:?} is called stopped, but runs");
            }
            (Ok(_), Some(Target::Thread(StopMode::DropQueue))) => {
                let running = runtime.running().map(|turn| &turn.input);
                for left in runtime.queue.iter().chain(running).map(|input| input.ticket) {
                    let is_unseen = self.is_unseen(left, runtime, world);
                    ensure!(is_unseen, "all is called stopped, but {left:?} is left");
                }
            }
            (Ok(_), _) => {}
        }
        Ok(())
    }

    /// A command has failed, or the turn of a `send` before any sign of it.
    pub(super) fn fail(
        &mut self,
        ticket: Ticket,
        fault: &Fault,
        runtime: &Runtime,
        world: &mut World,
    ) -> Result<()> {
        let is_writing = self.is_continuing || self.cases.iter().any(Case::is_in_the_air);
        let is_busy = is_writing || self.turns.values().any(|it| !it.has_ended);
        let case = self.case(ticket);
        let has_waited = world.now >= case.since + PATIENCE;
        let is_refused = case.written_at.is_some() && !case.is_taken;
        let is_just = match fault {
            Fault::Offline => has_waited,
            Fault::TurnInFlight => !case.is_taken && (is_busy || has_waited || is_refused),
            Fault::QueueFull => is_refused,
            Fault::Switched => case.is_before_switch,
            // Its turn is a message whose call has had no answer.
            Fault::Unstoppable => is_writing,
            Fault::NoSuchRequest(_) | Fault::Given(_) if !case.is_message => true,
            Fault::Given(cause) if cause.class == Class::Offline => false,
            Fault::Given(_) if !case.is_taken || case.may_drop => true,
            Fault::Given(_) if !case.is_echoed => {
                world.meets("limit: a message fails before its echo", runtime.echoes_late(ticket))
                    || world.meets("limit: a message fails in a long outage", has_waited)
            }
            _ => false,
        };
        ensure!(is_just, "{ticket:?} fails with no cause: {fault}");
        case.is_reported = true;
        Ok(())
    }
}
