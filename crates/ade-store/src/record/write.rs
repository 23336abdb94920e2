//! Writes a record as its difference from the stored one, so that what we cannot read survives.

use ade_protocol::config::Permissions;
use serde_json::{Map, Value, to_value};

use super::presets::stand_in;
use crate::object::Object;
use crate::{Error, Record, Result};

impl Record {
    /// Puts the record under `key`, and returns it as it will read back.
    pub(crate) fn put(&self, records: &mut Object, key: &str) -> Result<Self> {
        if self.session_id.is_empty() {
            return Err(Error::invalid("its session id is empty"));
        }
        if self.budget.is_some_and(|budget| !budget.is_valid()) {
            return Err(Error::invalid("its budget has no limit, or one that is not 0 or more"));
        }
        let mut stored = records.object(key).unwrap_or_default();
        let before = Self::read(&stored);
        if stored.get::<String>("key").as_deref() != Some(key) {
            stored.set("key", &key.into());
        }
        if before.permissions != self.permissions {
            // A preset that a policy overrode must not come into force when the policy goes.
            stored.remove("permissionPreset");
        }
        if before.has_unreadable_budget && !self.has_unreadable_budget {
            stored.remove("budget");
        }
        stored.apply(&before.members()?, &self.members()?);
        records.set_json(key, stored.print());
        Ok(Self::read(&stored))
    }

    fn members(&self) -> Result<Map<String, Value>> {
        let (preset, policy) = match &self.permissions {
            None => (None, None),
            Some(Permissions::Default) => (Some("default"), None),
            Some(Permissions::AlwaysAllow) => (Some("always-allow"), None),
            Some(Permissions::Policy(policy)) => (None, Some(policy.clone())),
            Some(preset) => {
                let no_form = || Error::invalid("its permissions have no stored form");
                (None, Some(stand_in(preset).ok_or_else(no_form)?))
            }
        };
        let servers = self.mcp_servers.iter().map(|(name, it)| Ok((name.clone(), it.to_json()?)));
        let servers = servers.collect::<serde_json::Result<Map<_, _>>>();
        let payer = self.payer.as_ref();
        let members = [
            ("sessionId", to_value(&self.session_id)),
            ("provider", to_value(&self.provider)),
            ("model", to_value(&self.model)),
            ("modelId", to_value(&self.model_id)),
            ("createdAt", to_value(&self.created_at)),
            ("lastOpenedAt", to_value(&self.last_opened_at)),
            ("title", to_value(&self.title)),
            ("requestedMcp", to_value(self.requested_mcp)),
            ("mcpServers", servers.map(|all| Some(all).filter(|all| !all.is_empty()).into())),
            ("loadUserMcpServers", to_value(self.load_user_mcp_servers)),
            ("instructions", to_value(&self.instructions)),
            ("cwd", to_value(&self.cwd)),
            ("attachmentRoots", to_value(&self.attachment_roots)),
            ("readableDirs", to_value(&self.readable_dirs)),
            ("writableDirs", to_value(&self.writable_dirs)),
            ("acceptsLess", to_value(self.accepts_less)),
            ("confinedByPolicy", to_value(self.is_confined_by_policy)),
            ("settingSources", to_value(&self.setting_sources)),
            ("permissionPolicy", to_value(policy)),
            ("permissionPreset", to_value(preset)),
            ("budget", to_value(self.budget)),
            ("fallbackModels", to_value(Some(&self.fallback_models).filter(|all| !all.is_empty()))),
            ("reasoningEffort", to_value(&self.reasoning_effort)),
            ("instanceId", to_value(payer.map(|it| &it.account))),
            ("credentialId", to_value(payer.map(|it| &it.credential))),
            ("presetId", to_value(payer.map(|it| &it.preset))),
            ("accountProvider", to_value(payer.map(|it| &it.provider))),
            ("mcpServersPending", to_value(self.has_pending_servers.then_some(true))),
        ];
        let mut present = Map::new();
        for (name, value) in members {
            let value = value.map_err(|error| Error::invalid(format!("`{name}`: {error}")))?;
            if !value.is_null() || name == "title" {
                present.insert(name.to_owned(), value);
            }
        }
        Ok(present)
    }
}
