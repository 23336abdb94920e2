//! What actions answer with, and the choices that they echo.

use serde::Deserialize;
use serde_json::Value;

use crate::Envelope;
use crate::config::Headers;
use crate::input::PendingInput;

/// The MCP servers in a summary. They hold secrets, so this has no `Debug`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
#[expect(missing_debug_implementations)]
pub struct StoredServers {
    mcp_servers: Value,
}

impl StoredServers {
    /// The headers of the server with this name and URL.
    pub fn headers(&self, name: &str, url: &str) -> Option<Headers> {
        let server = self.mcp_servers.get(name).filter(|server| server["url"] == url)?;
        Headers::deserialize(&server["headers"]).ok()
    }
}

records! {
    /// The answer of an action that has nothing to tell.
    #[doc(hidden)]
    pub struct Accepted {}

    /// The answer of an action that can refuse without an error.
    #[doc(hidden)]
    pub struct Verdict {
        /// `Some(false)` if it refused.
        pub ok: Option<bool>,
        /// The code for why.
        pub reason: Option<String>,
        /// The same in words.
        pub message: Option<String>,
        /// The turn that it started.
        pub turn_id: Option<String>,
        /// The session that it created.
        pub session_id: Option<String>,
    }

    /// What became of a steer.
    pub struct SteerReceipt {
        /// The id by which the queue and events name it. Empty if it began a turn on OpenCode.
        pub steer_id: String,
        /// Whether it waits for the turn to end. Otherwise it joined the turn or began one.
        pub queued: bool,
        /// Set if it was not taken: `queue_full`. The client turns that into an error.
        #[doc(hidden)]
        pub reason: Option<String>,
    }

    /// What an interrupt did.
    pub struct Interruption {
        /// The mode that the runtime applied.
        pub mode: StopMode,
        /// How many queued messages it dropped.
        pub cancelled_queued_count: u64,
        /// Set if those can be restored.
        pub recovery_id: Option<String>,
        /// Until when.
        pub recovery_expires_at: Option<String>,
        /// How many spawned chats it stopped.
        pub stopped_child_chat_count: u64,
    }

    /// Whether a queued message was handed to the running turn.
    #[doc(hidden)]
    pub struct Dispatch {
        /// When, in milliseconds since the epoch; `None` if it was not.
        pub dispatched_at: Option<u64>,
        /// Why not.
        pub reason: Option<String>,
    }

    /// Whether a dispatched message was taken back.
    #[doc(hidden)]
    pub struct Cancellation {
        /// Whether it was.
        pub cancelled: bool,
    }

    /// Whether dropped messages are back in the queue.
    #[doc(hidden)]
    pub struct Restoration {
        /// Whether they are.
        pub restored: bool,
        /// How many.
        pub restored_count: u64,
    }

    /// Whether a background task was stopped.
    #[doc(hidden)]
    pub struct TaskStop {
        /// The task.
        pub task_id: String,
        /// Whether it was.
        pub stopped: bool,
        /// Why not.
        pub reason: Option<String>,
    }

    /// What is being done about a stuck turn.
    pub struct Recovery {
        /// What was asked for.
        pub action: RecoveryAction,
        /// The turn.
        pub turn_id: String,
        /// What is happening now.
        pub status: RecoveryStatus,
    }

    /// What was done with a steer that its turn never took.
    pub struct UnprocessedResolution {
        /// The steer.
        pub steer_id: String,
        /// What was done.
        pub action: UnprocessedAction,
        /// Whether it had been done before.
        pub status: ResolutionStatus,
        /// The message that it became.
        pub replacement_message_id: Option<String>,
    }

    /// The requests that wait for an answer.
    #[doc(hidden)]
    pub struct PendingList {
        /// The requests.
        pub requests: Vec<PendingInput>,
    }

    /// What a retry or an edit took out of the history.
    pub struct Rollback {
        /// The first event removed. Drop your copies from here on.
        pub retracted_from_sequence: u64,
        /// How many times the history has been rewritten.
        pub history_generation: u64,
        /// What the provider did with its own conversation.
        pub conversation_rollback: ConversationRollback,
    }

    /// A command that the provider understands at the start of a message.
    pub struct SlashCommand {
        /// Its name.
        pub name: String,
        /// What it does.
        pub description: String,
        /// What follows the name.
        pub argument_hint: Option<String>,
        /// Who reported it.
        pub source: CommandSource,
        /// What sort of command it is.
        pub kind: Option<CommandKind>,
        /// Where it is defined.
        pub origin: Option<CommandOrigin>,
        /// Its MCP server.
        pub server: Option<String>,
    }
}

