//! How a turn begins and ends, in each provider's recorded order.

use std::io;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::chat::{Chat, Provider};
use super::history::TAIL_BYTES;
use super::play::Player;
use super::queue::Input;
use super::requests::Request;
use super::usage::Spend;
use super::{Refusal, log_failure, merged, new_id, now, refuse};

pub(super) const LOGGED_OUT: &str = "Claude Code is detected, but ADE chat could not authenticate it. \
    Run `claude auth login` in a terminal or configure ANTHROPIC_API_KEY, then refresh AI settings.";
pub(super) const CODEX_BUSY: &str = "A turn is already active. Use steer or interrupt.";
pub(super) const BUSY: &str = "Turn already active";

pub(super) struct Turn {
    pub(super) id: String,
    pub(super) task: AbortHandle,
    pub(super) started_at: String,
    /// False while Codex has not named the turn, and so cannot interrupt it.
    pub(super) named: bool,
    /// Steers that the model gets when it has finished its reply.
    pub(super) joined: Vec<Input>,
    pub(super) request: Option<Request>,
    /// The `tool_call` that has no result yet.
    pub(super) open_call: Option<Value>,
    pub(super) spend: Spend,
    pub(super) after_done: Vec<String>,
}

impl Chat {
    pub(super) fn turn_id(&self) -> Option<String> {
        self.live.borrow().turn.as_ref().map(|turn| turn.id.clone())
    }

    pub(super) fn with_turn<T>(&self, change: impl FnOnce(&mut Turn) -> T) -> Option<T> {
        self.live.borrow_mut().turn.as_mut().map(change)
    }

    pub(super) fn send(self: &Rc<Self>, args: &Value) -> Result<(), Refusal> {
        let id = args["clientSendId"].as_str().filter(|_| self.engine.is_current());
        if id.is_some_and(|id| self.live.borrow().send_ids.contains(id)) {
            return Ok(());
        }
        let Some(input) = self.admit(args)? else { return Ok(()) };
        self.live.borrow_mut().send_ids.extend(id.map(str::to_owned));
        if self.turn_id().is_none() {
            self.start(input);
            return Ok(());
        }
        // The call succeeds and the message is dropped, under a turn id of its own.
        match self.setting("provider").as_str() {
            Some("cursor" | "droid") => return refuse(BUSY),
            Some("codex") => {
                self.echo(&input, None);
                self.report_failure(&new_id(), CODEX_BUSY);
            }
            _ => self.report_failure(&new_id(), BUSY),
        }
        Ok(())
    }

    /// Checks the message of a `send` or `steer`. An empty one is ignored.
    pub(super) fn admit(&self, args: &Value) -> Result<Option<Input>, Refusal> {
        let input = Input::from_args(args).ok_or_else(Refusal::internal)?;
        self.check_not_waiting()?;
        if std::mem::take(&mut self.live.borrow_mut().logged_out) {
            return refuse(LOGGED_OUT);
        }
        self.check_attachments(&input.attachments)?;
        Ok(Some(input).filter(|input| !input.text.trim().is_empty()))
    }

    /// Starts a turn for a caller, which goes wrong if the last one has not quite ended.
    pub(super) fn start(self: &Rc<Self>, input: Input) {
        let interrupted = self.live.borrow().interrupting.clone();
        if interrupted.is_some() && self.provider() == Provider::Codex {
            return self.echo(&input, None);
        }
        let gap_after = self.live.borrow_mut().gap_after.take();
        self.begin(input);
        if let Some(old) = interrupted.filter(|_| self.provider() == Provider::Claude) {
            self.emit(json!({"type": "done", "turnId": old, "status": "interrupted"}));
        }
        if let Some(old) = gap_after.filter(|_| !self.has_inbox())
            && self.take_queued().is_some()
        {
            self.report_failure(&old, BUSY);
            self.clear_queue("failed");
        }
    }

    pub(super) fn begin(self: &Rc<Self>, input: Input) -> String {
        let (id, provider) = (new_id(), self.provider());
        let first = !std::mem::replace(&mut self.live.borrow_mut().has_run, true);
        if first && provider == Provider::Claude {
            log_failure(self.close_dead_turn());
        }
        self.clear_usage_limit();
        let echo_late = first && provider == Provider::OpenCode;
        if !echo_late {
            self.open(&input, &id);
        }
        let lag = (provider == Provider::Codex).then(|| self.engine.lag(&self.id));
        let (chat, turn_id) = (self.clone(), id.clone());
        let task = self.engine.spawn(async move {
            if echo_late {
                chat.open(&input, &turn_id);
            }
            if let Some(lag) = lag {
                lag.await;
            }
            Player::new(chat, turn_id).run(input, first).await;
        });
        self.live.borrow_mut().turn = Some(Turn {
            id: id.clone(),
            task,
            started_at: now(),
            named: provider != Provider::Codex,
            joined: Vec::new(),
            request: None,
            open_call: None,
            spend: Spend::new(self.engine.script.borrow().usage),
            after_done: Vec::new(),
        });
        id
    }

    fn open(self: &Rc<Self>, input: &Input, turn_id: &str) {
        {
            let mut record = self.record.borrow_mut();
            (record.last_turn, record.is_in_turn) = (Some(turn_id.into()), true);
            record.last_input = Some((input.clone(), self.transcript.borrow().last_sequence + 1));
        }
        self.echo(input, Some(turn_id).filter(|_| self.provider() != Provider::Codex));
        log_failure(self.set(json!({"lastActivityAt": now(), "idleSinceAt": null})));
        if self.engine.script.borrow().flush_delay.is_some() {
            log_failure(self.flush());
        }
    }

