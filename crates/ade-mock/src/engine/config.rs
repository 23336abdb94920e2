//! `create` and `updateSession`, with the checks that the runtime makes and no others.

use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::catalog::EFFORTS;
use super::chat::{Chat, Provider, Record};
use super::{Engine, Refusal, compact, merged, new_id, now, refuse, required, text};

/// The arguments of `create` that a summary repeats unchecked.
const ECHOED: [&str; 9] = [
    "title",
    "fastMode",
    "permissionMode",
    "claudePermissionMode",
    "codexApprovalPolicy",
    "codexSandbox",
    "opencodePermissionMode",
    "droidPermissionMode",
    "strictMcpConfig",
];

impl Engine {
    pub(super) fn create(self: &Rc<Self>, args: &Value) -> Result<Rc<Chat>, Refusal> {
        let (provider, model) = (required(args, "provider")?, required(args, "model")?);
        let selection = self
            .selection(args["modelId"].as_str().unwrap_or(model))
            .filter(|found| found["provider"] == provider);
        if provider == "opencode"
            && (selection.is_none() || (args["modelId"].is_null() && !self.is_current()))
        {
            return refuse(format!(
                "OpenCode chat requires a known model ID. Select a model from the registry, not '{model}'."
            ));
        }
        self.check_servers(&args["mcpServers"], provider)?;
        let attachment_roots = self.attachment_roots(args)?.unwrap_or_default();
        let cwd = args["requestedCwd"]
            .as_str()
            .map(|cwd| self.checked_folder("requestedCwd", cwd))
            .transpose()?;
        if cwd.as_ref().is_some_and(|cwd| std::fs::create_dir_all(cwd).is_err()) {
            return Err(Refusal::internal());
        }

        let time = now();
        let mut summary = json!({
            "laneId": "mock-lane", "provider": provider, "model": model, "surface": "personal",
            "title": placeholder_title(provider), "reasoningEffort": null, "fastMode": false, "permissionMode": "default",
            "startedAt": time, "lastActivityAt": time, "idleSinceAt": null, "endedAt": null, "archivedAt": null,
            "lastOutputPreview": null, "summary": null, "usageLimitResume": null, "codexTokenUsage": null,
        });
        summary = merged(summary, &provider_defaults(provider));
        summary = merged(summary, &selection.unwrap_or_default());
        let among = |value: &Value, known: &[&str]| known.contains(&text(value));
        let mut options = json!({
            "requestedCwd": cwd.map(|cwd| cwd.to_string_lossy().into_owned()),
            "instructions": args.get("instructions").filter(|given| among(&given["mode"], &["append", "replace"])),
            "settingSources": args.get("settingSources").filter(|given| among(given, &["none", "project", "user", "all"])),
            "permissionPolicy": args.get("permissionPolicy").filter(|given| among(&given["fallback"], &["ask", "deny"])),
            "reasoningEffort": known_effort(args),
            "mcpServers": servers_of(args),
        });
        if self.is_current() {
            // The default stands in for an account that it does not have.
            let (accounts, of) = (self.accounts()?, &args["provider"]);
            let account =
                accounts.find(of, &args["instanceId"]).or(accounts.find(of, &Value::Null));
            options["instanceId"] = account.map(|it| it["id"].clone()).into();
            for name in ["credentialId", "presetId"] {
                options[name] = args[name].clone();
            }
        }
        for name in ECHOED {
            options[name] = args[name].clone();
        }
        let record = Record {
            summary: merged(summary, &compact(options)),
            created_nanos: SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos() as u64,
            manually_named: args["title"].is_string(),
            attachment_roots,
            ..Record::default()
        };
        let chat = self.load(&new_id(), record)?;
        chat.save()?;
        let not_chat = json!({"type": "terminal_session_changed", "event": {"sessionId": chat.id, "reason": "created"}});
        self.bus.borrow_mut().publish(&not_chat.to_string());
        Ok(chat)
    }

    fn check_servers(&self, servers: &Value, provider: &str) -> Result<(), Refusal> {
        check_servers(servers, provider)?;
        for (name, server) in
            servers.as_object().into_iter().flatten().filter(|_| self.is_current())
        {
            let has = |list: &str| server[list].is_array();
            if (has("allowedTools") && provider != "codex")
                || (has("disallowedTools") && !matches!(provider, "codex" | "claude"))
            {
                return refuse(format!(
                    "The tools of server '{name}' cannot be filtered on {provider}."
                ));
            }
        }
        Ok(())
    }

