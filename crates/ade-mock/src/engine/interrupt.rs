//! `interrupt`, whose reply comes after the turn's `done`.

use std::rc::Rc;

use serde_json::{Value, json};

use super::chat::{Chat, Provider};
use super::merged;

impl Chat {
    pub(super) async fn interrupt(self: &Rc<Self>, args: &Value) -> Value {
        let mode = match args["mode"].as_str() {
            Some(
                mode @ ("stop_only" | "stop_and_background" | "stop_and_clear_and_background"),
            ) => mode,
            Some(mode @ ("stop_and_clear_and_children" | "stop_everything_and_children"))
                if self.engine.is_current() =>
            {
                mode
            }
            _ => "stop_and_clear",
        };
        let keeps_queue = matches!(mode, "stop_only" | "stop_and_background");
        let cleared = if keeps_queue { Vec::new() } else { self.clear_queue("was interrupted") };
        let stopped = self.with_turn(|turn| turn.named.then(|| turn.id.clone())).flatten();
        let open_call = self.with_turn(|turn| turn.open_call.take()).flatten();
        if stopped.is_some() {
            self.stop_turn();
        }
        if mode.contains("background") || mode.contains("everything") {
            let tasks = self.live.borrow().background_tasks.clone();
            tasks.iter().for_each(|task| drop(self.stop_task(task)));
        }
        let mut reply = json!({"mode": mode, "cancelledQueuedCount": cleared.len()});
        if mode.ends_with("children") {
            reply["stoppedChildChatCount"] = 0.into();
        }
        let reply = merged(reply, &self.offer_restore(cleared, mode));
        if stopped.is_some() {
            self.live.borrow_mut().interrupting = stopped;
            self.engine.lag(&self.id).await;
            self.live.borrow_mut().interrupting = None;
        }
        // Claude closes the call that was running only after the reply.
        if let Some(call) = open_call.filter(|_| self.provider() == Provider::Claude) {
            let chat = self.clone();
            self.engine.spawn(async move { chat.abandon_call(call) });
        }
        reply
    }
}
