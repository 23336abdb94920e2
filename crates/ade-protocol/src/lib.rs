//! The wire types of the ADE agent runtime, for clients and for tools that only read transcripts.
//!
//! Nothing here opens a socket or a file, or needs an async runtime.
//!
//! What these pages show is stable. The calls and frames of the connection are hidden from them:
//! they serve the client, and can change in any release.
//!
//! The runtime grows between releases, so decoding is tolerant throughout: an unknown event type or
//! enum value has a case of its own, a field of a surprising shape reads as absent, and an
//! [`Envelope`] keeps the JSON it came from.
//!
//! ```
//! use ade_protocol::{Event, jsonl};
//!
//! let export = r#"{"sessionId":"s","timestamp":"t","event":{"type":"text","text":"Hello"}}"#;
//! for envelope in jsonl::read(export.as_bytes()) {
//!     if let Event::Text(delta) = envelope?.event() {
//!         assert_eq!(delta.text, "Hello");
//!     }
//! }
//! # Ok::<(), jsonl::ReadError>(())
//! ```

#[macro_use]
mod macros;

pub mod account;
#[doc(hidden)]
pub mod action;
#[doc(hidden)]
pub mod catalog;
mod code;
pub mod config;
mod cursor;
mod envelope;
pub mod event;
#[doc(hidden)]
pub mod frame;
#[doc(hidden)]
pub mod host;
pub mod input;
#[doc(hidden)]
pub mod json;
pub mod jsonl;
mod lenient;
#[doc(hidden)]
pub mod literal;
#[doc(hidden)]
pub mod method;
pub mod outcome;
mod pushed;
#[doc(hidden)]
pub mod recap;
pub mod session;
mod stitch;
mod tool_use;
pub mod transcript;

pub use code::ErrorCode;
pub use cursor::{Cursor, ParseCursorError};
pub use envelope::Envelope;
pub use event::Event;
pub use macros::UnknownValue;
#[doc(hidden)]
pub use stitch::Stitcher;
pub use tool_use::ToolUse;
