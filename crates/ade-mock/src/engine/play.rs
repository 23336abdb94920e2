//! Playing a reply, step by step.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::chat::{Chat, Provider};
use super::queue::Input;
use super::recovery::RECOVERIES;
use super::tools::Output;
use super::{Ending, Host, log_failure, make_noise, merged, new_id, now, one_line, pause};
use crate::reply::{Consent, Step};
use crate::{Cue, Delta, Reply, split_recap};

/// A flood lets connections read and write after about this many bytes.
const BURST: usize = 128 << 10;
const BACKLOG: usize = 8 << 20;
const FRAME_OVERHEAD: usize = 400;

pub(super) struct Player {
    pub(super) chat: Rc<Chat>,
    pub(super) turn_id: String,
    pub(super) provider: Provider,
    /// A call that Claude has so far reported without its arguments.
    pub(super) unfinished_call: Cell<Option<Value>>,
    steps: VecDeque<Step>,
    output: Output,
    requests: u32,
    /// The end of a text event, which names the message that its delta belongs to.
    text_end: String,
    burst: usize,
}

impl Player {
    pub(super) fn new(chat: Rc<Chat>, turn_id: String) -> Self {
        let provider = chat.provider();
        Self {
            chat,
            turn_id,
            provider,
            unfinished_call: Cell::new(None),
            steps: VecDeque::new(),
            output: Output::default(),
            requests: 0,
            text_end: String::new(),
            burst: 0,
        }
    }

    pub(super) async fn run(mut self, input: Input, first: bool) {
        if self.converse(input, first).await.is_continue() {
            self.chat.finish("completed", None, &Value::Null);
        }
    }

    /// Breaks if the turn has ended in some other way than by completing.
    async fn converse(&mut self, input: Input, first: bool) -> ControlFlow<()> {
        self.reach_provider(&input, first)?;
        let mut inputs = vec![input];
        while let Some(last) = inputs.last() {
            inputs.iter().for_each(|input| self.chat.tell_model(input));
            self.next_request();
            let (_, message) = split_recap(&last.text);
            let ruled = self.chat.engine.script.borrow_mut().take_reply(message);
            self.steps = ruled.unwrap_or_else(|| Reply::new().cue(message)).steps.into();
            while let Some(step) = self.steps.pop_front() {
                self.play(step).await?;
            }
            inputs =
                self.chat.with_turn(|turn| std::mem::take(&mut turn.joined)).unwrap_or_default();
            if inputs.is_empty() && self.chat.has_inbox() {
                inputs.extend(self.chat.take_queued());
                inputs
                    .iter()
                    .for_each(|it| self.chat.report_steer(it, "inline", Some(&self.turn_id)));
            }
            if !inputs.is_empty() {
                self.count_request();
            }
            for input in inputs.iter().filter(|_| self.provider == Provider::Codex) {
                self.chat.report_steer(input, "processed", Some(&self.turn_id));
            }
        }
        Continue(())
    }

    async fn play(&mut self, step: Step) -> ControlFlow<()> {
        let (chat, engine) = (self.chat.clone(), self.chat.engine.clone());
        match step {
            Step::Say(text) => self.say_in_phase(&Delta::new(&text)),
            Step::SayOutput => self.say(&Delta::new(&format!("{}{}", Cue::TOOL_SAID, self.output.text))),
            Step::NextMessage => self.next_message(),
            Step::Cue(prompt) => self.follow(Cue::find(&prompt).unwrap_or_else(|| Cue::echo(&prompt))).await?,
            Step::Think(text) => self.emit(json!({"type": "reasoning", "text": text, "itemId": format!("thinking:{}", self.turn_id)})),
            Step::Tool { server, name, arguments } => {
                let output = self.mcp_tool(server, &name, &arguments).await;
                self.called(output);
            }
            Step::CutOffTool { server, name, arguments } => self.called(self.cut_off_tool(&server, &name, &arguments)),
            Step::FakeTool { name, arguments, output } => self.called(self.fake_tool(&name, &arguments, &output)),
            Step::Shell { command, output, consent } => {
                let output = self.shell(&command, &output, consent).await;
                if self.provider == Provider::Claude && command.ends_with(" &") && !output.refused {
                    chat.start_background_command(&self.turn_id);
                }
                self.called(output);
            }
            Step::Question { question, choices } => {
                let output = self.question(&question, &choices).await;
                self.called(output);
            }
            Step::IfRefused(instead) if self.output.refused => self.steps = instead.steps.into(),
            Step::IfRefused(_) => {}
            Step::Task(id) => {
                self.emit(json!({"type": "subagent_started", "taskId": id, "description": id, "background": true}));
                chat.live.borrow_mut().background_tasks.push(id);
            }
            Step::Usage(usage) => chat.with_turn(|turn| turn.spend.per_request = usage).unwrap_or_default(),
            Step::Cost(usd) => chat.with_turn(|turn| turn.spend.cost = Some(usd)).unwrap_or_default(),
            Step::Fail(message) => return self.fail(&message, Value::Null),
            Step::HttpError(status) => return self.fail_with_status(status),
            Step::UsageLimit { alternate } => {
                chat.arm_usage_limit(&self.turn_id, "armed", alternate.as_deref());
                return self.fail("You have reached your usage limit.", json!({"category": "rate_limit"}));
            }
            Step::Hold => engine.hold(Some(&chat.id)).await,
            Step::Stall => {
                self.emit(json!({
                    "type": "turn_health", "provider": chat.setting("provider"), "state": "stalled", "reason": "no_output",
                    "message": "The turn has stalled.", "turnStartedAt": now(), "lastProgressAt": now(), "detectedAt": now(),
                    "recoveryCount": 0, "supportedActions": RECOVERIES.map(|(action, _)| action), "automaticRecoveryAttempted": false,
                }));
                engine.hold(Some(&chat.id)).await;
            }
            Step::Pause(duration) => pause(duration).await,
            Step::Events { events, times } => {
                let events: Vec<_> = events.iter().map(|event| self.filled_in(event)).collect();
                for event in std::iter::repeat_n(&events, times).flatten() {
                    chat.emit_json(event, true);
                    self.breathe(event.len()).await;
                }
            }
            Step::LiveEvent(event) => drop(chat.emit_json(&self.filled_in(&event), false)),
            Step::AfterDone(event) => chat.with_turn(|turn| turn.after_done.push(self.filled_in(&event))).unwrap_or_default(),
            Step::Raw { bytes, times } => {
                for _ in 0..times {
                    if engine.bus.borrow().clients().next().is_none() {
                        break;
                    }
                    engine.bus.borrow().write_raw(&bytes);
                    self.breathe(bytes.len()).await;
                    // An endless stream would otherwise outrun its reader and fill the memory.
                    while engine.bus.borrow().clients().any(|client| client.backlog() > BACKLOG) {
                        pause(Duration::from_millis(1)).await;
                    }
                }
            }
            Step::Cut { mid_frame } => engine.bus.borrow().cut(mid_frame),
            Step::Exit { code, reason } => {
                engine.end(Ending::Crash { code, reason });
                return Break(());
            }
            Step::Noise(_) if engine.host == Host::InProcess => {}
            Step::Noise(bytes) => log_failure(make_noise(bytes)),
        }
        Continue(())
    }

