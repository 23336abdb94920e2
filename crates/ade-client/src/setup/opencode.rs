//! Calls to OpenCode's server, for what the runtime neither does nor tells.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ade_protocol::json::repair_surrogates;
use ade_runtime::Running;
use serde::de::DeserializeOwned;
use serde_json::Value;

const HTTP_LIMIT: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: u64 = 64 << 20;
/// A turn has a message for each step.
const NEWEST_MESSAGES: usize = 500;
const MOST_SESSIONS: usize = 10_000;

/// A command's folder and text.
pub(super) type Command = (PathBuf, String);

pub(super) struct Server {
    port: u16,
}

impl Server {
    pub(super) fn of(process: &Running) -> Option<Self> {
        let arguments = process.arguments().iter().skip_while(|argument| *argument != "serve");
        let mut ports = arguments.filter_map(|argument| argument.to_str()?.strip_prefix("--port="));
        Some(Self { port: ports.next()?.parse().ok()? })
    }

    pub(super) fn abort(&self, session: &str) -> io::Result<()> {
        self.call("POST", &format!("/session/{}/abort", encoded(session.as_bytes()))).map(drop)
    }

    pub(super) fn has(&self, session: &str) -> bool {
        self.call("GET", &format!("/session/{}", encoded(session.as_bytes()))).is_ok()
    }

    /// The MCP servers that a session lacks, with OpenCode's words for why.
    pub(super) fn failed_mcp_servers(&self, session: &str) -> io::Result<BTreeMap<String, String>> {
        let session: Value = self.read(&format!("/session/{}", encoded(session.as_bytes())))?;
        let directory = encoded(session["directory"].as_str().unwrap_or_default().as_bytes());
        let servers: BTreeMap<String, Value> = self.read(&format!("/mcp?directory={directory}"))?;
        let failure = |(name, server): (String, Value)| match server["status"].as_str()? {
            "connected" | "disabled" => None,
            "needs_auth" => Some((name, "it requires authentication".to_owned())),
            status => Some((name, server["error"].as_str().unwrap_or(status).to_owned())),
        };
        Ok(servers.into_iter().filter_map(failure).collect())
    }

    /// The commands of each session in `folder` that had not ended before `since`. With each comes
    /// whether its session has the call `part`.
    pub(super) fn commands(
        &self,
        folder: &Path,
        since: SystemTime,
        part: &str,
    ) -> io::Result<Vec<(bool, Command)>> {
        let mut commands = Vec::new();
        // A server that is asked about a folder loads its files, so it names the folders itself.
        for session in self.list(&format!("/experimental/session?limit={MOST_SESSIONS}"))? {
            let directory = session["directory"].as_str().unwrap_or_default();
            if real(directory.into()) != real(folder.into()) {
                continue;
            }
            let place = format!("directory={}", encoded(directory.as_bytes()));
            let id = encoded(session["id"].as_str().unwrap_or_default().as_bytes());
            let messages =
                self.list(&format!("/session/{id}/message?{place}&limit={NEWEST_MESSAGES}"))?;
            let parts = messages.iter().filter_map(|it| it["parts"].as_array()).flatten();
            let has_part = parts.clone().any(|it| it["id"] == part);
            commands.extend(parts.filter_map(|it| Some((has_part, command(it, folder, since)?))));
        }
        Ok(commands)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Value>> {
        self.read(path)
    }

    fn read<T: DeserializeOwned>(&self, path: &str) -> io::Result<T> {
        Ok(serde_json::from_str(&repair_surrogates(&self.call("GET", path)?))?)
    }

    fn call(&self, method: &str, path: &str) -> io::Result<String> {
        let address = (Ipv4Addr::LOCALHOST, self.port).into();
        let mut server = TcpStream::connect_timeout(&address, HTTP_LIMIT)?;
        server.set_read_timeout(Some(HTTP_LIMIT))?;
        // In this version of HTTP, an answer does not come in chunks.
        let head = format!("{method} {path} HTTP/1.0\r\nHost: {address}\r\nContent-Length: 0\r\n");
        server.write_all(format!("{head}Connection: close\r\n\r\n").as_bytes())?;
        let mut answer = BufReader::new(server.take(LONGEST_ANSWER));
        let head =
            answer.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let status = head.first().map_or("", String::as_str);
        if status.split(' ').nth(1) != Some("200") {
            return Err(io::Error::other(format!("it answered {status:?}")));
        }
        // It may leave the connection open all the same.
        let mut fields = head.iter().filter_map(|line| line.split_once(':'));
        let length = fields.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|(_, value)| value.trim().parse().ok());
        io::read_to_string(answer.take(length.unwrap_or(LONGEST_ANSWER)))
    }
}

/// A command as it is compared. Our plugin puts a line before some.
pub(super) fn named(folder: PathBuf, text: &str) -> Command {
    (real(folder), text.trim_start().trim_start_matches("true\n").trim().to_owned())
}

/// With links followed, if it is still there.
fn real(folder: PathBuf) -> PathBuf {
    folder.canonicalize().unwrap_or(folder)
}

fn command(part: &Value, folder: &Path, since: SystemTime) -> Option<Command> {
    let (input, ended) = (&part["state"]["input"], part["state"]["time"]["end"].as_u64());
    let ended = ended.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(it)));
    let text = input["command"].as_str().filter(|_| ended.is_none_or(|it| it >= since))?;
    let folder = folder.join(input["workdir"].as_str().unwrap_or_default());
    Some(named(folder, text))
}

fn encoded(bytes: &[u8]) -> String {
    let encode = |&byte: &u8| match byte.is_ascii_alphanumeric() || byte == b'_' {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    bytes.iter().map(encode).collect()
}
