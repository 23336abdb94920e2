//! The durable thread store and usage ledger of ade-sdk.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! A [`Store`] maps thread keys to the runtime's sessions in `threads.json`, a file that the
//! TypeScript client reads and writes too. Beside it, it keeps what each thread has spent, the
//! token of its tools, and the events of its earlier sessions.
//!
//! Every write is locked against other processes, merged with their changes, atomic and synced. A
//! damaged file is an error and stays as it is. Calls block, so async callers use `spawn_blocking`.
//!
//! ```
//! use ade_protocol::config::Provider;
//! use ade_store::{Record, Store};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Store::open(&ade_paths::Home::new(dir.path())?)?;
//! store.insert("support", None, Record::new("first", Provider::Codex, "gpt-5.5"))?;
//!
//! // Whoever comes second learns which session the key has.
//! let standing = store.insert("support", None, Record::new("second", Provider::Codex, "gpt-5.5"))?;
//! assert_eq!(standing.session_id, "first");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod disk;
mod document;
mod error;
mod index;
mod ledger;
mod lock;
mod object;
mod past;
mod private;
mod record;
mod scan;
mod server;
mod sheet;
mod snapshot;
mod store;
mod table;
mod temporary;
mod time;

pub use access::ToolAccess;
pub use error::{Error, Result};
pub use ledger::LedgerEntry;
pub use past::{Archive, Archivist, Past, Sessions};
pub use record::{Payer, Record};
pub use server::StoredServer;
pub use store::Store;
pub use temporary::{Marks, Owner};
