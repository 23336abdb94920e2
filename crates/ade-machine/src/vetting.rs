//! Finds the turns that may not go on: one that nobody has asked for, and one whose provider runs
//! without the client's launcher.

use ade_protocol::Event;
use ade_protocol::config::Provider;
use ade_protocol::event::TurnStatus;
use ade_protocol::literal::is_command;

use crate::fault::{Cause, Fault};
use crate::io::{Answer, Call, CallId, TurnNumber};
use crate::profile::Profile;
use crate::quirks::{self, Features, Quirks, Wake};
use crate::timers::Out;
use crate::troubles;
use crate::turns::Turns;

#[derive(Debug, PartialEq)]
enum Launch {
    /// Its provider may not have started yet.
    Awaited,
    Shown(String, Provider),
    Asking(CallId),
    Checked,
}

#[derive(Debug)]
struct Case {
    turn: TurnNumber,
    launch: Launch,
    /// The runtime answers some commands itself, with no provider.
    is_command: bool,
    verdict: Option<Fault>,
}

#[derive(Debug, Default)]
pub(crate) struct Vetting(Vec<Case>);

impl Vetting {
    /// Takes an event of a turn.
    pub(crate) fn observe(
        &mut self,
        (turn, is_ours): (TurnNumber, bool),
        event: &Event,
        profile: &Profile,
        is_live: bool,
    ) {
        let index = self.0.iter().position(|it| it.turn == turn).unwrap_or_else(|| {
            self.0.push(Case { turn, launch: Launch::Awaited, is_command: false, verdict: None });
            self.0.len() - 1
        });
        let case = &mut self.0[index];
        let shows_provider = match event {
            Event::UserMessage(echo) if echo.begins_turn() => {
                let is_unasked = quirks::wake_of(echo).is_some_and(|wake| match wake {
                    Wake::AfterUsageLimit => false,
                    Wake::AfterRestart => true,
                    Wake::Scheduled => !profile.may_wake,
                });
                // A turn that is repeated keeps its number, but not its provider.
                (case.launch, case.is_command) = (Launch::Awaited, is_command(&echo.text));
                if is_unasked && !is_ours {
                    case.verdict = Some(Fault::Unasked);
                }
                false
            }
            Event::Status(status) if status.turn_status == TurnStatus::Started => {
                Quirks::of(&profile.provider).names_turns
                    && status.turn_id.is_some()
                    && !case.is_command
            }
            Event::Text(said) => !case.is_command && !troubles::may_be_failure(said),
            Event::ContextUsage(_) => !case.is_command,
            Event::Reasoning(_) | Event::StepBoundary(_) => true,
            _ => troubles::is_action(event),
        };
        // A stored event may be from another runtime, whose launchers have left no trace.
        if shows_provider && is_live && case.launch == Launch::Awaited {
            case.launch = Launch::Shown(profile.session_id.clone(), profile.provider.clone());
        }
    }

    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        let Some(case) = self.0.iter_mut().find(|it| it.launch == Launch::Asking(id)) else {
            return;
        };
        case.launch = Launch::Checked;
        match answer {
            Ok(Answer::Yes) => case.verdict = Some(Fault::Unconfined),
            Ok(_) => {}
            Err(cause) => out.report("confine", cause.clone()),
        }
    }

    /// The runtime has gone, with its turns and its providers.
    pub(crate) fn forget_all(&mut self) {
        self.0.clear();
    }

    /// Gives a turn to stop, if there is one. `runtime` is `None` unless the thread is in step.
    pub(crate) fn advance(
        &mut self,
        runtime: Option<Features>,
        turns: &Turns,
        out: &mut Out,
    ) -> Option<(TurnNumber, Fault)> {
        let is_scripted = runtime?.is_scripted;
        for case in self.0.iter_mut().filter(|_| !is_scripted) {
            // Also for a turn that has ended already, so that the next is refused.
            if let Launch::Shown(session_id, provider) = &case.launch {
                let call = Call::CheckLaunch(session_id.clone(), provider.clone());
                case.launch = Launch::Asking(out.call(call));
            }
        }
        self.0.retain(|case| turns.gate.is_open(case.turn));
        let (turn, why) = self.0.iter_mut().find_map(|it| Some((it.turn, it.verdict.take()?)))?;
        out.report("turn", why.clone());
        Some((turn, why))
    }
}
