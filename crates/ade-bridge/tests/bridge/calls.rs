use ade_bridge::{MAX_CALL_BYTES, MAX_CALLS_IN_FLIGHT, MAX_SUBSCRIPTIONS};
use futures_util::{FutureExt, StreamExt, stream};

use super::*;

#[tokio::test]
async fn every_listed_method_has_a_handler() {
    let rig = Rig::new().await;
    let bridge = rig.bridge().allow_account_management(async |_| true).allow_forks(async |_| true);
    let view = View::of(&bridge.build());
    for (index, method) in methods().enumerate() {
        let key = index.to_string();
        say(&rig.thread(&key).await, "Hi").await;
        view.open(&key).await;
        let reply = view.reply(method, args_for(method, &key)).await;
        let expected = match method.trim_start_matches("thread.") {
            // Each has a test of its own.
            _ if is_account(method) || method == "providers.capabilities" => continue,
            // The rest of these name something that an idle thread does not have.
            "approve" | "respond" => "approval_not_found",
            "rows.older" | "queue.restore" => "invalid_option",
            "queue.list" => "ok",
            "recover" | "resolveUnprocessed" | "stopTask" => "rpc_error",
            name if name.starts_with("queue.") || name.starts_with("usageLimit.") => "rpc_error",
            _ => "ok",
        };
        assert_eq!(reply["error"]["code"].as_str().unwrap_or("ok"), expected, "{method}: {reply}");
    }
}

