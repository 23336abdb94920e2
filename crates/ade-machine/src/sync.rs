//! Whether the thread is in step with its transcript, and how it gets there: when it is opened,
//! when the runtime's buffer no longer has what was missed, and when the runtime has restarted.

use std::time::Duration;

use ade_protocol::{Cursor, Envelope};

use crate::fault::{Cause, Class, Fault};
use crate::io::{Call, CallId, Lapse};
use crate::timers::{Out, Time};

/// Past this many, held events are dropped, and read from the transcript with the rest.
const HELD_EVENTS: usize = 16_384;
/// How often in a row catching up may be cut off before those who wait are told.
const CUT_ROUNDS: u32 = 20;
/// The pauses before each new try that nobody has asked for.
const RETRY_SECONDS: [u64; 6] = [1, 2, 4, 8, 16, 32];
/// How often in a row it may fail before the thread's turns do.
const FAILURES: usize = 3;

/// Whether a command can be carried out.
#[derive(Debug, Clone)]
pub(crate) enum Standing {
    Ready,
    /// The link is being brought back, or the thread is catching up.
    Waiting,
    /// Catching up has just failed, and will be tried again.
    SetBack(Fault),
    Failed(Fault),
}

impl Standing {
    pub(crate) fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }

    /// Why something that would wait `until` then can wait no longer.
    pub(crate) fn refusal(&self, until: Time, out: &mut Out) -> Option<Fault> {
        match self {
            Self::Ready => None,
            Self::Waiting => out.has_passed(until).then_some(Fault::Offline),
            Self::SetBack(why) | Self::Failed(why) => Some(why.clone()),
        }
    }

    /// The same for what has gone out, whose outcome the next round may still show.
    pub(crate) fn despair(&self, until: Time, out: &mut Out) -> Option<Fault> {
        match self {
            Self::SetBack(_) => Self::Waiting.refusal(until, out),
            _ => self.refusal(until, out),
        }
    }
}

/// What the runtime said of the session when this round bound it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) lapse: Lapse,
    pub(crate) is_running: bool,
    pub(crate) is_awaiting_input: bool,
}

#[derive(Debug)]
enum Round {
    Due,
    /// It begins when a command needs it. While events are held or a turn runs, it does so in time.
    Resting(Option<Time>),
    Binding(CallId),
    Reading(CallId, Reading),
}

#[derive(Debug)]
struct Behind {
    lapse: Lapse,
    /// Live events, which wait for the stored ones before them.
    held: Vec<Envelope>,
    round: Round,
    cuts: u32,
    failures: usize,
}

#[derive(Debug)]
pub(crate) struct Sync {
    behind: Option<Behind>,
    /// The last stored event that subscribers were given.
    pub(crate) delivered: Cursor,
    /// Live events up to here have been read from the transcript already.
    caught_up: Cursor,
    /// The sequence of the last live event, while none has been missed since.
    last_live: Option<u64>,
}

impl Sync {
    pub(crate) fn new() -> Self {
        Self { behind: None, delivered: Cursor::START, caught_up: Cursor::START, last_live: None }
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.behind.is_some()
    }

    pub(crate) fn is_at_work(&self) -> bool {
        let round = self.behind.as_ref().map(|behind| &behind.round);
        matches!(round, Some(Round::Binding(_) | Round::Reading(..)))
    }

    /// The session is a new one, whose events count from the start.
    pub(crate) fn rewind(&mut self) {
        (self.delivered, self.caught_up) = (Cursor::START, Cursor::START);
    }

    /// Holds live events from now on. A round that is under way no longer counts.
    pub(crate) fn fall_behind(&mut self, lapse: Lapse) {
        self.last_live = None;
        let (lapse, cuts, failures) = match self.behind.take() {
            Some(old) => (old.lapse.max(lapse), old.cuts, old.failures),
            None => (lapse, 0, 0),
        };
        self.behind = Some(Behind { lapse, held: Vec::new(), round: Round::Due, cuts, failures });
    }

    /// The runtime may have lost the session, which is left to the next command to find out.
    pub(crate) fn doubt(&mut self) {
        if self.behind.is_none() {
            self.fall_behind(Lapse::Gap);
            self.behind.iter_mut().for_each(|behind| behind.round = Round::Resting(None));
        }
    }

