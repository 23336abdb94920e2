//! Codex, whose sandbox can be given the very folders that a thread has.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::codex_rules::{Shell, restrict};
use super::read_config;
use crate::launchers::KEPT;
use crate::logins::CODEX_HOME;
use crate::variables::Lookup;
use crate::{Plan, Reach, Variables};

/// What a project can start programs by.
pub(crate) const PROJECT_FILES: &[&str] = &[".codex/config.toml", ".codex/hooks.json"];

/// The user's `config.toml`.
pub(crate) struct Config(Value);

impl Config {
    fn file(variables: &Variables) -> PathBuf {
        CODEX_HOME.in_use(variables).join("config.toml")
    }

    pub(crate) fn read(variables: &Variables) -> Self {
        Self::in_file(&Self::file(variables))
    }

    fn in_file(file: &Path) -> Self {
        Self(read_config(file, |text| toml::from_str(text)).unwrap_or_default())
    }

    /// The file, if it has any MCP server.
    pub(crate) fn file_with_servers(variables: &Variables) -> Option<PathBuf> {
        Self::read(variables).table("mcp_servers").next().map(|_| Self::file(variables))
    }

    fn table(&self, name: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.0[name].as_object().into_iter().flatten()
    }

    /// The variables in which it says that keys and headers are.
    pub(crate) fn variables(&self) -> Vec<String> {
        let entries = self.table("model_providers").chain(self.table("mcp_servers"));
        let names = entries.flat_map(|(_, entry)| {
            let headers = entry["env_http_headers"].as_object().into_iter().flat_map(Map::values);
            let listed = entry["env_vars"].as_array().into_iter().flatten();
            [&entry["env_key"], &entry["bearer_token_env_var"]]
                .into_iter()
                .chain(headers)
                .chain(listed)
        });
        names.filter_map(Value::as_str).map(str::to_owned).collect()
    }
}

/// The value of each `-c`. `reach` is `None` for a session that no thread of ours has.
pub(crate) fn settings(
    variables: &Variables,
    plan: &Plan,
    reach: Option<&Reach>,
    programs: &[PathBuf],
    (shell, further_features): (Shell, &[String]),
) -> Result<Vec<String>, toml::ser::Error> {
    let kept: Vec<_> = variables.text(KEPT).unwrap_or_default().split(' ').collect();
    let mut all = json!({
        "shell_environment_policy":
            {"inherit": "all", "ignore_default_excludes": true, "include_only": kept},
        // Both would run the user's profile, and bring its variables in.
        "allow_login_shell": false,
        "features.shell_snapshot": false,
        // What one thread says would be told to the next.
        "features.memories": false,
        "check_for_update_on_startup": false,
        "mcp_servers": servers(variables, plan),
    });
    if variables.text("DO_NOT_TRACK").is_some() {
        all["analytics.enabled"] = false.into();
    }
    if !plan.loads_user_servers {
        (all["features.apps"], all["features.plugins"]) = (false.into(), false.into());
    }
    if let Some(reach) = reach {
        // Left undecided, Codex would trust the folder, and write that into the user's file.
        let level =
            json!({"trust_level": if plan.trusts_folder() { "trusted" } else { "untrusted" }});
        let folders = reach.cwd.ancestors().chain(reach.address.ancestors());
        all["projects"] = folders.map(|folder| (text(folder), level.clone())).collect();
        all["shell_environment_policy"]["set"] = json!({
            "TMPDIR": text(&reach.scratch),
            // The launcher may have borrowed it.
            "LOGNAME": variables.text("LOGNAME").unwrap_or_default(),
        });
        all["shell_environment_policy"]["include_only"] = [&kept[..], &["TMPDIR"]].concat().into();
    }
    if !plan.allows_all() {
        all["default_permissions"] = "ade-sdk".into();
        all["permissions.ade-sdk.filesystem"] = filesystem(plan, shell, reach, programs);
        all["approval_policy"] = "on-request".into();
    }
    if shell != Shell::Free {
        all["approvals_reviewer"] = "user".into();
    }
    if plan.is_governed() {
        restrict(&mut all, plan, shell, further_features);
    }
    let all = all.as_object().into_iter().flatten();
    all.map(|(name, value)| Ok(format!("{name}={}", one_line(value)?))).collect()
}

/// Each entry is whole by itself, since Codex refuses one that says neither `url` nor `command`.
fn servers(variables: &Variables, plan: &Plan) -> Value {
    // An account has a file of its own, into which the runtime copies the user's servers.
    let homes = CODEX_HOME.all_in_use(variables).into_iter().rev();
    let configs: Vec<_> = homes.map(|home| Config::in_file(&home.join("config.toml"))).collect();
    let all = configs.iter().flat_map(|config| config.table("mcp_servers"));
    let mut servers = Map::new();
    for (name, server) in all.filter(|_| !plan.loads_user_servers) {
        let transport = if server["url"].is_null() { "command" } else { "url" };
        servers.insert(name.clone(), json!({"enabled": false, transport: "off"}));
    }
    servers.into()
}

fn filesystem(plan: &Plan, shell: Shell, reach: Option<&Reach>, programs: &[PathBuf]) -> Value {
    let mut rights = json!({":minimal": "read"});
    let mut grant = |folder: &Path, right: &str| rights[text(folder)] = right.into();
    programs.iter().for_each(|folder| grant(folder, "read"));
    let Some(reach) = reach else {
        rights[":workspace_roots"] = "write".into();
        return rights;
    };
    let rules = plan.rules();
    let own: Vec<_> = reach.writable.iter().chain([&reach.cwd]).collect();
    let may_read =
        rules.as_ref().is_none_or(|it| it.allows("Read") || it.allows("Bash") || it.asks());
    if may_read && plan.admits("Read") {
        own.iter().copied().chain(&reach.readable).for_each(|folder| grant(folder, "read"));
        // Inside a hidden folder, Codex shows only what can be written.
        grant(&reach.attachments, if reach.hidden.is_some() { "write" } else { "read" });
    }
    reach.root.iter().filter(|_| plan.admits("Read")).for_each(|root| grant(root, "read"));
    // Otherwise a patch asks, and the client allows it.
    let cannot_ask = plan.runtime_rules().is_some_and(|it| !it.asks());
    let mut writable = match &rules {
        Some(rules) if !(rules.allows("Bash") || (cannot_ask && rules.allows("Edit"))) => {
            Vec::new()
        }
        _ => own,
    };
    writable.extend(reach.root.iter().filter(|_| plan.admits("Edit")));
    writable.iter().copied().chain([&reach.scratch]).for_each(|folder| grant(folder, "write"));
    for hidden in reach.all_hidden() {
        // A folder with a grant of its own cannot be renamed, which would uncover what it holds.
        let is_writable = |above: &&Path| writable.iter().any(|folder| above.starts_with(folder));
        hidden.ancestors().skip(1).filter(is_writable).for_each(|above| grant(above, "write"));
    }
    reach.all_hidden().for_each(|folder| grant(folder, "none"));
    if shell == Shell::Sealed {
        // Codex runs no command outside a sandbox that hides anything.
        grant(&reach.scratch.with_file_name("sealed"), "none");
    }
    rights
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn one_line(value: &Value) -> Result<String, toml::ser::Error> {
    Ok(toml::Value::try_from(value)?.to_string())
}
