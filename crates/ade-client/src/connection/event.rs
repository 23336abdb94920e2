//! What the client tells of itself.

use ade_protocol::config::Provider;
use ade_protocol::session::UsageLimit;
use ade_runtime::Exit;
use serde::{Deserialize, Serialize};

use crate::feed::Item;

/// Something that happened to the runtime, the connection or the list of threads.
///
/// It serializes as `{event, payload}`, with the TypeScript client's names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", content = "payload")]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum ClientEvent {
    /// The runtime that this client started has ended unasked.
    Exit(Exit),
    /// The connection has closed, or is back.
    #[non_exhaustive]
    Transport {
        /// Which.
        state: TransportState,
        /// Why it closed.
        error: Option<String>,
    },
    /// An attempt to start the runtime again has ended.
    #[non_exhaustive]
    Restart {
        /// Its number in a row of attempts, from 1.
        attempt: u32,
        /// Whether the runtime is up and the open threads are bound to it.
        ok: bool,
        /// Why not.
        error: Option<String>,
        /// Whether no attempt follows: it succeeded, or the client has given up for good.
        #[serde(rename = "final")]
        is_final: bool,
    },
    /// This client has changed a thread.
    #[non_exhaustive]
    ThreadLifecycle {
        /// The thread.
        key: String,
        /// What was done.
        change: ThreadChange,
    },
    /// A provider's usage limit has stopped a turn, has changed, or is over.
    #[non_exhaustive]
    UsageLimit {
        /// The thread, if this client has it open.
        key: Option<String>,
        /// Its session.
        session_id: String,
        /// Whose limit it is.
        provider: Provider,
        /// The limit, or `None` once it is over.
        status: Option<Box<UsageLimit>>,
    },
    /// A thread's provider could not start or reach one of its MCP servers, and goes on without it.
    #[non_exhaustive]
    McpServerFailed {
        /// The thread.
        key: String,
        /// The server's name.
        server: String,
        /// What the server printed last, or else what the provider says: one line of at most 1,000
        /// characters, with the server's secrets hidden.
        reason: String,
    },
    /// The reader fell too far behind, and events are missing here.
    #[non_exhaustive]
    Gap {
        /// How many.
        missed: u64,
    },
}

impl Item for ClientEvent {
    fn gap_before(&self, missed: u64) -> Option<Self> {
        Some(Self::Gap { missed })
    }
}

/// What became of the connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TransportState {
    /// It has closed.
    Closed,
    /// It is back.
    Reconnected,
}

ade_protocol::spelt_by_serde!(TransportState);

/// What was done to a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ThreadChange {
    /// It is gone, with its key and transcript.
    Deleted,
    /// It was archived.
    Archived,
    /// It was taken out of the archive.
    Unarchived,
    /// The runtime had lost its conversation, so it has begun a new one.
    Recreated,
    /// It goes on in a new session. Its [`ThreadContinued`](ade_protocol::event::ThreadContinued)
    /// event says why.
    Continued,
    /// It was made as a fork of another.
    Forked,
}

ade_protocol::spelt_by_serde!(ThreadChange);
