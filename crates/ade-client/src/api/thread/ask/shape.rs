//! What a type's schema allows.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Map, Value, json};

use crate::{Error, Result};

const BRANCHES: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// An object with one of these, which is no field of the type, repeats the schema.
const SCHEMA_KEYWORDS: [&str; 3] = ["$schema", "$defs", "properties"];
const NO_FIELD: &str = "the object has none of the schema's fields; give each, as null if need be";

pub(super) struct Shape {
    schema: Value,
    /// The schemas that describe the whole answer, with references and branches followed.
    forms: Vec<Value>,
    validator: Validator,
}

impl Shape {
    pub(super) fn of(schema: Schema) -> Result<Self> {
        let mut strict = schema.clone();
        RecursiveTransform(require_a_field).transform(&mut strict);
        // A host's own use of the crate can turn its resolvers on.
        let options = jsonschema::options().offline().should_validate_formats(true);
        let validator = options.build(strict.as_value()).map_err(|cause| {
            Error::invalid(format!("the type's schema cannot be checked: {cause}; correct it"))
        })?;
        let schema = schema.to_value();
        Ok(Self { forms: forms_of(&schema), schema, validator })
    }

    /// Whether the answer can be of this JSON Schema `type`.
    pub(super) fn admits(&self, kind: &str) -> bool {
        self.forms.iter().any(|form| is_of(form, kind))
    }

    pub(super) fn check(&self, answer: &Value) -> Result<(), String> {
        if let Some(object) = answer.as_object() {
            if *answer == self.schema || self.has_keywords(object) {
                return Err("it repeats the schema; give a value that fits it".into());
            }
            let mut objects = self.forms.iter().filter(|form| is_of(form, "object")).peekable();
            let is_record = objects.peek().is_some() && objects.all(|it| fields_of(it).is_some());
            if object.is_empty() && is_record {
                return Err(NO_FIELD.into());
            }
        }
        self.validator.validate(answer).map_err(|error| complaint(&error))
    }

    fn has_keywords(&self, object: &Map<String, Value>) -> bool {
        let records = || self.forms.iter().filter_map(fields_of);
        let is_stray =
            |key: &&str| object.contains_key(*key) && records().all(|it| !it.contains_key(*key));
        records().next().is_some() && SCHEMA_KEYWORDS.iter().any(is_stray)
    }
}

/// Serde reads any object as a struct whose fields are all optional, at any depth.
fn require_a_field(schema: &mut Schema) {
    // A flattened enum has its fields in branches.
    let is_whole =
        BRANCHES.iter().chain(&["$ref", "required", "not"]).all(|it| schema.get(*it).is_none());
    if let Some(fields) = fields_of(schema.as_value()).filter(|_| is_whole) {
        let names: Vec<_> = fields.keys().collect();
        let foreign = json!({"type": "object", "minProperties": 1, "propertyNames": {"not": {"enum": names}}});
        schema.insert("not".into(), foreign);
    }
}

/// The fields of a struct that has some, and no map for all others.
fn fields_of(schema: &Value) -> Option<&Map<String, Value>> {
    let is_open = ["additionalProperties", "unevaluatedProperties", "patternProperties"]
        .iter()
        .any(|others| schema.get(others).is_some_and(|others| *others != false));
    schema.get("properties")?.as_object().filter(|fields| !fields.is_empty() && !is_open)
}

fn forms_of(root: &Value) -> Vec<Value> {
    let (mut forms, mut seen, mut pending) = (Vec::new(), Vec::new(), vec![root]);
    while let Some(schema) = pending.pop() {
        if seen.contains(&schema) {
            continue;
        }
        seen.push(schema);
        let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let branches = BRANCHES.iter().filter_map(|it| schema[it].as_array()).flatten();
        let waiting = pending.len();
        pending.extend(branches.chain(target));
        if pending.len() == waiting || schema.get("type").is_some() {
            forms.push(schema.clone());
        }
    }
    forms
}

fn is_of(form: &Value, kind: &str) -> bool {
    match &form["type"] {
        Value::Null => true,
        Value::Array(kinds) => kinds.iter().any(|one| one == kind),
        one => one == kind,
    }
}

/// That no branch fits says little, so this names the fault of the one that came furthest.
fn complaint(error: &ValidationError<'_>) -> String {
    let fault = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let is_telling = |fault: &&ValidationError<'_>| {
                fault.instance_path().as_str().len() > error.instance_path().as_str().len()
                    || !matches!(fault.kind().keyword(), "type" | "const" | "enum")
            };
            let mut telling = context.iter().filter_map(|faults| faults.iter().find(is_telling));
            match (telling.next(), telling.next()) {
                (Some(only), None) => return complaint(only),
                _ => error.masked().to_string(),
            }
        }
        ValidationErrorKind::Not { schema } if schema.get("propertyNames").is_some() => {
            NO_FIELD.into()
        }
        _ => error.masked().to_string(),
    };
    match error.instance_path().as_str() {
        "" => fault,
        place => format!("at {place}, {fault}"),
    }
}
