//! Tells where one of the model's messages ends and the next begins.

use std::collections::HashSet;

use crate::Event;
use crate::event::{ItemStatus, Text, TextPhase};

/// Numbers the messages of one turn.
#[derive(Debug, Clone, Default)]
pub(super) struct Messages {
    number: usize,
    message_id: Option<String>,
    item_id: Option<String>,
    phase: Option<TextPhase>,
    has_called_since: bool,
    /// A call is reported again as it goes on, even in the middle of a later message.
    calls: HashSet<String>,
}

impl Messages {
    /// The number of the message that `delta` belongs to.
    pub(super) fn number_of(&mut self, delta: &Text) -> usize {
        let is_same_item = delta.item_id.is_some() && delta.item_id == self.item_id;
        // Claude names its messages. For Codex and OpenCode the runtime makes up a `message_id`,
        // and a new one after any other event, so there only the item shows that a message goes on.
        // A new item under the old id is no safe place for a break: the runtime has joined its first
        // words to the delta before.
        let is_same_message = match (&self.message_id, &delta.message_id) {
            (Some(open), Some(next)) => open == next,
            _ => self.item_id.is_none() || delta.item_id.is_none(),
        };
        let has_called = std::mem::take(&mut self.has_called_since);
        if delta.leaves(&self.phase) || (!is_same_item && (has_called || !is_same_message)) {
            self.number += 1;
        }
        self.message_id.clone_from(&delta.message_id);
        self.item_id.clone_from(&delta.item_id);
        self.phase.clone_from(&delta.phase);
        self.number
    }

    /// Whether `event` is the first word of a call that the agent itself makes.
    pub(super) fn begins_call(&mut self, event: &Event) -> bool {
        let id = match event {
            Event::ToolCall(call) if call.parent_item_id.is_none() => &call.item_id,
            Event::Command(command) => &command.item_id,
            Event::WebSearch(search) if search.status == ItemStatus::Running => &search.item_id,
            // OpenCode sums up a step's changes after its text.
            Event::FileChange(edit) if edit.status == Some(ItemStatus::Running) => &edit.item_id,
            _ => return false,
        };
        let is_new = !self.calls.contains(id) && self.calls.insert(id.clone());
        self.has_called_since |= is_new;
        is_new
    }
}
