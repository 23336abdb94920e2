//! A thread's MCP servers. Their header values live in memory only, and are supplied anew.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::action::UpdateSession;
use ade_protocol::config::{Headers, McpServer, McpServers};
use ade_store::{Record, StoredServer};

use super::Conversation;
use super::guards::plan_of;
use crate::client::{Link, Shared};
use crate::threads::check_headers;
use crate::{Error, OpenOptions, Result};

/// The name under which a thread's Rust tools are offered to the agent.
pub(crate) const TOOL_SERVER: &str = "host";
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

pub(super) fn recorded(record: &Record) -> McpServers {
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

impl Shared {
    /// Gives headers to each server that has none: our own token, else what the host's callback
    /// says, else those of the same server in one of `earlier`.
    pub(super) async fn with_headers(
        &self,
        key: &str,
        record: &Record,
        mut servers: McpServers,
        earlier: &[&McpServers],
    ) -> Result<McpServers> {
        for (name, server) in &mut servers {
            if let Some(wanted) = headers(server).filter(|given| given.is_empty()) {
                *wanted = self.supply_headers(key, name).await?;
                check_headers(name, wanted)?;
            }
        }
        earlier.iter().for_each(|earlier| lend_headers(&mut servers, earlier));
        for (name, server) in &mut servers {
            let names = record.mcp_servers.get(name).map_or(&[][..], StoredServer::header_names);
            if headers(server).is_some_and(|values| values.is_empty()) && !names.is_empty() {
                let remedy = "give them with `refresh_mcp_servers` or the `mcp_headers` callback";
                tracing::warn!(
                    key,
                    server = name,
                    ?names,
                    "no values for these MCP headers; {remedy}"
                );
            }
        }
        Ok(servers)
    }

    async fn supply_headers(&self, key: &str, server: &str) -> Result<Headers> {
        if server == TOOL_SERVER
            && let Some(token) = self.tool_token(key).await?
        {
            return Ok(Headers::from([("Authorization".into(), format!("Bearer {token}"))]));
        }
        let Some(supply) = &self.settings.mcp_headers else { return Ok(Headers::new()) };
        tokio::time::timeout(HEADER_WAIT, supply(key.into(), server.into())).await.map_err(|_| {
            Error::invalid(format!(
                "the `mcp_headers` callback gave no answer for {server:?} in 30 s"
            ))
        })
    }

    pub(super) async fn tool_token(&self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        let access = self.store(move |store| store.tool_access(&key)).await?;
        Ok(access.map(|access| access.token().to_owned()))
    }
}

fn can_replace_servers(link: &Link) -> bool {
    link.flag(|chats| chats.update_mcp_servers) == Some(true)
}

impl Conversation {
    /// Gives a runtime that may have forgotten them the values of the recorded servers' headers.
    pub(super) async fn restore_headers(
        self: &Arc<Self>,
        options: Option<&OpenOptions>,
    ) -> Result<()> {
        let link = self.shared.link().await?;
        let record = self.state().record.clone();
        let bare = recorded(&record);
        let mut servers = bare.clone();
        options.inspect(|options| lend_headers(&mut servers, &options.mcp_servers));
        // A runtime that cannot replace servers has stored the values.
        if !can_replace_servers(&link) {
            let is_remote = |(name, server): (&String, &McpServer)| {
                name != TOOL_SERVER && !matches!(server, McpServer::Stdio(_))
            };
            let has_callback = self.shared.settings.mcp_headers.is_some();
            if servers != bare || (has_callback && bare.iter().any(is_remote)) {
                let why = "keeps the MCP header values that the thread was created with";
                tracing::warn!(key = self.key, "this runtime {why}; new ones need 1.2.81");
            }
            return Ok(());
        }
        let earlier = self.state().servers.take().unwrap_or_default();
        // If this fails, the open tries again and tells its caller.
        if let Some(refreshed) = options.and_then(|options| options.refresh_mcp_servers.clone())
            && self.replace_servers(refreshed).await.is_ok()
            && self.state().servers.is_some()
        {
            return Ok(());
        }
        self.state().servers = Some(earlier.clone()).filter(|earlier| !earlier.is_empty());
        let servers = self.shared.with_headers(&self.key, &record, servers, &[&earlier]).await?;
        if servers == bare { Ok(()) } else { self.push_servers(&link, servers).await }
    }

    /// Replaces the host's servers. The tool server stays. The caller holds the key's lock.
    pub(super) async fn replace_servers(self: &Arc<Self>, mut servers: McpServers) -> Result<()> {
        let link = self.shared.link().await?;
        let record = self.state().record.clone();
        if let Some(tools) = record.mcp_servers.get(TOOL_SERVER)
            && self.shared.tool_token(&self.key).await?.is_some()
        {
            servers.insert(TOOL_SERVER.into(), tools.to_server());
        }
        let servers = self.shared.with_headers(&self.key, &record, servers, &[]).await?;
        let in_use = self.state().servers.clone().unwrap_or_else(|| recorded(&record));
        if in_use == servers {
            return Ok(());
        }
        self.push_servers(&link, servers.clone()).await?;
        self.amend(move |record| {
            note_servers(record, &servers);
            record.requested_mcp = Some(true);
        })
        .await?;
        self.confine_anew().await
    }

    /// This restarts the provider's process.
    pub(super) async fn push_servers(
        self: &Arc<Self>,
        link: &Link,
        servers: McpServers,
    ) -> Result<()> {
        if !can_replace_servers(link) {
            return Err(
                link.unsupported("cannot replace a thread's MCP servers, which needs 1.2.81")
            );
        }
        let record = self.state().record.clone();
        let (plan, mut update) = (plan_of(&self.key, &record), UpdateSession::new());
        update.mcp_servers = Some(link.site.servers(&record.provider, &plan, servers.clone()));
        let summary = link.call(Some(&self.session_id()), &update).await?;
        let mut state = self.state();
        state.servers = Some(servers);
        if !summary.mcp_servers_pending {
            state.capabilities.take_mcp(summary.mcp_capability);
        }
        Ok(())
    }
}

#[cfg(feature = "tools")]
pub(super) fn name_is_taken() -> Error {
    Error::invalid(format!(
        "the thread has an MCP server {TOOL_SERVER:?} whose port and token are not in \
         thread-tools.json, so its tools cannot be served; restore that file, or open a new key"
    ))
}
