//! The connection and the processes at its end, with all that can befall them.

use std::collections::BTreeMap;

use ade_machine::quirks::Features;
use ade_machine::{Answer, Call, CallId, Cause, Class, Lapse, Process, Time};

use crate::runtime::{Request, Runtime};
use crate::steps::{Fact, Frame, Input, Signal, Step, Wire};
use crate::world::World;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Up,
    Replaying,
    Cut,
    Dead,
}

pub(crate) struct Link {
    state: State,
    connection: u32,
    features: Features,
    wires: Wire,
    in_flight: BTreeMap<Wire, (CallId, Request)>,
    /// Calls that wait for the next connection.
    parked: Vec<(CallId, Request)>,
    /// When the last frame on its way arrives. None overtakes it.
    drained_at: Time,
    /// How many of the runtime's events the client has had, or has passed over.
    received: usize,
    failed_binds: u32,
}

pub(crate) fn cause(class: Class, message: &str) -> Cause {
    Cause { class, error: Box::<dyn std::error::Error + Send + Sync>::from(message).into() }
}

/// Whether a call is harmless to repeat, and so waits for the link and outlives a cut.
fn is_patient(request: &Request) -> bool {
    use Call::{Bind, Flush, IsRunning, ListRequests, Read};
    matches!(request, Request::Call(IsRunning | ListRequests | Bind(_) | Read(_) | Flush(..), _))
}

/// Each call has a task of its own, so its answer can be overtaken by anything.
fn answer(call: CallId, result: Result<Answer, Cause>, world: &mut World) {
    let lag = if world.strikes("link: an answer is late", 20) { 3_000 } else { 2 };
    world.after(0..=lag, Step::Machine(Input::Answer(call, result)));
}

fn time_out(call: CallId, world: &mut World) {
    let failure = Err(cause(Class::Unanswered, "no answer in time"));
    world.after(60_000..=120_000, Step::Machine(Input::Answer(call, failure)));
}

impl Link {
    pub(crate) fn new(world: &mut World) -> Self {
        Self {
            state: State::Up,
            connection: 0,
            features: Features { lists_requests: world.chance(80), ..Features::default() },
            wires: 0,
            in_flight: BTreeMap::new(),
            parked: Vec::new(),
            drained_at: Time::ZERO,
            received: 0,
            failed_binds: 0,
        }
    }

    pub(crate) fn state(&self) -> ade_machine::Link {
        match self.state {
            State::Up => ade_machine::Link::Up(self.features),
            _ => ade_machine::Link::Recovering,
        }
    }

    /// Draws the faults that come out of the blue.
    pub(crate) fn disturb(&mut self, runtime: &mut Runtime, world: &mut World) {
        if world.strikes("link: cut", 8) {
            world.after(0..=300, Step::Link(Signal::Cut));
        } else if world.strikes("runtime: crashes", 4) {
            world.after(0..=300, Step::Link(Signal::Crash));
        } else if self.state != State::Dead && world.strikes("runtime: freezes", 2) {
            runtime.frozen = Some(Process::Runtime);
            // The connection's pings find it.
            world.after(55_000..=55_000, Step::Link(Signal::Kill(Process::Runtime)));
        } else if world.strikes("clock: jumps", 3) {
            world.now = world.within(1_000..=7_200_000);
        }
    }

    pub(crate) fn call(&mut self, id: CallId, request: Request, rt: &Runtime, world: &mut World) {
        if self.state == State::Up && world.strikes("link: cut just before a call", 2) {
            self.cut(world);
        }
        if self.state != State::Up && is_patient(&request) {
            return self.parked.push((id, request));
        } else if world.meets("link: a call finds none", self.state != State::Up) {
            return answer(id, Err(cause(Class::Offline, "no connection")), world);
        }
        self.wires += 1;
        self.in_flight.insert(self.wires, (id, request));
        let lag = if world.chance(10) { 250 } else { 20 };
        world.after(0..=lag, Step::Link(Signal::Arrive(self.wires)));
        if world.strikes("link: cut under a call", 5) {
            world.after(0..=60, Step::Link(Signal::Cut));
        } else if rt.frozen.is_none() && world.strikes("runtime: crashes under a call", 2) {
            world.after(0..=60, Step::Link(Signal::Crash));
        }
    }

    pub(crate) fn replace(&self, process: Process, world: &mut World) {
        world.meets("machine: replaces the runtime", process == Process::Runtime);
        world.meets("machine: replaces the provider", process == Process::Provider);
        world.after(0..=10, Step::Link(Signal::Kill(process)));
    }

    /// Puts what the runtime has written on its way.
    pub(crate) fn carry(&mut self, runtime: &mut Runtime, world: &mut World) {
        for frame in runtime.outbox.drain(..) {
            if matches!(self.state, State::Up | State::Replaying) {
                self.drained_at = self.drained_at.max(world.within(0..=20));
                world.at(self.drained_at, Step::Link(Signal::Receive(self.connection, frame)));
            }
        }
    }

