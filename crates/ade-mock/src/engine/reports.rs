//! How well each provider honours a session's configuration.

use serde_json::{Value, json};

use super::{compact, items, text};

/// The four capability reports of a summary, for the options that it has.
pub(super) fn of(summary: &Value) -> Value {
    let provider = text(&summary["provider"]);
    let mechanism = format!("the mock's stand-in for {provider}");
    let caveat = |holds: bool, words: &'static str| (!holds).then_some(words);

    let mcp = (summary["mcpServers"].is_object() || summary["strictMcpConfig"] == true).then(|| {
        let level = match provider {
            "claude" => "enforced",
            "pi" => "unsupported",
            _ => "best-effort",
        };
        let strict = summary["strictMcpConfig"] != false;
        json!({
            "level": level, "mechanism": mechanism, "delivered": provider != "pi", "strictRequested": strict,
            "residual": caveat(level == "enforced" || !strict, "Servers from the user's own settings may still load."),
        })
    });
    let instructions = summary["instructions"]["mode"].as_str().map(|mode| {
        let applied = !matches!(provider, "cursor" | "droid");
        json!({
            "level": if applied { "applied" } else { "best-effort" }, "mode": mode, "mechanism": mechanism,
            "detail": caveat(applied, "The text shares a prompt with the runtime's own."),
        })
    });
    let sources = summary["settingSources"].as_str().map(|value| {
        let level = match (provider, value) {
            ("claude", _) => "applied",
            ("codex", "project" | "all") => "best-effort",
            _ => "ignored",
        };
        json!({
            "level": level, "value": value, "mechanism": mechanism,
            "detail": caveat(level == "applied", "The provider decides which settings it reads."),
        })
    });
    let policy = &summary["permissionPolicy"];
    let permissions = policy["fallback"].as_str().map(|fallback| {
        let is_one_mcp_tool =
            |rule: &Value| text(rule).starts_with("mcp") && !text(rule).ends_with('*');
        let level = match (provider, fallback) {
            ("claude", "deny") if !items(&policy["allowedTools"]).iter().any(is_one_mcp_tool) => {
                "enforced"
            }
            ("claude" | "codex", _) => "best-effort",
            _ => "unsupported",
        };
        json!({
            "level": level, "mechanism": mechanism,
            "residual": caveat(level == "enforced", "Some calls never reach the policy."),
        })
    });
    compact(json!({
        "mcpCapability": mcp, "instructionsCapability": instructions,
        "settingSourcesCapability": sources, "permissionCapability": permissions,
    }))
}
