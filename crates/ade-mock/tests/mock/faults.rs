//! Faults of the connection and of single calls.

use ade_mock::{Answer, Control, Error, Mock, Reply, Script};
use serde_json::{Value, json};

use crate::raw::{Raw, soon, start, text_of};

#[tokio::test]
async fn a_cut_leaves_half_a_frame_and_the_turn_goes_on() {
    let script = Script::new().on("", Reply::text("a").cut_mid_frame().say("b").say("c"));
    let (mock, mut raw) = start(script, "claude").await;
    raw.send("hi").await;
    raw.until("text").await;
    let half = raw.line().await;
    assert!(half.starts_with('{') && !half.ends_with('\n'), "{half}");
    assert_eq!(raw.line().await, "");

    let mut raw = Raw::join(mock.endpoint(), &raw.session).await;
    let replay = raw.request("personalChats.streamEvents", json!({})).await;
    let events = replay["result"]["events"].as_array().unwrap();
    assert_eq!(
        text_of(&Vec::from_iter(events.iter().map(|event| event["payload"].clone()))),
        "abc"
    );
}

#[tokio::test]
async fn garbage_and_lone_surrogates_arrive_as_they_are_even_in_a_trickle() {
    let script = Script::new().trickle(3).on("", Reply::text("a").raw("junk\n", 2).cue("{{lone}}"));
    let (_mock, mut raw) = start(script, "claude").await;
    raw.send("hi").await;
    raw.until("text").await;
    assert_eq!([raw.line().await, raw.line().await], ["junk\n"; 2]);
    assert!(raw.line().await.contains(r#""lone \ud83d half""#));
}

#[tokio::test]
async fn endless_bytes_end_with_their_reader() {
    let script = Script::new().on("", Reply::text("a").raw("x".repeat(4096), usize::MAX).hold());
    let (mock, mut raw) = start(script, "claude").await;
    raw.send("hi").await;
    raw.until("text").await;
    drop(raw);
    soon(mock.control().wait_for_hold()).await.unwrap();
    assert_eq!(mock.control().process().await.unwrap().clients, 0);
}

#[tokio::test]
async fn a_call_can_fail_wait_or_go_unanswered() {
    let script = Script::new().answer("list", Answer::error("Locked.").times(1));
    let (mock, mut raw) = start(script, "codex").await;
    assert_eq!(raw.refusal("list", json!({})).await, "Locked.");
    assert_eq!(raw.act("list", json!({})).await[0]["sessionId"], raw.session);

    mock.control().answer("delete", Answer::never()).await.unwrap();
    mock.control().answer("getSummary", Answer::hold()).await.unwrap();
    raw.begin("delete", json!({})).await;
    let held = raw.begin("getSummary", json!({})).await;
    soon(mock.control().wait_for_hold()).await.unwrap();
    assert_eq!(mock.control().release().await.unwrap(), 1);
    let next: Value = serde_json::from_str(&raw.line().await).unwrap();
    assert_eq!((&next["id"], &next["result"]["result"]["status"]), (&json!(held), &json!("idle")));
    assert_eq!(mock.control().calls_of("delete").await.unwrap().len(), 1);
}

#[tokio::test]
async fn without_pushed_events_there_is_only_polling() {
    let (_mock, mut raw) = start(Script::new().without_capability("pushEvents"), "claude").await;
    assert!(raw.subscription.is_null());
    assert!(raw.handshake["capabilities"]["personalChats"]["pushEvents"].is_null());
    raw.send("hi").await;
    let polled = raw.request("personalChats.streamEvents", json!({})).await;
    assert!(raw.early.is_empty() && polled.to_string().contains("user_message"));
}

#[tokio::test]
async fn connections_can_be_refused_and_sessions_forgotten() {
    let (mock, raw) = start(Script::new(), "codex").await;
    mock.control().refuse(None).await.unwrap();
    assert!(Raw::connect(mock.endpoint()).await.is_err());
    mock.control().accept().await.unwrap();
    mock.control().forget(&raw.session).await.unwrap();
    let mut raw = Raw::join(mock.endpoint(), &raw.session).await;
    assert!(raw.refusal("getSummary", json!({})).await.ends_with("was not found."));
    assert!(matches!(mock.control().forget(&raw.session).await, Err(Error::Refused { .. })));
}

#[tokio::test]
async fn a_cut_spares_a_connection_that_may_yet_be_a_control() {
    let mock = Mock::start(Script::new()).await.unwrap();
    let mut silent = Raw::connect(mock.endpoint()).await.unwrap();
    // Connections are accepted in order, so the silent one is known once this has been answered.
    Control::connect(mock.endpoint()).await.unwrap().cut().await.unwrap();
    assert!(silent.request("ade/initialize", json!({})).await["result"].is_object());
}

#[tokio::test]
async fn a_thousand_cuts_and_crashes_leave_one_client_and_a_whole_transcript() {
    let (mock, mut raw) = start(Script::new(), "opencode").await;
    for round in 0..1_000 {
        raw.send("{{count 3 0}}").await;
        if round % 2 == 0 { mock.control().cut().await } else { mock.control().crash().await }
            .unwrap();
        raw = Raw::join(mock.endpoint(), &raw.session).await;
    }
    assert_eq!(mock.control().process().await.unwrap().clients, 1);
    let stored = mock.control().stored(&raw.session).await.unwrap();
    assert!(stored.len() >= 1_000);
    for (index, line) in stored.iter().enumerate() {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["sequence"], index + 1);
    }
}

#[tokio::test]
async fn a_write_that_a_kill_has_cut_short_spoils_no_later_one() {
    for missing in [1, 20] {
        let (mock, mut raw) = start(Script::new(), "codex").await;
        raw.ask("lost").await;
        mock.control().flush().await.unwrap();
        mock.control().crash().await.unwrap();
        let state = mock.home().join("personal-chats/state");
        let transcript = format!(".ade/transcripts/chat/{}.jsonl", raw.session);
        for name in ["messages.jsonl", &transcript] {
            let bytes = std::fs::read(state.join(name)).unwrap();
            std::fs::write(state.join(name), &bytes[..bytes.len() - missing]).unwrap();
        }

        let mut raw = Raw::join(mock.endpoint(), &raw.session).await;
        raw.ask("kept").await;
        let messages = mock.control().messages().await.unwrap();
        assert_eq!(Vec::from_iter(messages.iter().map(|message| &message.text)), ["kept"]);
        mock.control().flush().await.unwrap();
        for (index, line) in mock.control().stored(&raw.session).await.unwrap().iter().enumerate() {
            assert_eq!(serde_json::from_str::<Value>(line).unwrap()["sequence"], index + 1);
        }
    }
}

#[tokio::test]
async fn dropping_the_mock_closes_connections_and_removes_its_home() {
    let (mock, mut raw) = start(Script::new(), "codex").await;
    let (home, control) = (mock.home().to_owned(), mock.control().clone());
    drop(mock);
    assert_eq!(raw.line().await, "");
    assert!(!home.exists());
    assert!(matches!(control.sessions().await, Err(Error::Unreachable { .. })));
}
