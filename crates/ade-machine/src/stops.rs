//! Stops a turn, and makes sure that it has stopped before anything else goes out.

use std::time::Duration;

use ade_protocol::outcome::{Interruption, StopMode};

use crate::fault::{Cause, Fault};
use crate::io::{Answer, Call, CallId, Outcome, Target, Ticket, TurnNumber};
use crate::quirks::Quirks;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::turns::{Gate, Moment, Turns};

/// How long a turn may take to start before it is interrupted anyway.
const START_WAIT: Duration = Duration::from_secs(20);
/// How long a turn may take to end before it is interrupted again.
const END_WAIT: Duration = Duration::from_secs(5);
const TRIES: u32 = 8;
/// Twice what Claude's wind-up, or the lost answer to an interrupt, has been seen to take.
pub(crate) const WIND_UP: Duration = Duration::from_secs(2);

#[derive(Debug)]
enum Stage {
    /// It waits for a moment at which the provider will heed it, and began to at this time.
    Aiming(Time),
    Asking(CallId),
    /// The call was cut off. Until its lost answer, the runtime would drop a new message.
    Cut(Time),
    Settling(Time),
    Ending(Time),
    /// The turn has ended, and its commands are being ended.
    Clearing(CallId),
    Over(Result<(), Fault>),
}

#[derive(Debug)]
struct Stop {
    ticket: Option<Ticket>,
    target: Target,
    stage: Stage,
    /// The turn whose end it waits for, once it has asked.
    turn: Option<TurnNumber>,
    tries: u32,
    /// It last asked with a steer on its way, which may begin a turn all the same.
    was_blind: bool,
    first_answer: Option<Interruption>,
}

/// What an interrupt goes by, besides the turns.
pub(crate) struct Sight<'a> {
    pub(crate) standing: &'a Standing,
    pub(crate) quirks: Quirks,
    pub(crate) has_queue: bool,
    /// A steer or a job may be about to join the queue, or to begin a turn.
    pub(crate) has_steer_in_the_air: bool,
}

impl Stop {
    /// Whether it is aimed at one turn, and no caller would try again.
    fn is_own(&self) -> bool {
        self.ticket.is_none() && matches!(self.target, Target::Turn(_))
    }

    fn is_ripe(&self, gate: &Gate, sight: &Sight<'_>) -> bool {
        match (gate.moment(), &self.target) {
            _ if sight.has_steer_in_the_air => false,
            (Moment::Running(turn), _)
                if sight.quirks.misses_early_interrupt && !gate.is_working_on(turn) =>
            {
                false
            }
            (Moment::Running(running), Target::Turn(turn)) => running == *turn,
            (Moment::Running(_) | Moment::Idle, Target::Thread(_)) => true,
            _ => false,
        }
    }

    fn ask(&mut self, gate: &Gate, sight: &Sight<'_>, out: &mut Out) -> Stage {
        let (turn, mode) = match &self.target {
            Target::Thread(mode) => (gate.current_turn(), mode.clone()),
            Target::Turn(turn) if sight.has_queue || sight.has_steer_in_the_air => {
                (Some(*turn), StopMode::KeepQueue)
            }
            // Only this mode settles Codex's open requests.
            Target::Turn(turn) => (Some(*turn), StopMode::DropQueue),
        };
        (self.turn, self.tries) = (turn, self.tries + 1);
        self.was_blind = sight.has_steer_in_the_air;
        Stage::Asking(out.call(Call::Interrupt(mode)))
    }

