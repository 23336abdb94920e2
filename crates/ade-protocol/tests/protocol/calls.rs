//! A tool call has one shape, and one end, however its events come.

use ade_protocol::transcript::{CallFold, ToolOutcome};
use serde_json::{Value, json};

use crate::support::*;

fn request(id: &str, kind: &str, description: &str, particulars: Value) -> Value {
    let request = json!({"requestId": id, "kind": "approval", "providerMetadata": particulars});
    with(
        ask(id, "t"),
        json!({"kind": kind, "description": description, "detail": {"request": request}}),
    )
}

fn asked(events: Vec<Value>) -> Value {
    let chat = Chat::of(events);
    chat.body(chat.fold.rows().len() - 1)["request"]["toolUse"].take()
}

fn ended(events: Vec<Value>) -> Vec<(Value, ToolOutcome)> {
    let (mut fold, events) = (CallFold::default(), transcript(events));
    events.iter().flat_map(|it| fold.push(it)).map(|it| (json!(it.tool_use), it.outcome)).collect()
}

fn change(path: &str, kind: &str, diff: &str, status: &str) -> Value {
    json!({"type": "file_change", "itemId": "p", "path": path, "kind": kind, "diff": diff, "status": status, "turnId": "t"})
}

#[test]
fn only_a_system_shell_is_left_out_of_a_command() {
    for (line, command) in [
        (r#"/bin/bash -lc "echo 'a b'""#, "echo 'a b'"),
        ("/usr/bin/zsh -c ls", "ls"),
        ("./bash -c ls", "./bash -c ls"),
        ("/bin/python3 -c ls", "/bin/python3 -c ls"),
        ("/bin/sh -c ls more", "/bin/sh -c ls more"),
    ] {
        let call = asked(vec![request("r", "command", "", json!({"command": line, "cwd": "/w"}))]);
        assert_eq!(call, json!({"type": "command", "command": command, "cwd": "/w"}));
    }
}

#[test]
fn a_patch_is_one_call_with_every_path() {
    let files = |status| {
        [
            change("/a", "modify", "-x\n+y\n\n\nMoved to: /b", status),
            change("/c", "delete", "z\n", status),
        ]
    };
    let mut events = files("running").to_vec();
    events.push(request("p", "file_change", "", json!({"grantRoot": null})));
    let call = asked(events.clone());
    assert_eq!(call["paths"], json!(["/a", "/b", "/c"]));
    let diff = "*** File: \"/a\"\n-x\n+y\n\n\nMoved to: /b\n*** File: \"/c\"\n-z\n";
    assert_eq!(call["diff"], diff);
    events.extend(files("completed"));
    events.push(done("t", "completed"));
    assert_eq!(ended(events), [(call, ToolOutcome::Completed)]);
}

#[test]
fn overlapping_calls_of_one_tool_are_not_taken_for_each_other() {
    let call = |id: &str, tool: &str| {
        let mcp = json!({"server": "crm", "tool": tool});
        json!({"type": "tool_call", "itemId": id, "tool": "crm:x", "mcp": mcp, "args": {"id": id}, "turnId": "t"})
    };
    let description = "Allow the crm MCP server to run tool \"find\"?";
    let request = || request("r", "tool_call", description, json!({"serverName": "crm"}));
    assert_eq!(
        asked(vec![call("1", "erase"), call("2", "find"), request()])["arguments"],
        json!({"id": "2"})
    );
    assert_eq!(
        asked(vec![call("1", "find"), call("2", "find"), request()])["arguments"],
        json!(null)
    );
}

#[test]
fn each_call_ends_once_in_whatever_order_it_is_told() {
    let early =
        json!({"type": "tool_call", "itemId": "c", "tool": "Bash", "args": {}, "turnId": "t"});
    let input = json!({"command": "ls"});
    let whole = with(early.clone(), json!({"args": input}));
    let result = with(early.clone(), json!({"type": "tool_result", "result": "ok"}));
    let request = request(
        "r",
        "command",
        "",
        json!({"tool": "Bash\u{2060}", "input": input, "toolUseID": "c"}),
    );
    let ls = json!({"type": "command", "command": "ls", "cwd": null});
    for (events, outcome) in [
        (vec![&early, &whole, &result], ToolOutcome::Completed),
        (vec![&request, &early, &resolved("r", "declined"), &result, &whole], ToolOutcome::Refused),
        (vec![&early, &request, &done("t", "interrupted"), &result], ToolOutcome::Interrupted),
        (vec![&early, &whole], ToolOutcome::Unreported),
        // Claude's own refusal comes before the call's arguments.
        (
            vec![
                &early,
                &with(result.clone(), json!({"result": {"source": "permission_denied"}})),
                &whole,
            ],
            ToolOutcome::Refused,
        ),
    ] {
        let events = events.into_iter().cloned().chain([done("t", "completed")]).collect();
        assert_eq!(ended(events), [(ls.clone(), outcome)]);
    }
    let twice = [&early, &whole, &result, &early, &whole, &result].map(Value::clone);
    assert_eq!(ended(twice.into()).len(), 2);
}

#[test]
fn a_search_is_where_it_starts() {
    for (tool, pattern, path) in
        [("Glob", "/etc/**/a*", "/etc/"), ("Glob", "a/*", "."), ("Grep", "/api/.*", ".")]
    {
        let particulars = json!({"tool": tool, "input": {"pattern": pattern}});
        assert_eq!(asked(vec![request("r", "file_change", "", particulars)])["path"], path);
    }
}
