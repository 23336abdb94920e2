//! How Codex is held to a policy. It asks about every command or only about leaving its sandbox, and
//! about none of its other tools but patches and MCP calls.

use std::path::PathBuf;

use serde_json::Value;

use super::LONGEST_CALL;
use crate::logins::CODEX_HOME;
use crate::variables::Lookup;
use crate::{Plan, Variables, disk};

/// The features that give it no tool, or one that is decided on here. Any other is turned off for a
/// thread with rules, so that a later Codex brings no new tool.
const KEPT_FEATURES: &str = "\
    code_mode_host compaction_image_budget content_item_kinds default_mode_request_user_input \
    enable_request_compression fast_mode hooks secret_auth_storage shell_tool system_proxy_fallback \
    tool_call_mcp_elicitation unbounded_connection_retries unified_exec";

/// How Codex runs a thread's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    /// Unasked, with no sandbox.
    Free,
    /// Unasked in a sandbox, which it asks to leave.
    Sandboxed,
    /// In a sandbox that it cannot leave, whatever it is told.
    Sealed,
    /// It asks about each one.
    Asking,
}

impl Shell {
    /// The way for this plan, on a machine where Codex's sandbox works or not.
    pub fn of(plan: &Plan, has_sandbox: bool) -> Self {
        // The runtime would accept or refuse by such a policy, and the client never hear of it.
        let is_preempted =
            plan.runtime_rules().is_some_and(|it| !it.asks() || it.policy().sandbox_root.is_some());
        match plan.rules() {
            _ if plan.allows_all() && !plan.is_watched => Self::Free,
            _ if plan.allows_all() || !has_sandbox => Self::Asking,
            None if plan.is_watched => Self::Sealed,
            None => Self::Sandboxed,
            Some(_) if is_preempted => Self::Sealed,
            Some(rules) if rules.allows("Bash") => Self::Asking,
            Some(rules) if !rules.admits("Bash") => Self::Sealed,
            Some(rules) if plan.sandbox_root().is_some() && !plan.is_watched => {
                if rules.denies("Read") || rules.denies("Edit") {
                    Self::Asking
                } else {
                    Self::Sandboxed
                }
            }
            Some(_) => Self::Asking,
        }
    }
}

/// The features that `codex features list` shows to be on, less those that are kept.
pub(crate) fn further_features(list: &str) -> Vec<String> {
    let is_on = |line: &&str| line.ends_with("true") && !line.contains(" removed ");
    let names = list.lines().filter(is_on).filter_map(|line| line.split(' ').next());
    let is_kept = |name: &&str| KEPT_FEATURES.split_whitespace().any(|kept| kept == *name);
    names.filter(|name| !is_kept(name)).map(str::to_owned).collect()
}

/// Takes away the tools that a governed thread may not use, or not unseen.
pub(crate) fn restrict(all: &mut Value, plan: &Plan, shell: Shell, further: &[String]) {
    let is_denied = |tool| plan.rules().is_some_and(|rules| rules.denies(tool));
    let may_have_apps = plan.loads_user_servers && plan.allows_unasked("mcp:*");
    for feature in further {
        let is_kept = match feature.as_str() {
            // It reads through the sandbox, and with no event.
            "view_image" => shell != Shell::Asking && !plan.is_watched && plan.admits("Read"),
            "multi_agent" => plan.allows_unasked("Agent"),
            "apps" | "plugins" => may_have_apps,
            // Among the others is the terminal, into which it could type further commands unasked.
            _ => false,
        };
        if !is_kept {
            all[format!("features.{feature}")] = false.into();
        }
    }
    if !plan.allows_unasked("WebSearch") {
        all["web_search"] = "disabled".into();
    }
    if is_denied("Bash") || !(plan.admits("Bash") || plan.admits("Read")) {
        all["features.shell_tool"] = false.into();
    }
}

