//! Reads the socket: events go to the owner at once, replies to their calls.

use std::borrow::Cow;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use ade_protocol::frame::{BufferedEvent, Frame, MAX_FRAME_BYTES};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use memchr::{memchr_iter, memrchr};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::{coop, spawn_blocking};

use crate::Error;
use crate::calls::{Calls, Outcome};

const READ_BYTES: usize = 128 << 10;
/// Decoding this much would hold up the async thread for longer than it takes to hand it over.
const DECODE_ASIDE_BYTES: usize = 32 << 10;
const DECODED_AT_ONCE: usize = 3;
/// tokio lets other tasks run after 128 steps, which must come well before a subscriber overflows.
const EVENTS_PER_STEP: usize = 16;

enum Received {
    Events(Vec<BufferedEvent>),
    Reply(u64, Outcome),
}

/// Reads until the connection ends, and returns why it did.
pub(crate) async fn read(
    socket: impl AsyncRead + Unpin,
    calls: &Calls,
    mut on_events: impl FnMut(Vec<BufferedEvent>),
) -> Error {
    // An error waits its turn behind what was read before it.
    let decoding = runs_of_lines(socket).map(async |lines| match lines? {
        lines if lines.len() < DECODE_ASIDE_BYTES => Ok(decode(&lines)),
        lines => spawn_blocking(move || decode(&lines)).await.map_err(|e| broken(e.into())),
    });
    let mut decoded = pin!(decoding.buffered(DECODED_AT_ONCE));
    loop {
        let mut count = 0;
        match decoded.try_next().await {
            Ok(Some(all)) => all.into_iter().for_each(|received| match received {
                Received::Events(events) => {
                    count += events.len();
                    on_events(events);
                }
                Received::Reply(id, outcome) => calls.answer(id, outcome),
            }),
            Ok(None) => return Error::Closed(None),
            Err(error) => return error,
        }
        for _ in 0..count / EVENTS_PER_STEP {
            coop::consume_budget().await;
        }
    }
}

fn broken(cause: io::Error) -> Error {
    Error::Closed(Some(Arc::new(cause)))
}

/// The whole lines of each read.
fn runs_of_lines(socket: impl AsyncRead + Unpin) -> impl Stream<Item = Result<Vec<u8>, Error>> {
    stream::try_unfold(
        (socket, Vec::with_capacity(READ_BYTES)),
        async |(mut socket, mut buffer)| {
            loop {
                let known = buffer.len();
                if known > MAX_FRAME_BYTES {
                    return Err(Error::LineTooLong);
                }
                let room = MAX_FRAME_BYTES + 1 - known;
                buffer.reserve(READ_BYTES / 2);
                if (&mut socket).take(room as u64).read_buf(&mut buffer).await.map_err(broken)? == 0
                {
                    return Ok(None);
                }
                if let Some(last) = memrchr(b'\n', &buffer[known..]) {
                    let lines = buffer[..=known + last].to_vec();
                    buffer.drain(..lines.len());
                    buffer.shrink_to(READ_BYTES);
                    return Ok(Some((lines, (socket, buffer))));
                }
            }
        },
    )
}

fn decode(lines: &[u8]) -> Vec<Received> {
    let (lines, mut start, mut all) = (readable(lines), 0, Vec::new());
    for end in memchr_iter(b'\n', lines.as_bytes()) {
        let line = &lines[std::mem::replace(&mut start, end + 1)..end];
        let each = |frame: Frame| match (frame, all.last_mut()) {
            (Frame::Event(event), Some(Received::Events(events))) => events.push(event),
            (Frame::Event(event), _) => all.push(Received::Events(vec![event])),
            (Frame::Reply(id, outcome), _) => {
                all.push(Received::Reply(id, outcome.map(|json| json.get().to_owned())));
            }
            _ => tracing::debug!("ignoring a message that is neither an event nor a reply"),
        };
        if Frame::decode(line, each).is_err() && !line.trim_ascii().is_empty() {
            tracing::warn!(bytes = line.len(), "ignoring a line from the runtime that is not JSON");
        }
    }
    all
}

/// Mends what would cost a whole line: a byte that is not UTF-8, and a key that serde_json keeps
/// for itself, which a model or a tool is free to write. Such a key gets a `_` in front.
fn readable(lines: &[u8]) -> Cow<'_, str> {
    const RESERVED: &str = r#"{"$serde_json::private::"#;
    // Strict first, since that is much the faster check.
    let text = str::from_utf8(lines).map_or_else(|_| String::from_utf8_lossy(lines), Cow::Borrowed);
    if text.contains(RESERVED) {
        return text.replace(RESERVED, r#"{"_$serde_json::private::"#).into();
    }
    text
}
