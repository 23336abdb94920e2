use ade_protocol::action::*;
use ade_protocol::catalog::CatalogMode;
use ade_protocol::config::*;
use ade_protocol::event::Patch;
use ade_protocol::frame::Frame;
use ade_protocol::input::{Decision, Response};
use ade_protocol::method::{Call, Initialize, StreamEvents, SubscribeEvents};
use ade_protocol::outcome::{DispatchMode, RecoveryAction, StopMode, UnprocessedAction};
use ade_protocol::session::SessionSummary;
use serde_json::{Value, json};

use crate::support::with;

#[track_caller]
fn check(action: impl Action, name: &str, args: Value) {
    // Through text, as on the wire.
    let wire = serde_json::to_string(&Call::new(Some("s"), &action)).unwrap();
    let expected = json!({ "action": name, "args": with(args, json!({ "sessionId": "s" })) });
    assert_eq!(serde_json::from_str::<Value>(&wire).unwrap(), expected);
}

fn create(provider: Provider, permissions: &Permissions) -> Value {
    let mut create = Create::new(provider, "m");
    create.set_modes(*permissions == Permissions::AlwaysAllow);
    json!(Call::new(None, &create))["args"].take()
}

#[test]
fn actions_send_only_what_is_set() {
    check(GetSummary::new(), "getSummary", json!({}));
    check(Archive::new(), "archive", json!({}));
    check(Unarchive::new(), "unarchive", json!({}));
    check(Delete::new(), "delete", json!({}));
    check(Interrupt::new(), "interrupt", json!({}));
    check(PendingInputs::new(), "pendingInputs", json!({}));
    check(RerunLastTurn::new(), "rerunLastTurn", json!({}));
    check(ResumeUsageLimitNow::new(), "resumeUsageLimitNow", json!({}));
    check(ContinueOnAlternate::new(), "continueUsageLimitOnAlternate", json!({}));
    check(List::new(false), "list", json!({ "includeArchived": false }));
    check(Steer::new("hi"), "steer", json!({ "text": "hi" }));
    check(StopTask::new("k"), "stopTask", json!({ "taskId": "k" }));
    check(SlashCommands::new(Provider::Pi), "slashCommands", json!({ "provider": "pi" }));
    check(
        ModelCatalog::new(CatalogMode::RefreshStale),
        "modelCatalog",
        json!({ "mode": "refresh-stale" }),
    );
    check(
        RecoverTurn::new("t", RecoveryAction::Nudge),
        "recoverTurn",
        json!({ "turnId": "t", "action": "nudge" }),
    );
    check(
        GetEventHistory::new(1_u64, 2_u64),
        "getEventHistory",
        json!({ "maxEvents": 1, "maxBytes": 2 }),
    );
    check(
        GetEventHistoryPage::new(0_u64, 2_u64),
        "getEventHistoryPage",
        json!({ "beforeOffset": 0, "maxBytes": 2 }),
    );
}

#[test]
fn queue_actions_name_their_message() {
    let of = |fields| with(json!({ "steerId": "x" }), fields);
    check(CancelSteer::new("x"), "cancelSteer", of(json!({})));
    check(CancelDispatchedSteer::new("x"), "cancelDispatchedSteer", of(json!({})));
    check(EditSteer::new("x", ""), "editSteer", of(json!({ "text": "" })));
    check(MoveSteer::new("x", 0_usize), "moveSteer", of(json!({ "toIndex": 0 })));
    check(
        DispatchSteer::new("x", DispatchMode::Inline),
        "dispatchSteer",
        of(json!({ "mode": "inline" })),
    );
    let run_next = ResolveUnprocessed::new("x", UnprocessedAction::RunNext);
    check(run_next, "resolveUnprocessedMessage", of(json!({ "action": "run_next" })));
    check(RestoreCancelledQueue::new("r"), "restoreCancelledQueue", json!({ "recoveryId": "r" }));
    let keep_queue = InterruptWithMode::new(StopMode::KeepQueue);
    check(keep_queue, "interruptWithQueueMode", json!({ "mode": "stop_only" }));
}

