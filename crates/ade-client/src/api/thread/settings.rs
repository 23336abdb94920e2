//! A thread's model and other settings.

use std::sync::Arc;

use ade_machine::{Job, Machine, WhenBusy};
use ade_protocol::Event;
use ade_protocol::action::UpdateSession;
use ade_protocol::config::{Budget, McpServers, Provider};
use ade_protocol::session::McpCapability;
use serde::{Deserialize, Serialize};

use super::Thread;
use super::message::patch;
use crate::driver::Conversation;
use crate::setup::{self, CatalogCache, Facts, check_budget, check_servers, check_update};
use crate::util::not_blank;
use crate::{Error, Result};

/// The model that a thread runs on, as the runtime has resolved it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelSelection {
    /// The catalog's id, or `model` again if the catalog does not have it.
    pub model_id: String,
    /// The provider.
    pub provider: Provider,
    /// The provider's own name for the model.
    pub model: String,
    /// Its name for people, if the catalog has it.
    pub display_name: Option<String>,
}

impl ModelSelection {
    pub(crate) fn new(
        names: &CatalogCache,
        provider: &Provider,
        model: &str,
        id: Option<String>,
    ) -> Self {
        let model_id = id.unwrap_or_else(|| model.to_owned());
        let display_name = names.display_name(&model_id).or_else(|| names.display_name(model));
        Self { model_id, provider: provider.clone(), model: model.to_owned(), display_name }
    }
}

/// The argument of [`Thread::set_model`]. A model's id converts into one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ModelChange {
    model_id: String,
    force: bool,
}

impl ModelChange {
    /// A switch to the model with this id in the catalog, on any provider.
    pub fn new(model_id: impl Into<String>) -> Self {
        Self { model_id: model_id.into(), force: false }
    }

    /// With `true`, switches during a turn too. That turn is interrupted first, with its queue,
    /// and its [`Turn`](crate::Turn) ends with an error.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }
}

impl<T: AsRef<str>> From<T> for ModelChange {
    fn from(model_id: T) -> Self {
        Self::new(model_id.as_ref())
    }
}

/// The argument of [`Thread::update`].
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Update {
    session: UpdateSession,
    force: bool,
}

impl Default for Update {
    fn default() -> Self {
        Self { session: UpdateSession::new(), force: false }
    }
}

impl Update {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The title. With `None`, the next message names the thread.
    pub fn title<'a>(mut self, title: impl Into<Option<&'a str>>) -> Self {
        self.session.title = patch(title.into());
        self
    }

    /// The reasoning effort. `None` is the model's default.
    pub fn reasoning_effort<'a>(mut self, effort: impl Into<Option<&'a str>>) -> Self {
        self.session.reasoning_effort = patch(effort.into());
        self
    }

    /// Whether the provider's fast mode is on. That is `unsupported` for a model that has none. Codex
    /// can leave it only between turns.
    pub fn fast_mode(mut self, on: bool) -> Self {
        self.session.fast_mode = Some(on);
        self
    }

    /// With `true`, changes the effort or fast mode during a turn too, which may end that turn.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }
}

impl Thread {
    /// The model that the thread runs on.
    pub fn model(&self) -> ModelSelection {
        let Facts { record, model, .. } = &*self.conversation.thread.facts();
        let names = &self.ade.context().catalog;
        ModelSelection::new(names, &record.provider, model, record.model_id.clone())
    }

    /// Moves the conversation to another model, of any provider. Read
    /// [`capabilities`](Self::capabilities) afterwards: the new provider may keep less.
    ///
    /// # Errors
    ///
    /// `turn_in_flight`, unless the change is [forced](ModelChange::force); `unsupported` for a
    /// provider that cannot be confined, or a model without the [price](crate::AdeBuilder::price)
    /// that the budget needs.
    pub async fn set_model(&self, change: impl Into<ModelChange>) -> Result<ModelSelection> {
        let ModelChange { model_id, force } = change.into();
        let mut session = UpdateSession::new();
        session.model_id = Some(not_blank("the model's id", &model_id)?.to_owned());
        self.update(Update { session, force }).await?;
        Ok(self.model())
    }

