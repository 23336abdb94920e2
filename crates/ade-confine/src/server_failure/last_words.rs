//! The end of a stdio server's standard error, which the launcher `run` keeps in a file.
//!
//! That is beside the session's plan, and so is erased with it. OpenCode's servers have no session,
//! so theirs are beside the default plan, and are removed after each turn.

use std::io;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use ade_protocol::config::{McpServer, McpServers};

use crate::launchers::{PRINTED, server_id};
use crate::{Site, disk};

/// As many as the launcher keeps.
const KEPT_BYTES: usize = 8192;
const LOOKS: usize = 20;
const LOOK_SPACING: Duration = Duration::from_millis(25);

/// A file has the server's folder and a NUL. Once the server has ended, its words and a NUL follow.
fn words_in(file: &Path, cwd: &Path) -> io::Result<Option<String>> {
    let (text, head) = (disk::read(file)?, format!("{}\0", disk::real(cwd).display()));
    Ok(text.and_then(|text| text.strip_prefix(&head).map(str::to_owned)))
}

impl Site {
    pub(super) fn last_words(
        &self,
        session_id: &str,
        cwd: &Path,
        id: &str,
    ) -> io::Result<Option<String>> {
        let mut files = self.launchers.printed_by_opencode(id)?;
        files.push(self.launchers.plan(session_id)?.join(format!("{PRINTED}{id}")));
        files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        for file in files.iter().rev() {
            // The provider can learn of the server's end before the file is whole.
            for _ in 0..LOOKS {
                let Some(words) = words_in(file, cwd)? else { break };
                let Some(mut words) = words.strip_suffix('\0') else {
                    sleep(LOOK_SPACING);
                    continue;
                };
                // The cut may have gone through a secret.
                if words.len() >= KEPT_BYTES {
                    words = words.trim_start_matches(|it: char| !it.is_whitespace());
                }
                return Ok((!words.trim().is_empty()).then(|| words.to_owned()));
            }
        }
        Ok(None)
    }

    /// Removes what the servers of an OpenCode thread have printed, or will.
    pub fn forget_last_words(&self, cwd: &Path, servers: &McpServers) -> io::Result<()> {
        for (name, server) in servers {
            let McpServer::Stdio(server) = server else { continue };
            for file in self.launchers.printed_by_opencode(&server_id(name, server))? {
                if words_in(&file, cwd)?.is_some() {
                    disk::remove(&file)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use ade_paths::Home;

    use super::*;
    use crate::launchers::{DEFAULT_PLAN, SERVER};
    use crate::process;

    #[test]
    fn a_flood_is_cut_between_words_and_is_only_its_own_folders() {
        let folder = tempfile::tempdir().unwrap();
        let (cwd, home) = (folder.path(), Home::new(folder.path().join("home")).unwrap());
        let site = Site::of(&home, Some(Default::default()));
        site.launchers.install().unwrap();
        disk::create_dir(&site.launchers.plan(DEFAULT_PLAN).unwrap()).unwrap();
        let server = McpServer::stdio("/bin/sh");
        let id = server_id("a", &server);
        let mut run = process::command(&site.launchers.script("run"));
        run.args(["", "/bin/sh", "-c", "printf '%099999d the end' 7 >&2"]);
        process::run(run.env(SERVER, &id).env_remove("ADE_CHAT_SESSION_ID").current_dir(cwd))
            .unwrap();

        let words = |cwd| site.last_words("session", cwd, &id).unwrap();
        assert_eq!((words(cwd).as_deref(), words(home.as_path())), (Some(" the end"), None));
        site.forget_last_words(cwd, &[("a".into(), server.into())].into()).unwrap();
        assert_eq!(words(cwd), None);
    }
}
