//! Steers: queued for after the turn, or on Codex fed to it.

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::chat::{Chat, Provider};
use super::turn::CODEX_BUSY;
use super::{
    Refusal, compact, items, log_failure, merged, new_id, refuse, required, text, time_in,
};

const QUEUE_LIMIT: usize = 10;
const RESTORABLE_FOR: Duration = Duration::from_secs(8);
const NOT_QUEUED: &str = "This message is no longer queued.";

/// A user's message.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Input {
    pub(super) text: String,
    pub(super) display_text: Option<String>,
    pub(super) attachments: Vec<Value>,
    pub(super) metadata: Value,
    pub(super) steer_id: Option<String>,
    pub(super) rerun: bool,
}

impl Input {
    pub(super) fn from_args(args: &Value) -> Option<Self> {
        let attachments = items(&args["attachments"]).to_vec();
        let text = match args["text"].as_str()? {
            blank if blank.trim().is_empty() && !attachments.is_empty() => {
                "Please review the attached files."
            }
            text => text,
        };
        Some(Self {
            text: text.into(),
            display_text: args["displayText"].as_str().map(Into::into),
            attachments,
            metadata: args["metadata"].clone(),
            ..Self::default()
        })
    }

    fn is(&self, steer_id: &str) -> bool {
        self.steer_id.as_deref() == Some(steer_id)
    }

    fn fields(&self) -> Value {
        let attachments = Some(&self.attachments).filter(|attachments| !attachments.is_empty());
        compact(json!({"steerId": self.steer_id, "text": self.text, "attachments": attachments}))
    }
}

/// A queue that an interrupt cleared.
pub(super) struct Cancelled {
    event: Value,
    inputs: Vec<Input>,
    at: Instant,
}

impl Chat {
    fn change_queue<T>(&self, change: impl FnOnce(&mut Vec<Input>) -> T) -> T {
        let outcome = change(&mut self.live.borrow_mut().queue);
        if self.provider() == Provider::Claude {
            self.record.borrow_mut().queue.clone_from(&self.live.borrow().queue);
            log_failure(self.save());
        }
        outcome
    }

    /// Repeats a steer's `user_message` in a new state.
    pub(super) fn report_steer(self: &Rc<Self>, input: &Input, state: &str, turn_id: Option<&str>) {
        let processed = (self.provider() == Provider::Codex).then_some(state == "processed");
        let event = json!({
            "type": "user_message", "deliveryState": state, "processed": processed,
            "metadata": input.metadata, "turnId": turn_id,
        });
        // Of a steer for Codex, the runtime keeps only the text that is shown.
        let field = if self.provider() == Provider::Codex { "text" } else { "displayText" };
        let shown = compact(json!({field: input.display_text}));
        self.emit(merged(merged(event, &input.fields()), &shown));
    }

    pub(super) fn steer(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let steer_id = new_id();
        let mut reply = json!({"steerId": steer_id, "queued": false});
        let Some(input) = self.admit(args)? else { return Ok(reply) };
        let input = Input { steer_id: Some(steer_id), ..input };
        match self.turn_id() {
            None => self.start(input),
            Some(_) if self.provider() == Provider::Codex => self.join(input, "accepted"),
            Some(_) if args["dispatchMode"].is_string() => {
                self.dispatch(input, text(&args["dispatchMode"]))
            }
            Some(_) if self.live.borrow().queue.len() >= QUEUE_LIMIT => {
                reply["reason"] = "queue_full".into()
            }
            Some(turn_id) => {
                self.report_steer(&input, "queued", Some(&turn_id));
                self.change_queue(|queue| queue.push(input));
                reply["queued"] = true.into();
            }
        }
        Ok(reply)
    }

    fn join(self: &Rc<Self>, input: Input, state: &str) {
        self.report_steer(&input, state, self.turn_id().as_deref());
        self.with_turn(|turn| turn.joined.push(input));
    }

    fn dispatch(self: &Rc<Self>, input: Input, mode: &str) {
        if mode == "inline" && self.turn_id().is_some() {
            return self.join(input, "inline");
        }
        self.stop_turn();
        self.live.borrow_mut().gap_after = None;
        self.begin(input);
    }

