//! The rarer controls of a thread: tasks, commands, stuck turns and usage limits.

use std::sync::Arc;

use ade_machine::{Job, WhenBusy};
use ade_protocol::Event;
use ade_protocol::action::{
    Action, RecoverTurn, ResolveUnprocessed, ResumeUsageLimitNow, SlashCommands, StopTask,
};
use ade_protocol::outcome::{
    Recovery, RecoveryAction, ResolutionStatus, SlashCommand, UnprocessedAction,
    UnprocessedResolution,
};

use super::Thread;
use crate::driver::{self, Conversation};
use crate::util::not_blank;
use crate::{Error, Result};

const NEW_TURN: Job = Job { when_busy: WhenBusy::Refuse, spends: true, begins_turn: true };
/// How far back a turn's id is looked for. Nearly every event has it.
const RECENT_EVENTS: usize = 200;

impl Thread {
    /// Stops the subagent that [`Event::SubagentStarted`] named, or the background command that
    /// [`Event::ScheduledWorkUpdate`] did. Only Claude has them.
    ///
    /// # Errors
    ///
    /// `rpc_error` if it was not stopped.
    pub async fn stop_task(&self, task_id: &str) -> Result<()> {
        let stop = StopTask::new(not_blank("the task's id", task_id)?);
        let outcome = self.call(&stop).await?;
        let why = outcome.reason.as_deref().unwrap_or("it is not running");
        match outcome.stopped {
            true => Ok(()),
            false => Err(Error::refused(format!("the task {task_id:?} was not stopped: {why}"))),
        }
    }

    /// The provider's commands, for [`Message::command`](crate::Message::command).
    ///
    /// # Errors
    ///
    /// `unsupported` on runtime 1.2.77.
    pub async fn slash_commands(&self) -> Result<Vec<SlashCommand>> {
        self.call(&SlashCommands::new(self.model().provider)).await
    }

    /// Tries to get a stuck turn going, as [`Event::TurnHealth`] suggests. Without an id it is the
    /// newest turn. Runtime 1.2.77 does this only for a running Codex turn.
    ///
    /// A retry or a restart interrupts the turn and begins another, which
    /// [`current_turn`](Self::current_turn) gives.
    ///
    /// # Errors
    ///
    /// `invalid_option` if the thread has had no turn; unless it is to wait,
    /// [`Budget`](crate::ErrorKind::Budget).
    pub async fn recover(&self, action: RecoveryAction, turn_id: Option<&str>) -> Result<Recovery> {
        let turn_id = match turn_id {
            Some(turn_id) => not_blank("the turn's id", turn_id)?.to_owned(),
            None => {
                let recent = self.history_page(None, RECENT_EVENTS).await?.events;
                let newest =
                    recent.iter().map(|one| one.event()).filter_map(Event::turn_id).next_back();
                newest
                    .ok_or_else(|| Error::invalid("the thread has no turn to recover"))?
                    .to_owned()
            }
        };
        let recover = RecoverTurn::new(turn_id, action);
        if recover.action == RecoveryAction::Wait {
            return self.call(&recover).await;
        }
        let work = async move |it: Arc<Conversation>| {
            let begins_turn = recover.action != RecoveryAction::Nudge;
            Ok((it.thread.call_listed(&recover).await?, begins_turn))
        };
        self.conversation.job(Job { when_busy: WhenBusy::Proceed, ..NEW_TURN }, work).await
    }

    /// Runs or dismisses a steer that its turn ended without taking.
    ///
    /// # Errors
    ///
    /// To run it: `turn_in_flight`, or [`Budget`](crate::ErrorKind::Budget).
    pub async fn resolve_unprocessed(
        &self,
        steer_id: &str,
        action: UnprocessedAction,
    ) -> Result<UnprocessedResolution> {
        let resolve = ResolveUnprocessed::new(not_blank("the steer's id", steer_id)?, action);
        if resolve.action != UnprocessedAction::RunNext {
            return self.call(&resolve).await;
        }
        let work = async move |it: Arc<Conversation>| {
            let resolution = it.thread.call_listed(&resolve).await?;
            let has_begun_turn = resolution.status == ResolutionStatus::Completed;
            Ok((resolution, has_begun_turn))
        };
        self.conversation.job(NEW_TURN, work).await
    }

    /// Goes on with the turn that a provider's usage limit stopped, without waiting for its end.
    /// Returns the new turn's id, if the runtime gives it; [`current_turn`](Self::current_turn)
    /// gives the turn.
    ///
    /// # Errors
    ///
    /// `rpc_error` with the runtime's reason, such as `no_live_usage_limit`; `turn_in_flight`.
    pub async fn resume_now(&self) -> Result<Option<String>> {
        let work = async |it: Arc<Conversation>| {
            let verdict = it.thread.call_listed(&ResumeUsageLimitNow::new()).await?;
            Ok((Error::from_verdict(ResumeUsageLimitNow::NAME, verdict)?.turn_id, true))
        };
        self.conversation.job(NEW_TURN, work).await
    }

    /// After a usage limit, moves the thread to the account that the runtime names, and begins a turn
    /// that goes on with the stopped one. Returns the id of the session in which that runs.
    ///
    /// Runtime 1.2.77 leaves this thread where it is, and makes a session that has no key, and none
    /// of this thread's policy, instructions, directory or servers.
    ///
    /// # Errors
    ///
    /// `unsupported` on such a runtime, unless the thread [accepts less](crate::OpenOptions::accept_less);
    /// `rpc_error` with the runtime's reason, such as `no_alternate_account`.
    pub async fn continue_on_alternate(&self) -> Result<String> {
        driver::continue_on_alternate(&self.conversation).await
    }
}
