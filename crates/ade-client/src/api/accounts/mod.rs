//! Accounts, API keys and presets. The runtime keeps them, and the client only asks.

mod credentials;
mod presets;
mod sign_in;

use ade_protocol::account::Account;
use ade_protocol::config::Provider;
use ade_protocol::host::{self, Domain};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use self::credentials::{Credentials, NewCredential};
pub use self::presets::Presets;
pub use self::sign_in::SignIn;
use super::Ade;
use crate::connection::{Hub, unreadable};
use crate::setup::check_name;
use crate::util::not_blank;
use crate::{Error, Result};

/// The providers' accounts. [`Ade::accounts`] makes this handle.
///
/// Each call is `unsupported` on a runtime without accounts, such as 1.2.77, and for a client that
/// has not itself started its runtime. That holds for [`Credentials`] and [`Presets`] too.
///
/// ```no_run
/// # use ade_client::Ade;
/// # use ade_protocol::config::Provider;
/// # async fn example(ade: Ade) -> ade_client::Result<()> {
/// let account = ade.accounts().add(Provider::Codex, "Team").await?;
/// let sign_in = ade.accounts().sign_in(&account.id).await?;
/// let mut changes = sign_in.changes();
/// while let Some(status) = changes.next().await {
///     if let Some(url) = status.url {
///         println!("Open {url}");
///     }
/// }
/// println!("Signed in as {:?}", sign_in.finish().await?.email);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Accounts(pub(super) Ade);

async fn call<D: Domain, T: DeserializeOwned>(
    hub: &Hub,
    action: (&'static str, Value),
    member: &str,
) -> Result<T> {
    hub.link().await?.host_call::<D, T>(action, member).await
}

/// An id or a label, trimmed.
fn word<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let text = not_blank(what, text)?;
    check_name(what, Some(&text.to_owned())).map(|()| text)
}

/// The runtime has the address and the plan in an object of their own.
fn account(json: Value) -> Result<Account> {
    let mut account = (Account::deserialize(&json).ok())
        .filter(|it| !it.id.is_empty() && !it.provider.as_str().is_empty())
        .ok_or_else(|| unreadable("instance"))?;
    let inner = |name: &str| json["account"][name].as_str().map(str::to_owned);
    account.email = inner("email").or(account.email);
    account.plan = inner("plan").or(account.plan);
    account.usage.take_if(|usage| usage.state.as_str().is_empty());
    if account.label.is_empty() {
        account.label.clone_from(&account.id);
    }
    Ok(account)
}

async fn listed(hub: &Hub, action: (&'static str, Value)) -> Result<Vec<Account>> {
    let all: Vec<Value> = call::<host::Accounts, _>(hub, action, "instances").await?;
    all.into_iter().map(account).collect()
}

async fn find(hub: &Hub, id: &str) -> Result<Account> {
    let found = listed(hub, ("list", json!({}))).await?.into_iter().find(|it| it.id == id);
    found
        .ok_or_else(|| Error::invalid(format!("there is no account {id:?}; list them for the ids")))
}

impl Accounts {
    /// Those of all providers, with their usage as it was last read.
    pub async fn list(&self) -> Result<Vec<Account>> {
        listed(self.0.hub(), ("list", json!({}))).await
    }

    /// The same, after the runtime has checked each sign-in and read its usage again.
    pub async fn refresh(&self) -> Result<Vec<Account>> {
        self.change("refresh", json!({})).await?;
        self.list().await
    }

    /// Adds one that is not signed in yet. With no label, the runtime chooses one.
    pub async fn add<'a>(
        &self,
        provider: Provider,
        label: impl Into<Option<&'a str>>,
    ) -> Result<Account> {
        let label = label.into().map(|label| word("the label", label)).transpose()?;
        self.one(("create", json!({"provider": provider, "label": label}))).await
    }

    /// Changes its label.
    pub async fn rename(&self, id: &str, label: &str) -> Result<Account> {
        let (id, label) = (word("the account's id", id)?, word("the label", label)?);
        self.one(("rename", json!({"id": id, "label": label}))).await
    }

    /// Makes it the one that pays for its provider's new threads, unless they name another.
    pub async fn set_default(&self, id: &str) -> Result<()> {
        self.change("setDefault", json!({"id": word("the account's id", id)?})).await
    }

    /// Signs it out, and keeps it in the list.
    pub async fn sign_out(&self, id: &str) -> Result<()> {
        self.change("signOut", json!({"id": word("the account's id", id)?})).await
    }

    /// Removes it. The runtime refuses that for a provider's default.
    pub async fn remove(&self, id: &str) -> Result<()> {
        self.change("remove", json!({"id": word("the account's id", id)?})).await
    }

    /// Begins to sign it in, through a browser on the runtime's machine.
    ///
    /// # Errors
    ///
    /// `invalid_option` if there is no such account.
    pub async fn sign_in(&self, id: &str) -> Result<SignIn> {
        SignIn::begin(&self.0, word("the account's id", id)?, false).await
    }

    /// The same with a [code](ade_protocol::account::SignInStatus::device_code) that the user types
    /// into a browser on any device.
    pub async fn sign_in_by_device_code(&self, id: &str) -> Result<SignIn> {
        SignIn::begin(&self.0, word("the account's id", id)?, true).await
    }

    async fn one(&self, action: (&'static str, Value)) -> Result<Account> {
        account(call::<host::Accounts, _>(self.0.hub(), action, "instance").await?)
    }

    async fn change(&self, action: &'static str, args: Value) -> Result<()> {
        call::<host::Accounts, IgnoredAny>(self.0.hub(), (action, args), "").await?;
        self.0.context().catalog.refreshed.notify_waiters();
        Ok(())
    }
}
