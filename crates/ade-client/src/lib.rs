//! Supervises the ADE agent runtime and holds durable conversations on it.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! Each module imports only those after it: `api` has the public handles, `driver` carries out what
//! a conversation's machine decides, `setup` creates and binds sessions, and `connection` owns the
//! runtime and the link to it.

#[macro_use]
mod util;

mod api;
mod connection;
mod driver;
mod error;
mod feed;
mod setup;

pub use api::{
    Accounts, Ade, AdeBuilder, Answered, AskOptions, ChatView, ConnectionState, Credentials,
    MAX_ATTACHMENT_BYTES, Message, Model, ModelChange, ModelFilter, ModelSelection, Models,
    NewCredential, OpenOptions, Presets, ProviderStatus, ProviderStatuses, Providers, Queue,
    SignIn, Stats, StatusSource, TextStream, Thread, ThreadSummary, Threads, Transcript, Turn,
    Update, ViewUpdate, doctor, pick_default_model,
};
pub use connection::{
    AutoRestart, ClientEvent, ThreadChange, TransportState, resolve_packaged_runtime,
};
pub use driver::{Origin, ToolDecision, ToolRecord, UsageLimitPolicy};
pub use error::{Error, ErrorKind, Result};
pub use feed::{MAX_BACKLOG_BYTES, MAX_BACKLOG_EVENTS, Subscription};
pub use setup::{
    Capabilities, HistoryPage, MAX_KEY_BYTES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, MAX_TITLE_BYTES,
};
