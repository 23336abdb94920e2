//! Stored events one by one, with split characters mended.

use std::collections::VecDeque;

use ade_protocol::{Envelope, Stitcher};

use super::Reader;
use crate::Result;

pub(crate) struct Stored {
    pub(crate) reader: Reader,
    stitcher: Stitcher,
    /// Those from a delta on that ends in half a character.
    undecided: Vec<Envelope>,
    pub(crate) ready: VecDeque<Envelope>,
}

impl Stored {
    pub(crate) fn new(reader: Reader) -> Self {
        let (stitcher, undecided, ready) = Default::default();
        Self { reader, stitcher, undecided, ready }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Envelope>> {
        while self.ready.is_empty() {
            let decided = match self.reader.next_page().await? {
                Some(page) => self.stitcher.mend(page, &mut self.undecided),
                None if self.undecided.is_empty() => break,
                None => self.undecided.len(),
            };
            self.ready.extend(self.undecided.drain(..decided).filter(|e| !self.reader.has_seen(e)));
        }
        Ok(self.ready.pop_front())
    }
}
