//! Events that the client makes itself. None is stored.

use crate::config::Budget;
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
}
