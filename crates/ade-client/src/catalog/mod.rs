//! The providers and models that the runtime knows of.

mod models;
mod providers;
mod watch;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use ade_protocol::action::ModelCatalog;
use ade_protocol::catalog::{Catalog, CatalogMode};
use ade_protocol::config::Provider;
use tokio::sync::Notify;

pub use self::models::{Model, ModelFilter, Models, pick_default_model};
pub use self::providers::{ProviderStatus, ProviderStatuses, Providers, StatusSource};
use crate::Result;
use crate::client::Shared;
use crate::util::lock;

/// How long opening or listing threads waits for the names of their models.
const NAMES_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct CatalogCache {
    /// Display names by model id, from the last catalog that was read.
    names: Mutex<Option<HashMap<String, String>>>,
    /// Lets the first reader of the names fetch them for all.
    loading: tokio::sync::Mutex<()>,
    /// Tells the change streams to look now.
    refreshed: Notify,
}

impl CatalogCache {
    pub(crate) fn display_name(&self, id: &str) -> Option<String> {
        lock(&self.names).as_ref()?.get(id).cloned()
    }
}

impl Shared {
    async fn read_catalog(&self, mode: CatalogMode) -> Result<Catalog> {
        let catalog = self.read(None, &ModelCatalog::new(mode)).await?;
        let models = catalog.groups.iter().flat_map(|group| group.models());
        let names = models.map(|model| (model.id.clone(), model.display_name.clone())).collect();
        *lock(&self.catalog.names) = Some(names);
        Ok(catalog)
    }

    /// The provider that runs a model, if the catalog has that id.
    pub(crate) async fn provider_of(&self, model_id: &str) -> Result<Option<Provider>> {
        if model_id.starts_with("opencode/") {
            return Ok(Some(Provider::OpenCode));
        }
        let mut groups = self.read_catalog(CatalogMode::Cached).await?.groups.into_iter();
        Ok(groups.find(|group| group.models().any(|model| model.id == model_id)).map(|it| it.key))
    }

    /// Makes sure that display names are known. A failure costs only the names.
    pub(crate) async fn load_model_names(&self) {
        let load = async {
            let _turn = self.catalog.loading.lock().await;
            if lock(&self.catalog.names).is_none()
                && let Err(error) = self.read_catalog(CatalogMode::Cached).await
            {
                self.report("modelCatalog", &error);
            }
        };
        if tokio::time::timeout(NAMES_WAIT, load).await.is_err() {
            tracing::warn!("the model catalog is slow, so models have no display names for now");
            lock(&self.catalog.names).get_or_insert_default();
        }
    }
}
