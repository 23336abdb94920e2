//! How a turn goes, in each provider's recorded order.

use std::collections::VecDeque;
use std::ops::Range;

use ade_machine::{Answer, Process, Time};
use ade_protocol::config::Provider::{Claude, Codex, OpenCode};
use serde_json::json;

use super::continuing::{TOO_LONG, UNRESUMABLE};
use super::{BUSY, Input, Runtime};
use crate::steps::{Fact, Frame, Timer};
use crate::world::World;

#[derive(Clone, Copy, PartialEq)]
enum Beat {
    /// OpenCode's server is up, and the message is echoed at last.
    Echo,
    /// Codex gives the turn its id.
    Name,
    /// The model gets the message.
    Work,
    Say,
    Ask,
    Subagent,
    /// The subagent that has ended is started again, and awaited.
    Revive,
    Fail(&'static str),
    /// The provider tries the model again, for a while.
    Retry,
    /// The model gets what has joined the turn, or else is through.
    Close,
    Complete,
}

pub(crate) struct Turn {
    pub(crate) input: Input,
    /// The runtime that it ran on.
    pub(crate) life: u32,
    /// From its first event to its `done`.
    pub(crate) events: Range<usize>,
    /// What the model wrote, whether or not the runtime passed it on.
    pub(crate) said: String,
    pub(crate) status: Option<&'static str>,
    /// When the machine asked for the interrupt that ended it.
    pub(crate) stop_asked_at: Option<Time>,
    pub(super) is_echoed_late: bool,
    pub(super) is_echoed: bool,
    pub(crate) has_frozen: bool,
    pub(crate) was_retried: bool,
    pub(crate) drops_text: bool,
    pub(crate) has_ghost: bool,
    pub(super) is_named: bool,
    pub(super) is_closing: bool,
    pub(super) joined: Vec<Input>,
    pub(super) request: Option<String>,
    /// Answers that wait for its end.
    pub(super) replies: Vec<Frame>,
    script: VecDeque<Beat>,
}

impl Runtime {
    pub(super) fn begin(&mut self, input: Input, world: &mut World) {
        let is_cold = !std::mem::replace(&mut self.memory.has_provider, true);
        // Claude closes a turn that a crash left open, but only when the next one begins.
        if let Some(dead) = self.turns.last().filter(|it| it.status.is_none())
            && self.transcript.is_on_disk(dead.events.start)
            && world.meets("claude: closes a dead turn", self.provider == Claude)
        {
            self.close(None, &format!("t{}", self.turns.len() - 1), "interrupted", world);
        }
        let (index, first) = (self.turns.len(), self.transcript.log.len());
        let (script, is_opencode) = (self.draw_script(is_cold, world), self.provider == OpenCode);
        self.turns.push(Turn {
            input,
            life: self.life,
            events: first..first,
            said: String::new(),
            status: None,
            stop_asked_at: None,
            is_echoed_late: is_cold && is_opencode,
            is_echoed: false,
            has_frozen: false,
            was_retried: false,
            drops_text: is_opencode && world.strikes("opencode: drops the text", 10),
            has_ghost: false,
            is_named: false,
            is_closing: false,
            joined: Vec::new(),
            request: None,
            replies: Vec::new(),
            script,
        });
        self.memory.running = Some(index);
        if !self.turns[index].is_echoed_late {
            self.open(index, world);
        }
        let is_slow = is_cold && world.strikes("provider: starts slowly", 30);
        self.after(0..=if is_slow { 30_000 } else { 200 }, Timer::Beat(index), world);
    }

    fn draw_script(&mut self, is_cold: bool, world: &mut World) -> VecDeque<Beat> {
        let is_opencode = self.provider == OpenCode;
        let has_subagent = is_opencode && world.strikes("opencode: revives a subagent", 15);
        if is_cold && world.strikes("provider: cannot resume its session", 15) {
            self.lasting_failure = Some(UNRESUMABLE);
        } else if world.strikes("model: its context is full", 5) {
            self.lasting_failure = Some(TOO_LONG);
        }
        // Nobody may be left to move the key on, and the last message has to arrive.
        let failure = self.lasting_failure.filter(|_| !world.is_calm);
        let is_retried = world.strikes("model: is out, and is tried again", 10);
        let beats = [
            (Beat::Echo, is_opencode && is_cold),
            (Beat::Name, self.provider == Codex),
            (Beat::Fail(UNRESUMABLE), failure == Some(UNRESUMABLE)),
            (Beat::Work, true),
            (Beat::Fail(TOO_LONG), failure == Some(TOO_LONG)),
            (Beat::Retry, is_retried),
            (Beat::Retry, is_retried),
            (Beat::Say, world.chance(60)),
            (Beat::Ask, world.chance(20)),
            (Beat::Subagent, has_subagent),
            (Beat::Fail("overloaded"), world.strikes("model: fails", 10)),
            (Beat::Fail(BUSY), world.strikes("model: fails with the words of a refusal", 5)),
            (Beat::Say, true),
            (Beat::Revive, has_subagent),
            (Beat::Close, true),
        ];
        beats.into_iter().filter_map(|(beat, is_in)| is_in.then_some(beat)).collect()
    }

