//! Tells whose turn an event belongs to, and when a message or an interrupt may go out.
//!
//! The runtime gives a sender no turn id, and loses messages that arrive at the wrong moment. All
//! that is known about those moments is here.

use std::collections::VecDeque;

use ade_protocol::Event;
use ade_protocol::event::{TurnStatus, UserMessage};

use crate::io::TurnNumber;
use crate::quirks::{is_busy_refusal, is_compaction, is_leftover};

/// The member of a message's `metadata` by which its sender knows the echo.
pub(crate) const CLAIM_FIELD: &str = "adeSdkClaim";
/// The member that says that the host meant the message as a command.
pub(crate) const COMMAND_FIELD: &str = "adeSdkCommand";
/// How many ended turns are remembered, so that their late events are not taken for a new turn's.
const REMEMBERED_TURNS: usize = 16;

/// How to know the echo of a message of ours.
#[derive(Debug, Clone)]
pub(crate) enum Claim {
    /// By its token, or by its text where the runtime leaves the token out.
    Message { token: String, text: String },
    /// By its beginning a turn. A rerun, or a turn that the runtime words itself, takes no token.
    AnyTurn,
}

impl Claim {
    pub(crate) fn fits(&self, echo: &UserMessage) -> bool {
        match (self, echo.metadata[CLAIM_FIELD].as_str()) {
            (Self::AnyTurn, _) => echo.begins_turn(),
            (Self::Message { token, .. }, Some(echoed)) => token == echoed,
            (Self::Message { text, .. }, None) => text.trim() == echo.text.trim(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Our message is on its way.
    Written,
    /// The runtime has echoed the message. Codex ignores an interrupt until the next stage.
    Announced,
    /// The provider has started, and has named the turn.
    Started,
    /// The provider has shown that it works on the message. An interrupt that comes sooner can
    /// overtake the message, which Claude or OpenCode then answers all the same.
    Working,
    /// The closing status has come, and `done` is next.
    Closing,
}

#[derive(Debug)]
struct Open {
    number: TurnNumber,
    id: Option<String>,
    stage: Stage,
    /// Set until our message is echoed.
    claim: Option<Claim>,
    /// The runtime carries some commands out itself, and completes them under an id of their own.
    may_end_unstarted: bool,
}

impl Open {
    fn is_leftover(&self) -> bool {
        self.id.as_deref().is_some_and(is_leftover)
    }
}

/// Whether something may go out now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// No turn runs.
    Idle,
    /// A turn runs, and can be steered or interrupted.
    Running(TurnNumber),
    /// A turn is about to start. A second message would be refused, and a steer could be lost.
    Starting,
    /// It will be one of the others in a moment. What is sent now could be lost.
    Unsettled,
}

#[derive(Debug, Default)]
pub(crate) struct Gate {
    open: Vec<Open>,
    ended: VecDeque<String>,
    turns: u64,
    /// A turn has ended, and a queued message is about to begin the next.
    handover: bool,
}

impl Gate {
    /// Takes the next event, and returns its turn. `is_queued` says whether messages now wait.
    pub(crate) fn observe(&mut self, event: &Event, is_queued: bool) -> Option<TurnNumber> {
        let id = event.turn_id();
        if let Event::SystemNotice(notice) = event
            && notice.cancelled_steer().is_some()
        {
            self.handover &= is_queued;
        }
        // Most events are of an open turn, and those are fewer.
        if id.is_some_and(|id| {
            self.named(id).is_none() && self.ended.iter().rev().any(|ended| ended == id)
        }) {
            return None;
        }
        let index = match (event, id) {
            (Event::UserMessage(echo), _) => self.echo(echo)?,
            (Event::Status(status), Some(id)) if status.turn_status == TurnStatus::Started => {
                self.start(id)
            }
            (_, Some(id)) => self.named(id).or_else(|| self.end_unnamed(event, id))?,
            (_, None) => self.current()?,
        };
        let turn = &mut self.open[index];
        let (number, has_started) = (turn.number, turn.stage >= Stage::Started);
        if let Event::Done(_) = event {
            self.close(index);
            self.handover |= has_started && is_queued && self.current().is_none();
        } else if has_started && event.ends_turn() {
            turn.stage = Stage::Closing;
        } else if turn.stage == Stage::Started && id.is_some() && comes_from_provider(event) {
            turn.stage = Stage::Working;
        }
        Some(number)
    }

    fn echo(&mut self, echo: &UserMessage) -> Option<usize> {
        let ours = self.find(|turn| turn.claim.as_ref().is_some_and(|claim| claim.fits(echo)));
        let named = echo.turn_id.as_deref().and_then(|id| self.named(id));
        if !echo.begins_turn() {
            // A steer of ours that met somebody else's turn begins none.
            if let Some(index) = ours {
                self.open.remove(index);
            }
            return echo.turn_id.as_deref().and_then(|id| self.named(id));
        }
        self.handover = false;
        let index = ours.or(named).unwrap_or_else(|| self.push(None));
        let stage = named.map_or(Stage::Announced, |named| self.open[named].stage);
        let Open { number, .. } = self.open.remove(index);
        // If the start came before the echo, the turn has been open twice.
        self.open.retain(|turn| turn.id.is_none() || turn.id != echo.turn_id);
        // Turns are kept in the order of their echoes, which is all that tells Codex's apart.
        let (id, stage) = (echo.turn_id.clone(), stage.max(Stage::Announced));
        let may_end_unstarted = echo.metadata[COMMAND_FIELD] == true && !is_compaction(&echo.text);
        self.open.push(Open { number, id, stage, claim: None, may_end_unstarted });
        Some(self.open.len() - 1)
    }

    fn start(&mut self, id: &str) -> usize {
        // Codex echoes without an id, and starts the oldest of those.
        let is_unworded = |turn: &Open| matches!(turn.claim, Some(Claim::AnyTurn));
        let index = (self.named(id).or_else(|| self.unnamed().next()))
            .or_else(|| self.find(is_unworded).filter(|_| !is_leftover(id)))
            .unwrap_or_else(|| self.push(None));
        let turn = &mut self.open[index];
        turn.claim.take_if(|claim| matches!(claim, Claim::AnyTurn));
        turn.id = Some(id.to_owned());
        if turn.stage != Stage::Working {
            turn.stage = Stage::Started;
        }
        let number = turn.number;
        if !turn.is_leftover() {
            self.handover = false;
            // One turn runs at a time, so any other has ended without a word.
            while let Some(old) = self.find(|t| t.stage >= Stage::Started && t.number != number) {
                self.close(old);
            }
        }
        self.find(|turn| turn.number == number).unwrap_or(index)
    }

    /// A message that is refused, or ends before it starts, does so under a turn id of its own.
    fn end_unnamed(&mut self, event: &Event, id: &str) -> Option<usize> {
        let is_command = self.unnamed().next().is_some_and(|at| self.open[at].may_end_unstarted);
        let is_refusal = match event {
            Event::Error(error) => is_busy_refusal(&error.message),
            Event::Status(status) if status.turn_status == TurnStatus::Failed => false,
            Event::Done(done) if done.status == TurnStatus::Failed => false,
            Event::Done(_) if is_command => false,
            _ => return None,
        };
        let echoed = if is_refusal { self.unnamed().last() } else { self.unnamed().next() };
        let index =
            echoed.or_else(|| self.find(|t| t.stage == Stage::Written && t.id.is_none()))?;
        self.open[index].id = Some(id.to_owned());
        Some(index)
    }

    fn find(&self, wanted: impl Fn(&Open) -> bool) -> Option<usize> {
        self.open.iter().position(wanted)
    }

    fn named(&self, id: &str) -> Option<usize> {
        self.find(|turn| turn.id.as_deref() == Some(id))
    }

    fn unnamed(&self) -> impl Iterator<Item = usize> {
        let is_unnamed = |turn: &Open| turn.stage == Stage::Announced && turn.id.is_none();
        (0..self.open.len()).filter(move |&index| is_unnamed(&self.open[index]))
    }

    fn current(&self) -> Option<usize> {
        self.find(|turn| turn.stage >= Stage::Started && !turn.is_leftover())
            .or_else(|| self.find(|turn| turn.stage == Stage::Announced))
    }

    fn push(&mut self, claim: Option<Claim>) -> usize {
        self.turns += 1;
        let number = TurnNumber(self.turns);
        let (stage, may_end_unstarted) = (Stage::Written, false);
        self.open.push(Open { number, id: None, stage, claim, may_end_unstarted });
        self.open.len() - 1
    }

    fn close(&mut self, index: usize) {
        self.ended.extend(self.open.remove(index).id);
        if self.ended.len() > REMEMBERED_TURNS {
            self.ended.pop_front();
        }
    }

    /// Registers a message before it is written, since its events come before the reply.
    pub(crate) fn claim(&mut self, claim: Claim) -> TurnNumber {
        let index = self.push(Some(claim));
        self.open[index].number
    }

    /// The same for a turn that has closed, and keeps its number.
    pub(crate) fn reclaim(&mut self, number: TurnNumber, claim: Claim) {
        let index = self.push(Some(claim));
        self.open[index].number = number;
    }

    /// Gives a turn up: its message never arrived, or it will get no `done`.
    pub(crate) fn abandon(&mut self, number: TurnNumber) {
        if let Some(index) = self.find(|turn| turn.number == number) {
            self.close(index);
        }
    }

    /// Gives up every turn that the runtime has shown. Messages still on their way stay.
    pub(crate) fn abandon_shown(&mut self) {
        self.handover = false;
        while let Some(index) = self.find(|turn| turn.stage > Stage::Written) {
            self.close(index);
        }
    }

    pub(crate) fn abandon_all(&mut self) {
        self.abandon_shown();
        self.open.clear();
    }

    /// Stops waiting for what turns out not to be coming: a queued turn, or a leftover's end.
    pub(crate) fn stop_expecting(&mut self) {
        self.handover = false;
        self.open.retain(|turn| !turn.is_leftover());
    }

    /// How many turns there have been.
    pub(crate) fn count(&self) -> u64 {
        self.turns
    }

    pub(crate) fn is_open(&self, number: TurnNumber) -> bool {
        self.find(|turn| turn.number == number).is_some()
    }

    /// Whether the runtime has shown that it got this turn's message.
    pub(crate) fn has_arrived(&self, number: TurnNumber) -> bool {
        self.find(|turn| turn.number == number && turn.stage == Stage::Written).is_none()
    }

    /// Whether the provider itself has shown that it got this turn's message.
    pub(crate) fn is_working_on(&self, number: TurnNumber) -> bool {
        self.find(|turn| turn.number == number && turn.stage == Stage::Working).is_some()
    }

    /// The turn that runs, or is about to.
    pub(crate) fn current_turn(&self) -> Option<TurnNumber> {
        let index = self.current().or_else(|| self.find(|turn| turn.stage == Stage::Written))?;
        Some(self.open[index].number)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.handover || !self.open.is_empty()
    }

    pub(crate) fn is_handing_over(&self) -> bool {
        self.handover
    }

    pub(crate) fn moment(&self) -> Moment {
        match self.current().map(|index| &self.open[index]) {
            Some(Open { stage: Stage::Started | Stage::Working, number, .. }) => {
                Moment::Running(*number)
            }
            Some(turn) if turn.stage == Stage::Announced => Moment::Starting,
            None if self.find(|turn| turn.stage == Stage::Written).is_some() => Moment::Starting,
            None if !self.handover && self.open.is_empty() => Moment::Idle,
            _ => Moment::Unsettled,
        }
    }
}

/// Claude's first is its context usage, before it asks the model. OpenCode's is the first step.
fn comes_from_provider(event: &Event) -> bool {
    matches!(
        event,
        Event::ContextUsage(_)
            | Event::StepBoundary(_)
            | Event::Text(_)
            | Event::Reasoning(_)
            | Event::ToolCall(_)
            | Event::ApprovalRequest(_)
            | Event::ApiRetry(_)
    ) || matches!(event, Event::Activity(activity) if activity.provider_retry)
}

#[cfg(test)]
mod tests;
