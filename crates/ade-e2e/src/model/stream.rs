//! A reply as the server-sent events of each API.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};

use ade_mock::{Cue, Delta};
use axum::response::sse::Event;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::reply::{Call, Reply};
use super::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS};
use crate::Agent;

/// Stands for text in an event until the event is a string: no `Value` holds half a surrogate pair.
const TEXT: &str = "<text>";

/// The provider closed the connection, as it does on an interrupt.
pub(super) struct Gone;

pub(super) struct Stream {
    pub(super) agent: Agent,
    pub(super) model: String,
    pub(super) events: mpsc::Sender<Result<Event, Infallible>>,
    pub(super) release: oneshot::Receiver<()>,
}

impl Stream {
    pub(super) async fn play(mut self, reply: Reply) -> Result<(), Gone> {
        match self.agent {
            Agent::Codex => self.responses(reply).await,
            Agent::Claude => self.messages(reply).await,
            Agent::OpenCode => self.chat_completions(reply).await,
        }
    }

    async fn responses(&mut self, reply: Reply) -> Result<(), Gone> {
        let id = fresh_id("resp");
        self.send(json!({"type": "response.created", "response": {"id": id}})).await?;
        let (first, rest) = reply.split();
        for reply in first.into_iter().chain([rest]) {
            self.output_items(reply).await?;
        }
        let usage = json!({
            "input_tokens": INPUT_TOKENS, "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        });
        self.send(json!({"type": "response.completed", "response": {"id": id, "usage": usage}}))
            .await
    }

    async fn output_items(&mut self, reply: Reply) -> Result<(), Gone> {
        let added = |item: &Value| json!({"type": "response.output_item.added", "item": item});
        let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
        if let Reply::Think = reply {
            let mut item = json!({"type": "reasoning", "id": fresh_id("rs"), "summary": []});
            self.send(added(&item)).await?;
            let kind = "response.reasoning_summary_text.delta";
            self.send(json!({"type": kind, "summary_index": 0, "delta": Cue::THOUGHT})).await?;
            item["summary"] = json!([{"type": "summary_text", "text": Cue::THOUGHT}]);
            self.send(done(item)).await?;
        }
        if let Reply::Call(Call { name, namespace, arguments }) = reply {
            let mut call = json!({"id": fresh_id("fc"), "call_id": fresh_id("call"), "name": name});
            // A patch is free text, and no JSON.
            if name == "apply_patch" {
                (call["type"], call["input"]) =
                    ("custom_tool_call".into(), arguments["input"].clone());
            } else {
                (call["type"], call["namespace"]) = ("function_call".into(), namespace.into());
                call["arguments"] = arguments.to_string().into();
            }
            self.send(done(call)).await?;
        } else {
            let mut item = json!({"type": "message", "id": fresh_id("msg"), "role": "assistant", "content": []});
            self.send(added(&item)).await?;
            let delta = json!({"type": "response.output_text.delta", "delta": TEXT});
            let whole = self.speak(reply, delta).await?;
            item["content"] = json!([{"type": "output_text", "text": TEXT}]);
            self.send_text(&done(item), &whole).await?;
        }
        Ok(())
    }

    async fn messages(&mut self, reply: Reply) -> Result<(), Gone> {
        let start = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let stop = |index: u8| json!({"type": "content_block_stop", "index": index});
        let usage = json!({
            "input_tokens": INPUT_TOKENS - CACHED_TOKENS, "output_tokens": 0,
            "cache_read_input_tokens": CACHED_TOKENS, "cache_creation_input_tokens": 0,
        });
        self.send(json!({"type": "message_start", "message": {
            "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": self.model,
            "content": [], "usage": usage,
        }}))
        .await?;
        let (mut index, (first, reply)) = (0, reply.split());
        if let Some(first) = first {
            self.send(start(0, json!({"type": "text", "text": ""}))).await?;
            self.speak(first, delta(0, json!({"type": "text_delta", "text": TEXT}))).await?;
            self.send(stop(0)).await?;
            index = 1;
        }
        if let Reply::Think = reply {
            self.send(start(0, json!({"type": "thinking", "thinking": ""}))).await?;
            self.send(delta(0, json!({"type": "thinking_delta", "thinking": Cue::THOUGHT})))
                .await?;
            self.send(delta(0, json!({"type": "signature_delta", "signature": "c2ln"}))).await?;
            self.send(stop(0)).await?;
            index = 1;
        }
        let reason = if let Reply::Call(Call { name, arguments, .. }) = reply {
            let block =
                json!({"type": "tool_use", "id": fresh_id("toolu"), "name": name, "input": {}});
            let input = json!({"type": "input_json_delta", "partial_json": arguments.to_string()});
            self.send(start(index, block)).await?;
            self.send(delta(index, input)).await?;
            "tool_use"
        } else {
            self.send(start(index, json!({"type": "text", "text": ""}))).await?;
            self.speak(reply, delta(index, json!({"type": "text_delta", "text": TEXT}))).await?;
            "end_turn"
        };
        self.send(stop(index)).await?;
        self.send(json!({
            "type": "message_delta", "delta": {"stop_reason": reason},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        }))
        .await?;
        self.send(json!({"type": "message_stop"})).await
    }

    async fn chat_completions(&mut self, reply: Reply) -> Result<(), Gone> {
        let (id, model) = (fresh_id("chatcmpl"), self.model.clone());
        let chunk = |delta: Value| json!({"id": id, "model": model, "choices": [{"index": 0, "delta": delta}]});
        self.send(chunk(json!({"role": "assistant"}))).await?;
        let (first, reply) = reply.split();
        if let Some(first) = first {
            self.speak(first, chunk(json!({"content": TEXT}))).await?;
        }
        if let Reply::Think = reply {
            self.send(chunk(json!({"reasoning_content": Cue::THOUGHT}))).await?;
        }
        let reason = if let Reply::Call(Call { name, arguments, .. }) = reply {
            self.send(chunk(json!({"tool_calls": [{
                "index": 0, "id": fresh_id("call"), "type": "function",
                "function": {"name": name, "arguments": arguments.to_string()},
            }]})))
            .await?;
            "tool_calls"
        } else {
            self.speak(reply, chunk(json!({"content": TEXT}))).await?;
            "stop"
        };
        let mut last = chunk(json!({}));
        last["choices"][0]["finish_reason"] = reason.into();
        last["usage"] = json!({
            "prompt_tokens": INPUT_TOKENS, "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        });
        self.send(last).await?;
        self.emit(None, "[DONE]").await
    }

    /// Streams the reply's text, one `event` for each delta. Returns it whole, as a JSON literal.
    async fn speak(&mut self, reply: Reply, event: Value) -> Result<String, Gone> {
        let holds = matches!(reply, Reply::Hold(_));
        let deltas = match reply {
            Reply::Text(deltas) | Reply::Hold(deltas) => deltas,
            _ => Box::new(std::iter::once(Delta::new(Cue::CONCLUSION))),
        };
        let mut whole = String::new();
        for (index, delta) in deltas.enumerate() {
            if holds && index == 1 {
                tokio::select! {
                    _ = &mut self.release => {}
                    () = self.events.closed() => return Err(Gone),
                }
            }
            if !delta.pause().is_zero() {
                tokio::time::sleep(delta.pause()).await;
            }
            let literal = delta.json();
            self.send_text(&event, literal).await?;
            whole.push_str(&literal[1..literal.len() - 1]);
        }
        Ok(format!("\"{whole}\""))
    }

    async fn send_text(&self, event: &Value, literal: &str) -> Result<(), Gone> {
        let data = event.to_string().replacen(&format!("\"{TEXT}\""), literal, 1);
        self.emit(event["type"].as_str(), &data).await
    }

    async fn send(&self, event: Value) -> Result<(), Gone> {
        self.emit(event["type"].as_str(), &event.to_string()).await
    }

    async fn emit(&self, name: Option<&str>, data: &str) -> Result<(), Gone> {
        let event = name.map_or_else(Event::default, |name| Event::default().event(name));
        self.events.send(Ok(event.data(data))).await.map_err(|_| Gone)
    }
}

fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
