//! A message between its write and the knowledge of what became of it.

use std::sync::Arc;
use std::time::Duration;

use ade_protocol::Event;
use ade_protocol::event::DeliveryState;
use ade_protocol::outcome::SteerReceipt;

use crate::fault::{Cause, Class, Failure, Fault};
use crate::io::{Answer, CallId, Message, Outcome, Ticket, TurnNumber};
use crate::quirks;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::turns::{Claim, Turns};

/// How long a message whose call was cut off gets to show that it arrived.
const ECHO_WAIT: Duration = Duration::from_secs(2);

/// Who is to hear what became of a message.
#[derive(Debug)]
pub(super) enum Sender {
    Caller(Ticket),
    /// The caller has stopped waiting.
    Nobody,
    /// It repeats a turn, whose end says how it went.
    Turn,
    /// The client sends a displaced message again. Subscribers know it by this id.
    Client(String),
}

#[derive(Debug)]
pub(super) struct Letter {
    pub(super) sender: Sender,
    pub(super) message: Arc<Message>,
    pub(super) claim: Claim,
}

impl Letter {
    pub(super) fn is_steer(&self) -> bool {
        matches!(*self.message, Message::Steer(_))
    }
}

/// Where a message is expected to land.
#[derive(Debug, Clone, Copy)]
pub(super) enum Aim {
    NewTurn(TurnNumber),
    Running(TurnNumber),
}

#[derive(Debug)]
enum Stage {
    Writing,
    Answered(Result<Answer, Cause>),
    /// The call was cut off, and the events of the meantime have not come yet.
    Replaying(Cause, Time),
    Listening(Cause, Time),
}

/// What became of a message.
pub(super) enum Landing {
    Taken(Outcome),
    Failed(Failure),
    /// The runtime does not have it, and it goes back to the line, to wait for a turn if need be.
    Returned(Option<TurnNumber>),
}

#[derive(Debug)]
pub(super) struct Flight {
    pub(super) letter: Letter,
    pub(super) aim: Aim,
    pub(super) call: CallId,
    stage: Stage,
    /// Set once the runtime has shown that it has the message: what a steer's echo amounts to.
    sign: Option<SteerReceipt>,
    has_begun_turn: bool,
    is_refused: bool,
}

impl Flight {
    pub(super) fn new(letter: Letter, aim: Aim, call: CallId) -> Self {
        let (stage, sign) = (Stage::Writing, None);
        Self { letter, aim, call, stage, sign, has_begun_turn: false, is_refused: false }
    }

    pub(super) fn has_arrived(&self) -> bool {
        self.sign.is_some()
    }

    pub(super) fn is_writing(&self) -> bool {
        matches!(self.stage, Stage::Writing)
    }

    pub(super) fn observe(&mut self, event: &Event, turn: Option<TurnNumber>, turns: &Turns) {
        if let Event::UserMessage(echo) = event
            && self.letter.claim.fits(echo)
            && self.sign.is_none()
        {
            let receipt = self.sign.insert(SteerReceipt::default());
            receipt.steer_id = echo.steer_id.clone().unwrap_or_default();
            receipt.queued = echo.delivery_state == Some(DeliveryState::Queued);
            self.has_begun_turn = Claim::AnyTurn.fits(echo);
        }
        if let Aim::NewTurn(ours) = self.aim
            && turn == Some(ours)
        {
            self.sign.get_or_insert_default();
            self.is_refused |= turns.is_refused(ours);
        }
    }

    pub(super) fn answer(&mut self, answer: Result<Answer, Cause>, out: &Out) {
        self.stage = match answer {
            Err(cut) if matches!(cut.class, Class::Cut | Class::Unanswered) => {
                Stage::Replaying(cut, out.after(PATIENCE))
            }
            answer => Stage::Answered(answer),
        };
    }

    /// `None` while that is not known.
    pub(super) fn landing(&mut self, standing: &Standing, out: &mut Out) -> Option<Landing> {
        let is_displaced = matches!(self.letter.sender, Sender::Client(_));
        match &self.stage {
            // Some providers answer a steer that begins a turn only when the turn has ended.
            Stage::Writing if self.letter.is_steer() && self.has_begun_turn => self.by_events(),
            Stage::Writing => None,
            Stage::Answered(Ok(answer)) => Some(self.by_answer(answer)),
            Stage::Answered(Err(cause)) => Some(self.by_failure(cause)),
            _ if self.has_arrived() => self.by_events(),
            Stage::Replaying(cut, _) if standing.is_ready() => {
                // One that begins a turn may have to wait for OpenCode's server to start.
                let is_slow = is_displaced && matches!(self.aim, Aim::NewTurn(_));
                let wait = if is_slow { PATIENCE } else { ECHO_WAIT };
                self.stage = Stage::Listening(cut.clone(), out.after(wait));
                self.landing(standing, out)
            }
            Stage::Replaying(..) if is_displaced && !matches!(standing, Standing::Failed(_)) => {
                None
            }
            Stage::Replaying(cut, until) => (standing.despair(*until, out).is_some())
                .then(|| Landing::Failed(cut.clone().into())),
            Stage::Listening(cut, _) if !standing.is_ready() => {
                self.stage = Stage::Replaying(cut.clone(), out.after(PATIENCE));
                self.landing(standing, out)
            }
            // The host's message is never sent again, since the model could then get it twice. A
            // displaced one is, if the connection that could still bring it has ended.
            Stage::Listening(cut, until) => {
                out.has_passed(*until).then(|| match self.letter.sender {
                    Sender::Client(_) if cut.class == Class::Cut => Landing::Returned(None),
                    _ => Landing::Failed(cut.clone().into()),
                })
            }
        }
    }

    /// For when no answer will come.
    pub(super) fn give_up(&self, why: &Fault) -> Landing {
        self.by_events().unwrap_or_else(|| Landing::Failed(why.clone().into()))
    }

    fn by_events(&self) -> Option<Landing> {
        let receipt = self.sign.clone()?;
        Some(self.by_answer(&match self.letter.is_steer() {
            true => Answer::Steered(receipt),
            false => Answer::Done,
        }))
    }

    fn by_answer(&self, answer: &Answer) -> Landing {
        let refusal = match answer {
            _ if self.is_refused => Fault::TurnInFlight,
            Answer::Steered(receipt) => match receipt.reason.as_deref() {
                None => return Landing::Taken(Outcome::Steered(receipt.clone())),
                Some("queue_full") => Fault::QueueFull,
                Some(reason) => Fault::SteerRefused(reason.to_owned()),
            },
            Answer::RolledBack(it) => return Landing::Taken(Outcome::RolledBack(it.clone())),
            _ => return Landing::Taken(Outcome::Done),
        };
        Landing::Failed(Failure { fault: refusal, is_unsent: true })
    }

    fn by_failure(&self, cause: &Cause) -> Landing {
        match (cause.class, self.aim) {
            (Class::Offline, _) => Landing::Returned(None),
            (_, Aim::Running(turn)) if quirks::is_late_steer(&cause.to_string()) => {
                Landing::Returned(Some(turn))
            }
            _ => {
                let is_unsent = !self.has_arrived();
                Landing::Failed(Failure { fault: cause.clone().into(), is_unsent })
            }
        }
    }
}
