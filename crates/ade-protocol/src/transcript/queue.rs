//! The messages that wait for the running turn to end.

use std::collections::HashSet;

use crate::Event;
use crate::config::Attachment;
use crate::event::{CommandState, DeliveryState, QueueRecoveryState};

records! {
    /// A message that waits for the running turn to end.
    pub struct QueuedMessage {
        /// Its id as a steer.
        pub id: String,
        /// The text to show.
        pub text: String,
        /// The files sent with it.
        pub attachments: Vec<Attachment>,
    }
}

/// The queue as events show it.
#[derive(Debug, Clone, Default)]
pub struct QueueFold {
    waiting: Vec<QueuedMessage>,
    /// Steers that have left for good, so that a late `queued` does not bring one back.
    settled: HashSet<String>,
    recovery_id: Option<String>,
}

impl QueueFold {
    /// Takes the next event.
    pub fn push(&mut self, event: &Event) {
        match event {
            Event::UserMessage(message) => {
                let Some(id) = &message.steer_id else { return };
                match message.delivery_state {
                    Some(DeliveryState::Queued) if self.settled.contains(id) => {}
                    Some(DeliveryState::Queued) => {
                        self.put(id, message.shown_text(), &message.attachments);
                    }
                    Some(DeliveryState::Accepted) => self.waiting.retain(|other| other.id != *id),
                    _ => self.settle(id),
                }
            }
            Event::UserMessageResolution(resolution) => self.settle(&resolution.steer_id),
            Event::SystemNotice(notice) => {
                if let Some(id) = notice.cancelled_steer().or_else(|| notice.delivering_steer()) {
                    self.settle(id);
                }
            }
            Event::CommandLifecycle(command) if command.status != CommandState::Queued => {
                command.steer_id.iter().for_each(|id| self.settle(id));
            }
            Event::QueueReordered(order) => self.waiting.sort_by_key(|message| {
                order.steer_ids.iter().position(|id| *id == message.id).unwrap_or(usize::MAX)
            }),
            Event::QueueRecovery(recovery) => match recovery.state {
                QueueRecoveryState::Available => {
                    self.recovery_id = Some(recovery.recovery_id.clone());
                }
                QueueRecoveryState::Restored => {
                    for steer in &recovery.restored_steers {
                        self.settled.remove(&steer.steer_id);
                        self.put(&steer.steer_id, &steer.text, &steer.attachments);
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Counts a message as waiting without its event, unless events have shown it already. It has
    /// no text.
    pub fn assume(&mut self, id: &str) {
        if !self.settled.contains(id) && self.waiting.iter().all(|message| message.id != id) {
            self.put(id, "", &[]);
        }
    }

    /// The waiting messages, in the order in which they will run.
    pub fn messages(&self) -> &[QueuedMessage] {
        &self.waiting
    }

    /// The id of the latest offer to restore dropped messages.
    pub fn recovery_id(&self) -> Option<&str> {
        self.recovery_id.as_deref()
    }

    fn put(&mut self, id: &str, text: &str, attachments: &[Attachment]) {
        let mut message =
            QueuedMessage { id: id.into(), text: text.into(), attachments: attachments.to_vec() };
        match self.waiting.iter_mut().find(|other| other.id == id) {
            Some(edited) => {
                // The event of an edit leaves out the files, though the message keeps them.
                if attachments.is_empty() {
                    message.attachments = std::mem::take(&mut edited.attachments);
                }
                *edited = message;
            }
            None => self.waiting.push(message),
        }
    }

    fn settle(&mut self, id: &str) {
        self.waiting.retain(|other| other.id != id);
        self.settled.insert(id.to_owned());
    }
}
