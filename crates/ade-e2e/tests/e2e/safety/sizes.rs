//! No view can bloat the store.

use ade_e2e::{Lab, Scenario};
use ade_sdk::bridge::Bridge;
use ade_sdk::{ErrorCode, MAX_NAME_BYTES, MAX_TITLE_BYTES, Update};
use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{EVERY_RUNTIME, say};
use crate::threads::support::{refused, store_file};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(EVERY_RUNTIME, long_strings_are_refused).shares_runtime()]
}

async fn long_strings_are_refused(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let bridge = Bridge::builder(ade.clone()).build();
    let (peer, _pushes) = bridge.connect("view");
    let call = async |method: &str, args: Value| -> Result<Value> {
        let reply = peer.call(&json!({"method": method, "args": args}).to_string()).await;
        assert!(reply.len() < 10_000, "{method} answers with {} bytes", reply.len());
        Ok(serde_json::from_str(&reply)?)
    };
    let huge = "x".repeat(4_000_000);
    call("threads.open", json!(["a"])).await?;
    let mut tries = vec![
        ("thread.update", json!(["a", {"title": huge}])),
        ("thread.update", json!(["a", {"reasoningEffort": huge}])),
        ("thread.setModel", json!(["a", huge])),
        ("thread.send", json!(["a", "Hi", {"reasoningEffort": huge}])),
    ];
    for (n, member) in ["title"; 17].into_iter().chain(["model", "provider"]).enumerate() {
        let mut options = json!({"provider": lab.provider(), "model": lab.model_id()});
        options[member] = json!(huge);
        tries.push(("threads.open", json!([n.to_string(), options])));
    }
    for (method, args) in tries {
        assert_eq!(call(method, args).await?["error"]["code"], "invalid_option", "{method}");
    }
    assert_eq!(call("threads.list", json!([])).await?["value"].as_array().unwrap().len(), 1);
    assert!(store_file(&lab).metadata()?.len() < 10_000);

    let longest = "é".repeat(MAX_TITLE_BYTES / 2);
    thread.update(Update::new().title(&*longest)).await?;
    assert_eq!(thread.title().as_ref(), Some(&longest));
    let longer = thread.update(Update::new().title(&*(longest + "x"))).await;
    refused(longer, ErrorCode::InvalidOption, "1024");
    refused(
        thread.set_model("m".repeat(MAX_NAME_BYTES + 1)).await,
        ErrorCode::InvalidOption,
        "256",
    );
    assert_eq!(say(&thread, "{{say Still here}}").await?, "Still here");
    Ok(ade.dispose().await?)
}
