//! A session's events, on their way to clients and to disk.

use std::io;
use std::rc::Rc;

use serde_json::{Value, json};

use super::chat::Chat;
use super::{compact, log_failure, merged, one_line};

/// A flood is written out in pieces of this size, without waiting for the delay.
const LARGE_BUFFER: usize = 4 << 20;

impl Chat {
    /// Emits and stores an event, without its null members. Returns the envelope.
    pub(super) fn emit(self: &Rc<Self>, event: Value) -> String {
        self.emit_json(&type_first(compact(event)), true)
    }

    /// Emits an event that is not stored. Null members stay: in a patch, they clear.
    pub(super) fn emit_live(self: &Rc<Self>, event: Value) {
        self.emit_json(&type_first(event), false);
    }

    pub(super) fn notice(self: &Rc<Self>, message: &str, more: Value) {
        self.emit(merged(
            json!({"type": "system_notice", "noticeKind": "info", "message": message}),
            &more,
        ));
    }

    pub(super) fn emit_json(self: &Rc<Self>, event: &str, stored: bool) -> String {
        let envelope = self.envelope(event, stored);
        self.engine.bus.borrow_mut().publish(&envelope);
        if stored {
            self.flush_later();
        }
        envelope
    }

    pub(super) fn seed(&self, events: &[String]) -> io::Result<()> {
        for event in events {
            self.envelope(&one_line(event), true);
        }
        self.flush()
    }

    fn envelope(&self, event: &str, stored: bool) -> String {
        let time = self.engine.bus.borrow_mut().timestamp();
        let wrap = |key: &str, sequence: &str| {
            [
                r#"{"sessionId":""#,
                &self.id,
                r#"","timestamp":""#,
                &time,
                r#"","event":"#,
                event,
                key,
                sequence,
                "}",
            ]
            .concat()
        };
        if !stored {
            return wrap("", "");
        }
        let mut transcript = self.transcript.borrow_mut();
        transcript.last_sequence += 1;
        let envelope = wrap(r#","sequence":"#, &transcript.last_sequence.to_string());
        transcript.push(&envelope);
        envelope
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        let mut transcript = self.transcript.borrow_mut();
        if self.engine.storing.get() { transcript.flush() } else { transcript.lose_buffer() }
    }

    fn flush_later(self: &Rc<Self>) {
        let Some(delay) = self.engine.script.borrow().flush_delay else { return };
        if delay.is_zero() || self.transcript.borrow().buffered() > LARGE_BUFFER {
            log_failure(self.flush());
        } else if !self.flush_due.replace(true) {
            let chat = self.clone();
            self.engine.spawn(async move {
                tokio::time::sleep(delay).await;
                chat.flush_due.set(false);
                log_failure(chat.flush());
            });
        }
    }
}

/// The runtime writes `type` first, and a client may be tuned for that.
fn type_first(mut event: Value) -> String {
    let kind = event.as_object_mut().and_then(|members| members.remove("type")).unwrap_or_default();
    let rest = event.to_string();
    format!(r#"{{"type":{kind}{}{}"#, if rest == "{}" { "" } else { "," }, &rest[1..])
}
