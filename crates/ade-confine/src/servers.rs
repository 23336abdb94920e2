//! The runtime's own notes on its OpenCode servers.

use std::io;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use crate::launchers::is_id;
use crate::variables::Lookup;
use crate::{Site, disk};

/// The runtime writes it when it starts a server, and removes it only when it ends that itself.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Note {
    pid: u32,
    owner_pid: u32,
    started_at: u64,
}

impl Site {
    /// The process ids of the servers that the runtime takes to be running. All runtimes of a user
    /// keep their notes in one folder, so this one is named by its id and its start.
    pub fn opencode_servers(&self, runtime: u32, since: SystemTime) -> io::Result<Vec<u32>> {
        let root = self.variables.folder("ADE_OPENCODE_XDG_ROOT", ".ade/opencode-runtime");
        let mut servers = Vec::new();
        for file in disk::entries(&root.join("xdg-v1/runtime/servers"))? {
            // One that is being written is of a server that has only just started.
            let note = disk::read(&file)?.and_then(|text| serde_json::from_str::<Note>(&text).ok());
            let is_its = |note: &Note| {
                let age = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                note.owner_pid == runtime && Duration::from_millis(note.started_at) >= age
            };
            servers.extend(note.filter(is_its).map(|note| note.pid));
        }
        Ok(servers)
    }

    /// OpenCode's id for a session, if it has had one.
    pub fn opencode_session(&self, session_id: &str) -> io::Result<Option<String>> {
        if !is_id(session_id) {
            return Ok(None);
        }
        let folder = self.home.state_dir().join(".ade/cache/chat-sessions");
        let text = disk::read(&folder.join(session_id).with_extension("json"))?;
        let state = text.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        Ok(state.and_then(|state| Some(state["providerSessionId"].as_str()?.to_owned())))
    }
}
