//! Claude, which has no sandbox. It judges each call against its settings, or asks.

use std::path::Path;

use ade_protocol::config::Permissions;
use serde_json::{Value, json};

use super::{LONGEST_CALL, longest_silence};
use crate::disk::real;
use crate::logins::{CLAUDE_HOME, PROVIDER_HOMES};
use crate::plan::WAKING_TOOLS;
use crate::variables::Lookup;
use crate::{Plan, Reach, Variables};

/// The runtime's side requests load these whatever the thread's setting sources are.
pub(crate) const PROJECT_FILES: &[&str] =
    &[".mcp.json", ".claude/settings.json", ".claude/settings.local.json"];
/// The tools by which it finds and messages the other sessions of this user.
const MESSAGING_TOOLS: [&str; 2] = ["ListAgents", "SendMessage"];
/// Its tools that reach beyond the conversation, and ask first.
const TOOLS: &str = "Bash Edit Glob Grep MultiEdit NotebookEdit Read WebFetch WebSearch Write";
/// Those that ask only if a rule of its own says so.
const UNASKED_TOOLS: &str = "Agent CronCreate CronDelete CronList EnterWorktree ExitWorktree \
                             ScheduleWakeup Skill Task Workflow";
/// The runtime turns these into questions.
const DIALOGUE_TOOLS: [&str; 3] = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"];
/// It runs these unasked. They show other sessions' command lines, which hold their MCP headers.
const PROCESS_LISTS: [&str; 3] = ["ps", "pgrep", "lsof"];

/// Has it wait for an MCP call, unless the host has set a limit of its own in these variables.
pub(crate) fn lift_call_limits(variables: &mut Variables) {
    let lifted = [
        ("MCP_TOOL_TIMEOUT", LONGEST_CALL.as_millis()),
        ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", longest_silence(variables)),
        // It would answer without the result, and the turn's end would cancel the tool.
        ("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", 0),
    ];
    for (name, millis) in lifted {
        if variables.text(name).is_none() {
            variables.put(name, millis.to_string());
        }
    }
}

fn known_tools() -> impl Iterator<Item = &'static str> {
    TOOLS.split(' ').chain(UNASKED_TOOLS.split(' ')).chain(DIALOGUE_TOOLS)
}

fn command_rules(programs: &[&str]) -> Vec<String> {
    programs.iter().flat_map(|it| [format!("Bash({it})"), format!("Bash({it} *)")]).collect()
}

/// It may read every session of its folder, which other threads can have too.
fn sessions_rules(variables: &Variables) -> impl Iterator<Item = String> {
    let of_accounts = variables.path("ADE_HOME").map(|home| real(&home).join(PROVIDER_HOMES));
    let of_accounts = of_accounts.map(|homes| rule("Read", &homes, "**/projects/**"));
    [rule("Read", &real(&CLAUDE_HOME.in_use(variables)), "projects/**")]
        .into_iter()
        .chain(of_accounts)
}

/// The denials of the policy that a session gets at its creation. They hold with no launcher too.
pub(crate) fn denials(variables: &Variables, plan: &Plan, has_launcher: bool) -> Vec<String> {
    // The runtime would run these unasked. It takes a name in any case, and Claude only as it spells
    // it, so they are refused only if they need consent, and the launcher has not marked them.
    let mut denied: Vec<_> =
        ["read", "glob", "grep", "webfetch", "websearch"].map(String::from).into();
    let rules = plan.rules();
    if let Some(rules) = &rules {
        denied.extend(known_tools().filter(|tool| !rules.admits(tool)).map(String::from));
        let barred = plan.servers.iter().filter(|name| !plan.admits_server(name));
        denied.extend(barred.map(|name| format!("mcp:{name}:*")));
    } else {
        denied.extend(DIALOGUE_TOOLS.map(String::from));
    }
    if !has_launcher {
        denied.extend(MESSAGING_TOOLS.map(String::from));
        if let Some(rules) = &rules {
            denied
                .extend(UNASKED_TOOLS.split(' ').filter(|it| !rules.allows(it)).map(String::from));
            // What a rule allows, the runtime may.
            denied.retain(|tool| !tool.starts_with("web") || !rules.allows(tool));
        }
        if !plan.allows_all() {
            denied.extend(command_rules(&PROCESS_LISTS));
            denied.extend(sessions_rules(variables));
        }
    }
    denied
}

/// Whether it asks the client about every call. Under any other policy, the runtime would refuse.
fn asks_client(plan: &Plan) -> bool {
    plan.is_governed() && plan.runtime_rules().is_some_and(|rules| rules.asks())
}

/// Its `--tools`, if it gets no others than those.
pub(crate) fn tools(plan: &Plan) -> Option<String> {
    let rules = plan.rules().filter(|rules| !rules.asks())?;
    let mut tools: Vec<_> =
        known_tools().filter(|tool| plan.admits(tool)).map(String::from).collect();
    // A rule may name a tool that is newer than these lists.
    if let Permissions::Policy(policy) = &plan.permissions {
        let is_name =
            |rule: &&String| rule.chars().all(char::is_alphanumeric) && rules.allows(rule);
        tools.extend(
            policy.allowed_tools.iter().filter(is_name).filter(|it| plan.admits(it)).cloned(),
        );
    }
    Some(tools.join(","))
}

