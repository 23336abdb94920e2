//! Going on after trouble: reruns, stalled turns, background tasks and usage limits.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::chat::{Chat, Provider};
use super::queue::Input;
use super::{Refusal, items, log_failure, merged, new_id, now, refuse, required, text, time_in};

pub(super) const RECOVERIES: [(&str, &str); 4] = [
    ("wait", "waiting"),
    ("nudge", "nudged"),
    ("retry_same_runtime", "retrying"),
    ("restart_resume", "resumed"),
];
const LIMIT_LASTS: Duration = Duration::from_secs(3600);

fn declined(reason: &str, message: &str) -> Value {
    json!({"ok": false, "reason": reason, "message": message})
}

fn no_limit() -> Value {
    declined("no_live_usage_limit", "No usage limit is live for this chat.")
}

fn carry_on() -> Input {
    Input { text: "Continue where you left off.".into(), ..Input::default() }
}

impl Chat {
    /// The sequences of the removed events are not used again.
    pub(super) fn rerun(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let rollback = match self.provider() {
            Provider::Claude => "claude_fork",
            Provider::Codex => "codex_thread",
            _ => {
                return Err(Refusal::coded(
                    "unsupported",
                    "Only Claude and Codex chats can run a turn again.",
                ));
            }
        };
        if self.turn_id().is_some() {
            return Err(Refusal::coded(
                "turn_in_flight",
                "Wait for the turn to end, or interrupt it.",
            ));
        }
        let Some((old, from)) = self.record.borrow().last_input.clone() else {
            return refuse("This chat has no user message to run again.");
        };
        let attachments = args
            .get("attachments")
            .map_or_else(|| old.attachments.clone(), |given| items(given).to_vec());
        self.check_attachments(&attachments)?;
        let edited = Input::from_args(&merged(args.clone(), &json!({"attachments": attachments})));
        let input = Input {
            attachments,
            metadata: old.metadata.clone(),
            steer_id: None,
            rerun: true,
            ..edited.unwrap_or(old)
        };

        self.flush()?;
        let offset = self.transcript.borrow().offset_of(from)?;
        self.transcript.borrow_mut().truncate(offset)?;
        let generation = self.invalidate_history();
        self.begin(input);
        Ok(
            json!({"retractedFromSequence": from, "historyGeneration": generation, "conversationRollback": rollback}),
        )
    }

    fn invalidate_history(self: &Rc<Self>) -> u64 {
        self.record.borrow_mut().history_generation += 1;
        let generation = self.record.borrow().history_generation;
        self.emit_live(json!({"type": "session_meta_updated", "historyInvalidated": true, "historyGeneration": generation}));
        generation
    }

