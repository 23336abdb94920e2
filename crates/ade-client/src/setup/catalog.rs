//! The runtime's catalog of models, and the names in it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use ade_protocol::action::ModelCatalog;
use ade_protocol::catalog::{Catalog, CatalogMode};
use ade_protocol::config::Provider;
use tokio::sync::Notify;

use crate::Result;
use crate::connection::Hub;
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
    pub(crate) refreshed: Notify,
}

impl CatalogCache {
    pub(crate) fn display_name(&self, id: &str) -> Option<String> {
        lock(&self.names).as_ref()?.get(id).cloned()
    }

    pub(crate) async fn read(&self, hub: &Hub, mode: CatalogMode) -> Result<Catalog> {
        let catalog = hub.read(None, &ModelCatalog::new(mode)).await?;
        let models = catalog.groups.iter().flat_map(|group| group.models());
        let names = models.map(|model| (model.id.clone(), model.display_name.clone())).collect();
        *lock(&self.names) = Some(names);
        Ok(catalog)
    }

    /// The provider that runs a model, if the catalog has that id.
    pub(crate) async fn provider_of(&self, hub: &Hub, model_id: &str) -> Result<Option<Provider>> {
        if model_id.starts_with("opencode/") {
            return Ok(Some(Provider::OpenCode));
        }
        let mut groups = self.read(hub, CatalogMode::Cached).await?.groups.into_iter();
        Ok(groups.find(|group| group.models().any(|model| model.id == model_id)).map(|it| it.key))
    }

    /// Makes sure that display names are known. A failure costs only the names.
    pub(crate) async fn load_names(&self, hub: &Hub) {
        let load = async {
            let _turn = self.loading.lock().await;
            if lock(&self.names).is_none()
                && let Err(error) = self.read(hub, CatalogMode::Cached).await
            {
                hub.report("modelCatalog", &error);
            }
        };
        if tokio::time::timeout(NAMES_WAIT, load).await.is_err() {
            tracing::warn!("the model catalog is slow, so models have no display names for now");
            lock(&self.names).get_or_insert_default();
        }
    }
}
