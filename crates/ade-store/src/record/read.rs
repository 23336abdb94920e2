//! Reads a record member by member, so that one odd member hides no other.

use std::path::PathBuf;

use ade_protocol::config::{
    Budget, Fallback, Instructions, PermissionPolicy, Permissions, SettingSources,
};
use serde_json::Value;

use super::presets::meaning_of;
use crate::object::Object;
use crate::{Payer, Record, StoredServer, time};

impl Record {
    /// The record under `key`, if there is one that names a session.
    pub(crate) fn find(records: &Object, key: &str) -> Option<Self> {
        let stored = records.object(key)?;
        let record = Self::read(&stored);
        let has_fallback = |policy: Object| policy.get::<Fallback>("fallback").is_some();
        if policy(&stored).is_some() && !stored.object("permissionPolicy").is_some_and(has_fallback)
        {
            tracing::warn!(
                key,
                "the stored `permissionPolicy` cannot be read, so it denies by default"
            );
        }
        (!record.session_id.is_empty()).then_some(record)
    }

    pub(super) fn read(stored: &Object) -> Self {
        let text = |name| stored.get::<String>(name).filter(|text| !text.is_empty());
        let time = |name| text(name).unwrap_or_else(|| time::EPOCH.to_owned());
        let paths = |name| {
            let is_whole = |all: &Vec<PathBuf>| all.iter().all(|one| !one.as_os_str().is_empty());
            stored.get(name).filter(is_whole)
        };
        let servers = stored.object("mcpServers").unwrap_or_default();
        let server =
            |name: &str| Some((name.to_owned(), StoredServer::read(&servers.object(name)?)?));
        let payer = Payer {
            provider: stored.get("accountProvider").or(stored.get("provider")).unwrap_or_default(),
            account: text("instanceId"),
            credential: text("credentialId"),
            preset: text("presetId"),
        };
        Self {
            session_id: text("sessionId").unwrap_or_default(),
            provider: stored.get("provider").unwrap_or_default(),
            model: text("model").unwrap_or_default(),
            model_id: text("modelId"),
            title: stored.get("title"),
            created_at: time("createdAt"),
            last_opened_at: time("lastOpenedAt"),
            requested_mcp: stored.get("requestedMcp"),
            mcp_servers: servers.names().filter_map(server).collect(),
            load_user_mcp_servers: stored.get("loadUserMcpServers"),
            instructions: stored
                .get::<Instructions>("instructions")
                .filter(|it| it.mode.is_known() && !it.text.is_empty()),
            cwd: text("cwd").map(PathBuf::from),
            attachment_roots: paths("attachmentRoots"),
            readable_dirs: paths("readableDirs"),
            writable_dirs: paths("writableDirs"),
            accepts_less: stored.get("acceptsLess"),
            is_confined_by_policy: stored.get("confinedByPolicy"),
            setting_sources: stored.get("settingSources").filter(SettingSources::is_known),
            permissions: policy(stored).map(meaning_of).or_else(|| preset(stored)),
            budget: budget(stored),
            has_unreadable_budget: stored.json("budget").is_some_and(|json| json != "null")
                && budget(stored).is_none(),
            fallback_models: stored.get("fallbackModels").unwrap_or_default(),
            reasoning_effort: text("reasoningEffort"),
            payer: Some(payer).filter(|payer| !payer.is_empty()),
            has_pending_servers: stored.get("mcpServersPending") == Some(true),
        }
    }
}

/// What cannot be read of a policy allows nothing.
fn policy(record: &Object) -> Option<PermissionPolicy> {
    record.json("permissionPolicy").filter(|json| *json != "null")?;
    let stored = record.object("permissionPolicy").unwrap_or_default();
    let rules = |name| {
        let rules: Vec<Value> = stored.get(name).unwrap_or_default();
        rules.iter().filter_map(Value::as_str).map(str::to_owned).collect()
    };
    let mut policy = PermissionPolicy::new(stored.get("fallback").unwrap_or(Fallback::Deny));
    policy.allowed_tools = rules("allowedTools");
    policy.denied_tools = rules("deniedTools");
    policy.auto_approve_mcp_servers = rules("autoApproveMcpServers");
    policy.sandbox_root = stored.get("sandboxRoot");
    policy.approval_timeout_ms = stored.get("approvalTimeoutMs").or_else(|| {
        let fractional = stored.get::<f64>("approvalTimeoutMs").filter(|millis| *millis > 0.0)?;
        Some(fractional.ceil() as u64)
    });
    Some(policy)
}

fn preset(record: &Object) -> Option<Permissions> {
    match record.get::<String>("permissionPreset")?.as_str() {
        "default" => Some(Permissions::Default),
        "always-allow" => Some(Permissions::AlwaysAllow),
        _ => None,
    }
}

/// A limit of an unknown kind cannot be kept, so it makes the whole budget unreadable.
fn budget(record: &Object) -> Option<Budget> {
    let stored = record.object("budget")?;
    let is_known = stored.names().all(|name| matches!(name, "maxTokens" | "maxCostUsd"));
    record.get("budget").filter(|budget: &Budget| is_known && budget.is_valid())
}
