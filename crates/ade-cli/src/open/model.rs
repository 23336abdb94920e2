//! The model of a new thread, from as little as the user has said.

use ade_sdk::{Ade, Model, ModelFilter, Provider, ProviderStatuses, pick_default_model};

use crate::failure::{Failure, Outcome};

pub(super) async fn choose(
    ade: &Ade,
    provider: Option<Provider>,
    model: Option<String>,
) -> Outcome<(Provider, String)> {
    match (provider, model) {
        (Some(provider), Some(model)) => Ok((provider, model)),
        (None, Some(model)) if model.starts_with("opencode/") => Ok((Provider::OpenCode, model)),
        (None, Some(name)) => {
            let is_named =
                |one: &&Model| one.id == name || one.runtime_model_id == Some(name.clone());
            let found = look_up(ade, |models| models.iter().find(is_named)).await?;
            found.ok_or_else(|| {
                Failure::invalid(format!(
                    "the catalog has no model {name:?}; take one from `ade-chat models`, or add \
                     --provider"
                ))
            })
        }
        (Some(provider), None) => {
            let found = look_up(ade, |models| default_of(models, &provider)).await?;
            found.ok_or_else(|| {
                Failure::invalid(format!(
                    "the provider {:?} offers no model; see `ade-chat models`, or add --model",
                    provider.as_str()
                ))
            })
        }
        (None, None) => {
            let statuses = ade.providers().status().await?;
            let found = look_up(ade, |models| default(models, &statuses)).await?;
            found.ok_or_else(|| {
                let message = "no provider is ready, so a new thread has no model; `ade-chat \
                               doctor` says how to set one up";
                Failure::invalid(message)
            })
        }
    }
}

/// Builds the catalog anew, which takes seconds, only if the last one has no answer.
async fn look_up(
    ade: &Ade,
    pick: impl Fn(&[Model]) -> Option<&Model>,
) -> Outcome<Option<(Provider, String)>> {
    let choice = |model: &Model| (runs_on(model).clone(), model.id.clone());
    match pick(&ade.models().list().await?) {
        Some(model) => Ok(Some(choice(model))),
        None => Ok(pick(&ade.models().refresh().await?).map(choice)),
    }
}

/// The default of a provider that is signed in, else of one that is installed: a local model needs
/// no login. The catalog alone is no guide, since it offers the models of missing providers too.
pub(crate) fn default<'a>(models: &'a [Model], statuses: &ProviderStatuses) -> Option<&'a Model> {
    let mut installed: Vec<_> = statuses.values().filter(|status| status.installed).collect();
    installed.sort_by_key(|status| !status.authenticated);
    installed.into_iter().find_map(|status| default_of(models, &status.provider))
}

fn default_of<'a>(models: &'a [Model], provider: &Provider) -> Option<&'a Model> {
    let own = models.iter().filter(|model| runs_on(model) == provider);
    let groups: Vec<_> = own.map(|model| model.provider.clone()).collect();
    pick_default_model(models, &ModelFilter::new().providers(groups))
}

/// The catalog has OpenCode's local models in groups of their own, such as `ollama`.
pub(crate) fn runs_on(model: &Model) -> &Provider {
    if model.id.starts_with("opencode/") { &Provider::OpenCode } else { &model.provider }
}
