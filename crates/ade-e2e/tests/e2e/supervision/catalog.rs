//! Providers, models, and the streams of their changes.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::{ErrorCode, ModelFilter, OpenOptions, Provider, ProviderStatuses, StatusSource};
use anyhow::Result;
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::fails;
use crate::support::{CURRENT, at_once};

const PROBE: &str = "providers.status";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL.only(&[Agent::OpenCode]), the_catalog_offers_what_is_installed),
        Scenario::new(Backends::REAL.only(&[Agent::OpenCode]), a_poll_finds_anothers_refresh),
        Scenario::new(CURRENT, a_status_is_probed_or_derived),
        Scenario::new(CURRENT, changes_are_polled_only_while_somebody_listens),
        Scenario::new(CURRENT, a_refresh_is_told_at_once),
    ]
}

async fn the_catalog_offers_what_is_installed(lab: Lab) -> Result<()> {
    lab.list_every_provider()?;
    let ade = lab.builder().start().await?;
    let (providers, models) = (ade.providers(), ade.models());
    let refreshed = models.refresh().await?;
    let local = refreshed.iter().find(|model| model.id == lab.model_id());
    let local = local.expect("the local model is not listed");
    assert_eq!(local.provider.as_str(), "ollama");
    assert_eq!(models.list().await?, refreshed);

    let fresh = providers.refresh().await?;
    let probed = fresh.values().filter(|status| status.source == StatusSource::Probed);
    assert_eq!(probed.count(), if lab.backend().is_old() { 6 } else { 13 });
    let (present, absent) = (&fresh[&Provider::OpenCode], &fresh[&Provider::Droid]);
    assert!(present.installed && present.binary_path.is_some(), "{present:?}");
    // The real runtime gives a program 5 s to print its version, which a busy machine can miss.
    assert!(present.version.is_some() || lab.backend().is_real(), "{present:?}");
    let server = &fresh[&local.provider];
    assert!(server.available && server.source == StatusSource::Derived, "{server:?}");
    let remedy = if lab.backend().is_old() { &absent.install_command } else { &absent.detail };
    assert!(!absent.installed && remedy.is_some(), "{absent:?}");
    assert_eq!(providers.status().await?[&Provider::OpenCode].version, present.version);
    assert!(providers.changes().next().await.unwrap()[&Provider::OpenCode].installed);

    let filter = ModelFilter::new().providers([Provider::Droid, Provider::Codex]);
    let default = models.default_model(&filter).await?.unwrap();
    assert!(default.provider == Provider::Codex && default.is_default, "{default:?}");
    assert!(default.reasoning_efforts.contains(default.default_reasoning_effort.as_ref().unwrap()));
    let sonnet = ModelFilter::new().prefer(|model| f64::from(model.id.contains("sonnet")));
    let sonnet = models.default_model(&sonnet).await?.unwrap();
    assert!(sonnet.id.contains("sonnet"));
    for model in [&default, local] {
        let options = OpenOptions::new().model(model.provider.clone(), &model.id);
        assert_eq!(ade.threads().open(&model.id, options).await?.model().model_id, model.id);
    }
    Ok(ade.dispose().await?)
}

/// Runtime 1.2.77 lists local models only after a refresh, and tells no other client of it.
async fn a_poll_finds_anothers_refresh(lab: Lab) -> Result<()> {
    let ade = lab.builder().catalog_poll_interval(Duration::from_millis(200)).start().await?;
    let (mut models, mut providers) = (ade.models().changes(), ade.providers().changes());
    let local = Provider::from("ollama");
    let is_offered =
        |statuses: ProviderStatuses| statuses.get(&local).is_some_and(|one| one.available);
    assert!(!is_offered(providers.next().await.unwrap()));

    let other = lab.builder().start().await?;
    other.models().refresh().await?;
    other.dispose().await?;
    while models.next().await.unwrap().iter().all(|model| model.id != lab.model_id()) {}
    while !is_offered(providers.next().await.unwrap()) {}
    Ok(ade.dispose().await?)
}

