//! The order of a turn's events, awkward parts included.

use ade_mock::Script;
use serde_json::json;

use crate::raw::{Raw, model_saw, outline, soon, start, text_of};

#[tokio::test]
async fn each_provider_has_its_own_order_around_the_reply_to_send() {
    for (provider, before, whole) in [
        ("codex", "user_message? started?", "user_message? started? started text completed done"),
        ("claude", "user_message started", "user_message started text completed done"),
        ("opencode", "", "user_message started text completed done"),
    ] {
        let (_mock, mut raw) = start(Script::new(), provider).await;
        raw.act("send", json!({"text": "hi", "metadata": {"mine": 1}})).await;
        assert_eq!(outline(&raw.early), before, "{provider}");
        let turn = raw.until("done").await;
        assert_eq!(outline(&turn), whole, "{provider}");
        assert_eq!(turn[0]["event"]["metadata"], json!({"mine": 1}));
        assert_eq!(text_of(&turn), "You said: hi");
    }
}

#[tokio::test]
async fn a_send_during_a_turn_fails_under_another_id_and_is_lost() {
    for (provider, refused) in
        [("codex", "user_message? started? error failed done"), ("claude", "error failed done")]
    {
        let (mock, mut raw) = start(Script::new(), provider).await;
        raw.send("{{hold}}").await;
        let running = raw.next("text").await["turnId"].take();
        raw.send("too soon").await;
        let failure = raw.until("done").await;
        assert_eq!(outline(&failure), refused);
        assert_ne!(failure.last().unwrap()["event"]["turnId"], running);
        assert_eq!(mock.control().release().await.unwrap(), 1);
        assert_eq!(raw.next("done").await["turnId"], running);
        assert_eq!(model_saw(&mock).await, ["{{hold}}"]);
    }
}

#[tokio::test]
async fn codex_obeys_an_interrupt_only_after_naming_the_turn() {
    let (mock, mut raw) = start(Script::new().hold_lags(), "codex").await;
    raw.send("{{hold}}").await;
    raw.act("interrupt", json!({})).await;
    mock.control().release().await.unwrap();
    assert_eq!(outline(&raw.until("text").await), "user_message? started? started text");

    let interrupt = raw.begin("interrupt", json!({})).await;
    assert_eq!(raw.next("done").await["status"], "interrupted");
    mock.control().release().await.unwrap();
    assert_eq!(raw.reply(interrupt).await["result"]["result"]["mode"], "stop_and_clear");
}

#[tokio::test]
async fn a_queued_steer_runs_after_a_gap_in_which_a_send_loses_it() {
    for (intrudes, second) in [(false, "queued"), (true, "intruder")] {
        let (mock, mut raw) = start(Script::new().hold_lags(), "claude").await;
        raw.send("{{hold}}").await;
        assert_eq!(raw.act("steer", json!({"text": "queued"})).await["queued"], true);
        soon(mock.control().wait_for_hold()).await.unwrap();
        mock.control().release().await.unwrap();
        raw.until("done").await;
        assert_eq!(raw.act("getSummary", json!({})).await["status"], "idle");
        if intrudes {
            raw.send("intruder").await;
            assert_eq!(raw.next("done").await["status"], "failed");
        }
        mock.control().release().await.unwrap();
        assert_eq!(raw.next("done").await["status"], "completed");
        assert_eq!(model_saw(&mock).await, ["{{hold}}", second]);
    }
}

#[tokio::test]
async fn a_codex_steer_joins_the_running_turn() {
    let (mock, mut raw) = start(Script::new(), "codex").await;
    raw.send("{{hold}}").await;
    raw.until("text").await;
    raw.act("steer", json!({"text": "also"})).await;
    assert_eq!(raw.next("user_message").await["deliveryState"], "accepted");
    mock.control().release().await.unwrap();
    assert_eq!(raw.next("user_message").await["deliveryState"], "processed");
    assert_eq!(text_of(&raw.until("done").await), "You said: also");
}

#[tokio::test]
async fn after_a_crash_claude_ends_the_dead_turn_late_with_a_used_sequence() {
    let (mock, mut raw) = start(Script::new().never_flush(), "claude").await;
    raw.send("{{hold}}").await;
    let dead = raw.next("text").await["turnId"].take();
    mock.control().flush().await.unwrap();
    mock.control().emit(&raw.session, json!({"type": "text", "text": "lost"})).await.unwrap();
    let lost = raw.until("text").await.pop().unwrap();
    mock.control().crash().await.unwrap();
    assert_eq!(raw.line().await, "");

    let mut again = Raw::join(mock.endpoint(), &raw.session).await;
    assert_ne!(again.subscription["eventEpoch"], raw.subscription["eventEpoch"]);
    assert_eq!(again.act("getSummary", json!({})).await["status"], "idle");
    again.send("{{recall}}").await;
    let stale = again.until("done").await;
    assert_eq!(outline(&stale), "interrupted done");
    assert_eq!((&stale[0]["sequence"], &stale[1]["event"]["turnId"]), (&lost["sequence"], &dead));
    assert_eq!(text_of(&again.until("done").await), "Earlier: {{hold}}");
}
