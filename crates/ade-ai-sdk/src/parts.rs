//! A turn's rows as the parts of one message of the assistant's.

use ade_client::ChatView;
use ade_protocol::ToolUse;
use ade_protocol::event::{ItemStatus, TurnStatus};
use ade_protocol::input::Request;
use ade_protocol::transcript::{RequestRow, RequestState, Row, RowBody, ToolKind, ToolRow};
use serde_json::{Value, json};

pub(crate) enum Part<'a> {
    /// Its kind is `text` or `reasoning`.
    Prose {
        id: &'a str,
        kind: &'static str,
        text: &'a str,
    },
    Call(Call<'a>),
}

/// A tool call, a request, or a call with the request about it.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) id: &'a str,
    tool: Option<(&'a Row, &'a ToolRow)>,
    /// The row's id names the turn too, so an old answer fits no new request.
    pub(crate) request: Option<(&'a str, &'a RequestRow)>,
}

pub(crate) enum Outcome {
    Output(Value),
    Error(String),
    Denied,
}

/// Each row with its turn. One that names none is of the turn before it.
pub(crate) fn with_turns(rows: &[Row]) -> impl Iterator<Item = (Option<&str>, &Row)> {
    rows.iter().scan(None, |turn, row| {
        let is_users = matches!(&row.body, RowBody::User(message) if message.steer_id.is_none());
        *turn = row.turn_id.as_deref().or(turn.filter(|_| !is_users));
        Some((*turn, row))
    })
}

pub(crate) fn rows_of<'a>(rows: &'a [Row], turn: &str) -> Vec<&'a Row> {
    with_turns(rows).filter(|(its, _)| *its == Some(turn)).map(|(_, row)| row).collect()
}

/// How the turn of these rows has ended, if it has.
pub(crate) fn ending(rows: &[&Row]) -> Option<TurnStatus> {
    rows.iter().rev().find_map(|row| match &row.body {
        RowBody::Status(it) if it.turn_status != TurnStatus::Started => {
            Some(it.turn_status.clone())
        }
        _ => None,
    })
}

/// Whether the turn has gone on or ended well in these rows.
fn has_gone_on(rows: &[&Row]) -> bool {
    rows.iter()
        .any(|row| matches!(row.body, RowBody::Text(_) | RowBody::Reasoning(_) | RowBody::Tool(_)))
        || ending(rows).is_some_and(|status| status != TurnStatus::Failed)
}

pub(crate) fn parts<'a>(view: &ChatView, rows: &[&'a Row]) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    for (at, &row) in rows.iter().enumerate() {
        let id = &*row.id;
        match &row.body {
            // Claude gives its errors as text, and they are no more for strangers than any other's.
            RowBody::Text(_) if view.may_be_failure(row) && !has_gone_on(&rows[at + 1..]) => {}
            RowBody::Text(it) => parts.push(Part::Prose { id, kind: "text", text: &it.text }),
            RowBody::Reasoning(it) => {
                parts.push(Part::Prose { id, kind: "reasoning", text: &it.text })
            }
            RowBody::Tool(it) => match request_ahead_of(&mut parts, it) {
                Some(call) => call.tool = Some((row, it)),
                None => parts.push(Part::Call(Call { id, tool: Some((row, it)), request: None })),
            },
            RowBody::Request(it) => match call_about(&mut parts, row, &it.request) {
                Some(call) => call.request = Some((id, it)),
                None => parts.push(Part::Call(Call { id, tool: None, request: Some((id, it)) })),
            },
            _ => {}
        }
    }
    parts
}

fn calls_in<'a, 'p>(parts: &'p mut [Part<'a>]) -> impl Iterator<Item = &'p mut Call<'a>> {
    parts.iter_mut().filter_map(|part| match part {
        Part::Call(call) => Some(call),
        Part::Prose { .. } => None,
    })
}

/// Claude's request can overtake the events of its call.
fn request_ahead_of<'a, 'p>(parts: &'p mut [Part<'a>], tool: &ToolRow) -> Option<&'p mut Call<'a>> {
    calls_in(parts).find(|call| {
        call.tool.is_none() && call.request.is_some_and(|(_, it)| tool.is_named_by(&it.request))
    })
}

