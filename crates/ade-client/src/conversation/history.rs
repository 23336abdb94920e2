//! Reads a transcript of any length in flat memory.
//!
//! The runtime pages backward, by byte offset. To read forward, one pass goes back and notes the
//! offsets, and a second reads those pages again, oldest first.

use std::sync::Arc;

use ade_protocol::action::{GetEventHistory, GetEventHistoryPage};
use ade_protocol::outcome::StoredEvents;
use ade_protocol::transcript::QueueFold;
use ade_protocol::{Cursor, Envelope, Event, Stitcher};

use super::Conversation;
use crate::client::Shared;
use crate::feed::gap;
use crate::util::{lock, now};
use crate::{Error, HistoryPage, Result};

/// The runtime takes an offset past the end for the end. This is the largest that it can count to.
const END: u64 = (1 << 53) - 1;
/// Enough for the events that end a turn.
const TAIL_BYTES: u64 = 4 << 10;
const LARGEST_TAIL_BYTES: u64 = 8_000_000;
/// Most reads want only a little, so pages begin as small as the runtime allows, and double.
const FIRST_PAGE_BYTES: u64 = 64 << 10;
const LARGEST_PAGE_BYTES: u64 = 256 << 10;
/// The runtime refuses a page that would end with a row of over 2,000,000 bytes.
const INSIDE_LONG_ROW: u64 = 1_900_000;

/// The page of about `bytes` that ends at the offset `end`.
#[derive(Clone, Copy)]
struct Place {
    end: u64,
    bytes: u64,
}

/// A transcript's pages, newest first.
struct Pages {
    shared: Arc<Shared>,
    session_id: String,
    next: Option<Place>,
    is_in_long_row: bool,
}

impl Pages {
    fn before(shared: &Arc<Shared>, session_id: &str, end: u64) -> Self {
        let (shared, session_id) = (shared.clone(), session_id.to_owned());
        let next = Some(Place { end, bytes: FIRST_PAGE_BYTES });
        Self { shared, session_id, next, is_in_long_row: false }
    }

    /// The newest events. Asking makes the runtime write out those that it still holds.
    async fn tail(&self, events: u64, bytes: u64) -> Result<StoredEvents> {
        let tail = GetEventHistory::new(events, bytes);
        readable(self.shared.read(Some(&self.session_id), &tail).await?)
    }

    async fn at(&self, Place { end, bytes }: Place) -> Result<StoredEvents> {
        let page = GetEventHistoryPage::new(end, bytes);
        readable(self.shared.read(Some(&self.session_id), &page).await?)
    }

    /// The next older page. What the runtime cannot give stands as a gap.
    async fn next(&mut self) -> Result<Option<(Place, Vec<Envelope>)>> {
        let Some(place) = self.next.take() else { return Ok(None) };
        if self.shared.link().await?.lists::<GetEventHistoryPage>() != Some(true) {
            let mut all = self.tail(20_000, LARGEST_TAIL_BYTES).await?;
            all.events.splice(..0, all.has_more.then(|| self.gap()));
            return Ok(Some((place, all.events)));
        }
        let was_in_long_row = std::mem::take(&mut self.is_in_long_row);
        let (events, start) = match self.at(place).await {
            Ok(page) => (page.events, if page.has_more { page.start_offset } else { 0 }),
            Err(error) if error.to_string().contains("chat_history_row_too_large") => {
                let end = match place.end {
                    END => self.tail(1, TAIL_BYTES).await?.start_offset,
                    end => end,
                };
                self.is_in_long_row = true;
                let gap = (!was_in_long_row).then(|| self.gap());
                (gap.into_iter().collect(), end.checked_sub(INSIDE_LONG_ROW).ok_or(error)?)
            }
            Err(error) => return Err(error),
        };
        let bytes = (place.bytes * 2).min(LARGEST_PAGE_BYTES);
        self.next = (1..place.end).contains(&start).then_some(Place { end: start, bytes });
        Ok(Some((place, events)))
    }

    fn gap(&self) -> Envelope {
        tracing::warn!(session = self.session_id, "the runtime cannot read part of a transcript");
        Envelope::synthetic(&self.session_id, &now(), gap(None))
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
    has_lost_its_place: bool,
    /// What is left to read, oldest last.
    rest: Vec<Part>,
}

enum Part {
    Read(Vec<Envelope>),
    /// A page to read again, and the event that it ended with.
    Noted(Place, Cursor),
}

impl Reader {
    pub(crate) async fn open(
        shared: &Arc<Shared>,
        session_id: &str,
        after: Cursor,
    ) -> Result<Self> {
        let pages = Pages::before(shared, session_id, END);
        let tail = pages.tail(1, TAIL_BYTES).await?;
        let has_lost_its_place = after != Cursor::START;
        let mut reader = Self { pages, after, has_lost_its_place, rest: Vec::new() };
        // The runtime adds open requests to a tail, so one may stand in for a longer, newer event.
        let is_all_seen = tail.events.last().map_or(!tail.has_more, |newest| {
            newest.cursor() == Some(after) && !matches!(newest.event(), Event::ApprovalRequest(_))
        });
        if is_all_seen {
            reader.look_for_place(&tail.events);
            return Ok(reader);
        }
        while let Some((place, mut events)) = reader.pages.next().await? {
            reader.look_for_place(&events);
            if let Some(last_seen) = events.iter().rposition(|event| reader.has_seen(event)) {
                // Order in the transcript counts for more than times, which a clock can set back.
                events.extract_if(..last_seen, |event| !reader.has_seen(event)).for_each(drop);
                reader.rest.push(Part::Read(events));
                break;
            }
            // The newest page is kept because the transcript grows under it, the oldest because it
            // is wanted next.
            let is_inner = place.end != END && reader.pages.next.is_some();
            let last = events.last().and_then(Envelope::cursor).filter(|_| is_inner);
            reader.rest.push(last.map_or(Part::Read(events), |last| Part::Noted(place, last)));
        }
        Ok(reader)
    }

