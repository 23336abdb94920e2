//! Which tools are accepted, and how they are described.

use std::convert::Infallible;

use ade_tools::{Error, Tool, check_tools};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{NoArgs, echo_named, serving};

fn taking<A: DeserializeOwned + JsonSchema>() -> Tool {
    Tool::new("tool", "", |_: A, _| async { Ok::<_, Infallible>(()) })
}

#[test]
fn names_are_those_that_every_provider_takes() {
    check_tools(&["find_order", "Find-2", &"x".repeat(53)].map(echo_named)).unwrap();
    for name in ["", "find order", "a.b", "a:b", "é", &"x".repeat(54)] {
        let error = check_tools(&[echo_named(name)]).unwrap_err();
        assert!(matches!(error, Error::InvalidName { .. }), "{name}");
    }
    for twin in ["find", "FIND"] {
        let error = check_tools(&["find", "other", twin].map(echo_named)).unwrap_err();
        assert!(matches!(&error, Error::RepeatedName { name, .. } if name == twin), "{error}");
    }
}

#[tokio::test]
async fn schemas_are_plain() {
    #[derive(Deserialize, JsonSchema)]
    struct Nested {
        #[serde(rename = "inner")]
        _inner: NoArgs,
    }
    let (_server, client) = serving(vec![taking::<NoArgs>(), taking::<Nested>()]).await;
    let tools = &client.request("tools/list", json!({})).await["result"]["tools"];
    assert_eq!(tools[0]["inputSchema"], json!({ "type": "object", "properties": {} }));
    assert_eq!(tools[1]["inputSchema"]["properties"], json!({ "inner": { "type": "object" } }));
}