    /// Gives a live event back if it is to be delivered now.
    pub(crate) fn admit(&mut self, envelope: Envelope) -> Option<Envelope> {
        let Some(behind) = &self.behind else {
            return envelope
                .cursor()
                .is_none_or(|at| !self.caught_up.covers(at))
                .then_some(envelope);
        };
        if behind.held.len() >= HELD_EVENTS {
            self.fall_behind(Lapse::Gap);
        }
        self.behind.as_mut()?.held.push(envelope);
        None
    }

    /// Takes the sequence of a live event that is delivered, and says if the runtime has skipped any
    /// before it. It numbers the events of Codex's subagents too, and neither pushes nor pages them.
    pub(crate) fn skips_to(&mut self, sequence: u64) -> bool {
        self.last_live.replace(sequence).is_some_and(|last| sequence.saturating_sub(last) > 1)
    }

    /// Begins a round if one is due, and says if it has.
    pub(crate) fn advance(&mut self, need: Need, out: &mut Out) -> bool {
        let Some(behind) = &mut self.behind else { return false };
        // What was missed may be a whole turn, or its request.
        let is_hopeful = behind.lapse != Lapse::Closed && (1..FAILURES).contains(&behind.failures);
        let is_due = match &mut behind.round {
            Round::Due => true,
            Round::Resting(_) if need.has_command => true,
            Round::Resting(until) if need.has_turn || !behind.held.is_empty() || is_hopeful => {
                let pause = RETRY_SECONDS.get(behind.failures.saturating_sub(1));
                let pause = pause.map(|seconds| out.after(Duration::from_secs(*seconds)));
                pause.is_some_and(|pause| out.has_passed(*until.get_or_insert(pause)))
            }
            _ => false,
        };
        if is_due {
            // If the transcript could not be read at the opening, what it holds is still the past.
            if need.is_uncounted && self.delivered == Cursor::START {
                behind.lapse = Lapse::Closed;
            }
            behind.round = Round::Binding(out.call(Call::Bind(behind.lapse)));
        }
        is_due
    }

    /// The lapse of the round that this call binds for.
    pub(crate) fn binding(&self, id: CallId) -> Option<Lapse> {
        let behind = self.behind.as_ref()?;
        matches!(behind.round, Round::Binding(call) if call == id).then_some(behind.lapse)
    }

    pub(crate) fn read(&mut self, after: Cursor, reading: Reading, out: &mut Out) {
        if let Some(behind) = &mut self.behind {
            behind.round = Round::Reading(out.call(Call::Read(after)), reading);
        }
    }

    /// The round that this call reads for.
    pub(crate) fn reading(&self, id: CallId) -> Option<Reading> {
        match self.behind.as_ref()?.round {
            Round::Reading(call, reading) if call == id => Some(reading),
            _ => None,
        }
    }

    /// Where the held events begin. They are not shortened, as stored ones are.
    pub(crate) fn first_held(&self) -> Option<Cursor> {
        self.behind.as_ref()?.held.iter().find_map(Envelope::cursor)
    }

    /// A round has failed. Returns what follows, unless that is just another round.
    pub(crate) fn fail(&mut self, cause: &Cause) -> Option<Setback> {
        let behind = self.behind.as_mut()?;
        if cause.is_of_link() && behind.cuts < CUT_ROUNDS {
            (behind.cuts, behind.round) = (behind.cuts + 1, Round::Due);
            return None;
        }
        behind.failures += usize::from(!cause.is_of_link());
        (behind.cuts, behind.round) = (0, Round::Resting(None));
        if cause.class == Class::Gone {
            behind.failures = behind.failures.max(FAILURES);
        }
        Some(if behind.failures >= FAILURES { Setback::Turns } else { Setback::Commands })
    }

    /// The thread is in step. Returns the held events.
    pub(crate) fn release(&mut self) -> Vec<Envelope> {
        self.caught_up = self.delivered;
        self.behind.take().map(|behind| behind.held).unwrap_or_default()
    }
}

/// Who is waiting for the thread to catch up.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) has_command: bool,
    pub(crate) has_turn: bool,
    pub(crate) is_uncounted: bool,
}

/// What fails with a round.
#[derive(PartialEq)]
pub(crate) enum Setback {
    Commands,
    /// The commands too. A thread that cannot catch up must not keep a turn waiting.
    Turns,
}
