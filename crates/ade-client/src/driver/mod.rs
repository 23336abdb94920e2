//! Holds each conversation's machine under a mutex, and carries out what it decides. Nothing else
//! spawns a task or sets a timer for a conversation.

mod audit;
mod calls;
mod client;
mod conversation;
mod deleting;
mod effects;
mod failure;
mod forking;
mod leases;
mod load;
mod opening;
mod registry;
mod slot;
mod spans;
mod stored_turn;
mod usage_limits;
mod verdicts;
mod wire;
mod writing;

pub use self::audit::ToolRecord;
pub(crate) use self::audit::{AfterTool, Audit};
pub(crate) use self::client::{Client, Keeper};
pub(crate) use self::conversation::{Conversation, Handler};
pub(crate) use self::deleting::delete;
pub(crate) use self::effects::Replied;
pub(crate) use self::forking::fork;
pub(crate) use self::leases::{ERASING_AT_ONCE, Lease};
pub(crate) use self::load::{LoadLimits, Place};
pub use self::opening::Origin;
pub(crate) use self::opening::{Opening, open};
pub(crate) use self::slot::{Begun, Placed, Slot};
pub(crate) use self::stored_turn::stored_turn;
pub use self::usage_limits::UsageLimitPolicy;
pub(crate) use self::usage_limits::continue_on_alternate;
pub(crate) use self::verdicts::Hook;
pub use self::verdicts::ToolDecision;
