//! Reads a transcript of any length in flat memory.
//!
//! The runtime pages backward, by byte offset. To read forward, one pass goes back and notes the
//! offsets, and a second reads those pages again, oldest first.

use std::sync::Arc;

use ade_protocol::action::{GetEventHistory, GetEventHistoryPage};
use ade_protocol::outcome::StoredEvents;
use ade_protocol::transcript::QueueFold;
use ade_protocol::{Cursor, Envelope, Stitcher};

use super::Conversation;
use crate::client::Shared;
use crate::feed::gap;
use crate::util::{lock, now};
use crate::{Error, HistoryPage, Result};

/// The runtime takes an offset past the end for the end. This is the largest that it can count to.
const END: u64 = (1 << 53) - 1;
/// Most reads want only a little, so the first page is the smallest there is.
const FIRST_PAGE_BYTES: u64 = 64 << 10;
const PAGE_BYTES: u64 = 512 << 10;
/// The runtime refuses a page that would end with a row of over 2,000,000 bytes.
const INSIDE_LONG_ROW: u64 = 1_900_000;
const LARGEST_TAIL_BYTES: u64 = 8_000_000;

#[derive(Clone)]
struct Pages {
    shared: Arc<Shared>,
    session_id: String,
}

impl Pages {
    async fn tail(&self, max_bytes: u64) -> Result<StoredEvents> {
        let tail = GetEventHistory::new(1_u64, max_bytes);
        readable(self.shared.read(Some(&self.session_id), &tail).await?)
    }

    /// The page that ends at `offset`. A row that is too long to be read stands as a gap.
    async fn before(&self, offset: u64) -> Result<StoredEvents> {
        let bytes = if offset == END { FIRST_PAGE_BYTES } else { PAGE_BYTES };
        let page = GetEventHistoryPage::new(offset, bytes);
        let mut page = match self.shared.read(Some(&self.session_id), &page).await {
            Err(error) if error.to_string().contains("chat_history_row_too_large") => {
                if offset == END {
                    // Its offset is that of the row only if no approval was put in front of it.
                    let tail = self.tail(LARGEST_TAIL_BYTES).await?;
                    return if tail.events.len() == 1 { Ok(tail) } else { Err(error) };
                }
                let mut skipped = StoredEvents::default();
                skipped.events = vec![Envelope::synthetic(&self.session_id, &now(), gap(None))];
                skipped.start_offset = offset.saturating_sub(INSIDE_LONG_ROW);
                skipped.has_more = true;
                skipped
            }
            page => readable(page?)?,
        };
        page.has_more &= (1..offset).contains(&page.start_offset);
        Ok(page)
    }

    /// All that a runtime without paging will give.
    async fn only_page(&self) -> Result<StoredEvents> {
        let all = GetEventHistory::new(20_000_u64, LARGEST_TAIL_BYTES);
        let mut page = readable(self.shared.read(Some(&self.session_id), &all).await?)?;
        if std::mem::take(&mut page.has_more) {
            tracing::warn!("this runtime cannot page its history, so the oldest part is missing");
            page.events.insert(0, Envelope::synthetic(&self.session_id, &now(), gap(None)));
        }
        Ok(page)
    }

    async fn newest(&self) -> Result<StoredEvents> {
        match self.shared.link().await?.lists::<GetEventHistoryPage>() {
            Some(true) => self.before(END).await,
            _ => self.only_page().await,
        }
    }
}

fn readable(events: StoredEvents) -> Result<StoredEvents> {
    if events.unavailable || events.session_found == Some(false) {
        return Err(Error::refused("the runtime could not read the transcript; try again"));
    }
    Ok(events)
}

/// A transcript from a position to where it ended when reading began.
pub(crate) struct Reader {
    pages: Pages,
    after: Cursor,
    /// What is left to read, oldest last.
    rest: Vec<Part>,
}

enum Part {
    Read(Vec<Envelope>),
    Before(u64),
}

