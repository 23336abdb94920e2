//! Whether a provider still has the session that the runtime would have it resume.

use std::io;

use ade_protocol::config::Provider;
use serde_json::Value;

use crate::launchers::is_id;
use crate::logins::{CLAUDE_HOME, CODEX_HOME};
use crate::sessions::state_file;
use crate::{Site, disk};

/// What the runtime's and the provider's files say. Where they cannot be found, nothing is missing.
#[derive(Debug, Default)]
pub struct Memory {
    /// The provider's own id for the session.
    pub session: Option<String>,
    /// Whether the provider has no such session.
    pub is_missing: bool,
    /// Whether the runtime will put its transcript in front of the next message.
    pub has_replay: bool,
}

impl Site {
    /// What `provider` has of one of the runtime's sessions.
    pub fn memory(&self, provider: &Provider, session_id: &str) -> io::Result<Memory> {
        let (member, home) = match provider {
            Provider::Codex => ("threadId", Some(CODEX_HOME)),
            Provider::Claude => ("sdkSessionId", Some(CLAUDE_HOME)),
            Provider::OpenCode => ("providerSessionId", None),
            _ => return Ok(Memory::default()),
        };
        let text = is_id(session_id).then(|| disk::read(&state_file(&self.home, session_id)));
        let state = text.transpose()?.flatten().and_then(|it| serde_json::from_str(&it).ok());
        let Some(state): Option<Value> = state else { return Ok(Memory::default()) };
        let session = state[member].as_str().map(str::to_owned);
        let is_missing = match (home.filter(|_| self.is_prepared()), &session) {
            (Some(home), Some(id)) => {
                let files =
                    home.files_of(&home.in_use(&self.variables), std::slice::from_ref(id))?;
                !files.iter().any(|file| disk::name_of(file).contains(".jsonl"))
            }
            (home, _) => home.is_some(),
        };
        Ok(Memory { session, is_missing, has_replay: state["pendingTranscriptReplay"].is_string() })
    }
}
