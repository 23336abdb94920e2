//! A thread's options, and how they combine with a stored record. The record comes first.

use std::path::PathBuf;

use ade_protocol::ErrorCode;
use ade_protocol::config::{
    Budget, Instructions, McpServer, McpServers, Permissions, Provider, SettingSources,
};
use ade_store::{Payer, Record, StoredServer};

use super::TOOL_SERVER;
use crate::{Error, Result};

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) model: Option<(Provider, String)>,
    pub(crate) fallback_models: Option<Vec<(Provider, String)>>,
    /// Its provider is left out.
    pub(crate) payer: Payer,
    pub(crate) title: Option<String>,
    pub(crate) reasoning_effort: Option<String>,
    pub(crate) instructions: Option<Instructions>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) attachment_roots: Option<Vec<PathBuf>>,
    pub(crate) readable_dirs: Option<Vec<PathBuf>>,
    pub(crate) writable_dirs: Option<Vec<PathBuf>>,
    pub(crate) accepts_less: Option<bool>,
    pub(crate) setting_sources: Option<SettingSources>,
    pub(crate) permissions: Option<Permissions>,
    /// Whether the host has to see each call before it runs.
    pub(crate) watches: bool,
    pub(crate) load_user_mcp_servers: Option<bool>,
    pub(crate) mcp_servers: McpServers,
    pub(crate) budget: Option<Budget>,
    pub(crate) refresh_mcp_servers: Option<McpServers>,
    pub(crate) refresh_attachment_roots: Option<Vec<PathBuf>>,
    #[cfg(feature = "tools")]
    pub(crate) tools: Vec<ade_tools::Tool>,
}

fn or<T: Clone>(stored: &mut Option<T>, given: &Option<T>) {
    *stored = stored.take().or_else(|| given.clone());
}

fn replace_dirs(stored: &mut Option<Vec<PathBuf>>, given: &Option<Vec<PathBuf>>) {
    if let Some(given) = given {
        *stored = Some(given.clone()).filter(|dirs| !dirs.is_empty());
    }
}

impl Options {
    /// The servers whose header values this call offers.
    pub(crate) fn given_servers(&self) -> &McpServers {
        self.refresh_mcp_servers.as_ref().unwrap_or(&self.mcp_servers)
    }

    /// Gives `record` what it lacks, and what the `refresh_` options replace.
    pub(crate) fn fill(&self, record: &mut Record, default_instructions: Option<&Instructions>) {
        if let Some((provider, model)) = &self.model {
            if record.provider.as_str().is_empty() {
                record.provider = provider.clone();
            }
            if record.model.is_empty() && record.provider == *provider {
                record.model = model.clone();
            }
        }
        let payer = Payer { provider: record.provider.clone(), ..self.payer.clone() };
        or(&mut record.payer, &Some(payer).filter(|payer| !payer.is_empty()));
        or(&mut record.title, &self.title);
        or(&mut record.reasoning_effort, &self.reasoning_effort);
        or(&mut record.instructions, &self.instructions);
        or(&mut record.instructions, &default_instructions.cloned());
        or(&mut record.cwd, &self.cwd);
        or(&mut record.attachment_roots, &self.attachment_roots);
        or(&mut record.setting_sources, &self.setting_sources);
        or(&mut record.permissions, &self.permissions);
        or(&mut record.permissions, &Some(Default::default()));
        or(&mut record.load_user_mcp_servers, &self.load_user_mcp_servers);
        or(&mut record.budget, &self.budget.filter(|_| !record.has_unreadable_budget));
        if self.refresh_attachment_roots.is_some() {
            record.attachment_roots = self.refresh_attachment_roots.clone();
        }
        let lacks_servers = record.mcp_servers.keys().all(|name| name == TOOL_SERVER);
        let servers =
            self.refresh_mcp_servers.as_ref().or(lacks_servers.then_some(&self.mcp_servers));
        if let Some(servers) = servers {
            record.mcp_servers.retain(|name, _| name == TOOL_SERVER);
            record.mcp_servers.extend(servers.iter().map(|(name, one)| (name.clone(), one.into())));
        }
        self.fill_reach(record);
        self.fill_fallbacks(record);
    }

    /// Replaces the record's fallbacks. Its first model stays among them, to come last.
    pub(crate) fn fill_fallbacks(&self, record: &mut Record) {
        let Some(given) = &self.fallback_models else { return };
        let present =
            (record.provider.clone(), record.model_id.as_ref().unwrap_or(&record.model).clone());
        let first = record.fallback_models.first().cloned().unwrap_or(present);
        record.fallback_models.clear();
        for model in [&first].into_iter().chain(given).filter(|_| !given.is_empty()) {
            if !record.fallback_models.contains(model) {
                record.fallback_models.push(model.clone());
            }
        }
    }