/// The call that a request names, or else the first of its kind that had not ended by then.
fn call_about<'a, 'p>(
    parts: &'p mut [Part<'a>],
    row: &Row,
    request: &Request,
) -> Option<&'p mut Call<'a>> {
    let asked = request.tool_use.as_ref()?;
    let rank = |call: &Call<'_>| {
        let (its_row, tool) = call.tool.filter(|_| call.request.is_none())?;
        let is_same = match (&tool.tool_use, asked) {
            (ToolUse::Command { command, .. }, ToolUse::Command { command: other, .. }) => {
                command == other
            }
            (shown, _) => shown == asked,
        };
        let is_vague = !tool.tool_use.is_whole() || !asked.is_whole();
        let may_be_it = tool.tool_use.name() == asked.name()
            && (is_same || is_vague)
            && (tool.status == ItemStatus::Running || its_row.timestamp >= row.timestamp);
        may_be_it.then_some((!tool.is_named_by(request), !is_same))
    };
    let calls = calls_in(parts).filter_map(|call| Some((rank(call)?, call)));
    calls.min_by_key(|(rank, _)| *rank).map(|(_, call)| call)
}

impl<'a> Call<'a> {
    /// A person consents to what the request says, so that comes first.
    fn tool_use(&self) -> Option<&'a ToolUse> {
        let asked = self.request.and_then(|(_, it)| it.request.tool_use.as_ref());
        asked.filter(|it| it.is_whole()).or(self.tool.map(|(_, it)| &it.tool_use)).or(asked)
    }

    pub(crate) fn has_input(&self) -> bool {
        self.request.is_some() || self.tool_use().is_some_and(ToolUse::is_whole)
    }

    /// Its name, and whether that is one which the front end cannot know beforehand.
    pub(crate) fn name(&self) -> (String, bool) {
        match self.tool_use() {
            Some(ToolUse::Mcp { server, tool, .. }) if server == "host" => (tool.clone(), false),
            Some(other) => (other.name().into_owned(), true),
            None => ("Question".into(), true),
        }
    }

    pub(crate) fn input(&self) -> Value {
        match (self.tool_use(), self.request) {
            (Some(ToolUse::Mcp { arguments, .. } | ToolUse::Other { arguments, .. }), _) => {
                if arguments.is_null() {
                    json!({})
                } else {
                    arguments.clone()
                }
            }
            (None, Some((_, RequestRow { request, .. }))) => {
                json!({"description": request.description, "questions": request.questions})
            }
            (other, _) => json!(other),
        }
    }

    pub(crate) fn pending(&self) -> Option<(&'a str, &'a Request)> {
        let (id, row) = self.request?;
        (row.state == RequestState::Pending).then_some((id, &row.request))
    }

    /// `None` while it may yet get one.
    pub(crate) fn outcome(&self, is_turn_over: bool) -> Option<Outcome> {
        let failed = |why: &str| Some(Outcome::Error(why.to_owned()));
        match (self.request.map(|(_, it)| it.state), self.tool.map(|(_, it)| it)) {
            (Some(RequestState::Pending), _) => None,
            (Some(RequestState::Rejected), _) => Some(Outcome::Denied),
            (Some(RequestState::Cancelled | RequestState::Expired), _) => {
                failed("The request was withdrawn.")
            }
            (_, None) => Some(Outcome::Output(json!({"approved": true}))),
            (_, Some(tool)) => match tool.status {
                ItemStatus::Running if !is_turn_over => None,
                ItemStatus::Running => failed("The turn ended before this call did."),
                ItemStatus::Interrupted | ItemStatus::Stopped => failed("The call was stopped."),
                _ if tool.status == ItemStatus::Failed || tool.result["isError"] == true => failed(
                    text_of(tool)
                        .as_deref()
                        .filter(|it| !it.is_empty())
                        .unwrap_or("The call failed."),
                ),
                _ => Some(Outcome::Output(output_of(tool))),
            },
        }
    }
}

/// Each provider wraps a result in its own way.
fn text_of(tool: &ToolRow) -> Option<String> {
    if matches!(tool.kind, ToolKind::Command | ToolKind::FileChange) {
        return Some(tool.text.clone());
    }
    let result = &tool.result;
    if let Some(blocks) = result.as_array().or(result["content"].as_array()) {
        let texts: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        return (!texts.is_empty()).then(|| texts.join("\n"));
    }
    let places = [result, &result["output"], &result["error"], &result["message"]];
    places.into_iter().find_map(Value::as_str).map(str::to_owned)
}

/// An MCP tool's JSON comes as text.
fn output_of(tool: &ToolRow) -> Value {
    let Some(text) = text_of(tool) else { return tool.result.clone() };
    match serde_json::from_str(&text) {
        Ok(json @ (Value::Object(_) | Value::Array(_)))
            if matches!(tool.tool_use, ToolUse::Mcp { .. }) =>
        {
            json
        }
        _ => text.into(),
    }
}
