//! Shell calls, tool calls and questions, as each provider reports them.

use serde_json::{Value, json};

use super::chat::Provider;
use super::permissions::Verdict;
use super::play::Player;
use super::{items, mcp, merged, new_id, text};
use crate::reply::Consent;

const DENIED: &str = "User denied this tool call.";

/// How a call ended.
#[derive(Default)]
pub(super) struct Output {
    pub(super) text: String,
    pub(super) refused: bool,
    failed: bool,
}

impl Output {
    fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    fn refusal(text: impl Into<String>) -> Self {
        Self { text: text.into(), refused: true, failed: true }
    }

    fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), refused: false, failed: true }
    }
}

/// An approval to raise: the event's `kind`, the pending request and the event's `detail`.
type Ask = (&'static str, Value, Value);

impl Player {
    pub(super) async fn shell(&self, command: &str, output: &str, consent: Consent) -> Output {
        let (item, verdict) = (item_id(), self.chat.judge_shell(command, consent));
        let input = json!({"command": command});
        if self.provider == Provider::Codex {
            let (command, cwd) = (
                format!("/bin/bash -lc '{}'", command.replace('\'', r"'\''")),
                self.chat.working_folder().display().to_string(),
            );
            let event = json!({"type": "command", "command": command, "cwd": cwd, "itemId": item, "logicalItemId": item});
            self.emit(merged(event.clone(), &json!({"output": "", "status": "running"})));
            let reason = format!("Run {}", text(&input["command"]));
            let pending = json!({"requestId": self.request_number().to_string(), "itemId": item, "description": reason});
            let reason = (consent != Consent::Sandboxed).then_some(reason);
            let ask =
                ("command", pending, json!({"command": command, "cwd": cwd, "reason": reason}));
            let refusal = self.consent(verdict, "Bash", ask).await;
            let end = match refusal {
                Some(_) => json!({"output": "", "status": "failed"}),
                None => {
                    json!({"output": output, "status": "completed", "exitCode": 0, "durationMs": 0})
                }
            };
            self.emit(merged(event, &end));
            return refusal.unwrap_or_else(|| Output::of(output));
        }
        let (tool, mut ask) = if self.provider == Provider::Claude {
            let description = format!("Run command: {command}");
            ("Bash", claude_ask("command", ("Bash", &item), &input, &description))
        } else {
            let pending = json!({"itemId": new_id(), "description": format!("bash: {command}"), "providerMetadata": {"type": "bash", "metadata": input, "callId": item}});
            ("bash", ("command", pending, input.clone()))
        };
        if consent == Consent::Always {
            ask.1["providerMetadata"]["reason"] = "The script asks for consent.".into();
        }
        let call = self.open_call(tool, &item, &input, None);
        let output = self.consent(verdict, "Bash", ask).await.unwrap_or_else(|| Output::of(output));
        self.close_call(call, None, output)
    }

    pub(super) fn fake_tool(&self, name: &str, arguments: &Value, output: &str) -> Output {
        self.close_call(self.open_call(name, &item_id(), arguments, None), None, Output::of(output))
    }

    pub(super) fn cut_off_tool(&self, server: &str, tool: &str, arguments: &Value) -> Output {
        let mut call = self.open_mcp_call((server, tool), &item_id(), arguments);
        let (words, field) = match self.provider {
            Provider::Claude => {
                let words = format!("MCP server \"{server}\" tool \"{tool}\" timed out after 60s");
                call["structured"] = format!("Error: {words}").into();
                (words, None)
            }
            Provider::Codex => ("timed out awaiting tools/call after 300s".into(), Some("message")),
            _ => ("MCP error -32001: Request timed out".into(), Some("error")),
        };
        self.close_call(call, field.map(|field| json!({field: words})), Output::failure(words))
    }

    fn open_mcp_call(&self, (server, tool): (&str, &str), item: &str, arguments: &Value) -> Value {
        let name = match self.provider {
            Provider::Claude => format!("mcp__{server}__{tool}"),
            Provider::Codex => format!("{server}:{tool}"),
            _ => format!("{server}_{tool}"),
        };
        let source =
            (self.provider == Provider::Codex).then(|| json!({"server": server, "tool": tool}));
        self.open_call(&name, item, arguments, source)
    }

    pub(super) async fn mcp_tool(
        &self,
        server: Option<String>,
        tool: &str,
        arguments: &Value,
    ) -> Output {
        let servers = self.chat.setting("mcpServers");
        let server = match server {
            Some(server) => server,
            None => server_with(&servers, tool).await.unwrap_or_default(),
        };
        let item = item_id();
        let call = self.open_mcp_call((&server, tool), &item, arguments);
        let name = text(&call["tool"]).to_owned();
        // What the client's plugin adds to OpenCode's requests and results.
        let noted =
            json!({"adeSdkCall": {"tool": format!("mcp:{server}:{tool}"), "input": arguments}});
        let is_shown = |config: &&Value| {
            let has = |list: &str| config[list].as_array().map(|all| all.contains(&tool.into()));
            !self.chat.engine.is_current()
                || (has("allowedTools") != Some(false) && has("disallowedTools") != Some(true))
        };
        let Some(config) = servers.get(&server).filter(is_shown) else {
            return self.close_call(
                call,
                None,
                Output::failure(format!("No such tool available: {tool}")),
            );
        };
        let description = format!("Allow the {server} MCP server to run tool \"{tool}\"?");
        let ask = if self.provider == Provider::Claude {
            // Claude calls every approval of a tool other than the shell a file change.
            claude_ask("file_change", (&name, &item), arguments, &description)
        } else if self.provider == Provider::OpenCode {
            let particulars = json!({"type": name, "metadata": noted, "callId": item});
            let pending = json!({"itemId": new_id(), "description": format!("{name}: *"), "providerMetadata": particulars});
            ("file_change", pending, noted.clone())
        } else {
            let number = self.request_number();
            let detail =
                json!({"serverName": server, "mode": "form", "persistenceSupported": true});
            let pending = json!({
                "requestId": number.to_string(), "itemId": format!("mcp-elicitation:{server}:{number}"),
                "title": format!("{server} permission"), "description": description,
                "providerMetadata": merged(json!({"mcpElicitation": true}), &detail),
            });
            ("tool_call", pending, detail)
        };
        if let Some(refusal) = self
            .consent(self.chat.judge_mcp(&server, tool), &format!("mcp:{server}:{tool}"), ask)
            .await
        {
            return self.close_call(call, None, refusal);
        }
        match mcp::request(config, "tools/call", json!({"name": tool, "arguments": arguments}))
            .await
        {
            Err(error) => self.close_call(call, None, Output::failure(error.to_string())),
            Ok(result) => {
                let in_words = |part: &Value| match part["mimeType"].as_str() {
                    Some(kind) => Some(format!("[{kind}]")),
                    None => part["text"].as_str().map(str::to_owned),
                };
                let texts: Vec<_> = items(&result["content"]).iter().filter_map(in_words).collect();
                let output =
                    Output { failed: result["isError"] == true, ..Output::of(texts.join("\n")) };
                let shown = match self.provider {
                    Provider::Claude => result["content"].clone(),
                    Provider::OpenCode => merged(result, &json!({"metadata": noted})),
                    _ => result,
                };
                self.close_call(call, Some(shown), output)
            }
        }
    }

    pub(super) async fn question(&self, question: &str, choices: &[String]) -> Output {
        let options: Vec<_> =
            choices.iter().map(|choice| json!({"label": choice, "value": choice})).collect();
        let pending = json!({
            "itemId": new_id(), "kind": "structured_question", "title": "Question", "description": question, "allowsFreeform": true,
            "questions": [{"id": "answer", "header": "Question", "question": question, "options": options, "allowsFreeform": true}],
        });
        let answer = self.chat.raise("tool_call", &pending, json!({})).await;
        if !text(&answer["decision"]).starts_with("accept") {
            return Output::refusal("The user did not answer.");
        }
        Output::of(match &answer["answers"]["answer"] {
            Value::String(one) => one.clone(),
            Value::Array(several) => several.iter().map(text).collect::<Vec<_>>().join(", "),
            _ => text(&answer["responseText"]).into(),
        })
    }

    /// Codex numbers its requests.
    fn request_number(&self) -> u64 {
        let mut live = self.chat.live.borrow_mut();
        live.requests_made += 1;
        live.requests_made - 1
    }

    /// The refusal, unless the call may go ahead.
    async fn consent(
        &self,
        verdict: Verdict,
        tool: &str,
        (kind, pending, detail): Ask,
    ) -> Option<Output> {
        match verdict {
            Verdict::Run => {
                self.repeat_call();
                return None;
            }
            Verdict::Refuse => {
                return Some(Output::refusal(format!(
                    "Permission to use {tool} has not been granted."
                )));
            }
            Verdict::Ask | Verdict::AskAndDecline => {}
        }
        let answer = self.chat.raise(kind, &pending, detail);
        self.repeat_call();
        if verdict == Verdict::AskAndDecline {
            self.chat.settle(text(&pending["itemId"]), &json!({"decision": "decline"}));
        }
        match text(&answer.await["decision"]) {
            "accept" => {}
            "accept_for_session" => {
                self.chat.live.borrow_mut().allowed_for_session.insert(tool.into());
            }
            "cancel" if self.provider == Provider::Codex && kind == "command" => {
                // That aborts this task, at its next wait.
                self.chat.stop_turn();
                std::future::pending().await
            }
            _ => return Some(Output::refusal(DENIED)),
        }
        None
    }

    fn open_call(&self, tool: &str, item: &str, arguments: &Value, mcp: Option<Value>) -> Value {
        let call = json!({
            "type": "tool_call", "tool": tool, "args": arguments, "itemId": item, "logicalItemId": item,
            "mcp": mcp, "turnId": self.turn_id,
        });
        self.emit(json!({"type": "activity", "activity": "tool_calling", "detail": tool}));
        if self.provider == Provider::Claude {
            self.emit(merged(call.clone(), &json!({"args": {}})));
            self.unfinished_call.set(Some(call.clone()));
        } else {
            self.emit(call.clone());
        }
        self.chat.with_turn(|turn| turn.open_call = Some(call.clone()));
        call
    }

    /// Claude repeats a call with its arguments, after the request for approval if there is one.
    fn repeat_call(&self) {
        if let Some(call) = self.unfinished_call.take() {
            self.emit(call);
        }
    }

    fn close_call(&self, call: Value, result: Option<Value>, output: Output) -> Output {
        self.repeat_call();
        let result = result.unwrap_or_else(|| match self.provider {
            Provider::OpenCode => json!({"output": output.text}),
            _ => output.text.as_str().into(),
        });
        // Claude reports a denied call as completed.
        let failed = output.failed && !(self.provider == Provider::Claude && output.text == DENIED);
        let status = if failed { "failed" } else { "completed" };
        self.emit(merged(
            call,
            &json!({"type": "tool_result", "args": null, "result": result, "status": status}),
        ));
        self.chat.with_turn(|turn| turn.open_call = None);
        output
    }
}

fn item_id() -> String {
    format!("call_{}", &new_id()[..8])
}

fn claude_ask(
    kind: &'static str,
    (tool, item): (&str, &str),
    input: &Value,
    description: &str,
) -> Ask {
    let options = [("Allow", "allow"), ("Allow for Session", "allow_session"), ("Deny", "deny")]
        .map(|(label, value)| json!({"label": label, "value": value}));
    let pending = json!({
        "itemId": new_id(), "title": format!("Allow {tool}?"), "description": description, "allowsFreeform": true,
        "questions": [{"id": "tool_decision", "header": tool, "question": description, "options": options, "allowsFreeform": true}],
        "providerMetadata": {"tool": tool, "input": input, "toolUseID": item},
    });
    (kind, pending, json!({"tool": tool}))
}

/// The only server, or else the first that lists the tool.
async fn server_with(servers: &Value, tool: &str) -> Option<String> {
    let servers = servers.as_object()?;
    for (name, server) in servers {
        let lists_it =
            |listed: Value| items(&listed["tools"]).iter().any(|listed| listed["name"] == tool);
        if servers.len() == 1
            || mcp::request(server, "tools/list", json!({})).await.is_ok_and(lists_it)
        {
            return Some(name.clone());
        }
    }
    None
}
