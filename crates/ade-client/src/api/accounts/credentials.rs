//! API keys. One goes to the runtime, and never comes back.

use ade_protocol::account::{ApiProtocol, Credential, KeyCheck};
use ade_protocol::host::{self, Secret};
use serde::Serialize;
use serde_json::{Value, json};

use super::{call, word};
use crate::Result;
use crate::api::Ade;
use crate::connection::unreadable;
use crate::setup::check_size;
use crate::util::not_blank;

const MAX_SECRET_BYTES: usize = 16 << 10;

/// The argument of [`Credentials::add`]. `Debug` does not show the key.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct NewCredential {
    provider: String,
    label: String,
    key: Secret,
    credential_id: Option<String>,
    env_var: Option<String>,
    base_url: Option<String>,
    protocol: Option<ApiProtocol>,
    models: Option<Vec<String>>,
    device_only: Option<bool>,
}

impl NewCredential {
    /// A key of a vendor, such as `anthropic` or `openai`, with a name for people.
    pub fn new(
        vendor: impl Into<String>,
        label: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        let (provider, label, key) = (vendor.into(), label.into(), Secret(key.into()));
        let (credential_id, env_var, base_url, protocol, models, device_only) = Default::default();
        Self {
            provider,
            label,
            key,
            credential_id,
            env_var,
            base_url,
            protocol,
            models,
            device_only,
        }
    }

    /// Its id, which replaces a key that has it. By default the runtime chooses one.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { credential_id: Some(id.into()), ..self }
    }

    /// The variable in which a provider gets it, if not the vendor's usual one.
    pub fn env_var(self, name: impl Into<String>) -> Self {
        Self { env_var: Some(name.into()), ..self }
    }

    /// The server that it is for, if not the vendor's own.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// What that server speaks.
    pub fn protocol(self, protocol: ApiProtocol) -> Self {
        Self { protocol: Some(protocol), ..self }
    }

    /// The models that it serves.
    pub fn models(self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { models: Some(models.into_iter().map(Into::into).collect()), ..self }
    }

    /// Whether the runtime has to keep it on this machine. It does unless this is `false`, which
    /// lets it go to the other devices of a user who is signed in to the runtime's vendor.
    pub fn device_only(self, only: bool) -> Self {
        Self { device_only: Some(only), ..self }
    }
}

/// The API keys that the runtime keeps. [`Ade::credentials`] makes this handle, and
/// [`Accounts`](crate::Accounts) says where its calls are `unsupported`.
#[derive(Debug, Clone)]
pub struct Credentials(pub(in crate::api) Ade);

impl Credentials {
    /// Those of all vendors, without the keys.
    pub async fn list(&self) -> Result<Vec<Credential>> {
        call::<host::Credentials, _>(self.0.hub(), ("list", json!({})), "credentials").await
    }

    /// Has the runtime store a key. The client neither stores nor logs it.
    ///
    /// # Errors
    ///
    /// `invalid_option` for a blank vendor, label or key, or a key of over 16 KiB.
    pub async fn add(&self, mut new: NewCredential) -> Result<Credential> {
        new.provider = word("the vendor", &new.provider)?.into();
        new.label = word("the label", &new.label)?.into();
        new.key = Secret(not_blank("the key", &new.key.0)?.into());
        check_size("the key", new.key.0.len(), MAX_SECRET_BYTES)?;
        new.device_only.get_or_insert(true);
        let stored = call::<host::Credentials, Credential>(
            self.0.hub(),
            ("store", json!(new)),
            "credential",
        );
        let stored = stored.await.map_err(|error| error.without(&new.key.0))?;
        Some(stored)
            .filter(|it| !it.credential_id.is_empty())
            .ok_or_else(|| unreadable("credential"))
    }

    /// Removes a key, and says whether there was one.
    pub async fn remove(&self, vendor: &str, id: &str) -> Result<bool> {
        let args = json!({"provider": word("the vendor", vendor)?, "credentialId": word("the key's id", id)?});
        let removed: Value =
            call::<host::Credentials, _>(self.0.hub(), ("remove", args), "removed").await?;
        Ok(removed != false)
    }

    /// Has the runtime try a vendor's default key on that vendor's server.
    pub async fn verify(&self, vendor: &str) -> Result<KeyCheck> {
        let args = json!({"provider": word("the vendor", vendor)?});
        call::<host::Credentials, _>(self.0.hub(), ("verify", args), "verification").await
    }
}
