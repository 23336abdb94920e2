//! Keeps a thread's provider confined: after each bind and switch, and before each message.

use std::sync::Arc;

use ade_confine::{Consents, Plan, Reach, Sender, Shell};
use ade_protocol::action::{GetSummary, UpdateSession};
use ade_protocol::config::{Permissions, Provider};
use ade_protocol::session::{Enforcement, SessionSummary};
use ade_store::Record;

use super::guards::{Session, Watch, plan_of};
use super::paying::returning_payer;
use super::stamps::end_if_stale;
use super::{Binding, Facts, folder, tools_with_consent};
use crate::util::{blocking, boxed};
use crate::{Error, Result};

/// What was put in force for a session on one provider.
#[derive(Clone)]
pub(super) struct Confinement {
    pub(super) provider: Provider,
    pub(super) plan: Arc<Plan>,
    pub(super) shell: Shell,
    pub(super) reach: Arc<Reach>,
    /// Why no message may go.
    shortfall: Option<Error>,
    /// Whether a file in the thread's folder, or another client, can change what holds.
    can_lapse: bool,
    /// Whether it has options that OpenCode takes only in a session that was made for it.
    pub(super) needs_new_session: bool,
}

/// Why a thread is confined now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// It may only be read, beside another client that runs it.
    Bind,
    /// This client is about to run it.
    Message,
}

pub(super) fn in_force(facts: &Facts) -> Option<&Confinement> {
    facts.confinement.as_ref().filter(|it| it.provider == facts.record.provider)
}

fn plan_in(key: &str, record: &Record, watch: Watch, summary: &SessionSummary) -> Plan {
    Plan { runtime_policy: summary.permission_policy.clone(), ..plan_of(key, record, watch) }
}

/// Gives the launcher the thread's plan, and the session the mode that goes with it.
#[boxed]
async fn confine(thread: &Binding, summary: &SessionSummary, occasion: Occasion) -> Result<()> {
    let link = thread.context.hub.link().await?;
    // A record from an old TypeScript client does not say what the session allows.
    if thread.record().permissions.is_none()
        && summary.permission_mode.as_deref() == Some("full-auto")
    {
        thread.amend(|record| record.permissions = Some(Permissions::AlwaysAllow)).await?;
    }
    let (record, watch) = (thread.record(), thread.watch());
    let (session_id, provider) = (record.session_id.clone(), record.provider.clone());
    let own = plan_in(&thread.key, &record, watch, summary);
    let takes_over = occasion == Occasion::Message && !summary.is_running();

    let (its_link, now) = (link.clone(), summary.clone());
    let prepare = move || {
        let (link, site, record) = (&*its_link, &its_link.site, &record);
        let is_strict = now.strict_mcp_config == Some(true);
        // Another client may watch it, and must go on seeing each call.
        let was_watched = site.is_watched(&record.session_id);
        let is_watched = own.is_watched || (was_watched && !takes_over);
        let plan = Plan { is_watched, ..own.clone() };
        let session = Session { link, record, plan: &plan, is_strict };
        let shell = session.shell();
        let reach = site.confine(&record.session_id, &plan, shell).map_err(Error::disk)?;
        let servers: Vec<_> = now.mcp_servers.keys().cloned().collect();
        let needs_new_session = session.withholds(&servers) && !session.always_withholds();
        let mut modes = session.modes(&now);
        if link.features.is_scripted && (was_watched || plan.is_governed()) {
            // A mock has no launcher to tell it.
            modes.insert("asksAbout", if plan.is_governed() { "everything" } else { "the usual" });
        }
        let assessment = Session { plan: &own, ..session }.assess(&reach);
        Ok((plan, shell, reach, modes, needs_new_session, assessment))
    };
    let (plan, shell, reach, modes, needs_new_session, (shortfall, report)) =
        blocking(prepare).await?;

    if !modes.is_empty() {
        let mut update = UpdateSession::new();
        update.permission_modes = modes;
        link.call(Some(&session_id), &update).await?;
        thread.facts().last_look = None;
    }
    // After that, since the runtime drops Claude's session if a dead provider is told of a mode.
    if takes_over && link.site.stamps(&provider) {
        end_if_stale(thread, &plan.stamp()).await?;
    }
    let can_lapse = link.lacks_launcher(&provider)
        || provider == Provider::OpenCode
        || plan.is_governed()
        || plan.is_audited
        // A provider may still run under the rules that it had before.
        || (!takes_over && in_force(&thread.facts()).is_some_and(|it| it.can_lapse));
    let (plan, reach, mut facts) = (Arc::new(plan), Arc::new(reach), thread.facts());
    if let Some(report) = report.as_ref().filter(|it| it.level != Enforcement::Enforced)
        && facts.capabilities.permissions.as_ref() != Some(report)
    {
        let (key, detail) = (&thread.key, &report.residual);
        tracing::warn!(key, detail, "`permissions` is {} on {provider}", report.level);
    }
    facts.capabilities.permissions = report;
    facts.confinement =
        Some(Confinement { provider, plan, shell, reach, shortfall, can_lapse, needs_new_session });
    Ok(())
}

