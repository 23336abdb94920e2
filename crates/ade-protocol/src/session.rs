//! The runtime's record of a conversation, and how well a provider keeps its configuration.

use std::collections::BTreeMap;

use crate::config::{InstructionsMode, PermissionPolicy, Provider, SettingSources};
use crate::event::CodexUsage;

records! {
    /// The runtime's record of a conversation.
    ///
    /// The runtime also echoes the MCP servers, header values included. Only their names are decoded.
    pub struct SessionSummary {
        /// The runtime's id for it. Empty in the reply to an update on 1.2.77.
        pub session_id: String,
        /// The provider it is on.
        pub provider: Provider,
        /// The account that pays for it, on a runtime that has several.
        pub instance_id: Option<String>,
        /// The provider's name for the model.
        pub model: String,
        /// The catalog's id for the model.
        pub model_id: Option<String>,
        /// Its title, or a placeholder such as `Claude Chat`.
        pub title: Option<String>,
        /// Whether a turn is running.
        pub status: SessionStatus,
        /// When it was created.
        pub started_at: String,
        /// When something last happened.
        pub last_activity_at: String,
        /// When the running turn began.
        pub current_turn_started_at: Option<String>,
        /// When the last turn ended.
        pub idle_since_at: Option<String>,
        /// When it ended. A message revives it.
        pub ended_at: Option<String>,
        /// When it was archived.
        pub archived_at: Option<String>,
        /// The end of the latest reply.
        pub last_output_preview: Option<String>,
        /// The runtime's summary of it.
        pub summary: Option<String>,
        /// The reasoning effort in force.
        pub reasoning_effort: Option<String>,
        /// Whether fast mode is on.
        pub fast_mode: bool,
        /// The permission mode in force.
        pub permission_mode: Option<String>,
        /// Codex's sandbox, if the runtime chooses it.
        #[doc(hidden)]
        #[serde(skip_serializing)]
        pub codex_sandbox: Option<String>,
        /// When Codex asks, if the runtime chooses that.
        #[doc(hidden)]
        #[serde(skip_serializing)]
        pub codex_approval_policy: Option<String>,
        /// The policy that the runtime itself applies. A thread's own is kept by the client.
        #[doc(hidden)]
        #[serde(skip_serializing)]
        pub permission_policy: Option<PermissionPolicy>,
        /// Whether a request waits for its answer.
        pub awaiting_input: bool,
        /// That request.
        pub pending_input_item_id: Option<String>,
        /// Whether the provider's process is running.
        pub runtime_alive: Option<bool>,
        /// The working directory that the host chose, in canonical form.
        pub requested_cwd: Option<String>,
        /// The runtime's id for its workspace, which is another at each path of the home.
        #[doc(hidden)]
        #[serde(skip_serializing)]
        pub lane_id: Option<String>,
        /// The names of its MCP servers.
        #[doc(hidden)]
        #[serde(skip_serializing)]
        pub mcp_servers: BTreeMap<String, Undecoded>,
        /// Whether the user's own MCP servers are kept out.
        #[doc(hidden)]
        #[serde(skip_serializing)]
        pub strict_mcp_config: Option<bool>,
        /// Whether new MCP servers wait for the turn to end.
        pub mcp_servers_pending: bool,
        /// How its MCP servers are kept.
        pub mcp_capability: Option<McpCapability>,
        /// How its instructions are kept.
        pub instructions_capability: Option<InstructionsCapability>,
        /// How its setting sources are kept.
        pub setting_sources_capability: Option<SettingSourcesCapability>,
        /// How its permission policy is kept.
        pub permission_capability: Option<PermissionCapability>,
        /// The provider's usage limit, if it has been reached.
        pub usage_limit_resume: Option<UsageLimit>,
        /// Codex's latest token counts.
        pub codex_token_usage: Option<CodexUsage>,
        /// The collaboration mode that Codex has accepted.
        pub codex_effective_collaboration_mode: Option<CollaborationMode>,
        /// Whether Codex has confirmed that there is none.
        pub codex_effective_collaboration_mode_was_cleared: bool,
        /// How many background tasks are running.
        pub active_background_task_count: u64,
    }

    /// An object of which nothing is read.
    #[doc(hidden)]
    pub struct Undecoded {}

    /// How well a thread's MCP servers are delivered and kept apart from the user's own.
    pub struct McpCapability {
        /// Whether the user's own servers were to be kept out.
        pub strict_requested: bool,
        /// How well they are.
        pub level: Enforcement,
        /// What can still get through.
        pub residual: Option<String>,
        /// How it is done.
        pub mechanism: String,
        /// Whether the thread's servers reach the provider.
        pub delivered: bool,
    }

    /// How well a thread's instructions reach the model.
    pub struct InstructionsCapability {
        /// Whether the host gave instructions.
        pub requested: bool,
        /// How well they are applied.
        pub level: Application,
        /// How they relate to the runtime's own prompt.
        pub mode: InstructionsMode,
        /// How it is done.
        pub mechanism: String,
        /// What falls short.
        pub detail: Option<String>,
    }

    /// How well a provider follows a thread's choice of configuration files.
    pub struct SettingSourcesCapability {
        /// Whether the host made a choice.
        pub requested: bool,
        /// How well it is applied.
        pub level: Application,
        /// The choice.
        pub value: SettingSources,
        /// How it is done.
        pub mechanism: String,
        /// What falls short.
        pub detail: Option<String>,
    }

    /// How well a provider keeps a thread's permission policy.
    pub struct PermissionCapability {
        /// How well it is kept.
        pub level: Enforcement,
        /// How it is done.
        pub mechanism: String,
        /// What can still get through.
        pub residual: Option<String>,
    }

    /// A provider's usage limit that has stopped a thread.
    pub struct UsageLimit {
        /// What the runtime is doing about it.
        pub state: UsageLimitState,
        /// Whose limit it is.
        pub provider: Provider,
        /// When the runtime will go on by itself.
        pub fire_at: Option<String>,
        /// When the limit is lifted.
        pub reset_at: Option<String>,
        /// The turn that was stopped.
        pub turn_id: Option<String>,
        /// When this was last changed.
        pub updated_at: String,
        /// An account that the conversation could go on with.
        pub alternate_account: Option<AlternateAccount>,
        /// The scheduled job that will go on.
        pub schedule_id: Option<String>,
        /// How often that was tried.
        pub attempts: Option<u64>,
        /// The provider's own words.
        pub provider_detail: Option<String>,
    }

    /// Another account with the same provider.
    pub struct AlternateAccount {
        /// Its id.
        pub instance_id: String,
        /// Its name.
        pub label: String,
    }
}

impl SessionSummary {
    /// Whether a turn is running.
    pub fn is_running(&self) -> bool {
        self.status == SessionStatus::Active || self.current_turn_started_at.is_some()
    }

    /// Whether it is archived.
    pub fn is_archived(&self) -> bool {
        self.archived_at.as_ref().is_some_and(|at| !at.is_empty())
    }
}

open_enums! {
    /// Whether a session is running a turn.
    pub enum SessionStatus { Active = "active", Idle = "idle", Ended = "ended", }

    /// How well a restriction is kept.
    pub enum Enforcement {
        Enforced = "enforced",
        BestEffort = "best-effort",
        Unsupported = "unsupported",
    }

    /// How well a setting is applied.
    pub enum Application { Applied = "applied", BestEffort = "best-effort", Ignored = "ignored", }

    /// Codex's collaboration mode.
    pub enum CollaborationMode { Default = "default", Plan = "plan", }

    /// What the runtime is doing about a usage limit.
    pub enum UsageLimitState {
        /// It will go on by itself at `fire_at`.
        Armed = "armed",
        Resuming = "resuming",
        Paused = "paused",
        OptedOut = "opted_out",
        NoReset = "no_reset",
    }
}
