//! Erases what the runtime's `delete` leaves of a thread.
//!
//! Most goes at once. An [`Erasure`] stays on disk until the rest has gone too, which takes a moment
//! at which no runtime runs.

mod sweep;

use std::io;
use std::path::{Path, PathBuf};

use ade_paths::Home;
use ade_protocol::Event;
use ade_protocol::config::Provider;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::sweep::sweep;
use crate::launchers::is_id;
use crate::logins::{CLAUDE_HOME, CODEX_HOME, ProviderHome};
use crate::sessions::{note_session, state_file, stored_events, transcript_files};
use crate::{Folders, Site, disk, process};

/// Where the runtime copies each file that it gives to Codex, as `UUID-NAME`.
const STAGED: &str = ".ade/cache/tmp/agent-chat-attachments";
const UUID_LENGTH: usize = 36;
const BARE_STATE: [&str; 7] =
    ["version", "sessionId", "laneId", "provider", "model", "surface", "updatedAt"];

/// What there is to erase of one thread. It holds ids and paths, and nothing that was said.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Erasure {
    sessions: Vec<String>,
    provider_sessions: Vec<String>,
    /// The sessions that the runtime could not delete, whose rows are still in its database.
    orphans: Vec<String>,
    codex_homes: Vec<PathBuf>,
    claude_homes: Vec<PathBuf>,
    saved_outputs: Vec<PathBuf>,
    /// How often its databases could not be rewritten.
    failures: u32,
    #[serde(skip)]
    attachments: Vec<String>,
}

fn pending(home: &Home) -> PathBuf {
    home.as_path().join("erasing")
}

impl Erasure {
    /// Takes stock, before the runtime deletes the session and forgets where its parts are.
    pub fn of(site: &Site, key: &str, session_id: &str) -> io::Result<Self> {
        let known = note_session(&site.home, key, session_id)?;
        let homes = |home: ProviderHome| {
            let in_use = home.all_in_use(&site.variables);
            home.set_aside(&site.variables).into_iter().chain(in_use).collect()
        };
        Ok(Self {
            attachments: attachments_of(&site.home, session_id),
            failures: 0,
            sessions: known.sessions.into_iter().collect(),
            provider_sessions: known.provider_sessions.into_iter().collect(),
            saved_outputs: known.saved_outputs.into_iter().collect(),
            orphans: Vec::new(),
            codex_homes: homes(CODEX_HOME),
            claude_homes: homes(CLAUDE_HOME),
        })
    }

    /// Erases all that can go while the runtime runs, once it has deleted the session.
    pub fn carry_out(self, site: &Site, key: &str, cwd: Option<&Path>) -> io::Result<()> {
        if let Some(session) = self.sessions.first() {
            let file = pending(&site.home).join(session).with_extension("json");
            disk::put(&file, &serde_json::to_string(&self)?)?;
        }
        for staged in disk::entries(&site.home.state_dir().join(STAGED))? {
            let name = disk::name_of(&staged).get(UUID_LENGTH + 1..);
            if self.attachments.iter().any(|own| Some(own.as_str()) == name) {
                disk::remove(&staged)?;
            }
        }
        // A provider writes to its session as it ends. Its launcher has left its process id.
        #[cfg(unix)]
        for session in &self.sessions {
            let proof = disk::read(&site.launchers.plan(session)?.join("ran"))?;
            let pid = proof.and_then(|pid| pid.trim().parse().ok()).filter(|pid| *pid > 0);
            pid.into_iter().for_each(process::wait_for_end);
        }
        self.erase_sessions(site)?;
        Folders::of(&site.home, key).remove(cwd)
    }

    fn erase_sessions(&self, site: &Site) -> io::Result<()> {
        // These are matched against the names of the user's files, so only a whole UUID will do.
        let ids = self.provider_sessions.iter().filter(|id| is_id(id) && id.len() >= 32);
        let ids: Vec<_> = ids.cloned().collect();
        for home in &self.codex_homes {
            for id in &ids {
                if !CODEX_HOME.files_of(home, std::slice::from_ref(id))?.is_empty() {
                    have_codex_delete(site, home, id);
                }
            }
        }
        let homes = [(CODEX_HOME, &self.codex_homes), (CLAUDE_HOME, &self.claude_homes)];
        for (provider, homes) in homes {
            for home in homes {
                provider.files_of(home, &ids)?.iter().try_for_each(|file| disk::remove(file))?;
            }
        }
        self.saved_outputs.iter().try_for_each(|file| disk::remove(file))?;
        self.sessions.iter().try_for_each(|session| site.forget_plan(session))
    }
}

impl Site {
    /// Erases a session that the runtime cannot delete, since it is from another path of the home.
    pub fn erase_orphan(&self, session_id: &str) -> io::Result<()> {
        self.forget_plan(session_id)?;
        let erasure = Erasure { orphans: vec![session_id.to_owned()], ..Erasure::default() };
        let file = pending(&self.home).join(format!("orphan-{session_id}.json"));
        disk::put(&file, &serde_json::to_string(&erasure)?)?;
        let state = state_file(&self.home, session_id);
        // While its row is there, the runtime lists no session unless it finds this much.
        let whole = disk::read(&state)?.and_then(|text| serde_json::from_str(&text).ok());
        let mut bare: Map<String, Value> = whole.unwrap_or_default();
        bare.retain(|name, _| BARE_STATE.contains(&name.as_str()));
        disk::put(&state, &Value::from(bare).to_string())?;
        for file in transcript_files(&self.home, session_id) {
            disk::remove(&file)?;
            disk::remove(&file.with_added_extension("gz"))?;
        }
        disk::remove(&state.with_added_extension("lkg"))
    }

    /// Removes what the launchers had for a session that has been deleted.
    pub fn forget_plan(&self, session_id: &str) -> io::Result<()> {
        disk::remove(&self.launchers.plan(session_id)?)?;
        let proofs =
            [Provider::Codex, Provider::Claude].map(|it| self.proof_of_start(&it, session_id));
        proofs.iter().flatten().try_for_each(|proof| disk::remove(proof))
    }
}

/// Only Codex knows which rows of its databases, and which subagents, belong to a session.
fn have_codex_delete(site: &Site, home: &Path, id: &str) {
    let delete = |codex: PathBuf| {
        let mut command = process::command(&codex);
        command.envs(&site.variables).env("CODEX_HOME", home).current_dir(home);
        process::run(command.args(["-c", "analytics.enabled=false", "delete", "--force", id]))
    };
    let codex = site.real_program(&Provider::Codex).ok_or(io::ErrorKind::NotFound.into());
    if let Err(error) = codex.and_then(delete) {
        tracing::warn!(%error, ?home, "Codex's databases keep a deleted thread; run `codex delete {id}`");
    }
}

/// The names of a session's attachments. What this misses, the sweep removes.
fn attachments_of(home: &Home, session_id: &str) -> Vec<String> {
    let mut names = Vec::new();
    for envelope in stored_events(home, session_id) {
        if let Event::UserMessage(message) = envelope.event() {
            let paths = message.attachments.iter().map(|file| disk::name_of(&file.path));
            names.extend(paths.map(str::to_owned));
        }
    }
    names
}