    /// Changes the title, the reasoning effort or fast mode. A rename works at any time.
    ///
    /// # Errors
    ///
    /// `turn_in_flight` for the other two, unless they are [forced](Update::force);
    /// `invalid_option` if there is nothing to change, a value is too long, or the model lacks the
    /// effort; `unsupported` if it lacks a [fast mode](Update::fast_mode).
    pub async fn update(&self, update: Update) -> Result<()> {
        if update.session == UpdateSession::new() {
            return Err(Error::invalid("the update is empty; set a title, an effort or fast mode"));
        }
        let Update { session, force } = update;
        check_update(&session)?;
        let switches_model = session.model_id.is_some();
        // These can restart the provider.
        if !switches_model && session.fast_mode.is_none() && session.reasoning_effort.is_unchanged()
        {
            let rename = async move |it: Arc<Conversation>| {
                it.when_ready(setup::update(&it.thread, &session)).await
            };
            return self.conversation.change(rename).await;
        }
        if let Some(model_id) = &session.model_id {
            self.conversation
                .when_ready(setup::check_switch(&self.conversation.thread, model_id))
                .await?;
            let spent = self.conversation.peek(Machine::ledger).usage;
            setup::check_budget_on(&self.conversation.thread, model_id, &spent).await?;
        }
        let when_busy = match (force, switches_model) {
            (false, _) => WhenBusy::Refuse,
            (true, true) => WhenBusy::Interrupt,
            (true, false) => WhenBusy::Proceed,
        };
        let work = async move |it: Arc<Conversation>| {
            setup::update(&it.thread, &session).await?;
            if switches_model {
                let capabilities = it.thread.facts().capabilities.event();
                it.announce(Event::CapabilitiesChanged(capabilities));
            }
            Ok(((), false))
        };
        self.conversation.job(Job { when_busy, spends: false, begins_turn: false }, work).await
    }

    /// The id of the [account](crate::Accounts) that pays, where the runtime has several.
    pub fn account(&self) -> Option<String> {
        self.conversation.thread.facts().account.clone()
    }

    /// Moves the thread, with its conversation, to another account of its provider's.
    ///
    /// # Errors
    ///
    /// `turn_in_flight`; `unsupported` on a runtime without accounts; `rpc_error` with the runtime's
    /// reason, such as `signed_out`.
    pub async fn switch_account(&self, account_id: &str) -> Result<()> {
        let id = not_blank("the account's id", account_id)?.to_owned();
        let work = async move |it: Arc<Conversation>| {
            setup::switch_account(&it.thread, &id).await.map(|()| ((), false))
        };
        let job = Job { when_busy: WhenBusy::Refuse, spends: false, begins_turn: false };
        self.conversation.job(job, work).await
    }

    /// Asks [`mcp_headers`](crate::AdeBuilder::mcp_headers) for new values now, as the client does
    /// before each turn.
    ///
    /// # Errors
    ///
    /// `unsupported` before runtime 1.2.81, and those of [`update_mcp_servers`](Self::update_mcp_servers).
    pub async fn refresh_mcp_headers(&self) -> Result<()> {
        let renew = async |it: Arc<Conversation>| {
            setup::require_replacing(&*it.ready().await?)?;
            it.when_ready(setup::renew_servers(&it.thread, false)).await.map(drop)
        };
        self.conversation.change(renew).await
    }

    /// Replaces the thread's MCP servers from the next turn on. Its tools stay.
    ///
    /// # Errors
    ///
    /// `unsupported` for a filter that cannot be kept, and before runtime 1.2.81 for any change but
    /// that of header values; `turn_in_flight` unless the runtime can put it off; `invalid_option` or
    /// `rpc_error` for a server that cannot work, which changes nothing.
    pub async fn update_mcp_servers(&self, servers: McpServers) -> Result<Option<McpCapability>> {
        check_servers(&servers)?;
        let replace = async |it: Arc<Conversation>| {
            it.when_ready(async {
                let _turn = it.thread.turn.lock().await;
                setup::replace_servers(&it.thread, servers).await
            })
            .await
        };
        self.conversation.change(replace).await?;
        Ok(self.capabilities().mcp)
    }

    /// Sets, raises or, with `None`, clears the budget. What has been spent still counts.
    ///
    /// # Errors
    ///
    /// `invalid_option` for a limit that is negative or not finite; `unsupported` if the only limit
    /// is on cost, and a model of the thread's needs a [price](crate::AdeBuilder::price).
    pub async fn set_budget(&self, budget: impl Into<Option<Budget>>) -> Result<()> {
        let budget = budget.into();
        budget.as_ref().map(check_budget).transpose()?;
        let set = async move |it: Arc<Conversation>| {
            setup::replace_budget(&it.thread, budget, &it.peek(Machine::ledger).usage).await
        };
        self.conversation.change(set).await
    }
}
