//! A position in a transcript.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The position of a stored event, for resuming a stream after it.
///
/// It prints as a short URL-safe token, fit for a `Last-Event-ID` header, and parses back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    sequence: u64,
    /// The timestamp's digits. A sequence alone is ambiguous: the runtime uses numbers again after
    /// a crash, and a recreated thread starts from 1.
    stamp: u64,
}

impl Cursor {
    /// The position before every event.
    pub const START: Self = Self { sequence: 0, stamp: 0 };

    pub(crate) fn new(sequence: u64, timestamp: &str) -> Self {
        let digits = timestamp.bytes().filter(u8::is_ascii_digit);
        let stamp = digits.fold(0_u64, |stamp, digit| {
            stamp.saturating_mul(10).saturating_add(u64::from(digit - b'0'))
        });
        Self { sequence, stamp }
    }

    /// The sequence of its event.
    #[doc(hidden)]
    pub fn sequence(self) -> u64 {
        self.sequence
    }

    /// The position of a reader that was here and has now read `next`. It keeps the later time, so
    /// that it still covers what it has read when the runtime's clock is set back.
    pub(crate) fn then(self, next: Self) -> Self {
        Self { sequence: next.sequence, stamp: self.stamp.max(next.stamp) }
    }

    /// Whether a reader that has reached this position has been past `other` already.
    pub fn covers(self, other: Self) -> bool {
        other.sequence <= self.sequence && other.stamp <= self.stamp
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.sequence, self.stamp)
    }
}

impl FromStr for Cursor {
    type Err = ParseCursorError;

    fn from_str(token: &str) -> Result<Self, Self::Err> {
        let parse = |(sequence, stamp): (&str, &str)| {
            Some(Self { sequence: sequence.parse().ok()?, stamp: stamp.parse().ok()? })
        };
        token.trim().split_once('-').and_then(parse).ok_or(ParseCursorError)
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = ParseCursorError;

    fn try_from(token: String) -> Result<Self, Self::Error> {
        token.parse()
    }
}

/// The text is not a printed [`Cursor`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a cursor; pass back what `Envelope::cursor` printed")]
#[non_exhaustive]
pub struct ParseCursorError;
