//! Where one turn's events and its outcome are kept for whoever holds the turn.

use std::sync::{Arc, Mutex};

use ade_machine::{TurnNumber, troubles};
use ade_protocol::event::{ContinuationReason, Text, TurnStatus};
use ade_protocol::transcript::{Reply, ReplyFold, TextCursor, Usage};
use ade_protocol::{Envelope, Event};
use tokio_util::sync::CancellationToken;

use super::failure::failure;
use crate::feed::{Feed, Item};
use crate::util::lock;
use crate::{Error, Result, Subscription};

/// A turn's event, with how much of the turn's text came before it.
#[derive(Clone)]
pub(crate) struct Placed {
    pub(crate) envelope: Envelope,
    pub(crate) text_before: usize,
}

impl Item for Placed {
    fn bytes(&self) -> usize {
        self.envelope.bytes()
    }

    fn gap_before(&self, missed: u64) -> Option<Self> {
        Some(Self { envelope: self.envelope.gap_before(missed)?, text_before: 0 })
    }
}

/// A turn, with its events from some point on.
pub(crate) struct Begun {
    pub(crate) slot: Arc<Slot>,
    pub(crate) events: Subscription<Placed>,
    /// How much of its text came before `events`.
    pub(crate) text_before: usize,
}

impl Begun {
    pub(super) fn of(slot: Arc<Slot>) -> Self {
        let mut progress = lock(&slot.progress);
        let (events, text_before) =
            (progress.feed.subscribe(|_| true), progress.fold.streamed().len());
        drop(progress);
        Self { slot, events, text_before }
    }
}

pub(crate) struct Slot {
    pub(crate) number: TurnNumber,
    /// Fires when the turn has ended, and is stored.
    pub(crate) ended: CancellationToken,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    fold: ReplyFold,
    feed: Feed<Placed>,
    turn_id: Option<String>,
    message_id: Option<String>,
    fault: Option<Error>,
    is_context_full: bool,
}

impl Slot {
    pub(super) fn new(number: TurnNumber) -> Self {
        Self { number, ended: CancellationToken::new(), progress: Mutex::default() }
    }

    pub(super) fn push(&self, envelope: &Envelope, spent: Option<&Usage>) {
        let mut progress = lock(&self.progress);
        let text_before = progress.fold.streamed().len();
        progress.fold.push(envelope.event(), spent);
        if progress.turn_id.is_none() {
            progress.turn_id = envelope.event().turn_id().map(str::to_owned);
        }
        if let Event::UserMessage(echo) = envelope.event()
            && let Some(id) = echo.given_id()
        {
            progress.message_id.get_or_insert_with(|| id.to_owned());
        }
        progress.feed.publish(&Placed { envelope: envelope.clone(), text_before });
        progress.is_context_full |= troubles::of(envelope) == Some(ContinuationReason::ContextFull);
        if let Event::Done(_) = envelope.event() {
            progress.feed.end();
        }
    }

    /// What the turn has said is void, and it gets another id.
    pub(super) fn begin_again(&self, spent: &[Usage]) {
        let mut progress = lock(&self.progress);
        progress.fold.begin_again(spent);
        (progress.turn_id, progress.is_context_full) = (None, false);
    }

    /// Without a fault, its `done` says how it went.
    pub(super) fn end(&self, fault: Option<Error>) {
        self.end_after(fault, || {});
    }

    /// `last` sees the outcome before anybody who waits for it.
    pub(super) fn end_after(&self, fault: Option<Error>, last: impl FnOnce()) {
        lock(&self.progress).fault = fault;
        last();
        lock(&self.progress).feed.end();
        self.ended.cancel();
    }

    /// A stretch of the text as one delta, for a reader that has missed it.
    pub(crate) fn text(&self, range: std::ops::Range<usize>) -> Event {
        let mut delta = Text::default();
        delta.text = lock(&self.progress).fold.streamed().get(range).unwrap_or_default().into();
        Event::Text(delta)
    }

    pub(crate) fn text_after(&self, cursor: &mut TextCursor) -> String {
        lock(&self.progress).fold.text_after(cursor)
    }

    pub(crate) fn text_events(&self) -> Subscription<Placed> {
        lock(&self.progress).feed.subscribe(|it| matches!(it.envelope.event(), Event::Text(_)))
    }

    pub(crate) fn turn_id(&self) -> Option<String> {
        lock(&self.progress).turn_id.clone()
    }

    pub(crate) fn note_message_id(&self, id: &str) {
        lock(&self.progress).message_id = Some(id.to_owned());
    }

    /// Whether its message was sent with this id.
    pub(crate) fn answers(&self, message_id: &str) -> bool {
        lock(&self.progress).message_id.as_deref() == Some(message_id)
    }

    pub(crate) fn has_message_id(&self) -> bool {
        lock(&self.progress).message_id.is_some()
    }

    pub(crate) fn outcome(&self) -> Result<Reply> {
        let progress = lock(&self.progress);
        let reply = progress.fold.reply();
        match &progress.fault {
            Some(error) => Err(error.clone().with_reply(reply)),
            None if reply.status == TurnStatus::Failed => {
                Err(failure(&reply, progress.is_context_full).with_reply(reply))
            }
            None => Ok(reply),
        }
    }
}
