//! How busy a client is.

use serde::{Deserialize, Serialize};

use super::Ade;
use crate::connection::Reach;

/// A client at one moment, from [`Ade::stats`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// Whether the runtime can be reached.
    pub connection: ConnectionState,
    /// The threads that are in memory, since they have a handle, a stream or work.
    pub live_threads: usize,
    /// Their turns, with those that are about to begin and those that wait for consent.
    pub running_turns: usize,
    /// The messages that [`max_running_turns`](crate::AdeBuilder::max_running_turns) holds back.
    pub waiting_turns: usize,
}

/// Whether the runtime can be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ConnectionState {
    /// It can.
    Connected,
    /// It is being brought back, and calls wait for that.
    Recovering,
    /// The client has ended, or has lost the runtime for good.
    Closed,
}

ade_protocol::spelt_by_serde!(ConnectionState);

impl Ade {
    /// How busy the client is. This makes no call and reads no file.
    pub fn stats(&self) -> Stats {
        let connection = match self.hub().reach() {
            Reach::Up(_) => ConnectionState::Connected,
            Reach::Recovering => ConnectionState::Recovering,
            Reach::Down(_) => ConnectionState::Closed,
        };
        let (running_turns, waiting_turns) = self.client().load.counts();
        let live_threads = self.client().registry.live_count();
        Stats { connection, live_threads, running_turns, waiting_turns }
    }
}
