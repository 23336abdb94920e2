//! A model of runtime 1.2.77 with one key, and of OpenCode 2's queue: what it does with each call.

mod continuing;
mod queue;
mod transcript;
mod turn;

use std::collections::VecDeque;

use ade_machine::{Answer, Call, Message, Process, Ticket, Time};
use ade_protocol::config::Provider::{self, Claude, Codex, OpenCode};
use ade_protocol::input::PendingInput;
use ade_protocol::outcome::{Interruption, SteerReceipt, StopMode};
use serde_json::{Value, json};

use self::transcript::Transcript;
pub(crate) use self::turn::Turn;
use crate::steps::{Fact, Frame, Step, Timer, Wire, contents, text_of, ticket_of};
use crate::world::World;

const BUSY: &str = "Turn already active";
/// The real one is ten, which few seeds would reach.
const QUEUE_LIMIT: usize = 4;

pub(crate) fn session_id(number: u32) -> String {
    format!("session-{number}")
}

#[derive(Clone)]
pub(crate) enum Request {
    /// A call of the machine's, and when it made it.
    Call(Call, Time),
    Restore,
    Dispatch,
    Resume(Ticket),
    Switch,
}

impl Request {
    pub(crate) fn message(&self) -> Option<Ticket> {
        let Self::Call(Call::Write { message, .. }, _) = self else { return None };
        Some(ticket_of(contents(message).0))
    }
}

/// A message inside the runtime.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) ticket: Ticket,
    text: String,
    metadata: Value,
    steer_id: Option<String>,
    has_waited: bool,
}

#[derive(Default)]
pub(crate) struct Runtime {
    provider: Provider,
    /// Its OpenCode keeps the queue itself, and answers it inside the running turn.
    has_inbox: bool,
    /// How often it has crashed.
    pub(crate) life: u32,
    pub(crate) frozen: Option<Process>,
    pub(crate) outbox: Vec<Frame>,
    pub(crate) transcript: Transcript,
    pub(crate) turns: Vec<Turn>,
    pub(crate) queue: VecDeque<Input>,
    /// The message of each steer, by the number in its id.
    pub(crate) steers: Vec<Ticket>,
    /// What every turn of this session fails with, once one has.
    lasting_failure: Option<&'static str>,
    memory: Memory,
}

/// What a crash takes with it, besides the buffer and the queue.
#[derive(Default)]
struct Memory {
    running: Option<usize>,
    has_provider: bool,
    /// The turn after which the queue is about to go on. Meanwhile the session looks idle.
    gap_after: Option<usize>,
    /// The interrupted turn whose interrupt has no answer yet.
    interrupting: Option<usize>,
    /// The interrupted turn that is still being read from Claude, and until when.
    winding_up: Option<(usize, Time)>,
    /// What the last interrupt dropped, and until when it can be restored.
    restorable: Option<(VecDeque<Input>, Time)>,
}

impl Runtime {
    pub(crate) fn new(provider: Provider, world: &mut World) -> Self {
        let has_inbox = provider == OpenCode && world.chance(50);
        Self { provider, has_inbox, ..Self::default() }
    }

    pub(crate) fn running(&self) -> Option<&Turn> {
        self.memory.running.map(|index| &self.turns[index])
    }

    pub(crate) fn open_request(&self) -> Option<&String> {
        self.running()?.request.as_ref()
    }

    pub(crate) fn has_stored(&self, turn: &Turn) -> bool {
        turn.events.clone().all(|index| self.transcript.is_on_disk(index))
    }

    /// Whether the message's echo had to wait for OpenCode's server.
    pub(crate) fn echoes_late(&self, ticket: Ticket) -> bool {
        self.turns.iter().any(|turn| turn.input.ticket == ticket && turn.is_echoed_late)
    }

