//! What is left of a type's meaning once its schema is rewritten.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::convert::Infallible;

use ade_tools::{Error, Tool, check_tools};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::serving;

fn echoing<A: DeserializeOwned + Serialize + JsonSchema + Send + 'static>() -> Tool {
    Tool::new("tool", "", |argument: A, _| async { Ok::<_, Infallible>(argument) })
}

/// The schema, which has to allow just those calls that the tool takes.
async fn offered(tool: Tool, good: &[Value], bad: &[Value]) -> Value {
    check_tools(std::slice::from_ref(&tool)).unwrap();
    let (_server, client) = serving(vec![tool]).await;
    let schema =
        client.request("tools/list", json!({})).await["result"]["tools"][0]["inputSchema"].take();
    let validator = jsonschema::validator_for(&schema).unwrap();
    for call in good.iter().chain(bad) {
        let verdicts = [validator.is_valid(call), client.call("tool", call.clone()).await.is_ok()];
        assert_eq!(verdicts, [good.contains(call); 2], "{call} in {schema}");
    }
    schema
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Action {
    /// Pays it back.
    Refund {
        amount: u32,
        note: Option<String>,
    },
    Swap {
        amount: String,
    },
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Target {
    Id(u8),
    Name(String),
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Never {}

#[tokio::test]
async fn flattened_enums_become_fields_and_words() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Both {
        #[serde(flatten)]
        action: Action,
        #[serde(flatten)]
        target: Option<Target>,
        then: Option<Box<Both>>,
        never: Option<Never>,
    }
    let swap = json!({ "kind": "Swap", "amount": "all" });
    let good = [json!({ "kind": "Refund", "amount": 1, "Id": 2, "then": swap }), swap];
    let bad = [
        json!({ "kind": "Burn", "amount": 1 }),
        json!({ "kind": "Swap" }),
        json!({ "kind": "Swap", "amount": "all", "then": { "kind": "Swap", "amount": true } }),
    ];
    let schema = offered(echoing::<Both>(), &good, &bad).await;
    assert_eq!(schema["properties"]["Name"], json!({ "type": "string" }));
    assert!(["allOf", "anyOf", "oneOf"].iter().all(|keyword| schema.get(keyword).is_none()));
    let words = schema["description"].as_str().unwrap();
    assert!(
        words.contains("- amount, kind = \"Refund\", note (optional): Pays it back."),
        "{words}"
    );
}

#[tokio::test]
async fn a_recursive_variant_keeps_its_tag() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Tree {
        below: Vec<Tree>,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Shape {
        Small(Tree),
        Large(Tree),
        Empty,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Drawing {
        #[serde(flatten)]
        shape: Shape,
    }
    let good = ["Small", "Large"].map(|kind| json!({ "kind": kind, "below": [{ "below": [] }] }));
    offered(echoing::<Drawing>(), &good, &[json!({ "kind": "Other" })]).await;
}

#[tokio::test]
async fn a_wrapped_type_still_refers_to_itself() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    enum Sum {
        One(i8),
        Of(Vec<Sum>),
    }
    let of = |part| json!({ "value": { "Of": [{ "Of": [part] }] } });
    let bad = [of(json!({ "value": { "One": 1 } })), json!({ "One": 1 }), json!({})];
    offered(echoing::<Sum>(), &[of(json!({ "One": 1 }))], &bad).await;
}

#[tokio::test]
async fn tuples_and_maps_keep_the_types_of_their_parts() {
    let (good, bad) =
        (json!({ "value": { "7": ["a", true] } }), json!({ "value": { "7": ["a", 1] } }));
    let schema = offered(echoing::<BTreeMap<u8, (String, bool)>>(), &[good], &[bad]).await;
    let map = &schema["properties"]["value"];
    assert_eq!(map["description"], r"Its keys match ^\d+$");
    let order = "A list of, in this order: string, boolean.";
    assert_eq!(map["additionalProperties"]["description"], order);
}

#[tokio::test]
async fn an_argument_beside_its_wrapper_is_not_taken_for_none() {
    let (_server, client) = serving(vec![echoing::<Option<Target>>()]).await;
    assert_eq!(client.call("tool", json!({})).await.unwrap(), "null");
    let refusal = client.call("tool", json!({ "Id": 7 })).await.unwrap_err();
    assert_eq!(refusal, "invalid arguments: unknown field `Id`, expected `value`");
}

#[test]
fn what_cannot_be_offered_is_refused_by_name() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Stuck {
        never: Never,
    }
    #[derive(Serialize, Deserialize)]
    struct Written<const CASE: usize>;
    impl<const CASE: usize> JsonSchema for Written<CASE> {
        fn schema_name() -> Cow<'static, str> {
            "Written".into()
        }
        fn json_schema(_: &mut SchemaGenerator) -> Schema {
            [json_schema!({ "$ref": "other.json" }), json_schema!({ "type": "int" })][CASE].clone()
        }
    }
    let cases = [
        (echoing::<Never>(), "no value"),
        (echoing::<Stuck>(), "no value"),
        (echoing::<Vec<Written<0>>>(), "other.json"),
        (echoing::<Written<1>>(), "\"int\""),
    ];
    for (tool, why) in cases {
        let error = check_tools(&[tool]).unwrap_err();
        let is_named = matches!(&error, Error::UnfitArguments { name, .. } if name == "tool");
        assert!(is_named && error.to_string().contains(why), "{error}");
    }
}
