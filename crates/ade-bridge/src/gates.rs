//! The one way from a call to its handler.

use std::sync::Arc;

use ade_client::Result;
use tokio_util::sync::CancellationToken;

use crate::Call;
use crate::args::Args;
use crate::dispatch::Context;
use crate::methods::{METHODS, Scope};
use crate::options::COMMAND;
use crate::session::{Session, require};
use crate::wire::{Invocation, Json, invalid};

/// `replied` is cancelled once the host has the reply.
pub(crate) async fn dispatch(
    session: Arc<Session>,
    Invocation { method, args }: Invocation,
    replied: CancellationToken,
) -> Result<Json> {
    let hooks = &session.bridge.hooks;
    let &(scope, _) = (METHODS.iter().find(|(_, names)| names.contains(&method.as_str())))
        .ok_or_else(|| invalid(format!("the bridge has no method \"{method:.80}\"")))?;
    let call = || Call { peer: session.name.clone(), method: method.clone(), args: args.clone() };
    require(session.ask(&hooks.authorize, call).await?, "this call")?;
    if scope == Scope::Account || method == "thread.switchAccount" {
        let allowed = hooks.accounts.is_some() && session.ask(&hooks.accounts, call).await?;
        require(allowed, "account management")?;
    }
    // The options of every call that takes a message follow its key and its text.
    if args.get(2).is_some_and(|options| options[COMMAND] == true) {
        let allowed = hooks.commands.is_some() && session.ask(&hooks.commands, call).await?;
        require(allowed, "commands")?;
    }
    let fork = (method == "thread.fork").then(call);
    let mut args = Args::new(args);
    let mut key = String::new();
    if matches!(scope, Scope::Key | Scope::Opened) {
        key = args.id("key")?;
        require(session.allows_key(&key).await?, "this thread")?;
    }
    if let Some(call) = fork {
        session.thread(&key)?;
        require(hooks.forks.is_some() && session.ask(&hooks.forks, || call).await?, "forks")?;
    }

    let ade = session.follow_client().await?;
    let context = Context { session: &session, ade: &ade, method: &method, args, replied };
    match scope {
        Scope::Client => context.on_client().await,
        Scope::Key => context.on_key(&key).await,
        Scope::Opened => context.on_thread(session.thread(&key)?).await,
        Scope::Account => context.on_accounts().await,
    }
}
