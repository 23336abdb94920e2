use ade_protocol::transcript::{Row, RowBody, RowChange, RowFold};
use ade_protocol::{Envelope, Event};
use serde_json::{Value, json};

/// The JSON of a stored event. `event` is text, so that it can hold what `Value` cannot.
pub(crate) fn line(sequence: usize, event: impl ToString) -> String {
    let (event, time) = (event.to_string(), timestamp(sequence));
    format!(r#"{{"sessionId":"s","timestamp":"{time}","sequence":{sequence},"event":{event}}}"#)
}

pub(crate) fn timestamp(millis: usize) -> String {
    let (minutes, seconds, millis) = (millis / 60_000, millis / 1000 % 60, millis % 1000);
    format!("2026-03-04T17:{minutes:02}:{seconds:02}.{millis:03}Z")
}

pub(crate) fn stored(sequence: usize, event: impl ToString) -> Envelope {
    line(sequence, event).parse().unwrap()
}

pub(crate) fn stored_at(sequence: usize, millis: usize, event: Value) -> Envelope {
    let time = timestamp(millis);
    let json = json!({ "sessionId": "s", "timestamp": time, "sequence": sequence, "event": event });
    json.to_string().parse().unwrap()
}

pub(crate) fn transcript(events: impl IntoIterator<Item = impl ToString>) -> Vec<Envelope> {
    events.into_iter().zip(1..).map(|(event, sequence)| stored(sequence, event)).collect()
}

pub(crate) fn event(json: impl ToString) -> Event {
    stored(1, json).event().clone()
}

pub(crate) fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text, "messageId": "m", "turnId": "t" })
}

/// A delta whose text is given as it stands between the quotes on the wire.
pub(crate) fn escaped(text: &str) -> String {
    format!(r#"{{"type":"text","text":"{text}","messageId":"m","turnId":"t"}}"#)
}

pub(crate) fn status(turn: &str, status: &str) -> Value {
    json!({ "type": "status", "turnStatus": status, "turnId": turn })
}

pub(crate) fn done(turn: &str, status: &str) -> Value {
    json!({ "type": "done", "status": status, "turnId": turn })
}

pub(crate) fn steer(id: &str, state: &str) -> Value {
    json!({ "type": "user_message", "text": id, "steerId": id, "deliveryState": state })
}

pub(crate) fn ask(id: &str, turn: &str) -> Value {
    json!({ "type": "approval_request", "itemId": id, "kind": "command", "turnId": turn })
}

pub(crate) fn resolved(id: &str, resolution: &str) -> Value {
    json!({ "type": "pending_input_resolved", "itemId": id, "resolution": resolution })
}

/// `base` with the fields of `more`.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub(crate) fn joined_text<'a>(envelopes: impl IntoIterator<Item = &'a Envelope>) -> String {
    let text = |envelope: &'a Envelope| match envelope.event() {
        Event::Text(delta) => delta.text.as_str(),
        _ => "",
    };
    envelopes.into_iter().map(text).collect()
}

/// A fold, and a view that knows only its changes. Each step checks that the two agree.
#[derive(Default)]
pub(crate) struct Chat {
    pub(crate) fold: RowFold,
    view: Vec<Row>,
    sequence: usize,
}

impl Chat {
    pub(crate) fn of(events: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut chat = Self::default();
        events.into_iter().for_each(|event| _ = chat.push(event));
        chat
    }

    pub(crate) fn push(&mut self, event: impl ToString) -> Vec<RowChange> {
        self.sequence += 1;
        let envelope = stored(self.sequence, event);
        self.step(|fold| fold.push(&envelope))
    }

    pub(crate) fn step(&mut self, step: impl Fn(&mut RowFold) -> Vec<RowChange>) -> Vec<RowChange> {
        let changes = step(&mut self.fold);
        for change in changes.clone() {
            let place = |id: &str| self.view.iter().position(|row| row.id == id);
            match change {
                RowChange::Add { row, .. } => {
                    assert_eq!(place(&row.id), None, "{} is taken", row.id);
                    self.view.push(row);
                }
                RowChange::Replace { row, .. } => {
                    let place = place(&row.id).unwrap();
                    self.view[place] = row;
                }
                RowChange::Append { id, text, timestamp, .. } => {
                    let place = place(&id).unwrap();
                    self.view[place].body.text_mut().unwrap().push_str(&text);
                    self.view[place].timestamp = timestamp;
                }
                RowChange::Remove { id, .. } => _ = self.view.remove(place(&id).unwrap()),
                other => panic!("unknown change {other:?}"),
            }
        }
        assert_eq!(self.view, self.fold.rows());
        changes
    }

    pub(crate) fn body(&self, index: usize) -> Value {
        json!(self.fold.rows()[index].body)
    }

    /// Each row in a few words.
    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |row: &Row| match &row.body {
            RowBody::User(user) => match &user.delivery_state {
                Some(state) => format!("user {} ({state})", user.text),
                None => format!("user {}", user.text),
            },
            RowBody::Text(reply) => format!("text {}", reply.text),
            RowBody::Reasoning(thought) => format!("reasoning {}", thought.text),
            RowBody::Tool(tool) => format!("tool {} {}", tool.name, tool.status),
            RowBody::Request(row) => format!("request {} {:?}", row.request.item_id, row.state),
            RowBody::Status(status) => format!("status {}", status.turn_status),
            RowBody::Error(error) => format!("error {}", error.message),
            RowBody::Gap(gap) => format!("gap {:?}", gap.missed),
            RowBody::Continued(moved) => format!("continued {}", moved.reason),
            other => panic!("unknown row {other:?}"),
        };
        self.fold.rows().iter().map(line).collect()
    }
}
