//! Serves a thread's Rust tools as one of its MCP servers.
//!
//! Runtime 1.2.77 keeps a server's URL and header from the thread's creation, so the port and the
//! token are stored, and the same ones are used for good.

use std::sync::{Arc, Mutex, OnceLock};

use ade_confine::{Consents, Rules};
use ade_machine::quirks::Quirks;
use ade_protocol::ErrorCode;
use ade_protocol::action::GetSummary;
use ade_protocol::config::{Fallback, McpServer, McpServers, Permissions, Provider};
use ade_protocol::session::SessionSummary;
use ade_store::Record;
use ade_tools::{Around, Tool, ToolServer};

use super::confinement::{Occasion, confine_anew};
use super::headers::{Known, tool_token, with_headers};
use super::processes::end_idle_provider;
use super::servers::{name_is_taken, push_servers, recorded, stored_form};
use super::{Binding, Context, TOOL_SERVER};
use crate::connection::Link;
use crate::util::lock;
use crate::{Error, Result};

/// The client's tool servers. There is one, unless the home's threads have different ports.
#[derive(Default)]
pub(crate) struct ToolServers {
    bound: Mutex<Vec<Arc<ToolServer>>>,
    binding: tokio::sync::Mutex<()>,
    /// What the driver runs each call in.
    pub(crate) around: OnceLock<Around>,
}

impl ToolServers {
    fn all(&self) -> Vec<Arc<ToolServer>> {
        lock(&self.bound).clone()
    }

    pub(crate) fn of(&self, key: &str) -> Vec<Tool> {
        self.all().iter().flat_map(|server| server.tools_of(key)).collect()
    }

    /// Cancels a thread's running calls.
    pub(crate) fn cancel(&self, key: &str) {
        self.all().iter().for_each(|server| server.cancel(key));
    }

    pub(crate) fn remove(&self, key: &str) {
        self.all().iter().for_each(|server| server.remove(key));
    }

    /// Frees the ports.
    pub(crate) fn stop(&self) {
        let stopped = std::mem::take(&mut *lock(&self.bound));
        drop(stopped);
    }
}

async fn bind(context: &Context, port: u16) -> Result<ToolServer, ade_tools::Error> {
    let home = context.hub.home.clone();
    let server = ToolServer::bind_with_consent(port, move |key, tool, arguments| {
        Consents::of(&home, key).spend(TOOL_SERVER, tool, arguments)
    });
    Ok(match context.tools.around.get() {
        Some(around) => server.await?.around_calls(around.clone()),
        None => server.await?,
    })
}

/// The server of `key`'s tools and the key's token. Both are made if need be.
async fn tool_server(context: &Context, key: &str) -> Result<(Arc<ToolServer>, String)> {
    let _turn = context.tools.binding.lock().await;
    let its_key = key.to_owned();
    let (access, home_port) = context
        .disk
        .store(move |store| Ok((store.tool_access(&its_key)?, store.tool_port()?)))
        .await?;
    let own_port = access.map(|access| access.port);
    let is_wanted = |server: &Arc<ToolServer>| own_port.is_none_or(|p| server.port() == p);
    let server = match context.tools.all().into_iter().find(is_wanted) {
        Some(server) => server,
        None => {
            let server = match bind(context, own_port.or(home_port).unwrap_or(0)).await {
                // No session knows a port for this key yet, so any will do.
                Err(ade_tools::Error::PortTaken { .. }) if own_port.is_none() => {
                    bind(context, 0).await
                }
                bound => bound,
            };
            let server = Arc::new(server.map_err(|e| Error::wrap(ErrorCode::ConnectFailed, e))?);
            lock(&context.tools.bound).push(server.clone());
            server
        }
    };
    let (key, port) = (key.to_owned(), server.port());
    let access = context.disk.store(move |store| store.grant_tool_access(&key, port)).await?;
    Ok((server, access.token().to_owned()))
}

