//! `ade-chat send` to a runtime that is kept, against the providers' own commands.

use std::process::Stdio;

use ade_e2e::{Agent, Backend, Lab};
use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::report::{Row, Target, interleave, timed};

const MESSAGE: &str = "{{say Pong}}";

pub(crate) async fn send() -> Result<Vec<Row>> {
    let (codex, claude) = (pair(Agent::Codex).await?, pair(Agent::Claude).await?);
    Ok(vec![
        Row::ratio("`ade-chat send` on Codex", "ms", codex, "`codex exec`", Target::AtMost(1.5)),
        Row::ratio("`ade-chat send` on Claude", "ms", claude, "`claude -p`", Target::AtMost(2.5)),
    ])
}

async fn pair(agent: Agent) -> Result<[Vec<f64>; 2]> {
    let lab = Lab::new(Backend::real(agent)).await?;
    let (variables, (_, model)) = (lab.env(), lab.model_id().split_once('/').unwrap_or_default());
    let command = |program: &std::ffi::OsStr| {
        let mut command = Command::new(program);
        command.env_clear().envs(&variables).current_dir(lab.project()).stdin(Stdio::null());
        command
    };
    let ade_chat = |args: &[&str]| {
        let mut chat = command(lab.site().target().join("release/ade-chat").as_os_str());
        chat.arg("--home").arg(lab.home()).arg("--runtime").arg(lab.runtime());
        let own = variables.iter().filter(|(name, _)| name.starts_with("ADE_"));
        chat.args(own.map(|(name, value)| format!("--env={name}={value}"))).args(args);
        chat
    };
    let (name, args): (_, &[&str]) = match agent {
        Agent::Codex => ("CODEX_EXECUTABLE", &["exec", "--skip-git-repo-check"]),
        _ => ("CLAUDE_CODE_EXECUTABLE_PATH", &["-p"]),
    };
    let program = variables.get(name).with_context(|| format!("{agent:?} is not installed"))?;
    let ours = ["send", "k", MESSAGE, "--keep-alive=1m", "--model", lab.model_id()];
    let samples = interleave(
        (2, 21),
        async || answer(&mut ade_chat(&ours)).await,
        async || {
            answer(command(program.as_ref()).args(args).args(["--model", model, MESSAGE])).await
        },
    )
    .await;
    ade_chat(&["stop"]).status().await?;
    samples
}

/// The milliseconds from a program's start to its exit.
async fn answer(command: &mut Command) -> Result<f64> {
    let (output, millis) = timed(async { command.output().await }).await?;
    let has_answered = output.status.success() && output.stdout.trim_ascii() == b"Pong";
    ensure!(has_answered, "{:?} gave {output:?}", command.as_std().get_program());
    Ok(millis)
}
