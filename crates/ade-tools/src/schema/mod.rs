//! An argument type as every provider and model API takes it: one object with plain field names.

mod flattened;
mod plain;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use self::plain::Rewriter;

type Object = Map<String, Value>;

/// The field that holds an argument which cannot be the object itself.
const WRAPPER: &str = "value";

/// How a call's object stands for the Rust value.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Fields,
    Nothing,
    Wrapped,
}

impl Form {
    /// A call has one spelling, so that a hook which has read it knows what the tool gets.
    pub(crate) fn argument_in(self, call: Value) -> Result<Value, String> {
        match (self, call) {
            (Self::Nothing, _) => Ok(Value::Null),
            (Self::Wrapped, Value::Object(mut fields)) => {
                let value = fields.remove(WRAPPER);
                match fields.keys().next() {
                    Some(other) => Err(format!("unknown field `{other}`, expected `{WRAPPER}`")),
                    None => Ok(value.unwrap_or_default()),
                }
            }
            (_, call) => Ok(call),
        }
    }
}

/// The schema that the model is offered, or why there can be none.
pub(crate) fn offer<A: JsonSchema>() -> Result<(Object, Form), String> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let original = settings.into_generator().into_root_schema_for::<A>();
    let mut rewriter = Rewriter::new(&original);
    let mut schema = rewriter.rewrite(original.as_value())?.ok_or("its type has no value")?;
    let form = form_of(&schema);
    match form {
        Form::Fields => {
            // OpenCode says of every tool that it takes no further fields.
            if let Some(further) = schema.get("additionalProperties").filter(|it| **it != false) {
                let kind = further.as_object().map_or("any value".into(), plain::in_brief);
                describe(&mut schema, &format!("Further fields may be added, each with: {kind}."));
            }
        }
        Form::Nothing => schema = object([("type", "object".into())]),
        Form::Wrapped => {
            let properties = json!({ WRAPPER: schema });
            let required = ("required", json!([WRAPPER]));
            schema = object([("type", "object".into()), ("properties", properties), required]);
        }
    }
    schema.entry("properties").or_insert_with(|| Object::new().into());
    let definitions = rewriter.definitions()?;
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    Ok((schema, form))
}

fn form_of(schema: &Object) -> Form {
    let has = |keyword: &&str| schema.contains_key(*keyword);
    // The hosted APIs refuse these at the top, and Anthropic's any other name for a field there.
    let is_composed = ["anyOf", "allOf", "enum", "not", "$ref"].iter().any(has);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    let is_plain = |name: &String| (1..=64).contains(&name.len()) && name.bytes().all(is_allowed);
    let is_map =
        !has(&"properties") && schema.get("additionalProperties").is_some_and(|it| *it != false);
    match schema.get("type").and_then(Value::as_str) {
        Some("null") => Form::Nothing,
        Some("object") if !is_composed && !is_map && fields(schema).all(|it| is_plain(it.0)) => {
            Form::Fields
        }
        _ => Form::Wrapped,
    }
}

fn object<const N: usize>(members: [(&str, Value); N]) -> Object {
    members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn fields(schema: &Object) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn list<'a>(schema: &'a Object, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Says in words what no keyword that all providers keep can say.
fn describe(schema: &mut Object, words: &str) {
    let words = match schema.get("description").and_then(Value::as_str) {
        Some(earlier) => format!("{earlier}\n\n{words}"),
        None => words.to_owned(),
    };
    schema.insert("description".into(), words.into());
}

/// The schema of what fits any of these.
fn any_of(choices: impl IntoIterator<Item = Value>) -> Value {
    let mut distinct = Vec::new();
    for choice in choices {
        if !distinct.contains(&choice) {
            distinct.push(choice);
        }
    }
    if distinct.len() == 1 { distinct.remove(0) } else { json!({ "anyOf": distinct }) }
}
