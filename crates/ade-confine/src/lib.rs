//! Confines the providers that the ADE agent runtime starts.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! [`Setup`] gives a runtime its variables and puts our launchers in the providers' place. All that
//! it decides is in those variables, so a [`Site`] can tell from them alone what holds for a runtime,
//! whoever started it. A launcher looks its session's [`Plan`] up, and then becomes the provider.
//! It takes away what the thread may never do, and has the provider ask about the rest, which a
//! [`Judge`] decides.
//!
//! Nearly every call reads or writes files and blocks, so async callers use `spawn_blocking`.

mod allowances;
mod bypasses;
mod clients;
mod consents;
mod disk;
mod erase;
mod folders;
mod judge;
mod launchers;
mod list_file;
mod logins;
mod mark;
mod memory;
mod plan;
mod process;
mod programs;
mod providers;
mod reach;
mod recaps;
mod receipts;
mod restarts;
mod rules;
mod server_failure;
mod servers;
mod sessions;
mod setup;
mod shortfall;
mod site;
mod starts;
mod toolchains;
mod unguarded;
mod variables;

pub use allowances::Allowances;
pub use clients::Sender;
pub use consents::Consents;
pub use erase::{Erasure, sweep};
pub use folders::{Folders, Reservation};
pub use judge::{Case, Judge, Verdict};
pub use mark::{Mark, session_of};
pub use memory::Memory;
pub use plan::Plan;
pub use providers::codex_rules::Shell;
pub use reach::Reach;
pub use recaps::forget_recaps;
pub use receipts::{Claim, Receipt, Receipts};
pub use rules::{Rules, stricter};
pub use server_failure::FailedServer;
pub use sessions::note_session;
pub use setup::Setup;
pub use shortfall::unkept_by_session;
pub use site::{Guard, Site};
pub use variables::Variables;
