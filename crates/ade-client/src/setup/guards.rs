//! Decides what holds a thread's provider back on this runtime, and what to tell the runtime for it.

use std::collections::BTreeMap;

use ade_confine::{Guard, Plan, Reach, Shell, unkept_by_session};
use ade_machine::quirks::Quirks;
use ade_protocol::ErrorCode;
use ade_protocol::config::{McpServer, McpServers, Provider, ToolFilter};
use ade_protocol::session::{Enforcement, PermissionCapability, SessionSummary};
use ade_store::Record;

use super::TOOL_SERVER;
use crate::Error;
use crate::connection::Link;

/// What the host wants to see of a thread's tool calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Watch {
    /// Each call before it runs.
    pub(crate) before: bool,
    /// Each call once it has ended.
    pub(crate) after: bool,
}

/// The plan of a thread on the provider of its `record`.
pub(super) fn plan_of(key: &str, record: &Record, watch: Watch) -> Plan {
    let mut servers = record.mcp_servers.values().map(|server| server.to_server());
    Plan {
        key: key.to_owned(),
        cwd: record.cwd.clone(),
        readable: record.readable_dirs.clone().unwrap_or_default(),
        writable: record.writable_dirs.clone().unwrap_or_default(),
        permissions: record.permissions.clone().unwrap_or_default(),
        // Codex and OpenCode show some calls, or their arguments, only when they ask about them.
        is_watched: watch.before || (watch.after && record.provider != Provider::Claude),
        is_audited: watch.after,
        runtime_policy: None,
        setting_sources: record.setting_sources.clone(),
        loads_user_servers: record.load_user_mcp_servers == Some(true),
        servers: record.mcp_servers.keys().cloned().collect(),
        tool_server: record.mcp_servers.contains_key(TOOL_SERVER).then(|| TOOL_SERVER.to_owned()),
        has_stdio_servers: servers.any(|server| matches!(server, McpServer::Stdio(_))),
    }
}

/// Whether the agent may have the runtime begin a turn later.
pub(crate) fn may_wake(record: &Record) -> bool {
    let permissions = record.permissions.clone().unwrap_or_default();
    Plan { permissions, ..Plan::default() }.may_wake()
}

/// A thread's servers as the runtime has to be given them.
pub(super) fn as_sent(
    link: &Link,
    provider: &Provider,
    plan: &Plan,
    mut servers: McpServers,
) -> McpServers {
    // The runtime would refuse a list that cannot be kept. Only `accept_less` gets one this far.
    let keeps = |filter: &ToolFilter| Quirks::of(provider).keeps(filter, link.features);
    for filter in servers.values_mut().map(McpServer::tools_mut) {
        if !keeps(filter) {
            filter.allowed.clear();
        }
        if !keeps(filter) {
            filter.denied.clear();
        }
    }
    link.site.servers(provider, plan, servers)
}

/// A session, or one that is about to be created, under a plan. All of this may block.
pub(super) struct Session<'a> {
    pub(super) link: &'a Link,
    pub(super) record: &'a Record,
    pub(super) plan: &'a Plan,
    /// Whether the runtime itself keeps the user's MCP servers out.
    pub(super) is_strict: bool,
}

