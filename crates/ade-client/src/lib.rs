//! Supervises the ADE agent runtime and holds durable conversations on it.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! The layers, from the top: [`Threads`] finds a key's conversation, [`Thread`] and [`Turn`] are
//! the handles on it, `conversation` keeps its state in step with the runtime's events, and
//! `client` owns the runtime and the connection.

#[macro_use]
mod util;

mod catalog;
mod client;
mod conversation;
mod error;
mod feed;
mod thread;
mod threads;

pub use catalog::{
    Model, ModelFilter, Models, ProviderStatus, ProviderStatuses, Providers, StatusSource,
    pick_default_model,
};
pub use client::{
    Ade, AdeBuilder, AutoRestart, ClientEvent, ThreadChange, TransportState, UsageLimitPolicy,
    doctor, resolve_packaged_runtime,
};
pub use error::{Error, ErrorKind, Result};
pub use feed::{MAX_BACKLOG_BYTES, MAX_BACKLOG_EVENTS, Subscription};
pub use thread::{
    Capabilities, ChatView, HistoryPage, MAX_MESSAGE_BYTES, Message, ModelChange, ModelSelection,
    Origin, Queue, Thread, Transcript, Turn, Update, ViewUpdate,
};
pub use threads::{
    MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_TITLE_BYTES, OpenOptions, ThreadSummary, Threads,
};
