use ade_protocol::Envelope;
use ade_protocol::transcript::RowFold;
use serde_json::{Value, json};

use crate::support::*;

fn call(id: &str, args: Value) -> Value {
    json!({ "type": "tool_call", "tool": "Bash", "args": args, "itemId": id, "turnId": "t" })
}

fn result(id: &str) -> Value {
    json!({ "type": "tool_result", "tool": "Bash", "result": "ok", "itemId": id, "turnId": "t" })
}

fn thought(block: u64, text: &str) -> Value {
    json!({ "type": "reasoning", "text": text, "itemId": "r", "summaryIndex": block, "turnId": "t" })
}

fn command(line: &str, output: &str, status: &str) -> Value {
    json!({ "type": "command", "command": line, "output": output, "status": status, "itemId": "c" })
}

#[test]
fn repeated_deltas_are_all_kept() {
    assert_eq!(Chat::of(["ha", "ha"].map(text)).lines(), ["text haha"]);
    assert_eq!(Chat::of(["`", "`", "`"].map(text)).lines(), ["text ```"]);
    assert_eq!(Chat::of([thought(0, "ha"), thought(0, "ha")]).lines(), ["reasoning haha"]);
}

#[test]
fn a_character_split_over_two_deltas_is_whole() {
    assert_eq!(Chat::of([r"a\ud83d", r"\ude00b"].map(escaped)).lines(), ["text a😀b"]);
    let alone = Chat::of([escaped(r"ok \ud83d"), status("t", "completed").to_string()]);
    assert_eq!(alone.lines(), ["text ok \u{fffd}", "status completed"]);
}

#[test]
fn ids_decide_which_deltas_join() {
    for (first, second, rows) in [
        (json!({ "messageId": "m" }), json!({ "messageId": "m", "turnId": "t" }), 1),
        (json!({ "messageId": "m", "turnId": "t" }), json!({ "messageId": "n", "turnId": "t" }), 2),
        (json!({ "messageId": "m", "turnId": "t" }), json!({ "turnId": "t" }), 1),
        (json!({ "itemId": "i", "turnId": "t" }), json!({ "turnId": "t" }), 1),
        (json!({ "itemId": "i", "turnId": "t" }), json!({ "itemId": "j", "turnId": "t" }), 2),
        (json!({ "turnId": "t" }), json!({ "turnId": "u" }), 2),
        (json!({ "messageId": "m" }), json!({}), 2),
        (json!({}), json!({}), 1),
    ] {
        let deltas = [first, second].map(|ids| with(json!({ "type": "text", "text": "a" }), ids));
        assert_eq!(Chat::of(&deltas).lines().len(), rows, "{deltas:?}");
    }
}

#[test]
fn only_the_agents_own_next_step_cuts_a_reply() {
    let chat = Chat::of([
        text("a"),
        json!({ "type": "activity", "activity": "thinking" }),
        json!({ "type": "from_the_future" }),
        steer("later", "queued"),
        json!({ "type": "error", "message": "busy", "turnId": "refused" }),
        status("refused", "failed"),
        done("refused", "failed"),
        with(call("inner", json!({})), json!({ "parentItemId": "task" })),
        text("b"),
        call("own", json!({})),
        text("c"),
    ]);
    assert_eq!(chat.lines()[0], "text ab");
    assert_eq!(chat.lines()[5..], ["tool Bash running", "text c"]);
}

#[test]
fn a_reply_stays_whole_when_a_steer_changes_its_message_id() {
    let part = |words, id, item| with(text(words), json!({ "messageId": id, "itemId": item }));
    let chat = Chat::of([
        part("a", "m", "i"),
        steer("x", "accepted"),
        part("b", "n", "i"),
        part("c", "o", "j"),
    ]);
    assert_eq!(chat.lines(), ["text ab", "user x (accepted)", "text c"]);
}

