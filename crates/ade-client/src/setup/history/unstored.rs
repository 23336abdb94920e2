//! Turns that the runtime could not store: how they are found, and how a history shows them.

use std::ops::Range;
use std::time::Instant;

use ade_protocol::{Cursor, Envelope};

use super::pages::Pages;
use super::{Source, file};
use crate::Result;
use crate::feed::gap;
use crate::setup::Context;
use crate::util::{blocking, now};

/// Has the runtime write a transcript out, and says whether the events with these sequences, the
/// last of which is at `end`, are in it. Only pages tell: a tail has events from memory too.
pub(crate) async fn is_stored(
    source: &Source,
    sequences: &[Range<u64>],
    end: Cursor,
) -> Result<bool> {
    let (mut pages, asked_at) = (Pages::of(source.clone()), Instant::now());
    pages.newest().await?;
    source.context.hub.note_written(&source.session_id, asked_at);
    let first = sequences.first().map_or(0, |run| run.start);
    let mut missing: u64 = sequences.iter().map(|run| run.end - run.start).sum();
    let (mut has_end, mut is_unreadable) = (false, false);
    while let Some((_, events)) = pages.next().await? {
        for event in events.iter().rev() {
            has_end |= event.cursor() == Some(end);
            match event.sequence() {
                // It stands for a row that is stored, but too long to be read back.
                None => is_unreadable |= has_end,
                Some(n) if has_end && sequences.iter().any(|run| run.contains(&n)) => missing -= 1,
                Some(n) if n < first => return Ok(has_end && is_unreadable),
                Some(_) => {}
            }
            if missing == 0 {
                return Ok(true);
            }
        }
    }
    Ok(has_end && is_unreadable)
}

/// Readies a transcript for the first message after a turn that was not stored.
pub(crate) async fn end_torn_row(context: &Context, session_id: &str) {
    let (home, session_id) = (context.hub.home.clone(), session_id.to_owned());
    // If the disk is still full, the coming turn says so.
    if let Ok(Err(error)) = blocking(move || Ok(file::end_torn_row(&home, &session_id))).await {
        tracing::debug!(%error, "could not look for a torn row");
    }
}

/// The ends of the unstored turns that a reader has yet to pass, oldest first.
pub(super) struct Holes {
    ends: Vec<Cursor>,
    session_id: String,
}

impl Holes {
    pub(super) fn after(position: Cursor, unstored: &[Cursor], session_id: &str) -> Self {
        let ends = unstored.iter().copied().filter(|end| !position.covers(*end)).collect();
        Self { ends, session_id: session_id.to_owned() }
    }

    pub(super) fn ends(&self) -> &[Cursor] {
        &self.ends
    }

    /// The next page, with one gap for each run of such turns.
    pub(super) fn mark(&mut self, mut page: Vec<Envelope>, is_last: bool) -> Vec<Envelope> {
        while let Some(&end) = self.ends.first() {
            let is_later = |at: &Cursor| !end.covers(*at);
            let next = page
                .iter()
                .enumerate()
                .find_map(|(index, event)| Some((index, event.cursor().filter(is_later)?)));
            if next.is_none() && !is_last {
                break;
            }
            self.ends.retain(|end| next.is_some_and(|(_, at)| end.covers(at)));
            let place = next.map_or(page.len(), |(index, _)| index);
            page.insert(place, Envelope::synthetic(&self.session_id, &now(), gap(None)));
        }
        page
    }
}
