use ade_protocol::event::TurnStatus;
use ade_protocol::transcript::{PendingFold, QueueFold, ReplyFold, UsageFold};
use serde_json::{Value, json};

use crate::support::*;

fn queue(events: impl IntoIterator<Item = Value>) -> QueueFold {
    let mut fold = QueueFold::default();
    events.into_iter().for_each(|json| fold.push(&event(json)));
    fold
}

fn queued(events: impl IntoIterator<Item = Value>) -> Vec<String> {
    queue(events).messages().iter().map(|message| message.id.clone()).collect()
}

fn pending(events: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut fold = PendingFold::default();
    events.into_iter().for_each(|json| fold.push(&event(json)));
    fold.requests().iter().map(|request| request.item_id.clone()).collect()
}

fn reply(events: impl IntoIterator<Item = Value>) -> ReplyFold {
    let (mut fold, mut usage) = (ReplyFold::default(), UsageFold::default());
    for envelope in transcript(events) {
        fold.push(envelope.event(), usage.push(&envelope).as_ref());
    }
    fold
}

#[test]
fn a_message_leaves_the_queue_for_good() {
    for leaving in [
        steer("a", "delivered"),
        steer("a", "from_the_future"),
        json!({ "type": "user_message_resolution", "steerId": "a" }),
        json!({ "type": "command_lifecycle", "steerId": "a", "status": "started" }),
        json!({ "type": "system_notice", "steerId": "a", "message": "Queued message cancelled." }),
        json!({ "type": "system_notice", "steerId": "a", "message": "Delivering your message" }),
    ] {
        let events = [steer("a", "queued"), steer("b", "queued"), leaving, steer("a", "queued")];
        assert_eq!(queued(events.clone()), ["b"], "{}", events[2]);
    }
}

#[test]
fn an_assumed_message_waits_unless_events_know_better() {
    let mut fold = queue([steer("gone", "delivered"), steer("shown", "queued")]);
    let shown = fold.messages().to_vec();
    ["gone", "shown", "unseen"].into_iter().for_each(|id| fold.assume(id));
    assert_eq!((&fold.messages()[..1], &*fold.messages()[1].id), (&*shown, "unseen"));
    fold.push(&event(steer("unseen", "delivered")));
    assert_eq!(fold.messages(), shown);
}

#[test]
fn an_accepted_message_may_be_queued_again() {
    assert!(queued([steer("a", "queued"), steer("a", "accepted")]).is_empty());
    assert_eq!(queued([steer("a", "accepted"), steer("a", "queued")]), ["a"]);
}

#[test]
fn an_edit_keeps_the_place_and_the_files() {
    let first = with(steer("a", "queued"), json!({ "attachments": [{ "path": "a.png" }] }));
    let edit = with(steer("a", "queued"), json!({ "displayText": "edited" }));
    assert_eq!(
        json!(queue([first, steer("b", "queued"), edit]).messages()[0]),
        json!({ "id": "a", "text": "edited", "attachments": [{ "path": "a.png" }] })
    );
}

#[test]
fn a_new_order_puts_the_named_messages_first() {
    let order = json!({ "type": "queue_reordered", "steerIds": ["c", "unseen"] });
    let events = ["a", "b", "c"].map(|id| steer(id, "queued")).into_iter().chain([order]);
    assert_eq!(queued(events), ["c", "a", "b"]);
}

#[test]
fn dropped_messages_can_be_restored() {
    let recovery = |state| json!({ "type": "queue_recovery", "recoveryId": "r", "state": state });
    let restored = with(recovery("restored"), json!({ "restoredSteers": [{ "steerId": "a" }] }));
    assert_eq!(queue([recovery("available")]).recovery_id(), Some("r"));
    assert_eq!(queued([steer("a", "failed"), restored]), ["a"]);
}

