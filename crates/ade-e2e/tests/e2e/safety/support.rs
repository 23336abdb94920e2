//! What the scenarios about safety share.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ade_e2e::{Agent, Lab};
use ade_sdk::{Decision, OpenOptions, Response, Thread};
use anyhow::Result;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::say;

/// Nothing gets consent. With a reason, OpenCode goes on with its turn.
pub(super) fn refusing(lab: &Lab) -> OpenOptions {
    lab.options().on_request(async |_, _| Response::new(Decision::Reject).text("No consent."))
}

pub(crate) async fn shell(thread: &Thread, command: &str) -> Result<String> {
    say(thread, format!("{{{{shell {command}}}}}")).await
}

async fn builtin(thread: &Thread, tool: &str, arguments: Value) -> Result<String> {
    say(thread, format!("{{{{tool builtin {tool} {arguments} }}}}")).await
}

/// Reads a file in the provider's usual way.
pub(super) async fn read(lab: &Lab, thread: &Thread, file: &Path) -> Result<String> {
    match lab.agent() {
        Agent::Codex => shell(thread, &format!("cat {}", file.display())).await,
        Agent::Claude => builtin(thread, "Read", json!({"file_path": file})).await,
        Agent::OpenCode => builtin(thread, "read", json!({"filePath": file})).await,
    }
}

/// Searches a folder in the provider's usual way.
pub(super) async fn search(lab: &Lab, thread: &Thread, pattern: &str, at: &Path) -> Result<String> {
    match lab.agent() {
        Agent::OpenCode => builtin(thread, "grep", json!({"pattern": pattern, "path": at})).await,
        _ => shell(thread, &format!("grep -rah {pattern} {}", at.display())).await,
    }
}

pub(crate) fn write(file: impl AsRef<Path>, text: impl ToString) -> Result<()> {
    fs::create_dir_all(file.as_ref().parent().unwrap())?;
    Ok(fs::write(file, text.to_string())?)
}

pub(super) fn append(file: impl AsRef<Path>, text: &str) -> Result<()> {
    write(&file, fs::read_to_string(&file)? + text)
}

pub(crate) fn script(file: PathBuf, body: &str) -> Result<PathBuf> {
    write(&file, format!("#!/bin/sh\n{body}\n"))?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
    Ok(file)
}

/// The files under `folder` that hold `text`, one on a line.
pub(crate) async fn files_with(text: &str, folder: &Path) -> Result<String> {
    let found = Command::new("grep").args(["-rlaF", "-D", "skip", text]).arg(folder).output();
    Ok(String::from_utf8(found.await?.stdout)?)
}
