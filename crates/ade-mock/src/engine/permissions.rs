//! Whether a provider runs a call, asks first or refuses.

use std::path::Path;

use serde_json::Value;

use super::chat::{Chat, Provider};
use super::config::resolve;
use super::{items, text};
use crate::reply::Consent;

/// Commands that Claude runs without consent.
const READ_ONLY: [&str; 6] = ["echo", "printf", "ls", "pwd", "cat", "sleep"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Run,
    Ask,
    /// Codex shows the request and declines it itself.
    AskAndDecline,
    Refuse,
}

/// Whether a list of the policy names the tool.
fn lists(rules: &Value, tool: &str) -> bool {
    let tool = normal(tool);
    items(rules).iter().map(|rule| normal(text(rule))).any(|rule| match rule.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix),
        None => tool == rule,
    })
}

fn normal(name: &str) -> String {
    let name = name.trim().to_lowercase();
    name.strip_prefix("mcp__")
        .map(|rest| format!("mcp:{}", rest.replacen("__", ":", 1)))
        .unwrap_or(name)
}

/// What the policy's lists say about a tool, if anything.
fn by_lists(policy: &Value, tool: &str, server: Option<&str>) -> Option<bool> {
    let approved = |server: &str| {
        items(&policy["autoApproveMcpServers"])
            .iter()
            .any(|name| text(name).eq_ignore_ascii_case(server))
    };
    if lists(&policy["deniedTools"], tool) {
        Some(false)
    } else {
        (lists(&policy["allowedTools"], tool) || server.is_some_and(approved)).then_some(true)
    }
}

impl Chat {
    fn is_waved_through(&self, tool: &str) -> bool {
        self.setting("permissionMode") == "full-auto"
            || self.live.borrow().allowed_for_session.contains(tool)
    }

    /// The client says this where a launcher would make a real provider ask.
    pub(super) fn asks_about_everything(&self) -> bool {
        self.setting("asksAbout") == "everything"
    }

    pub(super) fn judge_shell(&self, command: &str, consent: Consent) -> Verdict {
        let policy = self.setting("permissionPolicy");
        let fallback = text(&policy["fallback"]);
        let contained = || {
            policy["sandboxRoot"]
                .as_str()
                .is_some_and(|root| self.working_folder().starts_with(resolve(Path::new(root))))
        };
        let read_only = READ_ONLY.contains(&command.split(' ').next().unwrap_or_default())
            && !command.contains(['>', ';', '&', '|']);
        match self.provider() {
            _ if consent == Consent::Always => Verdict::Ask,
            _ if self.is_waved_through("Bash") => Verdict::Run,
            Provider::Claude => match (by_lists(&policy, "Bash", None), fallback) {
                (Some(true), _) => Verdict::Run,
                (Some(false), _) | (None, "deny") => Verdict::Refuse,
                _ if read_only && !self.asks_about_everything() => Verdict::Run,
                (None, "ask") => Verdict::Ask,
                _ => Verdict::Refuse,
            },
            Provider::Codex if contained() => Verdict::Run,
            Provider::Codex if consent == Consent::Sandboxed && !self.asks_about_everything() => {
                Verdict::Run
            }
            Provider::Codex if fallback == "deny" => Verdict::AskAndDecline,
            _ => Verdict::Ask,
        }
    }

    pub(super) fn judge_mcp(&self, server: &str, tool: &str) -> Verdict {
        let (policy, name) = (self.setting("permissionPolicy"), format!("mcp:{server}:{tool}"));
        let rule = (by_lists(&policy, &name, Some(server)), text(&policy["fallback"]));
        match (self.provider(), rule) {
            _ if self.is_waved_through(&name) => Verdict::Run,
            (Provider::OpenCode, _) if self.asks_about_everything() => Verdict::Ask,
            (Provider::OpenCode | Provider::Other, _) => Verdict::Run,
            // 1.2.77 asks whatever the policy says.
            (Provider::Codex, _) if !self.engine.is_current() => Verdict::Ask,
            (_, (Some(true), _)) => Verdict::Run,
            (Provider::Codex, (Some(false), _) | (None, "deny")) => Verdict::AskAndDecline,
            (Provider::Codex, _) | (Provider::Claude, (None, "ask")) => Verdict::Ask,
            (Provider::Claude, _) => Verdict::Refuse,
        }
    }
}
