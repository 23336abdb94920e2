//! Which providers are installed, signed in and usable.

use std::collections::BTreeMap;

use ade_protocol::account::{Isolation, ProviderCapabilities};
use ade_protocol::catalog::{CatalogGroup, CatalogMode, ProviderProbe, ProviderProbes};
use ade_protocol::config::Provider;
use ade_protocol::method::ProbeProviders;
use serde::{Deserialize, Serialize};

use super::watch;
use crate::api::Ade;
use crate::feed::Item;
use crate::setup::{Context, capabilities_of};
use crate::util::{not_empty, now};
use crate::{Error, Result, Subscription};

/// How often a probe is made again when the connection is cut under it.
const REPROBES: usize = 5;

/// The state of each provider.
pub type ProviderStatuses = BTreeMap<Provider, ProviderStatus>;

impl Item for ProviderStatuses {}

/// The state of one provider. Read [`source`](Self::source) first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderStatus {
    /// The provider.
    pub provider: Provider,
    /// Its name, for people.
    pub display_name: String,
    /// Whether its program was found.
    pub installed: bool,
    /// Where.
    pub binary_path: Option<String>,
    /// The program's version.
    pub version: Option<String>,
    /// Whether a login was found. A working local model has none.
    pub authenticated: bool,
    /// The kind of login.
    pub auth_method: Option<String>,
    /// The command that installs it.
    pub install_command: Option<String>,
    /// The command that signs in.
    pub login_command: Option<String>,
    /// Its documentation.
    pub docs_url: Option<String>,
    /// Whether the catalog offers one of its models.
    pub available: bool,
    /// Whether all of those must be set up first.
    pub requires_configuration: bool,
    /// How many models the catalog has for it, usable or not.
    pub model_count: usize,
    /// Whether any of this comes from a cache.
    pub stale: bool,
    /// How this was found out.
    pub source: StatusSource,
    /// When.
    pub checked_at: String,
    /// What went wrong with the check.
    pub detail: Option<String>,
    /// Whether its sign-in is apart from the machine user's own, if the runtime says.
    pub isolation: Option<Isolation>,
    /// What it can be given, if the runtime says.
    pub capabilities: Option<ProviderCapabilities>,
}

/// How a [`ProviderStatus`] was found out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StatusSource {
    /// The runtime looked for the provider's program.
    Probed,
    /// It was inferred from the catalog: `installed` means only that there are models.
    #[default]
    Derived,
}

ade_protocol::spelt_by_serde!(StatusSource);

impl ProviderStatus {
    fn derived(group: &CatalogGroup, stale: bool) -> Self {
        let usable = || group.models().filter(|model| model.is_available != Some(false));
        let (model_count, available) = (group.models().count(), usable().next().is_some());
        Self {
            provider: group.key.clone(),
            display_name: group.display_name.clone(),
            installed: model_count > 0,
            authenticated: group.models().any(|model| model.connected),
            available,
            requires_configuration: available && usable().all(|model| model.requires_configuration),
            model_count,
            stale: stale || group.models().any(|model| model.stale),
            checked_at: now(),
            ..Self::default()
        }
    }

    fn probed(self, key: &Provider, probe: ProviderProbe, at: Option<String>) -> Self {
        let name = not_empty(probe.display_name).or(not_empty(Some(self.display_name)));
        Self {
            provider: probe.provider.unwrap_or_else(|| key.clone()),
            display_name: name.unwrap_or_else(|| key.to_string()),
            installed: probe.installed,
            binary_path: not_empty(probe.binary_path),
            version: not_empty(probe.version),
            authenticated: probe.authenticated,
            auth_method: not_empty(probe.auth_method),
            install_command: not_empty(probe.install_command),
            login_command: not_empty(probe.login_command),
            docs_url: not_empty(probe.docs_url),
            stale: self.stale || probe.stale,
            source: StatusSource::Probed,
            checked_at: probe.checked_at.or(at).unwrap_or_else(now),
            detail: not_empty(probe.detail),
            isolation: probe.isolation,
            capabilities: probe.capabilities,
            ..self
        }
    }

