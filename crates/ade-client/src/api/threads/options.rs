//! The options of [`Threads::open`](crate::Threads::open).

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ade_machine::Limits;
use ade_protocol::ToolUse;
use ade_protocol::config::{
    Budget, Instructions, McpServer, McpServers, Permissions, Provider, SettingSources,
};
use ade_protocol::input::{Request, Response};
use futures_util::FutureExt;
use futures_util::future::OptionFuture;

use crate::api::{Ade, Thread};
use crate::driver::{Conversation, Handler, Hook, Origin, ToolDecision};
use crate::setup::Options;

/// How a thread is created, and what serves it while it is open.
///
/// Most options count only when the key is new. They are stored with it, and a later `open` that
/// gives another value logs a warning with the option's name. The exceptions say so: the tools,
/// the handler, the hook, the limits, the budget, stricter permissions, the further folders,
/// the fallback models, `accept_less` and the two `refresh_` options.
///
/// ```
/// # use ade_client::OpenOptions;
/// # use ade_protocol::config::{Budget, Provider};
/// # use ade_protocol::input::Decision;
/// let options = OpenOptions::new()
///     .model(Provider::Codex, "openai/gpt-5.5")
///     .instructions("You answer questions about orders.")
///     .budget(Budget::tokens(80_000))
///     .on_request(|_thread, _request| async { Decision::Reject });
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OpenOptions {
    pub(super) thread: Options,
    pub(super) on_request: Option<Handler>,
    pub(super) request_timeout: Option<Duration>,
    pub(super) before_tool: Option<Hook>,
    pub(super) limits: Limits,
    pub(super) agent_name: Option<Arc<str>>,
}

impl OpenOptions {
    /// No options, which is enough for a key that exists.
    pub fn new() -> Self {
        Self::default()
    }

    /// The provider and its model, by the catalog's id or the provider's own name. A new key needs
    /// this. An id that begins with `opencode/` runs on OpenCode, whatever its group in the catalog.
    pub fn model(mut self, provider: Provider, model: impl Into<String>) -> Self {
        self.thread.model = Some((provider, model.into()));
        self
    }

    /// Models that take over, in this order, when the thread's is out: at its usage limit, not signed
    /// in, or not to be reached. After the last, the thread's first model is next. There can be 8.
    ///
    /// The thread keeps its key, conversation, tools, permissions and budget, and stays on the model
    /// that works. A fallback on which those could not be kept is `unsupported`. An existing thread
    /// takes this list in place of its own.
    pub fn fallback_models(
        mut self,
        models: impl IntoIterator<Item = (Provider, impl Into<String>)>,
    ) -> Self {
        let models = models.into_iter().map(|(provider, model)| (provider, model.into()));
        self.thread.fallback_models = Some(models.collect());
        self
    }

    /// The id of the [account](crate::Accounts) that pays, in place of the provider's default.
    /// [`Thread::switch_account`] changes it. On another provider, that one's default pays.
    pub fn account(mut self, id: impl Into<String>) -> Self {
        self.thread.payer.account = Some(id.into());
        self
    }

    /// The id of the API key that pays: one of the runtime's [credentials](crate::Credentials), or
    /// one that [`resolve_secret`](crate::AdeBuilder::resolve_secret) gives. Only the id is stored.
    pub fn credential(mut self, id: impl Into<String>) -> Self {
        self.thread.payer.credential = Some(id.into());
        self
    }

    /// The id of the [preset](crate::Presets) that says what pays.
    pub fn preset(mut self, id: impl Into<String>) -> Self {
        self.thread.payer.preset = Some(id.into());
        self
    }

