//! `cargo xtask lab`: a lab for a person.

use std::process::ExitCode;

use ade_e2e::sandbox::{exit_code, leave_ctrl_c_to_child};
use ade_e2e::{Backend, Lab};
use anyhow::{Context, Result};
use tokio::process::Command;

#[tokio::main]
pub(crate) async fn run(backend: Backend, command: &[String]) -> Result<ExitCode> {
    let (program, args) = command.split_first().context("there is no command to run")?;
    let lab = Lab::new(backend).await?;
    let mut env = lab.env();
    // A client keeps its own `ADE_*` variables from the runtime, so `ade-chat` must be told them.
    let mut flags =
        format!("--home {} --runtime {}", lab.home().display(), lab.runtime().display());
    for (name, value) in env.iter().filter(|(name, _)| name.starts_with("ADE_")) {
        flags.push_str(&format!(" --env {name}={value}"));
    }
    env.insert("PATH".into(), format!("{}/debug:{}", lab.site().target().display(), env["PATH"]));

    leave_ctrl_c_to_child()?;
    let status = Command::new(program)
        .args(args)
        .envs(env)
        .env("LAB_FLAGS", flags)
        .env("LAB_HOME", lab.home())
        .env("LAB_RUNTIME", lab.runtime())
        .env("LAB_PROJECT", lab.project())
        .env("LAB_PROVIDER", lab.provider())
        .env("LAB_MODEL", lab.model_id())
        .env("LAB_MODEL_URL", lab.model().url())
        .env("LAB_OUT", lab.site().out())
        .status()
        .await
        .with_context(|| format!("could not start `{program}` in the lab"))?;
    Ok(exit_code(status))
}
