//! Presets, each of which pairs a model with what pays for it.

use ade_protocol::account::Preset;
use ade_protocol::host;
use serde_json::{Value, json};

use super::{call, word};
use crate::api::Ade;
use crate::connection::unreadable;
use crate::{Error, Result};

/// The runtime's presets. [`Ade::presets`] makes this handle, and [`Accounts`](crate::Accounts) says
/// where its calls are `unsupported`.
#[derive(Debug, Clone)]
pub struct Presets(pub(in crate::api) Ade);

impl Presets {
    /// All of them.
    pub async fn list(&self) -> Result<Vec<Preset>> {
        call::<host::Presets, _>(self.0.hub(), ("list", json!({})), "presets").await
    }

    /// Adds one, and returns it with its id.
    pub async fn add(&self, preset: &Preset) -> Result<Preset> {
        if preset.source.is_none() {
            return Err(Error::invalid("the preset has no `source`; say what pays for it"));
        }
        self.write("create", None, preset).await
    }

    /// Gives the one with this preset's id its other fields. One that is `None` stays as it is.
    pub async fn update(&self, preset: &Preset) -> Result<Preset> {
        self.write("update", Some(word("the preset's id", &preset.id)?), preset).await
    }

    /// Removes one, and says whether there was one.
    pub async fn remove(&self, id: &str) -> Result<bool> {
        let args = json!({"id": word("the preset's id", id)?});
        Ok(call::<host::Presets, Value>(self.0.hub(), ("remove", args), "removed").await? != false)
    }

    async fn write(&self, action: &'static str, id: Option<&str>, new: &Preset) -> Result<Preset> {
        word("the preset's name", &new.name)?;
        word("the preset's model", &new.model)?;
        let mut args = json!(new);
        args["id"] = id.into();
        let preset: Preset =
            call::<host::Presets, _>(self.0.hub(), (action, args), "preset").await?;
        Some(preset).filter(|it| !it.id.is_empty()).ok_or_else(|| unreadable("preset"))
    }
}
