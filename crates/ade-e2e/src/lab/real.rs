//! Points the real runtime and each provider at the scripted model, and at nothing else.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Env, codex, write};
use crate::install::Package;
use crate::{Agent, Site};

/// To look for these, the runtime would fork 150 times at each start.
const UNINSTALLED: [&str; 7] = ["cursor", "pi", "copilot", "grok", "droid", "kimi", "qwen"];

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
        ("ADE_POSTHOG_HOST", ""),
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
    site: &Site,
    model: &str,
    user_home: &Path,
    ade_home: &Path,
    env: &mut Env,
) -> Result<()> {
    let program =
        |agent| site.cache().find(Package::Agent(agent)).map(|installed| installed.program);
    // Spares each start of the runtime the compiling of its packages.
    env.insert("NODE_COMPILE_CACHE".into(), site.home().join("compiled").display().to_string());
    if let Some(claude) = program(Agent::Claude) {
        env.insert("CLAUDE_CODE_EXECUTABLE_PATH".into(), claude.display().to_string());
        env.insert("ANTHROPIC_BASE_URL".into(), model.into());
        env.insert("ANTHROPIC_API_KEY".into(), "dummy".into());
        // Otherwise a first turn goes on without an MCP server that is slow to connect.
        env.insert("CLAUDE_CODE_MCP_STARTUP_WAIT_MS".into(), "30000".into());
    }
    if let Some(opencode) = program(Agent::OpenCode) {
        lighten_opencode(&opencode, user_home, env)?;
        // OpenCode would download its search program. Codex comes with the same one.
        #[cfg(unix)]
        if let Some(codex) = program(Agent::Codex) {
            let search = codex.with_file_name("../codex-path/rg");
            std::os::unix::fs::symlink(search, user_home.join("opencode-launcher/rg"))?;
        }
    }
    configure(ade_home, model, &UNINSTALLED)?;
    if let Some(codex) = program(Agent::Codex) {
        env.insert("CODEX_EXECUTABLE".into(), codex.display().to_string());
        codex::set_up(&codex, site.home(), user_home, model, env).await?;
    }
    Ok(())
}

/// The model poses as Ollama on its own port, and the usual ports are left alone. JSON is YAML.
pub(super) fn configure(ade_home: &Path, model: &str, disabled: &[&str]) -> Result<()> {
    let providers = json!({
        "ollama": {"endpoint": model, "autoDetect": false},
        "lmstudio": {"enabled": false},
    });
    let config = json!({"ai": {"localProviders": providers, "disabledProviders": disabled}});
    write(&ade_home.join("personal-chats/state/.ade/local.yaml"), &config.to_string())
}

/// Spares OpenCode the half of its start that the lab has no use for: reading its catalog of
/// hosted models, and trying to install its plugin package.
///
/// For a thread with MCP servers the runtime drops OpenCode's variables and gives it another
/// configuration folder, so a script on `PATH` sees to both.
fn lighten_opencode(program: &Path, user_home: &Path, env: &mut Env) -> Result<()> {
    let config = user_home.join(".config/opencode");
    let installed = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
    write(&config.join("package-lock.json"), &installed.to_string())?;
    std::fs::create_dir(config.join("node_modules"))?;
    let catalog = config.join("no-models.json");
    write(&catalog, "{}")?;

    let folder = user_home.join("opencode-launcher");
    let [program, config, catalog] = [program, &config, &catalog].map(Path::display);
    let script = format!(
        r#"#!/bin/sh
export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_MODELS_PATH='{catalog}'
if [ -n "$OPENCODE_CONFIG_DIR" ]; then
    mkdir -p "$OPENCODE_CONFIG_DIR/node_modules"
    cp '{config}/package-lock.json' "$OPENCODE_CONFIG_DIR"
fi
exec '{program}' "$@"
"#
    );
    write(&folder.join("opencode"), &script)?;
    #[cfg(unix)]
    std::fs::set_permissions(
        folder.join("opencode"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )?;
    env.insert("PATH".into(), format!("{}:{}", folder.display(), env["PATH"]));
    Ok(())
}
