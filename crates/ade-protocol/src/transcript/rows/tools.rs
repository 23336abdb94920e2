//! Pairs what the agent does with its outcome.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::list::{Key, List, set};
use super::{RowBody, ToolKind, ToolRow, id_of};
use crate::event::{ItemStatus, ToolIdentity, ToolResult};
use crate::input::Request;
use crate::tool_use::{call_id_of, shown_in};
use crate::{Envelope, Event};

#[derive(Debug, Clone, Default)]
pub(super) struct Tools {
    rows_by_id: HashMap<String, Key>,
    /// The latest row of each call by the id that a request has for it.
    rows_by_call: HashMap<String, Key>,
}

impl Tools {
    pub(super) fn push(&mut self, list: &mut List, envelope: &Envelope) {
        let event = envelope.event();
        let Some(((call, tool_use), row)) = shown_in(event).zip(read(event)) else { return };
        let item = logical_id_of(event).filter(|id| !id.is_empty()).unwrap_or(call);
        let mut news = ToolRow { tool_use, call_id: call.to_owned(), ..row };
        let turn_id = event.turn_id();
        let id = match (news.kind, turn_id.unwrap_or_default()) {
            _ if item.is_empty() => {
                list.add(id_of(envelope), turn_id, RowBody::Tool(Box::new(news)));
                return;
            }
            // The files of one edit share its id.
            (ToolKind::FileChange, turn) => format!("file:{turn}:{item}:{}", news.name),
            (ToolKind::Command, turn) => format!("command:{turn}:{item}"),
            (ToolKind::WebSearch, turn) => format!("search:{turn}:{item}"),
            (ToolKind::Call, turn) => format!("tool:{turn}:{item}"),
        };
        let Some(&key) = self.rows_by_id.get(&id) else {
            let key = list.add(id.clone(), turn_id, RowBody::Tool(Box::new(news)));
            self.rows_by_id.insert(id, key);
            self.rows_by_call.insert(call.to_owned(), key);
            return;
        };
        if news.status == ItemStatus::Running && !news.text.is_empty() {
            // A delta of output, whose other fields may be placeholders.
            return list.append(key, &news.text);
        }
        list.edit(key, |body| {
            let RowBody::Tool(row) = body else { return false };
            let mut changed = set(&mut row.status, news.status);
            if !is_placeholder(&news.name) || row.name.is_empty() {
                let known_server = row.identity.as_ref().filter(|known| known.server.is_some());
                news.identity = known_server.cloned().or(news.identity);
                changed |= set(&mut row.name, news.name) | set(&mut row.identity, news.identity);
            }
            changed |= row.tool_use.update(news.tool_use);
            changed |= !is_empty(&news.args) && set(&mut row.args, news.args);
            changed |= !news.text.is_empty() && set(&mut row.text, news.text);
            changed |= !news.result.is_null() && set(&mut row.result, news.result);
            changed |= news.exit_code.is_some() && set(&mut row.exit_code, news.exit_code);
            let links = news.resource_links;
            changed | (!links.is_empty() && set(&mut row.resource_links, links))
        });
    }

    /// OpenCode shows a call's arguments first when it asks about it.
    pub(super) fn learn(&self, list: &mut List, request: &Request) {
        let key = self.rows_by_call.get(call_id_of(request));
        if let Some((&key, asked)) = key.zip(request.tool_use.clone()) {
            list.edit(key, |body| match body {
                RowBody::Tool(row) if row.kind == ToolKind::Call => row.tool_use.update(asked),
                _ => false,
            });
        }
    }
}

fn logical_id_of(event: &Event) -> Option<&str> {
    match event {
        Event::ToolCall(it) => it.logical_item_id.as_deref(),
        Event::ToolResult(it) => it.logical_item_id.as_deref(),
        Event::Command(it) => it.logical_item_id.as_deref(),
        Event::FileChange(it) => it.logical_item_id.as_deref(),
        Event::WebSearch(it) => it.logical_item_id.as_deref(),
        _ => None,
    }
}