impl Session<'_> {
    fn guard(&self) -> Guard {
        self.link.guard(&self.record.provider, self.is_strict)
    }

    pub(super) fn shell(&self) -> Shell {
        // A mock has no sandbox that could keep a policy.
        let is_pretended = self.link.features.is_scripted && self.plan.rules().is_some();
        let is_missing = self.record.provider == Provider::Codex && self.guard() != Guard::Launcher;
        Shell::of(self.plan, !is_pretended && !is_missing)
    }

    /// The permission arguments that it needs, where those of `now` will not do.
    pub(super) fn modes(&self, now: &SessionSummary) -> BTreeMap<&'static str, &'static str> {
        const MODE: &str = "permissionMode";
        let (mode, shell) = (now.permission_mode.as_deref().unwrap_or_default(), self.shell());
        // What has consent runs as it does on the other providers, and not twice.
        let sandbox =
            if self.plan.is_governed() { "danger-full-access" } else { "workspace-write" };
        let modes: &[_] = match (&self.record.provider, shell, mode) {
            (_, Shell::Free, "full-auto") => &[],
            (_, Shell::Free, _) => &[(MODE, "full-auto")],
            // The runtime names no mode for one that asks and has no sandbox.
            (Provider::Codex, Shell::Asking, "edit" | "")
                if now.codex_sandbox.as_deref() == Some(sandbox)
                    && now.codex_approval_policy.as_deref() == Some("untrusted") =>
            {
                &[]
            }
            (Provider::Codex, Shell::Asking, _) => {
                &[(MODE, "edit"), ("codexApprovalPolicy", "untrusted"), ("codexSandbox", sandbox)]
            }
            (Provider::Codex, _, "config-toml") => &[],
            // In any other mode, the runtime sends a sandbox of its own in place of the launcher's.
            (Provider::Codex, ..) => &[(MODE, "config-toml")],
            // A thread that comes from Codex brings those, which would loosen another provider.
            (_, _, "full-auto" | "config-toml") | (Provider::Claude, _, "edit") => {
                &[(MODE, "default")]
            }
            _ => &[],
        };
        modes.iter().copied().collect()
    }

    /// Whether it would go without settings that it asks for, if it has these servers.
    pub(super) fn withholds(&self, servers: &[String]) -> bool {
        self.record.provider == Provider::OpenCode
            && !self.link.features.is_scripted
            && self.link.site.withholds_from_opencode(self.plan, servers)
    }

    /// Whether even a new session would.
    pub(super) fn always_withholds(&self) -> bool {
        let signals = self.link.site.servers(&self.record.provider, self.plan, McpServers::new());
        self.withholds(&Vec::from_iter(signals.into_keys()))
    }

    /// What the runtime would drop of the thread's other options, if anything.
    fn dropped_option(&self) -> Option<String> {
        let (Self { link, record, .. }, provider) = (self, &self.record.provider);
        if record.present_payer().is_some() && !link.features.has_accounts {
            return Some("this runtime cannot have the thread's own account or key pay".into());
        }
        if self.always_withholds() {
            let what = "neither the project's settings nor the user's MCP servers";
            return Some(format!(
                "OpenCode has no launcher on this runtime, so it can load {what}"
            ));
        }
        let (name, _) = record.mcp_servers.iter().find(|(_, server)| {
            !Quirks::of(provider).keeps(server.to_server().tools(), link.features)
        })?;
        Some(format!("{provider} cannot filter the tools of {name:?} on this runtime"))
    }

    /// What cannot be kept of its confinement and its permissions, if anything.
    fn lack(&self, reach: &Reach) -> Option<String> {
        let Self { link, record, plan, is_strict } = *self;
        let (provider, shell) = (&record.provider, self.shell());
        let is_claude = *provider == Provider::Claude;
        Some(match self.guard() {
            Guard::None => format!("{provider} cannot be confined on this runtime"),
            _ if link.site.is_bypassed(provider) => {
                format!("this runtime starts {provider} without the launcher that confines it")
            }
            Guard::Asking if is_claude && record.is_confined_by_policy != Some(true) => {
                "Claude has no launcher on this runtime, and the thread was created without the \
                 policy that stands in for one"
                    .to_owned()
            }
            Guard::Asking if is_claude && !plan.allows_all() && reach.holds_other_threads() => {
                "Claude has no launcher on this runtime, and its folders hold other threads' files"
                    .to_owned()
            }
            Guard::Launcher | Guard::Asking => {
                let starts_programs = |file| {
                    format!(
                        "{file:?} could start programs, and {provider} cannot be kept from it here"
                    )
                };
                let on_site = || link.site.unkept_rules(provider, plan, shell);
                (link.site.unguarded_settings(provider, plan, reach, is_strict))
                    .map(starts_programs)
                    .or_else(|| unkept_by_session(provider, plan, shell))
                    .or_else(|| (!link.features.is_scripted).then(on_site)?)?
            }
        })
    }

    /// Why the thread may not run, if it may not, and the report on its permissions.
    pub(super) fn assess(&self, reach: &Reach) -> (Option<Error>, Option<PermissionCapability>) {
        let lack = self.lack(reach);
        let any_lack = lack.clone().or_else(|| self.dropped_option());
        let refusal = any_lack.filter(|_| self.record.accepts_less != Some(true)).map(|lack| {
            let remedy = "use another provider, runtime or key, or open it with `accept_less`";
            Error::new(ErrorCode::Unsupported, format!("{lack}; {remedy}"))
        });
        let report = self.plan.rules().map(|_| self.report(lack, refusal.is_some()));
        (refusal, report)
    }

    fn report(&self, lack: Option<String>, is_refused: bool) -> PermissionCapability {
        let provider = &self.record.provider;
        let has_servers = self.plan.servers.iter().any(|name| name != TOOL_SERVER);
        let mut report = PermissionCapability::default();
        report.mechanism = "The provider asks, and the client judges each call.".to_owned();
        let leeway = self.link.site.leeway(provider, self.plan);
        let leeway = leeway.filter(|_| !self.link.features.is_scripted).map(str::to_owned);
        (report.level, report.residual) = match (lack, provider) {
            (Some(lack), _) if is_refused || self.guard() == Guard::None => {
                (Enforcement::Unsupported, Some(lack))
            }
            (lack, _) if lack.is_some() || leeway.is_some() => {
                (Enforcement::BestEffort, lack.or(leeway))
            }
            (_, Provider::Codex) if has_servers => {
                let residual = "It reads the resources of a server that it may use, unasked.";
                (Enforcement::Enforced, Some(residual.to_owned()))
            }
            _ => (Enforcement::Enforced, None),
        };
        report
    }
}
