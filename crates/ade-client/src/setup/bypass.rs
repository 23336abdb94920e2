//! Finds a provider that the runtime has started past our launcher.

use std::path::Path;
use std::sync::Arc;

use ade_confine::Guard;
use ade_protocol::action::GetSummary;
use ade_protocol::config::Provider;
use ade_runtime::Running;

use super::Binding;
use super::processes::with_processes;
use super::stamps::stamp_of;
use crate::connection::Link;
use crate::util::blocking;
use crate::{Error, Result};

/// Whether a provider that has run a turn of this session is past our launcher, which the host has
/// not accepted. If it is, no thread gets a message to it any more.
pub(crate) async fn is_unconfined(
    thread: &Binding,
    link: Arc<Link>,
    (session_id, provider): (String, Provider),
) -> Result<bool> {
    let (its_link, id, its_provider) = (link.clone(), session_id.clone(), provider.clone());
    let look = move || {
        let site = &its_link.site;
        Ok((site.lacks_proof(&its_provider, &id), site.has_old_proof(&its_provider, &id)))
    };
    let (lacks_proof, has_old_proof) = blocking(look).await?;
    // Twice, since a launcher that becomes its provider between two reads looks like neither.
    if !(lacks_proof || (has_old_proof && runs_bare(thread).await? && runs_bare(thread).await?)) {
        return Ok(false);
    }
    // Another client may have switched the provider, or have started another runtime.
    let summary = link.call(Some(&session_id), &GetSummary::new()).await?;
    if summary.provider != provider {
        return Ok(false);
    }
    let is_strict = summary.strict_mcp_config == Some(true);
    let note = move || {
        // The host has accepted that for this session, and it says nothing of the others.
        if link.guard(&provider, is_strict) == Guard::None {
            return Ok(false);
        }
        if !link.site.was_bypassed(&provider) {
            tracing::warn!("this runtime starts {provider} without the launcher that confines it");
        }
        let noted = link.site.note_bypass(&provider, &session_id).map_err(Error::disk);
        noted.err().inspect(|error| tracing::warn!(%error, "other clients are not told of that"));
        Ok(true)
    };
    Ok(blocking(note).await? && thread.facts().record.accepts_less != Some(true))
}

/// Whether the thread has a provider's process that is no launcher, and that none has stamped.
async fn runs_bare(thread: &Binding) -> Result<bool> {
    let is_launcher = |it: &Running| {
        let script = it.arguments().get(1).map(Path::new);
        script.zip(it.variable("ADESDK_LAUNCHERS")).is_some_and(|(it, ours)| it.starts_with(ours))
    };
    with_processes(thread, move |_, providers| {
        !providers.is_empty()
            && !providers.iter().any(|it| is_launcher(it) || stamp_of(it).is_some())
    })
    .await
}
