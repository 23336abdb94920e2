//! What one line from the runtime holds.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Envelope, ErrorCode, json, pushed};

/// The longest line that either side accepts: 64 MiB.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

/// One JSON-RPC message from the runtime. `Debug` hides a result, which may echo header values.
#[non_exhaustive]
pub enum Frame<'a> {
    /// The answer to the call with this id.
    Reply(u64, Result<&'a RawValue, RemoteError>),
    /// An entry of the runtime's event buffer, pushed to a subscription.
    Event(BufferedEvent),
    /// Anything else that is JSON: an unknown notification, or a reply that names no call.
    Other,
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reply(id, outcome) => {
                f.debug_tuple("Reply").field(id).field(&outcome.as_ref().map(|_| ..)).finish()
            }
            Self::Event(event) => f.debug_tuple("Event").field(event).finish(),
            Self::Other => f.write_str("Other"),
        }
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Word<'a>>,
    #[serde(borrow)]
    params: Option<Notification<'a>>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    #[serde(borrow)]
    scope: Option<Word<'a>>,
    #[serde(borrow)]
    event: Option<Entry<'a>>,
}

/// serde borrows a `Cow` only when it is a field by itself, not inside an `Option`.
#[derive(Deserialize)]
struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Entry<'a> {
    id: u64,
    #[serde(borrow)]
    category: Cow<'a, str>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

impl<'a> Frame<'a> {
    /// Decodes one line, without its line end, and hands each message in it to `each`.
    ///
    /// # Errors
    ///
    /// If the line is not JSON.
    pub fn decode(line: &'a str, each: impl FnMut(Self)) -> serde_json::Result<()> {
        if line.trim_start().starts_with('[') {
            let batch: Vec<&RawValue> = serde_json::from_str(line)?;
            let messages = batch.into_iter().map(RawValue::get).map(|item| {
                let message = item.starts_with('{').then(|| Self::single(item).ok());
                message.flatten().unwrap_or(Self::Other)
            });
            messages.for_each(each);
            Ok(())
        } else {
            Self::single(line).map(each)
        }
    }

    fn single(json: &'a str) -> serde_json::Result<Self> {
        if let Some(event) = pushed::decode(json) {
            return Ok(Self::Event(event));
        }
        let message: Message = match serde_json::from_str(json) {
            Ok(message) => message,
            Err(error) if error.is_data() => return Ok(Self::Other),
            Err(error) => return Err(error),
        };
        if let Some(method) = message.method {
            let entry = message
                .params
                .filter(|params| params.scope.as_ref().is_none_or(|scope| scope.0 == "personal"))
                .and_then(|params| params.event)
                .filter(|_| method.0 == "runtime/event");
            return Ok(entry.map_or(Self::Other, |entry| Self::Event(entry.into())));
        }
        let Some(id) = message.id.and_then(|id| id.get().trim_matches('"').parse().ok()) else {
            return Ok(Self::Other);
        };
        Ok(match message.error {
            Some(error) => Self::Reply(id, Err(RemoteError::from_raw(error))),
            None => Self::Reply(id, Ok(message.result.unwrap_or(RawValue::NULL))),
        })
    }
}

/// An entry of the buffer that holds the events of all conversations.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BufferedEvent {
    /// Its place in the buffer. It rises with each entry and starts again when the runtime does.
    pub id: u64,
    /// The conversation event, or `None` for the runtime's other news.
    pub envelope: Option<Envelope>,
}

impl BufferedEvent {
    pub(crate) fn from_raw(raw: &RawValue) -> serde_json::Result<Self> {
        serde_json::from_str::<Entry>(raw.get()).map(Self::from)
    }
}

impl From<Entry<'_>> for BufferedEvent {
    fn from(entry: Entry<'_>) -> Self {
        let payload = entry.payload.filter(|_| entry.category == "runtime");
        Self { id: entry.id, envelope: payload.and_then(|raw| Envelope::from_raw(raw).ok()) }
    }
}

impl<'de> Deserialize<'de> for BufferedEvent {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_raw(&Box::<RawValue>::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}

records! {
    /// The runtime's refusal of a call.
    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct RemoteError {
        /// The JSON-RPC error number. Every failed action has -32603.
        pub code: i64,
        /// The runtime's own words.
        pub message: String,
        /// Anything more that the runtime attached.
        pub data: Value,
    }
}

impl RemoteError {
    fn from_raw(raw: &RawValue) -> Self {
        let object = raw.get().starts_with('{').then(|| json::from_str(raw.get()).ok());
        object
            .flatten()
            .unwrap_or_else(|| Self { message: raw.get().to_owned(), ..Self::default() })
    }

    /// The code that the refusal stands for. Older runtimes tell only by their wording.
    pub fn error_code(&self) -> ErrorCode {
        let codes = [ErrorCode::TurnInFlight, ErrorCode::Unsupported];
        let in_data = |code: &&ErrorCode| self.data["code"] == code.as_str();
        let in_message = |code: &&ErrorCode| {
            self.message.starts_with(&format!("{code}:"))
                || self.message.contains(&format!(": {code}:"))
        };
        match codes.iter().find(in_data).or_else(|| codes.iter().find(in_message)) {
            Some(code) => code.clone(),
            None if self.message.contains("invalid_argument:") => ErrorCode::InvalidOption,
            None => ErrorCode::RpcError,
        }
    }

    /// Whether the runtime says that it has no such session, as opposed to lacking something else.
    pub fn is_absence_of(&self, session_id: &str) -> bool {
        self.message.to_lowercase().contains("not found")
            && self.message.contains(&format!("'{session_id}'"))
    }
}
