//! Finds the conversation of a key, or makes it.

use std::sync::Arc;
use std::time::Duration;

use ade_machine::{Lapse, Ledger, Limits, Machine};
use ade_protocol::ErrorCode;
use serde::{Deserialize, Serialize};

use super::conversation::Intent;
use super::{Client, Conversation, Handler, Hook};
use crate::Result;
use crate::setup::{self, Options};
use crate::util::boxed;

/// How [`Threads::open`](crate::Threads::open) came by a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// The key was new.
    Created,
    /// The conversation goes on.
    Resumed,
    /// The runtime had lost the conversation, so the key has a new one. It is empty, but
    /// for what the key's earlier sessions held.
    Recreated,
}

ade_protocol::spelt_by_serde!(Origin);

/// What an `open` brings.
pub(crate) struct Opening {
    pub(crate) options: Arc<Options>,
    pub(crate) handler: Option<Handler>,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) before_tool: Option<Hook>,
    pub(crate) limits: Limits,
    pub(crate) agent_name: Option<Arc<str>>,
}

/// Without an `opening` it never creates a session. The caller holds the key's lock.
#[boxed]
pub(crate) async fn open(
    client: &Arc<Client>,
    key: &str,
    opening: Option<&Opening>,
) -> Result<(Arc<Conversation>, Origin)> {
    let opened = match find(client, key, opening).await {
        Err(error)
            if error.code() == ErrorCode::Unsupported
                && setup::gain_launchers(client.hub()).await? =>
        {
            find(client, key, opening).await
        }
        found => found,
    }?;
    let touch = |store: &ade_store::Store, key: &str| {
        store.touch(key);
        Ok(())
    };
    client.context.disk.at(key, touch).await?;
    Ok(opened)
}

#[boxed]
async fn find(
    client: &Arc<Client>,
    key: &str,
    opening: Option<&Opening>,
) -> Result<(Arc<Conversation>, Origin)> {
    let Some(live) = client.registry.get(key) else { return load(client, key, opening).await };
    match reopen(&live, opening).await {
        Err(error) if error.is_no_thread() => load(client, key, opening).await,
        origin => origin.map(|origin| (live, origin)),
    }
}

fn intent(opening: Option<&Opening>) -> Option<Intent> {
    Some(Intent { options: opening.map(|it| it.options.clone()), has_recreated: false })
}

async fn reopen(conversation: &Arc<Conversation>, opening: Option<&Opening>) -> Result<Origin> {
    // The session may have gone since the thread was last used.
    let session_id = conversation.thread.session_id();
    let is_lost = !conversation.peek(Machine::is_behind)
        && conversation.client.hub().summary(&session_id).await?.is_none();
    conversation.reconfigure(|host| host.intent = intent(opening));
    if is_lost {
        conversation.tell(Machine::doubt);
    }
    let origin = catch_up(conversation, Origin::Resumed).await;
    adopt(conversation, opening, origin).await
}

#[boxed]
async fn load(
    client: &Arc<Client>,
    key: &str,
    opening: Option<&Opening>,
) -> Result<(Arc<Conversation>, Origin)> {
    let link = client.hub().link_now();
    let (thread, is_new) =
        setup::load(&client.context, key, opening.map(|it| &*it.options)).await?;
    let session_id = thread.session_id();
    let (ledger, lapse, origin) = match is_new {
        true => {
            // Another process may have deleted a thread of this key.
            client.registry.keep(key, &session_id, None);
            (Ledger::default(), None, Origin::Created)
        }
        false => {
            let ledger = client.context.disk.ledger(key, &session_id).await?;
            (ledger, Some(Lapse::Closed), Origin::Resumed)
        }
    };
    let conversation = Conversation::new(client, thread, ledger, lapse, intent(opening));
    client.registry.insert(&conversation, &session_id)?;
    if is_new && link.is_none_or(|link| link.is_closed()) {
        conversation.tell(|machine| machine.fall_behind(Lapse::Restart));
    }
    let origin = catch_up(&conversation, origin).await.inspect_err(|error| {
        // It must not go on trying beside the conversation of a later open.
        conversation.close(error);
        client.registry.remove(&conversation, &conversation.thread.session_id());
    });
    adopt(&conversation, opening, origin).await.map(|origin| (conversation, origin))
}

async fn catch_up(conversation: &Arc<Conversation>, origin: Origin) -> Result<Origin> {
    // A recreate or a long transcript can take longer than a call waits, and has limits of its own.
    let is_at_work = || {
        conversation.client.hub().link_now().is_some() && conversation.peek(Machine::is_catching_up)
    };
    while let Err(error) = conversation.ready().await {
        if !(error.is_cut() && is_at_work()) {
            return Err(error);
        }
    }
    let has_recreated = conversation.host(|host| host.intent.as_ref().map(|it| it.has_recreated));
    Ok(if has_recreated == Some(true) { Origin::Recreated } else { origin })
}

/// Ends the opening, whatever became of it.
async fn adopt(
    conversation: &Arc<Conversation>,
    opening: Option<&Opening>,
    mut origin: Result<Origin>,
) -> Result<Origin> {
    if let (Some(opening), Ok(found)) = (opening, &origin) {
        let adopting =
            setup::adopt(&conversation.thread, &opening.options, *found == Origin::Resumed);
        origin = adopting.await.map(|()| *found);
    }
    // The old handler may own a handle, whose drop must not run under the lock.
    let _old = conversation.reconfigure(|host| {
        let intent = host.intent.take();
        let Some(opening) = opening.filter(|_| origin.is_ok()) else { return (intent, None, None) };
        (host.may_recreate, host.time_limit) = (true, opening.time_limit.or(host.time_limit));
        host.limits.time = opening.limits.time.or(host.limits.time);
        host.limits.tool_calls = opening.limits.tool_calls.or(host.limits.tool_calls);
        host.agent_name = opening.agent_name.clone().or(host.agent_name.take());
        let hook = opening.before_tool.clone().and_then(|new| host.before_tool.replace(new));
        (intent, hook, opening.handler.clone().and_then(|new| host.replace_handler(new)))
    });
    origin
}