    async fn follow(&mut self, cue: Cue) -> ControlFlow<()> {
        let earlier = match (cue == Cue::Recall).then(|| self.chat.earlier_messages()).transpose() {
            Ok(earlier) => earlier.unwrap_or_default(),
            Err(error) => {
                return self.fail(
                    &format!("The mock runtime cannot read its messages: {error}"),
                    Value::Null,
                );
            }
        };
        for delta in cue.deltas(&earlier).into_iter().flatten() {
            pause(delta.pause()).await;
            self.say(&delta);
            self.breathe(delta.json().len()).await;
        }
        let shell = |command: String, consent| {
            let output = command.strip_prefix("echo ").unwrap_or_default().into();
            Reply::new().then(Step::Shell { command, output, consent }).say_output()
        };
        let reply = match cue {
            Cue::Think => Reply::new().think(Cue::THOUGHT).say(Cue::CONCLUSION),
            Cue::Fail(status) => Reply::new().http_error(status),
            Cue::Shell(command) => shell(command, Consent::Sandboxed),
            Cue::Escalate(command) => shell(command, Consent::Escalated),
            Cue::Tool(server, tool, arguments) => {
                Reply::new().server_tool(server, tool, arguments).say_output()
            }
            Cue::Question => Reply::new().question(Cue::QUESTION, Cue::CHOICES).say_output(),
            Cue::Hold => Reply::text(Cue::HOLDING).hold().say(Cue::RELEASED),
            _ => Reply::new(),
        };
        reply.steps.into_iter().rev().for_each(|step| self.steps.push_front(step));
        Continue(())
    }

    pub(super) fn emit(&self, event: Value) {
        self.chat.emit(merged(event, &json!({"turnId": self.turn_id})));
    }

    fn filled_in(&self, event: &str) -> String {
        one_line(event).replace("$TURN", &self.turn_id)
    }

    pub(super) fn say(&self, delta: &Delta) {
        self.chat
            .emit_json(&[r#"{"type":"text","text":"#, delta.json(), &self.text_end].concat(), true);
    }

    /// A newer Codex marks what it says before a call as commentary.
    fn say_in_phase(&self, delta: &Delta) {
        if self.provider != Provider::Codex || !self.chat.engine.is_current() {
            return self.say(delta);
        }
        let phase = match self.steps.iter().find(|step| !matches!(step, Step::Say(_))) {
            Some(Step::Tool { .. } | Step::FakeTool { .. } | Step::Shell { .. }) => "commentary",
            _ => "final_answer",
        };
        let start = format!(r#"{{"type":"text","phase":"{phase}","text":"#);
        self.chat.emit_json(&[&start, delta.json(), &self.text_end].concat(), true);
    }

    async fn breathe(&mut self, bytes: usize) {
        self.burst += bytes + FRAME_OVERHEAD;
        if self.burst > BURST {
            self.burst = 0;
            tokio::task::yield_now().await;
        }
    }

    fn called(&mut self, output: Output) {
        self.output = output;
        self.count_request();
        self.next_request();
    }

    fn count_request(&self) {
        self.chat.with_turn(|turn| self.chat.count_request(&mut turn.spend, &self.turn_id));
    }

    fn next_message(&mut self) {
        self.text_end = format!(r#","messageId":"{}","turnId":"{}"}}"#, new_id(), self.turn_id);
    }

    fn next_request(&mut self) {
        self.requests += 1;
        self.next_message();
        if self.provider == Provider::OpenCode {
            self.emit(json!({"type": "step_boundary", "stepNumber": self.requests}));
        }
    }
}