    fn attachment_roots(&self, args: &Value) -> Result<Option<Vec<PathBuf>>, Refusal> {
        let Some(roots) = args["attachmentRoots"].as_array().filter(|_| self.is_current()) else {
            return Ok(None);
        };
        if roots.len() > 32 {
            return refuse("invalid_argument: attachmentRoots takes at most 32 entries.");
        }
        roots
            .iter()
            .map(|root| self.checked_folder("attachmentRoots", text(root)))
            .collect::<Result<_, _>>()
            .map(Some)
    }

    fn checked_folder(&self, name: &str, given: &str) -> Result<PathBuf, Refusal> {
        let path = resolve(given.as_ref());
        let fault = if given.starts_with('~') {
            "must not start with '~'. Expand the home directory yourself and pass an absolute path."
                .into()
        } else if !Path::new(given).is_absolute() {
            format!("must be an absolute path. Received '{given}'.")
        } else if path.parent().is_none() {
            format!("must not be a filesystem root. Received '{given}'.")
        } else if std::env::home_dir().is_some_and(|home| resolve(&home) == path) {
            "must not be the home directory itself. Name a folder inside it.".into()
        } else if path.starts_with(resolve(&self.home)) {
            "must not be inside ADE's own state directory.".into()
        } else {
            return Ok(path);
        };
        refuse(format!("invalid_argument: {name} {fault}"))
    }
}

impl Chat {
    pub(super) fn update(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let engine = &self.engine;
        let mut changes = match args["modelId"].as_str() {
            Some(id) => {
                engine.selection(id).map_or_else(|| refuse(format!("Unknown model '{id}'.")), Ok)?
            }
            None => json!({"provider": self.setting("provider")}),
        };
        let mut servers = self.setting("mcpServers");
        if engine.is_current() && args["mcpServers"].is_object() {
            if self.turn_id().is_some() && !engine.has_capability("deferredMcpUpdates") {
                return Err(Refusal::coded(
                    "turn_in_flight",
                    "MCP servers cannot be replaced during a turn.",
                ));
            }
            servers = json!(servers_of(args));
            changes["mcpServers"] = servers.clone();
        }
        engine.check_servers(&servers, text(&changes["provider"]))?;
        if let Some(members) = changes.as_object_mut().filter(|_| self.turn_id().is_some())
            && let Some(servers) = members.remove("mcpServers")
        {
            self.live.borrow_mut().pending_servers = Some(servers);
        }
        if let Some(roots) = engine.attachment_roots(args)? {
            self.record.borrow_mut().attachment_roots = roots;
        }
        let modes = ["permissionMode", "codexApprovalPolicy", "codexSandbox", "asksAbout"];
        for name in modes.into_iter().chain(["fastMode"]) {
            if let Some(value) = args.get(name) {
                changes[name] = value.clone();
            }
        }
        if args.get("reasoningEffort").is_some() {
            changes["reasoningEffort"] = known_effort(args).into();
        }
        if args["modelId"].is_string() {
            if self.setting("title") == placeholder_title(text(&self.setting("provider"))) {
                changes["title"] = placeholder_title(text(&changes["provider"])).into();
            }
            self.leave_model(&changes);
        }
        if let Some(title) = args.get("title") {
            let named = args["manuallyNamed"].as_bool().unwrap_or(title.is_string());
            changes["title"] =
                title.as_str().unwrap_or(placeholder_title(text(&changes["provider"]))).into();
            self.record.borrow_mut().manually_named = named;
            self.emit_live(json!({"type": "session_meta_updated", "title": changes["title"], "manuallyNamed": named}));
        }
        self.set(changes)?;

        let mut reply = self.summary();
        if let Some(members) = reply.as_object_mut().filter(|_| !engine.is_current()) {
            // 1.2.77 answers with its engine's own session object.
            members.insert("id".into(), self.id.as_str().into());
            members.insert("createdAt".into(), self.setting("startedAt"));
            for name in [
                "sessionId",
                "title",
                "startedAt",
                "endedAt",
                "archivedAt",
                "lastOutputPreview",
                "summary",
            ] {
                members.remove(name);
            }
        }
        Ok(reply)
    }

