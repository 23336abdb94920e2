//! Words a failed turn as an error.

use ade_protocol::ErrorCode;
use ade_protocol::event::{AgentCli, AgentCliProblem, ErrorCategory, ErrorInfo};
use ade_protocol::transcript::Reply;
use serde_json::Value;

use crate::{Error, ErrorKind};

pub(super) fn failure(reply: &Reply, is_context_full: bool) -> Error {
    // Claude reports some failures as the reply's text, with no error event.
    let cause = match &reply.error {
        Some(error) => {
            without_json_body(error.message.trim()).unwrap_or(error.message.trim().into())
        }
        None => in_short(&reply.text),
    };
    let cause = if cause.is_empty() { "the provider gave no reason" } else { &cause };
    if is_context_full {
        let message = format!(
            "the turn failed, since the model's context is full: {}; the thread goes on, so send a \
             shorter message, or attach the text as a file",
            cause.trim_end_matches('.')
        );
        return Error::new(ErrorCode::RpcError, message).of_kind(ErrorKind::ContextFull);
    }
    let info = reply.error.as_ref().and_then(|error| error.error_info.as_ref());
    if info.is_some_and(|info| info.code.as_deref() == Some("disk_full")) {
        let message = "the runtime begins no turn while the disk of the home has under 1 GiB free; \
                       make room, and send the message again a minute later";
        return Error::refused(message).of_kind(ErrorKind::DiskFull).unsent(true);
    }
    let needs_repair = info.is_some_and(|info| {
        info.agent_cli.is_some()
            || matches!(info.category, ErrorCategory::Auth | ErrorCategory::Budget)
    });
    let remedy = info.and_then(remedy).unwrap_or("fix that, or send the message again".into());
    let message = format!("the turn failed: {}; {remedy}", cause.trim_end_matches('.'));
    Error::new(ErrorCode::RpcError, message).of_kind(ErrorKind::FailedTurn).retryable(!needs_repair)
}

fn remedy(info: &ErrorInfo) -> Option<String> {
    let next_action = info.presentation["nextAction"].as_str().filter(|it| !it.trim().is_empty());
    let Some(AgentCli { agent, display_name, category, install_command, auth_command, .. }) =
        &info.agent_cli
    else {
        return next_action.map(|words| words.trim().trim_end_matches('.').to_owned());
    };
    Some(match category {
        // Newer runtimes only download it, or take it from the client.
        AgentCliProblem::Missing if install_command.is_empty() => format!(
            "put {display_name} on `PATH` or allow `provider_downloads`, and start the client again"
        ),
        AgentCliProblem::Missing => format!("install {display_name} with `{install_command}`"),
        _ if auth_command.is_empty() => format!("sign in to {agent}"),
        _ => format!("sign in with `{auth_command}`"),
    })
}

/// The first words of a provider's failure.
pub(super) fn in_short(cause: &str) -> String {
    let plain = without_json_body(cause.trim());
    plain.as_deref().unwrap_or(cause.trim()).chars().take(500).collect()
}

/// `text` with the model server's JSON error body, which providers pass on raw, cut to its message.
fn without_json_body(text: &str) -> Option<String> {
    let (before, rest) = text.split_at(text.find('{')?);
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
    let body = values.next()?.ok()?;
    let after = rest.get(values.byte_offset()..)?;
    let places = ["/error/message", "/message", "/detail", "/error"];
    let mut messages = places.into_iter().filter_map(|place| body.pointer(place)?.as_str());
    let message = messages.find(|message| !message.trim().is_empty())?.trim();
    // OpenCode gives the message, and then the body.
    Some(match before.contains(message) {
        true => format!("{}{after}", before.trim_end()),
        false => format!("{before}{message}{after}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_body_gives_way_to_its_message() {
        let body = r#"{"error":{"message":"too long","type":"invalid_request_error"}}"#;
        for (raw, plain) in [
            (body.to_owned(), "too long"),
            (format!("too long {body}"), "too long"),
            (format!("status 400: {body}, request 7"), "status 400: too long, request 7"),
            (r#"{"detail": "no such model"}"#.to_owned(), "no such model"),
        ] {
            assert_eq!(without_json_body(&raw).as_deref(), Some(plain));
        }
        for raw in ["no body", "a {brace}", r#"{"error": {"code": 7}}"#, r#"{"message": " "}"#] {
            assert_eq!(without_json_body(raw), None);
        }
    }
}