    /// The part of [`fill`](Self::fill) that also counts for a thread that exists.
    pub(crate) fn fill_reach(&self, record: &mut Record) {
        replace_dirs(&mut record.readable_dirs, &self.readable_dirs);
        replace_dirs(&mut record.writable_dirs, &self.writable_dirs);
        record.accepts_less = self.accepts_less.or(record.accepts_less);
        if let Some(given) = &self.permissions {
            let servers: Vec<_> = record.mcp_servers.keys().cloned().collect();
            let stored = record.permissions.clone().unwrap_or_default();
            let both = ade_confine::stricter(&stored, given, &servers);
            record.permissions =
                Some(both).filter(|both| *both != stored).or(record.permissions.take());
        }
    }

    /// Refuses what would keep out settings or servers that the thread was created to load.
    pub(crate) fn check_not_narrower(&self, record: &Record) -> Result<()> {
        let drops_sources = match (&self.setting_sources, &record.setting_sources) {
            (None | Some(SettingSources::All), _) | (_, None | Some(SettingSources::None)) => false,
            (given, stored) => given != stored,
        };
        let drops_servers =
            (self.load_user_mcp_servers, record.load_user_mcp_servers) == (Some(false), Some(true));
        let option = match (drops_sources, drops_servers) {
            _ if self.accepts_less.or(record.accepts_less) == Some(true) => return Ok(()),
            (true, _) => "setting_sources",
            (_, true) => "load_user_mcp_servers",
            _ => return Ok(()),
        };
        let message = format!(
            "the thread was created to load more than this `{option}` allows, and that cannot \
             change; use another key, leave the option out, or open it with `accept_less`"
        );
        Err(Error::new(ErrorCode::Unsupported, message))
    }

    /// Logs the name of each option that differs from the record, and so has no effect.
    pub(crate) fn warn_of_ignored(&self, key: &str, record: &Record) {
        fn differs<T: PartialEq>(given: &Option<T>, stored: &Option<T>) -> bool {
            given.is_some() && given != stored
        }
        let model = self.model.as_ref().filter(|model| !record.fallback_models.contains(model));
        let is_its_model =
            |id: &String| *id == record.model || record.model_id.as_ref() == Some(id);
        let stored_servers = record.mcp_servers.iter().filter(|(name, _)| *name != TOOL_SERVER);
        let bare = |server: &McpServer| StoredServer::from(server).to_server();
        let same_servers = (stored_servers.map(|(name, server)| (name, server.to_server())))
            .eq(self.mcp_servers.iter().map(|(name, server)| (name, bare(server))));
        let stored_roots = Some(record.attachment_roots.clone().unwrap_or_default());
        let stored_sources = record.setting_sources.clone().or(Some(SettingSources::None));
        let payer = record.payer.clone().unwrap_or_default();
        let options = [
            ("provider", model.is_some_and(|(provider, _)| *provider != record.provider)),
            ("model", model.is_some_and(|(_, id)| !is_its_model(id))),
            ("account", differs(&self.payer.account, &payer.account)),
            ("credential", differs(&self.payer.credential, &payer.credential)),
            ("preset", differs(&self.payer.preset, &payer.preset)),
            ("title", differs(&self.title, &record.title)),
            ("reasoning_effort", differs(&self.reasoning_effort, &record.reasoning_effort)),
            ("instructions", differs(&self.instructions, &record.instructions)),
            ("cwd", differs(&self.cwd, &record.cwd)),
            ("attachment_roots", differs(&self.attachment_roots, &stored_roots)),
            ("setting_sources", differs(&self.setting_sources, &stored_sources)),
            ("mcp_servers", !self.mcp_servers.is_empty() && !same_servers),
            (
                "load_user_mcp_servers",
                differs(&self.load_user_mcp_servers, &record.load_user_mcp_servers),
            ),
            ("budget", record.budget.is_some() && differs(&self.budget, &record.budget)),
        ];
        for (option, _) in options.into_iter().filter(|(_, is_ignored)| *is_ignored) {
            tracing::warn!(key, "`{option}` is ignored: the thread keeps what is stored");
        }
        if differs(&self.permissions, &record.permissions.clone().or(Some(Permissions::Default))) {
            tracing::warn!(key, "`permissions` is ignored: the thread keeps what is stricter");
        }
    }
}
