//! Checks options before anything is sent. The runtime would drop or repair bad ones in silence.

use std::path::PathBuf;

use ade_paths::{Home, SandboxRoot, WorkDir, attachment_roots};
use ade_protocol::config::{
    Budget, Headers, Instructions, McpServer, McpServers, PermissionPolicy, Permissions, Provider,
    ToolFilter,
};
use ade_protocol::session::SessionSummary;
use ade_store::{Payer, Record};

use super::limits::{MAX_KEY_BYTES, MAX_SERVER_BYTES, check_name, check_size, check_title};
use super::{MAX_MESSAGE_BYTES, Options, TOOL_SERVER};
use crate::util::{not_blank, not_empty};
use crate::{Error, Result};

/// The runtime cuts a policy's lists off here when the TypeScript client gives it one.
const MAX_RULES: usize = 256;
const MAX_TOOL_NAME: usize = 128;
const MAX_FURTHER_DIRS: usize = 32;
const MAX_FALLBACKS: usize = 8;

pub(crate) fn check_key(key: &str) -> Result<&str> {
    let key = not_blank("the thread's key", key)?;
    check_size("the thread's key", key.len(), MAX_KEY_BYTES).map(|()| key)
}

pub(crate) fn check_instructions(instructions: &Instructions) -> Result<()> {
    not_blank("`instructions`", &instructions.text)?;
    check_size("`instructions`", instructions.text.len(), MAX_MESSAGE_BYTES)?;
    match instructions.mode.is_known() {
        true => Ok(()),
        false => Err(Error::invalid("the mode of `instructions` must be `append` or `replace`")),
    }
}

pub(crate) fn check_budget(budget: &Budget) -> Result<()> {
    match budget.is_valid() {
        true => Ok(()),
        false => {
            Err(Error::invalid("a budget needs a limit, and each must be finite and at least 0"))
        }
    }
}

/// Refuses an effort that the runtime has dropped, as the `session` that was given it shows.
pub(super) fn check_effort(record: &Record, asked: &str, session: &SessionSummary) -> Result<()> {
    let kept = session.reasoning_effort.as_deref().unwrap_or_default();
    if kept.eq_ignore_ascii_case(asked.trim()) || record.accepts_less == Some(true) {
        return Ok(());
    }
    Err(no_such_effort(&session.model, asked))
}

pub(super) fn no_such_effort(model: &str, asked: &str) -> Error {
    Error::invalid(format!(
        "{model} has no reasoning effort {asked:?}; use one of the model's `reasoning_efforts`, or none"
    ))
}

/// The runtime checks the rest of a server, and names what it refuses.
pub(crate) fn check_servers(servers: &McpServers) -> Result<()> {
    for server in servers {
        let bytes = serde_json::to_vec(&server).map_or(0, |json| json.len());
        check_size("an MCP server", bytes, MAX_SERVER_BYTES)?;
        check_filter(server.0, server.1.tools())?;
    }
    servers.iter().try_for_each(|(name, server)| match server {
        _ if name == TOOL_SERVER || name.starts_with("ade-sdk-") || name == "daex-cto" => {
            Err(Error::invalid(format!(
                "the MCP server name {name:?} is kept for the client or the runtime; choose another"
            )))
        }
        McpServer::Http(remote) | McpServer::Sse(remote) => check_headers(name, &remote.headers),
        _ => Ok(()),
    })
}

/// A name with space around it would be stored as it is, and match no tool.
fn check_filter(server: &str, filter: &ToolFilter) -> Result<()> {
    let is_name = |name: &String| {
        (1..=MAX_TOOL_NAME).contains(&name.encode_utf16().count())
            && name.trim() == name
            && !name.contains(char::is_control)
    };
    let is_list = |list: &&Vec<String>| list.len() <= MAX_RULES && list.iter().all(is_name);
    match [&filter.allowed, &filter.denied].iter().all(is_list) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the MCP server {server:?} may allow and deny {MAX_RULES} tools each, by plain names of \
             1 to {MAX_TOOL_NAME} characters; correct its lists"
        ))),
    }
}

/// A provider would drop the server over such a header, or send the rest as another header.
pub(crate) fn check_headers(server: &str, headers: &Headers) -> Result<()> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    for (name, value) in headers {
        // A bad name may be a whole header line, so neither part is quoted.
        let fault = if name.is_empty() || !name.chars().all(is_token) {
            "a header's name is not a plain word".to_owned()
        } else if value.contains(|c: char| c.is_control() && c != '\t') {
            format!("the value of {name} has a line break or another control character")
        } else {
            continue;
        };
        return Err(Error::invalid(format!("for the MCP server {server:?}, {fault}; correct it")));
    }
    Ok(())
}

