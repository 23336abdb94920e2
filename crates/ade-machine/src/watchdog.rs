//! Ends the wait for events that will never come. It runs only while a turn or an interrupt does.
//!
//! It counts looks and not the time between them, so a machine that has slept is not taken for a
//! frozen one. Silence alone never ends a turn: a model may be as slow as it likes.

use std::time::Duration;

use crate::fault::Cause;
use crate::io::{Answer, Call, CallId, Process};
use crate::timers::{Out, Time};

/// After this long without an event, the runtime is asked whether a turn is still running.
const SILENCE: Duration = Duration::from_secs(5);
/// How often in a row it has to say no. Around a turn's start it says so for a moment.
const DENIALS: u32 = 3;
/// The same for a message that has no echo yet, which OpenCode gives only once its server is up.
const DENIALS_BEFORE_ECHO: u32 = 24;
/// The same while it downloads a provider.
const DENIALS_IN_DOWNLOAD: u32 = 360;
/// After every so many silences the processes are looked at, which costs more than a call.
const SILENCES_PER_LOOK: u32 = 3;
/// How often in a row a provider has to be seen stopped. A tool that limits CPU stops it briefly.
const STOPPED_LOOKS: u32 = 3;
/// While an interrupt is under way, the processes are looked at this often, and once is enough.
const URGENT_SPACING: Duration = Duration::from_secs(1);
/// How long a turn has to be quiet before its ended subagents are settled again.
const GHOST_WAIT: Duration = Duration::from_millis(500);
const GHOST_SILENCES: u32 = 12;

/// What the watchdog goes by.
pub(crate) struct Scene<'a> {
    pub(crate) is_busy: bool,
    pub(crate) is_stopping: bool,
    pub(crate) is_connected: bool,
    /// While a call that begins a turn has no answer, the runtime may rightly say that none runs.
    pub(crate) is_writing: bool,
    pub(crate) is_echoed: bool,
    pub(crate) ghosts: &'a [String],
}

/// What the watchdog has found.
#[derive(Debug, PartialEq)]
pub(crate) enum Finding {
    /// No turn runs, though one should.
    Idle {
        next: AfterIdle,
    },
    FrozenProvider,
    /// The turn goes on, though its provider was killed.
    Undead,
    StuckSubagent,
}

#[derive(Debug, PartialEq)]
pub(crate) enum AfterIdle {
    AskAgain,
    /// The end may be in the transcript, though it was never pushed.
    ReadTranscript,
    GiveUp,
}

/// One stretch without an event.
#[derive(Debug, Default)]
struct Quiet {
    since: Time,
    last_look: Time,
    silences: u32,
    denials: u32,
    times_stopped: u32,
    asking: Option<CallId>,
    has_settled_ghosts: bool,
    has_killed: bool,
    is_downloading: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Watchdog {
    quiet: Option<Quiet>,
    urgent_look_at: Option<Time>,
    /// The call, and whether it is for an interrupt.
    inspecting: Option<(CallId, bool)>,
    /// Calls of which only a failure is news.
    chores: Vec<CallId>,
}

impl Watchdog {
    pub(crate) fn hear(&mut self, now: Time) {
        if let Some(quiet) = &mut self.quiet {
            *quiet = Quiet { since: now, last_look: now, ..Quiet::default() };
        }
    }

    pub(crate) fn await_download(&mut self) {
        self.quiet.iter_mut().for_each(|quiet| quiet.is_downloading = true);
    }

