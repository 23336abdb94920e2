//! What one turn said and how it ended.

use std::collections::HashSet;
use std::ops::Range;

use super::Usage;
use super::messages::Messages;
use crate::Event;
use crate::event::{Error, Text, TextPhase, TurnStatus};

records! {
    /// What one turn said and how it ended.
    pub struct Reply {
        /// The runtime's id for the turn.
        pub turn_id: Option<String>,
        /// All of the turn's messages with a blank line between them, less any text that the
        /// provider took back.
        pub text: String,
        /// The message that the turn ended with, which is never one that the provider marks as
        /// commentary. It is empty if the turn ended at a tool call.
        pub last_message: String,
        /// How the turn ended; `Started` if it has not.
        pub status: TurnStatus,
        /// What this turn used.
        pub usage: Usage,
        /// The turn's last error. A completed turn can have had one.
        pub error: Option<Error>,
    }
}

/// Builds a [`Reply`] from the events of one turn.
#[derive(Debug, Clone, Default)]
pub struct ReplyFold {
    turn_id: Option<String>,
    streamed: String,
    runs: Vec<Run>,
    messages: Messages,
    /// How much of `streamed` came before the latest tool call.
    before_last_call: usize,
    retracted: HashSet<String>,
    /// The numbers of the messages that are no answer.
    commentary: HashSet<usize>,
    status: Option<TurnStatus>,
    usage: Usage,
    error: Option<Error>,
}

/// A stretch of one message under one id, by which it can be taken back.
#[derive(Debug, Clone)]
struct Run {
    place: Range<usize>,
    message: usize,
    id: Option<String>,
}

/// How far a reader has got with [`ReplyFold::text_after`].
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct TextCursor {
    read: usize,
    message: Option<usize>,
    /// How many line breaks the text ends in so far.
    line_breaks: usize,
}

impl ReplyFold {
    /// Takes the turn's next event, with what a [`UsageFold`](super::UsageFold) said it spent.
    pub fn push(&mut self, event: &Event, spent: Option<&Usage>) {
        if self.turn_id.is_none() {
            self.turn_id = event.turn_id().map(str::to_owned);
        }
        if let Some(spent) = spent {
            self.usage.add(spent);
        }
        if self.messages.begins_call(event) {
            self.before_last_call = self.streamed.len();
        }
        match event {
            Event::Text(delta) if !delta.text.is_empty() => self.append(delta),
            Event::TranscriptRetraction(retraction) => {
                self.retracted.extend(retraction.message_ids.iter().cloned());
            }
            Event::Error(error) => self.error = Some(error.clone()),
            Event::Status(status) if status.turn_status == TurnStatus::Failed => {
                if let (None, Some(message)) = (&self.error, &status.message) {
                    self.error = Some(Error { message: message.clone(), ..Error::default() });
                }
            }
            Event::Done(done) => self.status = Some(done.status.clone()),
            _ => {}
        }
    }

    /// The turn is run again, and of its last attempt only what that has `spent` counts.
    #[doc(hidden)]
    pub fn begin_again(&mut self, spent: &[Usage]) {
        spent.iter().for_each(|spent| self.usage.add(spent));
        self.runs.clear();
        (self.turn_id, self.error) = (None, None);
    }

    fn append(&mut self, delta: &Text) {
        let (message, start) = (self.messages.number_of(delta), self.streamed.len());
        self.streamed.push_str(&delta.text);
        if delta.phase == Some(TextPhase::Commentary) {
            self.commentary.insert(message);
        }
        let end = self.streamed.len();
        match self.runs.last_mut() {
            Some(run) if run.message == message && run.id == delta.message_id => {
                run.place.end = end
            }
            _ => self.runs.push(Run { place: start..end, message, id: delta.message_id.clone() }),
        }
    }

    /// The text from `start` in `streamed` on that still counts, with the number of its message.
    fn kept_from(&self, start: usize) -> impl Iterator<Item = (usize, &str)> {
        let runs = &self.runs[self.runs.partition_point(|run| run.place.end <= start)..];
        let is_kept = |run: &&Run| run.id.as_ref().is_none_or(|id| !self.retracted.contains(id));
        runs.iter().filter(is_kept).filter_map(move |run| {
            Some((run.message, self.streamed.get(run.place.start.max(start)..run.place.end)?))
        })
    }

    /// What [`Reply::text`] has gained since `cursor`, which moves to the end.
    #[doc(hidden)]
    pub fn text_after(&self, cursor: &mut TextCursor) -> String {
        let mut text = String::new();
        for (message, piece) in self.kept_from(cursor.read) {
            if cursor.message.replace(message).is_some_and(|earlier| earlier != message) {
                text.push_str(&"\n\n"[cursor.line_breaks.min(2)..]);
                cursor.line_breaks = 2;
            }
            text.push_str(piece);
            let words = piece.trim_end_matches(['\r', '\n']);
            let earlier = if words.is_empty() { cursor.line_breaks } else { 0 };
            cursor.line_breaks = earlier + piece[words.len()..].matches('\n').count();
        }
        cursor.read = self.streamed.len();
        text
    }

    fn last_message(&self) -> String {
        let said = self.kept_from(self.before_last_call).filter(|(_, it)| !it.trim().is_empty());
        let last =
            said.map(|(message, _)| message).filter(|it| !self.commentary.contains(it)).last();
        self.kept_from(0).filter(|(message, _)| Some(*message) == last).map(|(_, it)| it).collect()
    }

    /// Every delta so far, joined, including text that was later taken back.
    pub fn streamed(&self) -> &str {
        &self.streamed
    }

    /// The reply as it stands.
    pub fn reply(&self) -> Reply {
        Reply {
            turn_id: self.turn_id.clone(),
            text: self.text_after(&mut TextCursor::default()),
            last_message: self.last_message(),
            status: self.status.clone().unwrap_or(TurnStatus::Started),
            usage: self.usage,
            error: self.error.clone(),
        }
    }
}