#[test]
fn a_request_is_pending_until_it_is_resolved_or_its_turn_ends() {
    let aliased = with(ask("b", "t"), json!({ "logicalItemId": "alias" }));
    let open = [ask("a", "t"), aliased, ask("a", "t")];
    let after = |last: Value| pending(open.iter().cloned().chain([last]));
    assert_eq!(after(done("refused", "failed")), ["a", "b"]);
    assert_eq!(after(resolved("a", "declined")), ["b"]);
    assert_eq!(after(resolved("alias", "accepted")), ["a"]);
    assert!(after(done("t", "interrupted")).is_empty());
    assert!(
        after(json!({ "type": "status", "turnStatus": "failed", "synthetic": true })).is_empty()
    );
}

#[test]
fn a_plan_approval_is_pending_after_its_turn_completes() {
    let plan = with(ask("p", "t"), json!({ "detail": { "request": { "kind": "plan_approval" } } }));
    assert_eq!(pending([plan.clone(), done("t", "completed")]), ["p"]);
    assert!(pending([plan, done("t", "interrupted")]).is_empty());
}

#[test]
fn a_reply_is_its_deltas_its_ending_and_its_usage() {
    assert_eq!(reply([text("ha")]).reply().status, TurnStatus::Started);
    let ending = with(done("t", "completed"), json!({ "usage": { "inputTokens": 8 } }));
    let reply = reply([text("ha"), text("ha"), ending]).reply();
    assert_eq!((reply.text.as_str(), reply.turn_id.as_deref()), ("haha", Some("t")));
    assert_eq!((reply.status, reply.usage.total_tokens), (TurnStatus::Completed, 8));
    assert_eq!(reply.error, None);
}

#[test]
fn retracted_text_is_left_out_of_the_reply() {
    let kept = with(text("é"), json!({ "messageId": "n" }));
    let retraction = json!({ "type": "transcript_retraction", "messageIds": ["m"] });
    let fold = reply([text("no"), kept, text("pe"), retraction]);
    assert_eq!((fold.reply().text.as_str(), fold.streamed()), ("é", "noépe"));
}

#[test]
fn messages_are_parted_where_the_provider_begins_one() {
    let claude = |words, id| with(text(words), json!({ "messageId": id }));
    let codex = |words, id, item| with(claude(words, id), json!({ "itemId": item }));
    let call = || json!({ "type": "tool_call", "itemId": "c" });
    let subagents = with(call(), json!({ "parentItemId": "p" }));
    let output = json!({ "type": "command", "itemId": "c", "status": "running" });
    let summary = json!({ "type": "file_change", "itemId": "f", "status": "completed" });
    let retraction = json!({ "type": "transcript_retraction", "messageIds": ["n"] });
    for (events, whole, last) in [
        (vec![text("a"), claude("b", "n")], "a\n\nb", "b"),
        (vec![text("a"), call(), text("b"), call(), text("c")], "a\n\nbc", "bc"),
        (vec![text("a"), subagents, text("b"), summary], "ab", "ab"),
        (vec![codex("a", "m", "1"), codex("b", "n", "2")], "a\n\nb", "b"),
        (vec![codex("a", "m", "1"), output, codex("b", "n", "1")], "ab", "ab"),
        (vec![codex("a1", "m", "1"), codex("23", "m", "2")], "a123", "a123"),
        (
            vec![text("a\n"), claude("b\r\n", "n"), claude("\n", "n"), text("c")],
            "a\n\nb\r\n\nc",
            "c",
        ),
        (vec![text("a"), claude("", "n"), text("b"), claude(" ", "o")], "ab\n\n ", "ab"),
        (vec![text("draft"), call()], "draft", ""),
        (vec![claude("no", "n"), text("a"), claude("no", "n"), retraction], "a", "a"),
    ] {
        let reply = reply(events).reply();
        assert_eq!((&*reply.text, &*reply.last_message), (whole, last));
    }
}

#[test]
fn a_failed_reply_keeps_its_text_and_the_best_cause() {
    let failed = with(status("t", "failed"), json!({ "message": "vague" }));
    let error = json!({ "type": "error", "message": "exact" });
    assert_eq!(reply([failed.clone()]).reply().error.unwrap().message, "vague");
    let reply = reply([text("so far"), error, failed, done("t", "failed")]).reply();
    assert_eq!((reply.text.as_str(), reply.status), ("so far", TurnStatus::Failed));
    assert_eq!(reply.error.unwrap().message, "exact");
}
