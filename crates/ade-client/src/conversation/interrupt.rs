//! Stops a turn, and makes sure that it has stopped before anything else goes out.

use std::sync::Arc;
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::action::{CancelSteer, Interrupt, InterruptWithMode};
use ade_protocol::config::Provider;
use ade_protocol::outcome::{Interruption, StopMode};
use tokio::time::{sleep, timeout};

use super::gate::{Hold, Moment, TurnNumber};
use super::{Conversation, Held};
use crate::{Error, Result};

/// How long a turn may take to start before it is interrupted anyway.
const START_WAIT: Duration = Duration::from_secs(20);
/// How long a turn may take to end before it is interrupted again.
const END_WAIT: Duration = Duration::from_secs(5);
const TRIES: usize = 8;
/// Codex reports its tokens just before `done`. A turn that is about to complete is left to do so.
const BUDGET_GRACE: Duration = Duration::from_millis(300);
/// The runtime goes on reading an interrupted Claude turn for up to a second after its `done`, and
/// no event marks the end. A turn begun sooner can get its text, or fail and lose the queue.
const WIND_UP: Duration = Duration::from_secs(2);

/// What an interrupt is aimed at.
#[derive(Debug, Clone)]
pub(crate) enum Target {
    /// This turn and no other. The queue stays.
    Turn(TurnNumber),
    /// Whatever runs, and what else the mode names.
    Thread(StopMode),
}

impl Conversation {
    /// Holds other messages from the moment of the call, and goes on if the future is dropped.
    pub(crate) fn interrupt(
        self: &Arc<Self>,
        target: Target,
    ) -> impl Future<Output = Result<Interruption>> + use<> {
        let mut state = self.state();
        let held = Held::new(self, &mut state, Hold::Pause);
        let has_wind_up = state.record.provider == Provider::Claude
            && match target {
                Target::Turn(turn) => state.gate.is_open(turn),
                Target::Thread(_) => state.gate.is_busy(),
            };
        drop(state);
        let (this, (answer, answered)) = (self.clone(), tokio::sync::oneshot::channel());
        self.shared.spawn(async move {
            let outcome = this.stop(target).await;
            let held = has_wind_up.then_some(held);
            if let Err(Err(unheard)) = answer.send(outcome) {
                this.shared.report("interrupt", &unheard);
            }
            if let Some(_held) = held {
                sleep(WIND_UP).await;
            }
        });
        async { answered.await.unwrap_or_else(|_| Err(Error::disposed())) }
    }

    async fn stop(self: &Arc<Self>, target: Target) -> Result<Interruption> {
        self.ready().await?;
        let has_started = self.until(|state| match (state.gate.moment(), &target) {
            (_, Target::Turn(turn)) if !state.gate.is_open(*turn) => Some(()),
            (Moment::Running(running), _)
                if matches!(state.record.provider, Provider::Claude | Provider::OpenCode)
                    && !state.gate.is_working_on(running) =>
            {
                None
            }
            (Moment::Running(running), Target::Turn(turn)) => (running == *turn).then_some(()),
            (Moment::Running(_) | Moment::Idle, Target::Thread(_)) => Some(()),
            _ => None,
        });
        timeout(START_WAIT, has_started).await.unwrap_or(Ok(()))?;
        let turn = match target {
            Target::Turn(turn) => Some(turn),
            Target::Thread(_) => self.state().gate.current_turn(),
        };

        let mut first_answer = None;
        for _ in 0..TRIES {
            let Some(mode) = self.mode_for(&target) else { break };
            match self.ask_to_stop(mode).await {
                Ok(answer) => drop(first_answer.get_or_insert(answer)),
                Err(cut) if cut.is_cut() => {
                    self.ready().await?;
                    // Until its lost answer, the runtime would drop a new message.
                    sleep(WIND_UP).await;
                }
                Err(error) => return Err(error),
            }
            if let Ok(ended) = timeout(END_WAIT, self.ended(turn)).await {
                return ended.map(|()| first_answer.unwrap_or_default());
            }
        }
        if turn.is_some_and(|turn| self.state().gate.is_open(turn)) {
            let message = "the turn goes on in spite of repeated interrupts; recover it, or \
                           restart the client";
            return Err(Error::new(ErrorCode::RpcTimeout, message));
        }
        Ok(first_answer.unwrap_or_default())
    }

    /// `None` once the turn that is aimed at has ended.
    fn mode_for(&self, target: &Target) -> Option<StopMode> {
        let state = self.state();
        match target {
            Target::Thread(mode) => Some(mode.clone()),
            Target::Turn(turn) if !state.gate.is_open(*turn) => None,
            Target::Turn(_) if state.queue.messages().is_empty() => Some(StopMode::DropQueue),
            Target::Turn(_) => Some(StopMode::KeepQueue),
        }
    }

    async fn ask_to_stop(self: &Arc<Self>, mode: StopMode) -> Result<Interruption> {
        if mode == StopMode::DropQueue {
            return self.call(&Interrupt::new()).await;
        }
        let stopped = self.call_listed(&InterruptWithMode::new(mode.clone())).await?;
        if stopped.mode.is_known() && stopped.mode != mode {
            tracing::warn!("the runtime lacks the stop mode `{mode}`, and used `{}`", stopped.mode);
        }
        Ok(stopped)
    }

    /// Waits until messages that an interrupt dropped can safely go back into the queue.
    pub(crate) async fn wound_up(&self) -> Result<()> {
        self.until(|state| (!state.gate.is_paused()).then_some(())).await
    }

    /// Keeps a thread whose budget has run out from reaching the model again.
    pub(super) fn stop_spending(self: &Arc<Self>) {
        self.in_background("budget", async |this| {
            let queued = this.state().waiting();
            for message in queued {
                // One that has begun in the meantime is interrupted below.
                if let Err(error) = this.call(&CancelSteer::new(message.id)).await {
                    this.shared.report("budget", &error);
                }
            }
            if timeout(BUDGET_GRACE, this.idle()).await.is_err() && this.state().is_over_budget {
                this.interrupt(Target::Thread(StopMode::DropQueue)).await?;
            }
            Ok(())
        });
    }
}
