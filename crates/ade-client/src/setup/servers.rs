//! Gives the runtime a thread's MCP servers.

use std::collections::BTreeMap;

use ade_protocol::ErrorCode;
use ade_protocol::action::{GetServers, UpdateSession};
use ade_protocol::config::{McpServer, McpServers, ToolFilter};
use ade_store::{Record, StoredServer};

use super::confinement::{Occasion, check_change, confine_anew};
use super::guards::{as_sent, plan_of};
use super::headers::{
    Known, fill_headers, lend_headers, tool_token, with_headers, with_own_values, without_values,
};
use super::{Binding, Options, TOOL_SERVER};
use crate::connection::Link;
use crate::util::boxed;
use crate::{Error, ErrorKind, Result};

pub(super) fn stored_form(servers: &McpServers) -> BTreeMap<String, StoredServer> {
    servers.iter().map(|(name, server)| (name.clone(), server.into())).collect()
}

pub(crate) fn recorded(record: &Record) -> McpServers {
    record.mcp_servers.iter().map(|(name, server)| (name.clone(), server.to_server())).collect()
}

/// Records the servers that the runtime was given. One that got no values keeps its header names.
pub(super) fn note_servers(record: &mut Record, servers: &McpServers) {
    let before = std::mem::replace(&mut record.mcp_servers, stored_form(servers));
    let got_no_values =
        |(name, old): &(String, StoredServer)| servers.get(name) == Some(&old.to_server());
    record.mcp_servers.extend(before.into_iter().filter(got_no_values));
}

/// The servers as any client has stored them last, with the values that this one has sent.
async fn stored_in_use(thread: &Binding) -> Result<McpServers> {
    let stored = thread.context.disk.record(&thread.key).await?;
    let mut servers = recorded(&stored.ok_or_else(|| Error::no_thread(&thread.key))?);
    thread.facts().servers.iter().for_each(|sent| lend_headers(&mut servers, sent));
    Ok(servers)
}

/// The thread's servers with their header values, which after a restart only the runtime may have.
#[boxed]
pub(super) async fn servers_of(thread: &Binding, has_session: bool) -> Result<McpServers> {
    let given = thread.facts().servers.clone();
    match given {
        None if has_session => kept_by_runtime(thread).await,
        _ => Ok(given.unwrap_or_else(|| recorded(&thread.record()))),
    }
}

async fn kept_by_runtime(thread: &Binding) -> Result<McpServers> {
    let mut servers = recorded(&thread.record());
    if servers.is_empty() {
        return Ok(servers);
    }
    let stored = thread.read(&GetServers::new()).await?;
    for (name, server) in &mut servers {
        if let McpServer::Http(remote) | McpServer::Sse(remote) = server {
            remote.headers = stored.headers(name, &remote.url).unwrap_or_default();
        }
    }
    Ok(servers)
}

/// Gives the runtime the host's newest servers and header values, before a turn. If the key
/// `can_move`, it says whether that takes a new session.
#[boxed]
pub(crate) async fn renew_servers(thread: &Binding, can_move: bool) -> Result<bool> {
    if thread.facts().next_servers.is_some() {
        replace_with_next(thread).await?;
    }
    let Binding { context, key, .. } = thread;
    let given = thread.facts().given_servers.clone();
    let has_source = context.defaults.mcp_headers.is_some() || !given.is_empty();
    let Some(link) = context.hub.link_now().filter(|_| has_source) else { return Ok(false) };
    let before = match (link.features.replaces_servers, can_move) {
        (true, _) => stored_in_use(thread).await?,
        // Another client may have made the session.
        (false, true) => kept_by_runtime(thread).await?,
        (false, false) => return Ok(false),
    };
    let (mut servers, known) = (without_values(&before), Known { given, earlier: before });
    fill_headers(context, key, &mut servers, &known).await?;
    if servers == known.earlier || !link.features.replaces_servers {
        return Ok(servers != known.earlier);
    }
    let _turn = thread.turn.lock().await;
    // Servers that have been replaced meanwhile have newer values still.
    if stored_in_use(thread).await? == known.earlier && thread.facts().given_servers == known.given
    {
        push_servers(thread, &link, servers).await?;
    }
    Ok(false)
}

/// Servers that the runtime refuses fail one message, and not every one.
async fn replace_with_next(thread: &Binding) -> Result<()> {
    let _turn = thread.turn.lock().await;
    let Some(next) = thread.facts().next_servers.clone() else { return Ok(()) };
    replace_servers(thread, next).await.inspect_err(|error| {
        let is_passing =
            error.code() == ErrorCode::TurnInFlight || error.kind() == ErrorKind::LostSession;
        if !error.is_cut() && !is_passing {
            thread.facts().next_servers = None;
        }
    })
}

