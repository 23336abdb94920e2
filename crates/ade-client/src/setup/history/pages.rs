//! Goes back through a transcript and then through the key's archive, by byte offset.

use ade_machine::quirks;
use ade_protocol::action::{Action, GetEventHistory, GetEventHistoryPage};
use ade_protocol::outcome::StoredEvents;
use ade_protocol::{Envelope, literal};

use super::{Source, file, without_verdicts};
use crate::feed::gap;
use crate::util::{blocking, boxed, now};
use crate::{Error, Result};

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
/// How often a page is asked for again that the runtime has rewritten while it read it.
const REREADS: usize = 5;

/// The page of about `bytes` that ends at the offset `end`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Place {
    end: u64,
    bytes: u64,
    is_archived: bool,
}

impl Place {
    pub(super) const NEWEST: Self = Self { end: END, bytes: FIRST_PAGE_BYTES, is_archived: false };
}

/// A history's pages, newest first.
pub(super) struct Pages {
    pub(super) source: Source,
    next: Option<Place>,
    is_in_long_row: bool,
}

impl Pages {
    pub(super) fn of(source: Source) -> Self {
        Self::from(source, Place::NEWEST)
    }

    pub(super) fn from(source: Source, first: Place) -> Self {
        Self { source, next: Some(first), is_in_long_row: false }
    }

    /// The archive's newest page, if that is read too.
    pub(super) fn archive(&self) -> Option<Place> {
        let is_read = self.source.past.is_some() && !self.source.omits_past;
        is_read.then_some(Place { is_archived: true, ..Place::NEWEST })
    }

    pub(super) fn has_more(&self) -> bool {
        self.next.is_some()
    }

    /// The newest event, if it is short. Asking makes the runtime write out all that it still holds.
    #[boxed]
    pub(super) async fn newest(&self) -> Result<StoredEvents> {
        self.readable(self.fetch(&GetEventHistory::new(1_u64, TAIL_BYTES)).await?)
    }

    async fn fetch(&self, read: &impl Action<Output = StoredEvents>) -> Result<StoredEvents> {
        self.source.context.disk.check_home()?;
        let mut rereads = 0..REREADS;
        loop {
            match self.source.context.hub.read(Some(&self.source.session_id), read).await {
                Err(error) if quirks::is_torn_read(&error.to_string()) => {
                    rereads.next().ok_or(error.retryable(true))?;
                }
                page => return page,
            }
        }
    }

    /// Puts back the rows that the runtime has left out, or else a gap for each.
    #[boxed]
    async fn whole(&self, mut page: StoredEvents) -> Result<StoredEvents> {
        for (index, envelope) in page.events.iter_mut().enumerate() {
            let Some(omitted) = quirks::omitted_row(envelope) else { continue };
            let offset = omitted.offset.or((index == 0).then_some(page.start_offset));
            let (home, id) = (self.source.context.hub.home.clone(), self.source.session_id.clone());
            let row = blocking(move || Ok(offset.map(|at| file::row_at(&home, &id, at)))).await?;
            let missed = |error: &_| tracing::debug!(%error, "a long row is not in the home");
            *envelope =
                row.and_then(|row| row.inspect_err(missed).ok()).unwrap_or_else(|| self.gap());
        }
        Ok(page)
    }

    #[boxed]
    pub(super) async fn at(
        &self,
        Place { end, bytes, is_archived }: Place,
    ) -> Result<StoredEvents> {
        if is_archived {
            self.source.context.disk.check_home()?;
            return self.archived((end != END).then_some(end)).await;
        }
        let page = GetEventHistoryPage::new(end, bytes);
        match self.fetch(&page).await {
            Err(refusal) if is_long_row(&refusal) => {
                let (home, session_id) =
                    (self.source.context.hub.home.clone(), self.source.session_id.clone());
                let row = blocking(move || Ok(file::row_before(&home, &session_id, end))).await?;
                row.inspect_err(|error| tracing::debug!(%error, "a long row is not in the home"))
                    .map_or(Err(refusal), |row| self.readable(row))
            }
            page => self.readable(self.whole(page?).await?),
        }
    }

    #[boxed]
    async fn archived(&self, end: Option<u64>) -> Result<StoredEvents> {
        let Source { context, key, past, .. } = &self.source;
        let past = past.clone().unwrap_or_default();
        let read = context.disk.at(key, move |store, key| store.archive(key).page(&past, end));
        let ((rows, start), mut page) = (read.await?, StoredEvents::default());
        page.events =
            rows.into_iter().map(|row| row.map_or_else(|| self.gap(), without_verdicts)).collect();
        (page.start_offset, page.has_more) = (start, start > 0);
        Ok(page)
    }

    /// The next older page. What cannot be had stands as a gap.
    #[boxed]
    pub(super) async fn next(&mut self) -> Result<Option<(Place, Vec<Envelope>)>> {
        let Some(place) = self.next.take() else { return Ok(None) };
        self.next = self.archive().filter(|_| !place.is_archived);
        let link = self.source.context.hub.link().await?;
        if !place.is_archived && link.lists::<GetEventHistoryPage>() != Some(true) {
            let all = self.fetch(&GetEventHistory::new(20_000_u64, LARGEST_TAIL_BYTES)).await?;
            let mut all = self.readable(self.whole(all).await?)?;
            all.events.splice(..0, all.has_more.then(|| self.gap()));
            return Ok(Some((place, all.events)));
        }
        let was_in_long_row = std::mem::take(&mut self.is_in_long_row);
        let (events, start) = match self.at(place).await {
            Ok(page) => (page.events, if page.has_more { page.start_offset } else { 0 }),
            Err(error) if is_long_row(&error) => {
                let end = match place.end {
                    END => self.newest().await?.start_offset,
                    end => end,
                };
                self.is_in_long_row = true;
                let gap = (!was_in_long_row).then(|| self.gap());
                (gap.into_iter().collect(), end.checked_sub(INSIDE_LONG_ROW).ok_or(error)?)
            }
            Err(error) => return Err(error),
        };
        let bytes = (place.bytes * 2).min(LARGEST_PAGE_BYTES);
        if (1..place.end).contains(&start) {
            self.next = Some(Place { end: start, bytes, ..place });
        }
        Ok(Some((place, events)))
    }

    fn readable(&self, mut events: StoredEvents) -> Result<StoredEvents> {
        if events.unavailable || events.session_found == Some(false) {
            return Err(Error::refused("the runtime could not read the transcript; try again")
                .retryable(true));
        }
        let last = self.source.last_earlier();
        events.events = events
            .events
            .into_iter()
            .map(|it| literal::as_typed(it).numbered_after(last))
            .map(|it| if self.source.keeps_verdicts { it } else { without_verdicts(it) })
            .collect();
        Ok(events)
    }

    fn gap(&self) -> Envelope {
        tracing::warn!(session = self.source.session_id, "part of a transcript cannot be read");
        Envelope::synthetic(&self.source.session_id, &now(), gap(None))
    }
}

fn is_long_row(error: &Error) -> bool {
    quirks::is_long_row(&error.to_string())
}
