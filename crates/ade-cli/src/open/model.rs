//! The model of a new thread, from as little as the user has said.

use ade_sdk::{
    Ade, Error, ErrorCode, Model, ModelFilter, Provider, ProviderStatuses, pick_default_model,
};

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
            found.map(|model| (model.provider, model.id)).ok_or_else(|| {
                Failure::invalid(format!(
                    "the catalog has no model {name:?}; take one from `ade-chat models`, or add \
                     --provider"
                ))
            })
        }
        (Some(provider), None) => {
            let filter = ModelFilter::new().providers([provider.clone()]);
            let found = look_up(ade, |models| pick_default_model(models, &filter)).await?;
            found.map(|model| (model.provider, model.id)).ok_or_else(|| {
                Failure::invalid(format!(
                    "the provider {:?} offers no model; see `ade-chat models`, or add --model",
                    provider.as_str()
                ))
            })
        }
        (None, None) => {
            let statuses = ade.providers().status().await?;
            let found = look_up(ade, |models| default(models, &statuses)).await?;
            found.map(|model| (model.provider, model.id)).ok_or_else(|| {
                let message = "no provider is ready, so a new thread has no model; `ade-chat \
                               doctor` says how to set one up";
                Error::new(ErrorCode::InvalidOption, message).into()
            })
        }
    }
}

/// Builds the catalog anew, which takes seconds, only if the last one has no answer.
async fn look_up(ade: &Ade, pick: impl Fn(&[Model]) -> Option<&Model>) -> Outcome<Option<Model>> {
    match pick(&ade.models().list().await?) {
        Some(model) => Ok(Some(model.clone())),
        None => Ok(pick(&ade.models().refresh().await?).cloned()),
    }
}

/// The default of a provider that is signed in, else of one that is installed: a local model needs
/// no login. The catalog alone is no guide, since it offers the models of missing providers too.
pub(crate) fn default<'a>(models: &'a [Model], statuses: &ProviderStatuses) -> Option<&'a Model> {
    let mut installed: Vec<_> = statuses.values().filter(|status| status.installed).collect();
    installed.sort_by_key(|status| !status.authenticated);
    let providers = installed.into_iter().map(|status| status.provider.clone());
    pick_default_model(models, &ModelFilter::new().providers(providers))
}
