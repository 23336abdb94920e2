//! The transcript and the ring buffer.

use ade_mock::{Profile, Script};
use serde_json::{Value, json};

use crate::raw::{Raw, start, text_of};

const LARGEST_OFFSET: u64 = (1 << 53) - 1;

fn sequences(page: &Value) -> Vec<u64> {
    page["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["sequence"].as_u64().unwrap())
        .collect()
}

#[tokio::test]
async fn a_crash_loses_what_no_read_of_history_has_flushed() {
    for (read, kept) in
        [("getSummary", ""), ("getEventHistory", "hi"), ("getEventHistoryPage", "hi")]
    {
        let (mock, mut raw) = start(Script::new().never_flush(), "codex").await;
        raw.ask("{{say hi}}").await;
        raw.act(read, json!({"maxEvents": 1, "beforeOffset": LARGEST_OFFSET})).await;
        mock.control().crash().await.unwrap();
        let mut raw = Raw::join(mock.endpoint(), &raw.session).await;
        let history = raw.act("getEventHistory", json!({})).await;
        assert_eq!(text_of(history["events"].as_array().unwrap()), kept, "{read}");
    }
}

#[tokio::test]
async fn what_is_not_stored_is_in_the_tail_until_a_crash_and_never_in_a_page() {
    let (mock, mut raw) = start(Script::new(), "codex").await;
    for (text, storing) in [("a", true), ("b", false), ("c", true)] {
        mock.control().set_storing(storing).await.unwrap();
        raw.ask(&format!("{{{{say {text}}}}}")).await;
    }
    let read = async |raw: &mut Raw, action| {
        let history = raw.act(action, json!({"beforeOffset": LARGEST_OFFSET})).await;
        text_of(history["events"].as_array().unwrap())
    };
    assert_eq!(read(&mut raw, "getEventHistory").await, "abc");
    assert_eq!(read(&mut raw, "getEventHistoryPage").await, "ac");
    mock.control().crash().await.unwrap();
    let mut raw = Raw::join(mock.endpoint(), &raw.session).await;
    assert_eq!(read(&mut raw, "getEventHistory").await, "ac");
}

#[tokio::test]
async fn paging_back_from_past_the_end_gives_every_event_once() {
    let (mock, mut raw) = start(Script::new().profile(Profile::V1_2_77), "codex").await;
    mock.control().seed(&raw.session, 5_000).await.unwrap();
    let (mut seen, mut offset, mut pages) = (Vec::new(), LARGEST_OFFSET, 0);
    while offset > 0 {
        let page = raw.act("getEventHistoryPage", json!({"beforeOffset": offset})).await;
        offset = page["startOffset"].as_u64().unwrap();
        assert_eq!(page["hasMore"], offset > 0);
        seen.splice(..0, sequences(&page));
        pages += 1;
    }
    assert!(pages > 2);
    assert_eq!(seen, Vec::from_iter(1..=5_000));
}

#[tokio::test]
async fn only_the_current_profile_pages_by_sequence() {
    for (profile, expected) in [(Profile::V1_2_77, vec![]), (Profile::Current, vec![1, 2, 3])] {
        let (mock, mut raw) = start(Script::new().profile(profile), "codex").await;
        mock.control().seed(&raw.session, 10).await.unwrap();
        let page =
            raw.act("getEventHistoryPage", json!({"beforeOffset": 0, "beforeSequence": 4})).await;
        assert_eq!(sequences(&page), expected);
    }
}

#[tokio::test]
async fn a_row_larger_than_the_largest_page_is_refused_by_the_old_profile() {
    let (mock, mut raw) = start(Script::new().profile(Profile::V1_2_77), "codex").await;
    let row = |bytes| [json!({"type": "text", "text": "x".repeat(bytes)})];
    let newest = json!({"beforeOffset": LARGEST_OFFSET});
    mock.control().seed_events(&raw.session, row(1_999_000)).await.unwrap();
    assert_eq!(sequences(&raw.act("getEventHistoryPage", newest.clone()).await), [1]);

    mock.control().seed_events(&raw.session, row(2_000_000)).await.unwrap();
    assert_eq!(raw.refusal("getEventHistoryPage", newest).await, "chat_history_row_too_large");
    let tail = raw.act("getEventHistory", json!({"maxBytes": 100_000})).await;
    assert_eq!((&tail["events"], &tail["hasOlderHistory"]), (&json!([]), &json!(true)));
    assert_eq!(
        sequences(&raw.act("getEventHistory", json!({"maxBytes": 8_000_000})).await),
        [1, 2]
    );
}

#[tokio::test]
async fn a_cursor_older_than_the_ring_gets_a_gap() {
    let (_mock, mut raw) = start(Script::new().ring_size(5), "codex").await;
    raw.ask("{{count 20 0}}").await;
    let old =
        raw.request("personalChats.streamEvents", json!({"cursor": 1})).await["result"].take();
    assert_eq!((&old["gap"], old["events"].as_array().unwrap().len()), (&json!(true), 5));
    assert_eq!(old["oldestCursor"], old["events"][0]["id"]);
    let recent =
        raw.request("personalChats.streamEvents", json!({"cursor": old["oldestCursor"]})).await;
    assert_eq!(recent["result"]["gap"], false);
}

#[tokio::test]
async fn a_flood_is_delivered_and_stored_whole() {
    let (mock, mut raw) = start(Script::new(), "codex").await;
    raw.begin("send", json!({"text": "{{flood 100000 8}}"})).await;
    let mut deltas = 0;
    loop {
        match raw.line().await {
            line if line.contains(r#""type":"text""#) => deltas += 1,
            line if line.is_empty() || line.contains(r#""type":"done""#) => break,
            _ => {}
        }
    }
    assert_eq!(deltas, 100_000);
    mock.control().flush().await.unwrap();
    let stored = mock.control().stored(&raw.session).await.unwrap();
    assert_eq!(stored.iter().filter(|line| line.contains(r#""type":"text""#)).count(), 100_000);
}
