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

    /// Takes an event from before an idle thread was opened.
    pub(super) fn inherit_queue(&mut self, event: &Event) {
        if self.is_queue_stored() {
            self.queue.push(event);
            self.outbox.inherit(event);
        }
    }

    /// For when no turn runs, though one should. A queue that was due to take over is not there.
    pub(super) fn stop_expecting(&mut self) {
        if self.gate.is_handing_over() || !self.is_queue_stored() {
            self.queue = QueueFold::default();
        }
        self.gate.stop_expecting();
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

    /// The messages that are known to wait.
    pub(super) fn waiting(&self) -> Vec<QueuedMessage> {
        self.queue.messages().iter().filter(|message| message.id != UNCONFIRMED).cloned().collect()
    }

    pub(super) fn queued_ids(&self) -> Vec<String> {
        self.queue.messages().iter().map(|message| message.id.clone()).collect()
    }
}

impl Conversation {
    pub(crate) async fn queued(self: &Arc<Self>) -> Result<Vec<QueuedMessage>> {
        self.shared.take_events(&*self.ready().await?).await;
        let known = |state: &mut State| Some(state.whole_usage.is_none().then(|| state.waiting()));
        match self.in_step(known).await? {
            Some(waiting) => Ok(waiting),
            // Some of the transcript could not be read when it was due.
            None => Ok(self.stored_queue().await?.messages().to_vec()),
        }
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
