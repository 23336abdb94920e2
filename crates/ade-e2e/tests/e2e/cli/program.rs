//! Starting `ade-chat` in a lab.

use std::process::Stdio;

use ade_e2e::Lab;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::support::signal;

/// The program and its global options. It keeps its own `ADE_*` variables from the runtime.
pub(crate) fn command_line(lab: &Lab) -> Result<Vec<String>> {
    let paths = [lab.site().ade_chat()?, lab.home(), lab.runtime().into()];
    let [program, home, runtime] = paths.map(|path| path.display().to_string());
    let mut words = vec![program, "--home".into(), home, "--runtime".into(), runtime];
    let variables = lab.env().into_iter().filter(|(name, _)| name.starts_with("ADE_"));
    words.extend(variables.map(|(name, value)| format!("--env={name}={value}")));
    Ok(words)
}

pub(crate) fn spawn(lab: &Lab, args: &[&str]) -> Result<Running> {
    let words = command_line(lab)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(args).env_clear().envs(lab.env()).current_dir(lab.dir());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(Running { child: command.kill_on_drop(true).spawn()?, read: Vec::new() })
}

pub(crate) async fn run(lab: &Lab, args: &[&str]) -> Result<Run> {
    spawn(lab, args)?.finish().await
}

/// `send` on the lab's model.
pub(crate) fn start_send(lab: &Lab, key: &str, text: &str, more: &[&str]) -> Result<Running> {
    let args = ["send", key, text, "--provider", lab.provider(), "--model", lab.model_id()];
    let mut running = spawn(lab, &[&args, more].concat())?;
    drop(running.child.stdin.take());
    Ok(running)
}

pub(crate) async fn send(lab: &Lab, key: &str, text: &str, more: &[&str]) -> Result<Run> {
    start_send(lab, key, text, more)?.finish().await
}

pub(crate) struct Running {
    pub(crate) child: Child,
    read: Vec<u8>,
}

impl Running {
    pub(crate) async fn wait_for_output(&mut self, text: &str) -> Result<()> {
        let stdout = self.child.stdout.as_mut().context("stdout is closed")?;
        while !String::from_utf8_lossy(&self.read).contains(text) {
            ensure!(stdout.read_buf(&mut self.read).await? > 0, "it ended without {text:?}");
        }
        Ok(())
    }

    pub(crate) async fn signal(&self, name: &str) -> Result<()> {
        signal(name, &self.child.id().context("it has ended")?.to_string()).await
    }

    pub(crate) async fn feed(mut self, input: impl AsRef<[u8]>) -> Result<Run> {
        self.child.stdin.as_mut().context("stdin is closed")?.write_all(input.as_ref()).await?;
        self.finish().await
    }

    pub(crate) async fn finish(self) -> Result<Run> {
        let output = self.child.wait_with_output().await?;
        let stdout = String::from_utf8([self.read, output.stdout].concat())?;
        Ok(Run { code: output.status.code(), stdout, stderr: String::from_utf8(output.stderr)? })
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:#?}");
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(&self, code: &str, words: &str) {
        let error = self.stderr.split_once(&format!("error: {code}: "));
        let is_told = error.is_some_and(|(_, message)| message.contains(words));
        assert!(self.code == Some(1) && is_told, "not {code} with {words:?}: {self:#?}");
    }
}