    fn echo(self: &Rc<Self>, input: &Input, turn_id: Option<&str>) {
        // OpenCode 1 echoes a steer that begins a turn as a plain message, even from the queue.
        let is_named =
            turn_id.is_some() && (self.provider() != Provider::OpenCode || self.has_inbox());
        let steer_id = input.steer_id.as_ref().filter(|_| is_named);
        self.emit(json!({
            "type": "user_message", "text": input.text, "displayText": input.display_text,
            "attachments": input.attachments, "metadata": input.metadata, "turnId": turn_id,
            "messageId": (self.provider() == Provider::Claude).then(new_id),
            "steerId": steer_id, "deliveryState": steer_id.map(|_| "delivered"),
        }));
        self.announce(turn_id);
    }

    pub(super) fn announce(self: &Rc<Self>, turn_id: Option<&str>) {
        self.emit(json!({"type": "status", "turnStatus": "started", "turnId": turn_id}));
        self.emit(json!({"type": "activity", "activity": "thinking", "detail": "Thinking through the answer", "turnId": turn_id}));
    }

    /// Claude closes a turn that the transcript shows as open, but only when the next one starts.
    fn close_dead_turn(self: &Rc<Self>) -> io::Result<()> {
        let Some(id) = self.record.borrow().last_turn.clone() else { return Ok(()) };
        let mut lines = self.transcript.borrow().before(u64::MAX, TAIL_BYTES)?;
        lines.retain(|(_, line)| line.contains(&id));
        if !lines.is_empty()
            && !lines.iter().any(|(_, line)| line.contains(r#""event":{"type":"done""#))
        {
            self.close(&id, "interrupted", None, &Value::Null);
        }
        Ok(())
    }

    fn close(self: &Rc<Self>, turn_id: &str, status: &str, message: Option<&str>, more: &Value) {
        self.emit(
            json!({"type": "status", "turnStatus": status, "message": message, "turnId": turn_id}),
        );
        let done = json!({
            "type": "done", "turnId": turn_id, "status": status,
            "model": self.setting("model"), "modelId": self.setting("modelId"),
        });
        self.emit(merged(done, more));
    }

    fn report_failure(self: &Rc<Self>, turn_id: &str, message: &str) {
        self.emit(json!({"type": "error", "message": message, "turnId": turn_id}));
        self.close(turn_id, "failed", Some(message), &Value::Null);
    }

    /// Interrupts the running turn, if there is one.
    pub(super) fn stop_turn(self: &Rc<Self>) {
        self.finish("interrupted", None, &Value::Null);
    }

    /// Ends the running turn, if there is one. `more` has further members for its `done`.
    pub(super) fn finish(self: &Rc<Self>, status: &str, message: Option<&str>, more: &Value) {
        let Some(mut turn) = self.live.borrow_mut().turn.take() else { return };
        turn.task.abort();
        let (id, provider) = (turn.id.as_str(), self.provider());
        let cancel_request = |request: &Option<Request>| {
            if let Some(request) = request {
                let item = &request.pending["itemId"];
                self.emit(json!({"type": "pending_input_resolved", "itemId": item, "resolution": "cancelled", "turnId": id}));
            }
        };
        // Codex reports a request once its tool call is over, and none that was cut short.
        if status == "completed" || (provider == Provider::Codex && turn.request.is_some()) {
            self.count_request(&mut turn.spend, id);
        }
        if provider != Provider::Claude {
            cancel_request(&turn.request);
        }
        if provider == Provider::Codex {
            turn.joined.drain(..).for_each(|input| self.leave_unprocessed(input, id));
        }
        let mut spent = self.report_spend(&turn.spend, id, status, !more.is_null());
        if provider == Provider::Claude && status == "interrupted" {
            // Only the end of a turn that has died with its runtime names the model.
            spent = merged(merged(json!({}), &spent), &json!({"model": null, "modelId": null}));
        }
        self.close(id, status, message, &merged(spent, more));
        if provider == Provider::Claude {
            // Claude is no longer there to measure after a failure that it did not report itself.
            if status != "failed" || !more.is_null() {
                self.report_context(id);
            }
            cancel_request(&turn.request);
            if let Some(call) = turn.open_call.take() {
                self.abandon_call(call);
            }
        }
        for event in &turn.after_done {
            self.emit_json(event, true);
        }
        if status == "completed" {
            self.follow_up(id);
        }
        self.record.borrow_mut().is_in_turn = false;
        let mut changes = json!({"lastActivityAt": now(), "idleSinceAt": now()});
        if let Some(servers) = self.live.borrow_mut().pending_servers.take() {
            changes["mcpServers"] = servers;
        }
        log_failure(self.set(changes));
        // Newer runtimes hold the queue at a usage limit, until the next turn has run.
        if self.setting("usageLimitResume").is_null() || !self.engine.is_current() {
            self.deliver_later(id);
        }
    }

    pub(super) fn abandon_call(self: &Rc<Self>, call: Value) {
        let result = json!({"synthetic": true, "source": "claude_turn_finalization", "finalTurnStatus": "interrupted"});
        let end =
            json!({"type": "tool_result", "args": null, "result": result, "status": "interrupted"});
        self.emit(merged(call, &end));
    }

    /// What the runtime's second model adds after a turn.
    fn follow_up(self: &Rc<Self>, turn_id: &str) {
        const TITLE: &str = "Mock Conversation";
        if self.provider() == Provider::Claude {
            self.emit_live(json!({"type": "prompt_suggestion", "suggestion": "tell me more", "turnId": turn_id}));
        }
        let mut record = self.record.borrow_mut();
        if !record.manually_named
            && record.summary["provider"] != "codex"
            && record.summary["title"] != TITLE
        {
            record.summary["title"] = TITLE.into();
            self.emit_live(
                json!({"type": "session_meta_updated", "title": TITLE, "manuallyNamed": false}),
            );
        }
    }
}
