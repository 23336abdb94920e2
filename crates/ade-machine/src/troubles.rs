//! The failures that a new session or another model gets past, as each provider words them.

use std::time::Duration;

use ade_protocol::event::{
    Activity, ContinuationReason as Reason, DeliveryState, Error, ErrorCategory, Text, UserMessage,
};
use ade_protocol::{Envelope, Event};
use serde_json::Value;

/// In lower case, and in the order in which they are tried. Codex's codes are among them.
const WORDS: [(Reason, &[&str]); 5] = [
    (Reason::SessionLost, &["continuity_recovery_required", "no conversation found with session"]),
    (
        Reason::ContextFull,
        &[
            "context window",
            "context length",
            "context size",
            "context_length_exceeded",
            "contextwindowexceeded",
            "prompt is too long",
            "input is too long",
            "request_too_large",
            "status 413",
        ],
    ),
    (
        Reason::UsageLimit,
        &[
            "usage limit",
            "usagelimitexceeded",
            "usagelimitreached",
            "rate limit",
            "quota",
            "credit balance",
            "status 429",
            "status: 429",
            "status 402",
        ],
    ),
    (Reason::SignIn, &["could not authenticate", "unauthorized", "status 403"]),
    (
        Reason::Outage,
        &[
            "internalservererror",
            "overloaded",
            "high demand",
            "unexpected status 5",
            "service unavailable",
            "connectionfailed",
            "toomanyfailedattempts",
            "stream disconnected",
            "error sending request",
            "cannot connect",
            "server exited with code",
        ],
    ),
];

const REFUSALS: [(Reason, &str); 2] = [
    (Reason::SessionLost, "This chat requires an explicit continuity recovery"),
    (Reason::SignIn, "Claude Code is detected, but ADE chat could not authenticate"),
];

/// What an event says has gone wrong, if it is such a failure.
pub fn of(envelope: &Envelope) -> Option<Reason> {
    match envelope.event() {
        // A tool's failure has that tool's words.
        Event::Error(error) if error.item_id.is_none() => of_error(error, envelope),
        Event::SystemNotice(notice) => (notice.detail["kind"] == "continuity_recovery"
            && notice.detail["state"] == "required")
            .then_some(Reason::SessionLost),
        Event::ApiRetry(retry) => retry.error_status.map_or(Some(Reason::Outage), of_status),
        Event::Done(done) => match (done.terminal_reason.as_deref(), done.api_error_status) {
            (Some("prompt_too_long" | "blocking_limit"), _) => Some(Reason::ContextFull),
            (_, Some(status)) => of_status(status),
            (Some("api_error"), None) => Some(Reason::Outage),
            _ => None,
        },
        _ => None,
    }
}

/// The same for the words with which the runtime has refused a message. They can go on to quote it.
pub fn of_refusal(words: &str) -> Option<Reason> {
    REFUSALS.into_iter().find(|(_, start)| words.starts_with(start)).map(|(reason, _)| reason)
}

/// Whether the runtime has refused a call because the session is from another path of the home.
pub fn is_of_other_home(refusal: &str) -> bool {
    refusal.contains("Lane not found")
}

fn of_error(error: &Error, envelope: &Envelope) -> Option<Reason> {
    let info = error.error_info.clone().unwrap_or_default();
    // Codex's own code comes in place of the object.
    let json = serde_json::from_str::<Value>(envelope.json()).unwrap_or_default();
    let code = json["event"]["errorInfo"].as_str().unwrap_or_default();
    match (info.resume_failure["kind"].as_str(), info.category) {
        (Some("thread_missing" | "unknown"), _) => Some(Reason::SessionLost),
        (Some(_), _) => None,
        (_, ErrorCategory::Auth | ErrorCategory::AgentCliAuth) => Some(Reason::SignIn),
        (_, ErrorCategory::RateLimit | ErrorCategory::Budget) => Some(Reason::UsageLimit),
        (_, ErrorCategory::Network | ErrorCategory::AgentCliMissing) => Some(Reason::Outage),
        _ => {
            // Newer runtimes word the message themselves, and keep the provider's here.
            let original = info.presentation["technicalDetail"].as_str().unwrap_or_default();
            of_words(&format!("{code} {} {original}", error.message))
        }
    }
}

fn of_words(words: &str) -> Option<Reason> {
    let words = words.to_lowercase();
    let fits = |(_, signs): &(Reason, &[&str])| signs.iter().any(|sign| words.contains(sign));
    WORDS.into_iter().find(fits).map(|(reason, _)| reason)
}

fn of_status(status: u16) -> Option<Reason> {
    match status {
        401 | 403 => Some(Reason::SignIn),
        402 | 429 => Some(Reason::UsageLimit),
        413 => Some(Reason::ContextFull),
        500.. => Some(Reason::Outage),
        _ => None,
    }
}

/// Claude gives a failure as a whole message of text, just before the turn's end.
pub fn may_be_failure(said: &Text) -> bool {
    said.origin_timestamp.is_some() || said.text.starts_with("API Error")
}

/// Whether the agent has begun to do something that may have an effect.
pub fn is_action(event: &Event) -> bool {
    matches!(
        event,
        Event::ToolCall(_)
            | Event::Command(_)
            | Event::FileChange(_)
            | Event::WebSearch(_)
            | Event::SubagentStarted(_)
            | Event::ApprovalRequest(_)
    )
}

/// Whether a further echo in a turn is of a steer that the turn has been given.
pub(crate) fn joins_turn(echo: &UserMessage) -> bool {
    echo.delivery_state != Some(DeliveryState::Queued)
}

/// How long a provider says that it waits before it tries the model again.
pub(crate) fn retry_wait(activity: &Activity) -> Duration {
    let seconds = || activity.detail.as_ref()?.split_once("retrying in ")?.1.strip_suffix('s');
    Duration::from_secs(seconds().and_then(|seconds| seconds.parse().ok()).unwrap_or(0))
}