    pub(crate) fn handle(&mut self, wire: Wire, request: Request, world: &mut World) {
        // OpenCode's turn does not count until its server is up.
        let is_running = self.running().is_some_and(|turn| turn.is_echoed);
        let result = match request {
            Request::Call(Call::Write { message, .. }, _) => self.write(&message, world),
            Request::Call(Call::Interrupt(mode), at) => {
                return self.interrupt(wire, &mode, at, world);
            }
            Request::Call(Call::IsRunning, _) => Ok(is_running.into()),
            Request::Call(Call::Bind(_), _) => {
                Ok(Answer::Bound { is_running, is_awaiting_input: self.open_request().is_some() })
            }
            Request::Call(Call::Read(after), _) => {
                let events = self.transcript.read(after);
                self.outbox.extend(events.chunks(8).map(|page| Frame::Page(wire, page.to_vec())));
                Ok(Answer::Done)
            }
            Request::Call(Call::Flush(sequences, end), _) => {
                Ok(self.transcript.holds(&sequences, end).into())
            }
            Request::Call(Call::ListRequests, _) => {
                let mut input = PendingInput::default();
                input.item_id = self.open_request().cloned();
                Ok(Answer::Listed(input.item_id.is_some().then_some(input).into_iter().collect()))
            }
            Request::Call(Call::Respond(request, _), _) => self.approve(&request.item_id, world),
            Request::Call(Call::SettleSubagents(_), _) => self.settle_subagent(world),
            Request::Call(Call::Continue(it), _) => self.go_on(&it, world),
            Request::Call(call, _) => unreachable!("{call:?} is not for this runtime"),
            Request::Restore => self.restore(world),
            Request::Dispatch => self.dispatch(world),
            Request::Resume(_) | Request::Switch if self.running().is_some() => {
                world.facts.extend(self.running().map(|turn| Fact::Collided(turn.input.ticket)));
                Err(BUSY)
            }
            Request::Resume(ticket) => {
                let (text, metadata) = (text_of(ticket), Value::Null);
                self.start(
                    Input { ticket, text, metadata, steer_id: None, has_waited: false },
                    world,
                );
                Ok(Answer::Yes)
            }
            Request::Switch => Ok(Answer::Done),
        };
        let is_begun =
            matches!(&result, Ok(Answer::Steered(it)) if !it.queued && it.reason.is_none());
        let reply = Frame::Reply(wire, result);
        match self.memory.running.filter(|_| is_begun && self.provider == OpenCode) {
            Some(turn) if world.strikes("opencode: answers a steer after its turn", 50) => {
                self.turns[turn].replies.push(reply);
            }
            _ => self.outbox.push(reply),
        }
    }

