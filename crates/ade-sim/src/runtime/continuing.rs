//! What the client's driver does for a key that goes on in a new session.

use ade_machine::{Answer, Continuation};
use ade_protocol::event::ContinuationReason;
use serde_json::json;

use super::{Memory, Runtime};
use crate::steps::Input;
use crate::world::World;

pub(super) const UNRESUMABLE: &str = "No conversation found with session ID";
pub(super) const TOO_LONG: &str = "The input exceeds the context window";

impl Runtime {
    pub(super) fn go_on(
        &mut self,
        it: &Continuation,
        world: &mut World,
    ) -> Result<Answer, &'static str> {
        if world.meets("race: a continuation meets a later turn", self.running().is_some()) {
            return Err("A turn is running.");
        }
        self.clear_queue("is over, and its session has ended", world);
        self.emit("thread_continued", None, json!({"reason": it.reason}), world);
        self.transcript.flush();
        self.transcript.session += 1;
        (self.memory, self.lasting_failure) = (Memory::default(), None);
        world.inbox.push_back(Input::Continued(self.transcript.session));
        let is_too_long = it.reason == ContinuationReason::ContextFull
            && world.strikes("model: a message alone is too long", 40);
        Ok((it.may_repeat && !is_too_long).into())
    }
}
