//! The bridge on a WebSocket.

use std::future::ready;

use ade_sdk::bridge::{Bridge, MAX_CALL_BYTES};
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures_util::StreamExt;

pub(super) async fn upgrade(State(bridge): State<Bridge>, request: WebSocketUpgrade) -> Response {
    // A call somewhat over the bridge's limit gets its refusal. A larger one ends the connection.
    request.max_message_size(2 * MAX_CALL_BYTES).on_upgrade(|socket| relay(bridge, socket))
}

async fn relay(bridge: Bridge, socket: WebSocket) {
    let (outgoing, incoming) = socket.split();
    let calls = incoming.take_while(|message| ready(message.is_ok())).filter_map(|message| {
        ready(match message {
            Ok(Message::Text(text)) => Some(text.to_string()),
            Ok(Message::Binary(bytes)) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        })
    });
    let messages = bridge.serve("page", calls).map(|text| Ok(Message::text(text)));
    if let Err(error) = messages.forward(outgoing).await {
        tracing::debug!(%error, "a page has gone");
    }
}