/// The sed script for the runtime's calls that begin or resume a conversation. Their settings win
/// over the launcher's, and some can be given in no other way.
pub(crate) fn amendments(plan: &Plan, shell: Shell) -> String {
    let mut edits = if plan.is_governed() { governing_edits(plan, shell) } else { Vec::new() };
    if !plan.servers.is_empty() {
        let seconds = LONGEST_CALL.as_secs();
        edits.push(format!(r#"s/,"enabled":true}}/,"tool_timeout_sec":{seconds}&/g"#));
    }
    // After ten quiet minutes the runtime reads the turn's items, and would tell them all again.
    edits.push(r#"s/"itemsView":"full","limit":5}/"itemsView":"notLoaded","limit":5}/"#.into());
    edits.join(";")
}

fn governing_edits(plan: &Plan, shell: Shell) -> Vec<String> {
    let mut edits = Vec::new();
    if shell == Shell::Sealed && plan.is_watched {
        edits.push(r#"s/"params":{/&"approvalPolicy":"untrusted",/"#.to_owned());
    }
    // A server that is on shows its resources unasked. Of two members with one name, the later counts.
    let is_plain =
        |name: &&String| name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
    let barred = plan.servers.iter().filter(|name| !plan.admits_server(name)).filter(is_plain);
    let off: String =
        barred.map(|name| format!(r#","{name}":{{"url":"off","enabled":false}}"#)).collect();
    edits.push(format!(r#"s/\(,"enabled":true}}\)}}}}/\1{off}}}}}/"#));
    // It would not ask about a tool that calls itself read-only.
    edits.push(r#"s/,"enabled":true}/,"default_tools_approval_mode":"prompt"&/g"#.to_owned());
    edits
}

/// The folders from which Codex takes settings for a thread, the user's first.
fn settings_folders(variables: &Variables, plan: &Plan) -> Vec<PathBuf> {
    let (users, cwd) = (CODEX_HOME.in_use(variables), plan.cwd.as_deref().map(disk::real));
    let above = cwd.iter().filter(|_| plan.trusts_folder()).flat_map(|cwd| cwd.ancestors());
    let home = disk::real(&variables.user_home());
    let projects = above.take_while(|folder| *folder != home).map(|folder| folder.join(".codex"));
    [users].into_iter().chain(projects).collect()
}

/// A file that lets commands run unasked, and outside the sandbox.
pub(crate) fn standing_allowances(variables: &Variables, plan: &Plan) -> Option<PathBuf> {
    let allows = |file: &PathBuf| {
        let is_wary = |rule: &str| rule.contains("\"prompt\"") || rule.contains("\"forbidden\"");
        disk::read_strangers(file)
            .is_none_or(|text| !text.split("prefix_rule(").skip(1).all(is_wary))
    };
    settings_folders(variables, plan).into_iter().map(|it| it.join("rules")).find_map(|folder| {
        let Ok(files) = disk::entries(&folder) else { return Some(folder) };
        files.into_iter().filter(|it| it.extension().is_some_and(|it| it == "rules")).find(allows)
    })
}

/// A file from which it gets further MCP servers. Their own settings say which calls it asks about.
pub(crate) fn further_servers(variables: &Variables, plan: &Plan) -> Option<PathBuf> {
    let folders = settings_folders(variables, plan).into_iter();
    let files =
        folders.skip(usize::from(!plan.loads_user_servers)).map(|it| it.join("config.toml"));
    let has_any = |file: &PathBuf| {
        file.exists() && disk::read_strangers(file).is_none_or(|text| text.contains("mcp_servers"))
    };
    files.into_iter().find(has_any).filter(|_| !plan.allows_unasked("mcp:*") || denies_mcp(plan))
}

pub(crate) fn denies_mcp(plan: &Plan) -> bool {
    let is_mcp = |rule: &String| rule.starts_with("mcp:");
    plan.rules().is_some_and(|it| it.denies("mcp:*") || it.policy().denied_tools.iter().any(is_mcp))
}
