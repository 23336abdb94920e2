//! The state of a turn and of its session.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::TokenCounts;
use crate::config::Provider;
use crate::lenient::Field;
use crate::outcome::{RecoveryAction, StopMode};
use crate::session::UsageLimit;

payloads! {
    /// A turn has started or is ending. Codex sends two starts, and only the second names the turn.
    pub struct Status {
        /// The turn's state.
        pub turn_status: TurnStatus,
        /// Why it failed.
        pub message: Option<String>,
        /// Set when the client reports that the runtime is gone. No `done` follows.
        pub synthetic: bool,
    }

    /// The end of a turn. A refused message gets one too, so match it by `turn_id`.
    pub struct Done {
        /// How the turn ended.
        pub status: TurnStatus,
        /// The provider's name for the model that answered.
        pub model: Option<String>,
        /// The catalog's id for it.
        pub model_id: Option<String>,
        /// This turn's tokens. Codex reports them in events of their own instead.
        pub usage: Option<TokenCounts>,
        /// A cost in dollars. Unless `cost_source` is the provider, it is a running estimate.
        pub cost_usd: Option<f64>,
        /// Where `cost_usd` comes from.
        pub cost_source: Option<CostSource>,
        /// The provider's word for why the turn ended.
        pub terminal_reason: Option<String>,
        /// The HTTP status with which the model's service failed.
        pub api_error_status: Option<u16>,
        /// How many turns the provider has waiting.
        pub queued_turn_count: Option<u64>,
    }

    /// Something went wrong. The turn may still complete.
    pub struct Error {
        /// What went wrong.
        pub message: String,
        /// More on it.
        pub detail: Option<String>,
        /// The item it concerns.
        pub item_id: Option<String>,
        /// The cause, where the runtime sends it as an object.
        pub error_info: Option<ErrorInfo>,
    }

    /// What an interrupt did to Claude's queue.
    pub struct InterruptReceipt {
        /// The messages still waiting.
        pub still_queued_uuids: Vec<String>,
        /// The messages dropped.
        pub cancelled_uuids: Vec<String>,
        /// What those messages are.
        pub known: Vec<KnownMessage>,
        /// How the turn was stopped.
        pub stop_mode: Option<StopMode>,
        /// The id with which the dropped messages can be restored.
        pub recovery_id: Option<String>,
    }

    /// A turn seems to be stuck.
    pub struct TurnHealth {
        /// Whose turn it is.
        pub provider: Provider,
        /// The turn's condition.
        pub state: HealthState,
        /// What it seems to be stuck on.
        pub reason: StallReason,
        /// The same in words.
        pub message: String,
        /// When the turn began.
        pub turn_started_at: String,
        /// When it last made progress.
        pub last_progress_at: String,
        /// When the stall was noticed.
        pub detected_at: String,
        /// How many recoveries were tried.
        pub recovery_count: u64,
        /// What can be tried now.
        pub supported_actions: Vec<RecoveryAction>,
        /// Whether the runtime has tried by itself.
        pub automatic_recovery_attempted: bool,
    }

    /// An attempt to get a stuck turn going.
    pub struct TurnRecovery {
        /// Whose turn it is.
        pub provider: Provider,
        /// What was tried.
        pub action: RecoveryAction,
        /// How it is going.
        pub state: RecoveryState,
        /// The same in words.
        pub message: String,
        /// Whether the runtime began it by itself.
        pub automatic: bool,
        /// When.
        pub at: String,
        /// How many recoveries were tried.
        pub recovery_count: u64,
    }

    /// The provider will try a failed request again. Never stored.
    pub struct ApiRetry {
        /// Which try this is.
        pub attempt: u64,
        /// How many it will make.
        pub max_retries: u64,
        /// How long it waits first.
        pub retry_delay_ms: f64,
        /// The HTTP status of the failure.
        pub error_status: Option<u16>,
    }

    /// The provider is shortening its context.
    pub struct ContextCompact {
        /// What set it off.
        pub trigger: CompactTrigger,
        /// How far it has got. Absent means completed.
        pub state: Option<Progress>,
        /// The context's size before.
        pub pre_tokens: Option<u64>,
        /// Its size after.
        pub post_tokens: Option<u64>,
        /// The id shared by the events of one compaction.
        pub compaction_id: Option<String>,
        /// Why it failed.
        pub fail_reason: Option<String>,
    }

    /// The conversation has moved to another provider.
    pub struct ModelHandoff {
        /// The provider it left.
        pub from_provider: Provider,
        /// The provider it is on now.
        pub to_provider: Provider,
        /// The model it left.
        pub from_model_id: Option<String>,
        /// The model it is on now.
        pub to_model_id: Option<String>,
    }

    /// A change to the session. Never stored.
    pub struct SessionMetaUpdated {
        /// The title. Automatic titles arrive here.
        #[serde(skip_serializing_if = "Patch::is_unchanged")]
        pub title: Patch<String>,
        /// Whether a host chose the title.
        pub manually_named: Option<bool>,
        /// Set when a retry has removed events: read the history again.
        pub history_invalidated: bool,
        /// How many times that has happened.
        pub history_generation: Option<u64>,
        /// The provider's usage limit.
        #[serde(skip_serializing_if = "Patch::is_unchanged")]
        pub usage_limit_resume: Patch<UsageLimit>,
        /// The permission mode.
        #[serde(skip_serializing_if = "Patch::is_unchanged")]
        pub permission_mode: Patch<String>,
    }
}

