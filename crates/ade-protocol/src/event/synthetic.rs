//! Events that the client makes itself. Only [`ThreadContinued`] is stored.

use crate::config::{Budget, Provider};
use crate::session::{
    InstructionsCapability, McpCapability, PermissionCapability, SettingSourcesCapability,
};
use crate::transcript::Usage;

payloads! {
    /// The thread has moved to another model, which may keep its configuration less well.
    pub struct CapabilitiesChanged {
        /// How its MCP servers are kept now.
        pub mcp_capability: Option<McpCapability>,
        /// How its permission policy is kept now.
        pub permission_capability: Option<PermissionCapability>,
        /// How its instructions are kept now.
        pub instructions_capability: Option<InstructionsCapability>,
        /// How its setting sources are kept now.
        pub setting_sources_capability: Option<SettingSourcesCapability>,
    }

    /// The thread has used up its budget. Further turns are refused.
    pub struct BudgetExceeded {
        /// The limit.
        pub budget: Budget,
        /// What was used.
        pub usage: Usage,
    }

    /// Events are missing here, most often because the reader fell too far behind.
    ///
    /// The stored ones can be read from the history, after the last cursor seen.
    pub struct Gap {
        /// How many, if that is known.
        pub missed: Option<u64>,
    }

    /// The key goes on in a new session, which is told the conversation so far.
    pub struct ThreadContinued {
        /// Why.
        pub reason: ContinuationReason,
        /// The failure that led to it, if one did.
        pub detail: Option<String>,
        /// The provider from now on.
        pub provider: Provider,
        /// The model from now on.
        pub model_id: String,
        /// The model until now.
        pub from_model_id: String,
    }
}

open_enums! {
    /// Why a key goes on in a new session.
    pub enum ContinuationReason {
        /// The provider no longer had the conversation, or could not resume it.
        SessionLost = "session_lost",
        /// The home is at another path.
        Moved = "moved",
        /// An MCP server has new header values, which the runtime takes only with a new session.
        NewHeaders = "new_headers",
        /// The model's context could not take the conversation.
        ContextFull = "context_full",
        /// The last model's allowance is used up.
        UsageLimit = "usage_limit",
        /// The last model's provider is not signed in.
        SignIn = "sign_in",
        /// The last model could not be reached, or its provider could not be started.
        Outage = "outage",
        /// What came before is another key's.
        Fork = "fork",
    }
}

impl ContinuationReason {
    /// Whether the model was out, so that the thread has moved to a fallback.
    pub fn is_fallback(&self) -> bool {
        matches!(self, Self::UsageLimit | Self::SignIn | Self::Outage)
    }
}
