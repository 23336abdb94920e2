//! A JSON object whose members stay text until they are asked for.
//!
//! What is not changed is written back as it was spelt, so nothing depends on our being able to
//! represent it: a lone surrogate, a huge number, any depth of nesting.

use std::fmt;

use ade_protocol::json;
use indexmap::IndexMap;
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Default)]
pub(crate) struct Object {
    members: IndexMap<String, Member>,
    /// Members whose names differ from a later one's only in lone surrogates. To JavaScript they
    /// are other names, so they are kept.
    shadowed: Vec<Member>,
}

struct Member {
    quoted_name: String,
    /// Indented as if it stood alone. No string holds a raw line break, so that changes no value.
    json: String,
}

impl Object {
    pub(crate) fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// The text of a member.
    pub(crate) fn json(&self, name: &str) -> Option<&str> {
        self.members.get(name).map(|member| member.json.as_str())
    }

    /// A member, if it is there and is a `T`.
    pub(crate) fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        json::from_str(self.json(name)?).ok()
    }

    pub(crate) fn object(&self, name: &str) -> Option<Self> {
        Self::parse(self.json(name)?).ok()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// Each name as it is spelt, with its value's text. Hidden members come first.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.shadowed.iter().chain(self.members.values());
        all.map(|member| (member.quoted_name.as_str(), member.json.as_str()))
    }

    /// Adds a member that was read after the others.
    pub(crate) fn push(&mut self, name: String, quoted_name: &str, json: String) {
        let is_repaired = name.contains(char::REPLACEMENT_CHARACTER);
        let earlier = self.members.insert(name, Member { quoted_name: quoted_name.into(), json });
        self.shadowed.extend(earlier.filter(|it| is_repaired && it.quoted_name != quoted_name));
    }

    /// Offers `rewrite` the text of each member, and tells whether it replaced any.
    pub(crate) fn rewrite_each(&mut self, rewrite: impl Fn(&str) -> Option<String>) -> bool {
        let mut changed = false;
        for member in self.shadowed.iter_mut().chain(self.members.values_mut()) {
            if let Some(json) = rewrite(&member.json) {
                member.json = json;
                changed = true;
            }
        }
        changed
    }

    pub(crate) fn set(&mut self, name: &str, value: &Value) {
        self.set_json(name, format!("{value:#}"));
    }

    pub(crate) fn set_json(&mut self, name: &str, json: String) {
        let member = self.members.entry(name.to_owned()).or_insert_with(|| Member {
            quoted_name: Value::from(name).to_string(),
            json: String::new(),
        });
        member.json = json;
    }

    pub(crate) fn remove(&mut self, name: &str) -> bool {
        let removed = self.members.shift_remove(name).is_some();
        // The next reader of the text will find the member that this one hid.
        let is_named =
            |it: &Member| json::from_str(&it.quoted_name).is_ok_and(|it: String| it == name);
        if let Some(at) = self.shadowed.iter().rposition(is_named) {
            self.members.insert(name.to_owned(), self.shadowed.remove(at));
        }
        removed
    }

    /// Makes the changes that lead from `before` to `after`, and leaves all else alone.
    pub(crate) fn apply(&mut self, before: &Map<String, Value>, after: &Map<String, Value>) {
        for name in before.keys().filter(|name| !after.contains_key(*name)) {
            self.remove(name);
        }
        for (name, new) in after {
            match (before.get(name), new, self.object(name)) {
                (Some(old), ..) if old == new && self.json(name).is_some() => {}
                (Some(Value::Object(old)), Value::Object(new), Some(mut inner)) => {
                    inner.apply(old, new);
                    self.set_json(name, inner.print());
                }
                _ => self.set(name, new),
            }
        }
    }

    /// The object as text, indented by two spaces.
    pub(crate) fn print(&self) -> String {
        let mut text = String::from("{");
        let mut separator = "\n  ";
        for (quoted_name, json) in self.members() {
            text.extend([separator, quoted_name, ": ", &json.replace('\n', "\n  ")]);
            separator = ",\n  ";
        }
        let end = if text == "{" { "}" } else { "\n}" };
        text + end
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((quoted_name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let quoted_name = quoted_name.get();
            let name: String = json::from_str(quoted_name).map_err(de::Error::custom)?;
            self.push(name, quoted_name, value.get().replace("\n  ", "\n"));
        }
        Ok(self)
    }
}
