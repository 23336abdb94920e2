//! The public handles. They give commands, and read snapshots.

mod accounts;
mod ade;
mod builder;
mod catalog;
pub mod doctor;
mod stats;
mod thread;
mod threads;

pub use self::accounts::{Accounts, Credentials, NewCredential, Presets, SignIn};
pub use self::ade::Ade;
pub use self::builder::AdeBuilder;
pub use self::catalog::{
    Model, ModelFilter, Models, ProviderStatus, ProviderStatuses, Providers, StatusSource,
    pick_default_model,
};
pub use self::stats::{ConnectionState, Stats};
pub use self::thread::{
    Answered, AskOptions, ChatView, MAX_ATTACHMENT_BYTES, Message, ModelChange, ModelSelection,
    Queue, TextStream, Thread, Transcript, Turn, Update, ViewUpdate,
};
pub use self::threads::{OpenOptions, ThreadSummary, Threads};