    fn open(&mut self, index: usize, world: &mut World) {
        let turn = &mut self.turns[index];
        (turn.is_echoed, turn.is_named) = (true, self.provider != Codex);
        turn.events.start = self.transcript.log.len();
        self.echo(&self.turns[index].input.clone(), Some(index), world);
    }

    pub(super) fn echo(&mut self, input: &Input, turn: Option<usize>, world: &mut World) {
        let id = turn.filter(|_| self.provider != Codex).map(|turn| format!("t{turn}"));
        let mut echo = json!({"text": input.text, "metadata": input.metadata, "turnId": id});
        if (self.provider == Claude || self.has_inbox) && input.steer_id.is_some() {
            (echo["steerId"], echo["deliveryState"]) = (json!(input.steer_id), json!("delivered"));
        }
        let mut events =
            [("user_message", echo), ("status", json!({"turnStatus": "started", "turnId": id}))];
        if self.has_inbox && input.has_waited {
            // OpenCode has begun the turn itself, and reads its inbox only then.
            events.reverse();
        }
        events.into_iter().for_each(|(kind, fields)| self.emit(kind, turn, fields, world));
    }

    pub(super) fn beat(&mut self, index: usize, world: &mut World) {
        let (turn, of) = (&mut self.turns[index], Some(index));
        if turn.is_named && world.strikes("provider: freezes", 1) {
            (turn.has_frozen, self.frozen) = (true, Some(Process::Provider));
            return;
        }
        let Some(beat) = turn.script.pop_front() else { return };
        match beat {
            Beat::Echo => self.open(index, world),
            Beat::Name => {
                turn.is_named = true;
                self.emit("status", of, json!({"turnStatus": "started"}), world);
            }
            Beat::Work => {
                world.facts.push(Fact::Read(turn.input.ticket, turn.input.text.clone()));
                match self.provider {
                    Claude => self.emit("context_usage", of, json!({}), world),
                    OpenCode => self.emit("step_boundary", of, json!({}), world),
                    _ => {}
                }
            }
            Beat::Say => {
                let text = format!("t{index}.{} ", turn.script.len());
                turn.said.push_str(&text);
                if !turn.drops_text {
                    self.emit("text", of, json!({"text": text}), world);
                }
            }
            Beat::Retry => {
                turn.was_retried = true;
                let detail = format!("retrying in {}s", world.rng.u32(1..20));
                self.emit("activity", of, json!({"providerRetry": true, "detail": detail}), world);
            }
            Beat::Ask => {
                world.facts.push(Fact::Acted(turn.input.ticket));
                let id = turn.request.insert(format!("r{index}")).clone();
                return self.emit("approval_request", of, json!({"itemId": id}), world);
            }
            Beat::Subagent => {
                world.facts.push(Fact::Acted(turn.input.ticket));
                for kind in ["tool_call", "subagent_started", "subagent_result", "step_boundary"] {
                    self.emit(kind, of, json!({"taskId": "task"}), world);
                }
            }
            Beat::Revive => {
                turn.has_ghost = true;
                return self.emit("subagent_started", of, json!({"taskId": "task"}), world);
            }
            Beat::Fail(message) => return self.fail(index, message, world),
            Beat::Close if turn.joined.is_empty() && self.provider == Codex => {
                turn.is_closing = true;
                turn.script.push_back(Beat::Complete);
            }
            Beat::Close if self.has_inbox && !self.queue.is_empty() => {
                turn.script.extend([Beat::Say, Beat::Close]);
                self.read_inbox(world);
                self.emit("step_boundary", of, json!({}), world);
            }
            Beat::Close if !turn.joined.is_empty() => {
                turn.script.extend([Beat::Say, Beat::Close]);
                for input in std::mem::take(&mut turn.joined) {
                    world.facts.push(Fact::Read(input.ticket, input.text.clone()));
                    if self.provider == Codex {
                        self.echo_steer(&input, "processed", world);
                    }
                }
            }
            Beat::Close | Beat::Complete => return self.finish(index, "completed", world),
        }
        let pause = match self.turns[index].script.front() {
            Some(Beat::Say) if world.strikes("model: is silent for minutes", 4) => 300_000,
            Some(Beat::Close | Beat::Complete) => 60,
            _ if beat == Beat::Retry => 8_000,
            _ => 400,
        };
        self.after(0..=pause, Timer::Beat(index), world);
    }

