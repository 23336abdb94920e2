//! A turn's text alone, as it comes.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ade_protocol::transcript::TextCursor;
use futures_core::Stream;
use futures_util::StreamExt;

use crate::Subscription;
use crate::driver::{Conversation, Placed, Slot};

/// A turn's text in pieces, with a blank line between its messages, from [`Turn::text`].
///
/// The pieces add up to [`Reply::text`], unless the provider takes back what was already read. A
/// reader that falls behind loses nothing, and gets a longer piece. The stream ends with the turn,
/// however that ends: [`Turn::finish`] tells how.
///
/// [`Turn::text`]: crate::Turn::text
/// [`Turn::finish`]: crate::Turn::finish
/// [`Reply::text`]: ade_protocol::transcript::Reply::text
#[must_use = "a stream does nothing unless it is read"]
pub struct TextStream {
    slot: Arc<Slot>,
    /// Only tells when to look at the slot again.
    news: Subscription<Placed>,
    cursor: TextCursor,
}

impl TextStream {
    pub(super) fn of(slot: Arc<Slot>, conversation: Arc<Conversation>) -> Self {
        Self { news: slot.text_events().holding(conversation), slot, cursor: TextCursor::default() }
    }

    inherent_next!(String);
}

impl Stream for TextStream {
    type Item = String;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<String>> {
        let Self { slot, news, cursor } = self.get_mut();
        loop {
            let piece = slot.text_after(cursor);
            if !piece.is_empty() {
                return Poll::Ready(Some(piece));
            }
            if ready!(news.poll_next_unpin(cx)).is_none() {
                return Poll::Ready(None);
            }
        }
    }
}

impl fmt::Debug for TextStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextStream").field("turn", &self.slot.turn_id()).finish_non_exhaustive()
    }
}
