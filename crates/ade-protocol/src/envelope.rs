//! An event with its session, time and position.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::event::UnknownEvent;
use crate::stitch::Halves;
use crate::{Cursor, Event, json};

/// One event of a conversation, typed, together with the JSON it came from.
///
/// Cloning is cheap. Serializing writes that JSON back, so fields and event types that this version
/// does not know are never lost.
#[derive(Clone)]
pub struct Envelope(Arc<Decoded>);

struct Decoded {
    fields: Fields<Event>,
    json: Box<RawValue>,
    halves: Halves,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "E: DeserializeOwned")]
struct Fields<E> {
    session_id: String,
    timestamp: String,
    #[serde(default, deserialize_with = "json::lenient")]
    sequence: Option<u64>,
    event: E,
}

impl Envelope {
    /// Wraps an event that a client makes itself. It has no sequence, and is marked `synthetic`.
    pub fn synthetic(session_id: &str, timestamp: &str, event: Event) -> Self {
        let mut value = json!({ "sessionId": session_id, "timestamp": timestamp, "event": event });
        value["event"]["synthetic"] = true.into();
        let (session_id, timestamp) = (session_id.to_owned(), timestamp.to_owned());
        Self::assemble(Fields { session_id, timestamp, sequence: None, event }, &value)
    }

    /// The typed event.
    pub fn event(&self) -> &Event {
        &self.0.fields.event
    }

    /// The runtime's id for the conversation. A recreated thread gets a new one.
    pub fn session_id(&self) -> &str {
        &self.0.fields.session_id
    }

    /// When the runtime emitted the event, in ISO 8601.
    pub fn timestamp(&self) -> &str {
        &self.0.fields.timestamp
    }

    /// The event's number in its session. Events that are never stored have none.
    pub fn sequence(&self) -> Option<u64> {
        self.0.fields.sequence
    }

    /// The event's position in the transcript. Events that are never stored have none.
    pub fn cursor(&self) -> Option<Cursor> {
        self.sequence().map(|sequence| Cursor::new(sequence, self.timestamp()))
    }

    /// The whole envelope as JSON text, with lone surrogates replaced.
    pub fn json(&self) -> &str {
        self.0.json.get()
    }

    pub(crate) fn from_raw(raw: &RawValue) -> serde_json::Result<Self> {
        let (json, halves) = match json::repair_surrogates(raw.get()) {
            Cow::Borrowed(_) => (raw.to_owned(), Halves::default()),
            Cow::Owned(repaired) => (RawValue::from_string(repaired)?, Halves::of(raw)),
        };
        let fields = serde_json::from_str(json.get()).or_else(|_| untyped(json.get()))?;
        Ok(Self(Arc::new(Decoded { fields, json, halves })))
    }

    pub(crate) fn halves(&self) -> Halves {
        self.0.halves
    }

    /// A copy of this text or reasoning delta that carries `text` instead.
    pub(crate) fn with_text(&self, text: String) -> Self {
        let Ok(mut value) = serde_json::from_str::<Value>(self.json()) else { return self.clone() };
        value["event"]["text"] = text.into();
        Fields::deserialize(&value).map_or_else(|_| self.clone(), |f| Self::assemble(f, &value))
    }

    fn assemble(fields: Fields<Event>, value: &Value) -> Self {
        // A `Value` always serializes.
        let json = serde_json::value::to_raw_value(value).unwrap_or_default();
        Self(Arc::new(Decoded { fields, json, halves: Halves::default() }))
    }
}

/// Keeps an event whose payload cannot be typed, such as one nested past serde_json's limit.
fn untyped(json: &str) -> serde_json::Result<Fields<Event>> {
    let Fields::<UnknownEvent> { session_id, timestamp, sequence, event } =
        serde_json::from_str(json)?;
    Ok(Fields { session_id, timestamp, sequence, event: Event::Unknown(event) })
}

impl FromStr for Envelope {
    type Err = serde_json::Error;

    fn from_str(json: &str) -> Result<Self, Self::Err> {
        Self::from_raw(serde_json::from_str(json)?)
    }
}

impl<'de> Deserialize<'de> for Envelope {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_raw(&Box::<RawValue>::deserialize(from)?).map_err(D::Error::custom)
    }
}

impl Serialize for Envelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl PartialEq for Envelope {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Envelope").field(&format_args!("{}", self.json())).finish()
    }
}
