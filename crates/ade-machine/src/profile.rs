//! What the machine is told of its surroundings, and what it keeps between runs.

use std::time::Duration;

use ade_protocol::Cursor;
use ade_protocol::config::{Budget, Provider};
use ade_protocol::transcript::UsageFold;

use crate::costing::Costing;
use crate::fault::Cause;
use crate::limits::Limits;
use crate::quirks::Features;

/// The connection to the runtime.
#[derive(Debug, Clone)]
pub enum Link {
    /// It is up, and has replayed what was missed.
    Up(Features),
    /// It is being brought back.
    Recovering,
    /// It is gone for good.
    Down(Cause),
}

/// A thread's settings.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    /// The runtime's id for the conversation.
    pub session_id: String,
    /// Whether that goes on from the key's earlier sessions, in one history.
    pub is_continued: bool,
    /// How many other models can take over.
    pub fallbacks: usize,
    /// Whose quirks apply.
    pub provider: Provider,
    /// Whether the agent may have the runtime begin a turn later.
    pub may_wake: bool,
    /// The limit on its spend.
    pub budget: Option<Budget>,
    /// What that limit depends on.
    pub costing: Costing,
    /// Who answers its requests.
    pub attendance: Attendance,
    /// The limits on each turn.
    pub limits: Limits,
}

/// Who answers a thread's requests.
#[derive(Debug, Clone, Default)]
pub struct Attendance {
    /// Tells the host's handler from its earlier ones.
    pub handler: Option<u64>,
    /// When any request is rejected.
    pub time_limit: Option<Duration>,
    /// When one that is no question is.
    pub approval_limit: Option<Duration>,
    /// Whether an `open` is under way, which may bring a handler, a hook or stricter permissions.
    pub is_changing: bool,
}

/// What outlives a machine.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    /// What the thread has spent, as far as that is known to be whole.
    pub usage: UsageFold,
    /// The ids of the messages that wait.
    pub queued: Vec<String>,
    /// Where the turns end that the runtime could not store, oldest first.
    pub unstored: Vec<Cursor>,
}
