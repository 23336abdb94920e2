//! Which sessions a key has had, in the runtime and in the providers.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use ade_paths::Home;
use ade_protocol::{Envelope, Event, jsonl};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::launchers::is_id;
use crate::{Folders, disk};

/// Every session that a key is known to have had.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Known {
    pub(super) sessions: BTreeSet<String>,
    pub(super) provider_sessions: BTreeSet<String>,
    /// The files in which OpenCode has saved their long outputs.
    pub(super) saved_outputs: BTreeSet<PathBuf>,
}

/// Remembers a session of `key` and its providers' own, which the runtime forgets some time after
/// the thread has left them.
pub fn note_session(home: &Home, key: &str, session_id: &str) -> io::Result<Known> {
    let file = Folders::of(home, key).files().join("sessions.json");
    // A damaged list must not keep a thread from being deleted.
    let earlier = disk::read(&file)?.map(|text| serde_json::from_str(&text)).transpose();
    let warn = |error: &_| tracing::warn!(%error, ?file, "earlier sessions will not be erased");
    let mut known: Known = earlier.inspect_err(warn).ok().flatten().unwrap_or_default();
    known.provider_sessions.extend(provider_sessions(home, session_id)?);
    known.sessions.extend(is_id(session_id).then(|| session_id.to_owned()));
    let notes = output_notes(home, session_id)?;
    for note in &notes {
        known
            .saved_outputs
            .extend(disk::read(note)?.map(PathBuf::from).filter(|it| is_saved_output(it)));
    }
    disk::put(&file, &serde_json::to_string(&known)?)?;
    notes.iter().try_for_each(|note| disk::remove(note)).map(|()| known)
}

/// The notes that our OpenCode plugin has left for a session's calls, each under OpenCode's own id.
/// That of a subagent's call has the id of its task, a dot, and then its own.
fn output_notes(home: &Home, session_id: &str) -> io::Result<Vec<PathBuf>> {
    let mut notes = disk::entries(&home.as_path().join("saved-outputs"))?;
    if !notes.is_empty() {
        let calls = stored_events(home, session_id).filter_map(|it| match it.event() {
            Event::ToolCall(call) => call.logical_item_id.clone(),
            _ => None,
        });
        let calls: BTreeSet<_> = calls.collect();
        notes.retain(|note| disk::name_of(note).split('.').any(|id| calls.contains(id)));
    }
    Ok(notes)
}

/// A tool of the user's can report any path.
fn is_saved_output(file: &Path) -> bool {
    disk::name_of(file).starts_with("tool_")
        && file.parent().is_some_and(|folder| folder.ends_with("opencode/tool-output"))
}

/// What can be read of a session's transcript.
pub(crate) fn stored_events(home: &Home, session_id: &str) -> impl Iterator<Item = Envelope> {
    let [transcript, _] = transcript_files(home, session_id);
    File::open(transcript).into_iter().flat_map(|file| jsonl::read(BufReader::new(file)).flatten())
}

/// Where the runtime keeps the state of the session with this [id](is_id).
pub(crate) fn state_file(home: &Home, session_id: &str) -> PathBuf {
    home.state_dir().join(format!(".ade/cache/chat-sessions/{session_id}.json"))
}

/// The runtime's two copies of that session's transcript.
pub(crate) fn transcript_files(home: &Home, session_id: &str) -> [PathBuf; 2] {
    let folder = home.state_dir().join(".ade/transcripts");
    [format!("chat/{session_id}.jsonl"), format!("{session_id}.chat.jsonl")]
        .map(|it| folder.join(it))
}

/// The providers' ids for a session, as far as the runtime's files have them.
pub(crate) fn provider_sessions(home: &Home, session_id: &str) -> io::Result<Vec<String>> {
    if !is_id(session_id) {
        return Ok(Vec::new());
    }
    let file = state_file(home, session_id);
    let present = disk::read(&file)?;
    let changes = disk::read(&file.with_file_name("thread-pointers.jsonl"))?.unwrap_or_default();
    let entries = present.as_deref().into_iter().chain(changes.lines());
    let entries = entries.filter_map(|text| serde_json::from_str::<Value>(text).ok());
    let mut ids = BTreeSet::new();
    for entry in entries.filter(|entry| entry["sessionId"] == session_id) {
        let members = ["threadId", "sdkSessionId", "pointer", "prevPointer"];
        let named = members.iter().filter_map(|member| entry[member].as_str());
        ids.extend(named.filter(|id| is_id(id) && id.len() >= 32).map(str::to_owned));
    }
    Ok(ids.into_iter().collect())
}
