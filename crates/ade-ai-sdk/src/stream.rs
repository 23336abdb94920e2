//! One turn as server-sent events, until it ends or asks the browser something.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use ade_client::{ChatView, Result, Thread, Turn};
use ade_protocol::event::TurnStatus;
use ade_protocol::transcript::{RequestState, Row, RowBody};
use futures_core::Stream;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::chunks::Screen;
use crate::failure::{FAILED, public_error};
use crate::parts::{ending, parts, rows_of};

/// The headers of a response whose body is a [`MessageStream`].
pub const HEADERS: [(&str, &str); 4] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache"),
    ("x-accel-buffering", "no"),
    ("x-vercel-ai-ui-message-stream", "v1"),
];

/// Proxies cut a response that is silent for long.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// No event tells that the handler has left a request open.
const HANDLER_POLL: Duration = Duration::from_millis(50);

/// The body of a response, in pieces. Dropping it leaves the turn running.
///
/// A failure is logged, and the browser gets its [`public_error`] as the last chunk.
#[must_use = "a stream does nothing unless it is read"]
pub struct MessageStream(stream::Fuse<BoxStream<'static, String>>);

impl MessageStream {
    /// The next piece, or `None` at the end. This is cancel safe.
    pub async fn next(&mut self) -> Option<String> {
        self.0.next().await
    }
}

impl Stream for MessageStream {
    type Item = String;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<String>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for MessageStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageStream").finish_non_exhaustive()
    }
}

/// The turn that a stream is of.
pub(crate) enum Subject {
    Held(Turn),
    /// One that has ended, by its id.
    Past(String),
}

struct Relay {
    thread: Thread,
    view: ChatView,
    screen: Screen,
    turn: Option<Turn>,
    turn_id: Option<String>,
    /// Whether the browser knows which message this is.
    has_started: bool,
    is_finished: bool,
}

/// With no `earlier` screen, the message is sent from its beginning.
pub(crate) fn relay(
    thread: &Thread,
    view: ChatView,
    of: Subject,
    earlier: Option<Screen>,
) -> MessageStream {
    let (turn, turn_id) = match of {
        Subject::Held(turn) => (Some(turn), None),
        Subject::Past(id) => (None, Some(id)),
    };
    let (thread, has_started, screen) =
        (thread.clone(), earlier.is_some(), earlier.unwrap_or_default());
    let relay = Relay { thread, view, screen, turn, turn_id, has_started, is_finished: false };
    let pieces = stream::unfold(Some(relay), async |relay| {
        let mut relay = relay?;
        let chunks = relay.next().await.unwrap_or_else(|error| {
            tracing::warn!(code = %error.code(), error = ?error.to_string(), "a chat's stream has failed");
            relay.is_finished = true;
            vec![failure(public_error(&error).1)]
        });
        let mut piece: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
        if relay.is_finished {
            return Some((piece + "data: [DONE]\n\n", None));
        }
        if piece.is_empty() {
            piece.push_str(":\n\n");
        }
        Some((piece, Some(relay)))
    });
    MessageStream(pieces.boxed().fuse())
}

impl Relay {
    /// The next chunks, or none after a long silence.
    async fn next(&mut self) -> Result<Vec<Value>> {
        let silent_until = Instant::now() + LONGEST_SILENCE;
        loop {
            self.catch_up()?;
            let Some(turn) = &mut self.turn else { return self.conclude(None).await };
            self.turn_id = turn.id();
            let chunks = self.news(false);
            if !chunks.is_empty() || Instant::now() >= silent_until {
                return Ok(chunks);
            }
            let is_pending = |row: &Row| matches!(&row.body, RowBody::Request(it) if it.state == RequestState::Pending);
            let wake = match self.view.rows().iter().any(is_pending) {
                true => Instant::now() + HANDLER_POLL,
                false => silent_until,
            };
            let Some(turn) = &mut self.turn else { continue };
            let has_ended = tokio::select! {
                update = self.view.next() => update.transpose()?.is_none(),
                event = turn.next() => event.is_none(),
                () = sleep_until(wake) => false,
            };
            if has_ended && let Some(turn) = self.turn.take() {
                self.turn_id = turn.id();
                let status = turn.finish().await.map(|reply| reply.status);
                return self.conclude(Some(status)).await;
            }
        }
    }

    /// Takes all that is ready, so that a burst of deltas costs one look at the rows.
    fn catch_up(&mut self) -> Result<()> {
        while self.turn.as_mut().and_then(|turn| turn.next().now_or_never()?).is_some() {}
        while self.view.next().now_or_never().flatten().transpose()?.is_some() {}
        Ok(())
    }

    fn rows(&self) -> Vec<&Row> {
        self.turn_id.as_ref().map(|id| rows_of(self.view.rows(), id)).unwrap_or_default()
    }

    fn news(&mut self, is_over: bool) -> Vec<Value> {
        let Some(turn_id) = &self.turn_id else { return Vec::new() };
        let parts = parts(&self.view, &rows_of(self.view.rows(), turn_id));
        let (mut chunks, asks) =
            self.screen.update(&parts, is_over, |it| self.view.is_left_open(it));
        // No sooner, since a turn that moves to another model gets another id.
        if !chunks.is_empty() && !std::mem::replace(&mut self.has_started, true) {
            chunks.insert(0, json!({"type": "start", "messageId": turn_id}));
        }
        chunks.extend(asks.then(|| json!({"type": "finish", "finishReason": "tool-calls"})));
        self.is_finished = asks;
        chunks
    }

    /// The rest of a turn that has ended. Its own `outcome` counts for more than its rows.
    async fn conclude(&mut self, outcome: Option<Result<TurnStatus>>) -> Result<Vec<Value>> {
        let read = self.read_to_end().await;
        let mut chunks = self.news(true);
        let outcome = outcome.transpose().and_then(|status| read.map(|()| status));
        if !std::mem::replace(&mut self.is_finished, true) {
            chunks.push(match outcome.map(|status| status.or_else(|| ending(&self.rows()))) {
                Ok(Some(TurnStatus::Completed)) => json!({"type": "finish", "finishReason": "stop"}),
                Ok(Some(TurnStatus::Interrupted)) => json!({"type": "abort"}),
                Ok(_) => failure(FAILED),
                Err(error) => {
                    tracing::warn!(code = %error.code(), error = ?error.to_string(), "a chat's turn has failed");
                    failure(public_error(&error).1)
                }
            });
        }
        Ok(chunks)
    }

    /// The view can be behind, or begin after a turn that was sent long ago.
    async fn read_to_end(&mut self) -> Result<()> {
        self.catch_up()?;
        if self.turn_id.is_some() && ending(&self.rows()).is_none() {
            self.view = self.thread.view().await?;
            while self.rows().is_empty() && self.view.has_older() {
                self.view.load_older().await?;
            }
        }
        Ok(())
    }
}

fn failure(words: &str) -> Value {
    json!({"type": "error", "errorText": words})
}