#[tokio::test]
async fn messages_have_the_typescript_shapes() {
    let rig = Rig::new().await;
    let mut view = View::of(&rig.bridge().build());
    let opened = view.open(" notes ").await;
    let mut fields: Vec<_> = opened.as_object().unwrap().keys().cloned().collect();
    fields.sort();
    let names = "cwd id instructionsCapability key mcpCapability model permissionCapability \
                 settingSourcesCapability title";
    assert_eq!((fields.join(" ").as_str(), &opened["key"]), (names, &json!("notes")));

    let id = view.subscribe("thread.subscribe", "notes").await;
    let sent = view.raw(r#"{"id":7,"method":"thread.send","args":["notes","half \ud83d"]}"#).await;
    assert_eq!(sent, json!({ "id": 7, "ok": true, "value": null }));
    let pushes = view.until(is_done).await;
    let stored = view.ok("thread.history", json!(["notes"])).await;
    let first =
        json!({ "kind": "thread", "subscriptionId": id, "key": "notes", "envelope": stored[0] });
    assert_eq!(pushes[0]["envelope"]["event"]["title"], "half \u{fffd}");
    assert_eq!(pushes[1], first);
    assert_eq!(stored[0]["event"]["text"], "half \u{fffd}");

    let export = view.ok("thread.export", json!(["notes"])).await;
    let lines = export.as_str().unwrap().lines().map(|line| serde_json::from_str(line).unwrap());
    assert_eq!(Value::Array(lines.collect()), stored);
    let page = view.ok("thread.historyPage", json!(["notes", { "limit": 1 }])).await;
    assert_eq!(view.ok("thread.history", json!(["notes", { "limit": 1 }])).await, page["events"]);
    let older = json!(["notes", { "beforeSequence": page["nextBeforeSequence"] }]);
    let older = view.ok("thread.historyPage", older).await;
    assert_eq!(older["events"].as_array().unwrap().len() + 1, stored.as_array().unwrap().len());

    let id = view.ok("client.subscribe", json!([])).await["subscriptionId"].take();
    view.ok("threads.archive", json!(["notes"])).await;
    let payload = json!({ "key": "notes", "change": "archived" });
    assert_eq!(
        view.until(|push| push["kind"] == "client").await.pop().unwrap(),
        json!({ "kind": "client", "subscriptionId": id, "event": "threadLifecycle", "payload": payload })
    );
    view.ok("providers.subscribe", json!([])).await;
    let statuses = view.until(|push| push["kind"] == "providers").await.pop().unwrap();
    assert_eq!(statuses["statuses"]["claude"]["provider"], "claude");

    let mut error = view.reply("thread.retry", json!(["other"])).await["error"].take();
    assert!(error["message"].take().as_str().unwrap().contains("threads.open"));
    let (name, code) = ("AdeError", "thread_not_found");
    assert_eq!(
        error,
        json!({ "__adeError": true, "name": name, "code": code, "kind": "other", "retryable": false, "unsent": false, "message": null })
    );
}

#[tokio::test]
async fn approvals_and_questions_are_answered() {
    let rig = Rig::new().await;
    let mut view = View::of(&rig.bridge().build());
    view.ok("threads.open", json!(["a", { "provider": "codex", "model": OTHER_MODEL }])).await;
    view.subscribe("thread.subscribe", "a").await;
    for (decision, wire) in
        [("accept", "accept"), ("reject", "decline"), ("accept_always", "accept")]
    {
        view.ok("thread.send", json!(["a", "{{escalate echo hi}}"])).await;
        view.until(|push| push["envelope"]["event"]["type"] == "approval_request").await;
        let id = view.ok("thread.pendingApprovals", json!(["a"])).await[0]["itemId"].take();
        assert_eq!(
            view.code("thread.approve", json!(["a", id, "decline"])).await,
            "invalid_option"
        );
        view.ok("thread.approve", json!(["a", id, decision, "Why"])).await;
        let sent = rig.last_call("approve").await;
        assert_eq!((&sent["decision"], &sent["responseText"]), (&json!(wire), &json!("Why")));
        view.until(is_done).await;
    }
    view.ok("thread.send", json!(["a", "{{question}}"])).await;
    view.until(|push| push["envelope"]["event"]["type"] == "approval_request").await;
    let asked = view.ok("thread.pendingApprovals", json!(["a"])).await[0].take();
    let answers = json!({ asked["questions"][0]["id"].as_str().unwrap(): "Blue" });
    view.ok("thread.respond", json!(["a", asked["itemId"], { "answers": answers }])).await;
    assert_eq!(rig.last_call("respondToInput").await["answers"], answers);
}

#[tokio::test]
async fn bad_calls_and_calls_past_a_limit_get_a_reply() {
    let rig = Rig::new().await;
    let view = View::of(&rig.bridge().build());
    let long = json!({ "id": 1, "method": "doctor", "args": ["x".repeat(MAX_CALL_BYTES)] });
    for (message, code, id) in [
        ("", json!("protocol_error"), json!(null)),
        ("[]", json!("protocol_error"), json!(null)),
        (&"[".repeat(100_000), json!("protocol_error"), json!(null)),
        (r#"{"id":"a","method":7}"#, json!("invalid_option"), json!("a")),
        (&long.to_string(), json!("invalid_option"), json!(1)),
        (r#"{"id":2,"method":"threads.list","args":{}}"#, json!(null), json!(2)),
    ] {
        let reply = view.raw(message).await;
        assert_eq!((&reply["error"]["code"], &reply["id"]), (&code, &id), "{message:.40}");
    }

    for _ in 0..MAX_SUBSCRIPTIONS {
        view.ok("client.subscribe", json!([])).await;
    }
    assert_eq!(view.code("client.subscribe", json!([])).await, "invalid_option");
    view.ok("client.unsubscribe", json!(["s1"])).await;
    view.ok("client.subscribe", json!([])).await;

    let bridge = rig.bridge().authorize(async |call| match call.method.as_str() {
        "doctor" => std::future::pending().await,
        _ => true,
    });
    let bridge = bridge.build();
    let busy = View::of(&bridge);
    for _ in 0..MAX_CALLS_IN_FLIGHT {
        assert_eq!(busy.peer.call(r#"{"method":"doctor"}"#).now_or_never(), None);
    }
    assert_eq!(busy.code("threads.list", json!([])).await, "rpc_error");
    View::of(&bridge).ok("threads.list", json!([])).await;
}

#[tokio::test]
async fn a_served_stream_answers_each_call_once_and_before_its_pushes() {
    let rig = Rig::new().await;
    let bridge = rig.bridge().build();
    let call = |id, method| json!({ "id": id, "method": method }).to_string();
    let count = MAX_CALLS_IN_FLIGHT * 3;
    let calls = stream::iter((0..count).map(move |id| call(id, "threads.list")));
    let replies: Vec<_> = bridge.serve("main", calls).collect().await;
    assert_eq!(replies.iter().filter(|reply| reply.contains(r#""ok":true"#)).count(), count);

    let calls = stream::iter([call(1, "providers.subscribe")]).chain(stream::pending());
    let mut served = bridge.serve("main", calls);
    // The call has begun, and its first push is ready by the time that the stream is read again.
    assert_eq!(served.next().now_or_never(), None);
    rig.ade.providers().changes().next().await.unwrap();
    assert!(served.next().await.unwrap().starts_with(r#"{"id":1,"ok":true"#));
    assert!(served.next().await.unwrap().starts_with(r#"{"kind":"providers""#));
    bridge.close();
    assert_eq!(served.next().await, None);
}
