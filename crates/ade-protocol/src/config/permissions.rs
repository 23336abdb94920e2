//! What the agent may do without asking.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::ToolIdentity;

/// What the agent may do without asking. A [`PermissionPolicy`] converts into this.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permissions {
    /// The provider's own rules: Codex and OpenCode ask, and Claude refuses what needs consent.
    #[default]
    Default,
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
    /// It raises an approval.
    Ask,
    /// It is refused.
    Deny,
}

/// Rules for each tool. How well a provider keeps them is in the thread's capability reports.
///
/// A rule is a tool's name in any case, or a prefix ending in `*`. MCP tools are named
/// `mcp:server:tool`. Denials win, then allowances, then the sandbox root, then the fallback.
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

    /// Lets a tool run without asking.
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

    /// Lets calls whose paths all lie inside `root` run without asking.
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

    /// Whether a rule in [`denied_tools`](Self::denied_tools) matches this tool.
    #[doc(hidden)]
    pub fn denies(&self, tool: &ToolIdentity) -> bool {
        let name = match &tool.server {
            Some(server) => format!("mcp:{server}:{}", tool.tool),
            None => tool.tool.clone(),
        }
        .to_lowercase();
        self.denied_tools.iter().any(|rule| {
            let rule = rule.trim().to_lowercase();
            let rule = match rule.strip_prefix("mcp__") {
                Some(rest) => format!("mcp:{}", rest.replacen("__", ":", 1)),
                None => rule,
            };
            rule.strip_suffix('*').map_or(rule == name, |prefix| name.starts_with(prefix))
        })
    }
}
