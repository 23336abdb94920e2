//! What the agent may do without asking.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::lenient::Field;

/// What the agent may do without asking. A [`PermissionPolicy`] converts into this.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permissions {
    /// The provider's own rules. It reads its folders, and Codex also works there in its sandbox.
    /// The rest needs consent, which Claude asks for only if the thread has a handler.
    #[default]
    Default,
    /// The thread's own Rust tools and MCP servers, and nothing else.
    ToolsOnly,
    /// Those, and reading its folders.
    ReadOnly,
    /// Everything, with no sandbox.
    AlwaysAllow,
    /// Rules for each tool.
    Policy(PermissionPolicy),
}

impl From<PermissionPolicy> for Permissions {
    fn from(policy: PermissionPolicy) -> Self {
        Self::Policy(policy)
    }
}

/// What happens to a tool call that no rule matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fallback {
    /// It raises an approval, unless it only reads the thread's folders.
    Ask,
    /// It is refused, and so is a question.
    Deny,
}

spelt_by_serde!(Fallback);

/// Rules for each tool, which mean the same on Claude, Codex and OpenCode.
///
/// A rule is a [tool's name](crate::ToolUse::name) in any case, or a prefix ending in `*`. Denials
/// win, then allowances, then the sandbox root, then the fallback.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PermissionPolicy {
    /// Tools that run without asking.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_tools: Vec<String>,
    /// Tools that never run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    /// MCP servers whose tools run without asking.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub auto_approve_mcp_servers: Vec<String>,
    /// An absolute directory inside which calls run without asking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_root: Option<PathBuf>,
    /// What happens to any other call.
    pub fallback: Fallback,
    /// After how long the client rejects an unanswered approval. The runtime never sees this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_timeout_ms: Option<u64>,
}

impl Field for PermissionPolicy {}

impl PermissionPolicy {
    /// A policy with no rules yet.
    pub fn new(fallback: Fallback) -> Self {
        Self {
            allowed_tools: Vec::new(),
            denied_tools: Vec::new(),
            auto_approve_mcp_servers: Vec::new(),
            sandbox_root: None,
            fallback,
            approval_timeout_ms: None,
        }
    }

    /// Lets a tool run without asking. `Read` and `Edit` reach the thread's folders, and no further.
    #[must_use]
    pub fn allow_tool(mut self, rule: impl Into<String>) -> Self {
        self.allowed_tools.push(rule.into());
        self
    }

    /// Keeps a tool from running.
    #[must_use]
    pub fn deny_tool(mut self, rule: impl Into<String>) -> Self {
        self.denied_tools.push(rule.into());
        self
    }

    /// Lets all tools of an MCP server run without asking.
    #[must_use]
    pub fn auto_approve_mcp_server(mut self, server: impl Into<String>) -> Self {
        self.auto_approve_mcp_servers.push(server.into());
        self
    }

    /// Lets reads and edits run without asking if, with links followed, they stay inside `root`.
    #[must_use]
    pub fn sandbox_root(self, root: impl Into<PathBuf>) -> Self {
        Self { sandbox_root: Some(root.into()), ..self }
    }

    /// Rejects an approval that nobody has answered after `timeout`. Questions are not timed.
    #[must_use]
    pub fn approval_timeout(self, timeout: Duration) -> Self {
        let millis = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX);
        Self { approval_timeout_ms: Some(millis), ..self }
    }
}
