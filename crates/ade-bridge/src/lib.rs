//! Lets an untrusted view, such as a webview or a browser, drive a client that the host owns.
//!
//! A [`Bridge`] knows no transport. The host feeds it a view's calls as JSON text, and forwards the
//! replies and pushes. The messages are those of the TypeScript client's renderer bridge.
//!
//! Applications use this as `ade_sdk::bridge`, with the `bridge` feature. Only what `ade-sdk`
//! re-exports is stable.
//!
//! ```
//! # use ade_bridge::Bridge;
//! # use ade_client::{Ade, OpenOptions};
//! # use ade_protocol::config::Provider;
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = ade_mock::Mock::start(ade_mock::Script::new()).await?;
//! # let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await?;
//! let bridge = Bridge::builder(ade)
//!     .allow_thread_key(async |ask| ask.key.starts_with(&format!("{}/", ask.peer)))
//!     .open_options(async |_| Ok(OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5")))
//!     .build();
//! let (peer, mut pushes) = bridge.connect("main");
//!
//! let reply = peer.call(r#"{"method":"threads.open","args":["admin/notes"]}"#).await;
//! assert!(reply.contains(r#""code":"unauthorized""#));
//!
//! peer.call(r#"{"method":"threads.open","args":["main/notes"]}"#).await;
//! peer.call(r#"{"method":"thread.subscribe","args":["main/notes"]}"#).await;
//! peer.call(r#"{"method":"thread.send","args":["main/notes","Hi"]}"#).await;
//! assert!(pushes.next().await.is_some_and(|push| push.contains(r#""kind":"thread""#)));
//! # Ok(())
//! # }
//! ```
//!
//! A view can never set a thread's policy, directory, instructions or MCP servers. With no hook
//! set it can do all else on every thread, which includes approving what the agent asks.

mod accounts;
mod args;
mod bridge;
mod dispatch;
mod forks;
mod gates;
mod hooks;
mod methods;
mod options;
mod peer;
mod rows;
mod session;
mod shared;
mod topics;
mod uploads;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bridge::{Bridge, BridgeBuilder};
pub use hooks::{Call, KeyAccess, ModelAccess, Opening};
pub use peer::{Peer, Pushes};

/// The longest call, in bytes.
pub const MAX_CALL_BYTES: usize = 4 << 20;
/// How many calls of one peer run at once.
pub const MAX_CALLS_IN_FLIGHT: usize = 64;
/// How many subscriptions one peer holds.
pub const MAX_SUBSCRIPTIONS: usize = 256;
/// The longest transcript that one reply carries, in bytes. A longer one is read in pages.
pub const MAX_TRANSCRIPT_BYTES: usize = 64 << 20;

/// No code panics while it holds one of our locks, so poison carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
