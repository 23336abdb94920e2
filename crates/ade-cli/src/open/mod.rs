//! The options with which `send` and `chat` open a thread.

mod mcp;
pub(crate) mod model;
mod unproven;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use ade_sdk::{
    Ade, Budget, ErrorKind, Fallback, Instructions, McpServer, OpenOptions, Origin,
    PermissionPolicy, Permissions, Provider, Thread,
};
use clap::ValueEnum;

use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
#[command(next_help_heading = "Options of a new thread (it keeps them)")]
pub(crate) struct OpenArgs {
    /// claude, codex, opencode or another that `ade-chat doctor` lists [default: one that is installed]
    #[arg(long, value_name = "P", value_parser = provider)]
    pub(crate) provider: Option<Provider>,
    /// An id from `ade-chat models`, or the provider's own name [default: the provider's]
    #[arg(long, short, value_name = "M")]
    pub(crate) model: Option<String>,
    /// A model that takes over when the thread's is out; may be repeated. A thread that exists takes
    /// these too
    #[arg(long = "fallback", value_name = "M")]
    fallbacks: Vec<String>,
    /// The account that pays, by its id in `ade-chat accounts`. A thread that exists moves to it
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// A title, in place of the first words of the first message
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// One of the efforts that `ade-chat models` lists for the model
    #[arg(long, value_name = "EFFORT")]
    reasoning_effort: Option<String>,
    /// System instructions, which follow the runtime's own
    #[arg(long, value_name = "TEXT")]
    instructions: Option<String>,
    /// Let --instructions stand alone
    #[arg(long, requires = "instructions")]
    replace_instructions: bool,
    /// The folder that the agent works in [default: one of its own, in the home]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    pub(crate) cwd: Option<PathBuf>,
    /// A further folder that the agent may read; may be repeated, and replaces an existing thread's
    #[arg(long = "read-dir", value_name = "DIR", value_parser = absolute)]
    readable_dirs: Vec<PathBuf>,
    /// A further folder that it may treat as its own; likewise
    #[arg(long = "write-dir", value_name = "DIR", value_parser = absolute)]
    writable_dirs: Vec<PathBuf>,
    /// Run even a provider that cannot be confined, such as cursor
    #[arg(long)]
    accept_less: bool,
    /// A folder that attachments may lie in; may be repeated
    #[arg(long = "attachment-root", value_name = "DIR", value_parser = absolute)]
    pub(crate) attachment_roots: Vec<PathBuf>,
    /// Which of the provider's own settings files are read [default: none]
    #[arg(long, value_name = "WHICH", value_parser = ["none", "project", "user", "all"])]
    setting_sources: Option<String>,
    #[command(flatten)]
    limits: Limits,
    /// What the agent may do. A thread that exists takes this too, as far as it is stricter
    #[arg(long, value_name = "MODE")]
    permissions: Option<Mode>,
    /// Run a tool without asking, such as Read or mcp:crm:*; may be repeated
    #[arg(long, value_name = "RULE")]
    allow_tool: Vec<String>,
    /// Never run a tool; may be repeated
    #[arg(long, value_name = "RULE")]
    deny_tool: Vec<String>,
    /// Run an MCP server's tools without asking; may be repeated
    #[arg(long, value_name = "SERVER")]
    allow_mcp: Vec<String>,
    /// Run reads and edits that stay inside this folder without asking
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    sandbox_root: Option<PathBuf>,
    /// Add an MCP server that speaks HTTP; may be repeated
    #[arg(long, value_name = "NAME=URL", value_parser = name_and_value)]
    mcp: Vec<(String, String)>,
    /// Add the servers of a JSON file with "mcpServers" or "servers". Headers are not kept: give it
    /// on every run
    #[arg(long, value_name = "FILE")]
    mcp_config: Option<PathBuf>,
    /// That file. It can be standard input, and so is read once.
    #[arg(skip)]
    listed: OnceLock<mcp::Config>,
    /// Load your own MCP servers too, from the provider's settings
    #[arg(long)]
    load_user_mcp_servers: bool,
    /// Reject an approval or a question that is still open after this long, such as 90s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(help_heading = None::<&str>)]
    request_timeout: Option<Duration>,
    /// Stop a turn that has run for this long, such as 90s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(help_heading = None::<&str>)]
    timeout: Option<Duration>,
    /// Stop a turn that tries more tool calls than this
    #[arg(long, value_name = "N", help_heading = None::<&str>)]
    max_tool_calls: Option<u32>,
}

