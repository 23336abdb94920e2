//! Reads the socket: events go to the owner at once, replies to their calls.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use ade_protocol::Envelope;
use ade_protocol::frame::{BufferedEvent, Frame, MAX_FRAME_BYTES};
use memchr::{memchr_iter, memmem, memrchr};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Error;
use crate::calls::Calls;

const BUFFER_BYTES: usize = 64 << 10;
/// tokio lets other tasks run after 128 steps, which must come well before a subscriber overflows.
const LINES_PER_STEP: usize = 16;

/// Reads until the connection ends, and returns why it did.
pub(crate) async fn read(
    mut socket: impl AsyncRead + Unpin,
    calls: &Calls,
    mut on_events: impl FnMut(Vec<BufferedEvent>),
) -> Error {
    // Between reads it holds the start of one line.
    let mut buffer = Vec::with_capacity(BUFFER_BYTES);
    let mut recent = Recent::default();
    while buffer.len() <= MAX_FRAME_BYTES {
        let known = buffer.len();
        buffer.reserve(BUFFER_BYTES / 2);
        let mut limited = (&mut socket).take((MAX_FRAME_BYTES + 1 - known) as u64);
        match limited.read_buf(&mut buffer).await {
            Ok(0) => return Error::Closed(None),
            Ok(_) => {}
            Err(error) => return Error::Closed(Some(Arc::new(error))),
        }
        let Some(last_end) = memrchr(b'\n', &buffer[known..]) else { continue };
        let lines = ..=known + last_end;
        let count = dispatch(&readable(&buffer[lines]), calls, &mut recent, &mut on_events);
        let is_full = (BUFFER_BYTES / 2..=BUFFER_BYTES * 2).contains(&buffer.len());
        if !is_full || count < LINES_PER_STEP {
            recent = Recent::default();
        }
        buffer.drain(lines);
        buffer.shrink_to(BUFFER_BYTES);
        // A flood needs no waiting, so it would otherwise starve its own subscribers.
        for _ in 0..count / LINES_PER_STEP {
            tokio::task::coop::consume_budget().await;
        }
    }
    Error::LineTooLong
}

/// Holds a flood's events until their subscribers are likely to be done, so that the thread which
/// has made them frees them too. Otherwise the two threads queue for the allocator's lock.
#[derive(Default)]
struct Recent(VecDeque<Envelope>);

impl Recent {
    const EVENTS: usize = 384;

    fn keep(&mut self, event: &BufferedEvent) {
        if self.0.len() == Self::EVENTS {
            self.0.pop_front();
        }
        self.0.extend(event.envelope.clone());
    }
}

/// Hands on all that `lines` hold, in order, and returns how many they were.
fn dispatch(
    lines: &str,
    calls: &Calls,
    recent: &mut Recent,
    on_events: &mut impl FnMut(Vec<BufferedEvent>),
) -> usize {
    let mut hand_on = |events: &mut Vec<_>| {
        if !events.is_empty() {
            on_events(std::mem::take(events));
        }
    };
    let (mut events, mut start, mut count) = (Vec::new(), 0, 0);
    for end in memchr_iter(b'\n', lines.as_bytes()) {
        let line = &lines[start..end];
        (start, count) = (end + 1, count + 1);
        let each = |frame: Frame| match frame {
            Frame::Event(event) => {
                recent.keep(&event);
                events.push(event);
            }
            Frame::Reply(id, outcome) => {
                hand_on(&mut events);
                calls.answer(id, outcome.map(|json| json.get().to_owned()));
            }
            _ => tracing::debug!("ignoring a message that is neither an event nor a reply"),
        };
        if Frame::decode(line, each).is_err() && !line.trim_ascii().is_empty() {
            tracing::warn!(bytes = line.len(), "ignoring a line from the runtime that is not JSON");
        }
    }
    hand_on(&mut events);
    count
}

/// Mends what would cost a whole line: a byte that is not UTF-8, and a key that serde_json keeps
/// for itself, which a model or a tool is free to write. Such a key gets a `_` in front.
fn readable(lines: &[u8]) -> Cow<'_, str> {
    const RESERVED: &str = r#"{"$serde_json::private::"#;
    // Strict first, since that is much the faster check.
    let text = str::from_utf8(lines).map_or_else(|_| String::from_utf8_lossy(lines), Cow::Borrowed);
    if memmem::find(text.as_bytes(), RESERVED.as_bytes()).is_some() {
        return text.replace(RESERVED, r#"{"_$serde_json::private::"#).into();
    }
    text
}