/// Gives a runtime that may have forgotten them the values of the recorded servers' headers.
pub(super) async fn restore_headers(thread: &Binding, options: Option<&Options>) -> Result<()> {
    let link = thread.context.hub.link().await?;
    // A runtime that cannot replace servers has stored the values.
    if !link.features.replaces_servers {
        return Ok(());
    }
    let record = thread.record();
    let bare = recorded(&record);
    let mut servers = bare.clone();
    options.inspect(|options| lend_headers(&mut servers, &options.mcp_servers));
    let known = Known::of(thread);
    thread.facts().servers = None;
    // If this fails, the open tries again and tells its caller.
    if let Some(refreshed) = options.and_then(|options| options.refresh_mcp_servers.clone())
        && replace_servers(thread, refreshed).await.is_ok()
        && thread.facts().servers.is_some()
    {
        return Ok(());
    }
    thread.facts().servers = Some(known.earlier.clone()).filter(|earlier| !earlier.is_empty());
    let servers = with_headers(&thread.context, &thread.key, &record, servers, &known).await?;
    match servers == bare && !record.has_pending_servers {
        true => Ok(()),
        false => push_servers(thread, &link, servers).await,
    }
}

/// Replaces the host's servers. The tool server stays. The caller holds the thread's turn.
#[boxed]
pub(crate) async fn replace_servers(thread: &Binding, mut servers: McpServers) -> Result<()> {
    let link = thread.context.hub.link().await?;
    let record = thread.record();
    if servers.values().any(|server| *server.tools() != ToolFilter::default()) {
        let mut changed = record.clone();
        changed.mcp_servers.extend(stored_form(&servers));
        check_change(thread, changed, thread.watch()).await?;
    }
    let given = with_own_values(&servers);
    if let Some(tools) = record.mcp_servers.get(TOOL_SERVER)
        && tool_token(&thread.context, &thread.key).await?.is_some()
    {
        servers.insert(TOOL_SERVER.into(), tools.to_server());
    }
    let is_unchanged = if link.features.replaces_servers {
        let none = Known::default();
        servers = with_headers(&thread.context, &thread.key, &record, servers, &none).await?;
        servers_of(thread, false).await? == servers
    } else {
        // The next message brings new values.
        without_values(&servers) == recorded(&record)
    };
    if is_unchanged {
        take_given(thread, given);
        return Ok(());
    }
    push_servers(thread, &link, servers.clone()).await?;
    take_given(thread, given);
    thread
        .amend(move |record| {
            note_servers(record, &servers);
            record.requested_mcp = Some(true);
        })
        .await?;
    confine_anew(thread, Occasion::Bind).await
}

fn take_given(thread: &Binding, given: McpServers) {
    let mut facts = thread.facts();
    (facts.given_servers, facts.next_servers) = (given, None);
}

pub(crate) fn require_replacing(link: &Link) -> Result<()> {
    match link.features.replaces_servers {
        true => Ok(()),
        false => Err(link.unsupported("cannot replace a thread's MCP servers, which needs 1.2.81")),
    }
}

/// This restarts the provider's process.
#[boxed]
pub(super) async fn push_servers(thread: &Binding, link: &Link, servers: McpServers) -> Result<()> {
    require_replacing(link)?;
    let record = thread.record();
    let (plan, mut update) = (plan_of(&thread.key, &record, thread.watch()), UpdateSession::new());
    update.mcp_servers = Some(as_sent(link, &record.provider, &plan, servers.clone()));
    let summary = link.call(Some(&thread.session_id()), &update).await;
    let summary = summary.map_err(|error| thread.explain(error))?;
    let is_pending = summary.mcp_servers_pending;
    if is_pending != record.has_pending_servers {
        thread.amend(move |record| record.has_pending_servers = is_pending).await?;
    }
    thread.server_failures.forget().await;
    let mut facts = thread.facts();
    (facts.servers, facts.last_look) = (Some(servers), None);
    if !is_pending {
        facts.capabilities.take_mcp(summary.mcp_capability);
    }
    Ok(())
}

#[cfg(feature = "tools")]
pub(super) fn name_is_taken() -> Error {
    Error::invalid(format!(
        "the thread has an MCP server {TOOL_SERVER:?} whose port and token are not in \
         thread-tools.json, so its tools cannot be served; restore that file, or open a new key"
    ))
}
