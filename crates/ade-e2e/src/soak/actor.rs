//! One caller of a thread, who checks what each of its calls gives.

use std::sync::Arc;
use std::time::Duration;

use ade_sdk::{Error, ErrorCode, ErrorKind, Event, Thread, Turn, TurnStatus};
use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::audit::{Expected, Journal, is_dropped_text};
use super::within;
use crate::{Backend, Lab};

pub(super) struct Actor {
    thread: Thread,
    journal: Arc<Journal>,
    rng: Rng,
    interrupts: bool,
    backend: Backend,
    /// Milliseconds between two words of a reply.
    pace: u64,
}

impl Actor {
    pub(super) fn new(
        lab: &Lab,
        thread: &Thread,
        journal: &Arc<Journal>,
        rng: Rng,
        interrupts: bool,
    ) -> Self {
        let pace = if lab.backend().is_real() { 60 } else { 2 };
        let (thread, journal) = (thread.clone(), journal.clone());
        Self { thread, journal, rng, interrupts, backend: lab.backend(), pace }
    }

    pub(super) async fn run(mut self, stop: CancellationToken) -> Result<()> {
        let key = self.thread.key().to_owned();
        while !stop.is_cancelled() {
            let since = self.journal.upheavals();
            let step = self.rng.u8(..10);
            let outcome = within("a call", self.step(step, since)).await.and_then(|result| result);
            match outcome {
                Err(error) if !self.is_excused(&error, since) => {
                    return Err(error).with_context(|| format!("step {step} on {key}"));
                }
                _ => sleep(self.moment()).await,
            }
        }
        Ok(())
    }

    fn is_excused(&self, error: &anyhow::Error, since: u64) -> bool {
        error.downcast_ref::<Error>().is_some_and(|error| {
            let is_upheaval = self.journal.has_upheaval_since(since);
            match (error.code(), error.kind()) {
                (ErrorCode::TurnInFlight, _) | (_, ErrorKind::QueueFull) => true,
                // A cut can fail a call that it hits, but never a turn or a message that waits.
                (ErrorCode::TransportClosed, _) => {
                    is_upheaval || (error.reply().is_none() && !error.is_unsent())
                }
                (ErrorCode::Disposed, _) | (_, ErrorKind::NotStored) => is_upheaval,
                _ => is_dropped_text(error, self.backend),
            }
        })
    }

    fn moment(&mut self) -> Duration {
        Duration::from_micros(self.rng.u64(..self.pace * 8000))
    }

    async fn step(&mut self, step: u8, since: u64) -> Result<()> {
        let words = self.rng.u64(1..12);
        let message = self.journal.message(&format!("{{{{count {words} {}}}}}", self.pace));
        match step {
            0 if self.interrupts => drop(self.thread.interrupt().await?),
            1 if self.interrupts => {
                let turn = self.send(&message).await?;
                sleep(self.moment()).await;
                turn.interrupt().await?;
                self.read(turn, &message, words).await?;
            }
            2 if self.interrupts => drop(self.send(&message).await?.interrupt_on_drop()),
            3 => drop(timeout(self.moment() / 16, self.thread.send(&*message)).await),
            4 => drop(timeout(self.moment() / 16, self.thread.steer(&*message)).await),
            5 | 6 => {
                self.thread.steer(&*message).await?;
                until_idle(&self.thread).await?;
                if !self.interrupts && !self.journal.has_upheaval_since(since) {
                    self.journal.expect(&message, Expected::Once);
                }
            }
            _ => self.read(self.send(&message).await?, &message, words).await?,
        }
        Ok(())
    }

    async fn send(&self, message: &str) -> Result<Turn, Error> {
        self.thread.send(message).await.inspect_err(|error| {
            if error.is_unsent() {
                self.journal.expect(message, Expected::Never);
            }
        })
    }

    async fn read(&self, mut turn: Turn, message: &str, words: u64) -> Result<()> {
        let (mut text, mut is_done, mut is_steered) = (String::new(), false, false);
        while let Some(envelope) = turn.next().await {
            ensure!(!is_done, "{message}: an event after `done`: {}", envelope.json());
            match envelope.event() {
                Event::Text(delta) => text += &delta.text,
                Event::Done(_) => is_done = true,
                Event::UserMessage(echo) if echo.steer_id.is_some() => is_steered = true,
                Event::UserMessage(echo) if echo.text != message => {
                    bail!("{message} was given the turn of {}", echo.text);
                }
                _ => {}
            }
        }
        let outcome = turn.finish().await;
        self.journal.count(|tally| tally.turns += 1);
        let whole: String = (1..=words).map(|n| format!("{n} ")).collect();
        ensure!(is_steered || whole.starts_with(&text), "{message} said {text:?}");
        let reply = outcome?;
        // A steer into the turn gets a message of its own.
        let is_same = reply.text.replace("\n\n", "") == text && (is_steered || reply.text == text);
        ensure!(is_done && is_same, "{message} streamed {text:?}, but gave {reply:?}");
        match reply.status {
            TurnStatus::Completed => {
                let is_right = is_steered || text == whole;
                ensure!(is_right, "{message} said only {text:?}");
                self.journal.expect(message, Expected::Once);
                self.journal.note_completion();
            }
            status => ensure!(self.interrupts, "{message} ended as {status:?}"),
        }
        Ok(())
    }
}

/// Waits out the running turn and those in the queue.
pub(super) async fn until_idle(thread: &Thread) -> Result<(), Error> {
    while let Some(turn) = thread.current_turn().await? {
        turn.finish().await?;
    }
    Ok(())
}
