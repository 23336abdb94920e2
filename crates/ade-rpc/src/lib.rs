//! One JSON-RPC connection to the ADE agent runtime.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! jsonrpsee numbers the calls, encodes them and wakes their callers. Its client dies on much that
//! the runtime really sends and logs whole frames, so this crate reads the socket itself, hands
//! events on at once, and shows jsonrpsee no more of a reply than its id.

mod calls;
mod connection;
mod error;
mod reader;
mod transport;

pub use connection::Connection;
pub use error::Error;