#[test]
fn a_gap_has_a_row_and_cuts_the_text() {
    let mut chat = Chat::of([text("a")]);
    let gap = Envelope::synthetic("s", "now", event(json!({ "type": "gap", "missed": 3 })));
    chat.step(|fold| fold.push(&gap));
    chat.push(text("z"));
    chat.step(|fold| fold.push(&gap));
    assert_eq!(chat.lines(), ["text a", "gap Some(3)", "text z", "gap Some(3)"]);
}

#[test]
fn a_retracted_message_goes() {
    let retraction = json!({ "type": "transcript_retraction", "messageIds": ["m", "unseen"] });
    let kept = with(text("kept"), json!({ "messageId": "n" }));
    let chat = Chat::of([text("a"), call("c", json!({})), text("b"), kept, retraction]);
    assert_eq!(chat.lines(), ["tool Bash running", "text kept"]);
}

#[test]
fn reasoning_blocks_are_trimmed_and_a_copy_is_dropped() {
    let blocks = [(0, " one "), (0, "two\n"), (1, "one two"), (2, " "), (2, "three"), (2, " ")];
    let chat = Chat::of(blocks.map(|(block, text)| thought(block, text)));
    assert_eq!(chat.lines(), ["reasoning one two\n\n---\n\nthree"]);

    let only_begins_alike = Chat::of([thought(0, "so"), thought(1, "so "), thought(1, "far")]);
    assert_eq!(only_begins_alike.lines(), ["reasoning so\n\n---\n\nso far"]);
    assert_eq!(Chat::of([thought(0, "a"), text("b"), thought(0, "c")]).lines().len(), 3);
}

#[test]
fn a_call_and_its_result_share_a_row() {
    let mut chat = Chat::of([call("c", json!({})), call("c", json!({ "command": "ls" }))]);
    assert_eq!(chat.push(call("c", json!({}))), []);
    chat.push(done("t", "completed"));
    assert_eq!(chat.lines(), ["tool Bash running"]);
    chat.push(with(result("other"), json!({ "logicalItemId": "c", "tool": "tool" })));
    assert_eq!(chat.lines(), ["tool Bash completed"]);
    assert_eq!(chat.body(0)["args"], json!({ "command": "ls" }));
    assert_eq!(chat.body(0)["result"], "ok");
    assert_eq!(chat.fold.rows()[0].timestamp, timestamp(5));

    chat.push(with(result("c"), json!({ "turnId": "u", "status": "failed" })));
    assert_eq!(chat.lines(), ["tool Bash completed", "tool Bash failed"]);
}

#[test]
fn a_tool_is_named_as_well_as_the_event_allows() {
    for (fields, server, tool) in [
        (json!({ "tool": "mcp__crm__find" }), json!("crm"), "find"),
        (json!({ "tool": "mcp:crm:find" }), json!("crm"), "find"),
        (json!({ "tool": "crm:find" }), json!("crm"), "find"),
        (
            json!({ "tool": "a:b", "mcp": { "server": "crm", "tool": "find" } }),
            json!("crm"),
            "find",
        ),
        (json!({ "tool": "other", "args": { "title": "Read: a" } }), Value::Null, "Read: a"),
        (json!({ "args": { "title": "a page" } }), Value::Null, "Bash"),
    ] {
        let chat = Chat::of([with(call("c", json!({})), fields)]);
        assert_eq!(chat.body(0)["identity"], json!({ "server": server, "tool": tool }));
    }
}

#[test]
fn a_commands_output_streams_and_is_then_given_whole() {
    let deltas = [("ls", ""), ("command", "a\n"), ("command", "a\n")];
    let mut chat = Chat::of(deltas.map(|(line, output)| command(line, output, "running")));
    assert_eq!(chat.lines(), ["tool ls running"]);
    assert_eq!(chat.body(0)["text"], "a\na\n");
    chat.push(with(command("ls", "a\na\nb\n", "failed"), json!({ "exitCode": 2 })));
    assert_eq!(chat.lines(), ["tool ls failed"]);
    assert_eq!(chat.body(0)["text"], "a\na\nb\n");
    assert_eq!(chat.body(0)["result"]["exitCode"], 2);
}

