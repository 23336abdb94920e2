//! Serves a thread's Rust tools as one of its MCP servers.
//!
//! Runtime 1.2.77 keeps a server's URL and header from the thread's creation, so the port and the
//! token are stored, and the same ones are used for good.

use std::sync::{Arc, Mutex};

use ade_protocol::ErrorCode;
use ade_protocol::config::{Fallback, McpServer, McpServers, Permissions, Provider};
use ade_protocol::event::ToolIdentity;
use ade_store::Record;
use ade_tools::{Tool, ToolServer};

use super::servers::{name_is_taken, recorded, stored_form};
use super::{Conversation, TOOL_SERVER};
use crate::client::{Link, Shared};
use crate::util::lock;
use crate::{Error, Result};

/// The client's tool servers. There is one, unless the home's threads have different ports.
#[derive(Default)]
pub(crate) struct ToolServers {
    bound: Mutex<Vec<Arc<ToolServer>>>,
    binding: tokio::sync::Mutex<()>,
}

impl ToolServers {
    fn all(&self) -> Vec<Arc<ToolServer>> {
        lock(&self.bound).clone()
    }

    /// Frees the ports.
    pub(crate) fn stop(&self) {
        let stopped = std::mem::take(&mut *lock(&self.bound));
        drop(stopped);
    }
}

impl Shared {
    /// The server of `key`'s tools and the key's token. Both are made if need be.
    async fn tool_server(&self, key: &str) -> Result<(Arc<ToolServer>, String)> {
        let _turn = self.tool_servers.binding.lock().await;
        let its_key = key.to_owned();
        let (access, home_port) =
            self.store(move |store| Ok((store.tool_access(&its_key)?, store.tool_port()?))).await?;
        let own_port = access.map(|access| access.port);
        let is_wanted = |server: &Arc<ToolServer>| own_port.is_none_or(|p| server.port() == p);
        let server = match self.tool_servers.all().into_iter().find(is_wanted) {
            Some(server) => server,
            None => {
                let server = match ToolServer::bind(own_port.or(home_port).unwrap_or(0)).await {
                    // No session knows a port for this key yet, so any will do.
                    Err(ade_tools::Error::PortTaken { .. }) if own_port.is_none() => {
                        ToolServer::bind(0).await
                    }
                    bound => bound,
                };
                let server =
                    Arc::new(server.map_err(|e| Error::wrap(ErrorCode::ConnectFailed, e))?);
                lock(&self.tool_servers.bound).push(server.clone());
                server
            }
        };
        let (key, port) = (key.to_owned(), server.port());
        let access = self.store(move |store| store.grant_tool_access(&key, port)).await?;
        Ok((server, access.token().to_owned()))
    }

    /// Adds the tool server to the record of a session that is about to be created.
    pub(super) async fn add_tool_server(&self, key: &str, record: &mut Record) -> Result<()> {
        // Checked before the key gets a token, which would then be sent to the other server.
        if record.mcp_servers.contains_key(TOOL_SERVER) && self.tool_token(key).await?.is_none() {
            return Err(name_is_taken());
        }
        let url = self.tool_server(key).await?.0.url();
        let ours = McpServer::from(McpServer::http(url));
        match record.mcp_servers.get(TOOL_SERVER) {
            Some(other) if other.to_server() != ours => return Err(name_is_taken()),
            Some(_) => {}
            None => drop(record.mcp_servers.insert(TOOL_SERVER.into(), (&ours).into())),
        }
        Ok(())
    }
}

impl Conversation {
    /// Serves `tools` in place of the earlier ones. The caller holds the key's lock.
    pub(super) async fn serve_tools(self: &Arc<Self>, tools: &[Tool]) -> Result<()> {
        let mut record = self.state().record.clone();
        let is_first = !record.mcp_servers.contains_key(TOOL_SERVER);
        let link = self.shared.link().await?;
        if is_first && link.flag(|chats| chats.update_mcp_servers) != Some(true) {
            return Err(
                link.unsupported("cannot give tools to a thread that was created without any")
            );
        }
        if is_first && claude_would_refuse(&record) {
            let message = "this Claude thread was created without tools, and its permissions \
                           would refuse them; open a new key with the tools";
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        self.shared.add_tool_server(&self.key, &mut record).await?;
        let (server, token) = self.shared.tool_server(&self.key).await?;
        // OpenCode runs denied tools, so they are refused here.
        let permissions = record.permissions.clone();
        let is_new_list = server.serve(&self.key, &token, tools.to_vec(), move |name| {
            let tool = ToolIdentity::parse(&format!("mcp:{TOOL_SERVER}:{name}"));
            matches!(&permissions, Some(Permissions::Policy(policy)) if policy.denies(&tool))
        });
        let names = tools.iter().map(|tool| tool.name().to_owned()).collect();
        let (was_served, may_have_run) = self.change(|state| {
            (!std::mem::replace(&mut state.requests.tools, names).is_empty(), state.events_seen > 0)
        });
        // These two list the tools again when told to, unless they found no server at their start.
        let is_told =
            was_served && matches!(record.provider, Provider::Claude | Provider::OpenCode);
        if is_first {
            let stored = stored_form(&self.restart_provider(&link, &record).await?);
            self.amend(move |record| {
                (record.mcp_servers, record.requested_mcp) = (stored.clone(), Some(true));
            })
            .await?;
        } else if is_new_list
            && may_have_run
            && !is_told
            && let Err(error) = self.restart_provider(&link, &record).await
        {
            tracing::warn!(
                key = self.key,
                "a provider that is running keeps its list of tools until it restarts: {error}"
            );
        }
        Ok(())
    }

    /// Does so by giving the runtime the servers of `record`, and returns them.
    async fn restart_provider(
        self: &Arc<Self>,
        link: &Link,
        record: &Record,
    ) -> Result<McpServers> {
        let earlier = self.state().servers.clone().unwrap_or_default();
        let servers =
            self.shared.with_headers(&self.key, record, recorded(record), &[&earlier]).await?;
        self.push_servers(link, servers.clone()).await.map(|()| servers)
    }

    pub(super) fn cancel_tools(&self) {
        self.shared.tool_servers.all().iter().for_each(|server| server.cancel(&self.key));
    }

    pub(super) fn stop_serving_tools(&self) {
        self.shared.tool_servers.all().iter().for_each(|server| server.remove(&self.key));
    }
}

/// Claude neither runs nor asks about an MCP tool, unless it was told to at creation.
fn claude_would_refuse(record: &Record) -> bool {
    record.provider == Provider::Claude
        && match &record.permissions {
            Some(Permissions::AlwaysAllow) => false,
            Some(Permissions::Policy(policy)) => {
                let is_named = policy.auto_approve_mcp_servers.iter().any(|s| s == TOOL_SERVER);
                policy.fallback == Fallback::Deny && !is_named
            }
            _ => true,
        }
}
