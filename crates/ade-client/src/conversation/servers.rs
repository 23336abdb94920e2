//! A thread's MCP servers. Their header values live in memory only, and are supplied anew.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::action::UpdateSession;
use ade_protocol::config::{Headers, McpServer, McpServers};
use ade_store::{Record, StoredServer};

use super::Conversation;
use crate::client::{Link, Shared};
use crate::{Error, Result};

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
            let bare = server.clone();
            let Some(wanted) = headers(server).filter(|given| given.is_empty()) else { continue };
            *wanted = self.supply_headers(key, name).await?;
            for mut same in earlier.iter().filter_map(|servers| servers.get(name).cloned()) {
                let values = headers(&mut same).map(std::mem::take).unwrap_or_default();
                if wanted.is_empty() && same == bare {
                    *wanted = values;
                }
            }
            let names = record.mcp_servers.get(name).map_or(&[][..], StoredServer::header_names);
            if wanted.is_empty() && !names.is_empty() {
                tracing::warn!(
                    key,
                    server = name,
                    ?names,
                    "no values for these MCP headers; give \
                    them with `refresh_mcp_servers` or the `mcp_headers` callback"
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
    pub(super) async fn restore_headers(self: &Arc<Self>, offered: &McpServers) -> Result<()> {
        let link = self.shared.link().await?;
        let (record, earlier) = {
            let state = self.state();
            (state.record.clone(), state.servers.clone().unwrap_or_default())
        };
        let needs_values = record.mcp_servers.values().any(|s| !s.header_names().is_empty());
        // A runtime that cannot replace servers has stored the values.
        if !needs_values || !can_replace_servers(&link) {
            return Ok(());
        }
        let bare = recorded(&record);
        let servers = self
            .shared
            .with_headers(&self.key, &record, bare.clone(), &[&earlier, offered])
            .await?;
        if servers == bare { Ok(()) } else { self.push_servers(&link, servers).await }
    }

    /// Replaces the host's servers. The tool server stays. The caller holds the key's lock.
    pub(super) async fn replace_servers(self: &Arc<Self>, mut servers: McpServers) -> Result<()> {
        let link = self.shared.link().await?;
        let record = self.state().record.clone();
        if let Some(tools) = record.mcp_servers.get(TOOL_SERVER)
            && self.shared.tool_token(&self.key).await?.is_some()
            && servers.insert(TOOL_SERVER.into(), tools.to_server()).is_some()
        {
            return Err(name_is_taken());
        }
        let servers = self.shared.with_headers(&self.key, &record, servers, &[]).await?;
        if self.state().servers.as_ref() == Some(&servers) {
            return Ok(());
        }
        self.push_servers(&link, servers.clone()).await?;
        let stored = stored_form(&servers);
        self.amend(move |record| {
            (record.mcp_servers, record.requested_mcp) = (stored.clone(), Some(true));
        })
        .await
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
        let mut update = UpdateSession::new();
        update.mcp_servers = Some(servers);
        let summary = link.call(Some(&self.session_id()), &update).await?;
        let mut state = self.state();
        state.servers = update.mcp_servers;
        if !summary.mcp_servers_pending {
            state.capabilities.take_mcp(summary.mcp_capability);
        }
        Ok(())
    }
}

pub(super) fn name_is_taken() -> Error {
    Error::invalid(format!(
        "the MCP server name {TOOL_SERVER:?} is taken by the thread's tools; choose another"
    ))
}
