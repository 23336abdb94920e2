//! Transcripts as JSON Lines: one [`Envelope`] a line, as an export writes them.

use std::io::{self, BufRead, Read};

use crate::Envelope;
use crate::frame::MAX_FRAME_BYTES;

/// Reads envelopes one by one. A byte order mark, CRLF line ends and blank lines change nothing.
///
/// A line that is not an envelope is an error, and reading goes on after it. A failed read, or a
/// line longer than [`MAX_FRAME_BYTES`], is the last item.
pub fn read(mut input: impl BufRead) -> impl Iterator<Item = Result<Envelope, ReadError>> {
    let mut line = 0;
    let mut bytes = Vec::new();
    let mut ended = false;
    std::iter::from_fn(move || {
        while !ended {
            line += 1;
            bytes.clear();
            let read = (&mut input).take(MAX_FRAME_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
            ended = read.is_err() || !bytes.ends_with(b"\n");
            if let Err(source) = read {
                return Some(Err(ReadError::Io { line, source }));
            }
            if ended && bytes.len() > MAX_FRAME_BYTES {
                return Some(Err(ReadError::TooLong { line }));
            }
            let text = match str::from_utf8(&bytes) {
                Ok(text) => text.trim_start_matches('\u{feff}').trim(),
                Err(_) => return Some(Err(ReadError::NotUtf8 { line })),
            };
            if !text.is_empty() {
                return Some(text.parse().map_err(|source| ReadError::Invalid { line, source }));
            }
        }
        None
    })
}

/// A line of a transcript could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The input failed.
    #[error("cannot read line {line}")]
    #[non_exhaustive]
    Io {
        /// The line's number, from 1.
        line: usize,
        /// The input's error.
        source: io::Error,
    },
    /// The line is longer than [`MAX_FRAME_BYTES`].
    #[error("line {line} is longer than {} MiB", MAX_FRAME_BYTES >> 20)]
    #[non_exhaustive]
    TooLong {
        /// The line's number, from 1.
        line: usize,
    },
    /// The line is in another encoding.
    #[error("line {line} is not UTF-8; save the file as UTF-8")]
    #[non_exhaustive]
    NotUtf8 {
        /// The line's number, from 1.
        line: usize,
    },
    /// The line is not an envelope.
    #[error("line {line} is not an event envelope")]
    #[non_exhaustive]
    Invalid {
        /// The line's number, from 1.
        line: usize,
        /// What the decoder met.
        source: serde_json::Error,
    },
}
