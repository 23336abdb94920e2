//! Steers: queued for after the turn, or given to it.

use std::collections::VecDeque;

use ade_machine::Answer;
use ade_protocol::config::Provider::Claude;
use serde_json::{Value, json};

use super::{Input, Runtime};
use crate::steps::Fact;
use crate::world::World;

impl Runtime {
    pub(super) fn echo_steer(&mut self, input: &Input, state: &str, world: &mut World) {
        let Input { text, metadata, steer_id, .. } = input;
        let fields = json!({"text": text, "metadata": metadata, "steerId": steer_id, "deliveryState": state});
        self.emit("user_message", self.memory.running, fields, world);
    }

    fn notice(&mut self, input: &Input, message: &str, world: &mut World) {
        let fields = json!({"message": message, "steerId": input.steer_id});
        self.emit("system_notice", self.memory.running, fields, world);
    }

    pub(super) fn join(&mut self, input: Input, state: &str, world: &mut World) {
        world.facts.push(Fact::Took(input.ticket));
        world.facts.extend(self.running().map(|turn| Fact::Acted(turn.input.ticket)));
        self.echo_steer(&input, state, world);
        self.memory.running.into_iter().for_each(|it| self.turns[it].joined.push(input.clone()));
    }

    pub(super) fn take_queued(&mut self, world: &mut World) -> Option<Input> {
        let input = self.queue.pop_front()?;
        if !world.meets("opencode: goes on with its inbox in a new turn", self.has_inbox) {
            self.notice(&input, "Delivering your queued message...", world);
        }
        Some(input)
    }

    /// Gives the model the next queued message, in the turn that runs.
    pub(super) fn read_inbox(&mut self, world: &mut World) {
        let Some(input) = self.queue.pop_front() else { return };
        world.meets("opencode: answers its inbox in the running turn", true);
        world.facts.extend(self.running().map(|turn| Fact::Acted(turn.input.ticket)));
        let state = if world.chance(50) { "inline" } else { "delivered" };
        self.echo_steer(&input, state, world);
        world.facts.push(Fact::Read(input.ticket, input.text));
    }

    pub(super) fn clear_queue(&mut self, how: &str, world: &mut World) -> VecDeque<Input> {
        let cleared = std::mem::take(&mut self.queue);
        let message = format!("Queued message cancelled because the current turn {how}.");
        cleared.iter().for_each(|input| self.notice(input, &message, world));
        cleared
    }

    fn pick_queued(&self, world: &mut World) -> Option<usize> {
        // The host has no connection to a runtime that is frozen, or has only just been started.
        world
            .rng
            .choice(0..self.queue.len())
            .filter(|_| self.frozen.is_none() && self.memory.has_provider)
    }

    pub(crate) fn cancel_queued(&mut self, world: &mut World) {
        let Some(input) = self.pick_queued(world).and_then(|it| self.queue.remove(it)) else {
            return;
        };
        world.meets("host: cancels a queued message", true);
        world.facts.push(Fact::MayDrop(input.ticket));
        self.notice(&input, "Queued message cancelled.", world);
    }

    pub(crate) fn edit_queued(&mut self, world: &mut World) {
        let Some(index) = self.pick_queued(world) else { return };
        world.meets("host: edits a queued message", true);
        self.queue[index].text.push('+');
        let input = self.queue[index].clone();
        world.facts.push(Fact::Edited(input.ticket, input.text.clone()));
        self.echo_steer(&input, "queued", world);
    }

    pub(super) fn restore(&mut self, world: &mut World) -> Result<Answer, &'static str> {
        if let Some((inputs, _)) = self.memory.restorable.take_if(|(_, until)| world.now < *until) {
            world.meets("host: restores the queue", true);
            world.facts.extend(inputs.iter().map(|it| Fact::Restored(it.ticket)));
            let steers = inputs.iter().map(|it| json!({"steerId": it.steer_id, "text": it.text}));
            let fields = json!({"state": "restored", "restoredSteers": Value::from_iter(steers)});
            self.emit("queue_recovery", None, fields, world);
            inputs.into_iter().rev().for_each(|input| self.queue.push_front(input));
        }
        Ok(Answer::Done)
    }

    pub(super) fn dispatch(&mut self, world: &mut World) -> Result<Answer, &'static str> {
        if self.provider == Claude
            && self.running().is_some_and(|turn| turn.request.is_none())
            && let Some(input) = self.queue.pop_front()
        {
            world.meets("host: dispatches a queued message", true);
            self.join(input, "inline", world);
        }
        Ok(Answer::Done)
    }
}
