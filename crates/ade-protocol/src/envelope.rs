//! An event with its session, time and position.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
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
    json: Box<str>,
    session_id: Text,
    timestamp: Text,
    cursor: Option<Cursor>,
    halves: Halves,
    /// It is large, and would be copied at each step of its decoding.
    event: Box<Event>,
}

/// A string of the envelope's. It is a part of the JSON, unless it has escapes there.
enum Text {
    Within(Range<usize>),
    Own(String),
}

impl Text {
    fn of(text: Cow<'_, str>, json: &str) -> Self {
        match text {
            Cow::Borrowed(part) => {
                let start = json::offset_of(part, json);
                Self::Within(start..start + part.len())
            }
            Cow::Owned(text) => Self::Own(text),
        }
    }

    fn read<'a>(&'a self, json: &'a str) -> &'a str {
        match self {
            Self::Within(range) => &json[range.clone()],
            Self::Own(text) => text,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fields<'a> {
    #[serde(borrow)]
    pub(crate) session_id: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) timestamp: Cow<'a, str>,
    #[serde(default, deserialize_with = "json::lenient")]
    pub(crate) sequence: Option<u64>,
    pub(crate) event: Box<Event>,
}

impl Envelope {
    /// Wraps an event that a client makes itself. It has no sequence, and is marked `synthetic`.
    #[doc(hidden)]
    pub fn synthetic(session_id: &str, timestamp: &str, mut event: Event) -> Self {
        if let Event::Status(status) = &mut event {
            status.synthetic = true;
        }
        // Only an attachment whose path is not UTF-8 has no JSON.
        let mut payload =
            serde_json::to_value(&event).unwrap_or_else(|_| json!({ "type": event.as_str() }));
        payload["synthetic"] = true.into();
        let value = json!({ "sessionId": session_id, "timestamp": timestamp, "event": payload });
        let json = value.to_string().into();
        let (session_id, timestamp) = (Text::Own(session_id.into()), Text::Own(timestamp.into()));
        let (halves, event) = (Halves::default(), Box::new(event));
        Self(Arc::new(Decoded { json, session_id, timestamp, cursor: None, halves, event }))
    }

    /// The typed event.
    #[inline]
    pub fn event(&self) -> &Event {
        &self.0.event
    }

    /// The runtime's id for the conversation. A thread that is recreated or continued gets a new one.
    #[inline]
    pub fn session_id(&self) -> &str {
        self.0.session_id.read(self.json())
    }

    /// When the runtime emitted the event, in ISO 8601.
    pub fn timestamp(&self) -> &str {
        self.0.timestamp.read(self.json())
    }

    /// The event's number in its session. Events that are never stored have none.
    #[inline]
    pub fn sequence(&self) -> Option<u64> {
        self.0.cursor.map(Cursor::sequence)
    }

    /// The event's position in the transcript. Events that are never stored have none.
    #[inline]
    pub fn cursor(&self) -> Option<Cursor> {
        self.0.cursor
    }

    /// The whole envelope as JSON text, with lone surrogates replaced.
    #[inline]
    pub fn json(&self) -> &str {
        &self.0.json
    }

    pub(crate) fn from_raw(raw: &RawValue) -> serde_json::Result<Self> {
        if !raw.get().starts_with('{') {
            return Err(serde_json::Error::custom("expected an object"));
        }
        let (json, halves) = match json::repair_surrogates(raw.get()) {
            Cow::Borrowed(json) => (json.into(), Halves::default()),
            Cow::Owned(repaired) => (Cow::Owned(repaired), Halves::of(raw)),
        };
        let fields = serde_json::from_str(&json).or_else(|_| field_by_field(&json))?;
        Ok(Self::new(&json, fields, halves))
    }

    /// What `fields` borrow, they borrow from `json`.
    #[inline]
    pub(crate) fn new(json: &str, fields: Fields<'_>, halves: Halves) -> Self {
        let Fields { session_id, timestamp, sequence, event } = fields;
        let cursor = sequence.map(|sequence| Cursor::new(sequence, &timestamp));
        let (session_id, timestamp) = (Text::of(session_id, json), Text::of(timestamp, json));
        Self(Arc::new(Decoded { json: json.into(), session_id, timestamp, cursor, halves, event }))
    }

    /// The same event at another place in its thread's history.
    #[doc(hidden)]
    #[must_use]
    pub fn with_sequence(&self, sequence: u64) -> Self {
        let rewrite = || {
            let (number, mut outer) =
                (to_raw_value(&sequence)?, serde_json::from_str::<RawFields>(self.json())?);
            outer.insert("sequence".to_owned(), &number);
            let fields = Fields {
                session_id: self.session_id().to_owned().into(),
                timestamp: self.timestamp().to_owned().into(),
                sequence: Some(sequence),
                event: self.0.event.clone(),
            };
            serde_json::to_string(&outer).map(|json| Self::new(&json, fields, self.halves()))
        };
        // What was decoded once decodes again.
        rewrite().unwrap_or_else(|_| self.clone())
    }

    /// The same event in a history in which the sequences up to `last` are taken.
    #[doc(hidden)]
    #[must_use]
    pub fn numbered_after(self, last: u64) -> Self {
        match self.sequence().filter(|_| last > 0) {
            Some(own) => self.with_sequence(own.saturating_add(last)),
            None => self,
        }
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
fn field_by_field(json: &str) -> serde_json::Result<Fields<'static>> {
    let (outer, event) = raw_fields(json)?;
    let event = to_raw_value(&json::readable_fields(event))?;
    let mut outer = json::readable_fields(outer);
    outer.insert("event".to_owned(), &event);
    let readable = serde_json::to_string(&outer)?;
    let Fields { session_id, timestamp, sequence, event } = serde_json::from_str(&readable)?;
    let [session_id, timestamp] = [session_id, timestamp].map(|text| text.into_owned().into());
    Ok(Fields { session_id, timestamp, sequence, event })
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
        let json: &RawValue = serde_json::from_str(self.json()).map_err(ser::Error::custom)?;
        json.serialize(serializer)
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
