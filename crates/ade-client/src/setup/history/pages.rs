//! Goes back through a transcript, by byte offset.

use std::sync::Arc;

use ade_machine::quirks;
use ade_protocol::action::{GetEventHistory, GetEventHistoryPage};
use ade_protocol::outcome::StoredEvents;
use ade_protocol::{Envelope, literal};

use super::file;
use crate::feed::gap;
use crate::setup::Context;
use crate::util::{blocking, now};
use crate::{Error, Result};

/// The runtime takes an offset past the end for the end. This is the largest that it can count to.
pub(super) const END: u64 = (1 << 53) - 1;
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
pub(super) struct Place {
    pub(super) end: u64,
    bytes: u64,
}

/// A transcript's pages, newest first.
pub(super) struct Pages {
    context: Arc<Context>,
    session_id: String,
    next: Option<Place>,
    is_in_long_row: bool,
}

impl Pages {
    pub(super) fn before(context: &Arc<Context>, session_id: &str, end: u64) -> Self {
        let (context, session_id) = (context.clone(), session_id.to_owned());
        let next = Some(Place { end, bytes: FIRST_PAGE_BYTES });
        Self { context, session_id, next, is_in_long_row: false }
    }

    pub(super) fn has_more(&self) -> bool {
        self.next.is_some()
    }

    /// The newest event, if it is short. Asking makes the runtime write out all that it still holds.
    pub(super) async fn newest(&self) -> Result<StoredEvents> {
        self.tail(1, TAIL_BYTES).await
    }

    async fn tail(&self, events: u64, bytes: u64) -> Result<StoredEvents> {
        self.context.disk.check_home()?;
        let tail = GetEventHistory::new(events, bytes);
        readable(self.context.hub.read(Some(&self.session_id), &tail).await?)
    }

    pub(super) async fn at(&self, Place { end, bytes }: Place) -> Result<StoredEvents> {
        self.context.disk.check_home()?;
        let page = GetEventHistoryPage::new(end, bytes);
        match self.context.hub.read(Some(&self.session_id), &page).await {
            Err(refusal) if is_long_row(&refusal) => {
                let (home, session_id) = (self.context.hub.home.clone(), self.session_id.clone());
                let row = blocking(move || Ok(file::row_before(&home, &session_id, end))).await?;
                row.inspect_err(|error| tracing::debug!(%error, "a long row is not in the home"))
                    .map_or(Err(refusal), readable)
            }
            page => readable(page?),
        }
    }

    /// The next older page. What cannot be had stands as a gap.
    pub(super) async fn next(&mut self) -> Result<Option<(Place, Vec<Envelope>)>> {
        let Some(place) = self.next.take() else { return Ok(None) };
        if self.context.hub.link().await?.lists::<GetEventHistoryPage>() != Some(true) {
            let mut all = self.tail(20_000, LARGEST_TAIL_BYTES).await?;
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
        self.next = (1..place.end).contains(&start).then_some(Place { end: start, bytes });
        Ok(Some((place, events)))
    }

    fn gap(&self) -> Envelope {
        tracing::warn!(session = self.session_id, "the runtime cannot read part of a transcript");
        Envelope::synthetic(&self.session_id, &now(), gap(None))
    }
}

fn is_long_row(error: &Error) -> bool {
    quirks::is_long_row(&error.to_string())
}

fn readable(mut events: StoredEvents) -> Result<StoredEvents> {
    if events.unavailable || events.session_found == Some(false) {
        return Err(
            Error::refused("the runtime could not read the transcript; try again").retryable(true)
        );
    }
    events.events = events.events.into_iter().map(literal::as_typed).collect();
    Ok(events)
}
