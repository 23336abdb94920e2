//! The bridge on a real client and the mock runtime. The tables walk the allowlist itself.
#![allow(clippy::panic, clippy::unwrap_used)]

mod accounts;
#[path = "../../src/methods.rs"]
mod allowlist;
mod calls;
mod clean_up;
mod forks;
mod gates;
mod options;
mod pushes;
mod uploads;

use std::time::Duration;

use ade_bridge::{Bridge, BridgeBuilder, Peer, Pushes};
use ade_client::{Ade, OpenOptions, Thread};
use ade_mock::{Mock, Script};
use ade_protocol::config::Provider;
use serde_json::{Value, json};

use crate::allowlist::METHODS;

const MODEL: &str = "anthropic/claude-sonnet-5";
const OTHER_MODEL: &str = "openai/gpt-5.5";
/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

fn methods() -> impl Iterator<Item = &'static str> {
    METHODS.iter().flat_map(|(_, names)| names.iter().copied())
}

// These three go by the name alone, so that a method listed under the wrong scope fails a table.
fn is_keyed(method: &str) -> bool {
    method.starts_with("thread") && !["threads.list", "thread.unsubscribe"].contains(&method)
}

fn needs_open(method: &str) -> bool {
    is_keyed(method) && method.starts_with("thread.") && method != "thread.export"
}

fn is_account(method: &str) -> bool {
    let groups = ["accounts.", "credentials.", "presets.", "thread.switchAccount"];
    groups.iter().any(|group| method.starts_with(group))
}

/// Well-formed arguments for any method.
fn args_for(method: &str, key: &str) -> Value {
    match method.trim_start_matches("thread.") {
        "send" | "steer" | "editLast" => json!([key, "Hi"]),
        "approve" => json!([key, "item", "accept"]),
        "respond" => json!([key, "item", {}]),
        "update" => json!([key, { "title": "New" }]),
        "setModel" => json!([key, OTHER_MODEL]),
        "upload" => json!([key, "id", 0, ""]),
        "queue.edit" => json!([key, "id", "text"]),
        "queue.move" => json!([key, "id", 0]),
        "recover" => json!([key, { "turnId": "turn" }]),
        "resolveUnprocessed" => json!([key, { "steerId": "id", "action": "dismiss" }]),
        _ if is_keyed(method) => json!([key, "id"]),
        _ => json!(["id"]),
    }
}

struct Rig {
    mock: Mock,
    ade: Ade,
}

impl Rig {
    async fn new() -> Self {
        let mock = Mock::start(Script::new()).await.unwrap();
        let ade = Self::client(&mock).await;
        Self { mock, ade }
    }

    async fn client(mock: &Mock) -> Ade {
        Ade::builder(mock.home()).attach(mock.endpoint()).start().await.unwrap()
    }

    fn bridge(&self) -> BridgeBuilder {
        Bridge::builder(self.ade.clone())
    }

    async fn thread(&self, key: &str) -> Thread {
        let options = OpenOptions::new().model(Provider::Claude, MODEL);
        self.ade.threads().open(key, options).await.unwrap()
    }

    /// How many calls have reached the runtime.
    async fn traffic(&self) -> usize {
        self.mock.control().calls().await.unwrap().len()
    }

    async fn last_call(&self, action: &str) -> Value {
        self.mock.control().calls_of(action).await.unwrap().pop().unwrap()
    }
}

async fn say(thread: &Thread, text: &str) {
    thread.send(text).await.unwrap().finish().await.unwrap();
}

struct View {
    peer: Peer,
    pushes: Pushes,
}

impl View {
    fn of(bridge: &Bridge) -> Self {
        let (peer, pushes) = bridge.connect("main");
        Self { peer, pushes }
    }

    async fn raw(&self, message: &str) -> Value {
        let reply = tokio::time::timeout(PATIENCE, self.peer.call(message)).await.unwrap();
        serde_json::from_str(&reply).unwrap()
    }

    async fn reply(&self, method: &str, args: Value) -> Value {
        self.raw(&json!({ "method": method, "args": args }).to_string()).await
    }

    /// The error's code, or `ok`.
    async fn code(&self, method: &str, args: Value) -> String {
        self.reply(method, args).await["error"]["code"].as_str().unwrap_or("ok").to_owned()
    }

    async fn ok(&self, method: &str, args: Value) -> Value {
        let mut reply = self.reply(method, args).await;
        assert_eq!(reply["ok"], true, "{method}: {reply}");
        reply["value"].take()
    }

    async fn open(&self, key: &str) -> Value {
        self.ok("threads.open", json!([key, { "provider": "claude", "model": MODEL }])).await
    }

    async fn subscribe(&self, method: &str, key: &str) -> Value {
        self.ok(method, json!([key])).await["subscriptionId"].take()
    }

    /// The pushes up to and including the first that is `last`.
    async fn until(&mut self, last: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut seen = Vec::new();
        while !seen.last().is_some_and(&last) {
            let Ok(Some(push)) = tokio::time::timeout(PATIENCE, self.pushes.next()).await else {
                panic!("the push never came; these did: {seen:#?}");
            };
            seen.push(serde_json::from_str(&push).unwrap());
        }
        seen
    }
}

fn is_done(push: &Value) -> bool {
    push["envelope"]["event"]["type"] == "done"
}
