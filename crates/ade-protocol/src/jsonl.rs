//! Transcripts as JSON Lines: one [`Envelope`] a line, as an export writes them.

use std::io::{self, BufRead};

use crate::Envelope;
use crate::frame::MAX_FRAME_BYTES;

/// Reads envelopes one by one. A byte order mark, CRLF or CR line ends and blank lines change
/// nothing.
///
/// A line that is not an envelope is an error, and reading goes on after it. A failed read, or a
/// line longer than [`MAX_FRAME_BYTES`], is the last item.
pub fn read(mut input: impl BufRead) -> impl Iterator<Item = Result<Envelope, ReadError>> {
    let mut line = 0;
    let mut bytes = Vec::new();
    let (mut ended, mut after_cr) = (false, false);
    std::iter::from_fn(move || {
        while !ended {
            bytes.clear();
            let read = read_line(&mut input, &mut bytes);
            line += usize::from(!(after_cr && bytes == b"\n"));
            after_cr = bytes.ends_with(b"\r");
            ended = read.is_err() || !(after_cr || bytes.ends_with(b"\n"));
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

/// Reads through the next CR or LF, neither of which a JSON string can hold, or past the limit.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let ahead = match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            ahead => ahead?,
        };
        let ahead = &ahead[..ahead.len().min(MAX_FRAME_BYTES + 1 - line.len())];
        let end = ahead.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let taken = end.map_or(ahead.len(), |end| end + 1);
        line.extend_from_slice(&ahead[..taken]);
        input.consume(taken);
        if end.is_some() || taken == 0 {
            return Ok(());
        }
    }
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
