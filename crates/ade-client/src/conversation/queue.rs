//! Knows whether messages wait, across restarts of the runtime and of the client.
//!
//! No call shows the queue, and a message that is sent as it takes over loses both. So the client
//! has to know, and where it cannot, it takes a message to be waiting. The watchdog ends that wait.

use std::sync::Arc;

use ade_protocol::config::Provider;
use ade_protocol::transcript::{QueueFold, QueuedMessage};
use ade_protocol::{Cursor, Event};

use super::Conversation;
use super::state::State;
use crate::Result;

/// Stands for the id of a steer that a dying runtime may have queued.
const UNCONFIRMED: &str = "unconfirmed";

impl State {
    /// The runtime stores Claude's queue, and its successor runs that after the next turn.
    fn is_queue_stored(&self) -> bool {
        self.record.provider == Provider::Claude
    }

    pub(super) fn observe_queue(&mut self, event: &Event) {
        // No event marks the end of a runtime, but a living queue lets no new message go first.
        let is_message = matches!(event, Event::UserMessage(echo) if echo.steer_id.is_none());
        if is_message && !self.gate.is_handing_over() {
            self.lose_queue();
        }
        self.queue.push(event);
    }

    pub(super) fn lose_queue(&mut self) {
        if !self.is_queue_stored() {
            self.queue = QueueFold::default();
        }
    }

    /// Counts a message that outlives the runtime, even if its event does not.
    pub(super) fn note_queued(&mut self, id: &str) {
        if self.is_queue_stored() {
            self.queue.assume(id);
        }
    }

    /// For when the runtime has gone, and can no longer say what became of a steer.
    pub(super) fn note_unconfirmed_steers(&mut self) {
        if self.outbox.awaits_echo() {
            self.note_queued(UNCONFIRMED);
        }
    }

    pub(super) fn queued_ids(&self) -> Vec<String> {
        self.queue.messages().iter().map(|message| message.id.clone()).collect()
    }
}

impl Conversation {
    /// The transcript has the texts, but also shows messages that ended with an earlier runtime.
    pub(crate) async fn queued(self: &Arc<Self>) -> Result<Vec<QueuedMessage>> {
        self.shared.take_events(&*self.ready().await?).await;
        let ids = self.in_step(|state| Some(state.queued_ids())).await?;
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let stored = self.stored_queue().await?;
        Ok(stored.messages().iter().filter(|message| ids.contains(&message.id)).cloned().collect())
    }

    /// The queue as the whole transcript shows it. Each call reads only what is new.
    pub(crate) async fn stored_queue(self: &Arc<Self>) -> Result<QueueFold> {
        let mut stored = self.stored_queue.lock().await;
        let (position, fold) = &mut *stored;
        let mut reader = self.reader(*position).await?;
        if reader.has_lost_its_place() {
            (*position, *fold) = (Cursor::START, QueueFold::default());
            reader = self.reader(Cursor::START).await?;
        }
        while let Some(page) = reader.next_page().await? {
            for envelope in page.iter().filter(|envelope| !reader.has_seen(envelope)) {
                fold.push(envelope.event());
                *position = envelope.cursor().unwrap_or(*position);
            }
        }
        Ok(fold.clone())
    }
}
