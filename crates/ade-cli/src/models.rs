//! `ade-chat models`: the catalog, and why a provider is missing from it.

use std::collections::BTreeMap;

use ade_sdk::{Ade, Model, Provider};

use crate::failure::{Failure, Outcome};
use crate::open;
use crate::open::model::{self, runs_on};
use crate::output::{self, BOLD, DIM, GREEN, PLAIN, show};
use crate::providers::{Trouble, lacks_opencode, trouble};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this provider's
    #[arg(long, value_name = "P", value_parser = open::provider)]
    provider: Option<Provider>,
    /// Those that cannot be used here too, as --json always does
    #[arg(long)]
    all: bool,
    /// Have the runtime build its catalog anew
    #[arg(long)]
    refresh: bool,
}

pub(crate) async fn run(ade: &Ade, args: Args, json: bool) -> Outcome {
    let is_wanted = |provider: &Provider| args.provider.as_ref().is_none_or(|one| one == provider);
    let statuses = ade.providers().status().await?;
    let needs_refresh =
        args.refresh || (is_wanted(&Provider::OpenCode) && lacks_opencode(&statuses));
    let models = match needs_refresh {
        true => ade.models().refresh().await?,
        false => ade.models().list().await?,
    };
    let listed: Vec<_> = (models.iter())
        .filter(|model| is_wanted(&model.provider) || is_wanted(runs_on(model)))
        .collect();
    if let Some(name) = args.provider.as_ref().filter(|name| !statuses.contains_key(name))
        && listed.is_empty()
    {
        let known = statuses.keys().map(Provider::as_str).collect::<Vec<_>>().join(", ");
        return Err(Failure::invalid(format!("there is no provider {name}; choose from {known}")));
    }
    if json {
        return show(output::json(&listed)?).await;
    }

    let default = model::default(&models, &statuses).map(|model| &model.id);
    let is_usable = |model: &Model| {
        model.is_available && statuses.get(runs_on(model)).is_none_or(|status| status.installed)
    };
    let row = |model: &&Model| {
        let mark = match model {
            _ if Some(&model.id) == default => (GREEN, "default"),
            _ if !is_usable(model) => (DIM, "unavailable"),
            _ => (PLAIN, ""),
        };
        [
            (BOLD, model.id.clone()),
            (PLAIN, runs_on(model).to_string()),
            (PLAIN, model.display_name.clone()),
            (DIM, model.reasoning_efforts.join(" ")),
            (mark.0, mark.1.into()),
        ]
    };
    let head = ["MODEL", "PROVIDER", "NAME", "EFFORTS", ""].map(|name| (DIM, name.into()));
    let shown = listed.iter().filter(|model| args.all || is_usable(model));
    let rows: Vec<_> = [head].into_iter().chain(shown.map(row)).collect();
    if rows.len() > 1 {
        show(output::table(&rows)).await?;
    } else {
        output::warning("no model can be used yet");
    }
    // Newer runtimes say the same of each provider that they have not downloaded.
    let mut troubled = BTreeMap::<_, Vec<&str>>::new();
    for status in statuses.values().filter(|status| is_wanted(&status.provider)) {
        if let Some(Trouble { state, remedy: Some(remedy) }) = trouble(status) {
            troubled.entry((state, remedy)).or_default().push(&status.display_name);
        }
    }
    for ((state, remedy), names) in troubled {
        output::note(&format!("{}: {state}; {remedy}", names.join(", ")));
    }
    Ok(())
}
