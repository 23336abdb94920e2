//! Rewrites the parts of a schema that a provider drops, garbles or fails on.

use schemars::Schema;
use serde_json::{Value, json};

use super::{Object, any_of, describe, flattened, list, object};

const TYPES: [&str; 7] = ["string", "number", "boolean", "object", "array", "null", "integer"];

/// `None` is a schema that nothing fits.
type Rewritten = Result<Option<Object>, String>;

pub(super) struct Rewriter<'a> {
    original: &'a Schema,
    /// What recursive types refer to. Each gets a definition, so the root is free to change.
    targets: Vec<String>,
    /// The targets that are being put in the place of a reference.
    inlining: Vec<String>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(original: &'a Schema) -> Self {
        Self { original, targets: Vec::new(), inlining: Vec::new() }
    }

    pub(super) fn rewrite(&mut self, schema: &Value) -> Rewritten {
        self.part(schema, false)
    }

    /// The `$defs` for all that has been rewritten.
    pub(super) fn definitions(mut self) -> Result<Object, String> {
        let mut definitions = Object::new();
        while let Some(target) = self.targets.get(definitions.len()).cloned() {
            let schema = self.rewrite(self.resolve(&target)?)?;
            let schema = schema.ok_or_else(|| format!("the type at {target:?} has no value"))?;
            definitions.insert(definition_name(definitions.len()), schema.into());
        }
        Ok(definitions)
    }

    fn resolve(&self, target: &str) -> Result<&'a Value, String> {
        let found = self.original.pointer(target).filter(|_| target.starts_with('#'));
        found.ok_or_else(|| format!("its schema refers to {target:?}, which is not part of it"))
    }

    /// A part `is_flattened` if its fields are those of the object around it.
    fn part(&mut self, schema: &Value, is_flattened: bool) -> Rewritten {
        let mut schema = match schema {
            Value::Bool(false) => return Ok(None),
            Value::Bool(true) => Object::new(),
            Value::Object(schema) => schema.clone(),
            other => return Err(format!("{other} is not a schema")),
        };
        if schema.get("not").is_some_and(|it| *it == true || *it == json!({})) {
            return Ok(None);
        }
        for unused in ["title", "$defs", "definitions", "$id", "$schema"] {
            schema.remove(unused);
        }
        let kinds = schema.get("type").cloned().unwrap_or_else(|| json!([]));
        let kinds = kinds.as_array().map_or(std::slice::from_ref(&kinds), Vec::as_slice);
        if let Some(odd) = kinds.iter().find(|kind| TYPES.iter().all(|known| *kind != known)) {
            return Err(format!("{odd} is not a type of JSON"));
        }
        let can_be = |kind: &str| kinds.iter().any(|it| it == kind);
        if let Some(Value::String(target)) = schema.get("$ref").cloned() {
            if is_flattened {
                // A variant has its tag beside the reference.
                schema.remove("$ref");
                let own = self.part(&schema.into(), true)?;
                return Ok(own.zip(self.inline(target)?).map(|(mut own, inlined)| {
                    flattened::merge(&mut own, &[inlined]);
                    own
                }));
            }
            schema.insert("$ref".into(), self.refer_to(target).into());
        }
        if let Some(only) = schema.remove("const") {
            schema.insert("enum".into(), json!([only]));
        }
        // Those of numbers, such as `uint32`, are not JSON Schema's.
        if !can_be("string") {
            schema.remove("format");
        }
        if can_be("array") {
            self.rewrite_items(&mut schema)?;
        }
        let is_object = is_flattened || can_be("object");
        if !self.rewrite_fields(&mut schema)? || !self.rewrite_choices(&mut schema, is_object)? {
            return Ok(None);
        }
        let telling = ["type", "enum", "anyOf", "allOf", "$ref", "properties", "items"];
        if !is_flattened && !telling.iter().any(|keyword| schema.contains_key(*keyword)) {
            schema.extend(anything());
        }
        Ok(Some(schema))
    }

    fn refer_to(&mut self, target: String) -> String {
        let known = self.targets.iter().position(|known| *known == target);
        let index = known.unwrap_or(self.targets.len());
        self.targets.extend(known.is_none().then_some(target));
        format!("#/$defs/{}", definition_name(index))
    }

    fn inline(&mut self, target: String) -> Rewritten {
        let schema = self.resolve(&target)?;
        // A type that is flattened into itself adds no field the second time.
        if self.inlining.contains(&target) {
            return Ok(Some(Object::new()));
        }
        self.inlining.push(target);
        let schema = self.part(schema, true);
        self.inlining.pop();
        schema
    }

    /// OpenAI refuses a list without `items`, and Codex takes a tuple for a list of strings.
    fn rewrite_items(&mut self, schema: &mut Object) -> Result<(), String> {
        let (places, rest) = match (schema.remove("prefixItems"), schema.remove("items")) {
            (Some(Value::Array(places)), rest) => (places, rest),
            (_, Some(Value::Array(places))) => (places, None),
            (_, rest) => (Vec::new(), rest),
        };
        let mut items = Vec::new();
        for item in places.iter().chain(&rest) {
            items.extend(self.rewrite(item)?);
        }
        if !places.is_empty() {
            let order: Vec<_> = items.iter().take(places.len()).map(in_brief).collect();
            describe(schema, &format!("A list of, in this order: {}.", order.join(", ")));
        }
        items.extend(items.is_empty().then(anything));
        schema.insert("items".into(), any_of(items.into_iter().map(Value::from)));
        Ok(())
    }

    /// Says whether any value can still fit.
    fn rewrite_fields(&mut self, schema: &mut Object) -> Result<bool, String> {
        if let Some(Value::Object(fields)) = schema.remove("properties") {
            let mut possible = Object::new();
            for (name, field) in fields {
                match self.rewrite(&field)? {
                    Some(field) => drop(possible.insert(name, field.into())),
                    None if list(schema, "required").contains(&name.into()) => return Ok(false),
                    None => {}
                }
            }
            schema.insert("properties".into(), possible.into());
        }
        let unevaluated = schema.remove("unevaluatedProperties");
        let mut further: Vec<_> =
            schema.remove("additionalProperties").or(unevaluated).into_iter().collect();
        // Codex drops the patterns of a map with numbers for keys, and leaves it closed.
        if let Some(Value::Object(patterns)) = schema.remove("patternProperties") {
            for (pattern, value) in patterns {
                describe(schema, &format!("Its keys match {pattern}"));
                further.push(value);
            }
        }
        let mut values = Vec::new();
        for value in &further {
            values.extend(self.rewrite(value)?.map(Value::from));
        }
        if !further.is_empty() {
            let further = match values.is_empty() {
                true => false.into(),
                false if further.contains(&true.into()) => true.into(),
                false => any_of(values),
            };
            schema.insert("additionalProperties".into(), further);
        }
        if let Some(names) = schema.remove("propertyNames") {
            let names = self.rewrite(&names)?.unwrap_or_default();
            describe(schema, &format!("Each key is: {}.", in_brief(&names)));
        }
        Ok(true)
    }

    /// Says whether any value can still fit. More APIs know `anyOf` than `oneOf`.
    fn rewrite_choices(&mut self, schema: &mut Object, is_object: bool) -> Result<bool, String> {
        let mut groups = Vec::new();
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let Some(Value::Array(parts)) = schema.remove(keyword) else { continue };
            let parts: Result<Vec<_>, _> =
                parts.iter().map(|it| self.part(it, is_object)).collect();
            match keyword {
                "allOf" => groups.extend(parts?.into_iter().map(Vec::from_iter)),
                _ => groups.push(parts?.into_iter().flatten().collect()),
            }
        }
        if groups.iter().any(Vec::is_empty) {
            return Ok(false);
        }
        match groups.as_slice() {
            [] => {}
            _ if is_object => groups.iter().for_each(|group| flattened::merge(schema, group)),
            [only] => drop(schema.insert("anyOf".into(), json!(only))),
            _ => {
                let each = groups.into_iter().map(|it| any_of(it.into_iter().map(Value::from)));
                schema.insert("allOf".into(), each.collect());
            }
        }
        Ok(true)
    }
}

fn definition_name(index: usize) -> String {
    format!("Type{}", index + 1)
}

/// For `true`, OpenCode drops all of the server's tools and Codex asks for a string. For a schema
/// without a type, Codex drops the description.
fn anything() -> Object {
    let kinds: Vec<_> = TYPES.into_iter().filter(|kind| *kind != "integer").collect();
    object([("type", json!(kinds)), ("items", json!({})), ("additionalProperties", true.into())])
}

/// A schema, as part of a description.
pub(super) fn in_brief(schema: &Object) -> String {
    match schema.get("type").and_then(Value::as_str) {
        Some(kind) if schema.len() == 1 => kind.to_owned(),
        _ if *schema == anything() => "any value".to_owned(),
        _ => json!(schema).to_string(),
    }
}
