//! Who gets which tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ade_tools::{Error, ToolServer};
use serde_json::json;

use crate::client::Client;
use crate::{echo_named, serving};

#[tokio::test]
async fn a_token_opens_only_its_own_threads_tools() {
    let (server, main) = serving(vec![echo_named("first")]).await;
    server.serve("other", "other-token", vec![echo_named("second")], |_| false);
    let other = Client::new(server.port(), "other-token");
    assert_eq!([main.names().await, other.names().await], [["first"], ["second"]]);
    assert_eq!(other.call("second", json!({ "text": "hi" })).await.unwrap(), "other: hi");
    assert!(other.call("first", json!({ "text": "hi" })).await.is_err());
}

#[tokio::test]
async fn a_request_without_the_token_is_refused() {
    let (server, mut client) = serving(vec![]).await;
    server.serve("careless", "", vec![], |_| false);
    for token in ["", "main-toke", "main-tokens", "MAIN-TOKEN"] {
        assert_eq!(Client::new(server.port(), token).status().await, 401, "{token}");
    }
    for (headers, status) in [
        ("Host: localhost\r\n", 401),
        ("Host: localhost\r\nAuthorization: main-token\r\n", 401),
        ("Host: localhost\r\nauthorization: bearer main-token\r\n", 200),
        (
            "Host: localhost\r\nAuthorization: Bearer main-token\r\nOrigin: http://localhost\r\n",
            403,
        ),
    ] {
        client.headers = headers.to_owned();
        assert_eq!(client.status().await, status, "{headers}");
    }
}

#[tokio::test]
async fn serving_again_replaces_tools_and_token_and_removing_ends_both() {
    let (server, old) = serving(vec![echo_named("old")]).await;
    server.serve("main", "new-token", vec![echo_named("new")], |_| false);
    let new = Client::new(server.port(), "new-token");
    assert_eq!(old.status().await, 401);
    assert_eq!(new.names().await, ["new"]);
    server.remove("main");
    assert_eq!(new.status().await, 401);
}

#[tokio::test]
async fn a_denied_tool_is_neither_listed_nor_run() {
    let (server, client) = serving(vec![]).await;
    let is_strict = Arc::new(AtomicBool::new(true));
    let policy = is_strict.clone();
    let denied = move |name: &str| name == "risky" && policy.load(Ordering::SeqCst);
    server.serve("main", "main-token", vec![echo_named("safe"), echo_named("risky")], denied);
    assert_eq!(client.names().await, ["safe"]);
    assert!(client.call("risky", json!({ "text": "" })).await.unwrap_err().contains("no tool"));
    is_strict.store(false, Ordering::SeqCst);
    assert_eq!(client.names().await, ["safe", "risky"]);
}

#[tokio::test]
async fn a_port_is_taken_until_its_server_is_dropped() {
    let (server, client) = serving(vec![]).await;
    let port = server.port();
    let taken = ToolServer::bind(port).await.unwrap_err();
    assert!(matches!(taken, Error::PortTaken { .. }));
    assert!(taken.to_string().contains(&port.to_string()));
    assert_eq!(client.status().await, 200);

    drop(server);
    let restarted = ToolServer::bind(port).await.unwrap();
    restarted.serve("main", "main-token", vec![echo_named("echo")], |_| false);
    assert_eq!(client.call("echo", json!({ "text": "back" })).await.unwrap(), "main: back");
}
