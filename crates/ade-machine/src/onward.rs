//! Gets a turn of ours past a session that cannot be used, a full context or a model that is out.
//!
//! The turn stays open while the thread moves to a new session, and its message then goes again.
//! Its readers are not shown the failure, unless that turns out to be its end.

use std::time::Duration;

use ade_protocol::Envelope;
use ade_protocol::Event;
use ade_protocol::action::SendMessage;
use ade_protocol::event::{ContinuationReason as Reason, Done, TurnStatus, UserMessage};
use ade_protocol::outcome::StopMode;
use ade_protocol::transcript::Usage;

use crate::fault::{Cause, Fault};
use crate::io::{Answer, Call, CallId, Continuation, Effect, Message, TurnNumber};
use crate::line::Line;
use crate::queue::{Queue, is_command, send_again};
use crate::stops::WIND_UP;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::troubles;
use crate::turns::{Claim, Closed, Turns};

/// How long a provider may go on trying a model again, if the thread has a fallback.
const RETRYING: Duration = Duration::from_secs(10);
/// The same for a turn that could not be repeated.
const RETRYING_AFTER_TOOL: Duration = Duration::from_secs(60);
const QUEUE_WAIT: Duration = Duration::from_secs(2);
/// Each halves the recap, and this many leave nothing of the largest.
const MOST_SHRINKS: u32 = 10;

/// Whether a thread may move at the end of a turn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leave {
    Given,
    /// It may begin no turn, or something is on its way to the session.
    Denied,
    /// The turn is being stopped.
    Unwanted,
}

/// One run of a turn's message.
#[derive(Debug, Default)]
struct Attempt {
    echo: Option<UserMessage>,
    sequence: Option<u64>,
    /// It has run a tool or taken a steer, so its message alone would not bring it back.
    has_acted: bool,
    trouble: Option<(Reason, String)>,
    retrying_since: Option<Time>,
    /// It is to be given up, once nothing else is on its way to the session.
    is_hopeless: bool,
    /// The client has interrupted it, since the provider kept trying a model that is out.
    is_given_up: bool,
    withheld: Vec<(Envelope, Option<Usage>)>,
}

impl Attempt {
    /// The model has answered after all.
    fn go_ahead(&mut self) {
        (self.retrying_since, self.is_hopeless) = (None, false);
        self.trouble.take_if(|_| !self.is_given_up);
    }
}

#[derive(Debug)]
enum Stage {
    /// The runtime is about to cancel the queue or to go on with it, unless it holds it past this time.
    Settling(Time, Continuation),
    Continuing(CallId),
    /// The message goes once the thread is in step, unless that takes until this time.
    Repeating(Time),
    Over(Option<Fault>),
}

/// That of a turn that is given up. Until it is over, a message could be lost to it.
#[derive(Debug)]
enum Interrupt {
    Asking(CallId),
    /// Its events, and after a cut its lost answer, have yet to come.
    Answered(Duration),
    Settling(Time),
}

#[derive(Debug)]
struct Move {
    stage: Stage,
    reason: Reason,
    message: (SendMessage, Claim),
    ending: Closed,
}

#[derive(Debug)]
struct Journey {
    turn: TurnNumber,
    attempt: Attempt,
    moving: Option<Move>,
    has_shown_echo: bool,
    fallbacks: usize,
    shrinks: u32,
    has_lost_session: bool,
}

impl Journey {
    fn can_get_past(&self, reason: &Reason, fallbacks: usize) -> bool {
        match reason {
            Reason::ContextFull => self.shrinks < MOST_SHRINKS,
            reason if reason.is_fallback() => self.fallbacks < fallbacks,
            _ => !self.has_lost_session,
        }
    }