    fn look_for_place(&mut self, events: &[Envelope]) {
        let may_be_it = |event: &Envelope| {
            event.cursor() == Some(self.after) || matches!(event.event(), Event::Gap(_))
        };
        self.has_lost_its_place &= !events.iter().any(may_be_it);
    }

    /// Whether the event at the position is gone: taken back by a retry, or lost by the runtime.
    pub(crate) fn has_lost_its_place(&self) -> bool {
        self.has_lost_its_place
    }

    /// Whether `event` lies before the position. The first page begins with such events.
    pub(crate) fn has_seen(&self, event: &Envelope) -> bool {
        event.cursor().is_some_and(|at| self.after.covers(at))
    }

    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<Envelope>>> {
        let (place, last) = match self.rest.pop() {
            Some(Part::Noted(place, last)) => (place, last),
            Some(Part::Read(events)) => return Ok(Some(events)),
            None => return Ok(None),
        };
        let events = self.pages.at(place).await?.events;
        if events.last().and_then(Envelope::cursor) != Some(last) {
            let message = "a retry rewrote the transcript while it was being read; read it again";
            return Err(Error::refused(message));
        }
        Ok(Some(events))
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
        let is_older = |event: &Envelope| event.sequence().map(|n| before.is_none_or(|b| n < b));
        let pages = self.pages_holding(before, limit, is_older).await;
        let pages = pages.map_err(|error| self.explain(error))?;

        let (mut events, mut stitcher, mut ends) = (Vec::new(), Stitcher::default(), Vec::new());
        for (place, stored) in pages.into_iter().rev() {
            stitcher.mend(stored, &mut events);
            ends.push((events.len(), place.end));
        }
        let newer = events.iter().position(|event| is_older(event) == Some(false));
        events.truncate(newer.unwrap_or(events.len()));
        // A gap has no sequence to go on from, so it neither counts nor begins a page.
        let mut numbered = (0..events.len()).rev().filter(|&at| events[at].sequence().is_some());
        let start = numbered.nth(limit - 1).filter(|_| numbered.next().is_some());
        let first = start.and_then(|start| events[start].sequence());
        let holder = ends.into_iter().find(|&(events, _)| Some(events) > start);
        *lock(&self.page_hint) = first.zip(holder.map(|(_, end)| end));
        events.drain(..start.unwrap_or(0));
        Ok(HistoryPage { events, has_more: first.is_some(), next_before_sequence: first })
    }

    /// Pages, newest first, with over `limit` older events if there are as many. They reach a
    /// little further each way, since a neighbour may hold the other half of a character.
    async fn pages_holding(
        &self,
        before: Option<u64>,
        limit: usize,
        is_older: impl Fn(&Envelope) -> Option<bool>,
    ) -> Result<Vec<(Place, Vec<Envelope>)>> {
        let hint = lock(&self.page_hint).filter(|(first, _)| Some(*first) == before);
        let end = hint.map_or(END, |(_, offset)| offset);
        let mut pages = Pages::before(&self.shared, &self.session_id(), end);
        if end == END {
            pages.tail(1, TAIL_BYTES).await?;
        }
        let (mut held, mut older) = (Vec::new(), 0);
        while older <= limit
            && let Some((place, events)) = pages.next().await?
        {
            if events.iter().any(|event| is_older(event) == Some(false)) {
                held.clear();
            }
            older += events.iter().filter(|event| is_older(event) == Some(true)).count();
            held.push((place, events));
        }
        Ok(held)
    }

    /// The queue as the whole transcript shows it. Each call reads only what is new.
    pub(crate) async fn stored_queue(self: &Arc<Self>) -> Result<QueueFold> {
        let mut stored = self.stored_queue.lock().await;
        let (position, fold) = &mut *stored;
        let mut reader = self.reader(*position).await?;
        if reader.has_lost_its_place() {
            (*position, *fold) = (Cursor::START, QueueFold::default());
            reader = self.reader(Cursor::START).await?;
        }
        while let Some(page) = reader.next_page().await? {
            for envelope in page.iter().filter(|envelope| !reader.has_seen(envelope)) {
                fold.push(envelope.event());
                *position = envelope.cursor().unwrap_or(*position);
            }
        }
        Ok(fold.clone())
    }
}
