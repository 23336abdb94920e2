//! A thread's MCP servers. Their header values live in memory only, and are supplied anew.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::action::{GetServers, UpdateSession};
use ade_protocol::config::{Headers, McpServer, McpServers, ToolFilter};
use ade_store::{Record, Store, StoredServer};

use super::confinement::{Occasion, check_change, confine_anew};
use super::guards::{as_sent, plan_of};
use super::validate::check_headers;
use super::{Binding, Context, Options, TOOL_SERVER};
use crate::connection::Link;
use crate::util::boxed;
use crate::{Error, Result};

const HEADER_WAIT: Duration = Duration::from_secs(30);

fn headers(server: &mut McpServer) -> Option<&mut Headers> {
    match server {
        McpServer::Http(remote) | McpServer::Sse(remote) => Some(&mut remote.headers),
        _ => None,
    }
}

pub(super) fn stored_form(servers: &McpServers) -> BTreeMap<String, StoredServer> {
    servers.iter().map(|(name, server)| (name.clone(), server.into())).collect()
}

pub(crate) fn recorded(record: &Record) -> McpServers {
    record.mcp_servers.iter().map(|(name, server)| (name.clone(), server.to_server())).collect()
}

/// Gives each server that has no headers those of the same server in `from`.
pub(super) fn lend_headers(servers: &mut McpServers, from: &McpServers) {
    for (name, server) in servers {
        if let Some(same) =
            from.get(name).filter(|it| StoredServer::from(*it).to_server() == *server)
        {
            *server = same.clone();
        }
    }
}

/// Records the servers that the runtime was given. One that got no values keeps its header names.
pub(super) fn note_servers(record: &mut Record, servers: &McpServers) {
    let before = std::mem::replace(&mut record.mcp_servers, stored_form(servers));
    let got_no_values =
        |(name, old): &(String, StoredServer)| servers.get(name) == Some(&old.to_server());
    record.mcp_servers.extend(before.into_iter().filter(got_no_values));
}

/// Gives headers to each server that has none: our own token, else what the host's callback
/// says, else those of the same server in one of `earlier`.
#[boxed]
pub(super) async fn with_headers(
    context: &Context,
    key: &str,
    record: &Record,
    mut servers: McpServers,
    earlier: &[&McpServers],
) -> Result<McpServers> {
    for (name, server) in &mut servers {
        if let Some(wanted) = headers(server).filter(|given| given.is_empty()) {
            *wanted = supply_headers(context, key, name).await?;
            check_headers(name, wanted)?;
        }
    }
    earlier.iter().for_each(|earlier| lend_headers(&mut servers, earlier));
    for (name, server) in &mut servers {
        let names = record.mcp_servers.get(name).map_or(&[][..], StoredServer::header_names);
        if headers(server).is_some_and(|values| values.is_empty()) && !names.is_empty() {
            let remedy = "give them with `refresh_mcp_servers` or the `mcp_headers` callback";
            tracing::warn!(key, server = name, ?names, "no values for these MCP headers; {remedy}");
        }
    }
    Ok(servers)
}

async fn supply_headers(context: &Context, key: &str, server: &str) -> Result<Headers> {
    if server == TOOL_SERVER
        && let Some(token) = tool_token(context, key).await?
    {
        return Ok(Headers::from([("Authorization".into(), format!("Bearer {token}"))]));
    }
    let Some(supply) = &context.defaults.mcp_headers else { return Ok(Headers::new()) };
    tokio::time::timeout(HEADER_WAIT, supply(key.into(), server.into())).await.map_err(|_| {
        Error::invalid(format!("the `mcp_headers` callback gave no answer for {server:?} in 30 s"))
    })
}

#[boxed]
pub(super) async fn tool_token(context: &Context, key: &str) -> Result<Option<String>> {
    let access = context.disk.at(key, Store::tool_access).await?;
    Ok(access.map(|access| access.token().to_owned()))
}