#[derive(clap::Args)]
pub(crate) struct Limits {
    /// Refuse further turns once the thread has used this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The same for dollars; needs --price on every provider but Claude
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
}

/// `ask` and `deny` are for the calls that no rule covers.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    Default,
    ToolsOnly,
    ReadOnly,
    Ask,
    Deny,
    AlwaysAllow,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    // An unexpanded `~` is the library's to refuse, not a folder to make here.
    if path.starts_with('~') { Ok(path.into()) } else { std::path::absolute(path) }
}

pub(crate) fn provider(name: &str) -> Result<Provider, &'static str> {
    let name = name.trim().to_lowercase();
    if name.is_empty() { Err("it is empty") } else { Ok(name.as_str().into()) }
}

pub(crate) fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("it needs a name, `=` and a value")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|amount| Budget::cost_usd(*amount).is_valid());
    amount.ok_or("give an amount such as 2.50")
}

impl Limits {
    /// `budget` with the limits that were given in place of its own.
    pub(crate) fn over(&self, budget: Option<Budget>) -> Option<Budget> {
        let mut budget = budget.unwrap_or_default();
        budget.max_tokens = self.max_tokens.map(|max| max as f64).or(budget.max_tokens);
        budget.max_cost_usd = self.max_cost.or(budget.max_cost_usd);
        budget.is_valid().then_some(budget)
    }
}

impl OpenArgs {
    /// All but the model, which takes a runtime to choose.
    pub(crate) fn options(&self) -> Outcome<OpenOptions> {
        fn given<T>(
            options: &mut OpenOptions,
            value: Option<T>,
            set: impl FnOnce(OpenOptions, T) -> OpenOptions,
        ) {
            if let Some(value) = value {
                *options = set(std::mem::take(options), value);
            }
        }
        let instructions = self.instructions.as_ref().map(match self.replace_instructions {
            true => Instructions::replace,
            false => Instructions::append,
        });
        let any = |dirs: &[PathBuf]| Some(dirs.to_vec()).filter(|dirs| !dirs.is_empty());
        let sources = self.setting_sources.as_deref().map(Into::into);
        let mut all = OpenOptions::new();
        given(&mut all, self.title.as_ref(), OpenOptions::title);
        given(&mut all, self.reasoning_effort.as_ref(), OpenOptions::reasoning_effort);
        given(&mut all, instructions, OpenOptions::instructions);
        given(&mut all, self.cwd.as_ref(), OpenOptions::cwd);
        given(&mut all, any(&self.readable_dirs), OpenOptions::readable_dirs);
        given(&mut all, any(&self.writable_dirs), OpenOptions::writable_dirs);
        given(&mut all, self.accept_less.then_some(true), OpenOptions::accept_less);
        given(&mut all, any(&self.attachment_roots), OpenOptions::attachment_roots);
        given(&mut all, sources, OpenOptions::setting_sources);
        given(&mut all, self.limits.over(None), OpenOptions::budget);
        given(&mut all, self.permissions()?, OpenOptions::permissions);
        given(&mut all, self.request_timeout, OpenOptions::request_timeout);
        given(&mut all, self.timeout, OpenOptions::turn_timeout);
        given(&mut all, self.max_tool_calls, OpenOptions::max_tool_calls);
        let load = self.load_user_mcp_servers.then_some(true);
        given(&mut all, load, OpenOptions::load_user_mcp_servers);

        let listed = self.listed()?.servers.clone();
        let named = self.mcp.iter().map(|(name, url)| (name.clone(), McpServer::http(url).into()));
        Ok(listed.into_iter().chain(named).fold(all, |all, (name, one)| all.mcp_server(name, one)))
    }

    fn listed(&self) -> Outcome<&mcp::Config> {
        let unread = self.mcp_config.as_deref().filter(|_| self.listed.get().is_none());
        let read = unread.map(|path| mcp::Config::read(path, self.cwd.as_deref())).transpose()?;
        Ok(self.listed.get_or_init(|| read.unwrap_or_default()))
    }

