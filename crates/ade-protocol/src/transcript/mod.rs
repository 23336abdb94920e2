//! Pure folds over a conversation's events. Feed each the envelopes of one session, oldest first.

mod pending;
mod queue;
mod reply;
mod usage;

pub use self::pending::PendingFold;
pub use self::queue::{QueueFold, QueuedMessage};
pub use self::reply::{Reply, ReplyFold};
pub use self::usage::{Usage, UsageFold};
