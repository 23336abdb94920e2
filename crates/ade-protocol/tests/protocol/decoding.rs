use ade_protocol::event::{Patch, TurnStatus};
use ade_protocol::method::EventPage;
use ade_protocol::outcome::{PendingList, StoredEvents};
use ade_protocol::{Envelope, Event, json};
use serde_json::json;

use crate::support::*;

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn only_a_lone_half_is_replaced() {
    for (wire, expected) in [
        (r"ok \ud83d", "ok \u{fffd}"),
        (r"\uDE00 ok", "\u{fffd} ok"),
        (r"\\ud83d", r"\ud83d"),
        (r"\\\ud83d", "\\\u{fffd}"),
        (r"\ud83d\ude00", "😀"),
        (r"\ud83d\ud83d\ude00\ude00", "\u{fffd}😀\u{fffd}"),
        (r"\ud83d\né", "\u{fffd}\né"),
    ] {
        assert_eq!(json::from_str::<String>(&format!("\"{wire}\"")).unwrap(), expected);
        let envelope = stored(1, escaped(wire));
        assert_eq!(joined_text([&envelope]), expected);
        let strict: serde_json::Value = serde_json::from_str(envelope.json()).unwrap();
        assert_eq!(strict["event"]["text"], expected);

        let page = format!(r#"{{"events":[{}]}}"#, line(1, escaped(wire)));
        assert_eq!(joined_text(&json::from_str::<StoredEvents>(&page).unwrap().events), expected);
        let list = format!(r#"{{"requests":[{{"title":"{wire}"}}]}}"#);
        let list: PendingList = json::from_str(&list).unwrap();
        assert_eq!(list.requests[0].title.as_deref(), Some(expected));
    }
}

#[test]
fn unknown_types_values_and_fields_are_kept() {
    let json =
        line(1, r#"{"z":1.10,"type":"hologram","turnId":"t","big":123456789012345678901234}"#);
    let envelope: Envelope = json.parse().unwrap();
    assert!(matches!(envelope.event(), Event::Unknown(_)));
    assert_eq!((envelope.event().as_str(), envelope.event().turn_id()), ("hologram", Some("t")));
    assert_eq!(serde_json::to_string(&envelope).unwrap(), json);

    let Event::Done(done) = event(done("t", "paused")) else { panic!("not a done") };
    assert!(!done.status.is_known());
    assert_eq!(json!(done.status), "paused");
}

#[test]
fn an_odd_field_never_hides_a_done() {
    let (deep, abyss) = (nested(200), nested(100_000));
    let out_of_range = r#"{"inputTokens":1e999}"#;
    let odd = ["null", "-1", "1e999", "[]", "[1,2]", r#""\ud83d""#, out_of_range, &deep];
    for value in odd.into_iter().chain([abyss.as_str()]) {
        for field in ["usage", "costUsd", "apiErrorStatus", "unheardOf"] {
            let rest = r#""type":"done","turnId":"t","status":"completed""#;
            for json in [
                format!(r#"{{{rest},"{field}":{value}}}"#),
                format!(r#"{{"{field}":{value},{rest}}}"#),
            ] {
                let Event::Done(done) = event(&json) else { panic!("hidden by {json:.80}") };
                assert_eq!((done.status, done.turn_id), (TurnStatus::Completed, Some("t".into())));
                assert_eq!(done.usage.and_then(|usage| usage.input_tokens), None, "{json:.80}");
            }
        }
    }
}

#[test]
fn a_repeated_field_reads_as_its_last_value() {
    let twice = event(r#"{"type":"done","status":"failed","status":"completed"}"#);
    assert!(matches!(twice, Event::Done(done) if done.status == TurnStatus::Completed));
}

#[test]
fn a_request_nested_past_the_limit_is_still_a_request() {
    let json =
        line(1, format!(r#"{{"type":"approval_request","itemId":"a","detail":{}}}"#, nested(500)));
    let envelope: Envelope = json.parse().unwrap();
    let Event::ApprovalRequest(request) = envelope.event() else { panic!("not a request") };
    assert_eq!(request.item_id, "a");
    assert!(request.detail.is_null());
    assert_eq!(envelope.json(), json);
}

#[test]
fn an_odd_sequence_reads_as_none() {
    for sequence in ["null", "-1", "1.5", "\"7\"", "1e999"] {
        let json = line(7, done("t", "completed")).replace(":7,", &format!(":{sequence},"));
        let envelope: Envelope = json.parse().unwrap();
        assert_eq!((envelope.sequence(), envelope.event().ends_turn()), (None, true));
    }
}

#[test]
fn numbers_read_the_same_in_any_spelling_and_order() {
    let fields = r#""costUsd":1.50e-1,"usage":{"inputTokens":80},"apiErrorStatus":400"#;
    for json in [format!(r#"{{"type":"done",{fields}}}"#), format!(r#"{{{fields},"type":"done"}}"#)]
    {
        let typed = event(json);
        assert_eq!(event(json!(typed)), typed);
        let Event::Done(done) = typed else { panic!("not a done") };
        assert_eq!((done.cost_usd, done.api_error_status), (Some(0.15), Some(400)));
        assert_eq!(done.usage.unwrap().input_tokens, Some(80));
    }
}

#[test]
fn what_is_no_envelope_is_refused() {
    for json in [
        r#"{"timestamp":"t","event":{"type":"text"}}"#,
        r#"{"sessionId":"s","timestamp":"t","event":"text"}"#,
        r#"{"sessionId":"s","timestamp":"t","event":{"type":7}}"#,
        r#"{"sessionId":"s","timestamp":"t","event":["done"]}"#,
        r#"["s","t",1,{"type":"text"}]"#,
    ] {
        assert!(json.parse::<Envelope>().is_err(), "{json}");
    }
}

#[test]
fn an_error_may_give_its_cause_as_a_string() {
    let Event::Error(error) =
        event(json!({ "type": "error", "message": "m", "errorInfo": "other" }))
    else {
        panic!("not an error")
    };
    assert_eq!((error.message.as_str(), error.error_info), ("m", None));
}

#[test]
fn a_patch_tells_absent_from_null() {
    let title = |fields| match event(with(json!({ "type": "session_meta_updated" }), fields)) {
        Event::SessionMetaUpdated(update) => update.title,
        other => panic!("{other:?}"),
    };
    assert_eq!(title(json!({})), Patch::Unchanged);
    assert_eq!(title(json!({ "title": 7 })), Patch::Unchanged);
    assert_eq!(title(json!({ "title": null })), Patch::Cleared);
    assert_eq!(title(json!({ "title": "new" })), Patch::Set("new".into()));
}

#[test]
fn a_synthetic_envelope_reads_back_as_it_was_made() {
    let made = Envelope::synthetic("s", "now", event(status("t", "failed")));
    assert!(matches!(made.event(), Event::Status(status) if status.synthetic));
    assert_eq!(made.json().parse::<Envelope>().unwrap().event(), made.event());
    assert_eq!(made.sequence(), None);
}

#[test]
fn a_page_of_history_reads_under_either_set_of_names() {
    let events = format!(r#""events":[7,{},null]"#, line(1, text("a")));
    let (tail, older) =
        (r#""tailStartOffset":9,"hasOlderHistory":true"#, r#""startOffset":9,"hasMore":true"#);
    for names in [tail, older, &format!("{tail},{older}")] {
        let page: StoredEvents = json::from_str(&format!("{{{events},{names}}}")).unwrap();
        assert_eq!((page.events.len(), page.start_offset, page.has_more), (1, 9, true));
    }
}

#[test]
fn one_odd_entry_does_not_lose_a_page_of_the_buffer() {
    let entry = format!(r#"{{"id":2,"category":"runtime","payload":{}}}"#, line(1, text("a")));
    let page = format!(r#"{{"events":[{{"id":null}},{entry}],"nextCursor":2,"gap":null}}"#);
    let page: EventPage = json::from_str(&page).unwrap();
    assert_eq!(joined_text(page.events.iter().flat_map(|entry| &entry.envelope)), "a");
    assert_eq!((page.next_cursor, page.gap), (2, false));
}
