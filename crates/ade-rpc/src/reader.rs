//! Reads the socket: events go to the owner at once, replies to their calls.

use std::borrow::Cow;
use std::sync::Arc;

use ade_protocol::frame::{BufferedEvent, Frame, MAX_FRAME_BYTES};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::Error;
use crate::calls::Calls;

const BUFFER_BYTES: usize = 64 << 10;

/// Reads until the connection ends, and returns why it did.
pub(crate) async fn read(
    socket: impl AsyncRead + Unpin,
    calls: &Calls,
    mut on_event: impl FnMut(BufferedEvent),
) -> Error {
    let mut socket = BufReader::with_capacity(BUFFER_BYTES, socket);
    let mut line = Vec::new();
    loop {
        line.clear();
        line.shrink_to(BUFFER_BYTES);
        let mut limited = (&mut socket).take(MAX_FRAME_BYTES as u64 + 1);
        match limited.read_until(b'\n', &mut line).await {
            Ok(_) if line.ends_with(b"\n") => dispatch(&line, calls, &mut on_event),
            Ok(length) if length > MAX_FRAME_BYTES => return Error::LineTooLong,
            Ok(_) => return Error::Closed(None),
            Err(error) => return Error::Closed(Some(Arc::new(error))),
        }
        // Buffered lines need no waiting, so a flood would otherwise starve its own subscribers.
        tokio::task::coop::consume_budget().await;
    }
}

fn dispatch(line: &[u8], calls: &Calls, on_event: &mut impl FnMut(BufferedEvent)) {
    let each = |frame: Frame| match frame {
        Frame::Event(event) => on_event(event),
        Frame::Reply(id, outcome) => calls.answer(id, outcome.map(|json| json.get().to_owned())),
        _ => tracing::debug!("ignoring a message that is neither an event nor a reply"),
    };
    let line = readable(line);
    if Frame::decode(&line, each).is_err() && !line.trim_ascii().is_empty() {
        tracing::warn!(bytes = line.len(), "ignoring a line from the runtime that is not JSON");
    }
}

/// Mends what would cost the whole line: a byte that is not UTF-8, and a key that serde_json keeps
/// for itself, which a model or a tool is free to write. Such a key gets a `_` in front.
fn readable(line: &[u8]) -> Cow<'_, str> {
    const RESERVED: &str = r#"{"$serde_json::private::"#;
    // Strict first, since that is much the faster check.
    let text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    if text.contains(RESERVED) {
        return text.replace(RESERVED, r#"{"_$serde_json::private::"#).into();
    }
    text
}
