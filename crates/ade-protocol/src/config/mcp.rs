//! MCP servers that a host gives to a thread.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// MCP servers by name.
pub type McpServers = BTreeMap<String, McpServer>;

/// HTTP header values by name.
pub type Headers = BTreeMap<String, String>;

/// An MCP server. `Debug` shows no header value, query, argument or variable's value.
///
/// ```
/// # use ade_protocol::config::McpServer;
/// let crm = McpServer::http("http://127.0.0.1:7010/mcp").header("Authorization", "Bearer t");
/// let files = McpServer::stdio("fs-mcp").arg("--read-only");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum McpServer {
    /// One reached over streamable HTTP.
    Http(RemoteServer),
    /// One reached over server-sent events. Codex cannot use these.
    Sse(RemoteServer),
    /// One that the provider starts.
    Stdio(StdioServer),
}

impl McpServer {
    /// A server reached over streamable HTTP.
    pub fn http(url: impl Into<String>) -> RemoteServer {
        let (headers, tools) = Default::default();
        RemoteServer { url: url.into(), headers, tools, sse: false }
    }

    /// A server reached over server-sent events.
    pub fn sse(url: impl Into<String>) -> RemoteServer {
        RemoteServer { sse: true, ..Self::http(url) }
    }

    /// A server that the provider starts.
    pub fn stdio(command: impl Into<String>) -> StdioServer {
        let (args, env, tools) = Default::default();
        StdioServer { command: command.into(), args, env, tools }
    }

    /// Which of its tools the agent gets.
    #[doc(hidden)]
    pub fn tools(&self) -> &ToolFilter {
        match self {
            Self::Http(remote) | Self::Sse(remote) => &remote.tools,
            Self::Stdio(stdio) => &stdio.tools,
        }
    }

    /// The same, to be changed.
    #[doc(hidden)]
    pub fn tools_mut(&mut self) -> &mut ToolFilter {
        match self {
            Self::Http(remote) | Self::Sse(remote) => &mut remote.tools,
            Self::Stdio(stdio) => &mut stdio.tools,
        }
    }
}

/// Which of a server's tools the agent gets, by the server's own names for them. The others are
/// hidden from the model. Each list has 256 names at most.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolFilter {
    /// If there are any, it gets no others.
    #[serde(rename = "allowedTools", skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<String>,
    /// It gets none of these, even if they are allowed.
    #[serde(rename = "disallowedTools", skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,
}

macro_rules! filter_setters {
    () => {
        /// Gives the agent this tool, and none that is not so named. Only Codex can keep this, and
        /// not on runtime 1.2.77.
        #[must_use]
        pub fn allow_tool(mut self, name: impl Into<String>) -> Self {
            self.tools.allowed.push(name.into());
            self
        }

        /// Hides this tool from the agent. Codex and Claude can keep this, but not on runtime 1.2.77.
        #[must_use]
        pub fn deny_tool(mut self, name: impl Into<String>) -> Self {
            self.tools.denied.push(name.into());
            self
        }
    };
}

/// An MCP server at a URL.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct RemoteServer {
    /// Its address. This is stored with the thread, query and all.
    pub url: String,
    /// What to send with each request. Only the names are stored.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: Headers,
    /// Which of its tools the agent gets.
    #[serde(flatten)]
    pub tools: ToolFilter,
    #[serde(skip)]
    sse: bool,
}

impl RemoteServer {
    filter_setters!();

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }
}

impl From<RemoteServer> for McpServer {
    fn from(server: RemoteServer) -> Self {
        if server.sse { Self::Sse(server) } else { Self::Http(server) }
    }
}

impl fmt::Debug for RemoteServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let without_query = self.url.split(['?', '#']).next().unwrap_or_default();
        let without_login = without_query.rsplit('@').next().unwrap_or_default();
        f.debug_struct("RemoteServer")
            .field("url", &without_login)
            .field("headers", &self.headers.keys())
            .field("tools", &self.tools)
            .finish()
    }
}

/// An MCP server that the provider starts. All of this is stored with the thread.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StdioServer {
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Its variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Which of its tools the agent gets.
    #[serde(flatten)]
    pub tools: ToolFilter,
}

impl StdioServer {
    filter_setters!();

    /// Adds an argument.
    #[must_use]
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Sets a variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }
}

impl From<StdioServer> for McpServer {
    fn from(server: StdioServer) -> Self {
        Self::Stdio(server)
    }
}

impl fmt::Debug for StdioServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdioServer")
            .field("command", &self.command)
            .field("env", &self.env.keys())
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
