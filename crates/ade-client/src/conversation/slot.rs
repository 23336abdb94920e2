//! Where one turn's events and its outcome are kept for whoever holds the turn.

use std::sync::Mutex;

use ade_protocol::event::{Text, TurnStatus};
use ade_protocol::transcript::{Reply, ReplyFold, Usage};
use ade_protocol::{Envelope, Event};
use tokio_util::sync::CancellationToken;

use super::failure::failure;
use super::gate::TurnNumber;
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

pub(crate) struct Slot {
    pub(crate) number: TurnNumber,
    /// Fires when the turn ends.
    pub(crate) ended: CancellationToken,
    /// Fires when the turn asks for something and the thread has no handler.
    pub(crate) unattended: CancellationToken,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    fold: ReplyFold,
    feed: Feed<Placed>,
    turn_id: Option<String>,
    has_events: bool,
    cut_short: Option<Error>,
    if_interrupted: Option<Error>,
}

impl Slot {
    pub(super) fn new(number: TurnNumber) -> Self {
        let (ended, unattended) = (CancellationToken::new(), CancellationToken::new());
        Self { number, ended, unattended, progress: Mutex::default() }
    }

    pub(super) fn push(&self, envelope: &Envelope, spent: Option<&Usage>) {
        let mut progress = lock(&self.progress);
        let text_before = progress.fold.streamed().len();
        progress.fold.push(envelope.event(), spent);
        progress.has_events |= envelope.sequence().is_some();
        if progress.turn_id.is_none() {
            progress.turn_id = envelope.event().turn_id().map(str::to_owned);
        }
        progress.feed.publish(&Placed { envelope: envelope.clone(), text_before });
    }

    /// Ends the turn: on its `done`, or without one for the reason given.
    pub(super) fn end(&self, cut_short: Option<&Error>) {
        let mut progress = lock(&self.progress);
        progress.cut_short = cut_short.cloned();
        progress.feed.end();
        self.ended.cancel();
    }

    /// Makes the interrupt that is about to come the turn's failure.
    pub(super) fn fail_if_interrupted(&self, why: Error) {
        lock(&self.progress).if_interrupted = Some(why);
    }

    /// The events from now on, and how much text came before them.
    pub(crate) fn subscribe(&self) -> (Subscription<Placed>, usize) {
        let mut progress = lock(&self.progress);
        (progress.feed.subscribe(|_| true), progress.fold.streamed().len())
    }

    /// A stretch of the text as one delta, for a reader that has missed it.
    pub(crate) fn text(&self, range: std::ops::Range<usize>) -> Event {
        let mut delta = Text::default();
        delta.text = lock(&self.progress).fold.streamed().get(range).unwrap_or_default().into();
        Event::Text(delta)
    }

    /// Whether the runtime has shown any sign of the turn.
    pub(super) fn has_events(&self) -> bool {
        lock(&self.progress).has_events
    }

    pub(crate) fn turn_id(&self) -> Option<String> {
        lock(&self.progress).turn_id.clone()
    }

    pub(crate) fn outcome(&self) -> Result<Reply> {
        let progress = lock(&self.progress);
        let reply = progress.fold.reply();
        let is_interrupted = reply.status == TurnStatus::Interrupted;
        let displaced = progress.if_interrupted.as_ref().filter(|_| is_interrupted);
        match progress.cut_short.as_ref().or(displaced) {
            Some(error) => Err(error.clone().with_reply(reply)),
            None if reply.status == TurnStatus::Failed => Err(failure(&reply).with_reply(reply)),
            None => Ok(reply),
        }
    }
}
