//! Reads a call from a tool's name and arguments, as Claude and OpenCode spell them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ToolUse;
use crate::event::ToolIdentity;

/// Claude's launcher puts this after a tool's name, so that the runtime decides nothing by it.
const MARK: char = '\u{2060}';
/// The lines by which a patch names a file.
const PATCH_HEADS: [&str; 4] =
    ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

pub(crate) fn without_mark(text: &str, tool: &str) -> String {
    match tool.strip_suffix(MARK) {
        Some(bare) => text.replace(tool, bare),
        None => text.to_owned(),
    }
}

pub(super) fn call(name: &str, arguments: &Value) -> ToolUse {
    let name = name.trim_end_matches(MARK);
    let given = |names: &[&str]| names.iter().find_map(|name| arguments[name].as_str());
    let text = |names: &[&str]| given(names).unwrap_or_default().to_owned();
    let file = given(&["file_path", "filePath", "notebook_path"]).map(PathBuf::from);
    let edit = |diff| ToolUse::Edit { paths: file.clone().into_iter().collect(), diff };
    match name.to_lowercase().as_str() {
        "bash" => ToolUse::Command {
            command: text(&["command"]),
            cwd: given(&["workdir"]).map(Into::into),
        },
        "read" => ToolUse::Read { path: file.unwrap_or_default(), pattern: None },
        "glob" | "grep" | "list" => {
            let folder = given(&["path"]).filter(|path| !path.is_empty());
            let folder = folder.unwrap_or(if arguments.is_null() { "" } else { "." });
            let pattern = given(&["pattern"]);
            // Claude starts such a search for names where the pattern does.
            let start = pattern.filter(|it| name == "Glob" && Path::new(it).has_root());
            let start = start.and_then(|it| it.split(['*', '?', '[', '{']).next());
            let start = start.and_then(|it| it.get(..=it.rfind(['/', '\\'])?));
            ToolUse::Read { path: start.unwrap_or(folder).into(), pattern: pattern.map(Into::into) }
        }
        "write" | "notebookedit" => edit(marked('+', &text(&["content", "new_source"]))),
        "edit" => edit(replacement(arguments)),
        "multiedit" => {
            edit(arguments["edits"].as_array().into_iter().flatten().map(replacement).collect())
        }
        "apply_patch" => patch(text(&["patchText"])),
        "webfetch" => ToolUse::Fetch { url: text(&["url"]) },
        "websearch" => ToolUse::WebSearch { query: text(&["query"]) },
        "agent" | "task" => ToolUse::Subagent { prompt: text(&["prompt"]) },
        _ => match ToolIdentity::parse(name) {
            ToolIdentity { server: Some(server), tool } => {
                ToolUse::Mcp { server, tool, arguments: arguments.clone() }
            }
            _ => ToolUse::Other { name: name.to_owned(), arguments: arguments.clone() },
        },
    }
}

pub(super) fn marked(mark: char, text: &str) -> String {
    text.lines().map(|line| format!("{mark}{line}\n")).collect()
}

fn replacement(edit: &Value) -> String {
    let side = |mark, names: [&str; 2]| {
        marked(mark, names.iter().find_map(|name| edit[name].as_str()).unwrap_or_default())
    };
    side('-', ["old_string", "oldString"]) + &side('+', ["new_string", "newString"])
}

fn patch(diff: String) -> ToolUse {
    let named = |line: &str| {
        let path = PATCH_HEADS.iter().find_map(|head| line.trim_start().strip_prefix(head))?;
        Some(PathBuf::from(path.trim()))
    };
    ToolUse::Edit { paths: diff.lines().filter_map(named).collect(), diff }
}
