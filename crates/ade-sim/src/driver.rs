//! Feeds the machine and carries out its effects as the real driver does, until nothing is left.

use std::time::Duration;

use ade_machine::{
    Answer, Call, CallId, Class, Command, Effect, Ledger, Machine, Message, Profile,
};
use ade_protocol::config::Provider;
use anyhow::{Result, ensure};

use crate::host::Host;
use crate::link::{Link, cause};
use crate::oracle::Oracle;
use crate::runtime::{Request, Runtime, session_id};
use crate::steps::{Input, Step, contents};
use crate::world::World;

/// Once the faults have stopped, all has to end within this. A slow model takes five minutes.
const SETTLING: Duration = Duration::from_secs(30 * 60);
const MOST_STEPS: u32 = 100_000;

pub(crate) struct Driver {
    machine: Machine,
    profile: Profile,
    host: Host,
    link: Link,
    runtime: Runtime,
    oracle: Oracle,
}

impl Driver {
    pub(crate) fn new(world: &mut World) -> Self {
        let providers = [Provider::Claude, Provider::Codex, Provider::OpenCode];
        let provider = providers[world.rng.usize(..providers.len())].clone();
        world.log("thread", format_args!("on {provider}"));
        let (host, runtime) = (Host::new(world), Runtime::new(provider.clone(), world));
        let (session_id, attendance) = (session_id(0), host.attendance.clone());
        let fallbacks = world.rng.usize(..3);
        let profile = Profile { session_id, provider, attendance, fallbacks, ..Profile::default() };
        let machine = Machine::new(profile.clone(), Ledger::default(), 0);
        Self { machine, profile, host, link: Link::new(world), runtime, oracle: Oracle::default() }
    }

    pub(crate) fn run(mut self, world: &mut World) -> Result<()> {
        self.settle(world)?;
        // Claude's stored queue runs only after a turn.
        self.host.send(world);
        self.settle(world)?;
        ensure!(self.machine.is_idle(), "the machine is busy, and waits for nothing");
        self.oracle.conclude(&self.runtime)
    }

    fn settle(&mut self, world: &mut World) -> Result<()> {
        let mut calm_since = world.now;
        for _ in 0..MOST_STEPS {
            self.link.carry(&mut self.runtime, world);
            for fact in std::mem::take(&mut world.facts) {
                self.oracle.learn(fact, &self.runtime, world)?;
            }
            let next = world.inbox.pop_front().map(Step::Machine);
            let Some(step) = next.or_else(|| world.next(self.machine.deadline())) else {
                return Ok(());
            };
            let was_calm = world.is_calm;
            match step {
                Step::Host(it) => self.host.act(it, &mut self.link, &mut self.runtime, world),
                Step::Machine(input) => self.feed(input, world)?,
                Step::Link(signal) => self.link.signal(signal, &mut self.runtime, world),
                Step::Runtime(life, timer) => self.runtime.tick(life, timer, world),
            }
            if !was_calm {
                calm_since = world.now;
            }
            ensure!(world.now < calm_since + SETTLING, "it has not ended in {SETTLING:?} of calm");
        }
        anyhow::bail!("it has not ended in {MOST_STEPS} steps")
    }

    fn feed(&mut self, input: Input, world: &mut World) -> Result<()> {
        trace_input(&input, world);
        let machine = &mut self.machine;
        machine.set_time(world.now);
        if !matches!(input, Input::Event(_)) {
            machine.set_link(self.link.state());
        }
        match input {
            Input::Command(ticket, command) => {
                self.oracle.command(ticket, &command, world.now);
                machine.command(ticket, command);
            }
            Input::Abandon(ticket) => {
                self.oracle.abandon(ticket, world);
                machine.abandon(ticket);
            }
            Input::Event(envelope) => machine.event(envelope),
            Input::Page(call, page) => _ = machine.stored(call, page),
            Input::Answer(call, answer) => machine.answer(call, &answer),
            Input::FallBehind(lapse) => machine.fall_behind(lapse),
            Input::LoseRuntime => machine.lose_runtime(cause(Class::Cut, "it has died").into()),
            Input::Continued(session) => {
                let (session_id, profile) = (session_id(session), self.profile.clone());
                machine.configure(Profile { session_id, is_continued: true, ..profile });
            }
            Input::Wake => {}
        }
        machine.advance();
        ensure!(machine.deadline().is_none_or(|it| it > world.now), "the deadline is in the past");
        while let Some(effect) = self.machine.next_effect() {
            trace_effect(&effect, world);
            self.oracle.judge(&effect, &self.runtime, world)?;
            self.host.see(&effect, world);
            if let Effect::Call(id, call) = effect {
                self.begin(id, call, world);
            }
        }
        Ok(())
    }

    fn begin(&mut self, id: CallId, call: Call, world: &mut World) {
        let Self { host, link, runtime, .. } = self;
        let answer = match call {
            Call::Judge(_) => return host.judge(id, world),
            Call::Consult(_) => return host.decide(id, world),
            Call::Run(ticket) => return link.call(id, host.job(ticket), runtime, world),
            Call::Inspect => runtime.frozen.map_or(Answer::Done, Answer::Frozen),
            Call::Replace(process) => {
                link.replace(process, world);
                Answer::Done
            }
            Call::Save | Call::EndCommands(_) | Call::CheckLaunch(..) => Answer::Done,
            call => return link.call(id, Request::Call(call, world.now), runtime, world),
        };
        world.after(0..=20, Step::Machine(Input::Answer(id, Ok(answer))));
    }
}

fn trace_input(input: &Input, world: &mut World) {
    let line = match input {
        _ if world.trace.is_none() => return,
        Input::Command(ticket, Command::Message(message)) => match **message {
            Message::Steer(_) => format!("{ticket:?} steer"),
            _ => format!("{ticket:?} send"),
        },
        Input::Command(ticket, command) => format!("{ticket:?} {command:?}"),
        Input::Abandon(ticket) => format!("{ticket:?} is dropped"),
        Input::Page(call, page) => format!("{call:?} reads {} events", page.len()),
        Input::Answer(call, Ok(answer)) => format!("{call:?} gives {answer:?}"),
        Input::Answer(call, Err(cause)) => format!("{call:?} fails: {:?}, {cause}", cause.class),
        Input::FallBehind(lapse) => format!("falls behind: {lapse:?}"),
        Input::LoseRuntime => "loses its runtime".into(),
        Input::Continued(session) => format!("goes on in session {session}"),
        Input::Event(_) | Input::Wake => return,
    };
    world.log("in", format_args!("{line}"));
}

fn trace_effect(effect: &Effect, world: &mut World) {
    let line = match effect {
        _ if world.trace.is_none() => return,
        Effect::Publish { envelope, turn, .. } => {
            format!("Publish(#{} {}, {turn:?})", envelope.timestamp(), envelope.event().as_str())
        }
        Effect::Show { envelope, turn, .. } => format!("Show(#{}, {turn:?})", envelope.timestamp()),
        Effect::Announce(event, _) => format!("Announce({})", serde_json::json!(event)),
        Effect::Call(id, Call::Write { message, .. }) => {
            format!("Call({id:?}, Write({}))", contents(message).0)
        }
        Effect::Call(id, Call::Consult(it) | Call::Judge(it)) => {
            format!("Call({id:?}, Decide({}))", it.item_id)
        }
        Effect::Call(id, Call::Respond(it, _)) => format!("Call({id:?}, Respond({}))", it.item_id),
        other => format!("{other:?}"),
    };
    world.log("out", format_args!("{line}"));
}
