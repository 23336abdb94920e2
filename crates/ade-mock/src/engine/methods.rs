//! JSON-RPC methods, and the script's overrides of them.

use std::rc::Rc;
use std::task::{Context, Waker};

use serde_json::{Value, json};

use super::accounts::DOMAINS;
use super::connection::Connection;
use super::{Ending, Engine, Host, Refusal, now, one_line, refuse, text, version};
use crate::Call;
use crate::answer::Effect;

const CALL: &str = "personalChats.call";
const SUBSCRIBE: &str = "personalChats.subscribeEvents";

impl Engine {
    pub(super) fn receive(self: &Rc<Self>, connection: &Rc<Connection>, line: &[u8]) {
        if line.is_empty() {
            return;
        }
        let request = match serde_json::from_slice::<Value>(line) {
            Ok(request) if request["method"].is_string() => request,
            parsed => {
                let args = String::from_utf8_lossy(line).into();
                self.calls.borrow_mut().push(Call { action: "malformed".into(), args });
                let refusal = match parsed {
                    _ if !matches!(line[0], b'{' | b'[') => return connection.deaf.set(true),
                    Ok(_) => Refusal::new(-32600, "Invalid request."),
                    Err(error) => Refusal::new(-32700, format!("Parse error: {error}")),
                };
                return connection.reply(&Value::Null, Err(refusal));
            }
        };
        // Most requests never wait. Those are answered here, before any turn takes its next step.
        let mut handling = Box::pin(self.clone().handle(connection.clone(), request));
        if handling.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.spawn(handling);
        }
    }

    async fn handle(self: Rc<Self>, connection: Rc<Connection>, request: Value) {
        let (method, params) = (text(&request["method"]), &request["params"]);
        let reply = |outcome| {
            if let Some(id) = request.get("id") {
                connection.reply(id, outcome);
            }
        };
        if method.starts_with("mock/") {
            connection.control.set(true);
            return reply(self.obey(&request).await.map(|result| result.to_string()));
        }
        let domain =
            method.strip_suffix(".call").filter(|it| DOMAINS.iter().any(|(name, _)| name == it));
        let managing = domain.map(|domain| format!("{domain}.{}", text(&params["action"])));
        let (name, args) = match &managing {
            Some(name) => (name.as_str(), &params["args"]),
            None if method == CALL => (text(&params["action"]), &params["args"]),
            None => (method, params),
        };
        self.calls.borrow_mut().push(Call { action: name.into(), args: args.clone() });
        let effect = self.script.borrow_mut().take_effect(name);
        match effect {
            Effect::Error(error) => return reply(Err(Refusal(one_line(&error)))),
            Effect::Result(result) if method == CALL => {
                return reply(Ok(action_result(name, Some(one_line(&result)))));
            }
            Effect::Result(result) => {
                connection.initialized.set(true);
                return reply(Ok(one_line(&result)));
            }
            Effect::Never => return,
            Effect::Exit { code, reason } => return self.end(Ending::Crash { code, reason }),
            Effect::Delay(delay) => tokio::time::sleep(delay).await,
            Effect::Hold => self.hold(args["sessionId"].as_str()).await,
            Effect::Normal | Effect::HoldReply | Effect::Cut => {}
        }
        let outcome = match method {
            CALL if connection.initialized.get() => {
                self.act(name, args).await.map(|result| action_result(name, result))
            }
            _ if managing.is_some() && self.is_current() => match connection.is_host.get() {
                true => (self.manage(name, args))
                    .map(|it| action_result(text(&params["action"]), Some(it.to_string()))),
                false => refuse("Only the runtime's host may call this."),
            },
            _ => self.serve_method(&connection, method, params),
        };
        match effect {
            Effect::HoldReply => self.hold(args["sessionId"].as_str()).await,
            Effect::Cut => connection.close(),
            _ => {}
        }
        reply(outcome);
        if method == SUBSCRIBE
            && let Err(Refusal(error)) = self.continue_cut_turns()
        {
            tracing::error!(error, "the mock runtime cannot read its sessions");
        }
        if method == SUBSCRIBE && self.script.borrow().crash_after_start {
            self.crash();
        }
    }

    pub(super) fn has_capability(&self, name: &str) -> bool {
        !self.script.borrow().without_capabilities.iter().any(|dropped| dropped == name)
    }

    fn serve_method(
        &self,
        connection: &Connection,
        method: &str,
        params: &Value,
    ) -> Result<String, Refusal> {
        let result = match method {
            "ade/initialize" => {
                connection.initialized.set(true);
                let token = std::env::var("ADE_EMBEDDED_HOST_TOKEN");
                let has_token = token.is_ok_and(|token| params["embeddedHostToken"] == token);
                connection.is_host.set(has_token || self.host == Host::InProcess);
                self.handshake(params)
            }
            _ if !connection.initialized.get() => {
                return Err(Refusal::new(-32600, "Server must be initialized first."));
            }
            "ade/initialized" => json!({}),
            "ping" => json!({"pong": true, "at": now()}),
            "runtime/info" => self.runtime_info(),
            "shutdown" if self.script.borrow().stubborn => json!({}),
            "shutdown" | "exit" => {
                self.end(if method == "exit" {
                    Ending::Crash { code: 0, reason: String::new() }
                } else {
                    Ending::Orderly
                });
                json!({})
            }
            "providers.status" if self.has_capability("providers") => self.provider_status(),
            "personalChats.streamEvents" => return Ok(self.bus.borrow().stream(params)),
            SUBSCRIBE if self.has_capability("pushEvents") => match params["category"].as_str() {
                None | Some("runtime" | "pty" | "orchestrator" | "dag_mutation") => {
                    self.bus.borrow_mut().subscribe(connection, params)
                }
                Some(other) => {
                    return Err(Refusal::new(-32602, format!("Unknown event category '{other}'.")));
                }
            },
            "personalChats.unsubscribeEvents" => {
                let mut subscriptions = connection.subscriptions.borrow_mut();
                let removed =
                    subscriptions.extract_if(.., |id| params["subscriptionId"] == *id).count();
                json!({"removed": removed > 0})
            }
            _ => {
                return Err(Refusal::new(
                    -32602,
                    format!("Method {method} requires params.projectId."),
                ));
            }
        };
        Ok(result.to_string())
    }

    fn runtime_info(&self) -> Value {
        json!({
            "name": "ade-rpc", "version": version(&self.script.borrow()), "pid": std::process::id(),
            "buildHash": null, "defaultRole": "agent", "protocolVersion": 1, "minCompatibleProtocol": 1,
            "multiProject": true,
        })
    }

    fn handshake(&self, params: &Value) -> Value {
        let offered = |mut object: Value| {
            if let Some(members) = object.as_object_mut() {
                members.retain(|name, value| *value != false && self.has_capability(name));
            }
            object
        };
        let chats = offered(json!({
            "version": 1, "actions": self.actions().collect::<Vec<_>>(), "pushEvents": true,
            "mcpServers": true, "updateMcpServers": self.is_current(),
            "mcpToolFilters": self.is_current(), "deferredMcpUpdates": self.is_current(),
        }));
        let providers =
            json!({"status": true, "cacheTtlMs": 60_000, "capabilities": self.is_current()});
        let mut capabilities = offered(json!({
            "actions": {"listChanged": true}, "projects": true, "personalChats": chats,
            "providers": offered(providers), "scripted": true, "hostless": self.host == Host::InProcess,
        }));
        for (domain, _) in DOMAINS.into_iter().filter(|(it, _)| !self.host_actions(it).is_empty()) {
            capabilities[domain] = json!({"actions": self.host_actions(domain)});
        }
        json!({"protocolVersion": params["protocolVersion"], "runtimeInfo": self.runtime_info(), "capabilities": capabilities})
    }
}

/// An action with no value has no `result` member.
fn action_result(action: &str, result: Option<String>) -> String {
    let action = Value::from(action);
    match result {
        Some(result) => format!(r#"{{"action":{action},"result":{result}}}"#),
        None => format!(r#"{{"action":{action}}}"#),
    }
}