    /// The next stage, if this one is over.
    fn step(&mut self, turns: &Turns, sight: &Sight<'_>, out: &mut Out) -> Option<Stage> {
        let (gate, interrupted) = (&turns.gate, &turns.commands.interrupted);
        let has_ended = self.turn.is_none_or(|turn| !gate.is_open(turn));
        // An interrupt of the thread that has had no answer may not have reached its queue.
        let is_done = match self.target {
            Target::Turn(turn) => !gate.is_open(turn),
            Target::Thread(_)
                if self.was_blind
                    && gate.current_turn().is_some()
                    && !keeps_queue(&self.target) =>
            {
                false
            }
            Target::Thread(_) => has_ended && self.first_answer.is_some(),
        };
        match self.stage {
            Stage::Asking(_) | Stage::Clearing(_) | Stage::Over(_) => None,
            Stage::Aiming(_) | Stage::Ending(_) if is_done => Some(match interrupted.is_empty() {
                true => Stage::Over(Ok(())),
                false => Stage::Clearing(out.call(Call::EndCommands(interrupted.clone()))),
            }),
            // Giving up on a turn that still runs would let the next message meet it.
            Stage::Aiming(_) | Stage::Cut(_)
                if self.is_own()
                    && matches!(sight.standing, Standing::Waiting | Standing::SetBack(_)) =>
            {
                None
            }
            Stage::Aiming(since) | Stage::Cut(since) if !sight.standing.is_ready() => {
                let refusal = if self.tries == 0 { Standing::refusal } else { Standing::despair };
                refusal(sight.standing, since + PATIENCE, out).map(|why| Stage::Over(Err(why)))
            }
            Stage::Aiming(_) if self.tries == TRIES => Some(Stage::Over(Err(Fault::Unstoppable))),
            Stage::Aiming(since) => {
                let is_due = self.is_ripe(gate, sight) || out.has_passed(since + START_WAIT);
                is_due.then(|| self.ask(gate, sight, out))
            }
            Stage::Cut(_) => Some(Stage::Settling(out.after(WIND_UP))),
            Stage::Settling(until) => out.has_passed(until).then_some(Stage::Aiming(out.now)),
            Stage::Ending(until) if !out.has_passed(until) => None,
            // It has waited long enough for the turn to start.
            Stage::Ending(_) if sight.standing.is_ready() && self.tries < TRIES => {
                Some(self.ask(gate, sight, out))
            }
            Stage::Ending(_) => Some(Stage::Aiming(out.now)),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Stops {
    stops: Vec<Stop>,
    wound_up_at: Option<Time>,
    /// The targets of those that have asked and are over, until their events have all been seen.
    unseen: Vec<Target>,
}

impl Stops {
    pub(crate) fn begin(&mut self, ticket: Option<Ticket>, target: Target, out: &mut Out) {
        let (stage, turn, first_answer) = (Stage::Aiming(out.now), None, None);
        self.stops.push(Stop {
            ticket,
            target,
            stage,
            turn,
            tries: 0,
            was_blind: false,
            first_answer,
        });
        out.has_moved = true;
    }

    pub(crate) fn abandon(&mut self, ticket: Ticket) {
        for stop in &mut self.stops {
            stop.ticket.take_if(|its| *its == ticket);
        }
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Target> {
        self.stops.iter().map(|stop| &stop.target)
    }

    pub(crate) fn is_under_way(&self) -> bool {
        !self.stops.is_empty()
    }

    /// Whether one waits to go out for the first time.
    pub(crate) fn is_waiting(&self) -> bool {
        self.stops.iter().any(|stop| stop.tries == 0 && !stop.is_own())
    }

    /// Whether a message that went out now could be lost, or be stopped in the turn's place.
    pub(crate) fn holds_messages(&self) -> bool {
        self.is_under_way() || self.wound_up_at.is_some()
    }

    /// Whether the runtime has been asked to stop a turn, and by nobody here to drop the queue.
    pub(crate) fn keeps_queue(&self) -> bool {
        let asked = self.stops.iter().filter(|stop| stop.tries > 0).map(|stop| &stop.target);
        let mut asked = asked.chain(&self.unseen).peekable();
        asked.peek().is_some() && asked.all(keeps_queue)
    }

    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        let is_its = |stop: &&mut Stop| match stop.stage {
            Stage::Asking(call) | Stage::Clearing(call) => call == id,
            _ => false,
        };
        let Some(stop) = self.stops.iter_mut().find(is_its) else { return };
        if let Stage::Clearing(_) = stop.stage {
            stop.stage = Stage::Over(answer.as_ref().map(drop).map_err(|it| it.clone().into()));
            return;
        }
        if let Ok(Answer::Stopped(interruption)) = answer {
            stop.first_answer.get_or_insert_with(|| interruption.clone());
        }
        stop.stage = match answer {
            Err(cause) if cause.is_of_link() => Stage::Cut(out.now),
            Err(cause) if stop.ticket.is_some() => Stage::Over(Err(cause.clone().into())),
            // With no caller to try again, it does so itself.
            Err(cause) => {
                out.report("interrupt", cause.clone());
                Stage::Ending(out.after(END_WAIT))
            }
            Ok(_) => Stage::Ending(out.after(END_WAIT)),
        };
    }

    /// A turn has been interrupted, though perhaps not the one that was aimed at.
    pub(crate) fn wind_up(&mut self, out: &Out) {
        self.wound_up_at = Some(out.after(WIND_UP));
    }

    /// The runtime has gone, and every turn with it. Claude's queue has not.
    pub(crate) fn restart(&mut self, out: &Out) {
        self.wound_up_at = None;
        self.stops.iter_mut().for_each(|stop| stop.stage = Stage::Aiming(out.now));
    }

    pub(crate) fn fail_all(&mut self, why: &Fault) {
        self.stops.iter_mut().for_each(|stop| stop.stage = Stage::Over(Err(why.clone())));
    }

    pub(crate) fn advance(&mut self, sight: &Sight<'_>, turns: &mut Turns, out: &mut Out) {
        for stop in &mut self.stops {
            while let Some(next) = stop.step(turns, sight, out) {
                stop.stage = next;
            }
            stop.turn.into_iter().for_each(|turn| turns.commands.note_stop(turn));
        }
        for stop in self.stops.extract_if(.., |stop| matches!(stop.stage, Stage::Over(_))) {
            let Stage::Over(result) = stop.stage else { continue };
            if sight.quirks.winds_up && stop.turn.is_some() {
                self.wound_up_at = Some(out.after(WIND_UP));
            }
            self.unseen.extend((stop.tries > 0).then(|| stop.target.clone()));
            // A turn that is stopped because it hangs must not hang for good.
            if let (Err(why), Target::Turn(turn)) = (&result, stop.target)
                && stop.ticket.is_none()
                && turns.is_condemned(turn)
            {
                turns.withdraw(turn, why, out);
            }
            let outcome = Outcome::Stopped(stop.first_answer.unwrap_or_default());
            out.conclude(stop.ticket, "interrupt", result.map(|()| outcome).map_err(Into::into));
        }
        turns.storing.release(|turn| self.stops.iter().any(|stop| stop.turn == Some(turn)), out);
        if self.stops.is_empty() {
            turns.commands.forget_stops();
        }
        if sight.standing.is_ready() {
            self.unseen.clear();
        }
        self.wound_up_at.take_if(|until| out.has_passed(*until));
    }
}

pub(crate) fn keeps_queue(target: &Target) -> bool {
    matches!(
        target,
        Target::Turn(_) | Target::Thread(StopMode::KeepQueue | StopMode::StopBackground)
    )
}
