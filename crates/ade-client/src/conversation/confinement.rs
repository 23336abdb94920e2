//! Keeps a thread's provider confined: after each bind and switch, and before each message.

use std::path::PathBuf;
use std::sync::Arc;

use ade_confine::{Ask, Reach};
use ade_protocol::action::{GetSummary, UpdateSession};
use ade_protocol::config::{Permissions, Provider};
use ade_protocol::input::{Decision, Request, Response};
use ade_protocol::session::SessionSummary;
use serde_json::Value;

use super::Conversation;
use super::guards::{Session, modes_for, plan_of};
use super::state::State;
use crate::util::blocking;
use crate::{Error, Result};

/// What was put in force for a session on one provider.
#[derive(Clone)]
pub(super) struct Confinement {
    provider: Provider,
    reach: Arc<Reach>,
    /// Why no message may go.
    shortfall: Option<Error>,
    /// Whether a file that appears in the thread's folder can change what holds.
    can_lapse: bool,
}

impl State {
    fn confinement(&self) -> Option<&Confinement> {
        self.confinement.as_ref().filter(|it| it.provider == self.record.provider)
    }

    pub(super) fn is_confined(&self) -> bool {
        self.confinement().is_some()
    }

    pub(super) fn shortfall(&self) -> Option<Error> {
        self.confinement()?.shortfall.clone()
    }

    /// What OpenCode asks in a request with this `detail`, if the client answers that itself.
    pub(super) fn own_ask(&self, detail: &Value, description: &str) -> Option<Ask> {
        let particulars = detail.pointer("/request/providerMetadata").unwrap_or(detail);
        let ask = Ask::of(particulars, description)?;
        let is_within = self.confinement.as_ref().is_some_and(|it| ask.seems_within(&it.reach));
        (is_within || (ask != Ask::Act && self.allows_all())).then_some(ask)
    }

    fn allows_all(&self) -> bool {
        self.record.permissions == Some(Permissions::AlwaysAllow)
    }
}

impl Conversation {
    /// The thread's working directory.
    pub(crate) fn cwd(&self) -> PathBuf {
        let state = self.state();
        let found = state.confinement.as_ref().map(|it| it.reach.cwd().to_owned());
        found.or(state.record.cwd.clone()).unwrap_or_else(|| self.shared.home.workspaces_dir())
    }

    /// Gives the launcher the thread's plan, and the session the mode that goes with its guard.
    pub(super) async fn confine(self: &Arc<Self>, summary: &SessionSummary) -> Result<()> {
        let link = self.shared.link().await?;
        let record = self.state().record.clone();
        let (session_id, provider) = (record.session_id.clone(), record.provider.clone());
        let mode = summary.permission_mode.as_deref();
        let mut plan = plan_of(&self.key, &record);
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
                && !its_link.is_scripted()
                && site.withholds_from_opencode(&plan, &servers)
            {
                let what = "the project's settings and the user's MCP servers";
                tracing::warn!(
                    key = plan.key,
                    "OpenCode loads {what} only for a thread begun on it"
                );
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
        self.change(|state| state.confinement = Some(confinement));
        Ok(())
    }

    /// A thread that cannot be confined can still be read. Its next message tries again.
    pub(super) async fn confine_or_report(self: &Arc<Self>, summary: &SessionSummary) {
        if let Err(error) = Box::pin(self.confine(summary)).await {
            self.state().confinement = None;
            self.shared.report("confine", &error);
        }
    }

    /// For when the thread's settings have changed.
    pub(super) async fn confine_anew(self: &Arc<Self>) -> Result<()> {
        let summary = self.shared.read(Some(&self.session_id()), &GetSummary::new()).await;
        let summary = summary.map_err(|error| self.explain(error))?;
        self.take_summary(&summary);
        self.confine(&summary).await
    }

    /// Fails if the thread may not run. It waits for nothing while all is in force.
    pub(super) async fn check_confined(self: &Arc<Self>) -> Result<()> {
        if self.state().confinement().is_none_or(|it| it.can_lapse && it.shortfall.is_some()) {
            Box::pin(self.confine_anew()).await?;
        }
        self.state().shortfall().map_or(Ok(()), Err)
    }

    /// Looks at the thread's folder again. A message does so once it has its place at the gate, so
    /// that no later call overtakes it.
    pub(super) async fn check_folder(self: &Arc<Self>) -> Result<()> {
        if !self.state().confinement().is_some_and(|it| it.can_lapse) {
            return Ok(());
        }
        Box::pin(self.confine_anew()).await?;
        self.state().shortfall().map_or(Ok(()), Err)
    }

    /// Refuses a switch to a provider on which the thread could not run.
    pub(super) async fn check_switch(self: &Arc<Self>, model_id: &str) -> Result<()> {
        let link = self.shared.link().await?;
        let record = self.state().record.clone();
        let provider = self.shared.provider_of(model_id).await?;
        let Some(provider) = provider.filter(|provider| *provider != record.provider) else {
            return Ok(());
        };
        let is_strict = self.read(&GetSummary::new()).await?.strict_mcp_config == Some(true);
        let (plan, home) = (plan_of(&self.key, &record), self.shared.home.clone());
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
    pub(super) async fn own_answer(&self, request: &Request) -> Result<Response> {
        let (ask, reach) = {
            let state = self.state();
            let ask = state.own_ask(&request.detail, &request.description);
            let reach = state.confinement.as_ref().map(|it| it.reach.clone());
            (ask.filter(|_| !state.allows_all()), reach.unwrap_or_default())
        };
        if let Some(ask) = ask
            && !blocking(move || Ok(ask.is_within(&reach))).await?
        {
            let why = "That path leads out of this conversation's folder.";
            return Ok(Response::new(Decision::Reject).text(why));
        }
        Ok(Decision::Accept.into())
    }
}
