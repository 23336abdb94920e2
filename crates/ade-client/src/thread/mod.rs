//! The handles on one conversation and on its turns.

mod ask;
mod attachments;
mod capabilities;
mod controls;
mod history;
mod message;
mod queue;
mod settings;
mod turn;
mod view;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use ade_protocol::action::{GetSummary, RerunLastTurn};
use ade_protocol::config::{Budget, Provider};
use ade_protocol::input::{Request, Response};
use ade_protocol::outcome::{Interruption, Rollback, SteerReceipt, StopMode};
use ade_protocol::session::SessionSummary;
use ade_protocol::transcript::Usage;
use ade_protocol::{Envelope, ErrorCode, Event};
use serde::Serialize;

pub use self::capabilities::Capabilities;
pub use self::history::{HistoryPage, Transcript};
pub use self::message::{MAX_MESSAGE_BYTES, Message};
pub use self::queue::Queue;
pub use self::settings::{ModelChange, ModelSelection, Update};
pub use self::turn::Turn;
pub use self::view::{ChatView, ViewUpdate};
use crate::conversation::{Conversation, Target};
use crate::util::not_blank;
use crate::{Ade, Error, Result, Subscription};

/// How [`Threads::open`](crate::Threads::open) came by a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// The key was new.
    Created,
    /// The conversation goes on.
    Resumed,
    /// The runtime had lost the conversation, so the key has a new, empty one.
    Recreated,
}

/// One conversation. Clones share it, and each keeps the runtime alive.
///
/// ```no_run
/// # use ade_client::Thread;
/// # async fn example(thread: Thread) -> ade_client::Result<()> {
/// let reply = thread.send("Where is order 7?").await?.finish().await?;
/// println!("{} ({} tokens so far)", reply.text, thread.usage().total_tokens);
///
/// let is_late: bool = thread.ask("Is it late?").await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// Besides those that each call names: `thread_not_found` once the thread is deleted, `disposed`,
/// `transport_closed` when the runtime is gone, `rpc_timeout`, and `rpc_error` when the runtime
/// refuses. While `auto_restart` brings the runtime back, calls wait for up to a minute.
///
/// # Cancel safety
///
/// A message, an interrupt or a change of settings whose future is dropped has either not begun,
/// or goes on to its end. The thread stays usable in both cases.
#[derive(Clone)]
pub struct Thread {
    ade: Ade,
    conversation: Arc<Conversation>,
    origin: Origin,
}

impl Thread {
    pub(crate) fn new(ade: Ade, conversation: Arc<Conversation>, origin: Origin) -> Self {
        Self { ade, conversation, origin }
    }

    /// The key that it was opened by.
    pub fn key(&self) -> &str {
        self.conversation.key()
    }

    /// The runtime's id for the conversation. A recreate changes it, so go by the key.
    pub fn id(&self) -> String {
        self.conversation.session_id()
    }

    /// What the call that gave this handle found.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The title. It is a placeholder such as `Claude Chat` until the host sets one, or the first
    /// message does.
    pub fn title(&self) -> Option<String> {
        self.conversation.state().record.title.clone()
    }

    /// The directory that its agent works in: the one that it was given, or else its own.
    pub fn cwd(&self) -> PathBuf {
        self.conversation.cwd()
    }

    /// How well the provider keeps what the thread was configured with.
    pub fn capabilities(&self) -> Capabilities {
        self.conversation.state().capabilities.clone()
    }

    /// All that the key has spent, across restarts, retries, providers and recreates.
    pub fn usage(&self) -> Usage {
        self.conversation.state().usage()
    }

    /// The limit on [`usage`](Self::usage), if there is one.
    pub fn budget(&self) -> Option<Budget> {
        self.conversation.state().record.budget
    }

    /// The runtime's own record of the conversation, read now.
    pub async fn summary(&self) -> Result<SessionSummary> {
        self.conversation.read(&GetSummary::new()).await
    }

