//! Where each entry of a table lies in its file. It is all that stays in memory: 24 bytes a key.

use std::ops::Range;

use sha2::{Digest, Sha256};

/// Stands for a key of any length. Nobody can find two keys that share one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyId([u8; 16]);

impl KeyId {
    pub(crate) fn of(key: &str) -> Self {
        let digest = Sha256::digest(key);
        Self(std::array::from_fn(|at| digest[at]))
    }
}

/// The bytes of an entry, from its name to the end of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) id: KeyId,
    start: u32,
    end: u32,
}

impl Place {
    /// The limit on a file's size keeps an offset within 32 bits.
    pub(crate) fn new(id: KeyId, bytes: Range<u64>) -> Self {
        Self { id, start: bytes.start as u32, end: bytes.end as u32 }
    }

    pub(crate) fn bytes(self) -> Range<u64> {
        self.start.into()..self.end.into()
    }
}

#[derive(Default)]
pub(crate) struct Index(Box<[Place]>);

impl Index {
    pub(crate) fn new(mut places: Vec<Place>) -> Self {
        places.sort_unstable();
        Self(places.into())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The entries of a key, in the file's order. As in JavaScript, the last one counts.
    pub(crate) fn find(&self, id: KeyId) -> &[Place] {
        let from = &self.0[self.0.partition_point(|place| place.id < id)..];
        &from[..from.partition_point(|place| place.id == id)]
    }

    /// The key that comes first in the file.
    pub(crate) fn first(&self) -> Option<KeyId> {
        self.0.iter().min_by_key(|place| place.start).map(|place| place.id)
    }
}
