//! The model catalog, and the choice of a default from it.

use std::fmt;
use std::sync::Arc;

use ade_protocol::catalog::{CatalogGroup, CatalogMode, CatalogModel};
use ade_protocol::config::Provider;
use serde::{Deserialize, Serialize};

use super::watch;
use crate::api::Ade;
use crate::feed::Item;
use crate::setup::Context;
use crate::util::not_empty;
use crate::{Result, Subscription};

/// One model of the catalog.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Model {
    /// The id that opens a thread.
    pub id: String,
    /// Its name, for people.
    pub display_name: String,
    /// The provider's own name for it.
    pub runtime_model_id: Option<String>,
    /// Its group in the catalog, which may be one that [`Provider`] does not know: local models are
    /// under `ollama` and `lmstudio`, though OpenCode runs them.
    pub provider: Provider,
    /// Whether the runtime offers it. On 1.2.77 this does not mean that its provider is installed.
    pub is_available: bool,
    /// Whether it is its provider's default.
    pub is_default: bool,
    /// Whether the runtime takes its provider to be signed in.
    pub connected: bool,
    /// Whether it must be set up first.
    pub requires_configuration: bool,
    /// The reasoning efforts that it offers.
    pub reasoning_efforts: Vec<String>,
    /// The one it uses by default.
    pub default_reasoning_effort: Option<String>,
    /// What it is good for.
    pub description: Option<String>,
}

impl Model {
    fn new(group: &CatalogGroup, model: CatalogModel) -> Self {
        Self {
            id: model.id,
            display_name: model.display_name,
            runtime_model_id: not_empty(model.runtime_model_id),
            provider: model.group_key.or(model.provider).unwrap_or_else(|| group.key.clone()),
            is_available: model.is_available != Some(false),
            is_default: model.is_default,
            connected: model.connected,
            requires_configuration: model.requires_configuration,
            reasoning_efforts: model.reasoning_efforts.into_iter().map(|one| one.effort).collect(),
            default_reasoning_effort: not_empty(model.default_reasoning_effort),
            description: not_empty(model.description),
        }
    }
}

impl Item for Vec<Model> {}

/// The model catalog. [`Ade::models`] makes this handle.
#[derive(Debug, Clone)]
pub struct Models(Ade);

impl Models {
    pub(crate) fn new(ade: Ade) -> Self {
        Self(ade)
    }

    /// Every model, in the runtime's order, from the last catalog that it built.
    ///
    /// # Errors
    ///
    /// If the runtime cannot be asked.
    pub async fn list(&self) -> Result<Vec<Model>> {
        read(self.0.context(), CatalogMode::RefreshStale).await
    }

    /// Has the runtime build the catalog anew, which takes seconds. Runtime 1.2.77 lists
    /// OpenCode's models, local ones among them, only after this.
    ///
    /// # Errors
    ///
    /// If the runtime cannot be asked.
    pub async fn refresh(&self) -> Result<Vec<Model>> {
        let models = read(self.0.context(), CatalogMode::Force).await?;
        self.0.context().catalog.refreshed.notify_waiters();
        Ok(models)
    }

    /// The model that a new thread should use: [`pick_default_model`] on the current catalog.
    ///
    /// # Errors
    ///
    /// If the runtime cannot be asked.
    pub async fn default_model(&self, filter: &ModelFilter) -> Result<Option<Model>> {
        Ok(pick_default_model(&self.list().await?, filter).cloned())
    }

    /// The whole catalog, each time a model comes or goes, or changes in whether it is available,
    /// connected or the default. The runtime is polled only while the stream exists.
    pub fn changes(&self) -> Subscription<Vec<Model>> {
        fn essence(model: &Model) -> (&str, bool, bool, bool) {
            (&model.id, model.is_available, model.connected, model.is_default)
        }
        watch::changes(
            self.0.context(),
            "models.onChange",
            |context| async move { read(&context, CatalogMode::RefreshStale).await },
            |last, now| {
                last.is_some_and(|last| last.iter().map(essence).ne(now.iter().map(essence)))
            },
        )
    }
}