#[test]
fn each_file_and_search_has_a_row() {
    let file = |path| json!({ "type": "file_change", "path": path, "diff": "+x", "itemId": "e" });
    let search =
        |state| json!({ "type": "web_search", "query": "q", "status": state, "itemId": "w" });
    let chat = Chat::of([file("a"), file("b"), file("a"), search("running"), search("failed")]);
    assert_eq!(chat.lines(), ["tool a completed", "tool b completed", "tool q failed"]);
}

#[test]
fn a_steer_has_one_row_where_the_model_got_it() {
    let files = json!({ "attachments": [{ "path": "a.png" }] });
    let mut chat = Chat::of([with(steer("x", "queued"), files), text("a")]);
    assert_eq!(chat.lines(), ["user x (queued)", "text a"]);
    let id = chat.fold.rows()[0].id.clone();
    chat.push(steer("x", "delivered"));
    chat.push(steer("x", "queued"));
    assert_eq!(chat.lines(), ["text a", "user x (delivered)"]);
    assert_eq!(chat.fold.rows()[1].id, id);
    assert_eq!(chat.body(1)["attachments"], json!([{ "path": "a.png" }]));
}

#[test]
fn a_steer_that_is_delivered_without_its_id_has_one_row_too() {
    let notice = json!({ "type": "system_notice", "steerId": "x", "message": "Delivering it" });
    let users = |echoed: &str| {
        let echo = json!({ "type": "user_message", "text": echoed });
        let mut lines = Chat::of([steer("x", "queued"), notice.clone(), echo]).lines();
        lines.retain(|line| line.starts_with("user"));
        lines
    };
    assert_eq!(users("x"), ["user x (delivered)"]);
    assert_eq!(users("other"), ["user x (queued)", "user other"]);
}

#[test]
fn a_cancelled_steer_goes_unless_the_model_got_it() {
    let cancel = |id| json!({ "type": "system_notice", "message": "Cancelled.", "steerId": id });
    let mut chat =
        Chat::of([steer("x", "queued"), steer("y", "accepted"), cancel("x"), cancel("y")]);
    assert_eq!(chat.lines(), ["user y (accepted)"]);
    let steers = json!([{ "steerId": "x", "text": "x" }]);
    chat.push(json!({ "type": "queue_recovery", "state": "restored", "restoredSteers": steers }));
    assert_eq!(chat.lines(), ["user y (accepted)", "user x (queued)"]);
}

#[test]
fn an_ending_is_shown_once() {
    let ending = [status("t", "failed"), status("t", "failed"), done("t", "failed")];
    assert_eq!(Chat::of(ending).lines(), ["status failed"]);
    assert_eq!(Chat::of([done("t", "interrupted")]).lines(), ["status interrupted"]);
}

#[test]
fn a_page_from_the_middle_keeps_the_ids_of_the_whole() {
    let said = json!({ "type": "user_message", "text": "long", "displayText": "short" });
    let all = transcript([call("c", json!({ "a": 1 })), result("c"), text("a"), text("b"), said]);
    let fold = |envelopes: &[Envelope]| {
        let mut chat = Chat::default();
        envelopes.iter().for_each(|envelope| _ = chat.step(|fold| fold.push(envelope)));
        let ids: Vec<_> = chat.fold.rows().iter().map(|row| row.id.clone()).collect();
        (ids, chat.lines())
    };
    assert_eq!(fold(&all[1..]), fold(&all));
    assert_eq!(fold(&all[3..]).1, ["text b", "user short"]);
    assert_eq!(fold(&[&all[..4], &all[2..]].concat()), fold(&all), "an overlap counts once");
}

