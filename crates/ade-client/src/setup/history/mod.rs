//! Reads a transcript of any length in flat memory.
//!
//! The runtime pages backward, by byte offset. To read forward, one pass goes back and notes the
//! offsets, and a second reads those pages again, oldest first.

mod file;
mod pages;
mod source;
mod stored;
mod unstored;
mod verdicts;

use std::sync::Mutex;

use ade_protocol::{Cursor, Envelope, Event, Stitcher};
use serde::{Deserialize, Serialize};

pub(crate) use self::file::last_said_at;
use self::pages::{Pages, Place};
pub(crate) use self::source::{LastTurn, Source};
pub(crate) use self::stored::Stored;
use self::unstored::Holes;
pub(crate) use self::unstored::{end_torn_row, is_stored};
pub(crate) use self::verdicts::without_verdicts;
use crate::util::{boxed, lock};
use crate::{Error, Result};

/// A run of stored events, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HistoryPage {
    /// The events.
    pub events: Vec<Envelope>,
    /// Whether there are older ones.
    pub has_more: bool,
    /// What to give [`Thread::history_page`](crate::Thread::history_page) to get them.
    pub next_before_sequence: Option<u64>,
}

/// The session and first sequence of the last page read, and the place of what comes before it.
pub(crate) type PageHint = Mutex<Option<(String, u64, Place)>>;

/// A transcript from a position to where it ended when reading began.
pub(crate) struct Reader {
    pages: Pages,
    after: Cursor,
    /// The last event given.
    reached: Cursor,
    has_lost_its_place: bool,
    holes: Holes,
    /// What is left to read, oldest last.
    rest: Vec<Part>,
}

enum Part {
    Read(Vec<Envelope>),
    /// A page to read again, and the event that it ended with.
    Noted(Place, Cursor),
}

impl Reader {
    /// A gap stands where each of the `unstored` turns ended.
    #[boxed]
    pub(crate) async fn open(
        mut source: Source,
        after: Cursor,
        unstored: &[Cursor],
    ) -> Result<Self> {
        loop {
            match Self::on(source.clone(), after, unstored).await {
                Err(error) => source = source.successor(error).await?,
                reader => return reader,
            }
        }
    }

    async fn on(source: Source, after: Cursor, unstored: &[Cursor]) -> Result<Self> {
        let holes = Holes::after(after, unstored, &source.session_id);
        let pages = Pages::of(source);
        let tail = pages.newest().await?;
        let has_lost_its_place = after != Cursor::START;
        let is_empty = !tail.has_more && pages.archive().is_none();
        let mut reader =
            Self { pages, after, reached: after, has_lost_its_place, holes, rest: Vec::new() };
        // The runtime adds open requests to a tail, so one may stand in for a longer, newer event.
        let is_all_seen = tail.events.last().map_or(is_empty, |newest| {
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
            let is_inner = place != Place::NEWEST && reader.pages.has_more();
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

    #[boxed]
    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<Envelope>>> {
        let page = loop {
            match self.next_stored().await {
                Ok(page) => break page,
                Err(error) => {
                    let source = self.pages.source.successor(error).await?;
                    *self = Self::open(source, self.reached, self.holes.ends()).await?;
                }
            }
        };
        let is_past_end = page.is_none();
        self.reached =
            page.iter().flatten().rev().find_map(Envelope::cursor).unwrap_or(self.reached);
        let page = self.holes.mark(page.unwrap_or_default(), self.rest.is_empty());
        Ok((!is_past_end || !page.is_empty()).then_some(page))
    }

    async fn next_stored(&mut self) -> Result<Option<Vec<Envelope>>> {
        let (place, last) = match self.rest.pop() {
            Some(Part::Noted(place, last)) => (place, last),
            Some(Part::Read(events)) => return Ok(Some(events)),
            None => return Ok(None),
        };
        let events = self.pages.at(place).await?.events;
        if events.last().and_then(Envelope::cursor) != Some(last) {
            let message = "a retry rewrote the transcript while it was being read; read it again";
            return Err(Error::refused(message).retryable(true));
        }
        Ok(Some(events))
    }
}

/// The last `limit` events before a sequence, or before the end.
pub(crate) async fn page(
    mut source: Source,
    known: (&PageHint, &[Cursor]),
    before: Option<u64>,
    limit: usize,
) -> Result<HistoryPage> {
    loop {
        match page_in(source.clone(), known, before, limit).await {
            Err(error) => source = source.successor(error).await?,
            page => return page,
        }
    }
}

async fn page_in(
    source: Source,
    (hint, unstored): (&PageHint, &[Cursor]),
    before: Option<u64>,
    limit: usize,
) -> Result<HistoryPage> {
    let session_id = source.session_id.clone();
    let fits = |(id, first, _): &(String, u64, Place)| *id == session_id && Some(*first) == before;
    let newest = lock(hint).clone().filter(fits).map_or(Place::NEWEST, |(.., place)| place);
    let is_older = |event: &Envelope| event.sequence().map(|n| before.is_none_or(|b| n < b));
    let pages = Pages::from(source, newest);
    if newest == Place::NEWEST {
        pages.newest().await?;
    }
    let pages = pages_holding(pages, limit, is_older).await?;

    let (mut events, mut stitcher, mut ends) = (Vec::new(), Stitcher::default(), Vec::new());
    let mut holes = Holes::after(Cursor::START, unstored, &session_id);
    for (place, stored) in pages.into_iter().rev() {
        stitcher.mend(holes.mark(stored, place == Place::NEWEST), &mut events);
        ends.push((events.len(), place));
    }
    let newer = events.iter().position(|event| is_older(event) == Some(false));
    events.truncate(newer.unwrap_or(events.len()));
    // A gap has no sequence to go on from, so it neither counts nor begins a page.
    let mut numbered = (0..events.len()).rev().filter(|&at| events[at].sequence().is_some());
    let start = numbered.nth(limit - 1).filter(|_| numbered.next().is_some());
    let first = start.and_then(|start| events[start].sequence());
    let holder = ends.into_iter().find(|&(events, _)| Some(events) > start);
    *lock(hint) = first.zip(holder).map(|(first, (_, place))| (session_id, first, place));
    events.drain(..start.unwrap_or(0));
    Ok(HistoryPage { events, has_more: first.is_some(), next_before_sequence: first })
}

/// Pages, newest first, with over `limit` older events if there are as many. They reach a
/// little further each way, since a neighbour may hold the other half of a character.
async fn pages_holding(
    mut pages: Pages,
    limit: usize,
    is_older: impl Fn(&Envelope) -> Option<bool>,
) -> Result<Vec<(Place, Vec<Envelope>)>> {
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