    /// Begins a turn, and returns once the runtime has taken the message.
    ///
    /// # Errors
    ///
    /// With these, the model has not seen the message: `turn_in_flight` while a turn runs;
    /// [`Budget`](crate::ErrorKind::Budget); `invalid_option` for an empty or overlong message or
    /// a missing attachment. After `transport_closed` or `rpc_timeout` it may still arrive, so
    /// look at the history before sending it again.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Turn> {
        let send = message.into().checked(&self.conversation).await?.into_send();
        Ok(Turn::new(self.clone(), self.conversation.send(send).await?))
    }

    /// Adds a message to the running turn. Codex takes it into that turn; Claude and OpenCode queue
    /// it as the next. If no turn runs, it begins one: see [`current_turn`](Self::current_turn).
    ///
    /// # Errors
    ///
    /// [`QueueFull`](crate::ErrorKind::QueueFull), and those of [`send`](Self::send).
    pub async fn steer(&self, message: impl Into<Message>) -> Result<SteerReceipt> {
        let steer = message.into().checked(&self.conversation).await?.into_steer();
        self.conversation.steer(steer).await
    }

    /// Stops the running turn, drops the queue, and returns once the turn has ended. On an idle
    /// thread it does no harm.
    pub async fn interrupt(&self) -> Result<Interruption> {
        self.interrupt_with(StopMode::DropQueue).await
    }

    /// As [`interrupt`](Self::interrupt), with `mode` saying what is stopped besides the turn.
    ///
    /// # Errors
    ///
    /// `invalid_option` for a mode that is not [known](StopMode::is_known).
    pub async fn interrupt_with(&self, mode: StopMode) -> Result<Interruption> {
        if !mode.is_known() {
            return Err(Error::invalid(format!("{:?} is no stop mode", mode.as_str())));
        }
        self.conversation.interrupt(Target::Thread(mode)).await
    }

    /// The turn that is running, whoever began it: a steer, the queue, another handle or another
    /// client. Its stream opens with the text so far.
    pub async fn current_turn(&self) -> Result<Option<Turn>> {
        Ok(self.conversation.current_turn().await?.map(|begun| Turn::new(self.clone(), begun)))
    }

    /// Takes the last message and its reply out of the conversation, and runs that message again.
    /// Files that the old turn changed stay changed.
    ///
    /// # Errors
    ///
    /// `unsupported` before runtime 1.2.82, and on providers other than Claude and Codex;
    /// `turn_in_flight`; [`Budget`](crate::ErrorKind::Budget).
    pub async fn retry(&self) -> Result<(Turn, Rollback)> {
        self.rerun(RerunLastTurn::new()).await
    }

    /// As [`retry`](Self::retry), with another message. The old attachments stay unless the message
    /// sets [`attachments`](Message::attachments).
    pub async fn edit_last(&self, message: impl Into<Message>) -> Result<(Turn, Rollback)> {
        self.rerun(message.into().checked(&self.conversation).await?.into_rerun()).await
    }

    async fn rerun(&self, rerun: RerunLastTurn) -> Result<(Turn, Rollback)> {
        self.conversation.ready().await?.require::<RerunLastTurn>()?;
        let provider = self.model().provider;
        if !matches!(provider, Provider::Claude | Provider::Codex) {
            let message = format!("{provider} cannot roll a turn back; send a new message");
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        let (begun, rollback) = self.conversation.rerun(rerun).await?;
        Ok((Turn::new(self.clone(), begun), rollback))
    }

    /// The approvals and questions that wait for an answer, those from before a restart included.
    pub async fn pending_approvals(&self) -> Result<Vec<Request>> {
        self.conversation.pending().await
    }

    /// Answers an approval with a [`Decision`](ade_protocol::input::Decision), or with a
    /// [`Response`] that adds a remark.
    ///
    /// # Errors
    ///
    /// `approval_not_found` if it is settled already; `invalid_option` if it is a question.
    pub async fn approve(&self, item_id: &str, response: impl Into<Response>) -> Result<()> {
        self.conversation
            .answer(not_blank("the request's id", item_id)?, response.into(), false)
            .await
    }

    /// Answers a question, a plan or any other request.
    ///
    /// # Errors
    ///
    /// `approval_not_found` if it is settled already.
    pub async fn respond(&self, item_id: &str, response: impl Into<Response>) -> Result<()> {
        self.conversation
            .answer(not_blank("the request's id", item_id)?, response.into(), true)
            .await
    }

    /// Every event from now on, in order, whoever caused it.
    pub fn events(&self) -> Subscription<Envelope> {
        self.conversation.state().feed.subscribe(|_| true)
    }

    /// Only the events about the state of turns and of the thread.
    pub fn status_events(&self) -> Subscription<Envelope> {
        self.conversation.state().feed.subscribe(|envelope| {
            matches!(
                envelope.event(),
                Event::Status(_)
                    | Event::Done(_)
                    | Event::Error(_)
                    | Event::TurnHealth(_)
                    | Event::SessionMetaUpdated(_)
                    | Event::InterruptReceipt(_)
                    | Event::CapabilitiesChanged(_)
                    | Event::BudgetExceeded(_)
                    | Event::Gap(_)
            )
        })
    }

    /// Only the providers' own reports of tokens and context. Claude and OpenCode report spend on
    /// `done` instead; [`usage`](Self::usage) adds it all up.
    pub fn usage_events(&self) -> Subscription<Envelope> {
        self.conversation.state().feed.subscribe(|envelope| {
            matches!(
                envelope.event(),
                Event::Tokens(_)
                    | Event::ContextUsage(_)
                    | Event::CodexTokenUsage(_)
                    | Event::Gap(_)
            )
        })
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("key", &self.key()).finish_non_exhaustive()
    }
}