    fn leave_model(self: &Rc<Self>, to: &Value) {
        // Codex changes its model in place, and a running turn goes on.
        let stays_on_codex = self.provider() == Provider::Codex && to["provider"] == "codex";
        if to["modelId"] == self.setting("modelId") || stays_on_codex {
            return;
        }
        if self.provider() == Provider::Claude {
            self.stop_turn();
        } else if let Some(turn) = self.live.borrow_mut().turn.take() {
            // The provider is torn down, and its turn gets no closing event.
            turn.task.abort();
        }
        if to["provider"] != self.setting("provider") {
            self.record.borrow_mut().codex_total = None;
            self.live.borrow_mut().list_cost = 0.0;
            self.live.borrow_mut().has_run = false;
            self.emit(json!({
                "type": "model_handoff", "fromProvider": self.setting("provider"), "toProvider": to["provider"],
                "fromModelId": self.setting("modelId"), "toModelId": to["modelId"],
            }));
        }
    }

    /// 1.2.77 takes a path inside the working folder only if it is relative.
    pub(super) fn check_attachments(&self, attachments: &[Value]) -> Result<(), Refusal> {
        let cwd = self.working_folder();
        for given in attachments
            .iter()
            .filter(|given| given["type"] != "image-url")
            .map(|given| text(&given["path"]))
        {
            let mut roots = self.record.borrow().attachment_roots.clone();
            roots.push(self.engine.state_folder());
            if self.engine.is_current() || Path::new(given).is_relative() {
                roots.push(cwd.clone());
            }
            let path = resolve(&cwd.join(given));
            if !roots.iter().any(|root| path.starts_with(resolve(root))) {
                return refuse(format!(
                    "Attachment path must stay within the project root: {given}"
                ));
            }
        }
        Ok(())
    }
}

/// Follows links part by part, and keeps the parts that do not exist as they are written.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => {
                resolved.push(name);
                resolved = dunce::canonicalize(&resolved).unwrap_or(resolved);
            }
            other => resolved.push(other),
        }
    }
    resolved
}

fn known_effort(args: &Value) -> Option<&'static str> {
    EFFORTS.into_iter().find(|known| known.eq_ignore_ascii_case(text(&args["reasoningEffort"])))
}

fn placeholder_title(provider: &str) -> &'static str {
    match provider {
        "claude" => "Claude Chat",
        "codex" => "Codex Chat",
        _ => "AI Chat",
    }
}

fn provider_defaults(provider: &str) -> Value {
    match provider {
        "claude" => json!({"claudePermissionMode": "default"}),
        "codex" => {
            json!({"reasoningEffort": "medium", "codexApprovalPolicy": "on-request", "codexSandbox": "workspace-write"})
        }
        _ => json!({"opencodePermissionMode": "edit"}),
    }
}

/// An empty map counts as none.
fn servers_of(args: &Value) -> Option<&Value> {
    args.get("mcpServers")
        .filter(|servers| servers.as_object().is_some_and(|servers| !servers.is_empty()))
}

fn check_servers(servers: &Value, provider: &str) -> Result<(), Refusal> {
    let Some(servers) = servers.as_object() else { return Ok(()) };
    if servers.len() > 32 {
        return refuse("Invalid mcpServers: at most 32 servers are allowed.");
    }
    for (name, server) in servers {
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let is_web =
            ["http://", "https://"].iter().any(|scheme| text(&server["url"]).starts_with(scheme));
        let fault = match text(&server["type"]) {
            _ if !(1..=64).contains(&name.len()) || !name.chars().all(plain) => {
                "has an invalid name".into()
            }
            _ if matches!(name.as_str(), "computer_use" | "ade-cto" | "daex-cto") => {
                "has a reserved name".into()
            }
            _ if provider == "pi" => "cannot be used on Pi".into(),
            "sse" if provider == "codex" => "is type 'sse', which Codex does not support".into(),
            kind @ ("http" | "sse") if !is_web => format!("is type '{kind}' and needs a url"),
            "stdio" if text(&server["command"]).trim().is_empty() => {
                "is type 'stdio' and needs a command".into()
            }
            "http" | "sse" | "stdio" => continue,
            _ => String::from("has no known type"),
        };
        return refuse(format!("Invalid mcpServers: server '{name}' {fault}."));
    }
    Ok(())
}
