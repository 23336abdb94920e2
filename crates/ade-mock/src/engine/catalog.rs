//! Models and providers.

use serde_json::{Value, json};

use super::accounts::WITH_ACCOUNTS;
use super::{Engine, merged, now, text};

/// Key, name and login command. The first three are installed.
const PROVIDERS: [(&str, &str, &str); 6] = [
    ("claude", "Claude Code", "claude auth login"),
    ("codex", "Codex CLI", "codex login"),
    ("opencode", "OpenCode", "opencode auth login"),
    ("cursor", "Cursor", "cursor-agent login"),
    ("droid", "Droid", "droid"),
    ("pi", "Pi", "pi"),
];

/// Those that only the current profile has.
const NEWER_PROVIDERS: [&str; 7] =
    ["antigravity", "copilot", "devin", "grok", "kimi", "muse", "qwen"];

/// Provider, id, name, and whether it is the provider's default.
const MODELS: [(&str, &str, &str, bool); 7] = [
    ("claude", "anthropic/claude-opus-5-5", "Claude Opus 5.5", true),
    ("claude", "anthropic/claude-sonnet-5", "Claude Sonnet 5", false),
    ("claude", "anthropic/claude-haiku-4-5", "Claude Haiku 4.5", false),
    ("codex", "openai/gpt-6-astra", "GPT-6 Astra", true),
    ("codex", "openai/gpt-5.6-sol", "GPT-5.6 Sol", false),
    ("codex", "openai/gpt-5.5", "GPT-5.5", false),
    ("opencode", "opencode/ollama/lab-model", "lab-model", false),
];

pub(super) const EFFORTS: [&str; 4] = ["low", "medium", "high", "xhigh"];

fn model(provider: &str, id: &str, name: &str, is_default: bool) -> Value {
    let (vendor, short) = id.split_once('/').unwrap_or((provider, id));
    // OpenCode runs local models, but the catalog groups them by their server.
    let server = ["ollama", "lmstudio"].into_iter().find(|name| short.starts_with(name));
    json!({
        "id": id, "runtimeModelId": if provider == "opencode" { id } else { short },
        "displayName": name, "description": null,
        "provider": provider, "providerKey": vendor, "groupKey": server.unwrap_or(provider),
        "isDefault": is_default, "isAvailable": true, "connected": true, "requiresConfiguration": false,
        "reasoningEfforts": EFFORTS.map(|effort| json!({"effort": effort, "description": effort})),
        "defaultReasoningEffort": "medium",
    })
}

fn group_name(provider: &str) -> &str {
    match provider {
        "claude" => "Claude",
        "codex" => "Codex",
        "opencode" => "OpenCode",
        "ollama" => "Ollama",
        other => other,
    }
}

/// A newer runtime downloads its providers, and so has no command that installs one.
fn newer_status(provider: &str) -> Value {
    let has_accounts = WITH_ACCOUNTS.contains(&provider);
    let is_isolated =
        std::env::var("ADE_EMBEDDED_PROVIDER_LOGINS").is_ok_and(|it| it == "isolated");
    json!({
        "installCommand": null, "isolation": if is_isolated { "isolated" } else { "shared" },
        "capabilities": {
            "multipleAccounts": has_accounts, "apiKeys": has_accounts, "presets": true,
            "permissionModes": ["default", "full-auto"], "reasoningEfforts": EFFORTS, "fastMode": has_accounts,
            "signIn": "cli-login", "mcp": if provider == "pi" { "none" } else { "full" },
        },
    })
}

impl Engine {
    fn models(&self) -> Vec<Value> {
        let mut models: Vec<_> = MODELS
            .iter()
            .map(|(provider, id, name, default)| model(provider, id, name, *default))
            .collect();
        for (provider, id, fields) in &self.script.borrow().models {
            match models.iter_mut().find(|model| model["id"] == *id) {
                _ if fields.is_null() => models.retain(|model| model["id"] != *id),
                Some(model) => *model = merged(model.take(), fields),
                None => models.push(merged(model(provider, id, id, false), fields)),
            }
        }
        models
    }

