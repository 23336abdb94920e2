//! A thread's settings, as far as they bear on what its agent can reach.

use std::path::{Path, PathBuf};

use ade_protocol::config::{PermissionPolicy, Permissions, SettingSources};
use sha2::{Digest, Sha256};

use crate::rules::Rules;

/// By these Claude has the runtime begin a turn later.
pub(crate) const WAKING_TOOLS: [&str; 2] = ["CronCreate", "ScheduleWakeup"];

/// What one thread's provider is started with.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// The thread's key.
    pub key: String,
    /// Its working directory, as the runtime knows it. `None` is the one that old threads share.
    pub cwd: Option<PathBuf>,
    /// Further folders that the agent may read.
    pub readable: Vec<PathBuf>,
    /// Further folders that it may treat as its own.
    pub writable: Vec<PathBuf>,
    /// What it may do.
    pub permissions: Permissions,
    /// Whether the client has to see every call before it runs.
    pub is_watched: bool,
    /// Whether it has to learn of every call that has ended.
    pub is_audited: bool,
    /// The policy that the runtime has for the session, which can never be changed.
    pub runtime_policy: Option<PermissionPolicy>,
    /// Which of the provider's configuration files are wanted.
    pub setting_sources: Option<SettingSources>,
    /// Whether the user's own MCP servers are wanted.
    pub loads_user_servers: bool,
    /// The names of the MCP servers that the host has given it.
    pub servers: Vec<String>,
    /// The one among them that serves its Rust tools.
    pub tool_server: Option<String>,
    /// Whether the provider starts any of them.
    pub has_stdio_servers: bool,
}

impl Plan {
    /// Whether the settings in the thread's folder may start programs.
    pub(crate) fn trusts_folder(&self) -> bool {
        matches!(self.setting_sources, Some(SettingSources::Project | SettingSources::All))
    }

    /// Whether the host has consented to everything.
    pub fn allows_all(&self) -> bool {
        self.permissions == Permissions::AlwaysAllow
    }

    /// The rules of its policy or preset, if it has any.
    pub fn rules(&self) -> Option<Rules> {
        Rules::of(&self.permissions, &self.servers)
    }

    /// Whether the agent may have the runtime begin a turn later.
    pub fn may_wake(&self) -> bool {
        let admits_any = |rules: Rules| WAKING_TOOLS.iter().any(|tool| rules.admits(tool));
        self.allows_all() || self.rules().is_some_and(admits_any)
    }

    /// Whether its calls are decided by the client, and not by the provider's own rules.
    pub fn is_governed(&self) -> bool {
        self.is_watched || self.rules().is_some()
    }

    /// Tells a provider that was started under these rules from any other.
    pub fn stamp(&self) -> String {
        let sight = (self.is_watched, self.is_watched || self.is_audited);
        let rules = (self.allows_all(), self.rules(), sight, &self.servers);
        let folders = [&self.readable, &self.writable];
        match self.is_governed() || self.is_audited || folders.iter().any(|it| !it.is_empty()) {
            true => hex::encode(Sha256::digest(format!("{rules:?}{folders:?}"))),
            false => "none".to_owned(),
        }
    }

    /// Whether any call of this tool can run. What cannot is taken from the provider.
    pub(crate) fn admits(&self, tool: &str) -> bool {
        // No provider shows both what a subagent is about to do and how that went.
        let is_unseen =
            (self.is_watched || self.is_audited) && ["Agent", "Task", "Workflow"].contains(&tool);
        !is_unseen && self.rules().is_none_or(|rules| rules.admits(tool))
    }

    /// Whether a provider may have this tool, about which it cannot ask.
    pub(crate) fn allows_unasked(&self, tool: &str) -> bool {
        !self.is_watched && self.rules().is_none_or(|rules| rules.allows(tool))
    }

    pub(crate) fn admits_server(&self, name: &str) -> bool {
        self.tool_server.as_deref() == Some(name)
            || self.rules().is_none_or(|rules| rules.admits_server(name))
    }

    pub(crate) fn sandbox_root(&self) -> Option<&Path> {
        match &self.permissions {
            Permissions::Policy(policy) => policy.sandbox_root.as_deref(),
            _ => None,
        }
    }

    /// The runtime's policy. One from an earlier release or another client decides calls itself.
    pub(crate) fn runtime_rules(&self) -> Option<Rules> {
        self.runtime_policy.clone().map(Rules::new)
    }
}