pub(super) fn check_further_dirs(
    readable: &Option<Vec<PathBuf>>,
    writable: &Option<Vec<PathBuf>>,
) -> Result<()> {
    match readable.iter().chain(writable).flatten().count() {
        count if count > MAX_FURTHER_DIRS => Err(Error::invalid(format!(
            "the thread has {count} further folders and the limit is {MAX_FURTHER_DIRS}; name a \
             common parent"
        ))),
        _ => Ok(()),
    }
}

impl Options {
    /// The options in canonical form. This reads the file system.
    pub(crate) fn validated(mut self, home: &Home) -> Result<Self> {
        if self.fallback_models.as_ref().is_some_and(|all| all.len() > MAX_FALLBACKS) {
            return Err(Error::invalid(format!(
                "a thread can have {MAX_FALLBACKS} fallback models at most"
            )));
        }
        for (provider, model) in
            self.model.iter_mut().chain(self.fallback_models.iter_mut().flatten())
        {
            *model = not_blank("the model", model)?.to_owned();
            check_name("the model", Some(model))?;
            check_name("the provider", Some(&provider.to_string()))?;
            if model.starts_with("opencode/") {
                *provider = Provider::OpenCode;
            }
        }
        let Payer { account, credential, preset, .. } = &mut self.payer;
        for id in [account, credential, preset].into_iter().flatten() {
            *id = not_blank("the id of an account, credential or preset", id)?.to_owned();
            check_name("the id of an account, credential or preset", Some(id))?;
        }
        self.title = not_empty(self.title.map(|title| title.trim().to_owned()));
        self.reasoning_effort = not_empty(self.reasoning_effort);
        check_title(self.title.as_ref())?;
        check_name("the reasoning effort", self.reasoning_effort.as_ref())?;
        self.instructions.as_ref().map(check_instructions).transpose()?;
        self.budget.as_ref().map(check_budget).transpose()?;
        self.refresh_mcp_servers.iter().chain([&self.mcp_servers]).try_for_each(check_servers)?;
        if let Some(unknown) = self.setting_sources.as_ref().filter(|sources| !sources.is_known()) {
            return Err(Error::invalid(format!(
                "{:?} is no setting source; use `none`, `project`, `user` or `all`",
                unknown.as_str()
            )));
        }
        check_further_dirs(&self.readable_dirs, &self.writable_dirs)?;
        let further = self.readable_dirs.iter_mut().chain(&mut self.writable_dirs).flatten();
        for dir in self.cwd.iter_mut().chain(further) {
            *dir = WorkDir::new(&*dir, home)?.as_path().to_owned();
            if dir.to_string_lossy().contains(char::is_control) {
                let message = format!("{dir:?} has a control character; choose another folder");
                return Err(Error::invalid(message));
            }
        }
        for dirs in self.readable_dirs.iter_mut().chain(&mut self.writable_dirs) {
            dirs.sort();
            dirs.dedup();
        }
        for roots in self.attachment_roots.iter_mut().chain(&mut self.refresh_attachment_roots) {
            let canonical = attachment_roots(&*roots, home)?;
            *roots = canonical.iter().map(|root| root.as_path().to_owned()).collect();
        }
        if let Some(Permissions::Policy(policy)) = &mut self.permissions {
            tidy_policy(policy)?;
        }
        #[cfg(feature = "tools")]
        ade_tools::check_tools(&self.tools)
            .map_err(|error| Error::wrap(ade_protocol::ErrorCode::InvalidOption, error))?;
        Ok(self)
    }
}

fn tidy_policy(policy: &mut PermissionPolicy) -> Result<()> {
    let lists =
        [&mut policy.allowed_tools, &mut policy.denied_tools, &mut policy.auto_approve_mcp_servers];
    for list in lists {
        check_length(list)?;
        for rule in list {
            *rule = not_blank("a policy's rule", rule)?.to_owned();
            check_name("a policy's rule", Some(rule))?;
            if rule.contains('(') || rule.trim_end_matches('*').contains('*') {
                return Err(Error::invalid(format!(
                    "the rule {rule:?} would match nothing; give a tool's name or a prefix that \
                     ends in `*`, and look at arguments in `before_tool`"
                )));
            }
        }
    }
    if let Some(root) = &mut policy.sandbox_root {
        *root = PathBuf::from(SandboxRoot::new(&*root)?.as_path());
    }
    match policy.approval_timeout_ms {
        Some(0) => Err(Error::invalid("a policy's approval timeout must be at least 1 ms")),
        _ => Ok(()),
    }
}

fn check_length(rules: &[String]) -> Result<()> {
    match rules.len() {
        0..=MAX_RULES => Ok(()),
        length => Err(Error::invalid(format!(
            "a policy's list has {length} rules and the limit is {MAX_RULES}; use `*` to merge some"
        ))),
    }
}
