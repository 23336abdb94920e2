//! A thread's stored events, alone or joined to the live ones.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use ade_protocol::event::SessionMetaUpdated;
use ade_protocol::{Cursor, Envelope, Event};
use futures_core::Stream;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future};

use super::Thread;
use crate::driver::Conversation;
use crate::setup::{self, HistoryPage, Reader, Stored};
use crate::util::now;
use crate::{Error, Result, Subscription};

pub(super) async fn reader(of: &Arc<Conversation>, after: Cursor) -> Result<Reader> {
    of.when_ready(async {
        let unstored = of.peek(|machine| machine.unstored().to_vec());
        Reader::open(of.thread.source().await?, after, &unstored).await
    })
    .await
}

pub(super) async fn page(
    of: &Arc<Conversation>,
    before: Option<u64>,
    limit: usize,
) -> Result<HistoryPage> {
    of.when_ready(async {
        let unstored = of.peek(|machine| machine.unstored().to_vec());
        setup::page(of.thread.source().await?, (&of.page_hint, &unstored), before, limit).await
    })
    .await
}

impl Thread {
    /// Every stored event, oldest first. For a long thread, page or stream them instead.
    ///
    /// The runtime stores long tool output shortened, and some events not at all: those that have
    /// no [`cursor`](Envelope::cursor). [`Event::Gap`] stands for what was not stored, or cannot
    /// be read back.
    pub async fn history(&self) -> Result<Vec<Envelope>> {
        Transcript::of(reader(&self.conversation, Cursor::START).await?).try_collect().await
    }

    /// The last `limit` stored events before a sequence, or with `None` the newest. Only the oldest
    /// page has fewer.
    ///
    /// # Errors
    ///
    /// `invalid_option` for a limit of 0.
    pub async fn history_page(
        &self,
        before_sequence: Option<u64>,
        limit: usize,
    ) -> Result<HistoryPage> {
        if limit == 0 {
            return Err(Error::invalid("a page's limit is 0; ask for at least one event"));
        }
        page(&self.conversation, before_sequence, limit).await
    }

    /// The stored events after `cursor`, and then the live ones, with none missing or doubled.
    /// [`Cursor::START`] gives the whole thread.
    ///
    /// A reader that falls behind is served from the transcript again, so it misses no stored
    /// event. With the last cursor that a browser has seen, this resumes its stream.
    ///
    /// If the cursor's event has left the transcript, as after a retry or a recreate, the stream
    /// says so first, with an [`Event::SessionMetaUpdated`] that has `history_invalidated` set.
    pub fn events_after(&self, cursor: Cursor) -> Transcript {
        let follower = Follower::new(&self.conversation, cursor);
        Transcript::new(stream::try_unfold(follower, async |mut follower| {
            Ok(follower.next().await?.map(|envelope| (envelope, follower)))
        }))
    }
}

/// A stream of events that are read from the runtime as they are needed. It ends after an error.
///
/// It does not keep the runtime alive.
#[must_use = "a transcript does nothing unless it is read"]
pub struct Transcript(stream::Fuse<BoxStream<'static, Result<Envelope>>>);

impl Transcript {
    inherent_next!(Result<Envelope>);

    fn new(events: impl Stream<Item = Result<Envelope>> + Send + 'static) -> Self {
        Self(events.boxed().fuse())
    }

    pub(crate) fn of(reader: Reader) -> Self {
        Self::new(stream::try_unfold(Stored::new(reader), async |mut stored| {
            Ok(stored.next().await?.map(|envelope| (envelope, stored)))
        }))
    }
}

impl Stream for Transcript {
    type Item = Result<Envelope>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcript").finish_non_exhaustive()
    }
}

/// Joins a transcript to the live events.
pub(super) struct Follower {
    conversation: Arc<Conversation>,
    live: Subscription<Envelope>,
    /// The last stored event given.
    position: Cursor,
    /// Where the transcript ended when it was last read. Live events up to here are repeats.
    read_until: Cursor,
    stored: Option<Stored>,
    must_read: bool,
}

impl Follower {
    pub(super) fn new(conversation: &Arc<Conversation>, position: Cursor) -> Self {
        let live = conversation.subscribe(|_| true);
        let conversation = conversation.clone();
        Self { conversation, live, position, read_until: position, stored: None, must_read: true }
    }

    /// The next stored event, or `None` once the live ones are next.
    pub(super) async fn next_stored(&mut self) -> Result<Option<Envelope>> {
        if std::mem::take(&mut self.must_read) {
            let mut stored = Stored::new(reader(&self.conversation, self.position).await?);
            stored.ready.extend(stored.reader.has_lost_its_place().then(|| self.invalidation()));
            self.stored = Some(stored);
        }
        let Some(stored) = &mut self.stored else { return Ok(None) };
        let next = stored.next().await?;
        match &next {
            Some(envelope) => self.position = envelope.cursor().unwrap_or(self.position),
            None => (self.stored, self.read_until) = (None, self.position),
        }
        Ok(next)
    }

    fn invalidation(&self) -> Envelope {
        let mut meta = SessionMetaUpdated::default();
        meta.history_invalidated = true;
        let session_id = self.conversation.thread.session_id();
        Envelope::synthetic(&session_id, &now(), Event::SessionMetaUpdated(meta))
    }

    pub(super) async fn next(&mut self) -> Result<Option<Envelope>> {
        self.next_before(future::pending::<()>()).await
    }

    /// Also `None` once `other` has ended, and each event from before that has been given.
    pub(super) async fn next_before(&mut self, other: impl Future) -> Result<Option<Envelope>> {
        let mut other = pin!(future::maybe_done(other));
        loop {
            if let Some(envelope) = self.next_stored().await? {
                return Ok(Some(envelope));
            }
            let next = tokio::select! {
                biased;
                () = &mut other => self.live.next().now_or_never().flatten(),
                next = self.live.next() => next,
            };
            let Some(envelope) = next else { return Ok(None) };
            match (envelope.event(), envelope.cursor()) {
                (Event::Gap(_), _) => self.must_read = true,
                (_, Some(at)) if self.read_until.covers(at) => {}
                (_, at) => {
                    self.position = at.unwrap_or(self.position);
                    return Ok(Some(envelope));
                }
            }
        }
    }
}
