//! The messages that wait for the running turn to end.

use std::sync::Arc;

use ade_machine::quirks::Quirks;
use ade_machine::{Job, Outcome, Wait, WhenBusy};
use ade_protocol::action::{
    CancelDispatchedSteer, CancelSteer, DispatchSteer, EditSteer, MoveSteer, RestoreCancelledQueue,
};
use ade_protocol::outcome::DispatchMode;
use ade_protocol::transcript::{QueueFold, QueuedMessage};
use ade_protocol::{Cursor, Envelope, ErrorCode, Event};

use super::history::reader;
use super::{Message, Thread};
use crate::driver::Conversation;
use crate::util::not_blank;
use crate::{Error, Result};

const ID: &str = "the message's id";
/// A call that gives the model a message, and so must not meet the end of a turn or an interrupt.
const IN_LINE: Job = Job { when_busy: WhenBusy::Proceed, spends: false, begins_turn: false };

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
        let conversation = &self.0.conversation;
        self.0.ade.hub().take_events(&*conversation.ready().await?).await;
        match conversation.wait(Wait::Queue).await?.outcome {
            Outcome::Queued(Some(waiting)) => Ok(waiting),
            _ => Ok(stored_queue(conversation).await?.messages().to_vec()),
        }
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
        self.0.call(&cancel).await.map(drop)
    }

    /// Gives a message another text, which is never taken for a command. Its attachments stay. One that
    /// only the text has named is then listed in the text that is shown too.
    pub async fn edit(&self, id: &str, text: &str) -> Result<()> {
        let (id, conversation) = (not_blank(ID, id)?, &self.0.conversation);
        let text_of = |envelope: Envelope| match envelope.event() {
            Event::UserMessage(echo) if echo.steer_id.as_deref() == Some(id) => {
                Some(echo.text.clone())
            }
            _ => None,
        };
        let old = async { conversation.thread.source().await?.find_back(text_of).await };
        let old = conversation.when_ready(old).await?.unwrap_or_default();
        let (message, _) = Message::new(text).with_files_of(&old).checked(conversation).await?;
        self.0.call(&EditSteer::new(id, message.with_file_list().text)).await.map(drop)
    }

    /// Moves a message to a place, counted from 0. Runtime 1.2.77 cannot.
    pub async fn move_to(&self, id: &str, index: usize) -> Result<()> {
        self.0.call(&MoveSteer::new(not_blank(ID, id)?, index)).await.map(drop)
    }

    /// Hands a message to the running turn now. OpenCode cannot take one.
    pub async fn dispatch(&self, id: &str) -> Result<()> {
        let provider = self.0.model().provider;
        if Quirks::of(&provider).loses_dispatched {
            let message =
                format!("{provider} would lose a dispatched message; leave it in the queue");
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        let dispatch = DispatchSteer::new(not_blank(ID, id)?, DispatchMode::Inline);
        let work =
            async move |it: Arc<Conversation>| Ok((it.thread.call_listed(&dispatch).await?, false));
        let outcome = self.0.conversation.job(IN_LINE, work).await?;
        outcome.dispatched_at.map(drop).ok_or_else(|| {
            let why =
                outcome.reason.as_deref().unwrap_or("it is not in the queue, or no turn runs");
            Error::refused(format!("the message {id:?} was not dispatched: {why}"))
        })
    }

    /// Takes back a dispatched message that Claude has not read yet.
    pub async fn cancel_dispatched(&self, id: &str) -> Result<()> {
        let cancel = CancelDispatchedSteer::new(not_blank(ID, id)?);
        match self.0.call(&cancel).await?.cancelled {
            true => Ok(()),
            false => Err(Error::refused(format!("it is too late to take back the message {id:?}"))),
        }
    }

    /// Puts back the messages that the last interrupt dropped, and returns how many. Claude allows
    /// this for 8 s, and a call in the first 2 s waits them out. They run after the next turn.
    pub async fn restore(&self) -> Result<u64> {
        let work = async |it: Arc<Conversation>| {
            let queue = stored_queue(&it).await?;
            let id = queue.recovery_id().ok_or_else(|| {
                Error::invalid(
                    "no interrupt has dropped any messages, so there are none to restore",
                )
            })?;
            Ok((it.thread.call_listed(&RestoreCancelledQueue::new(id)).await?, false))
        };
        let outcome = self.0.conversation.job(IN_LINE, work).await?;
        match outcome.restored {
            true => Ok(outcome.restored_count),
            false => Err(Error::refused(
                "the dropped messages can no longer be restored; send them again",
            )),
        }
    }
}

/// The queue as the whole transcript shows it.
async fn stored_queue(conversation: &Arc<Conversation>) -> Result<QueueFold> {
    let (mut reader, mut fold) = (reader(conversation, Cursor::START).await?, QueueFold::default());
    while let Some(page) = reader.next_page().await? {
        page.iter().for_each(|envelope| fold.push(envelope.event()));
    }
    Ok(fold)
}
