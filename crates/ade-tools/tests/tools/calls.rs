//! From the handshake to a result.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::Ready;
use std::sync::Arc;

use ade_tools::Tool;
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::sync::Barrier;

use crate::client::{frame, soon};
use crate::{NoArgs, Words, echo_named, serving};

#[tokio::test]
async fn a_provider_can_shake_hands_list_and_call() {
    let (server, client) = serving(vec![echo_named("echo")]).await;
    assert_eq!(server.url(), format!("http://127.0.0.1:{}/mcp", server.port()));
    let declined = client.request("server/discover", json!({})).await;
    assert_eq!((&declined["id"], &declined["error"]["code"]), (&json!(1), &json!(-32601)));
    for version in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let info = json!({ "name": "test", "version": "1" });
        let hello = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": info });
        let result = &client.request("initialize", hello).await["result"];
        assert_eq!(result["protocolVersion"], version);
        assert!(result["capabilities"]["tools"].is_object());
    }
    let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    assert_eq!(client.exchange(initialized).await.0, 202);

    let text = json!({ "type": "string", "description": "What to say." });
    let schema = json!({ "type": "object", "properties": { "text": text }, "required": ["text"] });
    let tool = json!({ "name": "echo", "description": "Says it back", "inputSchema": schema });
    assert_eq!(client.request("tools/list", json!({})).await["result"]["tools"], json!([tool]));
    let said = client.call("echo", json!({ "text": "\"a\"\n😀" })).await;
    assert_eq!(said.unwrap(), "main: \"a\"\n😀");
}

#[tokio::test]
async fn a_result_that_is_no_string_goes_as_json() {
    #[derive(serde::Serialize)]
    struct Order {
        status: &'static str,
        id: u32,
    }
    let find = |_: NoArgs, _| async { Ok::<_, String>(Order { status: "sent", id: 7 }) };
    let (_server, client) = serving(vec![Tool::new("find", "", find)]).await;
    let reply = client.request("tools/call", json!({ "name": "find" })).await;
    assert_eq!(reply["result"]["content"][0]["text"], r#"{"status":"sent","id":7}"#);
}

#[tokio::test]
async fn every_failure_reaches_the_model_as_a_tool_error() {
    type Never = Result<(), Infallible>;
    async fn panics(words: Words, _: ade_tools::ToolContext) -> Never {
        panic!("at {}", words.text)
    }
    let (_server, client) = serving(vec![
        echo_named("echo"),
        Tool::new("fails", "", |_: NoArgs, _| async { Err::<(), _>("no such order") }),
        Tool::new("panics", "", panics),
        Tool::new("early", "", |_: NoArgs, _| -> Ready<Never> { panic!("before the future") }),
        Tool::new("odd", "", |_: NoArgs, _| async { Ok::<_, String>(BTreeMap::from([((), 1)])) }),
    ])
    .await;
    for (name, arguments, expected) in [
        ("fails", json!({}), "no such order"),
        ("panics", json!({ "text": "noon" }), "the tool panicked: at noon"),
        ("early", json!({}), "the tool panicked: before the future"),
        ("odd", json!({}), "the tool ran, but its result is not JSON"),
        ("echo", json!({}), "invalid arguments: missing field `text`"),
        ("echo", json!({ "text": 1 }), "invalid arguments: text: invalid type"),
        ("absent", json!({}), "this thread has no tool named \"absent\""),
    ] {
        let error = client.call(name, arguments).await.unwrap_err();
        assert!(error.starts_with(expected), "{name}: {error}");
    }
    assert_eq!(client.call("echo", json!({ "text": "alive" })).await.unwrap(), "main: alive");
}

#[tokio::test]
async fn half_a_surrogate_pair_does_not_fail_the_call() {
    let (_server, client) = serving(vec![echo_named("echo")]).await;
    let call = frame("tools/call", json!({ "name": "echo", "arguments": { "text": "ok HALF" } }));
    let (_, body) = client.exchange(&call.replace("HALF", r"\ud83d")).await;
    assert!(body.contains("main: ok \u{fffd}"), "{body}");
}

#[tokio::test]
async fn bad_requests_are_refused_and_large_ones_served() {
    let (_server, mut client) = serving(vec![echo_named("echo")]).await;
    for body in ["", "{", "[]", &"[".repeat(100_000)] {
        assert!((400..500).contains(&client.exchange(body).await.0), "{body:.9}");
    }
    let (status, reason) = client.exchange(&" ".repeat((16 << 20) + 1)).await;
    assert!(status == 413 && reason.contains("16 MiB"), "{reason}");
    let large = "x".repeat(5 << 20);
    assert!(client.call("echo", json!({ "text": large })).await.unwrap().ends_with(&large));
    client.verb = "PUT";
    assert_eq!(client.exchange("").await.0, 405);
}

#[tokio::test]
async fn a_listener_hears_of_a_new_list_and_of_no_other() {
    let (server, mut client) = serving(vec![echo_named("echo")]).await;
    client.verb = "GET";
    let mut stream = client.send("").await;
    // The response has begun, so the server listens.
    soon(stream.read_u8()).await.unwrap();
    assert!(!server.serve("main", "main-token", vec![echo_named("echo")], |_| false));
    assert!(server.serve("main", "main-token", vec![echo_named("other")], |_| false));
    server.remove("main");
    let mut heard = String::new();
    soon(stream.read_to_string(&mut heard)).await.unwrap();
    assert_eq!(heard.matches("notifications/tools/list_changed").count(), 1, "{heard}");
    assert_eq!(client.exchange("").await.0, 401);
}

#[tokio::test]
async fn calls_run_side_by_side_on_the_hosts_runtime() {
    let (all_in, host) = (Arc::new(Barrier::new(20)), std::thread::current().id());
    let meet = move |words: Words, _| {
        let all_in = all_in.clone();
        async move {
            all_in.wait().await;
            assert_eq!(std::thread::current().id(), host);
            Ok::<_, Infallible>(words.text)
        }
    };
    let (_server, client) = serving(vec![Tool::new("meet", "", meet)]).await;
    let calls = (0..20).map(|n| client.call("meet", json!({ "text": n.to_string() })));
    assert_eq!(join_all(calls).await, (0..20).map(|n| Ok(n.to_string())).collect::<Vec<_>>());
}
