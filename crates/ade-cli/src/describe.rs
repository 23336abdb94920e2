//! Tool calls, requests and usage in a few words, for the terminal and for Markdown alike.

use std::path::PathBuf;

use ade_sdk::event::{ContinuationReason, ItemStatus, ThreadContinued};
use ade_sdk::transcript::{RequestRow, RequestState, ToolKind, ToolRow};
use ade_sdk::{Request, ToolUse, Usage, input::Answer};
use serde_json::Value;

/// What the tool is called, and what it was given. That is empty until the arguments are known.
pub(crate) fn call(tool: &ToolRow) -> (String, String) {
    let (label, subject) = in_words(&tool.tool_use);
    match (tool.kind, tool.args["kind"].as_str()) {
        (ToolKind::FileChange, Some("create")) => ("Create".into(), subject),
        (ToolKind::FileChange, Some("delete")) => ("Delete".into(), subject),
        _ => (label, subject),
    }
}

fn in_words(call: &ToolUse) -> (String, String) {
    let shown = |path: &PathBuf| path.display().to_string();
    let (label, subject) = match call {
        ToolUse::Command { command, .. } => ("Shell", command.clone()),
        ToolUse::Read { path, pattern: None, .. } => ("Read", shown(path)),
        ToolUse::Read { path, pattern: Some(pattern), .. } => {
            ("Find", format!("{pattern} in {}", shown(path)))
        }
        ToolUse::Edit { paths, .. } => {
            ("Edit", paths.iter().map(shown).collect::<Vec<_>>().join(", "))
        }
        ToolUse::Fetch { url, .. } => ("Fetch", url.clone()),
        ToolUse::WebSearch { query, .. } => ("Search", query.clone()),
        ToolUse::Subagent { prompt, .. } => ("Subagent", prompt.clone()),
        ToolUse::Mcp { server, tool, arguments, .. } => {
            return (format!("{server}:{tool}"), given(arguments));
        }
        ToolUse::Other { name, arguments, .. } => (name.as_str(), given(arguments)),
        _ => return (call.name().into_owned(), String::new()),
    };
    (label.to_owned(), subject)
}

fn given(arguments: &Value) -> String {
    let is_empty = arguments.is_null() || arguments.as_object().is_some_and(|all| all.is_empty());
    if is_empty { String::new() } else { arguments.to_string() }
}

/// Whether the call is only how the provider asks a question, which has a row of its own.
pub(crate) fn is_question(tool: &ToolRow) -> bool {
    ["AskUserQuestion", "question", "request_user_input"].contains(&tool.name.as_str())
}

pub(crate) fn output(tool: &ToolRow) -> String {
    let result = &tool.result;
    let texts = [result, &result["output"], &result["error"]];
    let text = texts.into_iter().find_map(Value::as_str).map(str::to_owned);
    match text.or_else(|| parts_in_words(result)) {
        _ if matches!(tool.kind, ToolKind::Command | ToolKind::FileChange) => tool.text.clone(),
        Some(text) => text,
        None if result.is_null() => String::new(),
        None => result.to_string(),
    }
}

/// An MCP tool's result, without the data of its images.
fn parts_in_words(result: &Value) -> Option<String> {
    let in_words = |part: &Value| match part["text"].as_str() {
        Some(text) => Some(text.to_owned()),
        None => part["type"].as_str().map(|kind| format!("[{kind}]")),
    };
    let parts = result.as_array().or(result["content"].as_array())?;
    Some(parts.iter().map(in_words).collect::<Option<Vec<_>>>()?.join("\n"))
}

/// How the call ended, unless it went well.
pub(crate) fn mishap(tool: &ToolRow) -> Option<String> {
    match (&tool.status, tool.exit_code) {
        (_, Some(code)) if code != 0 => Some(format!("exit code {code}")),
        (ItemStatus::Completed, _) => None,
        (ItemStatus::Running, _) => Some("not finished".into()),
        (status, _) => Some(status.to_string()),
    }
}

/// What is asked, with all that an "always" would allow. The description can be the model's own.
pub(crate) fn request(request: &Request) -> String {
    let description = &request.description;
    let shown = match &request.tool_use {
        Some(ToolUse::Command { command, .. })
            if description.lines().any(|it| it.ends_with(command)) =>
        {
            String::new()
        }
        Some(ToolUse::Command { command, .. }) => format!("$ {command}"),
        Some(call @ ToolUse::Edit { diff, .. }) => format!("Edit {}\n{diff}", in_words(call).1),
        Some(call) => <[String; 2]>::from(in_words(call)).join(" "),
        None => String::new(),
    };
    format!("{description}\n{shown}").trim().to_owned()
}

/// Why a thread goes on in a new session.
pub(crate) fn continuation(moved: &ThreadContinued) -> String {
    match &moved.reason {
        ContinuationReason::Fork => "The thread was forked here.".into(),
        reason if reason.is_fallback() => format!(
            "{} is out ({reason}), so the thread goes on with {}.",
            moved.from_model_id, moved.model_id
        ),
        reason => format!("The thread goes on in a new session ({reason})."),
    }
}

/// What became of a request.
pub(crate) fn verdict(row: &RequestRow) -> String {
    let answers = row.answers.values().flat_map(|answer| match answer {
        Answer::One(one) => std::slice::from_ref(one),
        Answer::Many(many) => many,
        _ => &[],
    });
    let answers = answers.map(String::as_str).collect::<Vec<_>>().join(", ");
    match row.state {
        RequestState::Accepted if !answers.is_empty() => answers,
        RequestState::Accepted if row.request.request_kind.is_question() => "answered".into(),
        RequestState::Accepted => "allowed".into(),
        RequestState::Rejected => "rejected".into(),
        RequestState::Cancelled => "withdrawn".into(),
        _ => "not answered".into(),
    }
}

pub(crate) fn usage(usage: &Usage) -> String {
    let Usage { total_tokens, input_tokens, output_tokens, .. } = usage;
    let cost = usage.cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
    let reported = format!("{total_tokens} tokens ({input_tokens} in, {output_tokens} out){cost}");
    let tokens = Some(usage.estimated_tokens).filter(|tokens| *tokens > 0);
    let tokens = tokens.map(|tokens| format!("{tokens} more tokens"));
    let more = if usage.cost_usd.is_some() { " more" } else { "" };
    let cost = usage.estimated_cost_usd.map(|cost| format!("${cost:.4}{more}"));
    match tokens.into_iter().chain(cost).collect::<Vec<_>>().join(" and ") {
        estimates if estimates.is_empty() => reported,
        estimates => format!("{reported}, and an estimated {estimates}"),
    }
}

/// The first line of `text`, and no more than `limit` characters of it.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let text = text.trim_end();
    let kept: String = text.chars().take_while(|c| !matches!(c, '\r' | '\n')).take(limit).collect();
    if kept.len() < text.len() { kept + "…" } else { kept }
}
