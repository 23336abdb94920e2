//! Reaching a provider, and how each one reports that it has failed.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::{Value, json};

use super::chat::Provider;
use super::play::Player;
use super::queue::Input;
use super::text;
use super::turn::LOGGED_OUT;
use crate::{Cue, Delta};

const CODEX_INPUT_LIMIT: usize = 1 << 20;

impl Player {
    pub(super) fn reach_provider(&self, input: &Input, first: bool) -> ControlFlow<()> {
        let (chat, name) = (&self.chat, self.chat.setting("provider"));
        if chat.engine.is_uninstalled(text(&name)) {
            let info = chat.engine.provider_trouble(text(&name), "missing");
            let message = format!("The provider failed to start: spawn {} ENOENT", text(&name));
            if self.provider == Provider::Codex {
                chat.emit(json!({"type": "error", "message": message, "errorInfo": info}));
            }
            return self.fail(&message, info);
        }
        if self.provider == Provider::Claude {
            if first {
                chat.notice("Session ready", Value::Null);
            }
            chat.report_context(&self.turn_id);
        }
        if self.provider == Provider::Codex {
            let images =
                input.attachments.iter().filter(|attachment| attachment["type"] == "image");
            if let Some(missing) = images
                .map(|image| chat.working_folder().join(text(&image["path"])))
                .find(|path| !path.exists())
            {
                return self
                    .fail(&format!("Path does not exist: {}", missing.display()), Value::Null);
            }
            if input.text.chars().count() > CODEX_INPUT_LIMIT {
                return self.fail(
                    &format!("Input exceeds the maximum length of {CODEX_INPUT_LIMIT} characters."),
                    Value::Null,
                );
            }
            chat.with_turn(|turn| turn.named = true);
            chat.announce(Some(&self.turn_id));
        }
        Continue(())
    }

    pub(super) fn fail(&self, message: &str, info: Value) -> ControlFlow<()> {
        self.emit(json!({"type": "error", "message": message, "errorInfo": info}));
        self.chat.finish(
            "failed",
            Some(message).filter(|_| self.provider != Provider::Claude),
            &Value::Null,
        );
        Break(())
    }

    pub(super) fn fail_with_status(&self, status: u16) -> ControlFlow<()> {
        let failure = format!("{} {status}", Cue::FAILURE);
        let logged_out = || {
            self.chat
                .engine
                .provider_trouble(text(&self.chat.setting("provider")), "unauthenticated")
        };
        match (self.provider, status) {
            (Provider::Claude, 401) => {
                self.chat.live.borrow_mut().logged_out = true;
                let about =
                    json!({"noticeKind": "auth", "severity": "warning", "turnId": self.turn_id});
                self.chat.notice("Claude is logged out.", about);
                self.fail(LOGGED_OUT, logged_out())
            }
            // Claude has no `error` event for this: the failure comes as text.
            (Provider::Claude, _) => {
                for attempt in (1..=10).filter(|_| status == 429 || status >= 500) {
                    self.chat.emit_live(match self.chat.engine.is_current() {
                        true => json!({
                            "type": "activity", "activity": "working", "providerRetry": true, "turnId": self.turn_id,
                            "detail": format!("Retrying Claude · attempt {attempt} of 10 · retrying in 0s"),
                        }),
                        false => json!({
                            "type": "api_retry", "attempt": attempt, "maxRetries": 10, "retryDelayMs": 0,
                            "errorStatus": status, "turnId": self.turn_id,
                        }),
                    });
                }
                self.say(&Delta::new(&format!("API Error: {status} {failure}")));
                self.chat.finish(
                    "failed",
                    None,
                    &json!({"apiErrorStatus": status, "terminalReason": "api_error"}),
                );
                Break(())
            }
            (_, 401) => {
                self.fail(&format!("unexpected status 401 Unauthorized: {failure}"), logged_out())
            }
            (Provider::Codex, 429) => {
                self.chat.arm_usage_limit(&self.turn_id, "no_reset", None);
                self.fail(
                    "You’ve hit your usage limit. Try again later.",
                    "usageLimitExceeded".into(),
                )
            }
            (Provider::Codex, 500..) => self.fail(
                "We’re currently experiencing high demand, which may cause temporary errors.",
                "internalServerError".into(),
            ),
            (Provider::Codex, _) => {
                let body = json!({"type": "error", "error": {"type": "invalid_request_error", "message": failure}});
                self.fail(&body.to_string(), "other".into())
            }
            _ => self.fail(&failure, Value::Null),
        }
    }
}
