//! What the clients of one home tell each other about a session. Each of them hears its requests.

use std::io;

use serde::{Deserialize, Serialize};

use crate::{Site, disk};

const WATCHED: &str = "watched";
const SENDER: &str = "sender";

/// What the client has that began the session's last turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sender {
    /// A hook or a limit, past which no other client may let a call.
    pub has_hook: bool,
    /// A handler, from which no other client may take a request.
    pub has_handler: bool,
    /// The Rust tools that require consent, which no other client may give by itself.
    pub consent_tools: Vec<String>,
}

impl Site {
    /// Whether the session's last plan was watched.
    pub fn is_watched(&self, session_id: &str) -> bool {
        self.launchers.plan(session_id).is_ok_and(|folder| folder.join(WATCHED).exists())
    }

    pub(crate) fn note_watch(&self, session_id: &str, is_watched: bool) -> io::Result<()> {
        let mark = self.launchers.plan(session_id)?.join(WATCHED);
        if is_watched { disk::put(&mark, "") } else { disk::remove(&mark) }
    }

    /// What was last noted of the session's sender.
    pub fn sender(&self, session_id: &str) -> io::Result<Sender> {
        let text = disk::read(&self.launchers.plan(session_id)?.join(SENDER))?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    /// Notes who begins the next turn.
    pub fn note_sender(&self, session_id: &str, sender: &Sender) -> io::Result<()> {
        let mark = self.launchers.plan(session_id)?.join(SENDER);
        match *sender == Sender::default() {
            true => disk::remove(&mark),
            false => disk::put(&mark, &serde_json::to_string(sender)?),
        }
    }
}
