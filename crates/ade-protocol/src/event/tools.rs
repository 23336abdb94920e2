//! What the agent does, and what it asks leave to do.
//!
//! An item may be emitted several times. Update it by `logical_item_id`, else by `item_id`.

use serde::Deserialize;
use serde_json::Value;

use super::Source;
use crate::input::{Answers, ApprovalKind, PendingInput, RequestKind};

payloads! {
    /// The agent calls a tool. Claude sends this twice, first with empty `args`.
    pub struct ToolCall {
        /// The tool's name as the provider spells it. See [`ToolIdentity`].
        pub tool: String,
        /// Its arguments.
        pub args: Value,
        /// The call's id, shared with its result.
        pub item_id: String,
        /// The id to group by, where it differs from `item_id`.
        pub logical_item_id: Option<String>,
        /// The call that this one is part of.
        pub parent_item_id: Option<String>,
        /// The server and bare name, for an MCP tool.
        pub mcp: Option<ToolIdentity>,
        /// The provider's category for the tool.
        pub tool_kind: Option<String>,
    }

    /// A tool has answered.
    pub struct ToolResult {
        /// The tool's name as the provider spells it.
        pub tool: String,
        /// Its answer. History holds a shortened copy of a long one.
        pub result: Value,
        /// The call's id.
        pub item_id: String,
        /// The id to group by, where it differs from `item_id`.
        pub logical_item_id: Option<String>,
        /// How the call went. Absent means completed.
        pub status: Option<ItemStatus>,
        /// The call that this one is part of.
        pub parent_item_id: Option<String>,
        /// The server and bare name, for an MCP tool.
        pub mcp: Option<ToolIdentity>,
        /// The answer in the tool's own structure.
        pub structured: Value,
        /// Resources that an MCP tool points to.
        pub resource_links: Vec<ResourceLink>,
        /// What the tool cites.
        pub sources: Vec<Source>,
        /// Set if the tool ran out of time.
        pub timed_out_after_ms: Option<u64>,
    }

    /// A sentence on what several tool calls did.
    pub struct ToolUseSummary {
        /// The sentence.
        pub summary: String,
        /// The calls it covers.
        pub tool_use_ids: Vec<String>,
    }

    /// A shell command, as Codex reports one.
    pub struct Command {
        /// The command line. It may be a placeholder while running.
        pub command: String,
        /// Where it runs.
        pub cwd: String,
        /// Its output: a delta while running, then the whole.
        pub output: String,
        /// How far it has got.
        pub status: ItemStatus,
        /// Its exit code.
        pub exit_code: Option<i64>,
        /// How long it ran.
        pub duration_ms: Option<u64>,
        /// The command's id.
        pub item_id: String,
        /// The id to group by, where it differs from `item_id`.
        pub logical_item_id: Option<String>,
    }

    /// A change to one file. Several files may share an `item_id`.
    pub struct FileChange {
        /// The file.
        pub path: String,
        /// The change. It may be a delta while running.
        pub diff: String,
        /// What happens to the file.
        pub kind: FileChangeKind,
        /// How far it has got.
        pub status: Option<ItemStatus>,
        /// The edit's id.
        pub item_id: String,
        /// The id to group by, where it differs from `item_id`.
        pub logical_item_id: Option<String>,
    }

    /// A search of the web.
    pub struct WebSearch {
        /// What was searched for.
        pub query: String,
        /// How far it has got.
        pub status: ItemStatus,
        /// What the provider is doing now.
        pub action: Option<String>,
        /// All that it did.
        pub actions: Vec<Value>,
        /// What it found.
        pub results: Vec<Source>,
        /// How many results there were in all.
        pub results_total: Option<u64>,
        /// The search's id.
        pub item_id: String,
        /// The id to group by, where it differs from `item_id`.
        pub logical_item_id: Option<String>,
    }

    /// The agent has handed work to another.
    pub struct SubagentStarted {
        /// The id by which the task is stopped.
        pub task_id: String,
        /// The work.
        pub description: String,
        /// The other agent's id.
        pub agent_id: Option<String>,
        /// Its type.
        pub agent_type: Option<String>,
        /// Its model.
        pub model: Option<String>,
        /// A short name for it.
        pub label: Option<String>,
        /// The tool call that started it.
        pub parent_tool_use_id: Option<String>,
        /// Whether it may outlive the turn.
        pub background: bool,
        /// The provider's category for the task.
        pub task_type: Option<String>,
    }

    /// News of a subagent.
    pub struct SubagentProgress {
        /// Its task.
        pub task_id: String,
        /// What it is doing.
        pub summary: String,
        /// The tool it used last.
        pub last_tool_name: Option<String>,
        /// What it has used, in the provider's terms.
        pub usage: Value,
    }

    /// A subagent has ended. This may come after the turn's `done`.
    pub struct SubagentResult {
        /// Its task.
        pub task_id: String,
        /// How it ended.
        pub status: ItemStatus,
        /// What it did.
        pub summary: String,
        /// Its closing words.
        pub final_summary: Option<String>,
        /// What it used, in the provider's terms.
        pub usage: Value,
        /// The tokens it used.
        pub total_tokens: Option<u64>,
    }

    /// The agent waits for an approval, or for the answer to a question.
    pub struct ApprovalRequest {
        /// The id to answer with.
        pub item_id: String,
        /// Another id by which the request is known.
        pub logical_item_id: Option<String>,
        /// Roughly what is to be approved. Claude calls every tool but the shell a file change.
        pub kind: ApprovalKind,
        /// The request in words.
        pub description: String,
        /// Whether it is an approval or a question, if the event itself says.
        pub request_kind: Option<RequestKind>,
        /// The provider's particulars.
        pub detail: Value,
    }

    /// A request was answered or withdrawn. It may name one that was never seen.
    pub struct PendingInputResolved {
        /// The request.
        pub item_id: String,
        /// How it ended.
        pub resolution: Resolution,
        /// The answers, less the secret ones.
        pub answers: Answers,
    }
}