    pub(super) fn approve(&mut self, id: &str, world: &mut World) -> Result<Answer, &'static str> {
        let Some(index) = self.memory.running else { return Ok(Answer::Done) };
        if self.turns[index].request.take_if(|open| open == id).is_some() {
            world.meets("host: answers a request", true);
            self.emit("pending_input_resolved", Some(index), json!({"itemId": id}), world);
            if self.provider == OpenCode {
                self.emit("step_boundary", Some(index), json!({}), world);
            }
            self.after(0..=100, Timer::Beat(index), world);
        }
        Ok(Answer::Done)
    }

    pub(super) fn settle_subagent(&mut self, world: &mut World) -> Result<Answer, &'static str> {
        // For one turn in four, nothing but an interrupt helps.
        if let Some(index) = self.memory.running.filter(|index| index % 4 != 3)
            && std::mem::take(&mut self.turns[index].has_ghost)
        {
            self.emit("subagent_result", Some(index), json!({"taskId": "task"}), world);
            self.after(0..=100, Timer::Beat(index), world);
        }
        Ok(Answer::Done)
    }

    pub(crate) fn kill_provider(&mut self, world: &mut World) {
        if self.frozen.take_if(|it| *it == Process::Provider).is_some()
            && let Some(index) = self.memory.running
        {
            self.memory.has_provider = false;
            self.fail(index, "the provider has exited", world);
        }
    }

    pub(super) fn stop(&mut self, index: usize, asked_at: Time, world: &mut World) {
        let turn = &mut self.turns[index];
        turn.stop_asked_at = Some(asked_at);
        let is_early = self.provider != Codex && turn.script.contains(&Beat::Work);
        if world.meets("race: an interrupt overtakes its message", is_early) {
            world.facts.push(Fact::Read(turn.input.ticket, turn.input.text.clone()));
        }
        self.frozen.take_if(|it| *it == Process::Provider);
        self.finish(index, "interrupted", world);
        match self.provider {
            Claude => {
                self.memory.winding_up = Some((index, world.within(0..=1_000)));
                if world.strikes("claude: leaves text over", 30) {
                    self.after(0..=1_000, Timer::Leftover(index), world);
                }
            }
            OpenCode if !self.has_inbox => _ = self.clear_queue("was interrupted", world),
            _ => {}
        }
    }

    fn fail(&mut self, index: usize, message: &str, world: &mut World) {
        self.emit("error", Some(index), json!({"message": message}), world);
        self.finish(index, "failed", world);
        if self.provider == OpenCode {
            let dropped = self.clear_queue("failed", world);
            world.facts.extend(dropped.iter().map(|it| Fact::MayDrop(it.ticket)));
        }
    }

    fn finish(&mut self, index: usize, status: &'static str, world: &mut World) {
        let turn = &mut self.turns[index];
        let (joined, request) = (std::mem::take(&mut turn.joined), turn.request.take());
        if status != "completed" {
            let inputs = joined.iter().chain([&turn.input]);
            world.facts.extend(inputs.map(|it| Fact::MayDrop(it.ticket)));
        }
        if let Some(id) = request {
            self.emit("pending_input_resolved", Some(index), json!({"itemId": id}), world);
        }
        if self.provider == Codex {
            joined.iter().for_each(|input| self.echo_steer(input, "unprocessed", world));
        }
        self.close(Some(index), &format!("t{index}"), status, world);
        let turn = &mut self.turns[index];
        (turn.status, turn.events.end) = (Some(status), self.transcript.log.len());
        self.outbox.append(&mut turn.replies);
        self.memory.running = None;
        if !self.queue.is_empty() {
            self.memory.gap_after = Some(index);
            self.after(20..=200, Timer::Deliver(index), world);
        }
    }

    fn close(&mut self, turn: Option<usize>, id: &str, status: &str, world: &mut World) {
        self.emit("status", turn, json!({"turnStatus": status, "turnId": id}), world);
        self.emit("done", turn, json!({"status": status, "turnId": id}), world);
    }

    pub(super) fn report_failure(&mut self, id: &str, world: &mut World) {
        self.emit("error", None, json!({"message": BUSY, "turnId": id}), world);
        self.close(None, id, "failed", world);
    }

    /// Claude sends what is left of an interrupted turn as a turn of its own.
    pub(super) fn leave_text(&mut self, old: usize, world: &mut World) {
        if self.memory.running.is_none() {
            let id = format!("claude-idle-{old}");
            self.emit("status", None, json!({"turnStatus": "started", "turnId": id}), world);
            self.emit("text", None, json!({"text": "left over", "turnId": id}), world);
            self.close(None, &id, "completed", world);
        }
    }
}
