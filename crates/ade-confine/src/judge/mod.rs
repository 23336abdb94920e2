//! Judges a tool call against a thread's permissions. Nothing here reads a file.

mod reading;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use ade_protocol::ToolUse;
use ade_protocol::config::{Fallback, PermissionPolicy, Permissions};

use self::reading::files_read_by;
use crate::reach::{Area, Reach, Resolve};
use crate::rules::Rules;

/// The tools by which an agent keeps its own notes. They reach nothing.
const BOOKKEEPING: [&str; 6] =
    ["TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TodoWrite", "ToolSearch"];

/// What becomes of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It does not run.
    Refuse,
    /// It needs consent.
    Ask,
    /// It runs.
    Allow,
}

/// A call, and what the provider's part in it is.
#[derive(Debug, Clone, Copy)]
pub struct Case<'a> {
    /// The call. `None` is a question.
    pub tool_use: Option<&'a ToolUse>,
    /// Whether it is one of the thread's Rust tools.
    pub is_own_tool: bool,
    /// Whether a command cannot leave a sandbox that has no more rights than the thread.
    pub is_sealed: bool,
    /// Whether a command may pass for reading.
    pub reads_by_command: bool,
    /// Whether the provider itself takes it for more than that, or than its sandbox allows.
    pub is_flagged: bool,
}

/// A thread's permissions, ready to judge by.
#[derive(Debug, Clone)]
pub struct Judge {
    /// `None` allows everything.
    rules: Option<Rules>,
    reach: Reach,
}

impl Judge {
    /// The judge of a thread with these MCP servers, whose folders are `reach`.
    pub fn new(permissions: &Permissions, servers: &[String], reach: Reach) -> Self {
        let usual = || Rules::new(PermissionPolicy::new(Fallback::Ask));
        let rules = (*permissions != Permissions::AlwaysAllow)
            .then(|| Rules::of(permissions, servers).unwrap_or_else(usual));
        Self { rules, reach }
    }

    /// Denials come first, then allowances, then the sandbox root, then the fallback. `real`
    /// follows a path's links.
    pub fn judge(&self, case: Case<'_>, real: Resolve<'_>) -> Verdict {
        let (Some(rules), Some(tool_use)) = (&self.rules, case.tool_use) else {
            return match &self.rules {
                Some(rules) if !rules.admits("AskUserQuestion") => Verdict::Refuse,
                _ if case.tool_use.is_some() => Verdict::Allow,
                _ => Verdict::Ask,
            };
        };
        let name = tool_use.name();
        if rules.denies(&name) {
            return Verdict::Refuse;
        }
        let may_read = |paths: &[PathBuf]| {
            let area =
                if rules.allows("Read") || rules.asks() { Area::Readable } else { Area::Root };
            !rules.denies("Read") && paths.iter().all(|path| self.reach.holds(area, path, real))
        };
        let is_allowed = match tool_use {
            ToolUse::Read { path, .. } => may_read(std::slice::from_ref(path)),
            ToolUse::Edit { paths, .. } => {
                let area = if rules.allows("Edit") { Area::Writable } else { Area::Root };
                !paths.is_empty() && paths.iter().all(|path| self.reach.takes(area, path, real))
            }
            _ if rules.allows(&name) => true,
            // No consent could let it out.
            ToolUse::Command { .. } if case.is_sealed && case.is_flagged => return Verdict::Refuse,
            ToolUse::Command { .. } if case.is_sealed => true,
            ToolUse::Command { command, cwd, .. } if case.reads_by_command && !case.is_flagged => {
                let folder = cwd.as_deref().unwrap_or(Path::new(""));
                let at = |files: Vec<String>| files.iter().map(|it| folder.join(it)).collect();
                files_read_by(command).map(at).is_some_and(|paths: Vec<_>| may_read(&paths))
            }
            ToolUse::Mcp { .. } => case.is_own_tool,
            ToolUse::Other { name, .. } => {
                rules.asks() && BOOKKEEPING.iter().any(|it| it.eq_ignore_ascii_case(name))
            }
            _ => false,
        };
        match (is_allowed, rules.asks()) {
            (true, _) => Verdict::Allow,
            (false, true) => Verdict::Ask,
            (false, false) => Verdict::Refuse,
        }
    }
}
