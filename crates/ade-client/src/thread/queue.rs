//! The messages that wait for the running turn to end.

use ade_protocol::action::{
    CancelDispatchedSteer, CancelSteer, DispatchSteer, EditSteer, MoveSteer, RestoreCancelledQueue,
};
use ade_protocol::outcome::DispatchMode;
use ade_protocol::transcript::QueuedMessage;

use crate::util::not_blank;
use crate::{Error, Message, Result, Thread};

const ID: &str = "the message's id";

/// The steers that wait for the running turn to end. [`Thread::queue`] makes this handle.
///
/// Claude and OpenCode queue up to ten. Codex queues none: its running turn takes each one.
///
/// # Errors
///
/// `rpc_error` for a message that is no longer where the call needs it, `unsupported` for a call
/// that the runtime lacks, and those of [`Thread`].
#[derive(Debug, Clone)]
pub struct Queue(Thread);

impl Thread {
    /// The thread's queue.
    pub fn queue(&self) -> Queue {
        Queue(self.clone())
    }
}

impl Queue {
    /// The waiting messages, in the order in which they will run. One whose event a crash has kept
    /// out of the transcript can have an empty text.
    pub async fn list(&self) -> Result<Vec<QueuedMessage>> {
        self.0.conversation.queued().await
    }

    /// Takes a message out.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        // Codex would report success, and give the message to the model all the same.
        let id = not_blank(ID, id)?;
        if !self.list().await?.iter().any(|message| message.id == id) {
            return Err(Error::refused(format!("the message {id:?} is not in the queue")));
        }
        let mut cancel = CancelSteer::new(id);
        cancel.require_queued = true;
        self.0.conversation.call_listed(&cancel).await.map(drop)
    }

    /// Gives a message another text, which is never taken for a command.
    pub async fn edit(&self, id: &str, text: &str) -> Result<()> {
        let text = Message::new(text).checked(&self.0.conversation).await?.text;
        self.0.conversation.call_listed(&EditSteer::new(not_blank(ID, id)?, text)).await.map(drop)
    }

    /// Moves a message to a place, counted from 0. Runtime 1.2.77 cannot.
    pub async fn move_to(&self, id: &str, index: usize) -> Result<()> {
        self.0.conversation.call_listed(&MoveSteer::new(not_blank(ID, id)?, index)).await.map(drop)
    }

    /// Hands a message to the running turn now.
    pub async fn dispatch(&self, id: &str) -> Result<()> {
        let dispatch = DispatchSteer::new(not_blank(ID, id)?, DispatchMode::Inline);
        let outcome = self.0.conversation.call_listed(&dispatch).await?;
        outcome.dispatched_at.map(drop).ok_or_else(|| {
            let why =
                outcome.reason.as_deref().unwrap_or("it is not in the queue, or no turn runs");
            Error::refused(format!("the message {id:?} was not dispatched: {why}"))
        })
    }

    /// Takes back a dispatched message that Claude has not read yet.
    pub async fn cancel_dispatched(&self, id: &str) -> Result<()> {
        let cancel = CancelDispatchedSteer::new(not_blank(ID, id)?);
        match self.0.conversation.call_listed(&cancel).await?.cancelled {
            true => Ok(()),
            false => Err(Error::refused(format!("it is too late to take back the message {id:?}"))),
        }
    }

    /// Puts back the messages that the last interrupt dropped, and returns how many. Claude allows
    /// this for 8 s, and a call in the first 2 s waits them out. They run after the next turn.
    pub async fn restore(&self) -> Result<u64> {
        self.0.conversation.wound_up().await?;
        let queue = self.0.conversation.stored_queue().await?;
        let id = queue.recovery_id().ok_or_else(|| {
            Error::invalid("no interrupt has dropped any messages, so there are none to restore")
        })?;
        let outcome = self.0.conversation.call_listed(&RestoreCancelledQueue::new(id)).await?;
        match outcome.restored {
            true => Ok(outcome.restored_count),
            false => Err(Error::refused(
                "the dropped messages can no longer be restored; send them again",
            )),
        }
    }
}