    fn unqueue(&self, steer_id: &str) -> Option<Input> {
        self.change_queue(|queue| queue.extract_if(.., |input| input.is(steer_id)).next())
    }

    pub(super) fn take_queued(self: &Rc<Self>) -> Option<Input> {
        let input = self.change_queue(|queue| queue.extract_if(.., |_| true).next())?;
        if !self.has_inbox() {
            self.notice("Delivering your queued message...", json!({"steerId": input.steer_id}));
        }
        Some(input)
    }

    /// Starts the next queued message after a lag, in which the session looks idle.
    pub(super) fn deliver_later(self: &Rc<Self>, ended_turn: &str) {
        if self.live.borrow().queue.is_empty() {
            return;
        }
        let ended_turn = Some(ended_turn.to_owned());
        self.live.borrow_mut().gap_after.clone_from(&ended_turn);
        let (chat, lag) = (self.clone(), self.engine.lag(&self.id));
        self.engine.spawn(async move {
            lag.await;
            let undisturbed = chat
                .live
                .borrow_mut()
                .gap_after
                .take_if(|turn| Some(&*turn) == ended_turn.as_ref())
                .is_some();
            if undisturbed
                && chat.turn_id().is_none()
                && let Some(input) = chat.take_queued()
            {
                chat.begin(input);
            }
        });
    }

    /// On Codex this reports success, and the model still gets the message.
    pub(super) fn cancel_steer(self: &Rc<Self>, args: &Value) -> Result<(), Refusal> {
        let steer_id = required(args, "steerId")?;
        if self.unqueue(steer_id).is_none() && args["requireQueued"] == true {
            return refuse(NOT_QUEUED);
        }
        self.notice(
            "Queued message cancelled.",
            json!({"steerId": steer_id, "turnId": self.turn_id()}),
        );
        Ok(())
    }

    fn position(&self, args: &Value) -> Result<usize, Refusal> {
        let steer_id = required(args, "steerId")?;
        self.live
            .borrow()
            .queue
            .iter()
            .position(|input| input.is(steer_id))
            .map_or_else(|| refuse(NOT_QUEUED), Ok)
    }

    pub(super) fn edit_steer(self: &Rc<Self>, args: &Value) -> Result<(), Refusal> {
        let (index, text) = (self.position(args)?, text(&args["text"]));
        if text.trim().is_empty() {
            return self.cancel_steer(args);
        }
        self.change_queue(|queue| queue[index].text = text.into());
        // The queued message keeps its attachments, but the event does not show them.
        let shown = Input { attachments: Vec::new(), ..self.live.borrow().queue[index].clone() };
        self.report_steer(&shown, "queued", self.turn_id().as_deref());
        Ok(())
    }

    pub(super) fn move_steer(self: &Rc<Self>, args: &Value) -> Result<(), Refusal> {
        let from = self.position(args)?;
        let Some(to) = args["toIndex"].as_u64() else {
            return refuse("invalid_argument: toIndex must be an integer from 0.");
        };
        let order: Vec<_> = self.change_queue(|queue| {
            let input = queue.remove(from);
            queue.insert(queue.len().min(to as usize), input);
            queue.iter().map(|input| input.steer_id.clone()).collect()
        });
        self.emit(json!({"type": "queue_reordered", "steerIds": order}));
        Ok(())
    }

    pub(super) fn dispatch_steer(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let mode @ ("inline" | "interrupt") = text(&args["mode"]) else {
            return refuse("chat.dispatchSteer requires mode of 'inline' or 'interrupt'.");
        };
        self.check_not_waiting()?;
        let dispatched_at = self.unqueue(required(args, "steerId")?).map(|input| {
            self.dispatch(input, mode);
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
        });
        Ok(json!({"dispatchedAt": dispatched_at}))
    }

