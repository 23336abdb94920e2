//! Every event that there has been, and which of them are on the disk.

use std::ops::Range;

use ade_protocol::{Cursor, Envelope};
use serde_json::Value;

use super::session_id;

pub(crate) struct Entry {
    /// Its timestamp is its index, by which the oracle knows it when sequences are used again.
    pub(crate) envelope: Envelope,
    /// The turn that it really belongs to.
    pub(crate) turn: Option<usize>,
    /// It has not reached the disk, and never will.
    pub(crate) is_lost: bool,
}

#[derive(Default)]
pub(crate) struct Transcript {
    pub(crate) log: Vec<Entry>,
    /// The events from here on are only in the runtime's buffer.
    pub(super) flushed: usize,
    pub(super) is_full: bool,
    /// A full disk has taken more than text. If the ring lost that too, no client could know it.
    pub(crate) has_lost_news: bool,
    /// How often the key has gone on in a new session. The client numbers their events as one.
    pub(super) session: u32,
    sequence: u64,
}

impl Transcript {
    pub(super) fn append(&mut self, kind: &str, fields: &Value, turn: Option<usize>) {
        self.sequence += 1;
        self.has_lost_news |= self.is_full && kind != "text";
        let (stamp, sequence, fields) = (self.log.len(), self.sequence, fields.to_string());
        let session = session_id(self.session);
        let head =
            format!(r#""sessionId":"{session}","timestamp":"{stamp}","sequence":{sequence}"#);
        let json = format!(r#"{{{head},"event":{{"type":"{kind}",{}}}"#, &fields[1..]);
        let Ok(envelope) = json.parse() else { unreachable!("{json} is no envelope") };
        self.log.push(Entry { envelope, turn, is_lost: self.is_full });
    }

    pub(super) fn flush(&mut self) {
        self.flushed = self.log.len();
    }

    /// Drops the buffer, and says if it held anything.
    pub(super) fn crash(&mut self) -> bool {
        let buffered = self.log[self.flushed..].iter_mut().map(|it| it.is_lost = true).count();
        self.flush();
        let last = self.disk().next_back().and_then(Envelope::sequence);
        self.sequence = last.unwrap_or(0);
        buffered > 0
    }

    pub(crate) fn is_on_disk(&self, index: usize) -> bool {
        index < self.flushed && !self.log[index].is_lost
    }

    fn disk(&self) -> impl DoubleEndedIterator<Item = &Envelope> {
        self.log[..self.flushed].iter().filter(|it| !it.is_lost).map(|it| &it.envelope)
    }

    pub(super) fn read(&mut self, after: Cursor) -> Vec<Envelope> {
        self.flush();
        self.disk().filter(|it| it.cursor().is_some_and(|at| !after.covers(at))).cloned().collect()
    }

    pub(super) fn holds(&mut self, sequences: &[Range<u64>], end: Cursor) -> bool {
        self.flush();
        let mut stored = self.disk().rev().skip_while(|it| it.cursor() != Some(end));
        let mut wanted = sequences.iter().cloned().flatten().rev();
        wanted.all(|sequence| stored.any(|it| it.sequence() == Some(sequence)))
    }
}