records! {
    /// The cause of an [`Error`].
    pub struct ErrorInfo {
        /// Its kind.
        pub category: ErrorCategory,
        /// The provider's code for it.
        pub code: Option<String>,
        /// The provider's display name.
        pub provider: Option<String>,
        /// The model.
        pub model: Option<String>,
        /// Words for people: `title`, `body`, and perhaps `nextAction` and `technicalDetail`.
        pub presentation: Value,
        /// Why the provider's conversation could not be resumed.
        pub resume_failure: Value,
        /// The remedy, if the provider's program is missing or signed out.
        pub agent_cli: Option<AgentCli>,
    }

    /// How to install or sign in to a provider's program.
    pub struct AgentCli {
        /// The provider.
        pub agent: Provider,
        /// The program's name.
        pub display_name: String,
        /// What it lacks.
        pub category: AgentCliProblem,
        /// The command that installs it.
        pub install_command: String,
        /// The command that signs in.
        pub auth_command: String,
    }

    /// A message that an [`InterruptReceipt`] names.
    pub struct KnownMessage {
        /// The provider's id for it.
        pub uuid: String,
        /// Its first words.
        pub preview: String,
        /// Its id as a steer.
        pub steer_id: Option<String>,
    }
}

/// A field in which absent and `null` mean different things. There can be no fourth case, so a
/// `match` needs no wildcard.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Patch<T> {
    /// Absent: the value stays as it was.
    #[default]
    Unchanged,
    /// `null`: the value is removed.
    Cleared,
    /// The new value.
    Set(T),
}

impl<T: Field> Field for Patch<T> {}

impl<T> Patch<T> {
    /// Whether the field is absent.
    pub fn is_unchanged(&self) -> bool {
        matches!(self, Self::Unchanged)
    }

    /// The new value, itself `None` if cleared; or `None` if there is no change.
    pub fn change(&self) -> Option<Option<&T>> {
        match self {
            Self::Unchanged => None,
            Self::Cleared => Some(None),
            Self::Set(value) => Some(Some(value)),
        }
    }
}

impl<T: Serialize> Serialize for Patch<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.change().flatten().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(from)?.map_or(Self::Cleared, Self::Set))
    }
}

open_enums! {
    /// The state of a turn.
    pub enum TurnStatus {
        Started = "started",
        Completed = "completed",
        Interrupted = "interrupted",
        Failed = "failed",
    }

    /// Where a cost comes from.
    pub enum CostSource { Provider = "provider", ListPrice = "list_price", }

    /// The kind of an [`Error`].
    pub enum ErrorCategory {
        Auth = "auth",
        RateLimit = "rate_limit",
        Budget = "budget",
        Network = "network",
        Busy = "busy",
        /// The runtime could not tell.
        Unclassified = "unknown",
        AgentCliMissing = "agent_cli_missing",
        AgentCliAuth = "agent_cli_auth",
    }

    /// What a provider's program lacks.
    pub enum AgentCliProblem { Missing = "missing", Unauthenticated = "unauthenticated", }

    /// The condition of a turn.
    pub enum HealthState { Stalled = "stalled", }

    /// What a turn seems to be stuck on.
    pub enum StallReason {
        NoOutput = "no_output",
        NoProgress = "no_progress",
        WaitingOnInput = "waiting_on_input",
        WaitingOnApproval = "waiting_on_approval",
        RuntimeStateUnknown = "runtime_state_unknown",
    }

    /// How a [`TurnRecovery`] is going.
    pub enum RecoveryState { Recovering = "recovering", Recovered = "recovered", Failed = "failed", }

    /// What set off a [`ContextCompact`].
    pub enum CompactTrigger { Manual = "manual", Auto = "auto", AdeFallback = "ade_fallback", }

    /// How far a piece of the runtime's own work has got.
    pub enum Progress { Started = "started", Completed = "completed", Failed = "failed", }
}
