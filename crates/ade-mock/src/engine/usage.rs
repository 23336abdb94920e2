//! Each provider's way of counting tokens.

use std::rc::Rc;

use serde_json::{Value, json};

use super::chat::{Chat, Provider};
use super::{merged, new_id, now};
use crate::reply::Usage;

const CLAUDE_WINDOW: u64 = 200_000;
/// What Claude takes its own prompt and tools for, until the model has counted a request.
const CLAUDE_FIRST_CONTEXT: u64 = 31_000;

/// What a turn has spent.
pub(super) struct Spend {
    pub(super) per_request: Usage,
    pub(super) cost: Option<f64>,
    total: Usage,
}

impl Spend {
    pub(super) fn new(per_request: Usage) -> Self {
        Self { per_request, cost: None, total: Usage::NONE }
    }
}

fn codex_figures(usage: Usage) -> Value {
    json!({
        "inputTokens": usage.input, "outputTokens": usage.output, "cacheReadTokens": usage.cached,
        "cacheWriteTokens": 0, "reasoningTokens": 0, "totalTokens": usage.input.saturating_add(usage.output),
    })
}

fn done_figures(usage: Usage) -> Value {
    json!({"inputTokens": usage.uncached(), "outputTokens": usage.output, "cacheReadTokens": usage.cached, "cacheCreationTokens": 0})
}

fn list_price(usage: Usage) -> f64 {
    (usage.uncached() as f64 * 2.0 + usage.cached as f64 * 0.2 + usage.output as f64 * 10.0) / 1e6
}

impl Chat {
    /// Counts one model request. Codex reports it at once, with the total of the whole thread.
    pub(super) fn count_request(self: &Rc<Self>, spend: &mut Spend, turn_id: &str) {
        spend.total = spend.total.plus(spend.per_request);
        if self.provider() == Provider::Codex {
            let mut record = self.record.borrow_mut();
            if record.codex_total.is_none() {
                record.codex_thread = new_id();
            }
            let total = record.codex_total.unwrap_or(Usage::NONE).plus(spend.per_request);
            let usage = json!({
                "threadId": record.codex_thread, "turnId": turn_id, "total": codex_figures(total),
                "last": codex_figures(spend.per_request), "modelContextWindow": 258_400,
            });
            self.emit(json!({"type": "codex_token_usage", "usage": usage, "turnId": turn_id}));
            record.codex_total = Some(total);
            record.summary["codexTokenUsage"] = usage;
            drop(record);
            super::log_failure(self.save());
        }
    }

    /// The members that the turn's `done` gets. Claude has figures for a failure only if it lives to
    /// report that itself.
    pub(super) fn report_spend(
        self: &Rc<Self>,
        spend: &Spend,
        turn_id: &str,
        status: &str,
        is_own_report: bool,
    ) -> Value {
        let source = |name: &'static str| self.engine.is_current().then_some(name);
        let members = match (self.provider(), status) {
            (Provider::Claude, "interrupted") => json!({}),
            (Provider::Claude, "failed") if !is_own_report => json!({}),
            (Provider::Claude, _) => {
                let mut live = self.live.borrow_mut();
                live.context_tokens = Some(spend.per_request.input);
                live.list_cost += list_price(spend.total);
                json!({
                    "usage": done_figures(spend.total), "costUsd": live.list_cost, "costBasis": "list",
                    "costSource": source("list_price"), "queuedTurnCount": 0,
                })
            }
            (Provider::OpenCode, "completed") => json!({"usage": done_figures(spend.per_request)}),
            (Provider::Other, "completed") => {
                self.emit(merged(
                    done_figures(spend.total),
                    &json!({"type": "tokens", "turnId": turn_id}),
                ));
                json!({})
            }
            _ => json!({}),
        };
        let scripted = spend.cost.map(
            |usd| json!({"costUsd": usd, "costBasis": null, "costSource": source("provider")}),
        );
        merged(members, &scripted.unwrap_or_default())
    }

    /// How full Claude's context is, which is not what was spent.
    pub(super) fn report_context(self: &Rc<Self>, turn_id: &str) {
        let tokens = self.live.borrow().context_tokens.unwrap_or(CLAUDE_FIRST_CONTEXT);
        let percentage = tokens / (CLAUDE_WINDOW / 100);
        self.emit(json!({
            "type": "context_usage", "origin": "snapshot", "state": "measured", "capturedAt": now(), "turnId": turn_id,
            "usage": {
                "totalTokens": tokens, "maxTokens": CLAUDE_WINDOW, "percentage": percentage,
                "categories": [{"name": "Messages", "tokens": tokens, "percentage": percentage}],
            },
        }));
    }
}
