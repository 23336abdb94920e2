//! Changes to a thread that exists.

use std::path::PathBuf;

use ade_protocol::ErrorCode;
use ade_protocol::action::UpdateSession;
use ade_protocol::catalog::CatalogMode;
use ade_protocol::config::{Permissions, Provider};
use ade_protocol::event::Patch;
use ade_protocol::session::SessionSummary;
use ade_store::Record;
use semver::Version;

use super::confinement::confine_or_report;
use super::paying::restore_payer;
use super::processes::end_idle_provider;
use super::validate::{check_effort, no_such_effort};
use super::{Binding, Context, Facts};
use crate::{Error, Result};

/// The first runtime that takes attachment roots. Only its version tells.
const ROOTS_SINCE: Version = Version::new(1, 2, 82);

pub(super) async fn replace_attachment_roots(thread: &Binding, roots: &[PathBuf]) -> Result<()> {
    if thread.facts().record.attachment_roots.as_deref().unwrap_or_default() == roots {
        return Ok(());
    }
    let link = thread.context.hub.link().await?;
    if !link.predates(&ROOTS_SINCE) {
        let mut update = UpdateSession::new();
        update.attachment_roots = Some(roots.iter().map(|r| r.to_string_lossy().into()).collect());
        link.call(Some(&thread.session_id()), &update).await?;
    }
    let roots = roots.to_vec();
    thread.amend(move |record| record.attachment_roots = Some(roots.clone())).await
}

/// Refuses a message's effort that the catalog lacks for the model. The runtime would drop it.
pub(crate) fn check_offered_effort(thread: &Binding, asked: &str) -> Result<()> {
    let record = &thread.facts().record;
    let is_lacking = |id: &String| thread.context.catalog.lacks_effort(id, asked);
    match record.model_id.as_ref().is_some_and(is_lacking) && record.accepts_less != Some(true) {
        true => Err(no_such_effort(&record.model, asked)),
        false => Ok(()),
    }
}

/// Changes the session, and takes over what the runtime then says of it.
pub(crate) async fn update(thread: &Binding, update: &UpdateSession) -> Result<()> {
    if let Some(is_on) = update.fast_mode {
        ready_for_fast_mode(thread, is_on).await?;
    }
    let (mut effort, mut rest) = (UpdateSession::new(), update.clone());
    // First and alone, so that nothing else has changed if it is refused.
    if update.model_id.is_none() && matches!(update.reasoning_effort, Patch::Set(_)) {
        effort.reasoning_effort = std::mem::take(&mut rest.reasoning_effort);
    }
    for part in [effort, rest].iter().filter(|part| **part != UpdateSession::new()) {
        apply(thread, part).await?;
    }
    Ok(())
}

/// The runtime stores the flag for any model, and never tells Codex that it is off again.
async fn ready_for_fast_mode(thread: &Binding, is_on: bool) -> Result<()> {
    let (Context { hub, catalog, .. }, record) = (&*thread.context, thread.record());
    if hub.link().await?.features.is_scripted {
        return Ok(());
    }
    if !is_on {
        let must_forget =
            record.provider == Provider::Codex && thread.refresh_summary().await?.fast_mode;
        return if must_forget { end_idle_provider(thread).await } else { Ok(()) };
    }
    let all = catalog.read(hub, CatalogMode::Cached).await?;
    let mut models = all.groups.iter().flat_map(|group| group.models());
    let model = models.find(|model| Some(&model.id) == record.model_id.as_ref());
    let lacks_it = model.is_some_and(|it| !it.service_tiers.iter().any(|tier| tier == "fast"));
    if lacks_it && record.accepts_less != Some(true) {
        let message = format!("{} has no fast mode; use another model", record.model);
        return Err(Error::new(ErrorCode::Unsupported, message));
    }
    Ok(())
}

async fn apply(thread: &Binding, update: &UpdateSession) -> Result<()> {
    let stored = thread.record();
    let effort = match &update.reasoning_effort {
        Patch::Set(asked) => Some((asked, thread.refresh_summary().await?.reasoning_effort)),
        _ => None,
    };
    thread.call(update).await?;
    // The runtime drops a provider's session for some changes.
    thread.facts().last_look = None;
    // On 1.2.77 the update's own answer lacks the title and the reports.
    let summary = thread.refresh_summary().await?;
    if update.model_id.is_some() {
        thread.reload_permissions().await?;
        confine_or_report(thread, &summary).await;
        let Facts { record, capabilities, .. } = &*thread.facts();
        if record.provider != stored.provider {
            capabilities.warn_of_shortfalls(&thread.key, record);
            warn_of_refused_tools(&thread.key, record, &summary);
        }
    }
    thread.store_summary(&stored).await?;
    if thread.record().provider != stored.provider
        && let Err(error) = restore_payer(thread).await
    {
        // Here the default would pay for the next turn.
        if stored.accepts_less != Some(true) {
            let mut back = UpdateSession::new();
            back.model_id = Some(stored.model_id.unwrap_or(stored.model));
            Box::pin(apply(thread, &back)).await?;
        }
        return Err(error);
    }
    if let Some((asked, before)) = effort
        && let Err(refusal) = check_effort(&thread.record(), asked, &summary)
    {
        // The runtime has dropped the old one too.
        let mut back = UpdateSession::new();
        back.reasoning_effort = before.map_or(Patch::Cleared, Patch::Set);
        return thread.call(&back).await.and(Err(refusal));
    }
    store_effort(thread, &update.reasoning_effort).await
}

/// For the thread's forks and later sessions.
pub(crate) async fn store_effort(thread: &Binding, effort: &Patch<String>) -> Result<()> {
    match effort.change().map(Option::<&String>::cloned) {
        Some(effort) => thread.amend(move |r| r.reasoning_effort = effort.clone()).await,
        None => Ok(()),
    }
}

/// Claude runs an MCP tool only under a policy of the runtime's, which older sessions can lack.
fn warn_of_refused_tools(key: &str, record: &Record, summary: &SessionSummary) {
    if record.provider == Provider::Claude
        && record.permissions == Some(Permissions::Default)
        && summary.permission_policy.is_none()
        && !record.mcp_servers.is_empty()
    {
        tracing::warn!(key, "Claude refuses the tools and MCP servers of a thread as old as this");
    }
}
