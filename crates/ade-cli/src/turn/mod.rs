//! Following one turn: its text, its tool calls, its requests, and Ctrl-C.

mod ask;
mod screen;
pub(crate) mod terminal;

use std::io::{self, IsTerminal};
use std::time::Duration;

use ade_sdk::{Error, ErrorCode, ErrorKind, Event, Message, Reply, Thread, Turn};
use futures_util::FutureExt;
use tokio::time::timeout;

pub(crate) use self::screen::{Layout, Screen};
use crate::describe;
use crate::failure::{Failure, Outcome, Signal};
use crate::output::{self, STDERR};
use crate::signals::Signals;

/// How long a process that is leaving waits for its turn to stop.
const STOP_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Ending {
    pub(crate) reply: ade_sdk::Result<Reply>,
    pub(crate) by_ctrl_c: bool,
}

pub(crate) struct Follower {
    screen: Screen,
    can_ask: bool,
}

impl Follower {
    pub(crate) fn new(layout: Layout) -> Self {
        let can_ask = matches!(layout, Layout::Reply | Layout::Chat)
            && io::stdin().is_terminal()
            && STDERR.is_terminal;
        Self { screen: Screen::new(layout), can_ask }
    }

    /// Whether a person is there to answer approvals and questions.
    pub(crate) fn can_ask(&self) -> bool {
        self.can_ask
    }

    /// Sends a message and follows its turn. A refusal of the message is in the ending.
    pub(crate) async fn send(
        &mut self,
        thread: &Thread,
        message: Message,
        signals: &mut Signals,
    ) -> Outcome<Ending> {
        let mut sending = std::pin::pin!(thread.send(message));
        let signal = tokio::select! {
            turn = &mut sending => return match turn {
                Ok(turn) => self.follow(thread, turn, false, signals).await,
                Err(error) => Ok(Ending { reply: Err(error), by_ctrl_c: false }),
            },
            signal = signals.next() => signal,
        };
        // The message is on its way, so its turn must be awaited to be stopped.
        match signals.race(timeout(STOP_WAIT, sending).map(Outcome::Ok)).await? {
            Ok(Ok(turn)) => self.stop(thread, turn, Failure::Signal(signal), signals).await,
            _ => Err(Failure::Signal(signal)),
        }
    }

    /// Follows a turn that another has begun. It may already be waiting for an answer.
    pub(crate) async fn join(
        &mut self,
        thread: &Thread,
        turn: Turn,
        signals: &mut Signals,
    ) -> Outcome<Ending> {
        self.follow(thread, turn, true, signals).await
    }

    /// Follows a turn to its end. Ctrl-C interrupts it, and so does leaving a turn of our own.
    async fn follow(
        &mut self,
        thread: &Thread,
        mut turn: Turn,
        is_joined: bool,
        signals: &mut Signals,
    ) -> Outcome<Ending> {
        self.screen.begin_turn(&turn);
        match signals.race(self.watch(thread, &mut turn, is_joined)).await {
            Ok(()) => Ok(Ending { reply: turn.finish().await, by_ctrl_c: false }),
            Err(reason) if is_joined && !matches!(reason, Failure::Signal(Signal::Interrupt)) => {
                Err(reason)
            }
            Err(reason) => self.stop(thread, turn, reason, signals).await,
        }
    }

    async fn stop(
        &mut self,
        thread: &Thread,
        mut turn: Turn,
        reason: Failure,
        signals: &mut Signals,
    ) -> Outcome<Ending> {
        let by_ctrl_c = matches!(reason, Failure::Signal(Signal::Interrupt));
        if by_ctrl_c {
            output::echoed(true);
        }
        // An adopted runtime outlives this process, and would go on with the turn.
        match signals.race(timeout(STOP_WAIT, turn.interrupt()).map(Outcome::Ok)).await? {
            Ok(Ok(())) if by_ctrl_c => {
                signals.race(self.screen.push_last_events(&mut turn)).await?;
                return Ok(Ending { reply: turn.finish().await, by_ctrl_c });
            }
            Ok(Ok(())) => {}
            Ok(Err(error)) => output::warning(&format!("the turn was not stopped: {error}")),
            Err(_) => output::warning(&format!("the turn on {:?} does not stop", thread.key())),
        }
        Err(reason)
    }

    async fn watch(&mut self, thread: &Thread, turn: &mut Turn, is_joined: bool) -> Outcome {
        if is_joined {
            if let Some(Some(text_so_far)) = turn.next().now_or_never() {
                self.screen.push(&text_so_far).await?;
            }
            self.answer_requests(thread).await?;
        }
        while let Some(envelope) = turn.next().await {
            self.screen.push(&envelope).await?;
            if let Event::ApprovalRequest(_) = envelope.event() {
                self.answer_requests(thread).await?;
            }
        }
        self.screen.end_turn().await
    }

    /// Settles every open request: by asking, or with nobody to ask by rejecting it.
    pub(crate) async fn answer_requests(&mut self, thread: &Thread) -> Outcome {
        match ask::answer_all(thread, self.can_ask).await {
            // The turn's own end tells of a runtime that died meanwhile.
            Err(Failure::Error(error)) if error.code() == ErrorCode::TransportClosed => Ok(()),
            outcome => outcome,
        }
    }
}

/// The error for a thread that has spent its budget, with the command that helps.
pub(crate) fn over_budget(thread: &Thread) -> Option<Error> {
    let usage = thread.usage();
    thread.budget()?.is_exhausted_by(&usage).then(|| {
        let message = format!(
            "the thread has spent its budget, with {}; raise or clear it with `ade-chat budget`",
            describe::usage(&usage)
        );
        Error::new(ErrorCode::InvalidOption, message)
    })
}

/// Swaps the library's advice for what helps at a command line.
pub(crate) fn reworded(thread: &Thread, error: Error) -> Error {
    match (error.code(), error.kind()) {
        (_, ErrorKind::Budget) => over_budget(thread).unwrap_or(error),
        (code @ ErrorCode::TurnInFlight, _) => {
            let message = "a turn is running on this thread, so nothing was sent; wait for it, or \
                           join it with `ade-chat chat`";
            Error::new(code, message)
        }
        _ => error,
    }
}
