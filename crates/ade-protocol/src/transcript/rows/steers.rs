//! Gives each of the user's messages one row, in the place where the model got it.

use std::collections::{HashMap, HashSet};

use super::list::{Key, List, set};
use super::{RowBody, UserRow, add};
use crate::event::{CommandState, DeliveryState, QueueRecoveryState};
use crate::{Envelope, Event};

#[derive(Debug, Clone, Default)]
pub(super) struct Steers {
    rows: HashMap<String, Key>,
    /// Steers that have left the queue for good, so that a late `queued` does not bring one back.
    settled: HashSet<String>,
    /// The steer that was last taken from the queue. OpenCode echoes it without its id.
    delivering: Option<String>,
}

impl Steers {
    pub(super) fn push(&mut self, list: &mut List, envelope: &Envelope) {
        match envelope.event() {
            Event::UserMessage(message) => {
                let mut row = UserRow {
                    text: message.shown_text().to_owned(),
                    attachments: message.attachments.clone(),
                    steer_id: message.steer_id.clone(),
                    delivery_state: message.delivery_state.clone(),
                };
                if row.steer_id.is_none()
                    && let Some(id) = self.take_delivering(list, &row.text)
                {
                    (row.steer_id, row.delivery_state) = (Some(id), Some(DeliveryState::Delivered));
                }
                match row.steer_id.clone() {
                    Some(id) => self.put(list, &id, message.turn_id.as_deref(), row),
                    None => add(list, envelope, RowBody::User(row)),
                }
            }
            Event::QueueRecovery(recovery) if recovery.state == QueueRecoveryState::Restored => {
                for steer in &recovery.restored_steers {
                    let row = UserRow {
                        text: steer.text.clone(),
                        attachments: steer.attachments.clone(),
                        steer_id: Some(steer.steer_id.clone()),
                        delivery_state: Some(DeliveryState::Queued),
                    };
                    self.settled.remove(&steer.steer_id);
                    self.put(list, &steer.steer_id, None, row);
                }
            }
            Event::UserMessageResolution(resolved) => self.withdraw(list, &resolved.steer_id),
            Event::SystemNotice(notice) => {
                if let Some(id) = notice.cancelled_steer() {
                    self.withdraw(list, id);
                } else if let Some(id) = notice.delivering_steer() {
                    self.delivering = Some(id.to_owned());
                }
            }
            Event::CommandLifecycle(command) => {
                if matches!(command.status, CommandState::Cancelled | CommandState::Discarded) {
                    command.steer_id.iter().for_each(|id| self.withdraw(list, id));
                }
            }
            _ => {}
        }
    }

    fn take_delivering(&mut self, list: &List, text: &str) -> Option<String> {
        let id = self.delivering.take()?;
        self.find(list, &id)
            .is_some_and(|(_, row)| is_waiting(row) && row.text == text)
            .then_some(id)
    }

    fn put(&mut self, list: &mut List, id: &str, turn_id: Option<&str>, mut row: UserRow) {
        match row.delivery_state {
            Some(DeliveryState::Queued) if self.settled.contains(id) => return,
            Some(DeliveryState::Queued | DeliveryState::Accepted) => {}
            _ => _ = self.settled.insert(id.to_owned()),
        }
        if let Some((key, before)) = self.find(list, id) {
            // Only a steer's first event is sure to list its files.
            if row.attachments.is_empty() {
                row.attachments.clone_from(&before.attachments);
            }
            let has_waited = is_waiting(before) && !is_waiting(&row);
            if !has_waited {
                return list.edit(key, |body| set(body, RowBody::User(row)));
            }
            list.remove(key);
        }
        let key = list.add(format!("steer:{id}"), turn_id, RowBody::User(row));
        self.rows.insert(id.to_owned(), key);
    }

    /// Removes a steer that the model never got.
    fn withdraw(&mut self, list: &mut List, id: &str) {
        self.settled.insert(id.to_owned());
        if let Some((key, _)) = self.find(list, id).filter(|(_, row)| is_waiting(row)) {
            list.remove(key);
        }
    }

    fn find<'a>(&self, list: &'a List, id: &str) -> Option<(Key, &'a UserRow)> {
        let key = *self.rows.get(id)?;
        match &list.get(key)?.body {
            RowBody::User(row) => Some((key, row)),
            _ => None,
        }
    }
}

fn is_waiting(row: &UserRow) -> bool {
    matches!(row.delivery_state, Some(DeliveryState::Queued | DeliveryState::Unprocessed))
}
