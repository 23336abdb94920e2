//! Rust functions served to an agent as MCP tools.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! One [`ToolServer`] on 127.0.0.1 serves any number of threads, each behind its own bearer token.
//! It speaks stateless streamable HTTP, so a provider's connection survives a restart of the host.
//! A reply is plain JSON, or for a slow call a stream of progress. Neither tokens nor arguments nor
//! results are logged.
//!
//! ```
//! use ade_tools::{Tool, ToolContext, ToolServer};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     /// The number on the receipt.
//!     id: u32,
//! }
//!
//! async fn find_order(order: Order, _: ToolContext) -> Result<String, std::io::Error> {
//!     Ok(format!("Order {} has shipped", order.id))
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), ade_tools::Error> {
//! let tools = vec![Tool::new("find_order", "Look an order up", find_order)];
//! ade_tools::check_tools(&tools)?;
//! let server = ToolServer::bind(0).await?;
//! server.serve("support", "a long random token", tools, |_| false);
//! println!("{}", server.url());
//! # Ok(())
//! # }
//! ```

mod context;
mod error;
mod heartbeat;
mod http;
mod listener;
mod mcp;
mod output;
mod schema;
mod server;
mod threads;
mod tool;

pub use context::ToolContext;
pub use error::Error;
pub use output::{IntoToolOutput, ToolOutput};
pub use schemars;
pub use server::ToolServer;
pub use threads::Around;
pub use tool::{Tool, check_tools};

/// Locks a mutex whose value a panic cannot leave half changed.
fn acquire<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
