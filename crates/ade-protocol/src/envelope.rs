//! An event with its session, time and position.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::json::RawFields;
use crate::stitch::Halves;
use crate::{Cursor, Event, json};

/// One event of a conversation, typed, together with the JSON it came from.
///
/// Cloning is cheap. Serializing writes that JSON back, so fields and event types that this version
/// does not know are never lost.
#[derive(Clone)]
pub struct Envelope(Arc<Decoded>);

struct Decoded {
    fields: Fields,
    json: Box<RawValue>,
    halves: Halves,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    session_id: String,
    timestamp: String,
    #[serde(default, deserialize_with = "json::lenient")]
    sequence: Option<u64>,
    event: Event,
}

impl Envelope {
    /// Wraps an event that a client makes itself. It has no sequence, and is marked `synthetic`.
    pub fn synthetic(session_id: &str, timestamp: &str, mut event: Event) -> Self {
        if let Event::Status(status) = &mut event {
            status.synthetic = true;
        }
        // Only an attachment whose path is not UTF-8 has no JSON.
        let mut payload =
            serde_json::to_value(&event).unwrap_or_else(|_| json!({ "type": event.as_str() }));
        payload["synthetic"] = true.into();
        let value = json!({ "sessionId": session_id, "timestamp": timestamp, "event": payload });
        // A `Value` always serializes.
        let json = to_raw_value(&value).unwrap_or_default();
        let (session_id, timestamp) = (session_id.to_owned(), timestamp.to_owned());
        let fields = Fields { session_id, timestamp, sequence: None, event };
        Self(Arc::new(Decoded { fields, json, halves: Halves::default() }))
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
        if !raw.get().starts_with('{') {
            return Err(serde_json::Error::custom("expected an object"));
        }
        let (json, halves) = match json::repair_surrogates(raw.get()) {
            Cow::Borrowed(_) => (raw.to_owned(), Halves::default()),
            Cow::Owned(repaired) => (RawValue::from_string(repaired)?, Halves::of(raw)),
        };
        let fields = serde_json::from_str(json.get()).or_else(|_| field_by_field(json.get()))?;
        Ok(Self(Arc::new(Decoded { fields, json, halves })))
    }

    pub(crate) fn halves(&self) -> Halves {
        self.0.halves
    }

    /// A copy of this text or reasoning delta that carries `text` instead.
    pub(crate) fn with_text(&self, text: String) -> Self {
        let rewrite = || {
            let text = to_raw_value(&text)?;
            let (outer, mut event) = raw_fields(self.json())?;
            event.insert("text".to_owned(), &text);
            let event = to_raw_value(&event)?;
            let mut outer: RawFields = outer;
            outer.insert("event".to_owned(), &event);
            Self::from_raw(&to_raw_value(&outer)?)
        };
        // What was decoded once decodes again.
        rewrite().unwrap_or_else(|_| self.clone())
    }
}

/// The fields of an envelope, and those of its event.
fn raw_fields(json: &str) -> serde_json::Result<(RawFields<'_>, RawFields<'_>)> {
    let mut outer: RawFields = serde_json::from_str(json)?;
    let event = outer.remove("event").ok_or_else(|| serde_json::Error::missing_field("event"))?;
    Ok((outer, serde_json::from_str(event.get())?))
}

/// The slow way, on which a field that serde_json refuses, such as one nested past its limit, costs
/// the event that field alone.
fn field_by_field(json: &str) -> serde_json::Result<Fields> {
    let (outer, event) = raw_fields(json)?;
    let mut envelope = json::readable_fields(outer);
    envelope["event"] = json::readable_fields(event);
    Fields::deserialize(envelope)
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
