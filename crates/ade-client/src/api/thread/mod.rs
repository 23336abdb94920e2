//! The handles on one conversation and on its turns.

mod ask;
mod attachments;
mod consent;
mod controls;
mod copies;
mod history;
mod message;
mod queue;
mod sending;
mod settings;
mod text;
mod turn;
mod view;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use ade_machine::{Command, Machine, Outcome, Target, Wait};
use ade_protocol::action::{Action, GetSummary, RerunLastTurn};
use ade_protocol::config::Budget;
use ade_protocol::input::{Request, Response};
use ade_protocol::outcome::{Interruption, Rollback, SteerReceipt, StopMode};
use ade_protocol::session::SessionSummary;
use ade_protocol::transcript::Usage;
use ade_protocol::{Envelope, ErrorCode, Event};

pub use self::ask::{Answered, AskOptions};
pub use self::attachments::MAX_ATTACHMENT_BYTES;
use self::copies::Copies;
pub use self::history::Transcript;
pub use self::message::Message;
pub use self::queue::Queue;
pub use self::settings::{ModelChange, ModelSelection, Update};
pub use self::text::TextStream;
pub use self::turn::Turn;
pub use self::view::{ChatView, ViewUpdate};
use super::Ade;
use crate::driver::{Conversation, Lease, Origin, Replied};
use crate::setup::{Capabilities, MAX_MESSAGE_BYTES, check_size};
use crate::util::not_blank;
use crate::{Error, Result, Subscription};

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
    /// Keeps a temporary thread from being erased.
    _lease: Option<Lease>,
}

impl Thread {
    pub(crate) fn new(ade: Ade, conversation: Arc<Conversation>, origin: Origin) -> Self {
        Self { ade, conversation, origin, _lease: None }
    }

    /// Counts it among the handles of a temporary thread, if it is one.
    pub(crate) fn leased(self) -> Self {
        Self { _lease: self.ade.client().leases.share(self.key()), ..self }
    }

    /// The key that it was opened by.
    pub fn key(&self) -> &str {
        self.conversation.key()
    }

    /// The runtime's id for the conversation. It changes when the key goes on in a new session, so go by the key.
    pub fn id(&self) -> String {
        self.conversation.thread.session_id()
    }

    /// What the call that gave this handle found.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The title. It is a placeholder such as `Claude Chat` until the host sets one, or the first
    /// message does.
    pub fn title(&self) -> Option<String> {
        self.conversation.thread.facts().record.title.clone()
    }

    /// The directory that its agent works in: the one that it was given, or else its own.
    pub fn cwd(&self) -> PathBuf {
        self.conversation.thread.cwd()
    }

    /// How well the provider keeps what the thread was configured with.
    pub fn capabilities(&self) -> Capabilities {
        self.conversation.thread.facts().capabilities.clone()
    }

    /// All that the key has spent, across restarts, retries, providers and recreates.
    pub fn usage(&self) -> Usage {
        self.conversation.peek(Machine::usage)
    }

    /// The limit on [`usage`](Self::usage), if there is one.
    pub fn budget(&self) -> Option<Budget> {
        self.conversation.thread.facts().record.budget
    }

    /// The runtime's own record of the conversation, read now.
    pub async fn summary(&self) -> Result<SessionSummary> {
        self.conversation.when_ready(self.conversation.thread.read(&GetSummary::new())).await
    }

