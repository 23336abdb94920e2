//! Compares what the host was told with what really happened.
//!
//! Where the runtime leaves a client no way to know or to do better, the case is counted as a
//! `limit`, under its own name. There is no other excuse.

mod commands;
mod turns;

use std::collections::BTreeMap;

use ade_machine::{Call, Effect, Ticket, TurnNumber};
use anyhow::{Result, bail, ensure};

use self::commands::Case;
use self::turns::Shown;
use crate::runtime::Runtime;
use crate::steps::Fact;
use crate::world::World;

#[derive(Default)]
pub(crate) struct Oracle {
    /// By ticket.
    cases: Vec<Case>,
    turns: BTreeMap<TurnNumber, Shown>,
    published: Vec<usize>,
    /// Whether a turn waits for its key to go on in a new session.
    is_continuing: bool,
}

impl Oracle {
    fn case(&mut self, ticket: Ticket) -> &mut Case {
        &mut self.cases[ticket.0 as usize]
    }

    pub(crate) fn learn(&mut self, fact: Fact, rt: &Runtime, world: &mut World) -> Result<()> {
        match fact {
            Fact::Took(ticket) => self.case(ticket).is_taken = true,
            Fact::Edited(ticket, text) => {
                let case = self.case(ticket);
                (case.text, case.is_echoed) = (text, false);
            }
            Fact::Read(ticket, text) => self.case(ticket).read(&text, world)?,
            Fact::Acted(ticket) => self.case(ticket).has_acted = true,
            Fact::Restored(ticket) => self.case(ticket).is_restored = true,
            Fact::CallFailed(ticket) if self.case(ticket).is_taken => {}
            Fact::CallFailed(ticket) | Fact::MayDrop(ticket) => self.case(ticket).may_drop = true,
            Fact::Collided(ticket) => ensure!(
                self.is_unseen(ticket, rt, world),
                "a call that needs an idle thread meets the turn of {ticket:?}"
            ),
            Fact::Crashed => {
                for (ticket, case) in (0..).map(Ticket).zip(&mut self.cases) {
                    let is_kept = rt.queue.iter().any(|input| input.ticket == ticket);
                    case.may_drop |= case.written_at.is_some() && !(is_kept && case.is_echoed);
                    case.has_lost_edit |= is_kept && !case.is_echoed;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn judge(&mut self, effect: &Effect, rt: &Runtime, world: &mut World) -> Result<()> {
        match effect {
            Effect::Publish { envelope, turn, .. } => {
                let index = envelope.timestamp().parse()?;
                let is_next = self.published.last() < Some(&index);
                ensure!(is_next, "event #{index} is doubled, or out of order");
                self.published.push(index);
                self.note_news(envelope.event(), rt);
                if let Some(number) = turn {
                    self.show(*number, index, rt, world.now)?;
                }
            }
            Effect::Show { envelope, turn, .. } => {
                self.show(*turn, envelope.timestamp().parse()?, rt, world.now)?;
            }
            Effect::Repeat(number, _) => self.repeat(*number, rt, world)?,
            Effect::Announce(event, _) => self.announce(event, rt)?,
            Effect::Attach(ticket, number) => self.attach(*ticket, *number)?,
            Effect::End(number, fault) => self.end(*number, fault.as_ref(), rt, world)?,
            Effect::Reply(ticket, result) => self.reply(*ticket, result, rt, world)?,
            Effect::Call(_, Call::Write { message, .. }) => {
                self.write(message, world)?;
            }
            Effect::Call(_, Call::Continue(_)) => self.is_continuing = true,
            Effect::Call(_, Call::Run(ticket)) => self.case(*ticket).written_at = Some(world.now),
            _ => {}
        }
        Ok(())
    }

    /// Nothing is left to happen. The last message was sent when all was calm.
    pub(crate) fn conclude(&self, runtime: &Runtime) -> Result<()> {
        ensure!(
            self.cases.iter().rfind(|it| it.is_message).is_some_and(|it| it.is_read),
            "the thread takes no more messages"
        );
        ensure!(runtime.running().is_none(), "a turn waits for good");
        self.cases.iter().try_for_each(Case::conclude)?;
        if let Some((number, _)) = self.turns.iter().find(|(_, shown)| !shown.has_ended) {
            bail!("{number:?} never ends");
        }
        for index in 0..runtime.transcript.log.len() {
            let is_published = self.published.binary_search(&index).is_ok();
            ensure!(
                is_published || !runtime.transcript.is_on_disk(index),
                "event #{index} is lost"
            );
        }
        Ok(())
    }
}
