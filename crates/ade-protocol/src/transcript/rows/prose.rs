//! Joins the deltas of the model's text and reasoning.

use std::collections::HashMap;

use super::list::{Key, List};
use super::{ReasoningRow, RowBody, TextRow, id_of};
use crate::event::{DeliveryState, Reasoning, Text, TextPhase};
use crate::{Envelope, Event};

const BLOCK_SEPARATOR: &str = "\n\n---\n\n";

#[derive(Debug, Clone, Default)]
pub(super) struct Prose {
    message: Option<OpenMessage>,
    thought: Option<OpenThought>,
    rows_by_message: HashMap<String, Vec<Key>>,
}

/// The text row that may still grow.
#[derive(Debug, Clone)]
struct OpenMessage {
    key: Key,
    message_id: Option<String>,
    item_id: Option<String>,
    turn_id: Option<String>,
    phase: Option<TextPhase>,
    /// Whether a row that is not the agent's own has come since, such as a refused message.
    is_overtaken: bool,
}

impl OpenMessage {
    fn continues_with(&self, delta: &Text) -> bool {
        match (&self.message_id, &delta.message_id) {
            _ if delta.leaves(&self.phase) => false,
            // After a steer the runtime gives the rest of a message a new id. The provider's stays.
            _ if self.turn_id.is_some()
                && self.item_id.is_some()
                && (&self.turn_id, &self.item_id) == (&delta.turn_id, &delta.item_id) =>
            {
                true
            }
            (Some(open), Some(next)) => open == next,
            _ if self.is_overtaken || self.turn_id != delta.turn_id => false,
            _ if self.turn_id.is_none() => {
                (&self.message_id, &self.item_id) == (&delta.message_id, &delta.item_id)
            }
            _ => self.item_id.is_none() || delta.item_id.is_none() || self.item_id == delta.item_id,
        }
    }
}

/// The reasoning row that may still grow.
#[derive(Debug, Clone)]
struct OpenThought {
    key: Key,
    turn_id: Option<String>,
    block: (Option<String>, Option<u64>),
    /// What the row shows of the latest block.
    shown: String,
    /// What is shown only if the block goes on: white space, or a copy of the block before.
    held: String,
    block_has_begun: bool,
}

impl OpenThought {
    /// Takes a delta, and returns what it adds to the row.
    fn extend(&mut self, delta: &Reasoning) -> String {
        if (&self.block.0, self.block.1) != (&delta.item_id, delta.summary_index) {
            self.block = (delta.item_id.clone(), delta.summary_index);
            self.held.clear();
            self.block_has_begun = false;
        }
        let is_first = self.held.is_empty() && !self.block_has_begun;
        let text = if is_first { delta.text.trim_start() } else { &delta.text };
        let words = text.trim_end();
        if words.is_empty() || (is_first && words == self.shown) {
            self.held.push_str(text);
            return String::new();
        }
        let more = std::mem::replace(&mut self.held, text[words.len()..].to_owned()) + words;
        if std::mem::replace(&mut self.block_has_begun, true) {
            self.shown.push_str(&more);
            return more;
        }
        self.shown = more;
        format!("{BLOCK_SEPARATOR}{}", self.shown)
    }
}

impl Prose {
    pub(super) fn text(&mut self, list: &mut List, envelope: &Envelope, delta: &Text) {
        if delta.text.is_empty() {
            return;
        }
        let open = self.message.take().filter(|open| open.continues_with(delta));
        let mut open = match open.filter(|open| list.get(open.key).is_some()) {
            Some(open) => {
                list.append(open.key, &delta.text);
                open
            }
            None => {
                let row = TextRow { text: delta.text.clone(), phase: delta.phase.clone() };
                let key = list.add(id_of(envelope), delta.turn_id.as_deref(), RowBody::Text(row));
                let (turn_id, phase) = (delta.turn_id.clone(), delta.phase.clone());
                let (message_id, item_id, is_overtaken) = Default::default();
                OpenMessage { key, message_id, item_id, turn_id, phase, is_overtaken }
            }
        };
        if let Some(id) = delta.message_id.as_ref().filter(|_| open.message_id != delta.message_id)
        {
            self.rows_by_message.entry(id.clone()).or_default().push(open.key);
            open.message_id = Some(id.clone());
        }
        open.item_id = open.item_id.or_else(|| delta.item_id.clone());
        self.message = Some(open);
    }

    pub(super) fn reasoning(&mut self, list: &mut List, envelope: &Envelope, delta: &Reasoning) {
        if let Some(open) = self.thought.as_mut().filter(|open| open.turn_id == delta.turn_id) {
            return list.append(open.key, &open.extend(delta));
        }
        let text = delta.text.trim_start();
        let (words, space) = text.split_at(text.trim_end().len());
        if !words.is_empty() {
            let row = RowBody::Reasoning(ReasoningRow { text: words.to_owned() });
            self.thought = Some(OpenThought {
                key: list.add(id_of(envelope), delta.turn_id.as_deref(), row),
                turn_id: delta.turn_id.clone(),
                block: (delta.item_id.clone(), delta.summary_index),
                shown: words.to_owned(),
                held: space.to_owned(),
                block_has_begun: true,
            });
        }
    }

    pub(super) fn retract(&mut self, list: &mut List, message_ids: &[String]) {
        let rows = message_ids.iter().filter_map(|id| self.rows_by_message.remove(id));
        let mut keys: Vec<Key> = rows.flatten().collect();
        // Newest first, so that no row is shifted only to be removed.
        keys.sort_unstable();
        keys.into_iter().rev().for_each(|key| list.remove(key));
    }

    /// Ends the open rows that `event` cuts off. Only the agent's own next step cuts a message, so
    /// a reply stays whole when the user or a subagent gets a word in.
    pub(super) fn note(&mut self, event: &Event, added_row: bool) {
        let is_aside = match event {
            Event::Done(_) => false,
            _ if !added_row => return,
            Event::QueueRecovery(_) => return,
            Event::UserMessage(m) if m.delivery_state == Some(DeliveryState::Queued) => return,
            Event::Text(_) => return self.thought = None,
            Event::Reasoning(_) => return self.message = None,
            Event::UserMessage(_) | Event::Status(_) | Event::Error(_) => true,
            Event::ToolCall(call) => call.parent_item_id.is_some(),
            Event::ToolResult(result) => result.parent_item_id.is_some(),
            _ => false,
        };
        self.thought = None;
        let is_of_another_turn = |open: &OpenMessage| {
            matches!(event, Event::Done(_)) && open.turn_id.as_deref() != event.turn_id()
        };
        self.message = self.message.take().filter(|open| is_aside || is_of_another_turn(open));
        self.message.iter_mut().for_each(|open| open.is_overtaken = true);
    }
}
