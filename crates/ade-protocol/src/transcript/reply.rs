//! What one turn said and how it ended.

use std::collections::HashSet;

use super::Usage;
use crate::Event;
use crate::event::{Error, TurnStatus};

records! {
    /// What one turn said and how it ended.
    pub struct Reply {
        /// The runtime's id for the turn.
        pub turn_id: Option<String>,
        /// All of the turn's text as it was streamed, less any that the provider took back.
        pub text: String,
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
    /// Where in `streamed` each run of one message's text begins.
    runs: Vec<(usize, Option<String>)>,
    retracted: HashSet<String>,
    status: Option<TurnStatus>,
    usage: Usage,
    error: Option<Error>,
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
        match event {
            Event::Text(delta) => {
                if self.runs.last().is_none_or(|(_, message)| *message != delta.message_id) {
                    self.runs.push((self.streamed.len(), delta.message_id.clone()));
                }
                self.streamed.push_str(&delta.text);
            }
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
        let (streamed, mut usage) = (std::mem::take(&mut self.streamed), self.usage);
        spent.iter().for_each(|spent| usage.add(spent));
        *self = Self { streamed, usage, ..Self::default() };
    }

    /// Every delta so far, joined, including text that was later taken back.
    pub fn streamed(&self) -> &str {
        &self.streamed
    }

    /// The reply as it stands.
    pub fn reply(&self) -> Reply {
        let ends = self.runs.iter().skip(1).map(|(start, _)| *start).chain([self.streamed.len()]);
        let text = (self.runs.iter().zip(ends))
            .filter(|((_, id), _)| id.as_ref().is_none_or(|id| !self.retracted.contains(id)))
            .map(|((start, _), end)| &self.streamed[*start..end])
            .collect();
        Reply {
            turn_id: self.turn_id.clone(),
            text,
            status: self.status.clone().unwrap_or(TurnStatus::Started),
            usage: self.usage,
            error: self.error.clone(),
        }
    }
}