/// Those of these servers whose header values the host has given itself, without the values.
pub(super) fn with_own_values(servers: &McpServers) -> McpServers {
    let stored = stored_form(servers).into_iter();
    let given = stored.filter(|(_, server)| !server.header_names().is_empty());
    given.map(|(name, server)| (name, server.to_server())).collect()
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
    let mut servers = given.clone().unwrap_or_else(|| recorded(&thread.record()));
    if given.is_some() || servers.is_empty() || !has_session {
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

/// Asks the host's callback for header values again, and gives the runtime those that are new.
#[boxed]
pub(crate) async fn renew_headers(thread: &Binding) -> Result<()> {
    let Binding { context, key, .. } = thread;
    let can_renew = |link: &Arc<Link>| link.features.replaces_servers;
    let link =
        context.hub.link_now().filter(|it| can_renew(it) && context.defaults.mcp_headers.is_some());
    let Some(link) = link else { return Ok(()) };
    let before = stored_in_use(thread).await?;
    let (mut servers, given) = (before.clone(), thread.facts().given_servers.clone());
    for (name, server) in &mut servers {
        let is_given = given.get(name) == Some(&StoredServer::from(&*server).to_server());
        let Some(values) = headers(server).filter(|_| !is_given) else { continue };
        let fresh = supply_headers(context, key, name).await?;
        check_headers(name, &fresh)?;
        if !fresh.is_empty() {
            *values = fresh;
        }
    }
    if servers == before {
        return Ok(());
    }
    let _turn = thread.turn.lock().await;
    // Servers that have been replaced meanwhile have newer values still.
    match stored_in_use(thread).await? == before {
        true => push_servers(thread, &link, servers).await,
        false => Ok(()),
    }
}

/// Gives a runtime that may have forgotten them the values of the recorded servers' headers.
pub(super) async fn restore_headers(thread: &Binding, options: Option<&Options>) -> Result<()> {
    let link = thread.context.hub.link().await?;
    let record = thread.record();
    let bare = recorded(&record);
    let mut servers = bare.clone();
    options.inspect(|options| lend_headers(&mut servers, &options.mcp_servers));
    // A runtime that cannot replace servers has stored the values.
    if !link.features.replaces_servers {
        let is_remote = |(name, server): (&String, &McpServer)| {
            name != TOOL_SERVER && !matches!(server, McpServer::Stdio(_))
        };
        let has_callback = thread.context.defaults.mcp_headers.is_some();
        if servers != bare || (has_callback && bare.iter().any(is_remote)) {
            let why = "keeps the MCP header values that the thread was created with";
            tracing::warn!(key = thread.key, "this runtime {why}; new ones need 1.2.81");
        }
        return Ok(());
    }
    let earlier = thread.facts().servers.take().unwrap_or_default();
    // If this fails, the open tries again and tells its caller.
    if let Some(refreshed) = options.and_then(|options| options.refresh_mcp_servers.clone())
        && replace_servers(thread, refreshed).await.is_ok()
        && thread.facts().servers.is_some()
    {
        return Ok(());
    }
    thread.facts().servers = Some(earlier.clone()).filter(|earlier| !earlier.is_empty());
    let servers = with_headers(&thread.context, &thread.key, &record, servers, &[&earlier]).await?;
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
    // A runtime that cannot replace servers has stored the values, and goes on using them.
    let has_stored = !link.features.replaces_servers;
    let in_use = servers_of(thread, has_stored).await?;
    let earlier = Vec::from_iter(has_stored.then_some(&in_use));
    let servers = with_headers(&thread.context, &thread.key, &record, servers, &earlier).await?;
    if in_use == servers {
        thread.facts().given_servers = given;
        return Ok(());
    }
    push_servers(thread, &link, servers.clone()).await?;
    thread.facts().given_servers = given;
    thread
        .amend(move |record| {
            note_servers(record, &servers);
            record.requested_mcp = Some(true);
        })
        .await?;
    confine_anew(thread, Occasion::Bind).await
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
