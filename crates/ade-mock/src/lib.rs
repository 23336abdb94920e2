//! A scriptable stand-in for the ADE agent runtime, for tests.
//!
//! It speaks the runtime's protocol on a real socket and emits events in the real order, with no
//! provider, key or network. A [`Script`] says how it replies, a [`Mock`] runs it, and a
//! [`Control`] steers and inspects it meanwhile.
//!
//! ```
//! use ade_mock::{Mock, Reply, Script};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), ade_mock::Error> {
//! let script = Script::new()
//!     .on("order", Reply::new().tool("find_order", json!({"id": 7})).say("It ships today."))
//!     .on("clean up", Reply::new().approval("rm -r build").say("Done."))
//!     .on("", Reply::new().fail("The model is overloaded."));
//! let mock = Mock::start(script).await?;
//! // Give a client `mock.home()`, and attach it to `mock.endpoint()`.
//! assert!(mock.control().messages().await?.is_empty());
//! # Ok(())
//! # }
//! ```
//!
//! The `ade-mock` program is the same mock behind the runtime's command line; see [`run`].

mod answer;
mod control;
mod cue;
mod engine;
mod error;
mod mock;
mod process;
mod recap;
mod reply;
mod script;
mod transport;

pub use answer::Answer;
pub use control::{Call, Control, Message, Process};
pub use cue::Cue;
#[doc(hidden)]
pub use cue::Delta;
pub use error::Error;
pub use mock::Mock;
pub use process::run;
#[doc(hidden)]
pub use recap::split_recap;
pub use reply::Reply;
pub use script::{Profile, Script};
