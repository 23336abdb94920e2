//! Changes to a thread that exists.

use std::path::PathBuf;
use std::sync::Arc;

use ade_protocol::Event;
use ade_protocol::action::{GetSummary, UpdateSession};
use ade_protocol::config::{Budget, McpServers, Permissions, Provider};
use ade_protocol::outcome::StopMode;
use ade_protocol::session::SessionSummary;
use ade_store::Record;
use semver::Version;

use super::gate::Hold;
use super::{Conversation, Held, Target};
use crate::{Error, ErrorKind, Result};

/// The first runtime that takes attachment roots. Only its version tells.
const ROOTS_SINCE: Version = Version::new(1, 2, 82);

impl Conversation {
    pub(crate) async fn set_budget(self: &Arc<Self>, budget: Option<Budget>) -> Result<()> {
        self.check_open()?;
        self.amend(move |record| record.budget = budget).await?;
        self.change(|state| state.check_budget(None));
        Ok(())
    }

    pub(super) async fn replace_attachment_roots(
        self: &Arc<Self>,
        roots: &[PathBuf],
    ) -> Result<()> {
        if self.state().record.attachment_roots.as_deref().unwrap_or_default() == roots {
            return Ok(());
        }
        let link = self.shared.link().await?;
        if !link.predates(&ROOTS_SINCE) {
            let mut update = UpdateSession::new();
            update.attachment_roots =
                Some(roots.iter().map(|r| r.to_string_lossy().into()).collect());
            link.call(Some(&self.session_id()), &update).await?;
        }
        let roots = roots.to_vec();
        self.amend(move |record| record.attachment_roots = Some(roots.clone())).await
    }

    pub(crate) async fn update_servers(self: Arc<Self>, servers: McpServers) -> Result<()> {
        self.ready().await?;
        let _key = self.shared.registry.lock(&self.key).await;
        self.replace_servers(servers).await
    }

    /// A change that can restart the provider is refused during a turn, unless it is forced.
    pub(crate) async fn update(self: Arc<Self>, update: UpdateSession, force: bool) -> Result<()> {
        self.ready().await?;
        if let Some(model_id) = &update.model_id {
            self.check_switch(model_id).await?;
        }
        let switches_model = update.model_id.is_some();
        let disturbs =
            switches_model || update.fast_mode.is_some() || !update.reasoning_effort.is_unchanged();
        let _held = disturbs.then(|| Held::new(&self, &mut self.state(), Hold::Pause));
        if (switches_model || (disturbs && !force))
            && (self.is_busy() || self.read(&GetSummary::new()).await?.is_running())
        {
            if !force {
                return Err(Error::turn_in_flight());
            }
            self.end_turn_for_switch().await?;
        }
        let stored = self.state().record.clone();
        self.call(&update).await?;
        // On 1.2.77 the update's own answer lacks the title and the reports.
        let summary = self.read(&GetSummary::new()).await?;
        self.take_summary(&summary);
        if switches_model {
            self.confine_or_report(&summary).await;
            let (capabilities, record) = self.change(|state| {
                state.announce(Event::CapabilitiesChanged(state.capabilities.event()));
                (state.capabilities.clone(), state.record.clone())
            });
            if record.provider != stored.provider {
                capabilities.warn_of_shortfalls(&self.key, &record);
                warn_of_refused_tools(&self.key, &record, &summary);
            }
        }
        self.store_summary(&stored).await?;
        match update.reasoning_effort.change().map(Option::<&String>::cloned) {
            Some(effort) => self.amend(move |r| r.reasoning_effort = effort.clone()).await,
            None => Ok(()),
        }
    }

    /// Left to the runtime, the turn would go on, end, or hang with no `done`, by its provider.
    async fn end_turn_for_switch(self: &Arc<Self>) -> Result<()> {
        let message = "the turn was ended by a forced switch of model; send the message again";
        self.change(|state| {
            if let Some(turn) = state.gate.current_turn() {
                let why = Error::refused(message).of_kind(ErrorKind::FailedTurn);
                state.slot(turn).fail_if_interrupted(why);
            }
        });
        self.interrupt(Target::Thread(StopMode::DropQueue)).await.map(drop)
    }
}

/// Claude runs an MCP tool only under a policy, which a thread gets at its creation or never.
fn warn_of_refused_tools(key: &str, record: &Record, summary: &SessionSummary) {
    if record.provider == Provider::Claude
        && record.permissions == Some(Permissions::Default)
        && summary.permission_capability.is_none()
        && !record.mcp_servers.is_empty()
    {
        let remedy = "give a policy to a thread that may move to Claude";
        tracing::warn!(key, "Claude refuses tools and MCP servers by default; {remedy}");
    }
}
