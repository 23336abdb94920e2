//! Finds the call in an event, or in a request's particulars.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ToolUse;
use super::named::{call, marked};
use crate::Event;
use crate::event::{FileChange, FileChangeKind, ToolIdentity};
use crate::input::{ApprovalKind, Request, RequestKind};

/// The model can name any program as Codex's shell, and only these are left out of a command.
const SHELL_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];

/// What an event alone says of the call that it is about, and that call's id.
pub(crate) fn shown_in(event: &Event) -> Option<(&str, ToolUse)> {
    Some(match event {
        Event::ToolCall(it) => {
            // Claude and OpenCode announce a call before its arguments have come.
            let is_early = it.mcp.is_none() && it.args.as_object().is_some_and(|it| it.is_empty());
            let arguments = if is_early { &Value::Null } else { &it.args };
            (&it.item_id, identified(&it.tool, it.mcp.as_ref(), arguments))
        }
        Event::ToolResult(it) => {
            let unnamed = || identified(&it.tool, it.mcp.as_ref(), &Value::Null);
            // A server's own answer could pose as OpenCode's.
            let told = Some(&it.result["metadata"]).filter(|_| it.mcp.is_none());
            (&it.item_id, told.and_then(of_plugin).unwrap_or_else(unnamed))
        }
        Event::Command(it) => (&it.item_id, command(&it.command, &it.cwd)),
        Event::FileChange(it) => (&it.item_id, edit(it)),
        Event::WebSearch(it) => (&it.item_id, ToolUse::WebSearch { query: it.query.clone() }),
        _ => return None,
    })
}

/// What a request alone says. Codex shows an edit's files and a tool's arguments only in events.
pub(crate) fn asked_in(request: &Request) -> Option<ToolUse> {
    let detail = &request.detail;
    let text = |name: &str| detail[name].as_str();
    if request.request_kind == RequestKind::Permissions {
        let arguments = detail["permissions"].clone();
        return Some(ToolUse::Other { name: "request_permissions".into(), arguments });
    }
    if request.request_kind.is_question() {
        return None;
    }
    if let Some(kind) = text("type") {
        let told = &detail["metadata"];
        // That one asks whether a call which keeps coming should go on.
        return (kind != "doom_loop").then(|| of_plugin(told).unwrap_or_else(|| bare(kind, told)));
    }
    if let Some(tool) = text("tool") {
        return Some(call(tool, &detail["input"]));
    }
    if let Some(server) = text("serverName") {
        let (_, quoted) = request.description.split_once("to run tool \"")?;
        let tool = quoted.rsplit_once('"')?.0.to_owned();
        return Some(ToolUse::Mcp { server: server.into(), tool, arguments: Value::Null });
    }
    match request.kind {
        _ if detail.get("grantRoot").is_some() => Some(call("edit", &Value::Null)),
        ApprovalKind::Command => Some(command(text("command")?, text("cwd").unwrap_or_default())),
        _ => None,
    }
}

/// The id by which events know the call that a request is about. Codex gives none for an MCP tool.
pub(crate) fn call_id_of(request: &Request) -> &str {
    let named = ["toolUseID", "callId"].iter().find_map(|name| request.detail[name].as_str());
    named.unwrap_or(&request.item_id)
}

/// The call as the client's plugin for OpenCode has noted it.
fn of_plugin(metadata: &Value) -> Option<ToolUse> {
    let noted = &metadata["adeSdkCall"];
    Some(call(noted["tool"].as_str()?, &noted["input"]))
}

/// What OpenCode itself says, which for a read is not even the file.
fn bare(kind: &str, metadata: &Value) -> ToolUse {
    let is_told = matches!(kind, "bash" | "webfetch" | "glob" | "grep" | "list");
    call(kind, if is_told { metadata } else { &Value::Null })
}

fn identified(name: &str, mcp: Option<&ToolIdentity>, arguments: &Value) -> ToolUse {
    match mcp.cloned() {
        Some(ToolIdentity { server: Some(server), tool }) => {
            ToolUse::Mcp { server, tool, arguments: arguments.clone() }
        }
        _ => call(name, arguments),
    }
}

fn command(line: &str, cwd: &str) -> ToolUse {
    let is_shell = |program: &str| {
        let is_in =
            |folder| SHELLS.iter().any(|it| Path::new(folder).join(it) == Path::new(program));
        SHELL_FOLDERS.iter().any(is_in)
    };
    let command = match shlex::split(line).as_deref() {
        Some([shell, flag, script]) if is_shell(shell) && (flag == "-c" || flag == "-lc") => {
            script.clone()
        }
        _ => line.to_owned(),
    };
    ToolUse::Command { command, cwd: (!cwd.is_empty()).then(|| cwd.into()) }
}

/// Codex gives a whole file for one that comes or goes, and ends a diff with where the file moves.
fn edit(change: &FileChange) -> ToolUse {
    let (diff, moved) = match change.kind {
        FileChangeKind::Create => (marked('+', &change.diff), None),
        FileChangeKind::Delete => (marked('-', &change.diff), None),
        // No line of a diff is empty, so the first of these is Codex's own.
        _ => (change.diff.clone(), change.diff.split_once("\n\nMoved to: ").map(|it| it.1)),
    };
    let paths = [change.path.as_str()].into_iter().chain(moved).filter(|path| !path.is_empty());
    ToolUse::Edit { paths: paths.map(PathBuf::from).collect(), diff }
}
