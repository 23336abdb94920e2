//! Durable, named agent conversations over Claude, Codex and OpenCode, on the ADE runtime.
//!
//! ```no_run
//! use ade_sdk::{Ade, OpenOptions, Provider};
//!
//! # async fn example() -> ade_sdk::Result<()> {
//! let ade = Ade::builder("./.ade").auto_restart(true).start().await?;
//! let options = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5");
//! let thread = ade.threads().open("support", options).await?;
//!
//! let turn = thread.send("Where is order 7?").await?;
//! let mut text = turn.text();
//! while let Some(piece) = text.next().await {
//!     print!("{piece}");
//! }
//! let reply = turn.finish().await?;
//! println!("\n({} tokens)", reply.usage.total_tokens);
//! ade.dispose().await
//! # }
//! ```
//!
//! [`Ade`] owns the runtime, [`Threads`] finds a conversation by its key, a [`Thread`] takes
//! messages, and a [`Turn`] streams the answer to one. Every failure is an [`Error`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `download` (default) | Fetching the runtime when none is installed |
//! | `tools` | `Tool`: Rust functions that the agent can call |
//! | `ai-sdk` | `ai_sdk`: what the AI SDK's `useChat` needs of a server |
//! | `bridge` | `bridge`: a dispatcher through which an untrusted view drives the client |
//!
//! # Stability
//!
//! What these pages show follows semantic versioning; items hidden from them do not. A compatible
//! release may add variants, fields and error kinds, give an unknown wire value a variant of its
//! own, reword a message, and raise a `MAX_` limit. The only other crates in signatures are serde,
//! serde_json, futures-core and schemars.
//!
//! Handles are `Clone + Send + Sync`, futures are `Send`, and streams are `'static + Send + Unpin`.
//! An enum that is a word in JSON prints and parses as that word.

#[cfg(feature = "ai-sdk")]
#[doc(inline)]
pub use ade_ai_sdk as ai_sdk;
#[cfg(feature = "bridge")]
#[doc(inline)]
pub use ade_bridge as bridge;
pub use ade_client::{
    Accounts, Ade, AdeBuilder, Answered, AskOptions, AutoRestart, Capabilities, ChatView,
    ClientEvent, ConnectionState, Credentials, Error, ErrorKind, HistoryPage, MAX_ATTACHMENT_BYTES,
    MAX_BACKLOG_BYTES, MAX_BACKLOG_EVENTS, MAX_KEY_BYTES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES,
    MAX_TITLE_BYTES, Message, Model, ModelChange, ModelFilter, ModelSelection, Models,
    NewCredential, OpenOptions, Origin, Presets, ProviderStatus, ProviderStatuses, Providers,
    Queue, Result, SignIn, Stats, StatusSource, Subscription, TextStream, Thread, ThreadChange,
    ThreadSummary, Threads, ToolDecision, ToolRecord, Transcript, TransportState, Turn, Update,
    UsageLimitPolicy, ViewUpdate, doctor, pick_default_model, resolve_packaged_runtime,
};
pub use ade_paths::{
    AttachmentRoot, FilteredRoots, Home, MAX_ATTACHMENT_ROOTS, PathError, Rule as PathRule,
    check_attachment_root, filter_attachment_roots,
};
pub use ade_protocol::config::{
    Attachment, AttachmentType, Budget, Fallback, Headers, Instructions, InstructionsMode,
    McpServer, McpServers, PermissionPolicy, Permissions, Price, Provider, RemoteServer,
    SettingSources, StdioServer, ToolFilter,
};
pub use ade_protocol::event::TurnStatus;
pub use ade_protocol::input::{Decision, Request, Response};
pub use ade_protocol::outcome::StopMode;
pub use ade_protocol::transcript::{Reply, ToolOutcome, Usage};
pub use ade_protocol::{
    Cursor, Envelope, ErrorCode, Event, ParseCursorError, ToolUse, UnknownValue, account, event,
    input, jsonl, session, transcript,
};
pub use ade_runtime::{
    Compatibility, DownloadProgress, Exit, Logins, PackagedOptions, PackagedRuntime, RuntimeSource,
    SUPPORTED_RUNTIME_RANGE, Signature,
};
#[cfg(feature = "tools")]
pub use ade_tools::{IntoToolOutput, Tool, ToolContext, ToolOutput};
pub use schemars;
pub use serde_json;

/// What a thread's calls answer with, and the choices that they take.
pub mod outcome {
    pub use ade_protocol::outcome::{
        CommandKind, CommandOrigin, CommandSource, ConversationRollback, Interruption, Recovery,
        RecoveryAction, RecoveryStatus, ResolutionStatus, Rollback, SlashCommand, SteerReceipt,
        StopMode, UnprocessedAction, UnprocessedResolution,
    };
}
