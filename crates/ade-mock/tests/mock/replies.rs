//! Scripted replies, tool calls, approvals and failures.

use ade_mock::{Reply, Script};
use axum::http::HeaderMap;
use axum::{Json, Router, routing};
use serde_json::{Value, json};

use crate::raw::{outline, start, text_of};

#[tokio::test]
async fn the_first_fitting_rule_wins_then_the_cue_then_the_echo() {
    let script =
        Script::new().once("order", Reply::text("first")).on("order", Reply::text("later"));
    let (_mock, mut raw) = start(script, "codex").await;
    assert_eq!(raw.ask("my order").await, "first");
    assert_eq!(raw.ask("my order {{say cue}}").await, "later");
    assert_eq!(raw.ask("{{count 3 0}}").await, "1 2 3 ");
    assert_eq!(raw.ask("hi").await, "You said: hi");
}

#[tokio::test]
async fn a_failure_keeps_the_text_before_it() {
    let (_mock, mut raw) =
        start(Script::new().on("", Reply::text("It shi").fail("Overloaded.")), "opencode").await;
    raw.send("hi").await;
    assert_eq!(outline(&raw.until("done").await), "user_message started text error failed done");
}

#[tokio::test]
async fn an_approval_blocks_the_turn_until_it_is_answered() {
    let reply = Reply::new().approval("rm -r build").if_refused(Reply::text("Kept.")).say("Gone.");
    for provider in ["codex", "claude", "opencode"] {
        let (_mock, mut raw) = start(Script::new().on("", reply.clone()), provider).await;
        for (decision, text) in [("accept", "Gone."), ("decline", "Kept.")] {
            raw.send("clean up").await;
            let item = raw.next("approval_request").await["itemId"].take();
            assert_eq!(raw.act("pendingInputs", json!({})).await["requests"][0]["itemId"], item);
            assert!(raw.refusal("send", json!({"text": "hi"})).await.contains("pending request"));
            raw.act("approve", json!({"itemId": item, "decision": decision})).await;
            assert_eq!(text_of(&raw.until("done").await), text, "{provider}");
        }
    }
}

#[tokio::test]
async fn a_question_gets_its_answer() {
    let (_mock, mut raw) = start(Script::new(), "claude").await;
    raw.send("{{question}}").await;
    let item = raw.next("approval_request").await["itemId"].take();
    raw.act(
        "respondToInput",
        json!({"itemId": item, "decision": "accept", "answers": {"answer": "Red"}}),
    )
    .await;
    assert_eq!(text_of(&raw.until("done").await), "Tool said: Red");
}

/// Its one tool repeats its arguments and the caller's token.
async fn mcp_server(headers: HeaderMap, Json(request): Json<Value>) -> Json<Value> {
    let text = format!(
        "{} {}",
        request["params"]["arguments"],
        headers["authorization"].to_str().unwrap()
    );
    Json(
        json!({"jsonrpc": "2.0", "id": request["id"], "result": {"content": [{"type": "text", "text": text}]}}),
    )
}

#[tokio::test]
async fn a_tool_is_really_called_if_the_provider_permits_it() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/mcp", routing::post(mcp_server))).into_future(),
    );
    let servers =
        json!({"shop": {"type": "http", "url": url, "headers": {"Authorization": "Bearer t"}}});
    let script = Script::new().on("", Reply::new().tool("find", json!({"id": 7})).say_output());
    let called = r#"Tool said: {"id":7} Bearer t"#;
    let (_mock, mut raw) = start(script, "claude").await;

    raw.create("claude", json!({"mcpServers": servers})).await;
    assert!(raw.ask("go").await.contains("has not been granted"));

    let policy = json!({"fallback": "deny", "autoApproveMcpServers": ["shop"]});
    raw.create("claude", json!({"mcpServers": servers, "permissionPolicy": policy})).await;
    assert_eq!(raw.ask("go").await, called);

    raw.create("opencode", json!({"mcpServers": servers})).await;
    assert_eq!(raw.ask("go").await, called);

    raw.create("codex", json!({"mcpServers": servers})).await;
    raw.send("go").await;
    assert_eq!(raw.next("approval_request").await["itemId"], "mcp-elicitation:shop:0");
    raw.act("approve", json!({"itemId": "mcp-elicitation:shop:0", "decision": "accept"})).await;
    assert_eq!(text_of(&raw.until("done").await), called);
}

#[tokio::test]
async fn codex_totals_add_up_across_turns() {
    let (_mock, mut raw) =
        start(Script::new().on("big", Reply::new().usage(150, 0, 5)), "codex").await;
    for (message, total) in [("hi", 100), ("big", 250)] {
        raw.send(message).await;
        assert_eq!(raw.next("codex_token_usage").await["usage"]["total"]["inputTokens"], total);
    }
}