/// A thread that cannot be confined can still be read. Its next message tries again.
pub(super) async fn confine_or_report(thread: &Binding, summary: &SessionSummary) {
    if let Err(error) = confine(thread, summary, Occasion::Bind).await {
        thread.facts().confinement = None;
        thread.context.hub.report("confine", &error);
    }
}

/// For when the thread's settings have changed.
#[boxed]
pub(super) async fn confine_anew(thread: &Binding, occasion: Occasion) -> Result<()> {
    thread.reload_permissions().await?;
    let summary = thread.refresh_summary().await?;
    confine(thread, &summary, occasion).await.inspect_err(|_| thread.facts().confinement = None)
}

/// Has the thread confined anew if another client has begun or ceased to watch it.
pub(super) fn heed_watch(thread: &Binding, is_watched: bool) {
    thread.facts().confinement.take_if(|it| it.plan.is_watched != is_watched);
}

/// Tells the home's other clients whose the next turn is.
pub(crate) async fn claim_turn(thread: &Binding, has_handler: bool) -> Result<()> {
    // With no link the message does not go either.
    let Some(link) = thread.context.hub.link_now() else { return Ok(()) };
    let (session_id, has_hook) = (thread.session_id(), thread.watch().before);
    let consent_tools = tools_with_consent(&thread.context, &thread.key);
    let consents = Consents::of(&thread.context.hub.home, &thread.key);
    let claim = move || {
        // The client that was to withdraw them may have ended.
        consents.withdraw().map_err(Error::disk)?;
        let sender = Sender { has_hook, has_handler, consent_tools };
        link.site.note_sender(&session_id, &sender).map_err(Error::disk)?;
        Ok(link.site.is_watched(&session_id))
    };
    blocking(claim).await.map(|is_watched| heed_watch(thread, is_watched))
}

/// Fails if the thread may not run, and says whether it had to look again. Before a message, it
/// does so wherever what holds can have changed.
#[boxed]
pub(crate) async fn check_confined(thread: &Binding, is_for_message: bool) -> Result<bool> {
    let is_stale = |it: &Confinement| it.can_lapse && (is_for_message || it.shortfall.is_some());
    let has_new_folder = is_for_message && folder::restore(thread).await?;
    let is_suspect = (thread.context.hub.link_now())
        .is_some_and(|link| link.site.was_bypassed(&thread.facts().record.provider));
    let must_look = has_new_folder || is_suspect || in_force(&thread.facts()).is_none_or(is_stale);
    if must_look {
        confine_anew(thread, if is_for_message { Occasion::Message } else { Occasion::Bind })
            .await?;
    }
    in_force(&thread.facts()).and_then(|it| it.shortfall.clone()).map_or(Ok(must_look), Err)
}

/// Refuses a change after which the thread could not run. It returns the session as it is now.
#[boxed]
pub(super) async fn check_change(
    thread: &Binding,
    record: Record,
    watch: Watch,
) -> Result<SessionSummary> {
    let link = thread.context.hub.link().await?;
    let summary = thread.read(&GetSummary::new()).await?;
    let plan = plan_in(&thread.key, &record, watch, &summary);
    let is_strict = summary.strict_mcp_config == Some(true);
    blocking(move || {
        let session = Session { link: &link, record: &record, plan: &plan, is_strict };
        session.assess(&link.site.reach(&plan)).0.map_or(Ok(summary), Err)
    })
    .await
}

/// Refuses a switch to a provider on which the thread could not run.
pub(crate) async fn check_switch(thread: &Binding, model_id: &str) -> Result<()> {
    let mut record = thread.record();
    let provider = thread.context.catalog.provider_of(&thread.context.hub, model_id).await?;
    let Some(provider) = provider.filter(|provider| *provider != record.provider) else {
        return Ok(());
    };
    let (home, key, session_id) =
        (thread.context.hub.home.clone(), thread.key.clone(), thread.session_id());
    record.provider = provider;
    returning_payer(thread, &record).await?;
    check_change(thread, record, thread.watch()).await?;
    // The runtime forgets in time which of the old provider's sessions were this thread's.
    blocking(move || {
        ade_confine::note_session(&home, &key, &session_id).map(drop).map_err(Error::disk)
    })
    .await
}
