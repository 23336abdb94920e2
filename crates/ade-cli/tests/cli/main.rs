//! What `ade-chat` does without a runtime. The rest is in the end-to-end suite.
#![allow(clippy::unwrap_used)]

mod render;
#[cfg(unix)]
mod starting;

use std::io::{Seek, Write};
use std::process::{Command, Output};

use tempfile::TempDir;

/// A user with an empty home, in which the program can find no runtime.
struct User(TempDir);

#[derive(Debug)]
struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl User {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ade-chat"));
        let home = self.0.path();
        command.env_clear().env("HOME", home).env("USERPROFILE", home).env("PATH", home);
        // No test may reach the real releases, whatever goes wrong.
        command.env("ADE_CHAT_RELEASE_URL", "http://127.0.0.1:1").current_dir(home).args(args);
        command
    }

    fn run(&self, args: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        stdin.rewind().unwrap();
        let Output { status, stdout, stderr } = self.command(args).stdin(stdin).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { code: status.code(), stdout, stderr }
    }
}

impl Run {
    #[track_caller]
    fn fails(&self, exit: i32, code: &str, words: &str) {
        let message = self.stderr.split_once(&format!("error: {code}: "));
        let is_told = message.is_some_and(|(_, message)| message.contains(words));
        assert!(self.code == Some(exit) && is_told, "not {code} with {words:?}: {self:#?}");
    }
}

#[test]
fn a_wrong_command_line_is_named_and_starts_nothing() {
    let user = User::new();
    for (line, words) in [
        ("sned k hi", "'send'"),
        ("send", "<KEY>"),
        ("--env NAME list", "NAME=VALUE"),
        ("list --env =value", "NAME=VALUE"),
        ("send k hi --max-tokens lots", "--max-tokens"),
        ("send k hi --max-cost NaN", "--max-cost"),
        ("send k hi --price m=1", "--price"),
        ("send k hi --price m=1,-1", "--price"),
        ("send k hi --replace-instructions", "--instructions"),
        ("send k hi --permissions always-allow --deny-tool Bash", "--permissions ask"),
        ("budget k", "--clear"),
        ("chat k --json", "send --json"),
        ("send k hi --json --stream-json", "not both"),
        ("send k hi there", "there"),
        ("list --keep-alive long", "--keep-alive"),
        ("completions cmd", "bash"),
    ] {
        user.run(&line.split(' ').collect::<Vec<_>>(), "").fails(2, "invalid_option", words);
    }
    assert_eq!(user.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn bad_input_is_refused_before_a_start() {
    let user = User::new();
    user.run(&["send", "k"], " \n").fails(1, "invalid_option", "empty");
    user.run(&["send", "k"], b"\x89PNG\0").fails(1, "invalid_option", "not text");
    user.run(&["send", "k", "-"], "x".repeat(2_000_000)).fails(1, "invalid_option", "--attach");

    let configured = |config| user.run(&["send", "k", "hi", "--mcp-config", "-"], config);
    configured(r#"{"mcpServers": {"crm": {}}}"#).fails(1, "invalid_option", "\"crm\" needs");
    let misplaced =
        configured(r#"{"mcpServers": {"crm": {"url": "u", "headers": "Bearer s3cret"}}}"#);
    misplaced.fails(1, "invalid_option", "`headers`");
    assert!(!misplaced.stderr.contains("s3cret"));
    assert_eq!(user.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn help_and_completions_know_the_commands_and_options() {
    for line in [&["--help"][..], &["completions", "bash"], &["completions", "zsh"]] {
        let run = User::new().run(line, "");
        assert_eq!(run.code, Some(0));
        for word in ["unarchive", "--env", "--no-download"] {
            assert!(run.stdout.contains(word), "{line:?} lacks {word}");
        }
    }
}