impl Reader {
    pub(crate) async fn open(
        shared: &Arc<Shared>,
        session_id: &str,
        after: Cursor,
    ) -> Result<Self> {
        let pages = Pages { shared: shared.clone(), session_id: session_id.to_owned() };
        let mut reader = Self { pages, after, rest: Vec::new() };
        // This also makes the runtime write out the events that it still holds.
        let tail = reader.pages.tail(FIRST_PAGE_BYTES).await?;
        if tail.events.last().map_or(!tail.has_more, |newest| reader.has_seen(newest)) {
            return Ok(reader);
        }
        let (mut page, mut end) = (reader.pages.newest().await?, END);
        while page.has_more && !page.events.iter().any(|event| reader.has_seen(event)) {
            // The newest page is kept, because the transcript grows under it.
            reader.rest.push(if end == END { Part::Read(page.events) } else { Part::Before(end) });
            end = page.start_offset;
            page = reader.pages.before(end).await?;
        }
        reader.rest.push(Part::Read(page.events));
        Ok(reader)
    }

    /// Whether `event` lies before the position. The first page begins with such events.
    pub(crate) fn has_seen(&self, event: &Envelope) -> bool {
        event.cursor().is_some_and(|at| self.after.covers(at))
    }

    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<Envelope>>> {
        match self.rest.pop() {
            Some(Part::Read(events)) => Ok(Some(events)),
            Some(Part::Before(end)) => Ok(Some(self.pages.before(end).await?.events)),
            None => Ok(None),
        }
    }
}

impl Conversation {
    pub(crate) async fn reader(self: &Arc<Self>, after: Cursor) -> Result<Reader> {
        self.ready().await?;
        Reader::open(&self.shared, &self.session_id(), after).await.map_err(|e| self.explain(e))
    }

    /// The last `limit` events before a sequence, or before the end.
    pub(crate) async fn page(
        self: &Arc<Self>,
        before: Option<u64>,
        limit: usize,
    ) -> Result<HistoryPage> {
        self.ready().await?;
        let pages = Pages { shared: self.shared.clone(), session_id: self.session_id() };
        let is_wanted = |event: &Envelope| before.zip(event.sequence()).is_none_or(|(b, n)| n < b);
        let hint = lock(&self.page_hint).filter(|(first, _)| Some(*first) == before);
        let mut end = hint.map_or(END, |(_, offset)| offset);
        let mut page = if end == END {
            pages.tail(FIRST_PAGE_BYTES).await.map_err(|error| self.explain(error))?;
            pages.newest().await?
        } else {
            pages.before(end).await?
        };
        let (mut newest_first, mut wanted) = (Vec::new(), 0);
        loop {
            let found = page.events.iter().filter(|event| is_wanted(event)).count();
            wanted += found;
            newest_first.extend((found > 0).then_some(page.events));
            if wanted > limit || !page.has_more {
                break;
            }
            end = page.start_offset;
            page = pages.before(end).await?;
        }

        let (mut events, mut stitcher) = (Vec::new(), Stitcher::default());
        for stored in newest_first.into_iter().rev() {
            stitcher.mend(stored, &mut events);
        }
        events.retain(is_wanted);
        events.drain(..wanted.saturating_sub(limit));
        let first = events.iter().find_map(Envelope::sequence).filter(|_| wanted > limit);
        *lock(&self.page_hint) = first.map(|first| (first, end));
        Ok(HistoryPage { events, has_more: first.is_some(), next_before_sequence: first })
    }

    /// The queue as the whole transcript shows it. Each call reads only what is new.
    pub(crate) async fn stored_queue(self: &Arc<Self>) -> Result<QueueFold> {
        let mut stored = self.stored_queue.lock().await;
        let (position, fold) = &mut *stored;
        let mut reader = self.reader(*position).await?;
        while let Some(page) = reader.next_page().await? {
            for envelope in page.iter().filter(|envelope| !reader.has_seen(envelope)) {
                fold.push(envelope.event());
                *position = envelope.cursor().unwrap_or(*position);
            }
        }
        Ok(fold.clone())
    }
}
