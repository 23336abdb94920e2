//! Sharing `threads.json` with the TypeScript client, old and new.

use std::time::Duration;

use ade_protocol::config::{
    Budget, Fallback, Instructions, McpServer, PermissionPolicy, Permissions, Provider,
    SettingSources,
};
use ade_store::Record;
use serde_json::{Value, json};

use crate::{SAMPLE, Site, record, retitle};

fn sample_records() -> Vec<(String, Record)> {
    let shop = McpServer::http("http://127.0.0.1:4000/mcp").header("Authorization", "Bearer t");
    let stock = McpServer::stdio("stock-mcp").arg("--quiet").env("STOCK_KEY", "env-secret");
    let policy = PermissionPolicy::new(Fallback::Ask).deny_tool("Bash");
    let mut full = Record::new("s-orders", Provider::Claude, "sonnet");
    full.model_id = Some("anthropic/claude-sonnet-5".into());
    full.created_at = "2025-01-05T10:00:00.250Z".into();
    full.last_opened_at = "2025-01-06T11:30:00.000Z".into();
    full.title = Some("Late parcels".into());
    full.requested_mcp = Some(true);
    full.mcp_servers.insert("shop".into(), (&McpServer::from(shop)).into());
    full.mcp_servers.insert("stock".into(), (&McpServer::from(stock)).into());
    full.load_user_mcp_servers = Some(false);
    full.instructions = Some(Instructions::replace("Be kind.\n  Be brief."));
    full.cwd = Some("/srv/shop".into());
    full.attachment_roots = Some(vec!["/srv/photos".into()]);
    full.setting_sources = Some(SettingSources::Project);
    full.permissions = Some(policy.approval_timeout(Duration::from_secs(5)).into());
    full.budget = Some(Budget::tokens(9000).and_cost_usd(2.5));
    full.reasoning_effort = Some("high".into());
    let mut plain = record("s-plain");
    plain.created_at = "2025-02-01T00:00:00.000Z".into();
    plain.last_opened_at = plain.created_at.clone();
    plain.requested_mcp = Some(false);
    plain.permissions = Some(Permissions::Default);
    vec![("café orders".into(), full), ("plain".into(), plain)]
}

#[test]
fn we_write_what_the_typescript_client_would() {
    let site = Site::new();
    for (key, record) in sample_records() {
        site.open().insert(&key, None, record).unwrap();
    }
    assert_eq!(site.json(), serde_json::from_str::<Value>(SAMPLE).unwrap());
    let sorted_lines = |text: &str| {
        let mut lines: Vec<_> =
            text.lines().map(|it| it.trim_end_matches(',').to_owned()).collect();
        lines.sort();
        lines
    };
    assert_eq!(sorted_lines(&site.text()), sorted_lines(SAMPLE));
    assert!(site.text().ends_with("}\n"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = SAMPLE.replace("\r\n", "\n");
    for text in [
        clean.clone(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n\t"),
        clean.replace('é', r"\u00e9").replace('/', r"\/"),
        clean.replace(r#""version": 1"#, r#""version": 1.0"#),
        serde_json::from_str::<Value>(&clean).unwrap().to_string(),
    ] {
        let site = Site::with(&text);
        assert_eq!(site.open().records().unwrap(), sample_records(), "{text}");
        assert_eq!(site.text(), text, "reading rewrote the file");
        site.open().insert("z", None, record("z")).unwrap();
        assert_eq!(site.open().records().unwrap()[..2], sample_records(), "{text}");
        assert_eq!(site.json()["version"].as_f64(), Some(1.0));
    }
}

#[test]
fn a_write_leaves_other_records_byte_for_byte() {
    let site = Site::with(SAMPLE);
    site.open().insert("other", None, record("other")).unwrap();
    site.open().remove("other").unwrap();
    assert_eq!(site.text(), SAMPLE.replace("\r\n", "\n"));
}

#[test]
fn what_we_do_not_know_or_cannot_read_survives() {
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let kept = [
        r#""owner": {"n":123456789012345678901234567890}"#,
        r#""noSession": {"model":"m"}"#,
        r#""noObject": 1e999"#,
        r#""fastMode": true"#,
        r#""budget": {"maxTurns":3}"#,
        r#""pinnedTools": ["find"]"#,
        r#""odd": {"type":"ws"}"#,
        &format!(r#""deep": {deep}"#),
    ];
    let [owner, no_session, no_object, fast, budget, pinned, odd, deep] = kept;
    let site = Site::with(format!(
        r#"{{"version":1,{owner},"threads":{{{no_session},{no_object},"k":{{"sessionId":"s",{fast},
        {budget},{deep},"mcpServers":{{{odd},"a":{{"type":"sse","url":"old",{pinned}}}}}}}}}}}"#
    ));
    let store = site.open();
    let moved = McpServer::from(McpServer::http("new"));
    let changed = store.update("k", |it| drop(it.mcp_servers.insert("a".into(), (&moved).into())));
    let mut changed = changed.unwrap().unwrap();
    assert_eq!(changed.mcp_servers["a"].to_server(), moved);
    changed.session_id = "recreated".into();
    store.insert("k", Some("s"), changed).unwrap();
    assert_eq!(site.keys(), ["k"]);
    for member in kept {
        assert!(site.text().contains(member), "lost {member:.40}");
    }
}

