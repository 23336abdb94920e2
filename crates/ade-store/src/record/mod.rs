//! What is remembered about one thread.

mod presets;
mod read;
mod write;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ade_protocol::config::{Budget, Instructions, Permissions, Provider, SettingSources};

use crate::{StoredServer, time};

/// A thread's session, and what it takes to create that session again.
///
/// A stored member that cannot be read is `None` here, and stays in the file.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The runtime's session. Never empty.
    pub session_id: String,
    /// The provider that runs it now.
    pub provider: Provider,
    /// The model, as the host or the provider names it.
    pub model: String,
    /// The model's id in the runtime's catalog.
    pub model_id: Option<String>,
    /// The last title seen, which may be a placeholder.
    pub title: Option<String>,
    /// When the key got its first session, in RFC 3339.
    pub created_at: String,
    /// When the thread was last opened or changed, in RFC 3339.
    pub last_opened_at: String,
    /// Whether the host asked for anything about MCP. `None` means that it is not known.
    pub requested_mcp: Option<bool>,
    /// The host's MCP servers, by name.
    pub mcp_servers: BTreeMap<String, StoredServer>,
    /// Whether the machine user's own MCP servers are loaded too.
    pub load_user_mcp_servers: Option<bool>,
    /// The system instructions.
    pub instructions: Option<Instructions>,
    /// The working directory.
    pub cwd: Option<PathBuf>,
    /// Where attachments may come from. Empty once they have been cleared.
    pub attachment_roots: Option<Vec<PathBuf>>,
    /// Further folders that the agent may read.
    pub readable_dirs: Option<Vec<PathBuf>>,
    /// Further folders that it may treat as its own.
    pub writable_dirs: Option<Vec<PathBuf>>,
    /// Whether the host has accepted that a guard may not hold.
    pub accepts_less: Option<bool>,
    /// Whether the session was created with the policy that confines Claude without a launcher.
    pub is_confined_by_policy: Option<bool>,
    /// Which of the provider's configuration files are loaded.
    pub setting_sources: Option<SettingSources>,
    /// What the agent may do without asking.
    pub permissions: Option<Permissions>,
    /// What the thread may spend.
    pub budget: Option<Budget>,
    /// Whether the file has a `budget` that cannot be read. `false` takes that out of the file.
    pub has_unreadable_budget: bool,
    /// The models that take over from each other, the thread's own first. Each has its provider.
    pub fallback_models: Vec<(Provider, String)>,
    /// How hard the model thinks.
    pub reasoning_effort: Option<String>,
    /// Who pays, if not the provider's default account.
    pub payer: Option<Payer>,
    /// Whether the runtime was left to take the servers at a turn's end, and may have died first.
    pub has_pending_servers: bool,
}

/// The ids of what pays for a thread. No key is among them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Payer {
    /// The provider that they were chosen for. They mean nothing to another.
    pub provider: Provider,
    /// An account.
    pub account: Option<String>,
    /// An API key.
    pub credential: Option<String>,
    /// A preset.
    pub preset: Option<String>,
}

impl Payer {
    /// Whether it names nothing.
    pub fn is_empty(&self) -> bool {
        self.account.is_none() && self.credential.is_none() && self.preset.is_none()
    }
}

impl Record {
    /// A thread created now, with no options.
    pub fn new(
        session_id: impl Into<String>,
        provider: Provider,
        model: impl Into<String>,
    ) -> Self {
        let now = time::now();
        Self {
            session_id: session_id.into(),
            provider,
            model: model.into(),
            model_id: None,
            title: None,
            created_at: now.clone(),
            last_opened_at: now,
            requested_mcp: None,
            mcp_servers: BTreeMap::new(),
            load_user_mcp_servers: None,
            instructions: None,
            cwd: None,
            attachment_roots: None,
            readable_dirs: None,
            writable_dirs: None,
            accepts_less: None,
            is_confined_by_policy: None,
            setting_sources: None,
            permissions: None,
            budget: None,
            has_unreadable_budget: false,
            fallback_models: Vec::new(),
            reasoning_effort: None,
            payer: None,
            has_pending_servers: false,
        }
    }

    /// Its payer, while the thread is on that one's provider.
    pub fn present_payer(&self) -> Option<&Payer> {
        self.payer.as_ref().filter(|payer| payer.provider == self.provider)
    }
}