    /// A title, which the runtime will then not replace with one of its own.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.thread.title = Some(title.into());
        self
    }

    /// One of the model's [`reasoning_efforts`](crate::Model::reasoning_efforts). One that the runtime
    /// drops is `invalid_option`, unless the thread [accepts less](Self::accept_less).
    pub fn reasoning_effort(mut self, effort: impl Into<String>) -> Self {
        self.thread.reasoning_effort = Some(effort.into());
        self
    }

    /// System instructions, in place of the client's default. A string follows the runtime's own.
    pub fn instructions(mut self, instructions: impl Into<Instructions>) -> Self {
        self.thread.instructions = Some(instructions.into());
        self
    }

    /// The absolute path of the directory that the agent works in. By default the thread gets one
    /// of its own, which [`Thread::cwd`] gives.
    pub fn cwd(mut self, dir: impl Into<PathBuf>) -> Self {
        self.thread.cwd = Some(dir.into());
        self
    }

    /// Further directories that the agent may read without consent, 32 at most with the writable
    /// ones. They replace those of an existing thread; during a turn, that is `turn_in_flight`.
    pub fn readable_dirs(
        mut self,
        dirs: impl IntoIterator<Item = impl AsRef<std::path::Path>>,
    ) -> Self {
        self.thread.readable_dirs = Some(paths(dirs));
        self
    }

    /// The same for directories in which it has the rights that it has in its own, such as a
    /// build's cache.
    pub fn writable_dirs(
        mut self,
        dirs: impl IntoIterator<Item = impl AsRef<std::path::Path>>,
    ) -> Self {
        self.thread.writable_dirs = Some(paths(dirs));
        self
    }

    /// Whether the thread runs even where its provider cannot be confined, as Cursor, Droid and Pi
    /// never can, or its permissions, budget or hooks cannot be kept. What can be kept still is.
    /// This is stored, and an existing thread takes it too.
    pub fn accept_less(mut self, accept: bool) -> Self {
        self.thread.accepts_less = Some(accept);
        self
    }

    /// Further directories that attachments may lie in, 32 at most. The agent gets a copy of each
    /// attached file, and not the directory.
    pub fn attachment_roots(
        mut self,
        dirs: impl IntoIterator<Item = impl AsRef<std::path::Path>>,
    ) -> Self {
        self.thread.attachment_roots = Some(paths(dirs));
        self
    }

    /// Which of the provider's configuration files are loaded. By default, none. The project's
    /// can start any program.
    pub fn setting_sources(mut self, sources: SettingSources) -> Self {
        self.thread.setting_sources = Some(sources);
        self
    }

    /// What the agent may do without asking: a preset, or a policy. An existing thread gets what
    /// both these and its stored permissions allow, and keeps that.
    pub fn permissions(mut self, permissions: impl Into<Permissions>) -> Self {
        self.thread.permissions = Some(permissions.into());
        self
    }

    /// Adds an MCP server. The values of its headers are never stored. The name `host` is kept
    /// for the thread's tools.
    pub fn mcp_server(mut self, name: impl Into<String>, server: impl Into<McpServer>) -> Self {
        self.thread.mcp_servers.insert(name.into(), server.into());
        self
    }

    /// Whether the machine user's own MCP servers are loaded too. By default they are kept out.
    pub fn load_user_mcp_servers(mut self, load: bool) -> Self {
        self.thread.load_user_mcp_servers = Some(load);
        self
    }

    /// A limit on what the thread spends in all. An existing thread takes it only if it has none;
    /// [`Thread::set_budget`] changes one. A limit on cost alone is `unsupported` for a model that
    /// needs a [price](crate::AdeBuilder::price) and has none.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.thread.budget = Some(budget);
        self
    }

    /// Replaces the thread's MCP servers, so that a new token or port takes effect. Servers that
    /// are the same as those in use cost no call. During a turn, they come with this client's next `send`.
    /// Before runtime 1.2.81, any change but that of header values is `unsupported`.
    pub fn refresh_mcp_servers(mut self, servers: McpServers) -> Self {
        self.thread.refresh_mcp_servers = Some(servers);
        self
    }

    /// Replaces the thread's attachment roots. An empty list clears them.
    pub fn refresh_attachment_roots(
        mut self,
        dirs: impl IntoIterator<Item = impl AsRef<std::path::Path>>,
    ) -> Self {
        self.thread.refresh_attachment_roots = Some(paths(dirs));
        self
    }

    /// Adds a Rust function that the agent can call as `mcp:host:<name>`, without asking unless it
    /// [requires consent](ade_tools::Tool::require_consent). It needs the `tools` feature.
    ///
    /// Tools are not stored: give them at every start. Those of one `open` replace the earlier
    /// ones. On runtime 1.2.77, a thread can have tools only if it was created with some.
    ///
    /// A tool that captures an `Ade` or a `Thread` keeps the runtime alive until
    /// [`Ade::dispose`](crate::Ade::dispose).
    #[cfg(feature = "tools")]
    pub fn tool(mut self, tool: ade_tools::Tool) -> Self {
        self.thread.watches |= tool.needs_consent();
        self.thread.tools.push(tool);
        self
    }

    /// Decides the agent's approvals and questions, in place of an earlier handler.
    ///
    /// It runs in a task of its own, also for requests that were open before. It returns a
    /// [`Decision`](ade_protocol::input::Decision) or a [`Response`], or `None` to leave the
    /// request to [`Thread::approve`] or [`Thread::respond`]. It is dropped if the request is
    /// settled first, and a panic in it rejects the request.
    ///
    /// Use the thread that it is given: one that it captured would keep the runtime alive for good.
    pub fn on_request<F>(
        self,
        decide: impl Fn(Thread, Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Option<Response>>> + Send + 'static,
    {
        let decide = move |conversation: Arc<Conversation>, request| {
            let decision = handle_of(conversation).map(|thread| decide(thread, request));
            let decision = OptionFuture::from(decision);
            decision.map(|decision| decision.and_then(Into::into)).boxed()
        };
        Self { on_request: Some(Handler(Arc::new(decide))), ..self }
    }

    /// Rejects any request that the host has left open for `limit`, whoever was to answer it. It is not
    /// stored, unlike a policy's `approval_timeout`, and it covers questions too.
    pub fn request_timeout(self, limit: Duration) -> Self {
        Self { request_timeout: Some(limit), ..self }
    }

    /// Sees each call that the permissions do not refuse, before it runs, in place of an earlier
    /// hook. It is not stored.
    ///
    /// It runs in a task of its own, and a panic in it refuses the call. The thread then has no
    /// subagents, and is `unsupported` where its provider cannot show every call.
    ///
    /// ```
    /// # use ade_client::{OpenOptions, ToolDecision};
    /// # use ade_protocol::ToolUse;
    /// let options = OpenOptions::new().before_tool(|_thread, call| async move {
    ///     match call {
    ///         ToolUse::Mcp { tool, .. } if tool == "refund" => ToolDecision::Ask,
    ///         ToolUse::Fetch { .. } => ToolDecision::Refuse("Stay offline.".into()),
    ///         _ => ToolDecision::Proceed,
    ///     }
    /// });
    /// ```
    pub fn before_tool<F>(
        mut self,
        vet: impl Fn(Thread, ToolUse) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ToolDecision> + Send + 'static,
    {
        let vet = move |conversation, call| {
            let decision = OptionFuture::from(handle_of(conversation).map(|it| vet(it, call)));
            let gone = || ToolDecision::Refuse("The host is shutting down.".to_owned());
            decision.map(move |decision| decision.unwrap_or_else(gone)).boxed()
        };
        self.thread.watches = true;
        Self { before_tool: Some(Hook(Arc::new(vet))), ..self }
    }

    /// What traces call the agent, such as `support`. This is not stored.
    pub fn agent_name(self, name: impl AsRef<str>) -> Self {
        Self { agent_name: Some(name.as_ref().into()), ..self }
    }

    /// Stops any turn that has run for this long, waits for consent included. It fails with
    /// [`TurnTimeout`](crate::ErrorKind::TurnTimeout). This is not stored.
    pub fn turn_timeout(mut self, limit: Duration) -> Self {
        self.limits.time = Some(limit);
        self
    }

    /// Stops any turn at its first tool call past this many, which does not run. Refused calls
    /// count. It fails with [`TooManyToolCalls`](crate::ErrorKind::TooManyToolCalls).
    ///
    /// This is not stored. It needs what [`before_tool`](Self::before_tool) needs.
    pub fn max_tool_calls(mut self, limit: u32) -> Self {
        (self.limits.tool_calls, self.thread.watches) = (Some(limit), true);
        self
    }
}

/// A handle for a callback, unless the host has dropped its last one.
fn handle_of(conversation: Arc<Conversation>) -> Option<Thread> {
    let ade = conversation.client.keeper().map(Ade)?;
    Some(Thread::new(ade, conversation, Origin::Resumed))
}

fn paths(dirs: impl IntoIterator<Item = impl AsRef<std::path::Path>>) -> Vec<PathBuf> {
    dirs.into_iter().map(|dir| dir.as_ref().to_owned()).collect()
}

impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions")
            .field("model", &self.thread.model)
            .field("title", &self.thread.title)
            .field("cwd", &self.thread.cwd)
            .field("permissions", &self.thread.permissions)
            .field("mcp_servers", &self.thread.mcp_servers)
            .field("budget", &self.thread.budget)
            .finish_non_exhaustive()
    }
}