    /// The summary's `provider`, `model` and `modelId` for a model of the catalog.
    pub(super) fn selection(&self, id: &str) -> Option<Value> {
        let model = self
            .models()
            .into_iter()
            .find(|model| model["id"] == id || model["runtimeModelId"] == id)?;
        Some(
            json!({"provider": model["provider"], "model": model["runtimeModelId"], "modelId": model["id"]}),
        )
    }

    pub(super) fn catalog(&self) -> Value {
        let mut groups: Vec<(String, Vec<Value>)> = Vec::new();
        for model in self.models() {
            match groups.iter_mut().find(|(key, _)| model["groupKey"] == *key) {
                Some((_, models)) => models.push(model),
                None => groups.push((text(&model["groupKey"]).into(), vec![model])),
            }
        }
        let groups = groups.iter().map(|(key, models)| {
            json!({"key": key, "displayName": group_name(key), "providers": [{
                "key": models[0]["providerKey"], "displayName": group_name(key), "badgeColor": "#000000",
                "modelCount": models.len(), "subsections": [{"key": key, "label": "", "models": models}],
            }]})
        });
        json!({"fetchedAt": now(), "stale": false, "groups": groups.collect::<Vec<_>>()})
    }

    pub(super) fn provider_status(&self) -> Value {
        let checked_at = now();
        let record = |key: &str, name: &str, login: Option<&str>, installed: bool| {
            json!({
                "provider": key, "displayName": name, "installed": installed,
                "binaryPath": installed.then(|| format!("/mock/{key}")), "version": installed.then_some("1.0.0"),
                "authenticated": installed, "authMethod": installed.then_some("api-key"),
                "installCommand": format!("install {key}"), "loginCommand": login, "docsUrl": null,
                "source": "probed", "stale": false, "checkedAt": checked_at, "detail": null,
            })
        };
        let mut providers = serde_json::Map::new();
        for (index, (key, name, login)) in PROVIDERS.into_iter().enumerate() {
            providers.insert(key.into(), record(key, name, Some(login), index < 3));
        }
        if self.is_current() {
            providers
                .extend(NEWER_PROVIDERS.map(|key| (key.into(), record(key, key, None, false))));
            for (key, status) in &mut providers {
                *status = merged(status.take(), &newer_status(key));
            }
        }
        for (key, fields) in &self.script.borrow().providers {
            let known = providers.remove(key).unwrap_or_else(|| record(key, key, None, true));
            if !fields.is_null() {
                providers.insert(key.clone(), merged(known, fields));
            }
        }
        for status in
            providers.values_mut().filter(|it| it["installed"] == false && self.is_current())
        {
            if status["detail"].is_null() {
                status["detail"] = "It has not been downloaded.".into();
            }
        }
        json!({"checkedAt": checked_at, "providers": providers})
    }

    /// Only the script makes a turn fail for this, so that every provider can be tried.
    pub(super) fn is_uninstalled(&self, provider: &str) -> bool {
        let script = self.script.borrow();
        let mut changes = script.providers.iter().rev().filter(|(key, _)| key == provider);
        changes.find_map(|(_, fields)| fields["installed"].as_bool()) == Some(false)
    }

    /// The `errorInfo` of a provider that is `missing` or `unauthenticated`.
    pub(super) fn provider_trouble(&self, provider: &str, trouble: &str) -> Value {
        let status = &self.provider_status()["providers"][provider];
        json!({
            "category": if trouble == "missing" { "agent_cli_missing" } else { "agent_cli_auth" },
            "provider": status["displayName"],
            "agentCli": {
                "agent": provider, "displayName": status["displayName"], "category": trouble,
                "installCommand": status["installCommand"], "authCommand": status["loginCommand"],
            },
        })
    }
}
