//! Adds events to a key's archive, and says how the next session follows them.

use std::collections::BTreeSet;
use std::sync::Arc;

use ade_machine::quirks;
use ade_protocol::event::ThreadContinued;
use ade_protocol::transcript::QueueFold;
use ade_protocol::{Cursor, Envelope, Event};
use ade_store::{Archivist, Past};

use super::Step;
use crate::feed::gap;
use crate::setup::history::{Source, Stored};
use crate::util::{blocking, now};
use crate::{Error, Result};

const BATCH_BYTES: usize = 256 << 10;

pub(super) struct Cargo {
    archivist: Arc<Archivist>,
    session_id: String,
    past: Past,
    replaces_from: Option<u64>,
    batch: Vec<Envelope>,
    /// The queue as it is, and as it would seem without the replaced turn.
    queues: [QueueFold; 2],
    /// The queued message that is about to begin a turn, and the one that began the last.
    steers: [Option<String>; 2],
}

impl Cargo {
    /// Goes on from what the archive has of the `source`.
    pub(super) async fn after(
        archivist: &Arc<Archivist>,
        source: &Source,
        step: &Step,
    ) -> Result<Self> {
        let mut past = source.past.clone().unwrap_or_default();
        let (its, last) = (archivist.clone(), past.last_sequence);
        blocking(move || its.rewind(last).map_err(Error::store)).await?;
        past.last_sequence = last.max(step.seen.map_or(0, Cursor::sequence));
        (past.room, past.is_told) = (step.room.clone().unwrap_or(past.room), false);
        past.retracting.clear();
        let (archivist, session_id) = (archivist.clone(), source.session_id.clone());
        let (batch, queues, steers) = Default::default();
        Ok(Self {
            archivist,
            session_id,
            past,
            replaces_from: step.replaces_from,
            batch,
            queues,
            steers,
        })
    }

    /// Takes the events up to and with the one at `end`, or all, and says whether it has found that.
    pub(super) async fn load(&mut self, mut events: Stored, end: Option<Cursor>) -> Result<bool> {
        let mut bytes = 0;
        while let Some(envelope) = events.next().await? {
            let is_end = end.is_some() && envelope.cursor() == end;
            self.observe(&envelope);
            bytes += envelope.json().len();
            self.batch.push(envelope);
            if is_end {
                return Ok(true);
            }
            if bytes > BATCH_BYTES {
                bytes = 0;
                self.write(false).await?;
            }
        }
        Ok(end.is_none())
    }

    fn observe(&mut self, envelope: &Envelope) {
        let (event, sequence) = (envelope.event(), envelope.sequence().unwrap_or(0));
        self.past.last_sequence = self.past.last_sequence.max(sequence);
        let stays = self.replaces_from.is_none_or(|from| sequence < from);
        self.queues.iter_mut().take(1 + usize::from(stays)).for_each(|queue| queue.push(event));
        let [delivering, last] = &mut self.steers;
        match event {
            Event::SystemNotice(it) => *delivering = it.delivering_steer().map(str::to_owned),
            Event::UserMessage(echo) if echo.begins_turn() => {
                *last = echo.steer_id.clone().or(delivering.take());
            }
            _ => {}
        }
    }

    /// The runtime has lost what the session held.
    pub(super) fn note_loss(&mut self) {
        self.batch.push(Envelope::synthetic(&self.session_id, &now(), gap(None)));
    }

    fn add(&mut self, event: Event) {
        self.past.last_sequence += 1;
        let envelope = Envelope::synthetic(&self.session_id, &now(), event);
        self.batch.push(envelope.with_sequence(self.past.last_sequence));
    }

    async fn write(&mut self, is_last: bool) -> Result<()> {
        let (archivist, batch) = (self.archivist.clone(), std::mem::take(&mut self.batch));
        blocking(move || archivist.append(&batch, is_last).map_err(Error::store)).await
    }

    /// Ends the queue and the events. A marker with no reason is kept out of the history.
    pub(super) async fn close(mut self, marker: ThreadContinued) -> Result<Past> {
        self.past.retracting.extend(self.replaces_from.map(|from| [from, self.past.last_sequence]));
        let waiting = self.queues.iter().flat_map(QueueFold::messages).map(|it| it.id.clone());
        let replaced = self.steers[1].take().filter(|_| self.replaces_from.is_some());
        for id in waiting.chain(replaced).collect::<BTreeSet<_>>() {
            self.add(Event::SystemNotice(quirks::end_with_session(id)));
        }
        let is_hidden = !marker.reason.is_known();
        self.add(Event::ThreadContinued(marker));
        self.past.retracted.extend(is_hidden.then_some([self.past.last_sequence; 2]));
        self.write(true).await.map(|()| self.past)
    }
}
