//! The one way from a call to its handler.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use ade_client::{Error, Result};
use ade_protocol::ErrorCode;
use ade_protocol::config::Provider;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::args::Args;
use crate::dispatch::{Context, unsupported};
use crate::hooks::Hook;
use crate::methods::{METHODS, Scope};
use crate::options::COMMAND;
use crate::session::Session;
use crate::wire::{Invocation, Json, disposed, invalid};
use crate::{Call, KeyAccess, ModelAccess};

impl Session {
    /// `replied` is cancelled once the host has the reply.
    pub(crate) async fn dispatch(
        self: Arc<Self>,
        Invocation { method, args }: Invocation,
        replied: CancellationToken,
    ) -> Result<Json> {
        let hooks = &self.bridge.hooks;
        let &(scope, _) = (METHODS.iter().find(|(_, names)| names.contains(&method.as_str())))
            .ok_or_else(|| invalid(format!("the bridge has no method \"{method:.80}\"")))?;
        let call = || Call { peer: self.name.clone(), method: method.clone(), args: args.clone() };
        require(self.ask(&hooks.authorize, call).await?, "this call")?;
        if scope == Scope::Account {
            let allowed = hooks.accounts.is_some() && self.ask(&hooks.accounts, call).await?;
            require(allowed, "account management")?;
        }
        // The options of every call that takes a message follow its key and its text.
        if args.get(2).is_some_and(|options| options[COMMAND] == true) {
            let allowed = hooks.commands.is_some() && self.ask(&hooks.commands, call).await?;
            require(allowed, "commands")?;
        }
        let mut args = Args::new(args);
        let mut key = String::new();
        if matches!(scope, Scope::Key | Scope::Opened) {
            key = args.id("key")?;
            require(self.allows_key(&key).await?, "this thread")?;
        }

        let ade = self.follow_client().await?;
        let context = Context { session: &self, ade: &ade, method: &method, args, replied };
        match scope {
            Scope::Client => context.on_client().await,
            Scope::Key => context.on_key(&key).await,
            Scope::Opened => context.on_thread(self.thread(&key)?).await,
            Scope::Account => Err(unsupported(&method)),
        }
    }

    pub(crate) fn hides_keys(&self) -> bool {
        self.bridge.hooks.key.is_some()
    }

    pub(crate) async fn allows_key(&self, key: &str) -> Result<bool> {
        let access = || KeyAccess { peer: self.name.clone(), key: key.to_owned() };
        self.ask(&self.bridge.hooks.key, access).await
    }

    pub(crate) async fn require_model(
        &self,
        key: &str,
        model_id: &str,
        provider: Option<Provider>,
    ) -> Result<()> {
        let (peer, key, model_id) = (self.name.clone(), key.to_owned(), model_id.to_owned());
        let access = || ModelAccess { peer, key, model_id, provider };
        require(self.ask(&self.bridge.hooks.model, access).await?, "this model")
    }

    /// A gate that is not set allows.
    async fn ask<In>(&self, gate: &Hook<In, bool>, input: impl FnOnce() -> In) -> Result<bool> {
        let Some(gate) = gate else { return self.check_open().map(|()| true) };
        let verdict = AssertUnwindSafe(async { gate(input()).await }).catch_unwind();
        Ok(self.unless_closed(verdict).await?.unwrap_or_else(|_| {
            tracing::error!(peer = self.name, "a gate of the bridge panicked, and so refuses");
            false
        }))
    }

    /// Waits for a hook, but only for as long as the view is there.
    pub(crate) async fn unless_closed<T>(&self, hook: impl Future<Output = T>) -> Result<T> {
        let output = self.closed.run_until_cancelled(hook).await.ok_or_else(disposed)?;
        self.check_open().map(|()| output)
    }
}

fn require(allowed: bool, what: &str) -> Result<()> {
    match allowed {
        true => Ok(()),
        false => {
            Err(Error::new(ErrorCode::Unauthorized, format!("the host does not allow {what}")))
        }
    }
}
