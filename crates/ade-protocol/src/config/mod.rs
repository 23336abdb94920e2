//! What a host chooses for a thread or a message.

mod attachment;
mod mcp;
mod permissions;
mod price;

use serde::{Deserialize, Serialize};

pub use self::attachment::{Attachment, AttachmentType};
pub use self::mcp::{Headers, McpServer, McpServers, RemoteServer, StdioServer, ToolFilter};
pub use self::permissions::{Fallback, PermissionPolicy, Permissions};
pub use self::price::{Price, Prices};
use crate::lenient::Field;
use crate::transcript::Usage;

open_enums! {
    /// The program that runs the agent. Runtime 1.2.77 has the first six.
    pub enum Provider {
        Claude = "claude",
        Codex = "codex",
        Cursor = "cursor",
        Droid = "droid",
        OpenCode = "opencode",
        Pi = "pi",
        Antigravity = "antigravity",
        Copilot = "copilot",
        Devin = "devin",
        Grok = "grok",
        Kimi = "kimi",
        Muse = "muse",
        Qwen = "qwen",
    }

    /// Which of the provider's configuration files are loaded.
    pub enum SettingSources {
        /// No files. A thread that is given no choice has this.
        None = "none",
        /// Those in the working directory, such as `CLAUDE.md`.
        Project = "project",
        /// The machine user's own.
        User = "user",
        /// All of them.
        All = "all",
    }

    /// How instructions relate to the runtime's own prompt.
    pub enum InstructionsMode { Append = "append", Replace = "replace", }
}

/// System instructions. They reach the model and never the transcript. A string converts into
/// [`append`](Self::append).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instructions {
    /// How they relate to the runtime's own prompt.
    pub mode: InstructionsMode,
    /// The instructions.
    pub text: String,
}

impl Instructions {
    /// Instructions that follow the runtime's own prompt.
    pub fn append(text: impl Into<String>) -> Self {
        Self { mode: InstructionsMode::Append, text: text.into() }
    }

    /// Instructions that stand alone.
    pub fn replace(text: impl Into<String>) -> Self {
        Self { mode: InstructionsMode::Replace, text: text.into() }
    }
}

impl From<&str> for Instructions {
    fn from(text: &str) -> Self {
        Self::append(text)
    }
}

impl From<String> for Instructions {
    fn from(text: String) -> Self {
        Self::append(text)
    }
}

/// A limit on what a thread may spend over its whole life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Budget {
    /// The limit on [`Usage::budgeted_tokens`]. The TypeScript client may store a fraction.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "whole_if_exact")]
    pub max_tokens: Option<f64>,
    /// The limit on [`Usage::budgeted_cost_usd`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
}

impl Field for Budget {}

impl Budget {
    /// A limit on tokens.
    pub fn tokens(max: u64) -> Self {
        Self { max_tokens: Some(max as f64), max_cost_usd: None }
    }

    /// A limit on cost. By itself it is refused for a model on whose tokens no cost can be put.
    pub fn cost_usd(max: f64) -> Self {
        Self::default().and_cost_usd(max)
    }

    /// Adds a limit on cost. The first limit reached ends the budget.
    #[must_use]
    pub fn and_cost_usd(self, max: f64) -> Self {
        Self { max_cost_usd: Some(max), ..self }
    }

    /// Whether there is a limit, and each is finite and not negative.
    pub fn is_valid(&self) -> bool {
        let mut limits = self.max_tokens.into_iter().chain(self.max_cost_usd).peekable();
        limits.peek().is_some() && limits.all(|limit| limit.is_finite() && limit >= 0.0)
    }

    /// Whether `usage` has reached a limit.
    pub fn is_exhausted_by(&self, usage: &Usage) -> bool {
        self.max_tokens.is_some_and(|max| usage.budgeted_tokens() as f64 >= max)
            || self.max_cost_usd.is_some_and(|max| usage.budgeted_cost_usd().unwrap_or(0.0) >= max)
    }
}

/// Writes `80000` as JavaScript does, not `80000.0`.
fn whole_if_exact<S: serde::Serializer>(number: &Option<f64>, to: S) -> Result<S::Ok, S::Error> {
    match *number {
        Some(number) if number as u64 as f64 == number => to.serialize_u64(number as u64),
        other => other.serialize(to),
    }
}
