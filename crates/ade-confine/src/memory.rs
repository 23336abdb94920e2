//! What a provider's own files say of the session that the runtime would have it resume.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ade_protocol::config::Provider;
use serde_json::Value;

use crate::launchers::is_id;
use crate::logins::{CLAUDE_HOME, CODEX_HOME, ProviderHome};
use crate::sessions::state_file;
use crate::{Site, disk};

const TAIL_BYTES: u64 = 64 << 10;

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
            (Some(home), Some(id)) => !self.has_session(&home, session_id, id)?,
            (home, _) => home.is_some(),
        };
        Ok(Memory { session, is_missing, has_replay: state["pendingTranscriptReplay"].is_string() })
    }

    /// Whether Codex's last turn still runs, by its own file. `None` if it has had none `since` that time.
    pub fn is_codex_at_work(&self, session_id: &str, since: &str) -> io::Result<Option<bool>> {
        if self.memory(&Provider::Codex, session_id)?.is_missing {
            return Ok(None);
        }
        let Some(path) = disk::read(&self.file_note(session_id)?)? else { return Ok(None) };
        let (mut file, mut tail) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut tail)?;
        let rows = tail.rsplit(|byte| *byte == b'\n');
        let rows = rows.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let mut recent = rows.take_while(|row| row["timestamp"].as_str() >= Some(since));
        Ok(recent.find_map(|row| match row["payload"]["type"].as_str()? {
            "task_started" => Some(true),
            "task_complete" | "turn_aborted" => Some(false),
            _ => None,
        }))
    }

    fn file_note(&self, session_id: &str) -> io::Result<PathBuf> {
        Ok(self.launchers.plan(session_id)?.join("provider-file"))
    }

    /// A user can have thousands, so the file that was found is noted beside the session's plan.
    fn has_session(&self, provider: &ProviderHome, session_id: &str, id: &str) -> io::Result<bool> {
        let note = self.file_note(session_id)?;
        let homes = provider.all_in_use(&self.variables);
        let is_it = |file: &Path| {
            let (name, is_inside) =
                (disk::name_of(file), homes.iter().any(|it| file.starts_with(it)));
            name.contains(id) && name.contains(".jsonl") && is_inside && file.exists()
        };
        if disk::read(&note)?.is_some_and(|file| is_it(file.as_ref())) {
            return Ok(true);
        }
        let files = homes.iter().map(|home| provider.files_of(home, &[id.to_owned()]));
        let Ok(files) = files.collect::<io::Result<Vec<_>>>().inspect_err(|error| {
            tracing::warn!(%error, "could not tell whether a provider still has its session");
        }) else {
            return Ok(true);
        };
        let found = files.iter().flatten().find(|file| is_it(file));
        found.map_or(Ok(false), |file| disk::put(&note, &file.to_string_lossy()).map(|()| true))
    }
}
