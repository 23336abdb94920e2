//! Where the header values of MCP servers come from. They live in memory only, and are supplied anew.

use std::time::Duration;

use ade_protocol::config::{Headers, McpServer, McpServers};
use ade_store::{Record, Store, StoredServer};

use super::validate::check_headers;
use super::{Binding, Context, TOOL_SERVER};
use crate::util::boxed;
use crate::{Error, Result};

const HEADER_WAIT: Duration = Duration::from_secs(30);

fn headers(server: &mut McpServer) -> Option<&mut Headers> {
    match server {
        McpServer::Http(remote) | McpServer::Sse(remote) => Some(&mut remote.headers),
        _ => None,
    }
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

/// Servers with header values that need not be asked for.
#[derive(Default)]
pub(super) struct Known {
    /// What the host has given in calls.
    pub(super) given: McpServers,
    /// What the runtime had.
    pub(super) earlier: McpServers,
}

impl Known {
    pub(super) fn of(thread: &Binding) -> Self {
        let facts = thread.facts();
        Self {
            given: facts.given_servers.clone(),
            earlier: facts.servers.clone().unwrap_or_default(),
        }
    }
}

/// Gives headers to each server that has none: the given ones, else our own token or what the host's
/// callback says, else the earlier ones.
#[boxed]
pub(super) async fn with_headers(
    context: &Context,
    key: &str,
    record: &Record,
    mut servers: McpServers,
    known: &Known,
) -> Result<McpServers> {
    fill_headers(context, key, &mut servers, known).await?;
    for (name, server) in &mut servers {
        let names = record.mcp_servers.get(name).map_or(&[][..], StoredServer::header_names);
        if headers(server).is_some_and(|values| values.is_empty()) && !names.is_empty() {
            let remedy = "give them with `refresh_mcp_servers` or the `mcp_headers` callback";
            tracing::warn!(key, server = name, ?names, "no values for these MCP headers; {remedy}");
        }
    }
    Ok(servers)
}

pub(super) async fn fill_headers(
    context: &Context,
    key: &str,
    servers: &mut McpServers,
    known: &Known,
) -> Result<()> {
    lend_headers(servers, &known.given);
    for (name, server) in &mut *servers {
        if let Some(wanted) = headers(server).filter(|given| given.is_empty()) {
            *wanted = supply_headers(context, key, name).await?;
            check_headers(name, wanted)?;
        }
    }
    lend_headers(servers, &known.earlier);
    Ok(())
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

/// Those of these servers whose header values the host has given itself.
pub(super) fn with_own_values(servers: &McpServers) -> McpServers {
    let mut given = servers.clone();
    given.retain(|_, server| headers(server).is_some_and(|values| !values.is_empty()));
    given
}

pub(super) fn without_values(servers: &McpServers) -> McpServers {
    servers.iter().map(|(name, it)| (name.clone(), StoredServer::from(it).to_server())).collect()
}
