//! A thread as the messages that a page begins with.

use ade_client::{ChatView, Result, Thread};
use ade_protocol::event::DeliveryState;
use ade_protocol::transcript::{RequestState, Row, RowBody, UserRow};
use serde_json::{Value, json};

use crate::parts::{Call, Outcome, Part, ending, parts, with_turns};
use crate::request::KEPT_FILE;

/// A user's message that the model has got.
pub(crate) fn said(row: &Row) -> Option<&UserRow> {
    let RowBody::User(message) = &row.body else { return None };
    let is_waiting =
        matches!(message.delivery_state, Some(DeliveryState::Queued | DeliveryState::Unprocessed));
    (!is_waiting).then_some(message)
}

/// The id by which a browser knows a user's message.
pub(crate) fn id_of<'a>(view: &'a ChatView, row: &'a Row) -> &'a str {
    view.given_id(row).unwrap_or(&row.id)
}

/// The thread's newest `limit` messages, oldest first, for the `messages` of `useChat`.
///
/// A reply that is under way is there as far as it has got, and [`resume`](crate::resume) takes its
/// place. Of a file there is only the name.
///
/// # Errors
///
/// Those of [`Thread`].
pub async fn messages(thread: &Thread, limit: usize) -> Result<Vec<Value>> {
    let mut view = thread.view().await?;
    // This waits for the client's verdicts on open requests.
    thread.pending_approvals().await?;
    loop {
        let mut messages = all_in(&view);
        if messages.len() >= limit || !view.has_older() {
            return Ok(messages.split_off(messages.len().saturating_sub(limit)));
        }
        view.load_older().await?;
    }
}

fn all_in(view: &ChatView) -> Vec<Value> {
    // Each is a user's one row, or the rows of a turn.
    let mut groups: Vec<(Option<&str>, Vec<&Row>)> = Vec::new();
    for (turn, row) in with_turns(view.rows()) {
        if matches!(row.body, RowBody::User(_)) {
            groups.push((None, vec![row]));
        } else if turn.is_some() {
            match groups.iter_mut().rfind(|(its, _)| *its == turn) {
                Some((_, rows)) => rows.push(row),
                None => groups.push((turn, vec![row])),
            }
        }
    }
    let newest_turn = groups.iter().rev().find_map(|(turn, _)| *turn);
    let message = |(turn, rows): (Option<&str>, Vec<&Row>)| match turn {
        Some(id) => reply(view, id, &rows, turn != newest_turn || ending(&rows).is_some()),
        None => users(view, rows.first()?),
    };
    groups.into_iter().filter_map(message).collect()
}

fn users(view: &ChatView, row: &Row) -> Option<Value> {
    let message = said(row)?;
    let files = message.attachments.iter().map(|file| {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        // As an image, it would be drawn broken.
        let kind = "application/octet-stream";
        json!({"type": "file", "filename": file.name.as_deref().unwrap_or(&name), "mediaType": kind, "url": KEPT_FILE})
    });
    let parts: Vec<_> = files.chain([json!({"type": "text", "text": message.text})]).collect();
    Some(json!({"id": id_of(view, row), "role": "user", "parts": parts}))
}

fn reply(view: &ChatView, id: &str, rows: &[&Row], is_over: bool) -> Option<Value> {
    let shown = parts(view, rows).into_iter().flat_map(|part| match part {
        Part::Prose { kind, text, .. } => {
            vec![json!({"type": kind, "text": text, "state": "done"})]
        }
        Part::Call(call) => vec![json!({"type": "step-start"}), call_part(view, &call, is_over)],
    });
    let parts: Vec<_> = shown.collect();
    (!parts.is_empty()).then(|| json!({"id": id, "role": "assistant", "parts": parts}))
}

fn call_part(view: &ChatView, call: &Call<'_>, is_over: bool) -> Value {
    let mut part = json!({"toolCallId": call.id, "input": call.input(), "providerExecuted": true});
    match call.name() {
        (name, true) => (part["type"], part["toolName"]) = ("dynamic-tool".into(), name.into()),
        (name, false) => part["type"] = format!("tool-{name}").into(),
    }
    let asked = call.pending().filter(|(_, request)| view.is_left_open(request));
    let (state, detail) = match (call.outcome(is_over), asked) {
        (Some(Outcome::Output(output)), _) => ("output-available", Some(("output", output))),
        (Some(Outcome::Error(why)), _) => ("output-error", Some(("errorText", why.into()))),
        (Some(Outcome::Denied), _) => ("output-denied", None),
        (None, Some((id, _))) => ("approval-requested", Some(("approval", json!({"id": id})))),
        (None, None) => ("input-available", None),
    };
    part["state"] = state.into();
    detail.into_iter().for_each(|(name, value)| part[name] = value);
    if let Some((id, request)) = call.request
        && state.starts_with("output-")
        && matches!(request.state, RequestState::Accepted | RequestState::Rejected)
    {
        part["approval"] = json!({"id": id, "approved": request.state == RequestState::Accepted});
    }
    part
}
