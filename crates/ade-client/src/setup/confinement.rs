//! Keeps a thread's provider confined: after each bind and switch, and before each message.

use std::sync::Arc;

use ade_confine::{Ask, Reach};
use ade_machine::IsOwn;
use ade_protocol::action::{GetSummary, UpdateSession};
use ade_protocol::config::{Permissions, Provider};
use ade_protocol::event::ToolIdentity;
use ade_protocol::input::{Decision, Request, Response};
use ade_protocol::session::SessionSummary;
use serde_json::Value;

use super::guards::{Session, modes_for, plan_of};
use super::{Binding, Facts, TOOL_SERVER};
use crate::util::blocking;
use crate::{Error, Result};

/// What was put in force for a session on one provider.
#[derive(Clone)]
pub(super) struct Confinement {
    provider: Provider,
    pub(super) reach: Arc<Reach>,
    /// Why no message may go.
    shortfall: Option<Error>,
    /// Whether a file that appears in the thread's folder can change what holds.
    can_lapse: bool,
}

fn in_force(facts: &Facts) -> Option<&Confinement> {
    facts.confinement.as_ref().filter(|it| it.provider == facts.record.provider)
}

/// What OpenCode asks in a request with this `detail`.
fn ask_of(detail: &Value, description: &str) -> Option<Ask> {
    Ask::of(detail.pointer("/request/providerMetadata").unwrap_or(detail), description)
}

/// What tells the requests that the client answers without troubling the host.
struct Own {
    tools: Vec<String>,
    reach: Option<Arc<Reach>>,
    allows_all: bool,
}

impl Own {
    fn of(facts: &Facts) -> Self {
        let reach = facts.confinement.as_ref().map(|it| it.reach.clone());
        let allows_all = facts.record.permissions == Some(Permissions::AlwaysAllow);
        Self { tools: facts.tools.clone(), reach, allows_all }
    }

    /// Codex names the server alone, and Claude the tool.
    fn is_for_our_tools(&self, detail: &Value) -> bool {
        let is_ours = |name: &str| {
            let ToolIdentity { server, tool, .. } = ToolIdentity::parse(name);
            name.starts_with("mcp__")
                && server.as_deref() == Some(TOOL_SERVER)
                && self.tools.contains(&tool)
        };
        !self.tools.is_empty()
            && (detail["serverName"] == TOOL_SERVER || detail["tool"].as_str().is_some_and(is_ours))
    }

    fn covers(&self, ask: &Ask) -> bool {
        self.reach.as_ref().is_some_and(|reach| ask.seems_within(reach))
            || (*ask != Ask::Act && self.allows_all)
    }
}

pub(crate) fn own_requests(facts: &Facts) -> Arc<IsOwn> {
    let own = Own::of(facts);
    Arc::new(move |detail, description| {
        own.is_for_our_tools(detail)
            || ask_of(detail, description).is_some_and(|it| own.covers(&it))
    })
}