async fn a_status_is_probed_or_derived(lab: Lab) -> Result<()> {
    let odd = json!({"requiresConfiguration": true, "connected": false, "stale": true});
    lab.script(|script| {
        (script.model("zed", "zed/a", odd).model(
            "zed",
            "zed/b",
            json!({"isAvailable": false, "connected": false}),
        ))
        .provider("codex", json!({"docsUrl": "docs", "stale": true, "detail": "slow", "installCommand": "install codex"}))
    })
    .await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (providers, control) = (ade.providers(), lab.control().await?);
    let status = async |name: &str| -> Result<Value> {
        let mut status = json!(providers.status().await?)[name].take();
        assert!(status["checkedAt"].take().as_str().unwrap().ends_with('Z'));
        status["capabilities"] = status["capabilities"]["multipleAccounts"].clone();
        Ok(status)
    };
    let probed = json!({
        "provider": "codex", "displayName": "Codex CLI", "installed": true,
        "binaryPath": "/mock/codex", "version": "1.0.0", "authenticated": true,
        "authMethod": "api-key", "installCommand": "install codex", "loginCommand": "codex login",
        "docsUrl": "docs", "available": true, "requiresConfiguration": false, "modelCount": 3,
        "stale": true, "source": "probed", "checkedAt": null, "detail": "slow",
        "isolation": "shared", "capabilities": true,
    });
    assert_eq!(status("codex").await?, probed);
    let derived = json!({
        "provider": "zed", "displayName": "zed", "installed": true, "binaryPath": null,
        "version": null, "authenticated": false, "authMethod": null, "installCommand": null,
        "loginCommand": null, "docsUrl": null, "available": true, "requiresConfiguration": true,
        "modelCount": 2, "stale": true, "source": "derived", "checkedAt": null, "detail": null,
        "isolation": null, "capabilities": null,
    });
    assert_eq!(status("zed").await?, derived);
    providers.refresh().await?;
    let probes = control.calls_of(PROBE).await?;
    assert_eq!(
        probes.iter().map(|args| &args["refresh"]).collect::<Vec<_>>(),
        [false, false, true]
    );
    let newer = ade.models().list().await?.pop().unwrap();
    assert!(!newer.provider.is_known() && !newer.is_available, "{newer:?}");

    // A cut is no verdict on the providers, but a probe that fails leaves only the catalog.
    control.answer(PROBE, Answer::cut().times(1)).await?;
    assert_eq!(status("codex").await?, probed);
    control.answer(PROBE, Answer::error("No shell.").times(1)).await?;
    assert_eq!(status("codex").await?["source"], "derived");
    control.answer("modelCatalog", Answer::error("No catalog.")).await?;
    fails(ade.models().list().await, ErrorCode::RpcError, &["No catalog."]);
    assert_eq!(status("codex").await?["modelCount"], 0);
    ade.dispose().await?;

    lab.script(|script| script.without_capability("providers")).await?;
    let ade = lab.builder().start().await?;
    let statuses = ade.providers().refresh().await?;
    assert!(
        statuses.len() == 4 && statuses.values().all(|one| one.source == StatusSource::Derived)
    );
    assert!(lab.control().await?.calls_of(PROBE).await?.is_empty());
    Ok(ade.dispose().await?)
}

async fn changes_are_polled_only_while_somebody_listens(lab: Lab) -> Result<()> {
    let ade = lab.builder().catalog_poll_interval(Duration::ZERO).start().await?;
    let control = lab.control().await?;
    let count = async |name| control.calls_of(name).await.unwrap().len();
    let polls = async |name, more| control.wait_for_calls(name, count(name).await + more).await;

    let mut models = ade.models().changes();
    polls("modelCatalog", 2).await?;
    control.model("codex", "openai/gpt-5.5", json!({"description": "No news."})).await?;
    control.answer("modelCatalog", Answer::error("Busy.").times(1)).await?;
    polls("modelCatalog", 3).await?;
    assert_eq!((models.next().now_or_never(), count(PROBE).await), (None, 0));
    control.model("codex", "openai/gpt-5.5", json!({"connected": false})).await?;
    let changed = models.next().await.unwrap();
    assert_eq!(changed, ade.models().list().await?);
    assert_eq!(changed.iter().filter(|model| !model.connected).count(), 1);

    let mut providers = ade.providers().changes();
    assert!(providers.next().await.unwrap()[&Provider::Claude].installed);
    polls(PROBE, 3).await?;
    assert_eq!(providers.next().now_or_never(), None);
    control.provider("claude", json!({"installed": false})).await?;
    assert!(!providers.next().await.unwrap()[&Provider::Claude].installed);
    assert!(control.calls_of(PROBE).await?.iter().all(|args| args["refresh"] == false));

    // The stream that is left serves as a clock.
    drop(providers);
    polls("modelCatalog", 3).await?;
    let probes = count(PROBE).await;
    polls("modelCatalog", 10).await?;
    assert_eq!(count(PROBE).await, probes);
    Ok(ade.dispose().await?)
}

async fn a_refresh_is_told_at_once(lab: Lab) -> Result<()> {
    let ade = lab.builder().catalog_poll_interval(Duration::MAX).start().await?;
    let (control, mut models) = (lab.control().await?, ade.models().changes());
    control.wait_for_calls("modelCatalog", 1).await?;
    let mut providers = ade.providers().changes();
    providers.next().await;

    control.provider("codex", json!({"version": "2.0.0"})).await?;
    let refreshed = ade.providers().refresh().await?.remove(&Provider::Codex).unwrap();
    assert_eq!(providers.next().await.unwrap()[&Provider::Codex].version, refreshed.version);
    control.model("pi", "pi/new", json!({})).await?;
    ade.models().refresh().await?;
    assert!(models.next().await.unwrap().iter().any(|model| model.id == "pi/new"));
    Ok(ade.dispose().await?)
}
