//! The models and providers that a runtime knows of.

use std::collections::BTreeMap;

use crate::account::{Isolation, ProviderCapabilities};
use crate::config::Provider;

records! {
    /// The model catalog, nested as ADE's own picker shows it.
    pub struct Catalog {
        /// Whether it is being built again.
        pub stale: bool,
        /// One group for each provider.
        pub groups: Vec<CatalogGroup>,
    }

    /// The models of one provider.
    pub struct CatalogGroup {
        /// The provider.
        pub key: Provider,
        /// Its name.
        pub display_name: String,
        /// The makers of its models.
        pub providers: Vec<CatalogVendor>,
    }

    /// The models of one maker.
    pub struct CatalogVendor {
        /// Its models, under headings.
        pub subsections: Vec<CatalogSection>,
    }

    /// The models under one heading.
    pub struct CatalogSection {
        /// The models.
        pub models: Vec<CatalogModel>,
    }

    /// One model as the runtime describes it.
    pub struct CatalogModel {
        /// The id that opens a thread.
        pub id: String,
        /// The provider's own name for it.
        pub runtime_model_id: Option<String>,
        /// Its name.
        pub display_name: String,
        /// What it is good for.
        pub description: Option<String>,
        /// Its provider, if `group_key` does not say.
        pub provider: Option<Provider>,
        /// Its provider.
        pub group_key: Option<Provider>,
        /// Whether it is its provider's default.
        pub is_default: bool,
        /// Whether it can be used. Absent means yes.
        pub is_available: Option<bool>,
        /// Whether its provider is signed in.
        pub connected: bool,
        /// Whether it must be set up first.
        pub requires_configuration: bool,
        /// Whether this entry comes from a cache.
        pub stale: bool,
        /// The reasoning efforts it offers.
        pub reasoning_efforts: Vec<ReasoningEffort>,
        /// The one it uses by default.
        pub default_reasoning_effort: Option<String>,
        /// It has a fast mode if `fast` is among these.
        pub service_tiers: Vec<String>,
    }

    /// A reasoning effort that a model offers.
    pub struct ReasoningEffort {
        /// The provider's word for it.
        pub effort: String,
    }

    /// What the runtime found when it looked for each provider's program.
    pub struct ProviderProbes {
        /// When it looked.
        pub checked_at: Option<String>,
        /// The findings by provider.
        pub providers: BTreeMap<String, ProviderProbe>,
    }

    /// What the runtime found of one provider.
    pub struct ProviderProbe {
        /// The provider.
        pub provider: Option<Provider>,
        /// Its name.
        pub display_name: Option<String>,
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
        /// Whether this comes from a cache.
        pub stale: bool,
        /// When it was checked.
        pub checked_at: Option<String>,
        /// What went wrong with the check.
        pub detail: Option<String>,
        /// Whether its sign-in is apart from the machine user's own.
        pub isolation: Option<Isolation>,
        /// What it can be given.
        pub capabilities: Option<ProviderCapabilities>,
    }
}

impl CatalogGroup {
    /// All of the group's models, in order.
    pub fn models(&self) -> impl Iterator<Item = &CatalogModel> {
        self.providers.iter().flat_map(|vendor| &vendor.subsections).flat_map(|part| &part.models)
    }
}

open_enums! {
    /// How fresh a catalog has to be.
    pub enum CatalogMode {
        /// The last one built.
        Cached = "cached",
        /// The last one built, while an old one is rebuilt in the background.
        RefreshStale = "refresh-stale",
        /// A new one.
        Force = "force",
    }
}
