//! Every decision about one conversation on the ADE agent runtime.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! A [`Machine`] takes commands, events, answers, the link's state and the time. It gives
//! [`Effect`]s and one deadline. It has no lock, clock, randomness or file, so the same input always
//! gives the same output, on a real runtime as on a simulated one.

mod costing;
mod fault;
mod io;
mod limits;
mod line;
mod machine;
mod onward;
mod profile;
mod queue;
pub mod quirks;
mod requests;
mod spend;
mod stops;
mod sync;
mod timers;
pub mod troubles;
mod turns;
mod vetting;
mod waiters;
mod watchdog;

pub use costing::Costing;
pub use fault::{Cause, Class, Failure, Fault};
pub use io::{
    Answer, Call, CallId, Command, Continuation, Effect, Interrupted, Job, Lapse, Message, Outcome,
    Process, Target, Ticket, TurnNumber, Wait, WhenBusy,
};
pub use limits::Limits;
pub use machine::Machine;
pub use profile::{Attendance, Ledger, Link, Profile};
pub use queue::{command_metadata, is_command, keep_id, send_again};
pub use timers::Time;