    /// Begins a turn, and returns once the runtime has taken the message. While the client is at
    /// [its limit](crate::AdeBuilder::max_running_turns), the message first waits for a place.
    ///
    /// # Errors
    ///
    /// `turn_in_flight` while a turn runs; [`Budget`](crate::ErrorKind::Budget); `invalid_option`
    /// for an empty or overlong message or a missing attachment. [`Error::is_unsent`] says of any
    /// error whether the model has surely not got the message.
    ///
    /// [`Overloaded`](crate::ErrorKind::Overloaded). With an [id](Message::id):
    /// [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome), and `invalid_option` if another message
    /// has had it.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Turn> {
        self.begin(message.into(), false).await
    }

    async fn post(&self, message: ade_machine::Message, copies: Copies) -> Result<Replied> {
        let is_steer = matches!(message, ade_machine::Message::Steer(_));
        let _place = self.ade.client().load.enter(self.key(), is_steer).await?;
        copies.go_with(self.conversation.post(message, false)).await
    }

    /// Calls an action that cannot begin a turn, and that not every runtime has.
    async fn call<A: Action>(&self, action: &A) -> Result<A::Output> {
        self.conversation.when_ready(self.conversation.thread.call_listed(action)).await
    }

    /// Adds a message to the running turn. Codex takes it into that turn; Claude and OpenCode queue
    /// it as the next. If no turn runs, it begins one: see [`current_turn`](Self::current_turn).
    ///
    /// # Errors
    ///
    /// [`QueueFull`](crate::ErrorKind::QueueFull); `invalid_option` for a command, an id or a
    /// reasoning effort; and those of [`send`](Self::send).
    pub async fn steer(&self, message: impl Into<Message>) -> Result<SteerReceipt> {
        let steer = message.into().without_id("steer")?.without_effort("steer")?;
        let (steer, copies) = steer.no_command("steer")?.checked(&self.conversation).await?;
        match self.post(ade_machine::Message::Steer(steer.into_steer()), copies).await?.outcome {
            Outcome::Steered(receipt) => Ok(receipt),
            _ => Err(unanswered("where the steer went")),
        }
    }

    /// Stops the running turn, drops the queue, and returns once the turn has ended and the commands
    /// that it began are gone. On an idle thread it does no harm.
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
        match self.conversation.command(Command::Interrupt(Target::Thread(mode))).await?.outcome {
            Outcome::Stopped(interruption) => Ok(interruption),
            _ => Err(unanswered("what it has stopped")),
        }
    }

    /// The turn that is running, whoever began it: a steer, the queue, another handle or another
    /// client. Its stream opens with the text so far.
    pub async fn current_turn(&self) -> Result<Option<Turn>> {
        let Replied { turn, .. } = self.conversation.wait(Wait::CurrentTurn).await?;
        Ok(turn.map(|begun| Turn::new(self.clone(), begun)))
    }

    /// Takes the last message and its reply out of the conversation, and runs that message again.
    /// Files that the old turn changed stay changed. Where the runtime cannot roll a provider back,
    /// the key goes on in a new session.
    ///
    /// # Errors
    ///
    /// `turn_in_flight`; [`Budget`](crate::ErrorKind::Budget); `rpc_error` if the thread has had no
    /// message.
    pub async fn retry(&self) -> Result<(Turn, Rollback)> {
        self.rerun(RerunLastTurn::new(), Copies::default()).await
    }

    /// As [`retry`](Self::retry), with another message. The old attachments stay unless the message
    /// sets [`attachments`](Message::attachments).
    pub async fn edit_last(&self, message: impl Into<Message>) -> Result<(Turn, Rollback)> {
        let message = message.into().without_id("edit_last")?.without_effort("edit_last")?;
        let last = async { self.conversation.thread.source().await?.last_message().await };
        let last = self.conversation.when_ready(last).await.map_err(|error| error.unsent(true))?;
        let message = match last.as_ref().map(Envelope::event) {
            Some(Event::UserMessage(echo)) => message.with_files_of(&echo.text),
            _ => message,
        };
        let (message, copies) = message.checked(&self.conversation).await?;
        self.rerun(message.into_rerun(), copies).await
    }

    async fn rerun(&self, rerun: RerunLastTurn, copies: Copies) -> Result<(Turn, Rollback)> {
        match self.post(ade_machine::Message::Rerun(rerun), copies).await? {
            Replied { outcome: Outcome::RolledBack(rollback), turn: Some(turn) } => {
                Ok((Turn::new(self.clone(), turn), rollback))
            }
            _ => Err(unanswered("what it rolled back")),
        }
    }

    /// The approvals and questions that wait for an answer, those from before a restart included.
    pub async fn pending_approvals(&self) -> Result<Vec<Request>> {
        open_requests(&self.conversation, false).await
    }

    /// Answers an approval with a [`Decision`](ade_protocol::input::Decision), or with a
    /// [`Response`] that adds a remark.
    ///
    /// # Errors
    ///
    /// `approval_not_found` if it is settled already; `invalid_option` if it is a question.
    pub async fn approve(&self, item_id: &str, response: impl Into<Response>) -> Result<()> {
        self.answer(item_id, response.into(), false).await
    }

    /// Answers a question, a plan or any other request.
    ///
    /// # Errors
    ///
    /// `approval_not_found` if it is settled already; `invalid_option` for an answer to a question
    /// that it does not have.
    pub async fn respond(&self, item_id: &str, response: impl Into<Response>) -> Result<()> {
        self.answer(item_id, response.into(), true).await
    }

    async fn answer(&self, id: &str, response: Response, takes_questions: bool) -> Result<()> {
        let id = not_blank("the request's id", id)?.to_owned();
        let bytes = serde_json::to_vec(&response).map_or(0, |json| json.len());
        check_size("the answer", bytes, MAX_MESSAGE_BYTES)?;
        self.conversation
            .command(Command::Respond { id, response, takes_questions })
            .await
            .map(drop)
    }

    /// Every event from now on, in order, whoever caused it.
    pub fn events(&self) -> Subscription<Envelope> {
        self.conversation.subscribe(|_| true)
    }

    /// Only the events about the state of turns and of the thread.
    pub fn status_events(&self) -> Subscription<Envelope> {
        self.conversation.subscribe(|envelope| {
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
        self.conversation.subscribe(|envelope| {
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

async fn open_requests(of: &Arc<Conversation>, keeps_settled: bool) -> Result<Vec<Request>> {
    match of.command(Command::ListRequests { keeps_settled }).await?.outcome {
        Outcome::Requests(requests) => Ok(requests),
        _ => Err(unanswered("which requests are open")),
    }
}

fn unanswered(what: &str) -> Error {
    let message = format!("the runtime did not say {what}; read the history again");
    Error::new(ErrorCode::ProtocolError, message)
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("key", &self.key()).finish_non_exhaustive()
    }
}
