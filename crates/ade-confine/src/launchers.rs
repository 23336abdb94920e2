//! The scripts that stand in for the providers, and the files that they read.
//!
//! The scripts never change with a thread or a host. What does is data, in a variable or on a line
//! of its own in a file, and is only ever expanded inside quotes. Of a host's words, the sed script of
//! a relay has only the plain names of MCP servers.

use std::io;
use std::path::{Path, PathBuf};

use ade_paths::Home;
use ade_protocol::config::StdioServer;
use sha2::{Digest, Sha256};

use crate::{disk, process};

/// The variable that names the launchers' folder. A runtime has it only if they work.
pub(crate) const FOLDER: &str = "ADESDK_LAUNCHERS";
/// The names that commands and stdio servers keep, parted by spaces.
pub(crate) const KEPT: &str = "ADESDK_KEPT";
/// The variable that names the folder in which they note each [start](crate::starts).
pub(crate) const STARTED: &str = "ADESDK_STARTED";
/// The plan of a session that no thread of ours has.
pub(crate) const DEFAULT_PLAN: &str = "default";
/// Tells `run` that it starts an MCP server, and has its [id](server_id).
pub(crate) const SERVER: &str = "ADESDK_SERVER";
/// How the name begins of a file with what a stdio server has printed.
pub(crate) const PRINTED: &str = "printed-";

const SCRIPTS: [(&str, &str); 8] = [
    ("succeed", include_str!("scripts/succeed.sh")),
    ("relay", include_str!("scripts/relay.sh")),
    ("plan", include_str!("scripts/plan.sh")),
    ("codex", include_str!("scripts/codex.sh")),
    ("claude", include_str!("scripts/claude.sh")),
    // The runtime takes OpenCode from a `node_modules`, and from no variable.
    ("node_modules/.bin/opencode", include_str!("scripts/opencode.sh")),
    ("run", include_str!("scripts/run.sh")),
    // Claude takes only a shell of this name.
    ("bash", include_str!("scripts/bash.sh")),
];

/// The launchers' folder in a home.
#[derive(Debug, Clone)]
pub(crate) struct Launchers(PathBuf);

impl Launchers {
    pub(crate) fn of(home: &Home) -> Self {
        Self(home.as_path().join("launchers"))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    pub(crate) fn script(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Holds a file for each session that is being created, whose provider waits for its plan.
    pub(crate) fn creating(&self) -> PathBuf {
        self.0.join("creating")
    }

    pub(crate) fn started(&self) -> PathBuf {
        self.0.join("started")
    }

    /// The folder of a session's plan. The id comes from the runtime, so it is checked.
    pub(crate) fn plan(&self, session_id: &str) -> io::Result<PathBuf> {
        if !is_id(session_id) {
            return Err(io::Error::other("the runtime gave a session an id that names no file"));
        }
        Ok(self.0.join("sessions").join(session_id))
    }

    /// The files in which `run` keeps the words of servers with no session, whose id begins so.
    pub(crate) fn printed_by_opencode(&self, id: &str) -> io::Result<Vec<PathBuf>> {
        let mut files = disk::entries(&self.plan(DEFAULT_PLAN)?)?;
        files.retain(|file| disk::name_of(file).starts_with(&format!("{PRINTED}{id}")));
        Ok(files)
    }

    /// OpenCode's plugin, which needs no shell.
    pub(crate) fn plugin(&self) -> PathBuf {
        self.0.join("opencode.js")
    }

    /// Writes the scripts, while no runtime runs. `false` if they cannot run here.
    pub(crate) fn install(&self) -> io::Result<bool> {
        disk::put(&self.plugin(), include_str!("scripts/opencode.js"))?;
        disk::remove(&self.started())?;
        disk::create_dir(&self.started())?;
        if !cfg!(unix) {
            return Ok(false);
        }
        disk::remove(&self.creating())?;
        self.printed_by_opencode("")?.iter().try_for_each(|file| disk::remove(file))?;
        for (name, text) in SCRIPTS {
            disk::put(&self.script(name), text)?;
            disk::make_private(&self.script(name))?;
        }
        let mut trial = process::command(&self.script("run"));
        let outcome = process::run(trial.args(["", "/bin/sh", "-c", ":"]));
        if let Err(error) = &outcome {
            tracing::warn!(%error, "no script can run in the home, so providers have no launcher");
        }
        Ok(outcome.is_ok())
    }
}

/// The same in all threads, since they share an OpenCode only if their servers are the same.
pub(crate) fn server_id(name: &str, server: &StdioServer) -> String {
    let all = format!("{:?}", (name, &server.command, &server.args, &server.env));
    hex::encode(Sha256::digest(all)).chars().take(16).collect()
}

pub(crate) fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_codex_that_will_not_end_is_killed_only_if_it_is_this_sessions() {
        let plan = tempfile::tempdir().unwrap();
        let shell = |script: &str, [session, home]: [&str; 2]| {
            let mut shell = process::command("/bin/sh".as_ref());
            shell.args(["-c", script]).env("ADE_CHAT_SESSION_ID", session).env(FOLDER, home);
            shell
        };
        let ours = ["session", "/a home"];
        for whose in [["other", "/a home"], ["session", "/a home copy"], ours] {
            let mut last = shell("read -r _", whose);
            let mut last = last.stdin(std::process::Stdio::piped()).spawn().unwrap();
            disk::put(&plan.path().join("ran"), &format!("{}\n", last.id())).unwrap();
            let mut next = shell(include_str!("scripts/succeed.sh"), ours);
            process::run(next.env("plan", plan.path())).unwrap();
            // This closes its input, at which it ends by itself.
            assert_eq!(last.wait().unwrap().signal(), (whose == ours).then_some(9), "{whose:?}");
        }
    }
}