    /// All but what changes from one reading to the next by itself.
    fn essence(&self) -> Self {
        Self { stale: false, checked_at: String::new(), detail: None, ..self.clone() }
    }
}

/// The providers. [`Ade::providers`] makes this handle.
#[derive(Debug, Clone)]
pub struct Providers(Ade);

impl Providers {
    pub(crate) fn new(ade: Ade) -> Self {
        Self(ade)
    }

    /// Each provider's state, from the runtime's cache of about a minute.
    ///
    /// # Errors
    ///
    /// If the runtime cannot be asked. A failed probe gives derived records instead.
    pub async fn status(&self) -> Result<ProviderStatuses> {
        read(self.0.context(), false).await
    }

    /// Each provider's state, after the runtime has run each one's program again.
    ///
    /// # Errors
    ///
    /// As [`status`](Self::status).
    pub async fn refresh(&self) -> Result<ProviderStatuses> {
        let statuses = read(self.0.context(), true).await?;
        self.0.context().catalog.refreshed.notify_waiters();
        Ok(statuses)
    }

    /// What a provider can be given on this runtime.
    ///
    /// # Errors
    ///
    /// `unsupported` on a runtime without accounts; `invalid_option` if it has no such provider.
    pub async fn capabilities(&self, provider: &Provider) -> Result<ProviderCapabilities> {
        capabilities_of(&*self.0.hub().link().await?, provider).await?.ok_or_else(|| {
            Error::invalid(format!("the runtime has no provider {:?}", provider.as_str()))
        })
    }

    /// The current state, and then all of it again after each change. The runtime is polled only
    /// while the stream exists.
    pub fn changes(&self) -> Subscription<ProviderStatuses> {
        watch::changes(
            self.0.context(),
            "providers.onChange",
            |context| async move { read(&context, false).await },
            |last, now| {
                let essence = ProviderStatus::essence;
                last.is_none_or(|last| last.values().map(essence).ne(now.values().map(essence)))
            },
        )
    }
}

/// What the runtime finds out about the providers' programs; nothing if it cannot look.
async fn probe(context: &Context, refresh: bool) -> Result<ProviderProbes> {
    let mut retries = 0..REPROBES;
    loop {
        let link = context.hub.link().await?;
        if !link.features.probes_providers {
            return Ok(ProviderProbes::default());
        }
        match link.request(&ProbeProviders::new(refresh)).await {
            Ok(probes) => return Ok(probes),
            Err(error) if error.is_cut() && retries.next().is_some() => {}
            // That says nothing of the providers, so it must not show as a change in them.
            Err(error) if link.is_closed() => return Err(error),
            Err(error) => {
                context.hub.report("providers.status", &error);
                return Ok(ProviderProbes::default());
            }
        }
    }
}

async fn read(context: &Context, refresh: bool) -> Result<ProviderStatuses> {
    let (catalog, probes) = tokio::join!(
        context.catalog.read(&context.hub, CatalogMode::Cached),
        probe(context, refresh)
    );
    let probes = probes?;
    let catalog = match catalog {
        Err(error) if !probes.providers.is_empty() && context.hub.link_now().is_some() => {
            context.hub.report("modelCatalog", &error);
            Default::default()
        }
        catalog => catalog?,
    };
    let mut statuses: ProviderStatuses = (catalog.groups.iter())
        .map(|group| (group.key.clone(), ProviderStatus::derived(group, catalog.stale)))
        .collect();
    for (key, probe) in probes.providers {
        let key = Provider::from(key.as_str());
        let derived = statuses.remove(&key).unwrap_or_default();
        let mut status = derived.probed(&key, probe, probes.checked_at.clone());
        // The runtime has found our launcher.
        let link = context.hub.link_now().filter(|link| !link.features.is_scripted);
        if let Some(real) = link.and_then(|link| link.site.real_program(&key)) {
            status.binary_path = Some(real.to_string_lossy().into_owned());
        }
        statuses.insert(key, status);
    }
    Ok(statuses)
}
