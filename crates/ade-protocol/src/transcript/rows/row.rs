//! What a view is given.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolUse;
use crate::config::Attachment;
use crate::event::{
    DeliveryState, Error, Gap, ItemStatus, ResourceLink, Status, TextPhase, ThreadContinued,
    ToolIdentity,
};
use crate::input::{Answers, Request};
use crate::tool_use::call_id_of;

/// One line of a chat as a person sees it: a whole message, a tool call with its result, and so on.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Row {
    /// Opaque, unique among the rows, and the same in every fold that sees the row begin.
    pub id: String,
    /// The time of the last event that changed it, in ISO 8601. Empty for a request that was
    /// restored before any event.
    pub timestamp: String,
    /// The turn it belongs to, if the runtime names one.
    pub turn_id: Option<String>,
    /// What it shows.
    pub body: RowBody,
}

/// What a [`Row`] shows. In JSON, `type` names the variant, beside the variant's own fields.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum RowBody {
    /// A message of the user's.
    User(UserRow),
    /// A message of the model's.
    Text(TextRow),
    /// The model's reasoning.
    Reasoning(ReasoningRow),
    /// A tool call, shell command, file change or web search.
    Tool(Box<ToolRow>),
    /// An approval or a question.
    Request(Box<RequestRow>),
    /// A turn has started or ended. It is `synthetic` if the end of the runtime cut the turn off.
    Status(Status),
    /// Something went wrong. The turn may still complete.
    Error(Box<Error>),
    /// Events are missing here.
    Gap(Gap),
    /// The key goes on in a new session from here.
    Continued(Box<ThreadContinued>),
}

impl RowBody {
    /// The `text` field, which is the one that [`RowChange::Append`] extends.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::User(row) => Some(&mut row.text),
            Self::Text(row) => Some(&mut row.text),
            Self::Reasoning(row) => Some(&mut row.text),
            Self::Tool(row) => Some(&mut row.text),
            _ => None,
        }
    }
}

/// A change to the list of rows. In JSON, `op` names the variant.
///
/// Applied in order to an empty list, a fold's changes give exactly its rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "camelCase")]
#[non_exhaustive]
pub enum RowChange {
    /// Put this row at the end.
    #[non_exhaustive]
    Add {
        /// The row. No row in the list has its id.
        row: Row,
    },
    /// Put this row in the place of the one with its id.
    #[non_exhaustive]
    Replace {
        /// The row as it is now.
        row: Row,
    },
    /// Extend the `text` of a row's body.
    #[non_exhaustive]
    Append {
        /// The row.
        id: String,
        /// What to add.
        text: String,
        /// The row's new timestamp.
        timestamp: String,
    },
    /// Take a row out. A message that leaves the queue is then added again, at the end.
    #[non_exhaustive]
    Remove {
        /// The row.
        id: String,
    },
}

/// A message of the user's. A steer has one row, however many states it goes through.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UserRow {
    /// The text to show.
    pub text: String,
    /// The files sent with it.
    pub attachments: Vec<Attachment>,
    /// Set if the message is a steer.
    pub steer_id: Option<String>,
    /// How far a steer has got.
    pub delivery_state: Option<DeliveryState>,
}

/// A message of the model's.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TextRow {
    /// Its deltas so far, joined exactly as they came.
    pub text: String,
    /// Whether this is narration or the answer, where the provider tells them apart.
    pub phase: Option<TextPhase>,
}

/// A stretch of the model's reasoning.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReasoningRow {
    /// Its blocks, trimmed, with a Markdown rule between them.
    pub text: String,
}

/// Something that the agent does, with its outcome.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolRow {
    /// The call, in the same shape on every provider. Each file of a Codex patch has a row.
    pub tool_use: ToolUse,
    /// What sort of work it is.
    pub kind: ToolKind,
    /// What to call it: the tool's name, the command line, the file's path or the query.
    pub name: String,
    /// The server and bare name, for a [`ToolKind::Call`].
    pub identity: Option<ToolIdentity>,
    /// Its arguments. `null` if the call came before the events that were folded.
    pub args: Value,
    /// A command's output or a file's diff. Empty for the other kinds.
    pub text: String,
    /// Its answer. `null` until there is one.
    pub result: Value,
    /// How a command ended, if its provider says.
    pub exit_code: Option<i64>,
    /// Resources that the answer points to.
    pub resource_links: Vec<ResourceLink>,
    /// How far it has got. The end of its turn leaves this alone, since a result may yet follow.
    pub status: ItemStatus,
    #[serde(skip)]
    pub(super) call_id: String,
}

impl ToolRow {
    /// Whether `request` has this call's id. Codex gives none for an MCP tool.
    #[doc(hidden)]
    pub fn is_named_by(&self, request: &Request) -> bool {
        self.call_id == call_id_of(request)
    }
}

/// What sort of work a [`ToolRow`] shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolKind {
    /// A call of a named tool.
    #[default]
    Call,
    /// A shell command. `args` has `command` and `cwd`; `result` has `exitCode` and `durationMs`.
    Command,
    /// A change to one file. `args` has `path` and `kind`.
    FileChange,
    /// A search of the web. `args` has `query`; `result` lists what was found.
    WebSearch,
}

spelt_by_serde!(ToolKind);

/// An approval or a question, and what became of it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RequestRow {
    /// What is asked. It is `answerable` only while pending.
    pub request: Request,
    /// What became of it.
    pub state: RequestState,
    /// The answers given, less the secret ones.
    pub answers: Answers,
}

/// What became of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RequestState {
    /// It waits for an answer.
    Pending,
    /// It was allowed or answered.
    Accepted,
    /// It was refused.
    Rejected,
    /// It was withdrawn.
    Cancelled,
    /// Its turn ended without an answer.
    Expired,
}

spelt_by_serde!(RequestState);
