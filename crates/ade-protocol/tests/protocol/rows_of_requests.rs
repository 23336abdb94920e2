use ade_protocol::input::Request;
use ade_protocol::transcript::RowChange;
use serde_json::{Value, json};

use crate::support::*;

fn restore(chat: &mut Chat, id: &str, turn: &str) -> Vec<RowChange> {
    let listed = json!({ "itemId": id, "turnId": turn, "answerable": true });
    let request: Request = serde_json::from_value(listed).unwrap();
    chat.step(|fold| fold.restore(request.clone()))
}

fn is_answerable(chat: &Chat) -> bool {
    chat.body(0)["request"]["answerable"] == true
}

#[test]
fn a_resolution_settles_its_request_whichever_comes_first() {
    for (wire, state) in [
        ("accepted", "Accepted"),
        ("declined", "Rejected"),
        ("cancelled", "Cancelled"),
        ("deferred", "Pending"),
    ] {
        let logical = with(ask("a", "t"), json!({ "logicalItemId": "alias" }));
        for events in [
            [ask("a", "t"), resolved("a", wire)],
            [resolved("a", wire), ask("a", "t")],
            [logical, resolved("alias", wire)],
        ] {
            let chat = Chat::of(events);
            assert_eq!(chat.lines(), [format!("request a {state}")]);
            assert_eq!(is_answerable(&chat), state == "Pending");
        }
    }
}

#[test]
fn neither_a_repeat_nor_a_second_answer_changes_the_state() {
    let repeat = with(ask("a", "t"), json!({ "description": "new" }));
    let chat =
        Chat::of([ask("a", "t"), resolved("a", "accepted"), repeat, resolved("a", "cancelled")]);
    assert_eq!(chat.lines(), ["request a Accepted"]);
    assert_eq!(chat.body(0)["request"]["description"], "new");
    assert!(!is_answerable(&chat));
}

#[test]
fn an_id_used_again_in_a_later_turn_is_a_new_request() {
    let answer = with(resolved("a", "accepted"), json!({ "turnId": "t" }));
    let chat = Chat::of([ask("a", "t"), answer.clone(), ask("a", "u")]);
    assert_eq!(chat.lines(), ["request a Accepted", "request a Pending"]);
    assert_eq!(Chat::of([answer, ask("a", "u")]).lines(), ["request a Pending"]);
}

#[test]
fn a_request_that_the_runtime_no_longer_lists_has_expired() {
    let mut chat = Chat::of([ask("a", "t"), ask("b", "t")]);
    let listed: Request = serde_json::from_value(json!({ "itemId": "b", "turnId": "t" })).unwrap();
    chat.step(|fold| fold.set_pending([listed.clone()]));
    assert_eq!(chat.lines(), ["request a Expired", "request b Pending"]);
    assert!(!is_answerable(&chat));
}

#[test]
fn only_the_end_of_its_own_turn_expires_a_request() {
    let error = json!({ "type": "error", "message": "oops", "turnId": "t" });
    let mut chat = Chat::of([ask("a", "t"), error, done("refused", "failed")]);
    assert_eq!(chat.lines()[0], "request a Pending");
    chat.push(status("t", "interrupted"));
    assert_eq!(chat.lines()[0], "request a Expired");
    assert!(!is_answerable(&chat));
    chat.push(resolved("a", "cancelled"));
    assert_eq!(chat.lines()[0], "request a Cancelled");

    let of_no_turn = with(ask("a", "t"), json!({ "turnId": null }));
    assert_eq!(Chat::of([of_no_turn, done("u", "completed")]).lines(), ["request a Expired"]);
}

#[test]
fn a_plan_approval_outlives_its_turn_but_not_the_runtime() {
    let plan = with(ask("p", "t"), json!({ "requestKind": "plan_approval" }));
    let mut chat = Chat::of([plan, status("t", "completed"), done("t", "completed")]);
    assert_eq!(chat.lines()[0], "request p Pending");
    chat.push(json!({ "type": "status", "turnStatus": "failed", "synthetic": true }));
    assert_eq!(chat.lines()[0], "request p Expired");
}

#[test]
fn a_request_from_before_the_page_is_restored_once() {
    let mut chat = Chat::of([done("t", "completed")]);
    assert_eq!(restore(&mut chat, "a", "t").len(), 1);
    assert_eq!(restore(&mut chat, "a", "t"), []);
    chat.push(done("other", "completed"));
    assert_eq!(chat.lines(), ["request a Pending"]);
    assert!(is_answerable(&chat));
    assert_eq!(chat.fold.rows()[0].id, Chat::of([ask("a", "t")]).fold.rows()[0].id);

    chat.push(ask("a", "t"));
    chat.push(resolved("a", "declined"));
    assert_eq!(chat.lines(), ["request a Rejected"]);
}

#[test]
fn a_request_answered_while_the_list_was_in_flight_stays_settled() {
    for events in [vec![resolved("a", "accepted")], vec![ask("a", "t"), resolved("a", "accepted")]]
    {
        let mut chat = Chat::of(events);
        restore(&mut chat, "a", "t");
        assert_eq!(chat.lines(), ["request a Accepted"]);
        assert!(!is_answerable(&chat));
    }
}

#[test]
fn a_restored_request_expires_when_its_turn_ends_later() {
    let mut chat = Chat::default();
    restore(&mut chat, "a", "t");
    chat.push(done("t", "completed"));
    assert_eq!(restore(&mut chat, "a", "t"), []);
    assert_eq!(chat.lines(), ["request a Expired"]);
}

#[test]
fn what_is_asked_is_found_wherever_the_provider_put_it() {
    let asked = json!({
        "title": "Pick",
        "questions": [{ "id": "q", "question": "Which?" }],
        "options": [{ "label": "Red", "value": "red" }],
    });
    let inner = with(asked.clone(), json!({ "kind": "question" }));
    let events: [Value; 3] = [
        json!({ "detail": { "request": inner } }),
        json!({ "detail": { "pendingInput": inner } }),
        json!({ "detail": asked, "requestKind": "question" }),
    ];
    for fields in events {
        let answer = with(resolved("a", "accepted"), json!({ "answers": { "q": "red" } }));
        let body = Chat::of([with(ask("a", "t"), fields), answer]).body(0);
        assert_eq!(body["request"]["requestKind"], "question");
        assert_eq!(body["request"]["title"], "Pick");
        assert_eq!(body["request"]["questions"][0]["question"], "Which?");
        assert_eq!(body["request"]["options"][0]["value"], "red");
        assert_eq!(body["answers"], json!({ "q": "red" }));
    }
}

#[test]
fn a_request_that_was_hidden_at_first_ends_up_with_the_same_rows() {
    let events = [text("Before"), ask("a", "t"), text("After"), done("t", "interrupted")];
    let mut chat = Chat::default();
    for (at, envelope) in transcript(&events).iter().enumerate() {
        chat.step(|fold| fold.push_hiding(envelope, &|_| at < 2));
    }
    restore(&mut chat, "a", "t");
    assert_eq!(chat.lines(), Chat::of(events).lines());
}
