//! API keys. One goes to the runtime, and never comes back.

use std::fmt;

use ade_protocol::account::{ApiProtocol, Credential, KeyCheck};
use ade_protocol::host;
use serde_json::{Value, json};

use super::{call, word};
use crate::Result;
use crate::api::Ade;
use crate::connection::unreadable;
use crate::setup::check_size;
use crate::util::not_blank;

const MAX_SECRET_BYTES: usize = 16 << 10;

/// The argument of [`Credentials::add`]. `Debug` shows only its vendor and its label.
#[derive(Clone)]
#[must_use]
pub struct NewCredential {
    vendor: String,
    label: String,
    key: String,
    id: Option<String>,
    env_var: Option<String>,
    base_url: Option<String>,
    protocol: Option<ApiProtocol>,
    models: Option<Vec<String>>,
    device_only: bool,
}

impl fmt::Debug for NewCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewCredential")
            .field("vendor", &self.vendor)
            .field("label", &self.label)
            .finish_non_exhaustive()
    }
}

impl NewCredential {
    /// A key of a vendor, such as `anthropic` or `openai`, with a name for people.
    pub fn new(
        vendor: impl Into<String>,
        label: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        let (vendor, label, key) = (vendor.into(), label.into(), key.into());
        let (id, env_var, base_url, protocol, models) = Default::default();
        Self { vendor, label, key, id, env_var, base_url, protocol, models, device_only: true }
    }

    /// Its id, which replaces a key that has it. By default the runtime chooses one.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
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
        Self { device_only: only, ..self }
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
    pub async fn add(&self, new: NewCredential) -> Result<Credential> {
        let (vendor, label) = (word("the vendor", &new.vendor)?, word("the label", &new.label)?);
        let key = not_blank("the key", &new.key)?;
        check_size("the key", key.len(), MAX_SECRET_BYTES)?;
        let args = json!({
            "provider": vendor, "label": label, "key": key, "credentialId": new.id,
            "envVar": new.env_var, "baseUrl": new.base_url, "protocol": new.protocol,
            "models": new.models, "deviceOnly": new.device_only,
        });
        let stored =
            call::<host::Credentials, Credential>(self.0.hub(), ("store", args), "credential");
        let stored = stored.await.map_err(|error| error.without(key))?;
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
