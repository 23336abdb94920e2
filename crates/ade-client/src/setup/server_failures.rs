//! Tells the host of MCP servers that a thread's provider could not start or reach.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ade_confine::{FailedServer, Site};
use ade_paths::Home;
use ade_protocol::config::Provider;
use ade_protocol::event::TurnDiagnostics;
use ade_runtime::Running;

use super::headers::lend_headers;
use super::opencode::Server;
use super::servers::recorded;
use super::{Binding, TOOL_SERVER};
use crate::util::{blocking, lock};
use crate::{ClientEvent, Error, Result};

/// What a provider says of each server that has failed.
type Verdicts = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct ServerFailures {
    /// From the runtime's events since the last turn ended. Each repeats those before it.
    heard: std::sync::Mutex<Verdicts>,
    /// The servers of whose present failure the host knows.
    told: tokio::sync::Mutex<BTreeSet<String>>,
}

impl ServerFailures {
    /// Says whether the event names any.
    pub(crate) fn hear(&self, diagnostics: &TurnDiagnostics) -> bool {
        let mut heard = lock(&self.heard);
        for failure in diagnostics.optional_integration_failures.as_array().into_iter().flatten() {
            let text = |name: &str| failure[name].as_str().unwrap_or_default().to_owned();
            heard.insert(text("integration"), text("message"));
        }
        !heard.is_empty()
    }

    /// For when the servers are others, under the same names.
    pub(super) async fn forget(&self) {
        lock(&self.heard).clear();
        self.told.lock().await.clear();
    }
}

/// Only Codex's failures come as events. The other providers are asked once a turn `has_ended`.
pub(crate) async fn tell_of_failed_servers(thread: &Binding, has_ended: bool) {
    if let Err(error) = tell(thread, has_ended).await {
        thread.context.hub.report("mcpServers", &error);
    }
}

async fn tell(thread: &Binding, has_ended: bool) -> Result<()> {
    let (hub, failures) = (&thread.context.hub, &thread.server_failures);
    let has_servers = thread.facts().record.mcp_servers.keys().any(|name| name != TOOL_SERVER);
    let Some(link) = hub.link_now().filter(|_| has_servers) else { return Ok(()) };
    let mut told = failures.told.lock().await;
    let heard = match has_ended {
        true => std::mem::take(&mut *lock(&failures.heard)),
        false => lock(&failures.heard).clone(),
    };
    let (record, cwd, home, known) =
        (thread.record(), thread.cwd(), hub.home.clone(), told.clone());
    let mut servers = recorded(&record);
    thread.facts().servers.iter().for_each(|given| lend_headers(&mut servers, given));
    let (lasting, news) = blocking(move || {
        let (site, session_id) = (&link.site, &record.session_id);
        let look = || {
            let names: Vec<_> = servers.keys().map(String::as_str).collect();
            let found = match record.provider {
                _ if !has_ended || link.features.is_scripted => Verdicts::new(),
                Provider::Claude => site.failed_on_claude(session_id, &cwd, &names)?,
                Provider::OpenCode => failed_on_opencode(site, &home, session_id)?,
                _ => Verdicts::new(),
            };
            let mut news = Vec::new();
            for (name, server) in servers.iter().filter(|(name, _)| !known.contains(*name)) {
                let Some(verdict) = heard.get(name).or(found.get(name)) else { continue };
                let has_unknown_headers = record.mcp_servers.get(name).is_some_and(|stored| {
                    !stored.header_names().is_empty() && stored.to_server() == *server
                });
                let failed = FailedServer { name, server, has_unknown_headers, verdict };
                news.push((name.clone(), site.why_server_failed(session_id, &cwd, &failed)?));
            }
            if has_ended {
                site.forget_last_words(&cwd, &servers)?;
            }
            Ok((found, news))
        };
        look().map_err(|cause: io::Error| {
            Error::refused(format!("could not learn whether the MCP servers work: {cause}"))
        })
    })
    .await?;
    for (server, reason) in news {
        let key = thread.key.clone();
        tracing::warn!(key, detail = reason, "the MCP server `{server}` has failed");
        told.insert(server.clone());
        hub.emit(ClientEvent::McpServerFailed { key, server, reason });
    }
    if has_ended {
        told.retain(|name| lasting.contains_key(name));
    }
    Ok(())
}

fn failed_on_opencode(site: &Site, home: &Home, session_id: &str) -> io::Result<Verdicts> {
    let (Some(runtime), Some(session)) =
        (Running::runtime_of(home), site.opencode_session(session_id)?)
    else {
        return Ok(Verdicts::new());
    };
    let its = runtime.children().iter().filter_map(Server::of).find(|it| it.has(&session));
    its.map_or(Ok(Verdicts::new()), |server| server.failed_mcp_servers(&session))
}