#[test]
fn a_sequence_used_again_after_a_crash_is_another_event() {
    let mut chat = Chat::of([text("a")]);
    chat.step(|fold| fold.push(&stored_at(1, 900, text("b"))));
    assert_eq!(chat.lines(), ["text ab"]);
}

#[test]
fn output_grows_in_step_with_a_stream() {
    for delta in [text("word "), thought(0, "word "), command("ls", "word ", "running")] {
        let bytes = |deltas: usize| {
            let mut fold = RowFold::default();
            let all = transcript(vec![&delta; deltas]);
            all.iter().map(|one| json!(fold.push(one)).to_string().len()).sum::<usize>()
        };
        assert!(bytes(2000) <= 10 * bytes(200), "{delta}");
    }
}

#[test]
fn changes_cross_to_a_view_as_plain_json() {
    let mut chat = Chat::default();
    let added = json!(chat.push(text("a")));
    let id = chat.fold.rows()[0].id.clone();
    let body = json!({ "type": "text", "text": "a", "phase": null });
    let row = json!({ "id": id, "timestamp": timestamp(1), "turnId": "t", "body": body });
    assert_eq!(added, json!([{ "op": "add", "row": row }]));
    assert_eq!(
        json!(chat.push(text("b"))),
        json!([{ "op": "append", "id": id, "text": "b", "timestamp": timestamp(2) }])
    );
    let retraction = json!({ "type": "transcript_retraction", "messageIds": ["m"] });
    assert_eq!(json!(chat.push(retraction)), json!([{ "op": "remove", "id": id }]));
}

#[test]
fn a_new_session_has_a_row() {
    let chat =
        Chat::of([json!({ "type": "thread_continued", "reason": "outage", "modelId": "b" })]);
    assert_eq!(chat.lines(), ["continued outage"]);
    assert_eq!(chat.body(0)["modelId"], "b");
}

#[test]
fn a_command_has_its_exit_code_on_every_provider() {
    for (told, code, status) in [
        (json!({ "structured": "Error: Exit code 3\nno" }), json!(3), "failed"),
        (json!({ "structured": "Error: User denied this tool call." }), json!(null), "failed"),
        (
            json!({ "structured": { "stdout": "Exit code 3", "interrupted": false } }),
            json!(0),
            "completed",
        ),
        (
            json!({ "structured": { "interrupted": false, "backgroundTaskId": "b" } }),
            json!(null),
            "completed",
        ),
        (json!({ "result": { "metadata": { "exit": 2 } } }), json!(2), "completed"),
        (
            json!({ "tool": "mcp__a__b", "result": { "metadata": { "exit": 2 } } }),
            json!(null),
            "completed",
        ),
    ] {
        let row = Chat::of([call("a", json!({})), with(result("a"), told)]).body(0);
        assert_eq!((&row["exitCode"], &row["status"]), (&code, &json!(status)));
    }
    let codex = with(command("false", "", "failed"), json!({ "exitCode": 1 }));
    assert_eq!(Chat::of([codex]).body(0)["exitCode"], 1);
}

#[test]
fn a_claude_turn_that_died_with_its_runtime_is_not_one_that_was_stopped() {
    let claude = json!({ "modelId": "anthropic/claude-sonnet-5" });
    for (more, pause, is_cut_off) in [
        (claude.clone(), 9, true),
        (claude, 9_000, false),
        (json!({}), 9, false),
        (json!({ "modelId": "openai/gpt-5.5" }), 9, false),
    ] {
        // The pause crosses into the next minute.
        let mut chat = Chat::of([status("t", "interrupted")]);
        let end = stored_at(2, 59_995, with(done("t", "interrupted"), more));
        let next = stored_at(3, 59_995 + pause, json!({ "type": "user_message", "text": "Go on" }));
        chat.step(|fold| fold.push(&end));
        chat.step(|fold| fold.push(&next));
        assert_eq!(chat.body(0)["synthetic"], is_cut_off);
    }
}
