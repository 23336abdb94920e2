//! How well a provider keeps a thread's configuration.

use ade_protocol::config::{Fallback, InstructionsMode, Permissions, Provider, SettingSources};
use ade_protocol::event::{CapabilitiesChanged, ToolIdentity};
use ade_protocol::session::{
    Application, Enforcement, InstructionsCapability, McpCapability, PermissionCapability,
    SessionSummary, SettingSourcesCapability,
};
use ade_store::Record;
use serde::{Deserialize, Serialize};

use super::TOOL_SERVER;
use crate::util::not_empty;

/// How well the provider keeps what a thread was configured with.
///
/// A report is `None` if the thread asked for no such thing, or if the runtime says nothing: take
/// the second case as not verified. A switch of provider can lower any of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Capabilities {
    /// For its MCP servers.
    #[serde(rename = "mcpCapability")]
    pub mcp: Option<McpCapability>,
    /// For its permission policy or restricting preset. This one is the client's own.
    #[serde(rename = "permissionCapability")]
    pub permissions: Option<PermissionCapability>,
    /// For its instructions.
    #[serde(rename = "instructionsCapability")]
    pub instructions: Option<InstructionsCapability>,
    /// For its choice of configuration files.
    #[serde(rename = "settingSourcesCapability")]
    pub setting_sources: Option<SettingSourcesCapability>,
}

impl Capabilities {
    pub(crate) fn of(summary: &SessionSummary, record: &Record, has_launcher: bool) -> Self {
        let mut all = Self {
            mcp: None,
            permissions: None,
            instructions: (summary.instructions_capability.clone())
                .filter(|report| record.instructions.is_some() && report.level.is_known()),
            setting_sources: (summary.setting_sources_capability.clone())
                .filter(|report| record.setting_sources.is_some() && report.level.is_known()),
        };
        all.take_mcp(
            summary.mcp_capability.clone().filter(|_| record.requested_mcp != Some(false)),
        );
        if let Some(report) = &mut all.instructions {
            (report.requested, report.detail) = (true, not_empty(report.detail.take()));
            if !report.mode.is_known() {
                report.mode = InstructionsMode::Append;
            }
        }
        if let Some(report) = &mut all.setting_sources {
            (report.requested, report.detail) = (true, not_empty(report.detail.take()));
            if !report.value.is_known() {
                report.value = SettingSources::None;
            }
            if has_launcher && matches!(record.provider, Provider::Codex | Provider::OpenCode) {
                as_launched(report);
            }
        }
        all
    }

    /// Keeps the old report if there is no new one.
    pub(crate) fn take_mcp(&mut self, report: Option<McpCapability>) {
        if let Some(mut report) = report.filter(|report| report.level.is_known()) {
            report.residual = not_empty(report.residual).filter(|_| report.strict_requested);
            self.mcp = Some(report);
        }
    }

    pub(crate) fn event(&self) -> CapabilitiesChanged {
        let mut event = CapabilitiesChanged::default();
        event.mcp_capability = self.mcp.clone();
        event.permission_capability = self.permissions.clone();
        event.instructions_capability = self.instructions.clone();
        event.setting_sources_capability = self.setting_sources.clone();
        event
    }

    /// Logs each way in which the thread gets less than it asked for.
    pub(crate) fn warn_of_shortfalls(&self, key: &str, record: &Record) {
        let warn = |option: &str, level: Option<&str>, detail: Option<&String>| {
            let level = level.unwrap_or("not reported on by this runtime");
            tracing::warn!(key, detail, "`{option}` is {level} on {}", record.provider);
        };
        let host_servers = || record.mcp_servers.keys().filter(|name| *name != TOOL_SERVER);
        let mcp = self.mcp.as_ref();
        if (host_servers().next().is_some() || record.load_user_mcp_servers == Some(false))
            && mcp.is_none_or(|mcp| mcp.level == Enforcement::Unsupported || mcp.residual.is_some())
        {
            warn(
                "mcp_servers",
                mcp.map(|r| r.level.as_str()),
                mcp.and_then(|r| r.residual.as_ref()),
            );
        }
        let report = self.instructions.as_ref();
        if record.instructions.is_some() && report.is_none_or(|r| r.level != Application::Applied) {
            warn(
                "instructions",
                report.map(|r| r.level.as_str()),
                report.and_then(|r| r.detail.as_ref()),
            );
        }
        let report = self.setting_sources.as_ref();
        if record.setting_sources.is_some()
            && report.is_none_or(|r| r.level == Application::Ignored)
        {
            warn(
                "setting_sources",
                report.map(|r| r.level.as_str()),
                report.and_then(|r| r.detail.as_ref()),
            );
        }
        let Some(Permissions::Policy(policy)) = &record.permissions else { return };
        let allowed =
            policy.allowed_tools.iter().filter_map(|rule| ToolIdentity::parse(rule).server);
        let named: Vec<_> =
            allowed.chain(policy.auto_approve_mcp_servers.iter().cloned()).collect();
        let is_unnamed = |server: &&String| !named.iter().any(|n| n.eq_ignore_ascii_case(server));
        for server in host_servers().filter(is_unnamed) {
            if policy.fallback == Fallback::Deny {
                tracing::warn!(key, server, "the policy denies by default and omits this server");
            }
        }
    }
}

/// The runtime does not know that the launcher decides on the project's files.
fn as_launched(report: &mut SettingSourcesCapability) {
    report.mechanism = "the client's launcher turns the project's files on or off".into();
    (report.level, report.detail) = match report.value {
        SettingSources::User | SettingSources::All => (Application::Applied, None),
        _ => (Application::BestEffort, Some("the user's own files are loaded too".into())),
    };
}