impl ApprovalRequest {
    /// The whole request, with its questions, if the runtime included it.
    pub fn request(&self) -> Option<PendingInput> {
        let request = self.detail.get("request").or_else(|| self.detail.get("pendingInput"))?;
        PendingInput::deserialize(request).ok()
    }
}

records! {
    /// A tool's bare name, and the MCP server it belongs to.
    pub struct ToolIdentity {
        /// The server, or `None` for one of the provider's own tools.
        pub server: Option<String>,
        /// The bare name.
        pub tool: String,
    }

    /// A resource that a tool's answer points to.
    pub struct ResourceLink {
        /// Its address.
        pub uri: String,
        /// Its name.
        pub name: Option<String>,
        /// Its title.
        pub title: Option<String>,
        /// Its media type.
        pub mime_type: Option<String>,
    }
}

impl ToolIdentity {
    /// Splits `mcp__server__tool`, `mcp:server:tool` or `server:tool`. Any other name is bare.
    pub fn parse(name: &str) -> Self {
        let name = name.trim();
        let parts = match (name.strip_prefix("mcp__"), name.strip_prefix("mcp:")) {
            (Some(rest), _) => rest.split_once("__"),
            (_, rest) => rest.unwrap_or(name).split_once(':'),
        };
        match parts.filter(|(server, tool)| !server.is_empty() && !tool.is_empty()) {
            Some((server, tool)) => Self { server: Some(server.into()), tool: tool.into() },
            None => Self { server: None, tool: name.into() },
        }
    }
}

open_enums! {
    /// How far a tool call, command or task has got.
    pub enum ItemStatus {
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        Interrupted = "interrupted",
        Stopped = "stopped",
    }

    /// What happens to a file.
    pub enum FileChangeKind { Create = "create", Modify = "modify", Delete = "delete", }

    /// How a request ended.
    pub enum Resolution { Accepted = "accepted", Declined = "declined", Cancelled = "cancelled", }
}