/// Adds the tool server to the record of a session that is about to be created.
pub(super) async fn add_tool_server(
    context: &Context,
    key: &str,
    record: &mut Record,
) -> Result<()> {
    // Checked before the key gets a token, which would then be sent to the other server.
    if record.mcp_servers.contains_key(TOOL_SERVER) && tool_token(context, key).await?.is_none() {
        return Err(name_is_taken());
    }
    let url = tool_server(context, key).await?.0.url();
    let ours = McpServer::from(McpServer::http(url));
    match record.mcp_servers.get(TOOL_SERVER) {
        Some(other) if other.to_server() != ours => return Err(name_is_taken()),
        Some(_) => {}
        None => drop(record.mcp_servers.insert(TOOL_SERVER.into(), (&ours).into())),
    }
    Ok(())
}

/// Serves `tools` in place of the earlier ones. The caller holds the thread's turn.
pub(super) async fn serve_tools(thread: &Binding, tools: &[Tool]) -> Result<()> {
    let mut record = thread.record();
    let is_first = !record.mcp_servers.contains_key(TOOL_SERVER);
    let link = thread.context.hub.link().await?;
    if is_first && !link.features.replaces_servers {
        return Err(link.unsupported("cannot give tools to a thread that was created without any"));
    }
    if is_first && claude_would_refuse(&record, &thread.read(&GetSummary::new()).await?) {
        let message = "this Claude thread was created without tools, and its permissions \
                       would refuse them; open a new key with the tools";
        return Err(Error::new(ErrorCode::Unsupported, message));
    }
    add_tool_server(&thread.context, &thread.key, &mut record).await?;
    let (server, token) = tool_server(&thread.context, &thread.key).await?;
    // A denied tool is not even listed.
    let rules = Rules::of(&record.permissions.clone().unwrap_or_default(), &[]);
    let is_new_list = server.serve(&thread.key, &token, tools.to_vec(), move |name| {
        rules.as_ref().is_some_and(|rules| rules.denies(&format!("mcp:{TOOL_SERVER}:{name}")))
    });
    let names = tools.iter().map(|tool| tool.name().to_owned()).collect();
    let was_served = !std::mem::replace(&mut thread.facts().tools, names).is_empty();
    let may_have_run = thread.facts().may_have_run;
    let is_told = was_served && Quirks::of(&record.provider).relists_tools;
    if is_first {
        let stored = stored_form(&restart_provider(thread, &link, &record).await?);
        thread
            .amend(move |record| {
                (record.mcp_servers, record.requested_mcp) = (stored.clone(), Some(true));
            })
            .await?;
        confine_anew(thread, Occasion::Bind).await?;
    } else if is_new_list
        && may_have_run
        && !is_told
        && let Err(error) = show_new_list(thread, &link, &record).await
    {
        tracing::warn!(
            key = thread.key,
            "a provider that is running keeps its list of tools until it restarts: {error}"
        );
    }
    Ok(())
}

async fn show_new_list(thread: &Binding, link: &Link, record: &Record) -> Result<()> {
    match link.features.replaces_servers || Quirks::of(&record.provider).relists_tools {
        true => restart_provider(thread, link, record).await.map(drop),
        false => end_idle_provider(thread).await,
    }
}

/// Does so by giving the runtime the servers of `record`, and returns them.
async fn restart_provider(thread: &Binding, link: &Link, record: &Record) -> Result<McpServers> {
    let known = Known::of(thread);
    let servers =
        with_headers(&thread.context, &thread.key, record, recorded(record), &known).await?;
    push_servers(thread, link, servers.clone()).await.map(|()| servers)
}

/// Claude asks about an MCP tool only if the runtime has a policy for the session that says so.
fn claude_would_refuse(record: &Record, session: &SessionSummary) -> bool {
    record.provider == Provider::Claude
        && record.permissions != Some(Permissions::AlwaysAllow)
        && session.permission_policy.as_ref().is_none_or(|policy| policy.fallback != Fallback::Ask)
}