    fn show(&mut self, out: &mut Out) {
        for (envelope, spent) in self.attempt.withheld.drain(..) {
            out.emit(Effect::Show { envelope, turn: self.turn, spent });
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Onward {
    journeys: Vec<Journey>,
    interrupts: Vec<Interrupt>,
    /// How many other models the thread has.
    pub(crate) fallbacks: usize,
}

impl Onward {
    fn journey(&mut self, turn: TurnNumber) -> &mut Journey {
        let index = self.journeys.iter().position(|it| it.turn == turn).unwrap_or_else(|| {
            let (attempt, moving, has_shown_echo, has_lost_session) = Default::default();
            let (fallbacks, shrinks) = (0, 0);
            let journey = Journey {
                turn,
                attempt,
                moving,
                has_shown_echo,
                fallbacks,
                shrinks,
                has_lost_session,
            };
            // It is large, and there is seldom a second.
            self.journeys.reserve_exact(1);
            self.journeys.push(journey);
            self.journeys.len() - 1
        });
        &mut self.journeys[index]
    }

    pub(crate) fn is_moving(&self) -> bool {
        self.journeys.iter().any(|it| it.moving.is_some())
    }

    /// The same, or a turn is being ended for that.
    pub(crate) fn is_leaving(&self) -> bool {
        !self.interrupts.is_empty()
            || self
                .journeys
                .iter()
                .any(|it| it.moving.is_some() || it.attempt.is_hopeless || it.attempt.is_given_up)
    }

    /// Takes an event of a turn of ours, and says whether its readers are to have it now.
    pub(crate) fn observe(
        &mut self,
        turn: TurnNumber,
        (envelope, spent): (&Envelope, Option<Usage>),
        out: &mut Out,
    ) -> bool {
        let fallbacks = self.fallbacks;
        let journey = self.journey(turn);
        let trouble = troubles::of(envelope);
        let is_passable = trouble.as_ref().is_some_and(|it| journey.can_get_past(it, fallbacks));
        let has_fallback = journey.fallbacks < fallbacks && journey.attempt.echo.is_some();
        let (attempt, event) = (&mut journey.attempt, envelope.event());
        let is_withheld = match event {
            Event::UserMessage(echo) if attempt.echo.is_none() && echo.begins_turn() => {
                (attempt.echo, attempt.sequence) = (Some(echo.clone()), envelope.sequence());
                return !journey.has_shown_echo;
            }
            Event::UserMessage(echo) => {
                attempt.has_acted |= troubles::joins_turn(echo);
                false
            }
            Event::Activity(activity) if activity.provider_retry && has_fallback => {
                let since = *attempt.retrying_since.get_or_insert(out.now);
                let patience = if attempt.has_acted { RETRYING_AFTER_TOOL } else { RETRYING };
                if out.after(troubles::retry_wait(activity)) >= since + patience {
                    let detail = activity.detail.clone().unwrap_or_default();
                    attempt.trouble.get_or_insert((Reason::Outage, detail));
                    attempt.is_hopeless = true;
                }
                return true;
            }
            Event::Error(error) => {
                attempt.trouble = trouble.map(|reason| (reason, error.message.clone()));
                is_passable
            }
            Event::ApiRetry(_) | Event::SystemNotice(_) | Event::Done(_) => {
                let detail = attempt.withheld.iter().rev().find_map(|(it, _)| match it.event() {
                    Event::Text(said) => Some(said.text.clone()),
                    _ => None,
                });
                if trouble.is_some()
                    || matches!(event, Event::Done(it) if it.api_error_status.is_some())
                {
                    attempt.trouble = trouble.map(|reason| (reason, detail.unwrap_or_default()));
                }
                match event {
                    Event::Done(done) => has_failed(done, attempt) && attempt.trouble.is_some(),
                    _ => is_passable && matches!(event, Event::SystemNotice(_)),
                }
            }
            Event::Status(status) => {
                status.turn_status == TurnStatus::Failed
                    || (status.turn_status == TurnStatus::Interrupted && attempt.is_given_up)
            }
            Event::Text(said) if troubles::may_be_failure(said) => true,
            Event::Text(_) | Event::Reasoning(_) => {
                attempt.go_ahead();
                journey.show(out);
                false
            }
            _ if troubles::is_action(event) => {
                attempt.go_ahead();
                attempt.has_acted = true;
                journey.show(out);
                false
            }
            _ => false,
        };
        if is_withheld {
            journey.attempt.withheld.push((envelope.clone(), spent));
        } else if matches!(event, Event::Done(_)) {
            journey.show(out);
        }
        !is_withheld
    }

    /// Ends a turn that has had its `done`, or moves the thread if that helps.
    pub(crate) fn finish(
        &mut self,
        ending: Closed,
        (done, leave): (&Done, Leave),
        (turns, queue): (&mut Turns, &mut Queue),
        out: &mut Out,
    ) {
        let (turn, fallbacks) = (ending.number(), self.fallbacks);
        let journey = self.journey(turn);
        let attempt = &journey.attempt;
        let trouble = attempt.trouble.clone().filter(|(reason, _)| {
            leave == Leave::Given
                && !ending.has_fault()
                && has_failed(done, attempt)
                && journey.can_get_past(reason, fallbacks)
        });
        let Some((reason, detail)) = trouble else {
            let is_cut_short = done.status == TurnStatus::Interrupted && attempt.is_given_up;
            let fault = (is_cut_short && leave != Leave::Unwanted).then_some(Fault::GivenUp);
            journey.show(out);
            return turns.end(ending, fault, out);
        };
        // A provider that does not start echoes nothing.
        let send = match ending.untaken.as_deref() {
            Some(Message::Send(send) | Message::Repeat(send)) => Some(send.clone()),
            Some(Message::Steer(steer)) => Some(steer.clone().into()),
            _ => attempt.echo.as_ref().map(send_again),
        };
        let send = send.filter(|send| !attempt.has_acted && !is_command(&send.metadata));
        let (may_repeat, mut send) = (send.is_some(), send.unwrap_or_else(|| SendMessage::new("")));
        let continuation =
            Continuation { reason: reason.clone(), detail, echo: attempt.sequence, may_repeat };
        let claim = queue.mark(&send.text, &mut send.metadata);
        match &reason {
            Reason::ContextFull => journey.shrinks += 1,
            reason if reason.is_fallback() => journey.fallbacks += 1,
            _ => journey.has_lost_session = true,
        }
        turns.reopen(turn, claim.clone(), out);
        let stage = Stage::Settling(out.after(QUEUE_WAIT), continuation);
        journey.moving = Some(Move { stage, reason, message: (send, claim), ending });
    }

    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        let is_its = |it: &&mut Interrupt| matches!(it, Interrupt::Asking(call) if *call == id);
        if let Some(interrupt) = self.interrupts.iter_mut().find(is_its) {
            answer.as_ref().err().inspect(|cause| out.report("interrupt", (*cause).clone()));
            *interrupt = Interrupt::Answered(if answer.is_ok() { Duration::ZERO } else { WIND_UP });
        }
        for Journey { moving, attempt, .. } in &mut self.journeys {
            let is_its = |it: &&mut Move| matches!(it.stage, Stage::Continuing(call) if call == id);
            let Some(moving) = moving.as_mut().filter(is_its) else { continue };
            moving.stage = match answer {
                Ok(Answer::Yes) => Stage::Repeating(out.after(PATIENCE)),
                Ok(_) if moving.reason.is_fallback() => {
                    Stage::Over(Some(Fault::NotRepeated(moving.reason.clone())))
                }
                Ok(_) => Stage::Over(None),
                Err(cause) => {
                    out.report("continue", cause.clone());
                    // A turn that has failed says why. One that was interrupted would seem to be well.
                    Stage::Over(attempt.is_given_up.then(|| cause.clone().into()))
                }
            };
        }
    }

    pub(crate) fn advance(
        &mut self,
        standing: &Standing,
        (turns, line, queue): (&mut Turns, &mut Line, &Queue),
        out: &mut Out,
    ) {
        self.interrupts.retain_mut(|interrupt| {
            if let (Interrupt::Answered(wait), true) = (&interrupt, standing.is_ready()) {
                *interrupt = Interrupt::Settling(out.after(*wait));
            }
            !matches!(interrupt, Interrupt::Settling(until) if out.has_passed(*until))
        });
        self.journeys.retain(|it| turns.gate.is_open(it.turn));
        for journey in &mut self.journeys {
            let Some(moving) = &mut journey.moving else {
                let is_clear = standing.is_ready() && !line.has_any_in_the_air(turns);
                if is_clear && std::mem::take(&mut journey.attempt.is_hopeless) {
                    journey.attempt.is_given_up = true;
                    self.interrupts
                        .push(Interrupt::Asking(out.call(Call::Interrupt(StopMode::DropQueue))));
                }
                continue;
            };
            match &moving.stage {
                // The next turn meets the same trouble, and moves the thread then.
                Stage::Settling(..)
                    if queue.is_delivering() || turns.gate.current_turn() != Some(journey.turn) =>
                {
                    moving.stage =
                        Stage::Over(journey.attempt.is_given_up.then_some(Fault::GivenUp));
                }
                Stage::Settling(until, continuation)
                    if queue.is_empty() || out.has_passed(*until) =>
                {
                    moving.stage =
                        Stage::Continuing(out.call(Call::Continue(continuation.clone())));
                }
                Stage::Repeating(until) => {
                    if let Some(why) = standing.despair(*until, out) {
                        moving.stage = Stage::Over(Some(why));
                    }
                }
                _ => {}
            }
            let is_due = |it: &mut Move| match it.stage {
                Stage::Settling(..) | Stage::Continuing(_) => false,
                Stage::Repeating(_) => standing.is_ready(),
                Stage::Over(_) => true,
            };
            let Some(Move { stage, message, ending, .. }) = journey.moving.take_if(is_due) else {
                continue;
            };
            if let Stage::Over(fault) = stage {
                journey.show(out);
                turns.end(ending, fault, out);
                continue;
            }
            let Attempt { withheld, sequence, echo, .. } = std::mem::take(&mut journey.attempt);
            let spent = withheld.into_iter().filter_map(|(_, spent)| spent).collect();
            out.emit(Effect::Repeat(journey.turn, spent));
            line.repeat(journey.turn, message, turns, out);
            // The old echo leaves the history only with a new one.
            journey.attempt.sequence = sequence;
            journey.has_shown_echo |= echo.is_some();
        }
    }
}

fn has_failed(done: &Done, attempt: &Attempt) -> bool {
    done.status == TurnStatus::Failed
        || (done.status == TurnStatus::Interrupted && attempt.is_given_up)
}
