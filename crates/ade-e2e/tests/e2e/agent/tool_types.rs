//! Ordinary Rust types as a tool's arguments, and images as its result.
#![expect(dead_code, reason = "the arguments are compared by their `Debug` form")]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::future::ready;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{Provider, Tool, ToolOutput, ToolUse};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::support::say;
use crate::threads::PNG;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::ALL, any_type_goes_in_and_images_come_out).shares_runtime()]
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Loose {
    /// Whatever the caller likes.
    data: Value,
    list: Vec<Value>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Action {
    Refund { cents: u32 },
    Cancel,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Flat {
    id: u8,
    #[serde(flatten)]
    action: Action,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Key {
    Number(u8),
    Name(String),
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Colour {
    Red,
    Mixed(u8, u8),
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Nested {
    key: Key,
    colour: Option<Colour>,
    pair: (bool, f32),
    counts: BTreeMap<u8, bool>,
    flat: Flat,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Open {
    id: u8,
    #[serde(flatten)]
    rest: BTreeMap<String, bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Renamed {
    #[serde(rename = "@type")]
    kind: String,
}

struct Case {
    tool: Tool,
    call: Value,
    /// The `Debug` form of the value that has to arrive.
    arrives: String,
    /// What the model has to be told.
    shown: &'static str,
}

fn case<A>(name: &str, shown: &'static str, call: Value, arrives: A) -> Case
where
    A: DeserializeOwned + JsonSchema + Debug,
{
    let tell = |got: A, _| ready(Ok::<_, Infallible>(format!("<{got:?}>").replace('"', "'")));
    let arrives = format!("<{arrives:?}>").replace('"', "'");
    Case { tool: Tool::new(name, "Takes a type", tell), call, arrives, shown }
}

fn cases() -> Vec<Case> {
    let loose = Loose { data: json!({"a": [1]}), list: vec![json!(null), json!(2)] };
    let refund = json!({"id": 7, "kind": "Refund", "cents": 5});
    let flat = || Flat { id: 7, action: Action::Refund { cents: 5 } };
    let (key, colour) = (Key::Name("k".into()), Some(Colour::Mixed(1, 2)));
    let nested =
        Nested { key, colour, pair: (true, 0.5), counts: [(3, true)].into(), flat: flat() };
    let nested_call = json!({
        "key": "k", "colour": {"Mixed": [1, 2]}, "pair": [true, 0.5], "counts": {"3": true}, "flat": refund,
    });
    let tree = Tree { children: vec![Tree { children: Vec::new() }] };
    let (open, map) = (Open { id: 1, rest: [("x".into(), true)].into() }, [("x".to_owned(), 1_i8)]);
    vec![
        case("loose", "Whatever the caller", json!({"data": {"a": [1]}, "list": [null, 2]}), loose),
        case("flat", "cents", refund, flat()),
        case("nested", "in this order: boolean, number", nested_call, nested),
        case("tree", "$defs", json!({"children": [{"children": []}]}), tree),
        case("open", "Further fields", json!({"id": 1, "x": true}), open),
        case("unit", "properties", json!({}), ()),
        case("tagged", "Cancel", json!({"value": {"kind": "Cancel"}}), Action::Cancel),
        case("bare", "Red", json!({"value": "Red"}), Colour::Red),
        case("keys", "integer", json!({"value": [1]}), vec![Key::Number(1)]),
        case("map", "integer", json!({"value": {"x": 1}}), BTreeMap::from(map)),
        case("maybe", "children", json!({"value": null}), None::<Tree>),
        case("renamed", "@type", json!({"value": {"@type": "a"}}), Renamed { kind: "a".into() }),
    ]
}

/// The schema of a tool, wherever a request has it.
fn offered<'a>(tools: &'a Value, name: &str) -> Option<&'a Value> {
    let names = [name.to_owned(), format!("host_{name}"), format!("mcp__host__{name}")];
    match tools {
        Value::Array(all) => all.iter().find_map(|one| offered(one, name)),
        _ if names.iter().any(|it| tools["name"] == *it) => {
            tools.get("parameters").or(tools.get("input_schema"))
        }
        _ => offered(tools.get("function").or(tools.get("tools"))?, name),
    }
}

/// The scripted model takes anything, so this stands in for the hosted ones.
fn hosted_models_take(schema: &Value) -> bool {
    fn is_sound(part: &Value) -> bool {
        let fields = part["properties"].as_object().into_iter().flat_map(|it| it.values());
        let choices = part["anyOf"].as_array().into_iter().flatten();
        let is_list = part["type"].to_string().contains("array");
        part.is_object()
            && is_list == part.get("items").is_some()
            && fields.chain(choices).chain(part.get("items")).all(is_sound)
    }
    let mut names = schema["properties"].as_object().into_iter().flat_map(|it| it.keys());
    schema["type"] == "object"
        && ["oneOf", "anyOf", "allOf", "enum", "not"].iter().all(|it| schema.get(it).is_none())
        && names.all(|name| name.chars().all(|it| it.is_ascii_alphanumeric()))
        && is_sound(schema)
}

async fn any_type_goes_in_and_images_come_out(lab: Lab) -> Result<()> {
    let (record, mut records) = mpsc::unbounded_channel();
    let audit = move |it| {
        record.send(it).unwrap();
        ready(())
    };
    let ade = lab.builder().after_tool(audit).start().await?;
    let picture = ToolOutput::new().text("A dot").image(hex::decode(PNG)?);
    let draw = move |(), _| ready(Ok::<_, Infallible>(picture.clone()));
    let mut options = lab.options().tool(Tool::new("draw", "Draws", draw));
    if lab.agent() == Agent::Codex {
        // For a model that it knows, it keeps the tools behind a search.
        options = options.model(Provider::Codex, "lab-model");
    }
    let cases = cases();
    let options = cases.iter().fold(options, |options, case| options.tool(case.tool.clone()));
    let thread = ade.threads().open("a", options).await?;

    for Case { tool, call, arrives, shown } in &cases {
        let name = tool.name();
        let said = say(&thread, &format!("{{{{tool host {name} {call} }}}}")).await?;
        assert!(said.contains(arrives), "{name}: {said}");
        let audited = records.recv().await.context("no record")?.tool_use;
        let is_as_called = matches!(&audited, ToolUse::Mcp { arguments, .. } if arguments == call);
        assert!(is_as_called, "{audited:?}");
        if let Some(request) = lab.model().requests().pop() {
            let schema = offered(&request.body["tools"], name).context(name.to_owned())?;
            assert!(hosted_models_take(schema) && schema.to_string().contains(shown), "{schema}");
        }
    }

    let said = say(&thread, "{{tool host draw {} }}").await?;
    match lab.model().requests().pop() {
        None => assert_eq!(said, "Tool said: A dot\n[image/png]"),
        Some(request) => {
            // OpenCode shows no image to a model that it knows nothing about, and tells it so.
            let is_blind = lab.agent() == Agent::OpenCode;
            let image = if is_blind { "does not support image" } else { "iVBORw0KGgo" };
            assert!(request.contains("A dot") && request.contains(image), "{said}");
        }
    }
    Ok(ade.dispose().await?)
}
