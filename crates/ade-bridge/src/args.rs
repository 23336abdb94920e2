//! Reads a call's positional arguments.

use std::vec;

use ade_client::Result;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::wire::invalid;

/// Each read takes the next argument. A missing one reads as `null`.
pub(crate) struct Args(vec::IntoIter<Value>);

impl Args {
    pub(crate) fn new(args: Vec<Value>) -> Self {
        Self(args.into_iter())
    }

    /// The error does not repeat the value, which may be a secret.
    pub(crate) fn next<T: DeserializeOwned>(&mut self, name: &str, shape: &str) -> Result<T> {
        T::deserialize(self.0.next().unwrap_or_default())
            .map_err(|_| invalid(format!("`{name}` must be {shape}")))
    }

    pub(crate) fn text(&mut self, name: &str) -> Result<String> {
        self.next(name, "a string")
    }

    /// Trimmed here, so that a gate judges the very value that the client uses.
    pub(crate) fn id(&mut self, name: &str) -> Result<String> {
        match self.text(name)?.trim() {
            "" => Err(invalid(format!("`{name}` is blank"))),
            id => Ok(id.to_owned()),
        }
    }

    /// Anything but an object counts as an empty one.
    pub(crate) fn fields(&mut self) -> Fields {
        self.0.next().unwrap_or_default().into()
    }
}

/// An object of options. Only the fields that are asked for by name get any further.
#[derive(Default)]
pub(crate) struct Fields(Map<String, Value>);

impl From<Value> for Fields {
    fn from(value: Value) -> Self {
        match value {
            Value::Object(fields) => Self(fields),
            _ => Self::default(),
        }
    }
}

impl Fields {
    /// A field of another type is left, to be dropped with the rest.
    pub(crate) fn keep<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = T::deserialize(self.0.get(name)?).ok()?;
        self.0.remove(name);
        Some(value)
    }

    pub(crate) fn keep_id(&mut self, name: &str) -> Option<String> {
        self.keep(name).map(|id: String| id.trim().to_owned()).filter(|id| !id.is_empty())
    }

    /// For a field that would change the call's meaning if it were dropped.
    pub(crate) fn check<T: DeserializeOwned>(
        &mut self,
        name: &str,
        shape: &str,
    ) -> Result<Option<T>> {
        Args::new(self.0.remove(name).into_iter().collect()).next(name, shape)
    }
}

impl Drop for Fields {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            let names: Vec<_> = self.0.keys().take(20).map(|name| format!("{name:.40}")).collect();
            tracing::warn!(?names, "dropped options that a view may not pass");
        }
    }
}
