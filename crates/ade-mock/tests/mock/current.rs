//! What the current profile has and 1.2.77 lacks.

use ade_mock::{Profile, Reply, Script};
use serde_json::json;

use crate::raw::{Raw, start, text_of};

#[tokio::test]
async fn the_old_profile_neither_lists_nor_serves_newer_actions() {
    let (_old, mut old) = start(Script::new().profile(Profile::V1_2_77), "claude").await;
    let (_new, mut new) = start(Script::new(), "claude").await;
    assert_eq!(old.handshake["runtimeInfo"]["version"], "1.2.77");
    for action in ["rerunLastTurn", "moveSteer", "slashCommands", "switchAccount"] {
        let lists = |raw: &Raw| {
            raw.handshake["capabilities"]["personalChats"]["actions"].to_string().contains(action)
        };
        assert!(lists(&new) && !lists(&old), "{action}");
        assert!(
            old.refusal(action, json!({})).await.starts_with("Unsupported personal chat action")
        );
    }
    assert_eq!(new.act("slashCommands", json!({})).await[0]["name"], "/compact");
}

#[tokio::test]
async fn a_rerun_replaces_the_last_turn() {
    let (_mock, mut raw) = start(Script::new(), "codex").await;
    raw.ask("one").await;
    raw.ask("two").await;
    raw.act("rerunLastTurn", json!({"text": "{{recall}}"})).await;
    assert_eq!(raw.next("session_meta_updated").await["historyInvalidated"], true);
    raw.until("done").await;
    let history = raw.act("getEventHistory", json!({})).await;
    assert_eq!(text_of(history["events"].as_array().unwrap()), "You said: oneEarlier: one");

    raw.send("{{hold}}").await;
    assert!(raw.refusal("rerunLastTurn", json!({})).await.starts_with("turn_in_flight: "));
    raw.create("opencode", json!({})).await;
    assert!(raw.refusal("rerunLastTurn", json!({})).await.starts_with("unsupported: "));
}

#[tokio::test]
async fn a_steer_can_move_up_the_queue() {
    let (_mock, mut raw) = start(Script::new(), "claude").await;
    raw.send("{{hold}}").await;
    let first = raw.act("steer", json!({"text": "a"})).await["steerId"].take();
    let second = raw.act("steer", json!({"text": "b"})).await["steerId"].take();
    raw.act("moveSteer", json!({"steerId": second, "toIndex": 0})).await;
    assert_eq!(raw.next("queue_reordered").await["steerIds"], json!([second, first]));
}

#[tokio::test]
async fn only_the_old_profile_makes_a_new_session_for_the_alternate_account() {
    for profile in [Profile::V1_2_77, Profile::Current] {
        let script =
            Script::new().profile(profile).once("", Reply::new().usage_limit(Some("spare")));
        let (_mock, mut raw) = start(script, "claude").await;
        assert_eq!(
            raw.act("resumeUsageLimitNow", json!({})).await["reason"],
            "no_live_usage_limit"
        );
        raw.send("hi").await;
        assert_eq!(raw.next("session_meta_updated").await["usageLimitResume"]["state"], "armed");
        let moved = raw.act("continueUsageLimitOnAlternate", json!({})).await;
        assert_eq!(moved["sessionId"] == raw.session, profile == Profile::Current);
        let account = raw.act("getSummary", json!({})).await["instanceId"].take();
        assert_eq!(account == "spare", profile == Profile::Current);
    }
}

#[tokio::test]
async fn new_servers_and_attachment_roots_are_ignored_by_the_old_profile() {
    let root = tempfile::tempdir().unwrap();
    let servers = json!({"notes": {"type": "stdio", "command": "notes"}});
    for (profile, honoured) in [(Profile::V1_2_77, false), (Profile::Current, true)] {
        let (_mock, mut raw) = start(Script::new().profile(profile), "claude").await;
        raw.act("updateSession", json!({"mcpServers": servers, "attachmentRoots": [root.path()]}))
            .await;
        assert_eq!(raw.act("getSummary", json!({})).await["mcpServers"] == servers, honoured);
        let attachments = json!([{"type": "file", "path": root.path().join("a.txt")}]);
        let send = raw.begin("send", json!({"text": "read", "attachments": attachments})).await;
        assert_eq!(raw.reply(send).await["error"].is_null(), honoured);
    }
}