/// Gives the launcher the thread's plan, and the session the mode that goes with its guard.
async fn confine(thread: &Binding, summary: &SessionSummary) -> Result<()> {
    let link = thread.context.hub.link().await?;
    let record = thread.record();
    let (session_id, provider) = (record.session_id.clone(), record.provider.clone());
    let mode = summary.permission_mode.as_deref();
    let mut plan = plan_of(&thread.key, &record);
    // A record from an old TypeScript client does not say what the session allows.
    plan.allows_all |= record.permissions.is_none() && mode == Some("full-auto");
    let is_strict = summary.strict_mcp_config == Some(true);
    let servers: Vec<_> = summary.mcp_servers.keys().cloned().collect();

    let (its_link, allows_all) = (link.clone(), plan.allows_all);
    let prepare = move || {
        let (site, provider) = (&its_link.site, &record.provider);
        let reach = site.confine(&record.session_id, &plan).map_err(Error::disk)?;
        let guard = its_link.guard(provider, is_strict);
        let session = Session { record: &record, provider, guard, is_strict };
        if *provider == Provider::OpenCode
            && !its_link.features.is_scripted
            && site.withholds_from_opencode(&plan, &servers)
        {
            let what = "the project's settings and the user's MCP servers";
            tracing::warn!(key = plan.key, "OpenCode loads {what} only for a thread begun on it");
        }
        Ok((guard, session.shortfall(site, &plan, &reach), reach))
    };
    let (guard, shortfall, reach) = blocking(prepare).await?;

    let mut update = UpdateSession::new();
    update.permission_modes = modes_for(&provider, guard, mode);
    if !update.permission_modes.is_empty() && !allows_all {
        link.call(Some(&session_id), &update).await?;
    }
    let can_lapse = link.lacks_launcher(&provider) || provider == Provider::OpenCode;
    let confinement = Confinement { provider, reach: Arc::new(reach), shortfall, can_lapse };
    thread.facts().confinement = Some(confinement);
    Ok(())
}

/// A thread that cannot be confined can still be read. Its next message tries again.
pub(super) async fn confine_or_report(thread: &Binding, summary: &SessionSummary) {
    if let Err(error) = Box::pin(confine(thread, summary)).await {
        thread.facts().confinement = None;
        thread.context.hub.report("confine", &error);
    }
}

/// For when the thread's settings have changed.
pub(super) async fn confine_anew(thread: &Binding) -> Result<()> {
    confine(thread, &thread.refresh_summary().await?).await
}

/// Fails if the thread may not run, and says whether it had to look again. Before a message, it
/// does so wherever a new file in the thread's folder can change what holds.
pub(crate) async fn check_confined(thread: &Binding, is_for_message: bool) -> Result<bool> {
    let is_stale = |it: &Confinement| it.can_lapse && (is_for_message || it.shortfall.is_some());
    let must_look = in_force(&thread.facts()).is_none_or(is_stale);
    if must_look {
        Box::pin(confine_anew(thread)).await?;
    }
    in_force(&thread.facts()).and_then(|it| it.shortfall.clone()).map_or(Ok(must_look), Err)
}

/// Refuses a switch to a provider on which the thread could not run.
pub(crate) async fn check_switch(thread: &Binding, model_id: &str) -> Result<()> {
    let link = thread.context.hub.link().await?;
    let record = thread.record();
    let provider = thread.context.catalog.provider_of(&thread.context.hub, model_id).await?;
    let Some(provider) = provider.filter(|provider| *provider != record.provider) else {
        return Ok(());
    };
    let is_strict = thread.read(&GetSummary::new()).await?.strict_mcp_config == Some(true);
    let (plan, home) = (plan_of(&thread.key, &record), thread.context.hub.home.clone());
    blocking(move || {
        // The runtime forgets in time which of the old provider's sessions were this thread's.
        ade_confine::note_session(&home, &plan.key, &record.session_id).map_err(Error::disk)?;
        let guard = link.guard(&provider, is_strict);
        let session = Session { record: &record, provider: &provider, guard, is_strict };
        session.shortfall(&link.site, &plan, &link.site.reach(&plan)).map_or(Ok(()), Err)
    })
    .await
}

/// The client's answer to a request that is its own business.
pub(crate) async fn judge(thread: &Binding, request: &Request) -> Result<Response> {
    let own = Own::of(&thread.facts());
    let ask = ask_of(&request.detail, &request.description);
    let ask = ask.filter(|ask| own.covers(ask) && !own.allows_all);
    let reach = own.reach.unwrap_or_default();
    if let Some(ask) = ask
        && !blocking(move || Ok(ask.is_within(&reach))).await?
    {
        let why = "That path leads out of this conversation's folder.";
        return Ok(Response::new(Decision::Reject).text(why));
    }
    Ok(Decision::Accept.into())
}
