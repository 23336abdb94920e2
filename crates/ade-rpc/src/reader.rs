//! Reads the socket: events go to the owner at once, replies to their calls.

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
    let is_json = str::from_utf8(line).is_ok_and(|line| Frame::decode(line, each).is_ok());
    if !is_json && !line.trim_ascii().is_empty() {
        tracing::warn!(bytes = line.len(), "ignoring a line from the runtime that is not JSON");
    }
}