    pub(super) fn cancel_dispatched(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        if self.provider() == Provider::Codex {
            return refuse("cancelDispatchedSteer is not supported on Codex sessions.");
        }
        let steer_id = required(args, "steerId")?;
        let cancelled = self
            .with_turn(|turn| turn.joined.extract_if(.., |input| input.is(steer_id)).count())
            > Some(0);
        if cancelled {
            self.notice(
                "Queued message cancelled.",
                json!({"steerId": steer_id, "turnId": self.turn_id()}),
            );
        }
        Ok(json!({"cancelled": cancelled}))
    }

    pub(super) fn clear_queue(self: &Rc<Self>, ending: &str) -> Vec<Input> {
        let cleared = self.change_queue(std::mem::take);
        for input in &cleared {
            let about = json!({"steerId": input.steer_id, "turnId": self.turn_id()});
            self.notice(
                &format!("Queued message cancelled because the current turn {ending}."),
                about,
            );
        }
        cleared
    }

    /// The members that the reply to `interrupt` gets. Only Claude can restore a queue.
    pub(super) fn offer_restore(self: &Rc<Self>, inputs: Vec<Input>, mode: &str) -> Value {
        if inputs.is_empty() || self.provider() != Provider::Claude {
            return Value::Null;
        }
        let (id, expires_at) = (new_id(), time_in(RESTORABLE_FOR));
        let event = json!({
            "type": "queue_recovery", "recoveryId": id, "state": "available",
            "messageCount": inputs.len(), "expiresAt": expires_at, "stopMode": mode,
        });
        self.emit(event.clone());
        self.live.borrow_mut().cancelled = Some(Cancelled { event, inputs, at: Instant::now() });
        json!({"recoveryId": id, "recoveryExpiresAt": expires_at})
    }

    /// The messages wait for the end of the next turn.
    pub(super) fn restore_queue(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let id = required(args, "recoveryId")?;
        let restorable = |cancelled: &mut Cancelled| {
            cancelled.event["recoveryId"] == id && cancelled.at.elapsed() < RESTORABLE_FOR
        };
        let cancelled = self.live.borrow_mut().cancelled.take_if(restorable);
        let Some(Cancelled { event, inputs, .. }) = cancelled else {
            return Ok(json!({"restored": false, "restoredCount": 0}));
        };
        let steers: Vec<_> = inputs.iter().map(Input::fields).collect();
        self.emit(merged(event, &json!({"state": "restored", "restoredSteers": steers})));
        self.change_queue(|queue| drop(queue.splice(..0, inputs)));
        Ok(json!({"restored": true, "restoredCount": steers.len()}))
    }

    pub(super) fn leave_unprocessed(self: &Rc<Self>, input: Input, turn_id: &str) {
        self.report_steer(&input, "unprocessed", Some(turn_id));
        self.live.borrow_mut().unprocessed.push((input, None));
    }

    pub(super) fn resolve_unprocessed(self: &Rc<Self>, args: &Value) -> Result<Value, Refusal> {
        let (steer_id, action) = (required(args, "steerId")?, text(&args["action"]));
        let Some(index) =
            self.live.borrow().unprocessed.iter().position(|(input, _)| input.is(steer_id))
        else {
            return refuse("This unprocessed message does not belong to the chat session.");
        };
        let (input, resolved) = self.live.borrow().unprocessed[index].clone();
        let replacement = match (resolved, action) {
            (Some(resolved), _) => {
                return Ok(merged(resolved, &json!({"status": "already_completed"})));
            }
            (None, "dismiss") => None,
            (None, "run_next") if self.turn_id().is_some() => return refuse(CODEX_BUSY),
            (None, "run_next") => Some(self.begin(Input { steer_id: None, ..input })),
            _ => {
                return refuse(format!(
                    "chat.resolveUnprocessedMessage received unsupported action '{action}'."
                ));
            }
        };
        let resolved = compact(
            json!({"steerId": steer_id, "action": action, "replacementMessageId": replacement}),
        );
        let event = json!({"type": "user_message_resolution", "state": "completed", "resolvedAt": super::now()});
        self.emit(merged(event, &resolved));
        self.live.borrow_mut().unprocessed[index].1 = Some(resolved.clone());
        Ok(merged(resolved, &json!({"status": "completed"})))
    }
}
