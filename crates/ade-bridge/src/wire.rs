//! The messages between a view and the bridge.

use ade_client::{Error, ErrorKind, Result};
use ade_protocol::{ErrorCode, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::MAX_CALL_BYTES;

/// JSON that is ready to send. An envelope goes into it as the runtime wrote it.
pub(crate) type Json = Box<RawValue>;

pub(crate) fn to_json(value: impl Serialize) -> Result<Json> {
    to_raw_value(&value).map_err(|error| {
        Error::new(ErrorCode::ProtocolError, format!("the result has no JSON form: {error}"))
    })
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidOption, message)
}

pub(crate) fn disposed() -> Error {
    Error::new(ErrorCode::Disposed, "the bridge is closed to this view; connect again")
}

pub(crate) struct Invocation {
    pub(crate) method: String,
    pub(crate) args: Vec<Value>,
}

#[derive(Deserialize)]
struct Head {
    id: Option<Value>,
}

/// A message's `id`, which even a refusal carries back, and what it asks for.
pub(crate) fn parse(message: &str) -> (Option<Value>, Result<Invocation>) {
    if message.len() > MAX_CALL_BYTES {
        let id = serde_json::from_str(message).ok().and_then(|head: Head| head.id);
        let why = format!("the call has {} bytes and the limit is {MAX_CALL_BYTES}", message.len());
        return (id, Err(invalid(why)));
    }
    let mut fields = match json::from_str(message) {
        Ok(Value::Object(fields)) => fields,
        other => {
            let why = other.map_or_else(|error| error.to_string(), |_| "another value".into());
            let why = format!("a call is a JSON object with `method` and `args`; got {why}");
            return (None, Err(Error::new(ErrorCode::ProtocolError, why)));
        }
    };
    let invocation = match (fields.remove("method"), fields.remove("args")) {
        (Some(Value::String(method)), Some(Value::Array(args))) => Ok(Invocation { method, args }),
        (Some(Value::String(method)), _) => Ok(Invocation { method, args: Vec::new() }),
        _ => Err(invalid("the call's `method` must be a string")),
    };
    (fields.remove("id"), invocation)
}

#[derive(Serialize)]
pub(crate) struct Failure {
    #[serde(rename = "__adeError")]
    is_ade_error: bool,
    name: &'static str,
    code: ErrorCode,
    kind: ErrorKind,
    message: String,
    retryable: bool,
    unsent: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (code, kind, message) = (error.code(), error.kind(), error.to_string());
        let (retryable, unsent) = (error.is_retryable(), error.is_unsent());
        Self { is_ade_error: true, name: "AdeError", code, kind, message, retryable, unsent }
    }
}

#[derive(Serialize)]
struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

pub(crate) fn reply(id: Option<Value>, outcome: Result<Json>) -> String {
    let reply = match outcome {
        Ok(value) => Reply { id, ok: true, value: Some(value), error: None },
        Err(error) => Reply { id, ok: false, value: None, error: Some(error.into()) },
    };
    // Strings and finished JSON always serialize.
    serde_json::to_string(&reply).unwrap_or_default()
}

/// A push that is ready to send, with the key that it would tell the view of.
pub(crate) struct Push {
    pub(crate) key: Option<String>,
    pub(crate) json: Result<Json>,
}

impl Push {
    /// `body` is an object, whose fields go beside `kind` and `subscriptionId`.
    pub(crate) fn new(kind: &str, subscription_id: &str, body: impl Serialize) -> Self {
        Self::build(kind, subscription_id, None, body)
    }

    pub(crate) fn of_thread(kind: &str, id: &str, key: &str, body: impl Serialize) -> Self {
        Self::build(kind, id, Some(key), body)
    }

    fn build(kind: &str, subscription_id: &str, key: Option<&str>, body: impl Serialize) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Message<'a, T> {
            kind: &'a str,
            subscription_id: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            key: Option<&'a str>,
            #[serde(flatten)]
            body: T,
        }
        Self {
            key: key.map(Into::into),
            json: to_json(Message { kind, subscription_id, key, body }),
        }
    }
}