async fn read(context: &Context, mode: CatalogMode) -> Result<Vec<Model>> {
    let catalog = context.catalog.read(&context.hub, mode).await?;
    let groups = catalog.groups.iter();
    Ok(groups
        .flat_map(|group| group.models().map(|model| Model::new(group, model.clone())))
        .collect())
}

type Preference = Arc<dyn Fn(&Model) -> f64 + Send + Sync>;

/// Which models [`pick_default_model`] may choose from, and which it favours.
#[derive(Clone, Default)]
#[must_use]
pub struct ModelFilter {
    any: bool,
    providers: Option<Vec<Provider>>,
    prefer: Option<Preference>,
}

impl ModelFilter {
    /// Every model that is available and connected.
    pub fn new() -> Self {
        Self::default()
    }

    /// With `false`, models that are not available or not connected count too.
    pub fn available(self, only: bool) -> Self {
        Self { any: !only, ..self }
    }

    /// Only these providers, tried in this order.
    pub fn providers(self, providers: impl IntoIterator<Item = Provider>) -> Self {
        Self { providers: Some(providers.into_iter().collect()), ..self }
    }

    /// Within a provider, the highest score above zero wins. Any other score is no opinion.
    pub fn prefer(self, score: impl Fn(&Model) -> f64 + Send + Sync + 'static) -> Self {
        Self { prefer: Some(Arc::new(score)), ..self }
    }
}

impl fmt::Debug for ModelFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelFilter")
            .field("available", &!self.any)
            .field("providers", &self.providers)
            .finish_non_exhaustive()
    }
}

/// The model that a new thread should use: the preferred one, else the catalog's default, else the
/// first, among those that pass `filter`.
pub fn pick_default_model<'a>(models: &'a [Model], filter: &ModelFilter) -> Option<&'a Model> {
    let best_of = |provider: Option<&Provider>| {
        let pool = (models.iter())
            .filter(|model| filter.any || (model.is_available && model.connected))
            .filter(|model| provider.is_none_or(|provider| model.provider == *provider));
        let preferred = (pool.clone())
            .filter_map(|model| Some((filter.prefer.as_ref()?(model), model)))
            .filter(|(score, _)| score.is_finite() && *score > 0.0)
            .min_by(|(a, _), (b, _)| b.total_cmp(a));
        let default = || pool.clone().find(|model| model.is_default);
        preferred.map(|(_, model)| model).or_else(default).or_else(|| pool.clone().next())
    };
    match &filter.providers {
        Some(providers) => providers.iter().find_map(|provider| best_of(Some(provider))),
        None => best_of(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preference_beats_the_default_which_beats_the_order() {
        let model = |id: &str, provider, is_default, connected| Model {
            id: id.into(),
            provider,
            is_default,
            connected,
            is_available: true,
            ..Model::default()
        };
        let models = [
            model("offline", Provider::Pi, true, false),
            model("haiku", Provider::Claude, false, true),
            model("opus", Provider::Claude, true, true),
            model("gpt-a", Provider::Codex, false, true),
            model("gpt-b", Provider::Codex, false, true),
        ];
        let pick = |filter| pick_default_model(&models, &filter).map(|model| model.id.as_str());
        let all = ModelFilter::new;
        let gpt = |model: &Model| f64::from(model.id.starts_with("gpt"));

        assert_eq!(pick(all()), Some("opus"));
        assert_eq!(pick(all().available(false)), Some("offline"));
        assert_eq!(pick(all().providers([Provider::Pi, Provider::Codex])), Some("gpt-a"));
        assert_eq!(pick(all().providers([])), None);
        assert_eq!(pick(all().prefer(gpt)), Some("gpt-a"));
        assert_eq!(pick(all().providers([Provider::Claude]).prefer(gpt)), Some("opus"));
        assert_eq!(pick(all().prefer(|_| f64::INFINITY)), Some("opus"));
    }
}
