use ade_protocol::config::Permissions;

use super::*;

const SMUGGLED: &str = "smuggled";

/// Every option that a view must not set, with a value that is easy to find again.
fn forbidden() -> Value {
    let servers = json!({ SMUGGLED: { "type": "stdio", "command": SMUGGLED } });
    let dir = std::env::temp_dir().join(SMUGGLED);
    json!({
        "permissions": { "allowedTools": [SMUGGLED], "fallback": "ask" },
        "permissionPolicy": { "allowedTools": [SMUGGLED], "fallback": "ask" },
        "permissionMode": SMUGGLED, "instructions": SMUGGLED, "settingSources": "all",
        "cwd": dir, "requestedCwd": dir, "attachmentRoots": [dir],
        "mcpServers": servers, "loadUserMcpServers": true, "refresh": { "mcpServers": servers },
        "account": SMUGGLED, "credential": SMUGGLED, "preset": SMUGGLED,
        "sessionId": SMUGGLED, "modelId": SMUGGLED, "metadata": { "from": SMUGGLED },
    })
}

#[tokio::test]
async fn no_argument_of_any_method_carries_a_forbidden_option_to_the_runtime() {
    let rig = Rig::new().await;
    let view = View::of(&rig.bridge().allow_account_management(async |_| true).build());
    view.open("plain").await;
    let mut plain = rig.last_call("create").await;
    let mut asked = forbidden();
    (asked["provider"], asked["model"]) = ("claude".into(), MODEL.into());
    view.ok("threads.open", json!(["a", asked])).await;
    let created = rig.last_call("create").await;
    // Each key has a folder of its own.
    plain["requestedCwd"] = created["requestedCwd"].clone();
    assert_eq!(created, plain);

    for (method, place) in methods().flat_map(|method| (0..4).map(move |place| (method, place))) {
        view.open("a").await;
        let mut args = args_for(method, "a").as_array().unwrap().clone();
        args.resize(4, Value::Null);
        let kept = args[place].as_object().cloned().unwrap_or_default();
        args[place] = forbidden();
        args[place].as_object_mut().unwrap().extend(kept);
        view.reply(method, args.into()).await;
        view.reply("thread.interrupt", json!(["a"])).await;
    }
    let calls = rig.mock.control().calls().await.unwrap();
    assert!(calls.iter().any(|call| call.action == "send"));
    for call in calls {
        assert!(!call.args.to_string().contains(SMUGGLED), "{}: {}", call.action, call.args);
    }
}

#[tokio::test]
async fn the_hosts_open_options_replace_the_views() {
    let rig = Rig::new().await;
    let bridge = rig.bridge().allow_model(async |_| false).open_options(async |opening| {
        let title = format!("{} for {}", opening.title.unwrap_or_default(), opening.peer);
        let created = OpenOptions::new().model(Provider::Codex, OTHER_MODEL).title(title);
        Ok(match (opening.key.as_str(), opening.summary) {
            ("a", None) => created.permissions(Permissions::AlwaysAllow).instructions("Be brief."),
            _ => OpenOptions::new(),
        })
    });
    let view = View::of(&bridge.build());
    let asked = json!({ "provider": "claude", "model": MODEL, "title": "Notes" });
    let opened = view.ok("threads.open", json!(["a", asked])).await;
    assert_eq!(opened["title"], "Notes for main");
    assert_eq!(opened["model"]["modelId"], OTHER_MODEL);
    assert_eq!(rig.last_call("create").await["instructions"]["text"], "Be brief.");
    assert_eq!(view.ok("threads.open", json!(["a"])).await["id"], opened["id"]);
    assert_eq!(view.code("threads.open", json!(["b", asked])).await, "invalid_option");
}

#[tokio::test]
async fn messages_keep_the_listed_options_and_only_well_formed_attachments() {
    let rig = Rig::new().await;
    let view = View::of(&rig.bridge().build());
    view.open("a").await;
    let thread = rig.thread("a").await;
    std::fs::write(thread.cwd().join("a.txt"), "a").unwrap();
    let file =
        json!({ "path": "a.txt", "name": "A", "bytes": "1", "type": "image-url", "url": "u" });
    let kept = json!([{ "path": "a.txt", "name": "A", "type": "file" }]);
    let all = json!({
        "displayText": "Shown", "reasoningEffort": "low", "attachments": [file, { "path": " " }, 7],
    });
    let none = Value::Null;
    let table = [
        ("thread.send", "send", all.clone(), json!(["Shown", "low", kept])),
        ("thread.send", "send", json!({ "displayText": 7 }), json!([none, none, none])),
        ("thread.editLast", "rerunLastTurn", all.clone(), json!(["Shown", none, kept])),
        ("thread.editLast", "rerunLastTurn", json!({ "attachments": [] }), json!([none, none, []])),
        (
            "thread.editLast",
            "rerunLastTurn",
            json!({ "attachments": [7] }),
            json!([none, none, none]),
        ),
        ("thread.steer", "steer", all, json!([none, none, kept])),
    ];
    for (method, action, options, expected) in table {
        view.ok(method, json!(["a", "Hi", options])).await;
        let sent = rig.last_call(action).await;
        let got = json!([sent["displayText"], sent["reasoningEffort"], sent["attachments"]]);
        assert_eq!(got, expected, "{method} {options}");
        if let Some(turn) = thread.current_turn().await.unwrap() {
            turn.finish().await.unwrap();
        }
    }

    let state = rig.ade.home().state_dir();
    std::fs::create_dir_all(&state).unwrap();
    std::fs::write(state.join("other.jsonl"), "{}").unwrap();
    for path in [state.join("other.jsonl"), "../state/other.jsonl".into()] {
        let args = json!(["a", "Read this", { "attachments": [{ "path": path }] }]);
        let refusal = view.reply("thread.send", args).await;
        assert!(refusal["error"]["message"].as_str().unwrap().contains("own state"), "{refusal}");
    }
}

#[tokio::test]
async fn updates_and_interrupts_keep_the_listed_options() {
    let rig = Rig::new().await;
    let view = View::of(&rig.bridge().build());
    view.open("a").await;
    view.ok("thread.send", json!(["a", "{{hold}}"])).await;
    let patch = json!({ "title": "T", "reasoningEffort": null, "fastMode": true });
    assert_eq!(view.code("thread.update", json!(["a", patch])).await, "turn_in_flight");
    let updated = view.ok("thread.update", json!(["a", patch, { "force": true }])).await;
    assert_eq!((&updated["title"], &updated["model"]["modelId"]), (&json!("T"), &json!(MODEL)));
    let mut sent = rig.last_call("updateSession").await;
    sent.as_object_mut().unwrap().retain(|name, _| patch.get(name).is_some());
    assert_eq!(sent, patch);

    for (options, mode) in [
        (json!({ "queue": "keep" }), "stop_only"),
        (json!({ "mode": "stop_and_background" }), "stop_and_background"),
        (json!({ "mode": "nonsense" }), "stop_and_clear"),
    ] {
        assert_eq!(view.ok("thread.interrupt", json!(["a", options])).await["mode"], mode);
    }
}
