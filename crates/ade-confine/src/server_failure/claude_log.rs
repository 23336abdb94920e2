//! Claude's own logs of its MCP servers, the only place where it says why one has failed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use crate::sessions::provider_sessions;
use crate::variables::Lookup;
use crate::{Site, disk};

/// It writes its logs out once a second.
const WRITE_DELAY: Duration = Duration::from_millis(1500);
const LOOK_SPACING: Duration = Duration::from_millis(50);
/// By then it has connected to a server, or given up.
const START_UP: Duration = Duration::from_secs(60);
/// The log of a server that works grows with each call.
const READ_BYTES: u64 = 4 << 20;
/// Of a longer name for a folder, it keeps this much and adds a hash.
const NAME_LENGTH: usize = 200;

impl Site {
    /// Those of the `servers` that a session's Claude could not connect to, with its words for why.
    pub fn failed_on_claude(
        &self,
        session_id: &str,
        cwd: &Path,
        servers: &[&str],
    ) -> io::Result<BTreeMap<String, String>> {
        let proof = self.launchers.plan(session_id)?.join("ran");
        let (started, ids) = (changed_at(&proof), provider_sessions(&self.home, session_id)?);
        let is_young = started.and_then(|it| it.elapsed().ok()).is_some_and(|age| age < START_UP);
        let (deadline, mut failed) = (Instant::now() + WRITE_DELAY, BTreeMap::new());
        for server in servers {
            let outcome = loop {
                let mut logs = self.claude_logs(cwd, server)?;
                logs.retain(|log| changed_at(log) >= started);
                let mut outcomes =
                    logs.iter().rev().filter_map(|it| outcome_in(it, &ids).transpose());
                match outcomes.next().transpose()? {
                    None if is_young && Instant::now() < deadline => sleep(LOOK_SPACING),
                    outcome => break outcome,
                }
            };
            failed.extend(outcome.and_then(Result::err).map(|why| ((*server).to_owned(), why)));
        }
        Ok(failed)
    }

    /// One for each start of Claude in that folder, oldest first.
    fn claude_logs(&self, cwd: &Path, server: &str) -> io::Result<Vec<PathBuf>> {
        let root = if cfg!(target_os = "macos") {
            self.variables.user_home().join("Library/Caches/claude-cli-nodejs")
        } else if cfg!(windows) {
            self.variables.folder("LOCALAPPDATA", "AppData/Local").join("claude-cli-nodejs/Cache")
        } else {
            self.variables.folder("XDG_CACHE_HOME", ".cache").join("claude-cli-nodejs")
        };
        let name = file_name(&disk::real(cwd).to_string_lossy());
        let mut folders = vec![root.join(&name)];
        if let Some(start) = name.get(..NAME_LENGTH).filter(|start| *start != name) {
            folders = disk::entries(&root)?;
            folders.retain(|folder| disk::name_of(folder).starts_with(start));
        }
        let mut logs = Vec::new();
        for folder in folders {
            logs.extend(disk::entries(&folder.join(format!("mcp-logs-{}", file_name(server))))?);
        }
        logs.sort();
        Ok(logs)
    }
}

fn changed_at(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|it| it.modified()).ok()
}

fn file_name(text: &str) -> String {
    let letter = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    text.encode_utf16().map(letter).map(char::from).collect()
}

/// How the last attempt to connect went, in one of these sessions of Claude's.
fn outcome_in(log: &Path, ids: &[String]) -> io::Result<Option<Result<(), String>>> {
    let (file, mut outcome) = (File::open(log).map_err(disk::failed("read", log))?, None);
    for line in BufReader::new(file.take(READ_BYTES)).split(b'\n') {
        // The last line may be half written.
        let entry: Value = serde_json::from_slice(&line?).unwrap_or_default();
        if !ids.iter().any(|id| entry["sessionId"] == *id) {
            continue;
        }
        let text = entry["error"].as_str().or(entry["debug"].as_str()).unwrap_or_default();
        if text.starts_with("Successfully connected") {
            outcome = Some(Ok(()));
        } else if text.starts_with("Connection failed: Dynamic Client Registration") {
            // It takes a 401 for the start of a sign-in, and tells only how that went.
            outcome = Some(Err("it requires authentication".to_owned()));
        } else if ["Connection failed", "Authentication required", "Failed to fetch tools"]
            .iter()
            .any(|start| text.starts_with(start))
        {
            outcome = Some(Err(text.to_owned()));
        }
    }
    Ok(outcome)
}
