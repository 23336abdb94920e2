//! Opens a new key that has another's conversation, and what the host has given that one.

use std::sync::Arc;

use ade_protocol::Cursor;

use super::{Client, Conversation, Opening, open};
use crate::setup::{Options, onward};
use crate::{ClientEvent, Result, ThreadChange};

/// The caller holds the lock of `to`.
pub(crate) async fn fork(
    client: &Arc<Client>,
    from: &Arc<Conversation>,
    to: &str,
    end: Option<Cursor>,
) -> Result<Arc<Conversation>> {
    #[allow(clippy::needless_update, reason = "which fields there are depends on a feature")]
    let options = Arc::new(Options {
        watches: from.thread.watch().before,
        #[cfg(feature = "tools")]
        tools: client.context.tools.of(from.key()),
        ..Options::default()
    });
    let unstored = from.peek(|machine| machine.unstored().to_vec());
    let forking = onward::fork((&from.thread, &unstored), (to, &options), end);
    let servers = from.when_ready(forking).await?;
    let opening = from.host(|host| Opening {
        options,
        handler: host.handler.clone(),
        time_limit: host.time_limit,
        before_tool: host.before_tool.clone(),
        limits: host.limits,
        agent_name: host.agent_name.clone(),
    });
    let (fork, _) = open(client, to, Some(&opening)).await?;
    {
        let given = from.thread.facts().given_servers.clone();
        let mut facts = fork.thread.facts();
        facts.given_servers = given;
        // The opening may have sent others.
        facts.servers.get_or_insert(servers);
        facts.served_by = client.hub().epoch();
    }
    fork.reconfigure(|_| {});
    let (key, change) = (to.to_owned(), ThreadChange::Forked);
    client.hub().emit(ClientEvent::ThreadLifecycle { key, change });
    Ok(fork)
}
