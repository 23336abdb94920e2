//! One message and all that the agent does in answer.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ade_machine::{Command, Target, Wait};
use ade_protocol::transcript::Reply;
use ade_protocol::{Envelope, Event};
use futures_core::Stream;
use futures_util::StreamExt;
use futures_util::future::OptionFuture;

use super::{TextStream, Thread};
use crate::driver::{Begun, Placed, Slot};
use crate::util::now;
use crate::{Result, Subscription};

/// One turn: a stream of its own events, and then its [`Reply`].
///
/// The stream ends with the turn's `done`, or without one if the turn is cut short;
/// [`finish`](Self::finish) tells which. No text is lost: a reader that falls far behind gets
/// [`Event::Gap`], and then the text that it missed as one delta. Deltas have no breaks between
/// messages, so print [`text`](Self::text) instead.
///
/// Dropping it leaves the turn running, unless [`interrupt_on_drop`](Self::interrupt_on_drop).
///
/// ```no_run
/// # use ade_client::Thread;
/// # async fn example(thread: Thread) -> ade_client::Result<()> {
/// let turn = thread.send("Tell me a story").await?.interrupt_on_drop();
/// let mut text = turn.text();
/// while let Some(piece) = text.next().await {
///     print!("{piece}");
/// }
/// let reply = turn.finish().await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "call `finish` to learn whether the turn succeeded"]
pub struct Turn {
    thread: Thread,
    slot: Arc<Slot>,
    events: Option<Subscription<Placed>>,
    /// What comes before the next of `events`.
    ahead: VecDeque<Envelope>,
    text_given: usize,
    interrupts_on_drop: bool,
}

impl Turn {
    pub(super) fn new(thread: Thread, Begun { slot, events, text_before }: Begun) -> Self {
        let (events, ahead) = (Some(events), VecDeque::new());
        let mut turn =
            Self { thread, slot, events, ahead, text_given: 0, interrupts_on_drop: false };
        turn.make_up_text(text_before);
        turn
    }

    inherent_next!(Envelope);

    /// The turn's text from its beginning, as it comes. Reading it takes no event from the turn.
    pub fn text(&self) -> TextStream {
        TextStream::of(self.slot.clone(), self.thread.conversation.clone())
    }

    /// The runtime's id for the turn, once it has given one.
    pub fn id(&self) -> Option<String> {
        self.slot.turn_id()
    }

    /// Has the turn interrupted if this handle is dropped before it ends, as when the request that
    /// it serves is cancelled.
    pub fn interrupt_on_drop(mut self) -> Self {
        self.interrupts_on_drop = true;
        self
    }

    /// Stops this turn and returns once it has ended. If it has ended already, nothing is sent, so
    /// a later turn is never hit. Queued messages stay.
    ///
    /// The future borrows nothing, and the interrupt goes ahead even if it is never awaited.
    ///
    /// # Errors
    ///
    /// Those of [`Thread`].
    pub fn interrupt(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let target = Target::Turn(self.slot.number);
        let stopping = (!self.slot.ended.is_cancelled())
            .then(|| self.thread.conversation.command(Command::Interrupt(target)));
        async move { OptionFuture::from(stopping).await.transpose().map(drop) }
    }

    /// Waits for the end, however much of the stream has been read. An interrupted turn is `Ok`.
    /// The turn is then in the transcript on disk, and no crash or exit loses it.
    ///
    /// If the agent asks for an approval and the thread has no handler, this logs a warning and
    /// goes on waiting for somebody to answer.
    ///
    /// # Errors
    ///
    /// [`FailedTurn`](crate::ErrorKind::FailedTurn); [`NotStored`](crate::ErrorKind::NotStored);
    /// [`Frozen`](crate::ErrorKind::Frozen); `transport_closed` if the runtime died;
    /// `disposed`. Each keeps what was said in [`Error::reply`](crate::Error::reply).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future is dropping the turn.
    pub async fn finish(mut self) -> Result<Reply> {
        if self.waits_for_input().await {
            tracing::warn!(
                key = self.thread.key(),
                "the turn waits for an approval or an answer, and the thread has no handler"
            );
            self.slot.ended.cancelled().await;
        }
        let outcome = self.slot.outcome();
        // The same id would give the same failure.
        outcome.map_err(
            |error| if self.slot.has_message_id() { error.retryable(false) } else { error },
        )
    }

    /// Waits until the turn ends, or asks for something that no handler will answer.
    pub(super) async fn waits_for_input(&mut self) -> bool {
        self.events = None;
        tokio::select! {
            biased;
            () = self.slot.ended.cancelled() => false,
            Ok(_) = self.thread.conversation.wait(Wait::Unattended(self.slot.number)) => true,
        }
    }

    pub(super) fn note_message_id(&self, id: &str) {
        self.slot.note_message_id(id);
    }

    pub(super) fn answers(&self, message_id: &str) -> bool {
        self.slot.answers(message_id)
    }

    fn make_up_text(&mut self, until: usize) {
        if until > self.text_given {
            let missed = self.slot.text(self.text_given..until);
            self.ahead.push_back(Envelope::synthetic(&self.thread.id(), &now(), missed));
            self.text_given = until;
        }
    }
}

impl Stream for Turn {
    type Item = Envelope;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Envelope>> {
        if self.ahead.is_empty()
            && let Some(events) = &mut self.events
            && let Some(Placed { envelope, text_before }) = ready!(events.poll_next_unpin(cx))
        {
            self.make_up_text(text_before);
            if let Event::Text(delta) = envelope.event() {
                self.text_given += delta.text.len();
            }
            self.ahead.push_back(envelope);
        }
        Poll::Ready(self.ahead.pop_front())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.interrupts_on_drop {
            drop(self.interrupt());
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("thread", &self.thread.key())
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