    pub(crate) fn advance(&mut self, scene: &Scene<'_>, out: &mut Out) -> Option<Finding> {
        if !scene.is_stopping {
            self.urgent_look_at = None;
        } else if self.inspecting.is_none()
            && out.has_passed(*self.urgent_look_at.get_or_insert(out.after(URGENT_SPACING)))
        {
            (self.urgent_look_at, self.inspecting) = (None, Some((out.call(Call::Inspect), true)));
        }
        if !scene.is_busy {
            self.quiet = None;
            return None;
        }
        let fresh = Quiet { since: out.now, last_look: out.now, ..Quiet::default() };
        let quiet = self.quiet.get_or_insert(fresh);
        if !scene.ghosts.is_empty()
            && !quiet.has_settled_ghosts
            && out.has_passed(quiet.since + GHOST_WAIT)
        {
            quiet.has_settled_ghosts = true;
            self.chores.push(out.call(Call::SettleSubagents(scene.ghosts.to_vec())));
        }
        if !out.has_passed(quiet.last_look + SILENCE) {
            return None;
        }
        (quiet.last_look, quiet.has_settled_ghosts, out.has_moved) = (out.now, false, true);
        if !scene.is_connected {
            quiet.denials = 0;
            return None;
        }
        quiet.silences += 1;
        if quiet.asking.is_none() {
            quiet.asking = Some(out.call(Call::IsRunning));
        }
        if quiet.silences.is_multiple_of(SILENCES_PER_LOOK) && self.inspecting.is_none() {
            self.inspecting = Some((out.call(Call::Inspect), false));
        }
        if std::mem::take(&mut quiet.has_killed) {
            return Some(Finding::Undead);
        }
        let is_stuck = !scene.ghosts.is_empty() && quiet.silences.is_multiple_of(GHOST_SILENCES);
        is_stuck.then_some(Finding::StuckSubagent)
    }

    pub(crate) fn answer(
        &mut self,
        id: CallId,
        answer: &Result<Answer, Cause>,
        scene: &Scene<'_>,
        out: &mut Out,
    ) -> Option<Finding> {
        let is_chore = self.chores.extract_if(.., |call| *call == id).count() > 0;
        let look = self.inspecting.take_if(|(call, _)| *call == id);
        let asked = self.quiet.as_mut().and_then(|it| it.asking.take_if(|call| *call == id));
        if let Err(cause) = answer
            && (is_chore || look.is_some() || asked.is_some())
        {
            out.report("watchdog", cause.clone());
        }
        if let Some((_, is_urgent)) = look {
            return self.after_look(answer, is_urgent, out);
        }
        let quiet = self.quiet.as_mut().filter(|_| asked.is_some())?;
        let is_denied = matches!(answer, Ok(Answer::Done)) && !scene.is_writing;
        quiet.denials = if is_denied { quiet.denials + 1 } else { 0 };
        let limit = match (quiet.is_downloading, scene.is_echoed) {
            (true, _) => DENIALS_IN_DOWNLOAD,
            (_, true) => DENIALS,
            _ => DENIALS_BEFORE_ECHO,
        };
        let next = match limit.saturating_sub(quiet.denials) {
            0 => AfterIdle::GiveUp,
            1 => AfterIdle::ReadTranscript,
            _ => AfterIdle::AskAgain,
        };
        is_denied.then_some(Finding::Idle { next })
    }

    /// A runtime that no interrupt waits for is left to the connection, which pings it.
    fn after_look(
        &mut self,
        answer: &Result<Answer, Cause>,
        is_urgent: bool,
        out: &mut Out,
    ) -> Option<Finding> {
        let frozen = match answer {
            Ok(Answer::Frozen(process)) => Some(*process),
            _ => None,
        };
        let mut is_sure = is_urgent;
        if let Some(quiet) = &mut self.quiet {
            let is_stopped = frozen == Some(Process::Provider);
            quiet.times_stopped = if is_stopped { quiet.times_stopped + 1 } else { 0 };
            is_sure |= quiet.times_stopped >= STOPPED_LOOKS;
            quiet.has_killed = is_stopped && is_sure;
        }
        let process = frozen.filter(|_| is_sure)?;
        self.chores.push(out.call(Call::Replace(process)));
        (process == Process::Provider).then_some(Finding::FrozenProvider)
    }
}
