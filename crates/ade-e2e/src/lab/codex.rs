//! A Codex home that points at the scripted model and has been used before.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::{Env, write};

/// Gives `user_home` a copy of the sandbox's warm Codex home, which the first lab makes.
///
/// Two Codex servers that start together on a new home race to create its database, and one can
/// die. So one has to have run alone.
pub(super) async fn set_up(
    codex: &Path,
    sandbox_home: &Path,
    user_home: &Path,
    model: &str,
    env: &Env,
) -> Result<()> {
    let (own, warm) = (user_home.join(".codex"), sandbox_home.join("warm-codex"));
    let config = || write(&own.join("config.toml"), &config(model));
    let lock = File::create(warm.with_extension("lock"))?;
    let _lock = tokio::task::spawn_blocking(|| lock.lock().map(|()| lock)).await??;
    if !warm.exists() {
        config()?;
        run_once(codex, user_home, env).await.context("could not warm the Codex home")?;
        fs::rename(&own, &warm)?;
    }
    let copied = Command::new("cp").arg("-RP").args([&warm, &own]).status().await?;
    ensure!(copied.success(), "could not copy the warm Codex home ({copied})");
    config()
}

fn config(model: &str) -> String {
    format!(
        r#"model_provider = "scripted"
check_for_update_on_startup = false
suppress_unstable_features_warning = true
analytics.enabled = false
features.plugins = false
# Otherwise a first turn goes on without an MCP server that is slow to connect.
mcp_optional_startup_grace_ms = 30000
# Otherwise Codex asks questions in plan mode only.
features.default_mode_request_user_input = true

[model_providers.scripted]
name = "scripted"
base_url = "{model}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"#
    )
}

async fn run_once(codex: &Path, user_home: &Path, env: &Env) -> Result<()> {
    let mut server = Command::new(codex)
        .arg("app-server")
        .current_dir(user_home)
        .env_clear()
        .envs(env)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    let client = json!({"name": "lab", "version": "1"});
    let hello = json!({"id": 1, "method": "initialize", "params": {"clientInfo": client}});
    input.write_all(format!("{hello}\n").as_bytes()).await?;
    let mut output = BufReader::new(output).lines();
    output.next_line().await?.context("`codex app-server` ended without an answer")?;
    drop(input);
    server.wait().await?;
    Ok(())
}
