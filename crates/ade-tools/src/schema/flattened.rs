//! Gives an object the fields of an enum that is flattened into it. No API takes a choice at the
//! top of a schema, so which fields go together is said in words.

use serde_json::{Value, json};

use super::{Object, any_of, describe, fields, list};

pub(super) fn merge(schema: &mut Object, variants: &[Object]) {
    let mut properties: Object = fields(schema).map(|(a, b)| (a.clone(), b.clone())).collect();
    for (name, _) in variants.iter().flat_map(fields) {
        let forms = variants.iter().filter_map(|it| it.get("properties")?.get(name));
        properties.entry(name).or_insert_with(|| either(forms.collect()));
    }
    schema.insert("properties".into(), properties.into());

    let mut required = list(schema, "required").to_vec();
    for name in variants.iter().flat_map(|it| list(it, "required")) {
        let is_in_all = variants.iter().all(|it| list(it, "required").contains(name));
        required.extend((is_in_all && !required.contains(name)).then(|| name.clone()));
    }
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    let mut further = variants.iter().filter_map(|it| it.get("additionalProperties"));
    if let Some(further) = further.find(|it| **it != false) {
        schema.insert("additionalProperties".into(), further.clone());
    }

    if let [only] = variants {
        description(only).into_iter().for_each(|words| describe(schema, words));
    } else {
        let lines: Vec<_> = variants.iter().map(in_words).collect();
        describe(schema, &format!("Give the fields of one of these:\n{}", lines.join("\n")));
    }
}

/// The forms that a field has in several variants. Those of a tag make one list.
fn either(forms: Vec<&Value>) -> Value {
    let tags: Option<Vec<_>> = forms.iter().map(|form| tag(form)).collect();
    match tags {
        Some(mut tags) if tags.len() > 1 => {
            tags.sort_unstable();
            tags.dedup();
            json!({ "type": "string", "enum": tags })
        }
        _ => any_of(forms.into_iter().cloned()),
    }
}

fn tag(field: &Value) -> Option<&str> {
    match field["enum"].as_array()?.as_slice() {
        [only] => only.as_str(),
        _ => None,
    }
}

fn description(schema: &Object) -> Option<&str> {
    schema.get("description")?.as_str()
}

fn in_words(variant: &Object) -> String {
    let named = |(name, field): (&String, &Value)| match tag(field) {
        Some(tag) => format!("{name} = {tag:?}"),
        None if list(variant, "required").iter().any(|it| it == name) => name.clone(),
        None => format!("{name} (optional)"),
    };
    let names = fields(variant).map(named).collect::<Vec<_>>().join(", ");
    let names = if names.is_empty() { "none" } else { &names };
    match description(variant) {
        Some(words) => format!("- {names}: {}", words.replace('\n', "\n  ")),
        None => format!("- {names}"),
    }
}
