//! What was seen during a run, and how it is compared with what the runtime has stored.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ade_sdk::{Cursor, Envelope, Error, Event};
use anyhow::{Result, bail, ensure};
use tokio::sync::watch;

use crate::{Agent, Backend};

/// The runtime can drop all the text of an OpenCode turn, which then has to fail.
pub(super) fn is_dropped_text(error: &Error, backend: Backend) -> bool {
    backend == Backend::real(Agent::OpenCode) && error.to_string().contains("dropped its text")
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a run that passed has been through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub(super) cuts: u64,
    pub(super) kills: u64,
    pub(super) disposes: u64,
    pub(super) turns: u64,
    events: usize,
    gaps: usize,
}

impl Tally {
    /// Cuts, kills and disposes together.
    pub fn faults(&self) -> u64 {
        self.cuts + self.kills + self.disposes
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.cuts += other.cuts;
        self.kills += other.kills;
        self.disposes += other.disposes;
        self.turns += other.turns;
        self.events += other.events;
        self.gaps += other.gaps;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cuts, kills, disposes, turns, events, gaps } = self;
        write!(f, "{} faults ({cuts} cuts, {kills} kills, {disposes} disposes), ", self.faults())?;
        write!(f, "{turns} turns read, {events} stored events, {gaps} gaps reported")
    }
}

/// How often the model has to get a message. Any other may reach it once, or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expected {
    Never,
    Once,
}

#[derive(Default)]
pub(super) struct Journal {
    tally: Mutex<Tally>,
    expected: Mutex<HashMap<String, Expected>>,
    messages: AtomicU64,
    /// Odd while the runtime is being killed or the client disposed, which may end any turn.
    upheavals: AtomicU64,
    completions: watch::Sender<()>,
}

impl Journal {
    pub(super) fn tally(&self) -> Tally {
        *lock(&self.tally)
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut Tally)) {
        change(&mut lock(&self.tally));
    }

    pub(super) fn upheavals(&self) -> u64 {
        self.upheavals.load(Ordering::SeqCst)
    }

    pub(super) fn begin_upheaval(&self) {
        self.upheavals.fetch_or(1, Ordering::SeqCst);
    }

    pub(super) fn end_upheaval(&self) {
        self.upheavals.store(self.upheavals().next_multiple_of(2), Ordering::SeqCst);
    }

    pub(super) fn has_upheaval_since(&self, since: u64) -> bool {
        since % 2 == 1 || self.upheavals() != since
    }

    pub(super) fn note_completion(&self) {
        self.completions.send_replace(());
    }

    pub(super) async fn next_completion(&self) -> Result<()> {
        Ok(self.completions.subscribe().changed().await?)
    }

    /// A message like no other.
    pub(super) fn message(&self, cue: &str) -> String {
        format!("m{} {cue}", self.messages.fetch_add(1, Ordering::Relaxed))
    }

    pub(super) fn expect(&self, message: &str, expected: Expected) {
        lock(&self.expected).insert(message.to_owned(), expected);
    }

    pub(super) fn check_messages(&self, seen_by_model: &[String]) -> Result<()> {
        let mut seen = HashSet::new();
        for message in seen_by_model.iter().filter(|message| message.starts_with('m')) {
            ensure!(seen.insert(message), "the model got {message} twice");
        }
        for (message, &expected) in lock(&self.expected).iter() {
            let is_right = seen.contains(message) == (expected == Expected::Once);
            ensure!(is_right, "the model should have got {message} {expected:?}");
        }
        Ok(())
    }
}

/// What the readers of one thread were given.
pub(super) struct Watched {
    pub(super) key: String,
    /// By `events`, for each client in turn, and whether its runtime was ever killed.
    pub(super) subscribed: Vec<(Vec<Envelope>, bool)>,
    /// By `events_after`, which each client took up where the last one left off.
    pub(super) followed: Vec<Envelope>,
}

impl Watched {
    pub(super) fn new(key: String) -> Self {
        Self { key, subscribed: Vec::new(), followed: Vec::new() }
    }

    pub(super) fn position(&self) -> Cursor {
        self.followed.iter().rev().find_map(Envelope::cursor).unwrap_or(Cursor::START)
    }

    pub(super) fn check(&self, stored: &[Envelope], journal: &Journal) -> Result<()> {
        journal.count(|tally| tally.events += stored.len());
        let last = self.subscribed.len() - 1;
        let kept: HashSet<_> = stored.iter().map(Envelope::cursor).chain([None]).collect();
        for (client, (seen, had_kills)) in self.subscribed.iter().enumerate() {
            if let Some(lost) = seen.iter().find(|e| !had_kills && !kept.contains(&e.cursor())) {
                bail!("a dispose lost {}", lost.json());
            }
            let covered = check_run(seen, stored, None, journal)?;
            ensure!(client < last || covered == stored.len(), "the subscriber missed the end");
        }
        let covered = check_run(&self.followed, stored, Some(0), journal)?;
        ensure!(covered == stored.len(), "the follower missed the end");
        Ok(())
    }
}

/// Checks that `seen` has a run of the stored events, each once and in order, with no hole but at a
/// gap. Returns where the run ends. Events that a killed runtime never stored are passed over.
fn check_run(
    seen: &[Envelope],
    stored: &[Envelope],
    mut next: Option<usize>,
    journal: &Journal,
) -> Result<usize> {
    let places: HashMap<_, _> = stored.iter().map(Envelope::cursor).zip(0..).collect();
    let (mut given, mut is_after_gap) = (HashSet::new(), false);
    for envelope in seen {
        if let Event::Gap(_) = envelope.event() {
            journal.count(|tally| tally.gaps += 1);
            is_after_gap = true;
        }
        let Some(cursor) = envelope.cursor() else { continue };
        ensure!(given.insert(cursor), "doubled: {}", envelope.json());
        let Some(&place) = places.get(&Some(cursor)) else { continue };
        match next {
            Some(next) if place < next => bail!("out of order: {}", envelope.json()),
            Some(next) if place > next && !is_after_gap => {
                bail!("lost {} events, from {}", place - next, stored[next].json())
            }
            _ => (next, is_after_gap) = (Some(place + 1), false),
        }
    }
    Ok(next.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(sequences: &[u64]) -> Vec<Envelope> {
        let line = |n| serde_json::json!({"sessionId": "s", "timestamp": "1", "sequence": n, "event": {"type": "text"}});
        sequences.iter().map(|n| serde_json::from_str(&line(n).to_string()).unwrap()).collect()
    }

    #[test]
    fn the_audit_finds_holes_doubles_and_swaps() {
        let check = |seen: &[u64]| {
            check_run(&events(seen), &events(&[1, 2, 3]), Some(0), &Journal::default()).ok()
        };
        assert_eq!((check(&[1, 2, 9, 3]), check(&[1, 2])), (Some(3), Some(2)));
        for wrong in [&[2, 3][..], &[1, 3], &[1, 1, 2, 3], &[1, 3, 2]] {
            assert_eq!(check(wrong), None, "{wrong:?}");
        }
    }
}
