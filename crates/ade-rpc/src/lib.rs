//! One JSON-RPC connection to the ADE agent runtime.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! This crate numbers the calls, limits their time, reads the socket, hands events on at once, and
//! keeps each reply for its caller. jsonrpsee only encodes a call, queues it for our writer, and
//! wakes its caller. It sees no more of a reply than its id, since its client dies on much that the
//! runtime really sends, and logs whole frames.

mod calls;
mod connection;
mod error;
mod reader;
mod transport;

pub use connection::Connection;
pub use error::Error;