/// The sed script for its requests. It marks each tool's name, or the runtime would allow reads,
/// fetches and what it remembers as allowed, and the client never see them.
pub(crate) fn amendments(plan: &Plan) -> String {
    if !asks_client(plan) {
        return String::new();
    }
    let (call, name) = (r#""subtype":"can_use_tool","#, r#""tool_name":""#);
    let mut edits: Vec<_> =
        DIALOGUE_TOOLS.iter().map(|tool| format!(r#"/{call}{name}{tool}"/b"#)).collect();
    edits.push(format!(r#"s/{call}{name}[^"]*/&\\u2060/"#));
    if plan.runtime_rules().is_some_and(|rules| rules.policy().sandbox_root.is_some()) {
        // The runtime would allow what seems to be inside that, and it follows no link.
        edits.push(format!(r#"/{call}/s/"input":{{"/&notebookPath":"\/","/"#));
    }
    edits.join("\n")
}

/// What is added to its `--settings`. `reach` is `None` for a session that no thread of ours has.
pub(crate) fn settings(variables: &Variables, plan: &Plan, reach: Option<&Reach>) -> Value {
    let mut denied: Vec<_> = MESSAGING_TOOLS.map(String::from).into();
    denied.extend(known_tools().filter(|tool| !plan.admits(tool)).map(String::from));
    if plan.permissions == Permissions::Default {
        denied.extend(WAKING_TOOLS.map(String::from));
    }
    let barred = plan.servers.iter().filter(|name| !plan.admits_server(name));
    denied.extend(barred.map(|name| format!("mcp__{name}")));
    let mut permissions = json!({});
    let mut asked = match asks_client(plan) {
        true => vec!["*".to_owned()],
        // It would take the leave for one tool of a server as leave for all.
        false if plan.is_governed() => plan.servers.iter().map(|it| format!("mcp__{it}")).collect(),
        false => Vec::new(),
    };
    if !plan.allows_all() {
        // Such a read can have consent only if the client is asked about it.
        let may_ask = asks_client(plan) && plan.rules().is_none_or(|rules| rules.asks());
        permissions["blockReadsOutsideWorkingDirectories"] = (!may_ask).into();
        asked.extend(command_rules(&PROCESS_LISTS));
        if !plan.trusts_folder() {
            // It takes `git status` for harmless, but that runs what `.git/config` names.
            asked.extend(command_rules(&["git"]).into_iter().chain(["EnterWorktree".into()]));
        }
        if reach.is_none_or(|reach| reach.is_shared) {
            denied.extend(sessions_rules(variables));
        }
        if let Some(reach) = reach {
            let folders: Vec<_> = reach.folders().map(|one| one.to_string_lossy()).collect();
            permissions["additionalDirectories"] = folders.into();
            denied.extend(hide_home(reach));
            for folder in &reach.hidden_others {
                denied.extend(["Read", "Edit"].map(|tool| rule(tool, folder, "**")));
            }
            // A denial does not hold for `grep -r` in a folder above.
            asked.extend(reach.holds_other_threads().then(|| "Bash".into()));
        }
    }
    (permissions["ask"], permissions["deny"]) = (asked.into(), denied.into());
    json!({"permissions": permissions, "crossSessionInbound": "refuse"})
}

/// A denial cannot have exceptions, so these deny each name that parts from the way to the thread's
/// own folders.
fn hide_home(reach: &Reach) -> Vec<String> {
    let Some(home) = &reach.hidden else { return Vec::new() };
    let own = [&reach.cwd, &reach.attachments, &reach.scratch];
    let ways = own.iter().filter_map(|folder| folder.strip_prefix(home).ok()?.to_str());
    let ways: Vec<_> = ways.map(|way| format!("{way}/")).collect();
    let mut patterns = Vec::new();
    deny_other_ways("", &ways, &mut patterns);
    let rules = |pattern: &String| ["Read", "Edit"].map(|tool| rule(tool, home, pattern));
    patterns.iter().flat_map(rules).collect()
}

fn deny_other_ways(shared: &str, ways: &[String], patterns: &mut Vec<String>) {
    if ways.iter().any(|way| way == shared) {
        return;
    }
    let mut next: Vec<_> =
        ways.iter().filter_map(|way| way.strip_prefix(shared)?.chars().next()).collect();
    next.sort_unstable();
    next.dedup();
    if !next.contains(&'/') && !shared.is_empty() && !shared.ends_with('/') {
        patterns.push(shared.to_owned());
    }
    // The names in a home are of these letters, and Claude's patterns cannot negate a class.
    let others = ('0'..='9').chain('a'..='z').chain(['.', '_', '-']);
    let others: String = others.filter(|letter| !next.contains(letter)).collect();
    patterns.push(format!("{shared}[{others}]*"));
    for letter in next {
        deny_other_ways(&format!("{shared}{letter}"), ways, patterns);
    }
}

fn rule(tool: &str, folder: &Path, pattern: &str) -> String {
    let mut literal = String::new();
    for letter in folder.to_string_lossy().chars() {
        literal.extend("\\*?[]()".contains(letter).then_some('\\'));
        literal.push(letter);
    }
    format!("{tool}(/{literal}/{pattern})")
}
