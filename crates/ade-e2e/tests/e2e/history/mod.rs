//! Reading a thread back, and counting what it has spent.

mod budgets;
mod costs;
mod following;
mod paging;
mod text;
mod usage;

use ade_e2e::Scenario;
use ade_sdk::{Envelope, Event, Reply, Thread, Transcript, Usage};
use anyhow::{Context, Result};
use futures_util::{Stream, StreamExt};

use crate::support::{CURRENT, EVERY_RUNTIME, MOCKS};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let reading = [paging::scenarios, following::scenarios, text::scenarios];
    let spending = [usage::scenarios, budgets::scenarios, costs::scenarios];
    reading.into_iter().chain(spending).flat_map(|scenarios| scenarios()).collect()
}

async fn turn(thread: &Thread, message: &str) -> Result<Reply> {
    Ok(thread.send(message).await?.finish().await?)
}

fn text_of(events: &[Envelope]) -> String {
    let delta = |envelope: &Envelope| match envelope.event() {
        Event::Text(delta) => delta.text.clone(),
        _ => String::new(),
    };
    events.iter().map(delta).collect()
}

fn types_of(events: &[Envelope]) -> Vec<&str> {
    events.iter().map(|envelope| envelope.event().as_str()).collect()
}

#[track_caller]
fn assert_numbered_from(first: u64, events: &[Envelope]) {
    for (expected, found) in (first..).zip(events.iter().filter_map(Envelope::sequence)) {
        assert_eq!(found, expected, "an event is missing or doubled");
    }
}

/// Reads up to and including the next event of this type.
async fn until(
    events: &mut (impl Stream<Item = Envelope> + Unpin),
    last: &str,
) -> Result<Vec<Envelope>> {
    let mut read: Vec<Envelope> = Vec::new();
    while read.last().is_none_or(|envelope| envelope.event().as_str() != last) {
        read.push(events.next().await.with_context(|| format!("the stream had no {last}"))?);
    }
    Ok(read)
}

fn unfailing(transcript: Transcript) -> impl Stream<Item = Envelope> + Unpin {
    transcript.map(Result::unwrap)
}

/// The whole thread, read backward `limit` events at a time.
async fn paged(thread: &Thread, limit: usize) -> Result<Vec<Envelope>> {
    let (mut pages, mut before) = (Vec::new(), None);
    loop {
        let page = thread.history_page(before, limit).await?;
        let numbered = page.events.iter().filter_map(Envelope::sequence).count();
        assert!(numbered == limit || numbered < limit && !page.has_more, "{numbered} of {limit}");
        assert_eq!(page.has_more, page.next_before_sequence.is_some());
        before = page.next_before_sequence;
        pages.push(page.events);
        if before.is_none() {
            return Ok(pages.into_iter().rev().flatten().collect());
        }
    }
}

#[track_caller]
fn assert_estimated_cost(usage: Usage, micro_usd: u64) {
    let found = usage.estimated_cost_usd.map(|usd| (usd * 1e6).round() as u64);
    assert_eq!((usage.cost_usd, found), (None, Some(micro_usd)), "{usage:?}");
}
