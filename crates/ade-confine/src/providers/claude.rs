//! Claude, which has no sandbox but judges each call against its settings.

use std::path::Path;

use serde_json::{Value, json};

use crate::disk::real;
use crate::logins::CLAUDE_HOME;
use crate::{Plan, Reach, Variables};

/// The runtime's side requests load these whatever the thread's setting sources are.
pub(crate) const PROJECT_FILES: &[&str] =
    &[".mcp.json", ".claude/settings.json", ".claude/settings.local.json"];
/// The tools by which it finds and messages the other sessions of this user.
const MESSAGING_TOOLS: [&str; 2] = ["ListAgents", "SendMessage"];
/// It runs these unasked. They show other sessions' command lines, which hold their MCP headers.
const PROCESS_LISTS: [&str; 3] = ["ps", "pgrep", "lsof"];

fn command_rules(programs: &[&str]) -> Vec<String> {
    programs.iter().flat_map(|it| [format!("Bash({it})"), format!("Bash({it} *)")]).collect()
}

/// It may read every session of its folder, which other threads can have too.
fn sessions_rule(variables: &Variables) -> String {
    rule("Read", &real(&CLAUDE_HOME.in_use(variables)), "projects/**")
}

/// What a policy has to deny where there is no launcher.
pub(crate) fn denials(variables: &Variables, plan: &Plan) -> Vec<String> {
    let mut denied: Vec<_> = MESSAGING_TOOLS.map(String::from).into();
    if !plan.allows_all {
        denied.extend(command_rules(&PROCESS_LISTS));
        denied.push(sessions_rule(variables));
    }
    denied
}

/// What is added to its `--settings`. `reach` is `None` for a session that no thread of ours has.
pub(crate) fn settings(variables: &Variables, plan: &Plan, reach: Option<&Reach>) -> Value {
    let mut denied: Vec<_> = MESSAGING_TOOLS.map(String::from).into();
    let mut permissions = json!({});
    if !plan.allows_all {
        // Under a policy, the runtime would let it read the whole disk.
        permissions["blockReadsOutsideWorkingDirectories"] = true.into();
        let mut asked = command_rules(&PROCESS_LISTS);
        if !plan.trusts_folder() {
            // It takes `git status` for harmless, but that runs what `.git/config` names.
            asked.extend(command_rules(&["git"]).into_iter().chain(["EnterWorktree".into()]));
        }
        if reach.is_none_or(|reach| reach.is_shared) {
            denied.push(sessions_rule(variables));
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
        permissions["ask"] = asked.into();
    }
    permissions["deny"] = denied.into();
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