/// A row of what `event` alone says.
fn read(event: &Event) -> Option<ToolRow> {
    Some(match event {
        Event::ToolCall(call) => ToolRow {
            args: call.args.clone(),
            status: ItemStatus::Running,
            ..named(&call.tool, &call.args, call.mcp.as_ref())
        },
        Event::ToolResult(result) => ToolRow {
            result: result.result.clone(),
            resource_links: result.resource_links.clone(),
            status: status_of(result),
            exit_code: exit_code_of(result),
            ..named(&result.tool, &result.result, result.mcp.as_ref())
        },
        Event::Command(command) => {
            let result = (command.status != ItemStatus::Running).then(
                || json!({ "exitCode": command.exit_code, "durationMs": command.duration_ms }),
            );
            ToolRow {
                kind: ToolKind::Command,
                name: command.command.clone(),
                args: json!({ "command": command.command, "cwd": command.cwd }),
                text: command.output.clone(),
                result: result.into(),
                status: command.status.clone(),
                exit_code: command.exit_code,
                ..ToolRow::default()
            }
        }
        Event::FileChange(change) => ToolRow {
            kind: ToolKind::FileChange,
            name: change.path.clone(),
            args: json!({ "path": change.path, "kind": change.kind }),
            text: change.diff.clone(),
            status: change.status.clone().unwrap_or(ItemStatus::Completed),
            ..ToolRow::default()
        },
        Event::WebSearch(search) => ToolRow {
            kind: ToolKind::WebSearch,
            name: search.query.clone(),
            args: json!({ "query": search.query }),
            result: (!search.results.is_empty()).then(|| json!(search.results)).into(),
            status: search.status.clone(),
            ..ToolRow::default()
        },
        _ => return None,
    })
}

/// Claude calls a call completed that it has refused, or that has failed.
fn status_of(result: &ToolResult) -> ItemStatus {
    let has_failed = result.structured.as_str().is_some_and(|it| it.starts_with("Error: "));
    match result.status.clone().unwrap_or(ItemStatus::Completed) {
        ItemStatus::Completed if has_failed => ItemStatus::Failed,
        status => status,
    }
}

/// OpenCode gives the number. Claude words a failure, and gives the streams of a success.
fn exit_code_of(result: &ToolResult) -> Option<i64> {
    if !result.tool.eq_ignore_ascii_case("bash") {
        return None;
    }
    let told = &result.structured;
    let worded = || told.as_str()?.lines().next()?.strip_prefix("Error: Exit code ")?.parse().ok();
    let is_plain_success = told["interrupted"] == false
        && told["backgroundTaskId"].is_null()
        && told["returnCodeInterpretation"].is_null();
    result.result["metadata"]["exit"].as_i64().or_else(worded).or(is_plain_success.then_some(0))
}

fn named(tool: &str, payload: &Value, mcp: Option<&ToolIdentity>) -> ToolRow {
    let title = payload["title"].as_str().filter(|t| is_placeholder(tool) && !t.trim().is_empty());
    let identity = match (mcp.filter(|mcp| !mcp.tool.is_empty()), title) {
        (Some(mcp), _) => mcp.clone(),
        // A title is prose, so a colon in it names no server.
        (None, Some(title)) => ToolIdentity { server: None, tool: title.to_owned() },
        (None, None) => ToolIdentity::parse(tool),
    };
    let name = title.unwrap_or(tool).to_owned();
    ToolRow { name, identity: Some(identity), ..ToolRow::default() }
}

fn is_placeholder(name: &str) -> bool {
    ["", "tool", "other"].iter().any(|word| name.trim().eq_ignore_ascii_case(word))
}

fn is_empty(args: &Value) -> bool {
    args.is_null() || args.as_object().is_some_and(serde_json::Map::is_empty)
}