#[test]
fn a_message_carries_its_files_and_metadata() {
    let mut send = SendMessage::new("hi");
    send.attachments = vec![Attachment::new("a.PNG").kind(AttachmentType::infer("a.PNG", None))];
    send.metadata = json!({ "n": 1.5 });
    let files = json!([{ "path": "a.PNG", "type": "image" }]);
    check(send, "send", json!({ "text": "hi", "attachments": files, "metadata": { "n": 1.5 } }));
}

#[test]
fn an_update_can_clear_a_value() {
    let mut update = UpdateSession::new();
    update.reasoning_effort = Patch::Cleared;
    update.fast_mode = Some(false);
    update.mcp_servers = Some(McpServers::new());
    check(
        update,
        "updateSession",
        json!({ "reasoningEffort": null, "fastMode": false, "mcpServers": {} }),
    );
}

#[test]
fn decisions_go_out_in_the_runtimes_words() {
    for (decision, wire) in [
        (Decision::Accept, "accept"),
        (Decision::AcceptAlways, "accept_for_session"),
        (Decision::Reject, "decline"),
        (Decision::Cancel, "cancel"),
    ] {
        check(Approve::new("a", decision), "approve", json!({ "itemId": "a", "decision": wire }));
    }
    let response = Response::new(Decision::Accept).answer("q", vec!["x".to_owned()]).text("why");
    let args = json!({ "itemId": "a", "decision": "accept", "answers": { "q": ["x"] }, "responseText": "why" });
    check(RespondToInput::new("a", response), "respondToInput", args);
}

#[test]
fn permissions_are_spelt_for_each_provider() {
    let codex = json!({ "provider": "codex", "model": "m", "permissionMode": "default" });
    assert_eq!(create(Provider::Codex, &Permissions::Default), codex);
    let full = json!({
        "permissionMode": "full-auto",
        "codexApprovalPolicy": "never",
        "codexSandbox": "danger-full-access",
    });
    assert_eq!(create(Provider::Codex, &Permissions::AlwaysAllow), with(codex, full));
    let claude = create(Provider::Claude, &Permissions::AlwaysAllow);
    assert_eq!(claude["claudePermissionMode"], "bypassPermissions");
}

#[test]
fn events_are_subscribed_to_without_replay() {
    assert_eq!(
        json!(SubscribeEvents::default()),
        json!({ "category": "runtime", "replay": false })
    );
    assert_eq!(json!(StreamEvents::after(7)), json!({ "cursor": 7, "limit": 1000 }));
}

#[test]
fn secrets_reach_the_wire_but_not_debug() {
    let mut create = Create::new(Provider::Codex, "m");
    let remote = McpServer::sse("http://me:hunter2@localhost/mcp?key=hunter2");
    create.mcp_servers.insert("a".into(), remote.header("Authorization", "hunter2").into());
    create
        .mcp_servers
        .insert("b".into(), McpServer::stdio("b").arg("hunter2").env("K", "hunter2").into());
    let handshake = Initialize::new("app", 1, Some("hunter2"));
    let answer = RespondToInput::new("a", Response::new(Decision::Accept).answer("q", "hunter2"));
    let wire = json!([create, handshake, answer]);
    assert_eq!(wire.to_string().matches("hunter2").count(), 7);
    assert_eq!(wire[0]["mcpServers"]["a"]["type"], "sse");

    // The runtime echoes the configuration in its summaries.
    let summary: SessionSummary = serde_json::from_value(wire[0].clone()).unwrap();
    let call = Call::new(None, &create);
    let mut shown = format!("{call:?} {handshake:?} {answer:?} {summary:?} {}", json!(summary));
    let reply = json!({ "id": 1, "result": wire[0] }).to_string();
    Frame::decode(&reply, |frame| shown += &format!("{frame:?}")).unwrap();
    assert!(shown.contains("Authorization") && shown.contains("Reply"), "{shown}");
    assert!(!shown.contains("hunter2"), "{shown}");
}
