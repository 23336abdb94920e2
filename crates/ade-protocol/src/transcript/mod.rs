//! Pure folds over a conversation's events. Feed each the envelopes of one session, oldest first.

mod calls;
mod messages;
mod pending;
mod queue;
mod reply;
mod rows;
mod usage;

pub use self::calls::{CallFold, EndedCall, ToolOutcome};
pub use self::pending::PendingFold;
pub use self::queue::{QueueFold, QueuedMessage};
pub use self::reply::{Reply, ReplyFold, TextCursor};
pub use self::rows::{
    ReasoningRow, RequestRow, RequestState, Row, RowBody, RowChange, RowFold, TextRow, ToolKind,
    ToolRow, UserRow,
};
pub use self::usage::{Usage, UsageFold};
