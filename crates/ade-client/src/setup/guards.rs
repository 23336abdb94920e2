//! Decides what holds a thread's provider back on this runtime, and what to tell the runtime for it.

use std::collections::BTreeMap;

use ade_confine::{Guard, Plan, Reach, Site};
use ade_protocol::ErrorCode;
use ade_protocol::config::{Fallback, McpServer, PermissionPolicy, Permissions, Provider};
use ade_store::Record;

use super::TOOL_SERVER;
use crate::Error;

/// Claude heeds a denial only by a tool's exact name, and the runtime in any case. So these leave
/// each tool its free use inside the thread's folder, and refuse it when it would need consent.
const READING_TOOLS: [&str; 3] = ["read", "glob", "grep"];
const OTHER_TOOLS: &str = "bash write edit notebookedit webfetch websearch askuserquestion";

pub(super) fn plan_of(key: &str, record: &Record) -> Plan {
    let mut servers = record.mcp_servers.values().map(|server| server.to_server());
    Plan {
        key: key.to_owned(),
        cwd: record.cwd.clone(),
        readable: record.readable_dirs.clone().unwrap_or_default(),
        writable: record.writable_dirs.clone().unwrap_or_default(),
        allows_all: record.permissions == Some(Permissions::AlwaysAllow),
        setting_sources: record.setting_sources.clone(),
        loads_user_servers: record.load_user_mcp_servers == Some(true),
        has_stdio_servers: servers.any(|server| matches!(server, McpServer::Stdio(_))),
    }
}

/// The permission arguments that a session needs, if its present `mode` will not do.
pub(super) fn modes_for(
    provider: &Provider,
    guard: Guard,
    mode: Option<&str>,
) -> BTreeMap<&'static str, &'static str> {
    let modes: &[_] = match (provider, guard, mode) {
        (_, _, Some("full-auto"))
        | (Provider::Codex, Guard::Launcher, Some("config-toml"))
        | (Provider::Codex, Guard::Asking, Some("edit")) => &[],
        // In any other mode, the runtime sends a sandbox of its own in place of the launcher's.
        (Provider::Codex, Guard::Launcher, _) => &[("permissionMode", "config-toml")],
        (Provider::Codex, ..) => &[
            ("permissionMode", "edit"),
            ("codexApprovalPolicy", "untrusted"),
            ("codexSandbox", "workspace-write"),
        ],
        // A thread that comes from Codex brings those, which would loosen another provider.
        (_, _, Some("config-toml")) | (Provider::Claude, _, Some("edit")) => {
            &[("permissionMode", "default")]
        }
        _ => &[],
    };
    modes.iter().copied().collect()
}

/// The policy that confines Claude where it has no launcher. A session can get one only at its
/// creation, so it gets one whatever its first provider is.
pub(super) fn confining_policy(
    record: &Record,
    given: Option<PermissionPolicy>,
    mut denied: Vec<String>,
) -> PermissionPolicy {
    let refuses_all = given.is_none() && record.provider == Provider::Claude;
    let mut policy = given.unwrap_or_else(|| PermissionPolicy::new(Fallback::Ask));
    if record.permissions != Some(Permissions::AlwaysAllow) {
        denied.extend(READING_TOOLS.map(String::from));
    }
    // With no policy Claude refuses what needs consent, and so it does with this one.
    if refuses_all && record.permissions != Some(Permissions::AlwaysAllow) {
        denied.extend(OTHER_TOOLS.split(' ').map(String::from));
        let servers = record.mcp_servers.keys().filter(|name| *name != TOOL_SERVER);
        denied.extend(servers.map(|name| format!("mcp:{name}:*")));
    }
    policy.denied_tools.extend(denied);
    policy
}

/// What is known of a session, or of one that is about to be created.
pub(super) struct Session<'a> {
    pub(super) record: &'a Record,
    pub(super) provider: &'a Provider,
    pub(super) guard: Guard,
    /// Whether the runtime itself keeps the user's MCP servers out.
    pub(super) is_strict: bool,
}

impl Session<'_> {
    /// Why the thread may not run, if it may not. This reads files.
    pub(super) fn shortfall(&self, site: &Site, plan: &Plan, reach: &Reach) -> Option<Error> {
        let Self { record, provider, guard, is_strict } = *self;
        let is_claude = *provider == Provider::Claude;
        let lack = match guard {
            _ if record.accepts_less == Some(true) => return None,
            Guard::None => format!("{provider} cannot be confined on this runtime"),
            Guard::Asking if is_claude && record.is_confined_by_policy != Some(true) => {
                "Claude has no launcher on this runtime, and the thread was created without the \
                 policy that stands in for one"
                    .to_owned()
            }
            Guard::Asking if is_claude && !plan.allows_all && reach.holds_other_threads() => {
                "Claude has no launcher on this runtime, and its folders hold other threads' files"
                    .to_owned()
            }
            Guard::Launcher | Guard::Asking => {
                let file = site.unguarded_settings(provider, plan, reach, is_strict)?;
                format!("{file:?} could start programs, and {provider} cannot be kept from it here")
            }
        };
        let message =
            format!("{lack}; use another provider or runtime, or open it with `accept_less`");
        Some(Error::new(ErrorCode::Unsupported, message))
    }
}
