//! A thread's settings, as far as they bear on what its agent can reach.

use std::path::PathBuf;

use ade_protocol::config::SettingSources;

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
    /// Whether the host has consented to everything.
    pub allows_all: bool,
    /// Which of the provider's configuration files are wanted.
    pub setting_sources: Option<SettingSources>,
    /// Whether the user's own MCP servers are wanted.
    pub loads_user_servers: bool,
    /// Whether it has MCP servers that the provider starts.
    pub has_stdio_servers: bool,
}

impl Plan {
    /// Whether the settings in the thread's folder may start programs.
    pub fn trusts_folder(&self) -> bool {
        matches!(self.setting_sources, Some(SettingSources::Project | SettingSources::All))
    }
}