/// A run of stored events, oldest first: the newest ones, or a page before a byte offset.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "WirePage")]
#[non_exhaustive]
#[doc(hidden)]
pub struct StoredEvents {
    /// The events.
    pub events: Vec<Envelope>,
    /// Where the run begins in the transcript. The page before it ends there.
    pub start_offset: u64,
    /// Whether there are older events.
    pub has_more: bool,
    /// `Some(false)` if the runtime has no such session.
    pub session_found: Option<bool>,
    /// Whether the transcript could not be read, as opposed to being empty.
    pub unavailable: bool,
}

/// A row that is no envelope is no event either, and must not hide those around it.
/// The two history actions name the same things differently, and an answer may have both names.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WirePage {
    #[serde(deserialize_with = "envelopes")]
    events: Vec<Envelope>,
    start_offset: Value,
    tail_start_offset: Value,
    has_more: Value,
    has_older_history: Value,
    session_found: Value,
    unavailable: Value,
}

impl From<WirePage> for StoredEvents {
    fn from(page: WirePage) -> Self {
        Self {
            events: page.events,
            start_offset: page
                .start_offset
                .as_u64()
                .or(page.tail_start_offset.as_u64())
                .unwrap_or(0),
            has_more: page.has_more == true || page.has_older_history == true,
            session_found: page.session_found.as_bool(),
            unavailable: page.unavailable == true,
        }
    }
}

fn envelopes<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Envelope>, D::Error> {
    crate::json::readable_items(from, Envelope::from_raw)
}

open_enums! {
    /// What an interrupt stops besides the turn.
    pub enum StopMode {
        /// Nothing: queued messages stay, and the first runs at once.
        KeepQueue = "stop_only",
        /// The queued messages.
        DropQueue = "stop_and_clear",
        /// Background tasks.
        StopBackground = "stop_and_background",
        /// Queued messages and background tasks.
        DropQueueAndBackground = "stop_and_clear_and_background",
        /// Queued messages and spawned chats. Not in 1.2.77.
        DropQueueAndChildren = "stop_and_clear_and_children",
        /// All of these. Not in 1.2.77.
        Everything = "stop_everything_and_children",
    }

    /// How a queued message is handed to the running turn.
    #[doc(hidden)]
    pub enum DispatchMode { Inline = "inline", Interrupt = "interrupt", }

    /// A way to get a stuck turn going.
    pub enum RecoveryAction {
        Wait = "wait",
        Nudge = "nudge",
        RetrySameRuntime = "retry_same_runtime",
        RestartResume = "restart_resume",
    }

    /// What is happening to a stuck turn.
    pub enum RecoveryStatus {
        Waiting = "waiting",
        Nudged = "nudged",
        Retrying = "retrying",
        Resumed = "resumed",
    }

    /// What to do with a steer that its turn never took.
    pub enum UnprocessedAction { RunNext = "run_next", Dismiss = "dismiss", }

    /// Whether an unprocessed steer had been dealt with before.
    pub enum ResolutionStatus { Completed = "completed", AlreadyCompleted = "already_completed", }

    /// What a provider did with its own conversation on a retry.
    pub enum ConversationRollback {
        ClaudeFork = "claude_fork",
        ClaudeNewSession = "claude_new_session",
        CodexThread = "codex_thread",
        /// The key goes on in a new session, which is told the conversation before the message.
        NewSession = "new_session",
        /// The old message had never reached it.
        NotDelivered = "not_delivered",
    }

    /// Who reported a [`SlashCommand`].
    pub enum CommandSource { Sdk = "sdk", Local = "local", }

    /// What sort of command a [`SlashCommand`] is.
    pub enum CommandKind { Command = "command", Skill = "skill", Mcp = "mcp", }

    /// Where a [`SlashCommand`] is defined.
    pub enum CommandOrigin {
        Project = "project",
        User = "user",
        Plugin = "plugin",
        Provider = "provider",
    }
}
