//! What an agent is about to do, in one shape for every provider.

mod events;
mod named;

use std::borrow::Cow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lenient::Field;

pub(crate) use self::events::{asked_in, call_id_of, shown_in};
pub(crate) use self::named::without_mark;

/// What an agent is about to do, or has done. It has the same shape on every provider.
///
/// All of it is the model's text. A path is as the model spelt it: it can be relative to the
/// thread's folder, and can have links and `..`. In JSON, `type` names the variant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolUse {
    /// Runs a shell command.
    #[non_exhaustive]
    Command {
        /// The command, without the shell that the provider puts around it.
        command: String,
        /// Where it runs, if the provider says.
        cwd: Option<PathBuf>,
    },
    /// Reads a file, or lists or searches a folder.
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What is searched for.
        pattern: Option<String>,
    },
    /// Creates, changes, moves or deletes files.
    #[non_exhaustive]
    Edit {
        /// Every file that it touches, with both names of one that moves.
        paths: Vec<PathBuf>,
        /// The lines that go, after a `-`, and those that come, after a `+`. Among several files,
        /// each has a heading that begins with `***`.
        diff: String,
    },
    /// Fetches a page.
    #[non_exhaustive]
    Fetch {
        /// Its address.
        url: String,
    },
    /// Searches the web.
    #[non_exhaustive]
    WebSearch {
        /// What for.
        query: String,
    },
    /// Calls a tool of an MCP server. The thread's Rust tools are those of the server `host`.
    #[non_exhaustive]
    Mcp {
        /// The server's name.
        server: String,
        /// The tool's bare name.
        tool: String,
        /// Its arguments. `null` if the provider does not show them, or not whose they are.
        arguments: Value,
    },
    /// Hands work to another agent.
    #[non_exhaustive]
    Subagent {
        /// The work.
        prompt: String,
    },
    /// Calls another of the provider's own tools. A later release may give it a variant.
    #[non_exhaustive]
    Other {
        /// The provider's name for the tool.
        name: String,
        /// Its arguments.
        arguments: Value,
    },
}

impl Field for ToolUse {}

impl ToolUse {
    /// Its name in a policy's rules: `Bash`, `Read`, `Edit`, `WebFetch`, `WebSearch`,
    /// `mcp:server:tool`, `Agent`, or the provider's own.
    pub fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Command { .. } => "Bash".into(),
            Self::Read { .. } => "Read".into(),
            Self::Edit { .. } => "Edit".into(),
            Self::Fetch { .. } => "WebFetch".into(),
            Self::WebSearch { .. } => "WebSearch".into(),
            Self::Mcp { server, tool, .. } => format!("mcp:{server}:{tool}").into(),
            Self::Subagent { .. } => "Agent".into(),
            Self::Other { name, .. } => name.into(),
        }
    }

    /// Whether the provider has said all that tells it from another call.
    #[doc(hidden)]
    pub fn is_whole(&self) -> bool {
        match self {
            Self::Command { command: text, .. }
            | Self::Fetch { url: text }
            | Self::WebSearch { query: text }
            | Self::Subagent { prompt: text } => !text.is_empty(),
            Self::Read { path, .. } => !path.as_os_str().is_empty(),
            Self::Edit { paths, .. } => !paths.is_empty(),
            Self::Mcp { arguments, .. } | Self::Other { arguments, .. } => !arguments.is_null(),
        }
    }

    /// Takes what a later event says of the same call, unless that is less.
    pub(crate) fn update(&mut self, later: Self) -> bool {
        let is_vaguer = matches!(later, Self::Other { .. }) && !matches!(self, Self::Other { .. });
        let is_news = *self != later && later.is_whole() && !is_vaguer;
        if is_news {
            *self = later;
        }
        is_news
    }
}

/// A call of which nothing is known.
impl Default for ToolUse {
    fn default() -> Self {
        Self::Other { name: String::new(), arguments: Value::Null }
    }
}