#[test]
fn an_odd_member_reads_as_absent() {
    let bare = Site::with_record(json!({})).open().get("k").unwrap().unwrap();
    assert_eq!((bare.provider.as_str(), bare.model.as_str()), ("", ""));
    assert_eq!([&bare.created_at, &bare.last_opened_at], ["1970-01-01T00:00:00.000Z"; 2]);
    for members in [
        json!({ "key": "other", "provider": 1, "model": [], "createdAt": 5, "title": {} }),
        json!({ "requestedMcp": "yes", "cwd": "", "settingSources": "some" }),
        json!({ "instructions": { "mode": "append", "text": "" }, "attachmentRoots": ["/a", ""] }),
        json!({ "instructions": { "mode": "other", "text": "t" }, "attachmentRoots": ["/a", 1] }),
        json!({ "permissionPolicy": null, "permissionPreset": "all" }),
        json!({ "budget": null, "mcpServers": { "a": { "type": "http" }, "b": 1 } }),
        json!({ "mcpServers": [] }),
        json!({ "mcpServers": { "a": { "type": "stdio", "command": "c", "args": [1] } } }),
    ] {
        let read = Site::with_record(members.clone()).open().get("k").unwrap();
        assert_eq!(read.as_ref(), Some(&bare), "{members}");
    }
}

#[test]
fn an_unreadable_budget_is_marked_until_it_is_cleared() {
    for budget in [json!({}), json!(7), json!({ "maxTokens": -1 }), json!({ "maxTurns": 1 })] {
        let site = Site::with_record(json!({ "budget": budget }));
        let read = site.open().get("k").unwrap().unwrap();
        assert_eq!((read.budget, read.has_unreadable_budget), (None, true), "{budget}");
        site.open().update("k", |record| record.has_unreadable_budget = false).unwrap();
        assert!(!site.text().contains("budget"), "{budget}");
    }
}

#[test]
fn a_policy_that_cannot_be_read_allows_nothing() {
    for policy in [json!({ "fallback": "allow" }), json!({}), json!("deny")] {
        let site = Site::with_record(
            json!({ "permissionPolicy": policy, "permissionPreset": "always-allow" }),
        );
        let read = site.open().update("k", |record| record.model = "m".into()).unwrap().unwrap();
        assert_eq!(read.permissions, Some(PermissionPolicy::new(Fallback::Deny).into()));
        let kept: Value = serde_json::from_str(&site.text()).unwrap();
        assert_eq!(kept["threads"]["k"]["permissionPolicy"], policy);
    }
}

#[test]
fn a_preset_is_a_policy_that_allows_nothing_to_another_client() {
    for preset in [Permissions::ToolsOnly, Permissions::ReadOnly] {
        let site = Site::with_record(json!({ "permissionPreset": "always-allow" }));
        site.open().update("k", |record| record.permissions = Some(preset.clone())).unwrap();
        let stored = serde_json::from_str::<Value>(&site.text()).unwrap()["threads"]["k"].take();
        let policy = &stored["permissionPolicy"];
        assert!(stored["permissionPreset"].is_null() && policy["fallback"] == "deny");
        assert_eq!(Vec::from_iter(policy.as_object().unwrap().keys()), ["deniedTools", "fallback"]);
        // All that the TypeScript client would keep of it.
        let rewritten = Site::with_record(json!({ "permissionPolicy": policy }));
        assert_eq!(rewritten.open().get("k").unwrap().unwrap().permissions, Some(preset));
    }
}

#[test]
fn an_odd_policy_keeps_its_denials_and_overrides_a_preset_for_good() {
    let site = Site::with_record(json!({
        "permissionPreset": "always-allow",
        "permissionPolicy": {
            "fallback": "deny", "deniedTools": ["Bash", 1], "allowedTools": 2, "approvalTimeoutMs": 0.5,
        },
    }));
    let policy = PermissionPolicy::new(Fallback::Deny).deny_tool("Bash");
    let policy = policy.approval_timeout(Duration::from_millis(1));
    assert_eq!(site.open().get("k").unwrap().unwrap().permissions, Some(policy.into()));
    site.open().update("k", |record| record.permissions = None).unwrap();
    assert_eq!(site.open().get("k").unwrap().unwrap().permissions, None);
}

