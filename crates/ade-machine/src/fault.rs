//! What can go wrong, as far as the machine has to tell it apart.

use std::error::Error;
use std::sync::Arc;

use ade_protocol::config::Budget;
use ade_protocol::event::ContinuationReason;
use ade_protocol::transcript::Usage;

/// What a failed call may have done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// There was no connection, so nothing was written.
    Offline,
    /// The connection ended under the call, which may have taken effect.
    Cut,
    /// No readable answer came in time. The call may have taken effect, or may yet.
    Unanswered,
    /// The runtime or the client said no.
    Refused,
    /// The runtime has no such session.
    Gone,
}

/// A failure from outside. The machine goes by its class, and hands the error back as it came.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct Cause {
    /// What the call may have done.
    pub class: Class,
    /// The driver's own error.
    pub error: Arc<dyn Error + Send + Sync>,
}

impl Cause {
    /// Whether the next connection may fare better.
    pub(crate) fn is_of_link(&self) -> bool {
        matches!(self.class, Class::Offline | Class::Cut)
    }
}

/// Why a command or a turn failed.
#[derive(Debug, Clone, thiserror::Error)]
#[allow(missing_docs, reason = "each case has its message")]
pub enum Fault {
    #[error(transparent)]
    Given(#[from] Cause),
    #[error(
        "a turn is running on this thread, so nothing was sent or changed; wait for it to end, \
         steer it, or interrupt it"
    )]
    TurnInFlight,
    #[error(
        "the connection to the runtime is being brought back, so nothing was sent; call again later"
    )]
    Offline,
    #[error("the client is shutting down, so the message was not sent")]
    Draining,
    #[error(
        "the thread has spent its budget ({}), so the message was not sent; raise or clear the \
         budget",
        spent(.0, .1)
    )]
    OverBudget(Budget, Box<Usage>),
    #[error(
        "the thread has a budget, and its transcript could not be read to count what it has \
         spent; send again, or clear the budget"
    )]
    Uncounted,
    #[error(
        "the thread's only limit is on cost, and no cost is known for the model {0:?}, so nothing \
         was sent or changed; give the client a price for it, or add a limit on tokens"
    )]
    Unpriced(String),
    #[error(
        "the thread's `budget` in threads.json cannot be read, so the message was not sent; set or \
         clear the budget"
    )]
    UnreadableBudget,
    #[error(
        "the thread's queue is full, so the message was not taken; wait for the turn to end, or \
         cancel a queued message"
    )]
    QueueFull,
    #[error("the runtime refused the steer: {0}")]
    SteerRefused(String),
    #[error("no open request has the id {0:?}; it may be answered already")]
    NoSuchRequest(String),
    #[error("{0:?} is a question; answer it with `respond`")]
    IsQuestion(String),
    #[error("the turn goes on in spite of repeated interrupts; recover it, or restart the client")]
    Unstoppable,
    #[error(
        "the runtime ended the turn without a result; read the history to see how far it got, and \
         send the message again if need be"
    )]
    Unfinished,
    #[error("the runtime has restarted, and the turn ended with the old one")]
    Restarted,
    #[error("the runtime no longer has the conversation in which the turn ran")]
    NewSession,
    #[error("the turn was ended by a forced switch of model; send the message again")]
    Switched,
    #[error("the provider's process had frozen, and was replaced; send the message again")]
    FrozenProvider,
    #[error(
        "the turn was stopped, since the runtime had begun it with nobody asking; send a message \
         if its work is wanted"
    )]
    Unasked,
    #[error(
        "the turn was stopped, since the runtime has started its provider without the launcher \
         that confines it; use another provider or runtime, or open the thread with `accept_less`"
    )]
    Unconfined,
    #[error("the turn was stopped, since the answer to its request could not be given: {0}")]
    Unanswerable(Cause),
    #[error(
        "the turn was stopped at its time limit of {0:?}; read the reply to see how far it got, and \
         ask for less or raise the limit"
    )]
    TimeIsUp(std::time::Duration),
    #[error(
        "the turn was stopped, since it tried more tool calls than its limit of {0}; read the reply \
         to see how far it got, and ask for less or raise the limit"
    )]
    TooManyCalls(u32),
    #[error(
        "the provider stopped waiting for the tool {0:?}, and the model went on without its result; \
         check what the tool has done, and raise the provider's limit or let this client start the \
         runtime"
    )]
    ToolCutOff(String),
    #[error(
        "the model was out ({0}), so the thread has moved to its next; the turn had begun to act, \
         and was not repeated; read the history to see how far it got, and send a message or retry"
    )]
    NotRepeated(ContinuationReason),
    #[error(
        "the turn was stopped, since its model was out, but no fallback could take over just then; \
         send the message again"
    )]
    GivenUp,
    #[error("the turn completed, but the runtime dropped its text; send the message again")]
    NoText,
    #[error(
        "the turn was stopped, since the runtime kept waiting for a subagent that had ended; read \
         the reply to see how far it got"
    )]
    StuckSubagent,
    #[error(
        "the turn has ended, but the runtime did not store it, so the history has a gap there; \
         unless the runtime has crashed, check the disk of the home"
    )]
    NotStored,
    #[error("the turn has ended, but may not have been stored: {0}")]
    MaybeNotStored(Cause),
}

fn spent(budget: &Budget, usage: &Usage) -> String {
    let tokens =
        budget.max_tokens.map(|max| format!("{} of {max} tokens", usage.budgeted_tokens()));
    let cost = usage.budgeted_cost_usd().map_or(0.0, |cost| (cost * 1e6).round() / 1e6);
    let cost = budget.max_cost_usd.map(|max| format!("${cost} of ${max}"));
    tokens.into_iter().chain(cost).collect::<Vec<_>>().join(", ")
}

/// Why a command failed, and what became of its message.
#[derive(Debug, Clone)]
pub struct Failure {
    /// Why.
    pub fault: Fault,
    /// Whether the command had a message, and the model surely has not got it and never will.
    pub is_unsent: bool,
}

impl<T: Into<Fault>> From<T> for Failure {
    fn from(fault: T) -> Self {
        Self { fault: fault.into(), is_unsent: false }
    }
}