    pub(crate) fn signal(&mut self, signal: Signal, runtime: &mut Runtime, world: &mut World) {
        let is_frozen = runtime.frozen == Some(Process::Runtime);
        match signal {
            Signal::Receive(old, _) | Signal::Mend(old) | Signal::Up(old)
                if old != self.connection => {}
            Signal::Arrive(_) | Signal::Mend(_) if is_frozen => {}
            Signal::Arrive(wire) => self.arrive(wire, runtime, world),
            Signal::Receive(_, frame) => self.receive(frame, runtime, world),
            Signal::Cut if matches!(self.state, State::Up | State::Replaying) => self.cut(world),
            Signal::Mend(_) => self.mend(runtime, world),
            Signal::Up(_) => {
                self.state = State::Up;
                world.inbox.push_back(Input::Wake);
                for (id, request) in std::mem::take(&mut self.parked) {
                    self.call(id, request, runtime, world);
                }
            }
            Signal::Crash if self.state != State::Dead => self.crash(runtime, world),
            Signal::Kill(Process::Runtime) if is_frozen => self.crash(runtime, world),
            Signal::Kill(Process::Provider) => runtime.kill_provider(world),
            Signal::Restart => {
                (self.state, self.received) = (State::Replaying, runtime.transcript.log.len());
                world.inbox.push_back(Input::FallBehind(Lapse::Restart));
                world.after(0..=20, Step::Link(Signal::Up(self.connection)));
            }
            Signal::Cut | Signal::Crash | Signal::Kill(_) => {}
        }
    }

    fn arrive(&mut self, wire: Wire, runtime: &mut Runtime, world: &mut World) {
        let Some((id, request)) = self.in_flight.get(&wire).cloned() else { return };
        let is_bind = matches!(request, Request::Call(Call::Bind(_), _));
        // A thread that can never catch up is given up, and then nothing holds.
        let may_fail = !matches!(request, Request::Call(Call::Read(_), _))
            && (!is_bind || self.failed_binds < 2);
        // An answer to a request is tried three times, and some have to fail all three.
        let odds = if matches!(request, Request::Call(Call::Respond(..), _)) { 40 } else { 12 };
        if may_fail && world.strikes("link: a call is refused", odds) {
            runtime.outbox.push(Frame::Reply(wire, Err("internal error")));
        } else if may_fail && world.strikes("link: a call is ignored", 2) {
            self.in_flight.remove(&wire);
            time_out(id, world);
        } else {
            return runtime.handle(wire, request, world);
        }
        self.failed_binds += u32::from(is_bind);
        world.facts.extend(request.message().map(Fact::CallFailed));
    }

    fn receive(&mut self, frame: Frame, runtime: &Runtime, world: &mut World) {
        match frame {
            Frame::Event(index) => {
                self.received = index + 1;
                world.inbox.push_back(Input::Event(runtime.transcript.log[index].envelope.clone()));
            }
            Frame::Page(wire, page) => {
                world.inbox.extend(self.in_flight.get(&wire).map(|it| Input::Page(it.0, page)));
            }
            Frame::Reply(wire, result) => {
                let Some((id, request)) = self.in_flight.remove(&wire) else { return };
                let may_fail = !matches!(request, Request::Call(Call::Read(_) | Call::Bind(_), _));
                if may_fail && world.strikes("link: an answer is garbled", 4) {
                    answer(id, Err(cause(Class::Unanswered, "no readable answer")), world);
                } else if may_fail && world.strikes("link: an answer is lost", 2) {
                    time_out(id, world);
                } else {
                    return answer(id, result.map_err(|why| cause(Class::Refused, why)), world);
                }
                world.facts.extend(request.message().map(Fact::CallFailed));
            }
        }
    }

    fn cut(&mut self, world: &mut World) {
        (self.state, self.connection) = (State::Cut, self.connection + 1);
        world.log("link", format_args!("is down"));
        for (id, request) in std::mem::take(&mut self.in_flight).into_values() {
            match is_patient(&request) {
                true => self.parked.push((id, request)),
                false => answer(id, Err(cause(Class::Cut, "the connection has ended")), world),
            }
        }
        world.after(0..=2, Step::Machine(Input::Wake));
        let outage = if world.strikes("link: a long outage", 10) { 90_000 } else { 600 };
        world.after(5..=outage, Step::Link(Signal::Mend(self.connection)));
    }

    fn mend(&mut self, runtime: &Runtime, world: &mut World) {
        let log = &runtime.transcript.log;
        let missed = &log[std::mem::replace(&mut self.received, log.len())..];
        world.log("link", format_args!("is back, and has missed {} events", missed.len()));
        if !runtime.transcript.has_lost_news && world.strikes("link: the ring has moved on", 50) {
            world.inbox.push_back(Input::FallBehind(Lapse::Gap));
        } else {
            world.inbox.extend(missed.iter().map(|it| Input::Event(it.envelope.clone())));
        }
        self.state = State::Replaying;
        world.after(0..=20, Step::Link(Signal::Up(self.connection)));
    }

    fn crash(&mut self, runtime: &mut Runtime, world: &mut World) {
        runtime.crash(world);
        self.cut(world);
        (self.state, self.connection) = (State::Dead, self.connection + 1);
        world.after(0..=3, Step::Machine(Input::LoseRuntime));
        world.after(1_000..=2_000, Step::Link(Signal::Restart));
    }
}