    pub(super) fn repair(self: &Rc<Self>) -> std::io::Result<()> {
        self.flush()?;
        self.transcript
            .borrow_mut()
            .renumber(|row| !row.contains(r#""event":{"type":"activity""#))?;
        self.record.borrow_mut().last_input = None;
        self.invalidate_history();
        Ok(())
    }

    pub(super) fn recover(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let (turn_id, action) = (required(args, "turnId")?, text(&args["action"]));
        let Some((_, status)) = RECOVERIES.into_iter().find(|(known, _)| *known == action) else {
            return refuse(format!("chat.recoverTurn received unsupported action '{action}'."));
        };
        if self.provider() != Provider::Codex {
            return refuse("Turn recovery is only available for Codex chats.");
        }
        if self.turn_id().as_deref() != Some(turn_id) {
            return refuse("This stalled Codex turn is no longer active.");
        }
        self.emit(json!({
            "type": "turn_recovery", "provider": "codex", "turnId": turn_id, "action": action, "state": "recovered",
            "message": "The turn goes on.", "automatic": false, "at": now(), "recoveryCount": 1,
        }));
        match action {
            "wait" => {}
            "nudge" => drop(self.engine.release(Some(&self.id))),
            _ => {
                self.stop_turn();
                self.begin(carry_on());
            }
        }
        Ok(json!({"action": action, "turnId": turn_id, "status": status}))
    }

    pub(super) fn start_background_command(self: &Rc<Self>, turn_id: &str) {
        let id = new_id();
        self.emit(json!({
            "type": "scheduled_work_update", "id": format!("background:{id}"), "kind": "background_task",
            "status": "running", "sourceTaskId": id, "turnId": turn_id,
        }));
        self.live.borrow_mut().background_tasks.push(id);
    }

    pub(super) fn stop_task(self: &Rc<Self>, task_id: &str) -> Value {
        let reply = json!({"sessionId": self.id, "taskId": task_id, "stopped": false});
        if self.provider() != Provider::Claude {
            return merged(reply, &json!({"reason": "Only Claude chats can stop a single task."}));
        }
        if self.live.borrow_mut().background_tasks.extract_if(.., |task| task == task_id).count()
            == 0
        {
            return merged(reply, &json!({"reason": "That task is not running."}));
        }
        self.emit(json!({"type": "subagent_result", "taskId": task_id, "status": "stopped", "summary": "Stopped."}));
        merged(reply, &json!({"stopped": true}))
    }

    /// The limit says when it will resume by itself, which the mock never does.
    pub(super) fn arm_usage_limit(
        self: &Rc<Self>,
        turn_id: &str,
        state: &str,
        alternate: Option<&str>,
    ) {
        let end = (state == "armed").then(|| time_in(LIMIT_LASTS));
        self.report_usage_limit(json!({
            "state": state, "provider": self.setting("provider"), "turnId": turn_id, "updatedAt": now(),
            "resetAt": end, "fireAt": end,
            "alternateAccount": alternate.map(|id| json!({"instanceId": id, "label": id})),
        }));
    }

    pub(super) fn clear_usage_limit(self: &Rc<Self>) {
        if !self.setting("usageLimitResume").is_null() {
            self.report_usage_limit(Value::Null);
        }
    }

    fn report_usage_limit(self: &Rc<Self>, state: Value) {
        self.emit_live(json!({"type": "session_meta_updated", "usageLimitResume": state}));
        log_failure(self.set(json!({"usageLimitResume": state})));
    }

    pub(super) fn resume_after_limit(self: &Rc<Self>) -> Value {
        if self.setting("usageLimitResume").is_null() {
            return no_limit();
        }
        self.clear_usage_limit();
        json!({"ok": true, "turnId": self.begin(carry_on())})
    }

    /// On 1.2.77 that is a new session, which has none of this one's policy, instructions, folder or servers.
    pub(super) fn continue_on_alternate(self: &Rc<Self>) -> Result<Value, Refusal> {
        let limit = self.setting("usageLimitResume");
        let Some(account) = limit["alternateAccount"]["instanceId"].as_str() else {
            let no_room =
                declined("no_alternate_account", "No other account has room for this chat.");
            return Ok(if limit.is_null() { no_limit() } else { no_room });
        };
        if self.engine.is_current() && self.switch_account(account)?["ok"] == true {
            self.begin(carry_on());
            return Ok(json!({"ok": true, "sessionId": self.id}));
        }
        let successor = self.engine.create(&json!({
            "provider": self.setting("provider"), "model": self.setting("model"),
            "modelId": self.setting("modelId"), "instanceId": account,
        }))?;
        self.clear_usage_limit();
        successor.begin(carry_on());
        Ok(json!({"ok": true, "sessionId": successor.id}))
    }

    pub(super) fn switch_account(self: &Rc<Self>, account: &str) -> Result<Value, Refusal> {
        if self.turn_id().is_some() {
            return Ok(declined("busy", "Wait for the turn to end."));
        }
        let is_alternate =
            self.setting("usageLimitResume")["alternateAccount"]["instanceId"] == account;
        match self.engine.accounts()?.find(&self.setting("provider"), &account.into()) {
            Some(known) if known["signedIn"] == false => {
                return Ok(declined("signed_out", "That account is signed out."));
            }
            None if !is_alternate => return Ok(declined("failed", "There is no such account.")),
            _ => {}
        }
        self.set(json!({"instanceId": account}))?;
        self.clear_usage_limit();
        Ok(json!({"ok": true, "instanceId": account}))
    }
}
