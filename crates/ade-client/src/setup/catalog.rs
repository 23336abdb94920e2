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

struct Names {
    model: String,
    efforts: Vec<String>,
}

#[derive(Default)]
pub(crate) struct CatalogCache {
    /// By model id, from the last catalog that was read.
    names: Mutex<Option<HashMap<String, Names>>>,
    /// Lets the first reader of the names fetch them for all.
    loading: tokio::sync::Mutex<()>,
    /// Tells the change streams to look now.
    pub(crate) refreshed: Notify,
}

impl CatalogCache {
    pub(crate) fn display_name(&self, id: &str) -> Option<String> {
        lock(&self.names).as_ref()?.get(id).map(|names| names.model.clone())
    }

    /// Whether the model is known to have reasoning efforts, and this is none of them.
    pub(super) fn lacks_effort(&self, id: &str, effort: &str) -> bool {
        let is_other = |offered: &String| !offered.eq_ignore_ascii_case(effort);
        let all = lock(&self.names);
        let names = all.as_ref().and_then(|all| all.get(id));
        names.is_some_and(|it| !it.efforts.is_empty() && it.efforts.iter().all(is_other))
    }

    pub(crate) async fn read(&self, hub: &Hub, mode: CatalogMode) -> Result<Catalog> {
        let catalog = hub.read(None, &ModelCatalog::new(mode)).await?;
        let models = catalog.groups.iter().flat_map(|group| group.models());
        let names = models.map(|model| {
            let efforts = model.reasoning_efforts.iter().map(|it| it.effort.clone()).collect();
            (model.id.clone(), Names { model: model.display_name.clone(), efforts })
        });
        *lock(&self.names) = Some(names.collect());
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
