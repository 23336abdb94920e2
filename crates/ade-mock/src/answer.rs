//! Overrides for single actions and methods.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

/// What the mock does with a call in place of its usual behaviour.
///
/// ```
/// use ade_mock::{Answer, Script};
///
/// let script = Script::new().answer("list", Answer::error("The database is locked.").times(1));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Answer {
    pub(crate) with: Effect,
    pub(crate) times: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Normal,
    Error(String),
    Result(String),
    Never,
    Delay(Duration),
    Hold,
    HoldReply,
    Cut,
    Exit { code: u8, reason: String },
}

impl Answer {
    fn new(with: Effect) -> Self {
        Self { with, times: None }
    }

    /// The usual behaviour: takes an override back.
    pub fn normal() -> Self {
        Self::new(Effect::Normal)
    }

    /// Fails with code -32603 and this message, as every action of the runtime does.
    pub fn error(message: impl Into<String>) -> Self {
        Self::raw_error(json!({"code": -32603, "message": message.into()}))
    }

    /// Fails with this JSON as the error object. It is not checked.
    pub fn raw_error(json: impl Display) -> Self {
        Self::new(Effect::Error(json.to_string()))
    }

    /// Succeeds with this JSON and does nothing. It is not checked.
    pub fn result(json: impl Display) -> Self {
        Self::new(Effect::Result(json.to_string()))
    }

    /// Neither acts nor answers.
    pub fn never() -> Self {
        Self::new(Effect::Never)
    }

    /// Acts and answers only after this long.
    pub fn delay(delay: Duration) -> Self {
        Self::new(Effect::Delay(delay))
    }

    /// Acts and answers only after [`Control::release`](crate::Control::release).
    pub fn hold() -> Self {
        Self::new(Effect::Hold)
    }

    /// Acts at once, but keeps the reply until [`Control::release`](crate::Control::release).
    pub fn hold_reply() -> Self {
        Self::new(Effect::HoldReply)
    }

    /// Acts, then closes the caller's connection with no reply.
    pub fn cut() -> Self {
        Self::new(Effect::Cut)
    }

    /// Crashes with the call pending. A spawned mock prints the reason and exits with the code.
    pub fn exit(code: u8, reason: impl Into<String>) -> Self {
        Self::new(Effect::Exit { code, reason: reason.into() })
    }

    /// Applies to the next `times` calls only, and not to all of them.
    pub fn times(mut self, times: usize) -> Self {
        self.times = Some(times);
        self
    }
}
