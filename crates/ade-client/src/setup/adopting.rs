//! What an `open` changes about a thread that is bound.

use ade_protocol::ErrorCode;

use super::binding::have_same_rules;
use super::budget::offer_budget;
use super::confinement::{Occasion, check_change, check_confined, confine_anew, in_force};
use super::headers::with_own_values;
use super::onward::check_fallbacks;
use super::paying::replace_payer;
use super::servers::replace_servers;
use super::settings::replace_attachment_roots;
use super::validate::check_further_dirs;
use super::{Binding, Options, Watch};
use crate::util::boxed;
use crate::{Error, Result};

/// Applies the options that count for a thread that exists, and the tools of any.
#[boxed]
pub(crate) async fn adopt(thread: &Binding, options: &Options, is_resumed: bool) -> Result<()> {
    let (key, _turn) = (&thread.key, thread.turn.lock().await);
    options.check_not_narrower(&thread.facts().record)?;
    tighten(thread, options).await?;
    let servers = if is_resumed { &options.mcp_servers } else { options.given_servers() };
    thread.facts().given_servers.extend(with_own_values(servers));
    if is_resumed {
        replace_fallbacks(thread, options).await?;
        replace_payer(thread, &options.payer).await?;
        let record = thread.record();
        options.warn_of_ignored(key, &record);
        offer_budget(thread, options.budget).await?;
        if let Some(roots) = &options.refresh_attachment_roots {
            replace_attachment_roots(thread, roots).await?;
        }
        if let Some(servers) = &options.refresh_mcp_servers {
            let accepts_less = record.accepts_less == Some(true);
            match replace_servers(thread, servers.clone()).await {
                // A thread that runs a turn must still open, if only to be interrupted.
                Err(error) if error.code() == ErrorCode::TurnInFlight => {
                    thread.facts().next_servers = Some(servers.clone());
                }
                Err(error) if error.code() == ErrorCode::Unsupported && accepts_less => {
                    tracing::warn!(key, "`refresh_mcp_servers` is ignored: {error}");
                }
                outcome => outcome?,
            }
        }
    }
    check_confined(thread, false).await?;
    #[cfg(feature = "tools")]
    if !options.tools.is_empty() {
        super::tools::serve_tools(thread, &options.tools).await?;
    }
    Ok(())
}

/// Applies what `options` say of the thread's reach. If that cannot be kept, nothing changes.
async fn tighten(thread: &Binding, options: &Options) -> Result<()> {
    let has_dirs = options.readable_dirs.is_some() || options.writable_dirs.is_some();
    if (options.permissions.is_some() || has_dirs) && thread.reload_permissions().await? {
        confine_anew(thread, Occasion::Bind).await?;
    }
    let (record, was_watched) = (thread.record(), thread.watch());
    let (mut filled, watch) =
        (record.clone(), Watch { before: was_watched.before || options.watches, ..was_watched });
    options.fill_reach(&mut filled);
    check_further_dirs(&filled.readable_dirs, &filled.writable_dirs)?;
    let has_same_rules = have_same_rules(&filled, &record);
    let is_stricter = !has_same_rules || watch != was_watched;
    // After a restart of the host, a turn may run that asks about every call already.
    let is_seen = has_same_rules && in_force(&thread.facts()).is_some_and(|it| it.plan.is_watched);
    if is_stricter && check_change(thread, filled.clone(), watch).await?.is_running() && !is_seen {
        let message = "a turn is running under other rules, or unseen by the hook, so \
                       nothing was changed; resume the thread and interrupt it, or wait for its end";
        return Err(Error::new(ErrorCode::TurnInFlight, message));
    }
    if filled != record {
        let options = options.clone();
        thread.amend(move |record| options.fill_reach(record)).await?;
    }
    thread.facts().is_watched = watch.before;
    match (is_stricter, filled != record) {
        // A turn that the runtime begins by itself must not find the old provider.
        (true, _) => confine_anew(thread, Occasion::Message).await,
        (_, true) => confine_anew(thread, Occasion::Bind).await,
        _ => Ok(()),
    }
}

async fn replace_fallbacks(thread: &Binding, options: &Options) -> Result<()> {
    let (stored, mut record) = (thread.record().fallback_models, thread.record());
    options.fill_fallbacks(&mut record);
    if options.fallback_models.is_some() {
        check_fallbacks(&thread.context, &thread.key, &record, thread.watch().before).await?;
    }
    match record.fallback_models {
        same if same == stored => Ok(()),
        new => thread.amend(move |record| record.fallback_models.clone_from(&new)).await,
    }
}
