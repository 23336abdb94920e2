//! MCP servers as they are stored: with the names of their headers, never the values.

use std::collections::{BTreeMap, HashSet};

use ade_protocol::config::{McpServer, ToolFilter};
use serde_json::Value;

use crate::object::Object;

/// An MCP server without its header values. `Debug` shows no query, argument or variable's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredServer {
    without_headers: McpServer,
    header_names: Vec<String>,
}

impl StoredServer {
    /// The headers that the server was given, whose values the host has to supply again.
    pub fn header_names(&self) -> &[String] {
        &self.header_names
    }

    /// The server, with no headers.
    pub fn to_server(&self) -> McpServer {
        self.without_headers.clone()
    }

    pub(crate) fn read(stored: &Object) -> Option<Self> {
        let text = |name| stored.get::<String>(name).filter(|text| !text.is_empty());
        let tools = tool_filter(stored)?;
        let mut remote = match text("type")?.as_str() {
            "http" => McpServer::http(text("url")?),
            "sse" => McpServer::sse(text("url")?),
            "stdio" => {
                let mut server = McpServer::stdio(text("command")?);
                // Started without them, it would be another program than the host meant.
                if stored.json("args").is_some() {
                    server.args = stored.get::<Option<_>>("args")?.unwrap_or_default();
                }
                if stored.json("env").is_some() {
                    server.env = stored.get::<Option<_>>("env")?.unwrap_or_default();
                }
                server.tools = tools;
                return Some(Self { without_headers: server.into(), header_names: Vec::new() });
            }
            _ => return None,
        };
        remote.tools = tools;
        Some(Self { without_headers: remote.into(), header_names: header_names(stored) })
    }

    pub(crate) fn to_json(&self) -> serde_json::Result<Value> {
        let mut json = serde_json::to_value(&self.without_headers)?;
        if !self.header_names.is_empty() {
            json["headerNames"] = self.header_names.clone().into();
        }
        Ok(json)
    }
}

impl From<&McpServer> for StoredServer {
    fn from(server: &McpServer) -> Self {
        let mut without_headers = server.clone();
        let headers = match &mut without_headers {
            McpServer::Http(remote) | McpServer::Sse(remote) => std::mem::take(&mut remote.headers),
            _ => BTreeMap::new(),
        };
        Self { without_headers, header_names: distinct(headers.keys().map(String::as_str)) }
    }
}

/// The record without the header values that old TypeScript clients stored, if it has any.
pub(crate) fn scrub_headers(record: &str) -> Option<String> {
    // Spares nearly every record the parsing.
    if !record.contains(r#""headers""#) {
        return None;
    }
    let mut record = Object::parse(record).ok()?;
    let mut servers = record.object("mcpServers")?;
    let scrub = |server: &str| {
        let mut server = Object::parse(server).ok()?;
        let names = header_names(&server);
        server.remove("headers").then(|| {
            if !names.is_empty() {
                server.set("headerNames", &names.into());
            }
            server.print()
        })
    };
    servers.rewrite_each(scrub).then(|| {
        record.set_json("mcpServers", servers.print());
        record.print()
    })
}

/// `None` if it cannot be read. The server would then show tools that the host has hidden.
fn tool_filter(server: &Object) -> Option<ToolFilter> {
    let list = |name| server.json(name).map_or(Some(None), |_| server.get::<Option<Vec<_>>>(name));
    let (allowed, mut filter) = (list("allowedTools")?, ToolFilter::default());
    filter.denied = list("disallowedTools")?.unwrap_or_default();
    filter.allowed = allowed.map_or(Some(Vec::new()), |it| (!it.is_empty()).then_some(it))?;
    Some(filter)
}

fn header_names(server: &Object) -> Vec<String> {
    let listed: Vec<Value> = server.get("headerNames").unwrap_or_default();
    let with_values = server.object("headers").unwrap_or_default();
    distinct(listed.iter().filter_map(Value::as_str).chain(with_values.names()))
}

/// Header names are the same in any case. The first spelling stays.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    names
        .map(str::trim)
        .filter(|name| !name.is_empty() && seen.insert(name.to_lowercase()))
        .map(str::to_owned)
        .collect()
}
