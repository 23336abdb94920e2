//! An application that calls anything at any moment, and may stop waiting for it.

use std::collections::BTreeMap;
use std::time::Duration;

use ade_machine::{
    Answer, Attendance, CallId, Class, Command, Effect, Job, Message, Target, Ticket, TurnNumber,
    Wait, WhenBusy,
};
use ade_protocol::Event;
use ade_protocol::action::{SendMessage, Steer};
use ade_protocol::input::Decision;
use ade_protocol::outcome::StopMode;

use crate::link::{Link, cause};
use crate::runtime::{Request, Runtime};
use crate::steps::{Input, Move, Step, text_of};
use crate::world::World;

pub(crate) struct Host {
    pub(crate) attendance: Attendance,
    /// Whether the permissions settle every request.
    decides_all: bool,
    moves_left: u32,
    tickets: u64,
    jobs: BTreeMap<Ticket, Request>,
    newest_turn: Option<TurnNumber>,
}

impl Host {
    pub(crate) fn new(world: &mut World) -> Self {
        let mut attendance = Attendance::default();
        let decides_all = world.chance(20);
        attendance.handler = world.chance(50).then_some(1);
        attendance.time_limit = world.chance(30).then_some(Duration::from_secs(10));
        world.after(0..=0, Step::Host(Move::Next));
        let moves_left = world.rng.u32(3..40);
        Self {
            attendance,
            decides_all,
            moves_left,
            tickets: 0,
            jobs: BTreeMap::new(),
            newest_turn: None,
        }
    }

    pub(crate) fn act(&mut self, it: Move, link: &mut Link, rt: &mut Runtime, world: &mut World) {
        match it {
            Move::Next => {
                self.call(rt, world);
                link.disturb(rt, world);
                self.moves_left -= 1;
                world.is_calm = self.moves_left == 0;
                if !world.is_calm {
                    let pause = [0, 30, 300, 300, 1_000, 3_000, 20_000][world.rng.usize(..7)];
                    world.after(0..=pause, Step::Host(Move::Next));
                }
            }
            Move::React if !world.is_calm => self.call(rt, world),
            Move::Approve(id) if rt.open_request() == Some(&id) => {
                world.after(20_000..=20_000, Step::Host(Move::Approve(id.clone())));
                let response = Decision::Accept.into();
                self.command(Command::Respond { id, response, takes_questions: false }, world);
            }
            _ => {}
        }
    }

    fn call(&mut self, runtime: &mut Runtime, world: &mut World) {
        let ticket = Ticket(self.tickets);
        let mut job = |request, when_busy, begins_turn| {
            self.jobs.insert(ticket, request);
            Command::Job(Job { when_busy, spends: begins_turn, begins_turn })
        };
        let command = match (world.rng.u32(..100), self.newest_turn) {
            (0..22, _) => return self.send(world),
            (22..32, Some(turn)) => Command::Interrupt(Target::Turn(turn)),
            (32..36, _) => Command::Interrupt(Target::Thread(StopMode::DropQueue)),
            (36..39, _) => Command::Interrupt(Target::Thread(StopMode::KeepQueue)),
            (39..42, _) => return runtime.cancel_queued(world),
            (42..46, _) => return runtime.edit_queued(world),
            (46..50, _) => job(Request::Restore, WhenBusy::Proceed, false),
            (50..52, _) => job(Request::Dispatch, WhenBusy::Proceed, false),
            (52..55, _) => job(Request::Resume(ticket), WhenBusy::Refuse, true),
            (55, _) => job(Request::Switch, WhenBusy::Refuse, false),
            (56, _) => job(Request::Switch, WhenBusy::Interrupt, false),
            (57..60, _) => Command::Wait(Wait::CurrentTurn),
            (60, _) => Command::Wait(Wait::AtRest),
            (61, _) => Command::Wait(Wait::Queue),
            (62, _) => Command::ListRequests { keeps_settled: false },
            _ => Command::Message(Box::new(Message::Steer(Steer::new(text_of(ticket))))),
        };
        self.command(command, world);
    }

    pub(crate) fn send(&mut self, world: &mut World) {
        let send = SendMessage::new(text_of(Ticket(self.tickets)));
        self.command(Command::Message(Box::new(Message::Send(send))), world);
    }

    fn command(&mut self, command: Command, world: &mut World) {
        let ticket = Ticket(self.tickets);
        self.tickets += 1;
        world.inbox.push_back(Input::Command(ticket, command));
        if world.strikes("host: drops a future", 15) {
            let patience = if world.chance(70) { 40 } else { 3_000 };
            world.after(0..=patience, Step::Machine(Input::Abandon(ticket)));
        }
    }

    pub(crate) fn job(&self, ticket: Ticket) -> Request {
        self.jobs[&ticket].clone()
    }

    pub(crate) fn see(&mut self, effect: &Effect, world: &mut World) {
        let Attendance { handler, time_limit, .. } = &self.attendance;
        let is_attended = self.decides_all || handler.is_some() || time_limit.is_some();
        match effect {
            Effect::Attach(_, turn) => self.newest_turn = Some(*turn),
            Effect::Publish { envelope, turn, .. } => {
                self.newest_turn = self.newest_turn.max(*turn);
                match envelope.event() {
                    // An attended request is left to the machine, so that it shows if that fails.
                    Event::ApprovalRequest(it) if !is_attended => {
                        world.after(0..=2_000, Step::Host(Move::Approve(it.item_id.clone())));
                    }
                    Event::Text(_) | Event::Done(_) if world.chance(15) => {
                        world.after(0..=40, Step::Host(Move::React));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub(crate) fn judge(&self, call: CallId, world: &mut World) {
        match self.decides_all {
            true => self.decide(call, world),
            false => world.after(0..=5, Step::Machine(Input::Answer(call, Ok(Answer::Done)))),
        }
    }

    /// The handler of requests.
    pub(crate) fn decide(&self, call: CallId, world: &mut World) {
        let answer = match world.strikes("host: its handler fails", 20) {
            true => Err(cause(Class::Refused, "the handler has failed")),
            false => Ok(Answer::Decided(Decision::Accept.into())),
        };
        let time = if world.strikes("host: its handler is slow", 20) { 30_000 } else { 200 };
        world.after(0..=time, Step::Machine(Input::Answer(call, answer)));
    }
}
