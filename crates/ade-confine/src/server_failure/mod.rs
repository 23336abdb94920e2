//! Why an MCP server has failed. The runtime says so only for Codex, and never with what the server
//! itself has printed.

mod claude_log;
mod last_words;
mod scrub;

use std::io;
use std::path::Path;

use ade_protocol::config::McpServer;

use crate::Site;
use crate::launchers::server_id;

/// What is known of a server that a provider has given up on.
#[expect(missing_debug_implementations, reason = "the verdict can hold secrets")]
pub struct FailedServer<'a> {
    /// Its name in the thread.
    pub name: &'a str,
    /// The server as the host gave it.
    pub server: &'a McpServer,
    /// Whether it may have got header values that `server` lacks.
    pub has_unknown_headers: bool,
    /// What the provider says, which can quote the server.
    pub verdict: &'a str,
}

impl Site {
    /// One short line, without the server's secrets.
    pub fn why_server_failed(
        &self,
        session_id: &str,
        cwd: &Path,
        failed: &FailedServer<'_>,
    ) -> io::Result<String> {
        if failed.has_unknown_headers {
            return Ok(scrub::gist(failed.verdict));
        }
        let printed = match failed.server {
            McpServer::Stdio(server) => {
                self.last_words(session_id, cwd, &server_id(failed.name, server))?
            }
            _ => None,
        };
        let secrets = scrub::secrets_of(failed.server, &self.variables);
        Ok(scrub::scrubbed(printed.as_deref().unwrap_or(cause_in(failed.verdict)), &secrets))
    }
}

/// Codex puts the cause after several lines of the names of its own types.
fn cause_in(verdict: &str) -> &str {
    verdict.rsplit_once(">] error: ").map_or(verdict, |(_, cause)| cause)
}
