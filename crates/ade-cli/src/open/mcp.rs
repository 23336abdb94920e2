//! `--mcp-config`: the JSON file of MCP servers that other agents' tools read too.

use std::collections::BTreeMap;
use std::path::Path;

use ade_sdk::{McpServer, McpServers};
use serde::Deserialize;

use crate::failure::{Failure, Outcome};
use crate::input;

const MAX_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    mcp_servers: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    r#type: String,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

pub(super) fn read(path: &Path) -> Outcome<McpServers> {
    let refuse = |why: String| Failure::invalid(format!("{}: {why}", input::name(path)));
    let text = input::read(path, MAX_BYTES)?.ok_or_else(|| refuse("it is over 1 MiB".into()))?;
    // The decoder's own message would quote the value, which may be a token.
    let file: File = serde_json::from_str(&text).map_err(|fault| {
        refuse(format!(
            r#"line {}, column {} does not fit {{"mcpServers": {{"NAME": {{"url": "…"}}}}}}"#,
            fault.line(),
            fault.column()
        ))
    })?;
    let server = |(name, entry): (String, Entry)| {
        let server = match (entry.r#type.as_str(), entry.url, entry.command) {
            (kind @ ("" | "http" | "streamable-http" | "sse"), Some(url), None) => {
                let mut server =
                    if kind == "sse" { McpServer::sse(url) } else { McpServer::http(url) };
                server.headers = entry.headers;
                server.into()
            }
            ("" | "stdio", None, Some(command)) => {
                let mut server = McpServer::stdio(command);
                (server.args, server.env) = (entry.args, entry.env);
                server.into()
            }
            _ => {
                return Err(refuse(format!(
                    "the server {name:?} needs either a `url` and the type http or sse, or a \
                     `command` and the type stdio"
                )));
            }
        };
        Ok((name, server))
    };
    file.mcp_servers.into_iter().map(server).collect()
}
