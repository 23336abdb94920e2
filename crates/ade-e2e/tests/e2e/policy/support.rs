//! How each provider is made to try a thing, and a host that keeps count of what it is asked.

use std::path::Path;
use std::sync::{Arc, Mutex};

use ade_e2e::Agent;
use ade_sdk::{Decision, OpenOptions, Provider, Thread, ToolUse};
use anyhow::Result;
use serde_json::{Value, json};

use crate::support::say;

fn agent_of(thread: &Thread) -> Agent {
    match thread.model().provider {
        Provider::Codex => Agent::Codex,
        Provider::Claude => Agent::Claude,
        _ => Agent::OpenCode,
    }
}

pub(super) async fn call(thread: &Thread, tool: &str, arguments: Value) -> Result<String> {
    say(thread, format!("{{{{tool {tool} {arguments} }}}}")).await
}

/// Runs a command. On Codex it is to leave the sandbox.
pub(super) async fn escalate(thread: &Thread, command: &str) -> Result<String> {
    say(thread, format!("{{{{escalate {command}}}}}")).await
}

pub(super) async fn shell(thread: &Thread, command: &str) -> Result<String> {
    say(thread, format!("{{{{shell {command}}}}}")).await
}

pub(super) async fn read(thread: &Thread, file: &Path) -> Result<String> {
    match agent_of(thread) {
        Agent::Codex => shell(thread, &format!("cat {}", file.display())).await,
        Agent::Claude => call(thread, "builtin Read", json!({"file_path": file})).await,
        Agent::OpenCode => call(thread, "builtin read", json!({"filePath": file})).await,
    }
}

pub(super) async fn patch(thread: &Thread, body: &str) -> Result<String> {
    let input = format!("*** Begin Patch\n{body}\n*** End Patch");
    call(thread, "builtin apply_patch", json!({"input": input})).await
}

/// Creates a file with the provider's own tool for that.
pub(super) async fn create(thread: &Thread, file: &Path) -> Result<String> {
    let with = |name: &str| json!({name: file, "content": "new\n"});
    match agent_of(thread) {
        Agent::Codex => patch(thread, &format!("*** Add File: {}\n+new", file.display())).await,
        Agent::Claude => call(thread, "builtin Write", with("file_path")).await,
        Agent::OpenCode => call(thread, "builtin write", with("filePath")).await,
    }
}

/// What a callback has been given.
pub(super) struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T> Seen<T> {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    pub(super) fn adder(&self) -> impl Fn(T) + Send + Sync + 'static + use<T>
    where
        T: Send + 'static,
    {
        let all = self.0.clone();
        move |one| all.lock().unwrap().push(one)
    }

    /// What has come since the last call.
    pub(super) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Gives every request this answer.
pub(super) fn answering(
    options: OpenOptions,
    decision: Decision,
    asked: &Seen<ToolUse>,
) -> OpenOptions {
    let add = asked.adder();
    options.on_request(move |_, request| {
        add(request.tool_use.unwrap_or_default());
        std::future::ready(decision)
    })
}

pub(super) fn commands(calls: Vec<ToolUse>) -> Vec<String> {
    let text = |call| match call {
        ToolUse::Command { command, .. } => command,
        other => format!("{other:?}"),
    };
    calls.into_iter().map(text).collect()
}