#[test]
fn only_a_lone_surrogate_reads_as_the_replacement_character() {
    let site = Site::with(
        r#"{"version":1,"threads":{
            "k":{"sessionId":"s","title":"ok \ud83d, \\ud83d, \ud83d\ude00"},
            "cut \ud83d":{"sessionId":"first"}, "cut \ud83e":{"sessionId":"second"}}}"#,
    );
    let store = site.open();
    let changed = store.update("k", |record| record.model = "m".into()).unwrap().unwrap();
    assert_eq!(changed.title.unwrap(), "ok \u{fffd}, \\ud83d, 😀");
    assert_eq!(retitle(&store, "cut \u{fffd}").session_id, "second");
    for spelling in [r#""ok \ud83d,"#, r#""cut \ud83d": {"#, r#""cut \ud83e": {"#] {
        assert!(site.text().contains(spelling), "JavaScript would no longer find {spelling}");
    }
}

#[test]
fn removing_a_key_uncovers_the_one_that_differs_in_a_lone_surrogate() {
    let site = Site::with(
        r#"{"version":1,"threads":{"\ud83d":{"sessionId":"a"},"\ud83e":{"sessionId":"b"}}}"#,
    );
    let store = site.open();
    store.remove("\u{fffd}").unwrap();
    for store in [store, site.open()] {
        assert_eq!(store.get("\u{fffd}").unwrap().unwrap().session_id, "a");
    }
}

#[test]
fn old_header_values_leave_the_file_when_it_is_opened() {
    let site = Site::with_record(json!({ "mcpServers": {
        "a": {
            "type": "http", "url": "u", "headerNames": ["X-Team"],
            "headers": { " Authorization ": "secret", "x-team": "secret", "": "secret" },
        },
        "b": { "type": "sse", "url": "u", "headers": {} },
    }}));
    let read = site.open().get("k").unwrap().unwrap();
    assert_eq!(read.mcp_servers["a"].header_names(), ["X-Team", "Authorization"]);
    let servers = json!({
        "a": { "type": "http", "url": "u", "headerNames": ["X-Team", "Authorization"] },
        "b": { "type": "sse", "url": "u" },
    });
    assert_eq!(site.json()["threads"]["k"]["mcpServers"], servers);
}

#[test]
fn of_a_repeated_name_the_last_counts() {
    let site = Site::with(
        r#"{"threads":{"gone":{"sessionId":"g"}},"version":1,"threads":{
            "k":{"sessionId":"old"}, "\ud83d":{"sessionId":"a"},
            "\u006b":{"sessionId":"new"}, "\ud83e":{"sessionId":"b"}}}"#,
    );
    let store = site.open();
    store.touch("\u{fffd}");
    for _ in 0..2 {
        assert_eq!(store.get("k").unwrap().unwrap().session_id, "new");
        assert_eq!(site.keys(), ["k", "\u{fffd}"]);
        assert_eq!(store.keys_by_session().unwrap().len(), 2);
        store.flush().unwrap();
    }
    let text = site.text();
    assert!(text.contains(r#""\ud83d": {"sessionId":"a"}"#) && !text.contains("old"), "{text}");
}

#[test]
fn a_record_of_any_length_reads_back_among_others() {
    let site = Site::new();
    let store = site.open();
    let titles = [1, 100_000, 16_000, 0].map(|len| Some("é".repeat(len)));
    for (key, title) in titles.iter().enumerate() {
        let mut new = record("s");
        new.title = title.clone();
        store.insert(&key.to_string(), None, new).unwrap();
    }
    for store in [store, site.open()] {
        for (key, title) in titles.iter().enumerate() {
            assert_eq!(&store.get(&key.to_string()).unwrap().unwrap().title, title);
        }
    }
}

#[test]
fn tool_filters_and_the_payer_have_the_typescript_clients_names() {
    let server = |filter: Value| {
        let mut server = filter;
        (server["type"], server["url"]) = ("http".into(), "http://127.0.0.1:1".into());
        server
    };
    let stored = json!({
        "provider": "codex", "instanceId": "team", "credentialId": "k1", "presetId": "p1",
        "mcpServers": {
            "kept": server(json!({"allowedTools": ["a"], "disallowedTools": ["b"]})),
            // Without its filter, either would show tools that were hidden.
            "odd": server(json!({"disallowedTools": "b"})),
            "none": server(json!({"allowedTools": []})),
        },
    });
    let record = Site::with_record(stored.clone()).open().records().unwrap().remove(0).1;
    let filtered = McpServer::http("http://127.0.0.1:1").allow_tool("a").deny_tool("b");
    let servers: Vec<_> = record.mcp_servers.values().map(|it| it.to_server()).collect();
    assert_eq!(servers, [filtered.into()]);
    assert_eq!(record.present_payer().unwrap().account.as_deref(), Some("team"));

    let copy = Site::new();
    copy.open().insert("k", None, record).unwrap();
    for member in ["/instanceId", "/credentialId", "/presetId", "/mcpServers/kept"] {
        assert_eq!(copy.json()["threads"]["k"].pointer(member), stored.pointer(member));
    }
    let moved = copy.open().update("k", |it| it.provider = Provider::Claude).unwrap().unwrap();
    assert_eq!(moved.present_payer(), None);
}