    pub(crate) fn permissions(&self) -> Outcome<Option<Permissions>> {
        let listed = self.listed()?;
        let rules = |given: &[String]| given.iter().map(|it| listed.rule(it)).collect::<Vec<_>>();
        let mut policy = PermissionPolicy::new(Fallback::Ask);
        policy.allowed_tools = rules(&self.allow_tool);
        policy.denied_tools = [rules(&self.deny_tool), listed.denied_tools.clone()].concat();
        policy.auto_approve_mcp_servers =
            self.allow_mcp.iter().map(|it| listed.server_name(it)).collect();
        policy.sandbox_root.clone_from(&self.sandbox_root);
        let has_rules = policy != PermissionPolicy::new(Fallback::Ask);
        Ok(Some(match (self.permissions, has_rules) {
            (None, false) => return Ok(None),
            (None | Some(Mode::Ask), _) => policy.into(),
            (Some(Mode::Deny), _) => {
                policy.fallback = Fallback::Deny;
                policy.into()
            }
            (Some(Mode::Default), false) => Permissions::Default,
            (Some(Mode::ToolsOnly), false) => Permissions::ToolsOnly,
            (Some(Mode::ReadOnly), false) => Permissions::ReadOnly,
            (Some(Mode::AlwaysAllow), false) => Permissions::AlwaysAllow,
            (Some(_), true) => {
                let message = "rules for tools, and a server's `disabledTools`, need \
                               `--permissions ask` or `--permissions deny`";
                return Err(Failure::Usage(message.into()));
            }
        }))
    }

    /// A thread keeps its servers, so one that the file has turned off since would still run.
    async fn refuse_disabled(&self, thread: &Thread) -> Outcome {
        let mcp::Config { disabled, servers, .. } = self.listed()?;
        for name in disabled.iter().filter(|name| !servers.contains_key(*name)) {
            if thread.summary().await?.mcp_servers.contains_key(name) {
                return Err(Failure::invalid(format!(
                    "the server {name:?} is turned off, but this thread was created with it; use \
                     another key, or replace `disabled` by --deny-tool 'mcp:{name}:*'"
                )));
            }
        }
        Ok(())
    }

    /// Resumes or creates the thread. `can_ask` says that a person answers its approvals.
    pub(crate) async fn open(
        &self,
        ade: &Ade,
        key: &str,
        mut options: OpenOptions,
        can_ask: bool,
    ) -> Outcome<Thread> {
        let threads = ade.threads();
        let known = threads.get(key).await?;
        let is_new = known.is_none()
            && threads.resume(key).await.is_err_and(|error| error.kind() != ErrorKind::LostSession);
        let (provider, model) = (self.provider.clone(), self.model.clone());
        let choice = match known {
            _ if is_new => Some(model::choose(ade, provider, model).await?),
            Some(_) => None,
            None => provider.zip(model),
        };
        if let Some((provider, model)) = choice {
            // By its own rules, Claude asks no question and fetches nothing.
            if is_new && can_ask && provider == Provider::Claude && self.permissions()?.is_none() {
                options = options.permissions(PermissionPolicy::new(Fallback::Ask));
            }
            options = options.model(provider, model);
        }
        if let Some(id) = self.account.as_ref().filter(|_| is_new) {
            options = options.account(id);
        }
        let mut fallbacks = Vec::new();
        for name in &self.fallbacks {
            fallbacks.push(model::choose(ade, None, Some(name.clone())).await?);
        }
        if !fallbacks.is_empty() {
            options = options.fallback_models(fallbacks);
        }
        // Claude asks only where there is a handler. This one leaves each request to the turn's reader.
        let options = options.on_request(|_, _| async { None });
        let thread = threads.open(key, options).await?;
        match thread.origin() {
            Origin::Resumed => {
                self.refuse_disabled(&thread).await?;
                unproven::reconsider(ade, &thread, &self.provider, &self.model).await?
            }
            _ if is_new && self.provider.is_none() && self.model.is_none() => {
                unproven::note_guess(ade, &thread)
            }
            _ => {}
        }
        // A new thread too: the runtime ignores an id that it does not know.
        let is_other = |id: &&str| thread.account().as_deref() != Some(id);
        if let Some(id) = self.account.as_deref().map(str::trim).filter(is_other) {
            thread.switch_account(id).await?;
        }
        Ok(thread)
    }
}