    fn write(&mut self, message: &Message, world: &mut World) -> Result<Answer, &'static str> {
        if world.meets("race: a message meets a request", self.open_request().is_some()) {
            return Err("The session is waiting for input.");
        }
        let (text, metadata) = contents(message);
        let (ticket, text, metadata) = (ticket_of(text), text.to_owned(), metadata.clone());
        let mut input = Input { ticket, text, metadata, steer_id: None, has_waited: false };
        if !matches!(message, Message::Steer(_)) {
            match self.memory.running {
                None => self.start(input, world),
                Some(_) => self.refuse(&input, world),
            }
            return Ok(Answer::Done);
        }
        let mut receipt = SteerReceipt::default();
        receipt.steer_id = format!("s{}", self.steers.len());
        input.steer_id = Some(receipt.steer_id.clone());
        self.steers.push(ticket);
        match self.running() {
            None => self.start(input, world),
            Some(turn) if world.meets("race: a steer is too late for Codex", turn.is_closing) => {
                return Err("no active turn to steer");
            }
            Some(_) if self.provider == Codex => self.join(input, "accepted", world),
            Some(_) if self.queue.len() >= QUEUE_LIMIT => {
                world.meets("runtime: its queue is full", true);
                receipt.reason = Some("queue_full".into());
            }
            Some(_) => {
                world.facts.push(Fact::Took(ticket));
                self.echo_steer(&input, "queued", world);
                self.queue.push_back(Input { has_waited: true, ..input });
                receipt.queued = true;
            }
        }
        Ok(Answer::Steered(receipt))
    }

    /// The call succeeds, and the message is dropped under a turn id of its own.
    fn refuse(&mut self, input: &Input, world: &mut World) {
        world.facts.extend(self.running().map(|turn| Fact::Collided(turn.input.ticket)));
        if self.provider == Codex {
            self.echo(input, None, world);
        }
        self.report_failure(&format!("refused-{}", input.text), world);
    }

    /// Begins a turn for a caller, which goes wrong if the last one has not quite ended.
    fn start(&mut self, input: Input, world: &mut World) {
        world.facts.push(Fact::Took(input.ticket));
        if self.provider == Codex && self.memory.interrupting.is_some() {
            return self.echo(&input, None, world);
        }
        let gap_after = self.memory.gap_after.take();
        self.begin(input, world);
        if let Some((old, _)) = self.memory.winding_up.filter(|(_, until)| world.now < *until) {
            self.emit("text", self.memory.running, json!({"text": format!("t{old} ")}), world);
        }
        if let Some(old) = gap_after.filter(|_| !self.has_inbox)
            && self.take_queued(world).is_some()
        {
            world.meets("race: a message displaces the queue", true);
            self.report_failure(&format!("t{old}"), world);
            self.clear_queue("failed", world);
        }
    }

    fn interrupt(&mut self, wire: Wire, mode: &StopMode, asked_at: Time, world: &mut World) {
        let drops_queue = *mode == StopMode::DropQueue;
        if drops_queue && self.provider == Claude && !self.queue.is_empty() {
            let dropped = self.clear_queue("was interrupted", world);
            self.memory.restorable = Some((dropped, world.within(8_000..=8_000)));
        }
        if drops_queue && self.has_inbox {
            self.clear_queue("was interrupted", world);
        }
        let reply = Frame::Reply(wire, Ok(Answer::Stopped(Interruption::default())));
        let is_early = self.running().is_some_and(|turn| !turn.is_named);
        world.meets("race: an interrupt is ignored", is_early);
        match self.memory.running.filter(|_| !is_early) {
            Some(turn) if self.frozen.is_some() => return self.turns[turn].replies.push(reply),
            Some(turn) if self.provider == Codex && world.chance(50) => {
                self.after(0..=100, Timer::Stop(turn, asked_at), world);
            }
            Some(turn) => {
                self.stop(turn, asked_at, world);
                self.memory.interrupting = Some(turn);
                return self.after(0..=900, Timer::AnswerInterrupt(wire), world);
            }
            None if self.provider == OpenCode && !self.has_inbox => {
                _ = self.clear_queue("was interrupted", world)
            }
            None => {}
        }
        self.outbox.push(reply);
    }

    pub(crate) fn tick(&mut self, life: u32, timer: Timer, world: &mut World) {
        match timer {
            Timer::FreeDisk => self.transcript.is_full = false,
            _ if life != self.life || self.frozen == Some(Process::Runtime) => {}
            Timer::Beat(turn) | Timer::Stop(turn, _) if self.memory.running != Some(turn) => {}
            Timer::Beat(turn) => self.beat(turn, world),
            Timer::Stop(turn, asked_at) => self.stop(turn, asked_at, world),
            Timer::Deliver(old) => {
                if self.memory.gap_after.take_if(|it| *it == old).is_some()
                    && let Some(input) = self.take_queued(world)
                {
                    self.begin(input, world);
                }
            }
            Timer::AnswerInterrupt(wire) => {
                self.memory.interrupting = None;
                self.outbox.push(Frame::Reply(wire, Ok(Answer::Stopped(Interruption::default()))));
            }
            Timer::Leftover(old) => self.leave_text(old, world),
            Timer::Flush => self.transcript.flush(),
        }
    }

    pub(crate) fn crash(&mut self, world: &mut World) {
        world.log("runtime", format_args!("dies"));
        world.meets("runtime: uses sequences again", self.transcript.crash());
        (self.life, self.frozen, self.memory) = (self.life + 1, None, Memory::default());
        self.queue.retain(|_| self.provider == Claude);
        world.meets("claude: its queue survives", !self.queue.is_empty());
        world.facts.push(Fact::Crashed);
    }

    fn after(&self, millis: std::ops::RangeInclusive<u64>, timer: Timer, world: &mut World) {
        world.after(millis, Step::Runtime(self.life, timer));
    }

    /// The event names its turn, unless `fields` has a `turnId` of its own.
    fn emit(&mut self, kind: &str, turn: Option<usize>, mut fields: Value, world: &mut World) {
        if fields.get("turnId").is_none() {
            fields["turnId"] = turn.map(|turn| format!("t{turn}")).into();
        }
        let index = self.transcript.log.len();
        if self.transcript.flushed == index {
            self.after(20..=300, Timer::Flush, world);
        }
        if !self.transcript.is_full && world.strikes("runtime: the disk is full", 1) {
            self.transcript.is_full = true;
            let time = if world.chance(50) { 50 } else { 3_000 };
            self.after(0..=time, Timer::FreeDisk, world);
        }
        world.log("runtime", format_args!("#{index} {kind} {fields}"));
        self.transcript.append(kind, &fields, turn);
        self.outbox.push(Frame::Event(index));
    }
}
