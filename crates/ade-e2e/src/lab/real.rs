//! Points the real runtime and each provider at the scripted model, and at nothing else.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::{Env, write};
use crate::Agent;
use crate::install::{Cache, Package};

/// The variables that turn off each unasked use of the network, or send it to `sink` to be refused.
pub(super) fn quiet_env(sink: &str) -> Env {
    let switches = [
        ("ADE_DISABLE_PRODUCT_ANALYTICS", "1"),
        ("ADE_DISABLE_TOOLS_FETCH", "1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("NODE_USE_ENV_PROXY", "1"),
        ("NO_PROXY", "127.0.0.1,localhost"),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    ];
    let redirects = [
        ("HTTPS_PROXY", ""),
        ("HTTP_PROXY", ""),
        ("ADE_CURSOR_RELAY_API_BASE_URL", "/relay"),
        ("ADE_GITHUB_RELAY_API_BASE_URL", "/relay"),
        ("ADE_LINEAR_RELAY_API_BASE_URL", "/relay"),
        ("ADE_PUSH_RELAY_URL", "/relay"),
        ("ADE_TUNNEL_RELAY_URL", "/relay"),
        ("npm_config_registry", "/npm/"),
    ];
    let switches = switches.map(|(name, value)| (name.into(), value.into()));
    let redirects = redirects.map(|(name, path)| (name.into(), format!("{sink}{path}")));
    switches.into_iter().chain(redirects).collect()
}

/// Sets up every installed provider, so that a scenario can switch between them.
pub(super) async fn set_up_agents(
    cache: &Cache,
    model: &str,
    user_home: &Path,
    ade_home: &Path,
    env: &mut Env,
) -> Result<()> {
    let program = |agent| cache.find(Package::Agent(agent)).map(|installed| installed.program);
    if let Some(claude) = program(Agent::Claude) {
        env.insert("CLAUDE_CODE_EXECUTABLE_PATH".into(), claude.display().to_string());
        env.insert("ANTHROPIC_BASE_URL".into(), model.into());
        env.insert("ANTHROPIC_API_KEY".into(), "dummy".into());
    }
    if let Some(folder) = program(Agent::OpenCode).as_deref().and_then(Path::parent) {
        env.insert("PATH".into(), format!("{}:{}", folder.display(), env["PATH"]));
    }
    write(&ade_home.join("personal-chats/state/.ade/local.yaml"), &local_providers(model))?;
    if let Some(codex) = program(Agent::Codex) {
        env.insert("CODEX_EXECUTABLE".into(), codex.display().to_string());
        write(&user_home.join(".codex/config.toml"), &codex_config(model))?;
        warm_codex(&codex, user_home, env).await.context("could not warm the Codex home")?;
    }
    Ok(())
}

/// The model poses as Ollama on its own port, and the usual ports are left alone. JSON is YAML.
fn local_providers(model: &str) -> String {
    let providers = json!({
        "ollama": {"endpoint": model, "autoDetect": false},
        "lmstudio": {"enabled": false},
    });
    json!({"ai": {"localProviders": providers}}).to_string()
}

fn codex_config(model: &str) -> String {
    format!(
        r#"model_provider = "scripted"
check_for_update_on_startup = false
suppress_unstable_features_warning = true
analytics.enabled = false
features.plugins = false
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

/// Two Codex servers that start together on a new home race to create its database, and one can
/// die. So one starts alone first.
async fn warm_codex(codex: &Path, user_home: &Path, env: &Env) -> Result<()> {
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
