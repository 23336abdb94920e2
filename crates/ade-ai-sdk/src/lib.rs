//! What the AI SDK's `useChat` needs of a server, for any web framework.
//!
//! | Route | Call | Response |
//! |---|---|---|
//! | `POST /api/chat` | [`respond`] | The stream, with [`HEADERS`] |
//! | `GET /api/chat/{id}/stream` | [`resume`] | The same, or 204 |
//! | One of your own, for the page's first messages | [`messages`] | JSON |
//!
//! ```no_run
//! # use ade_ai_sdk as ai_sdk;
//! # use ade_client::{Ade, OpenOptions};
//! # async fn example(ade: Ade, options: OpenOptions, body: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
//! let request: ai_sdk::ChatRequest = serde_json::from_slice(body)?;
//! // Check here that the chat is this user's.
//! let thread = ade.threads().open(request.chat_id(), options).await?;
//! let mut stream = ai_sdk::respond(&thread, request).await?;
//! while let Some(frame) = stream.next().await {
//!     print!("{frame}");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The thread is the only history. Of a request, only the newest message is taken.

mod chunks;
mod failure;
mod history;
mod parts;
mod request;
mod respond;
mod stream;

pub use failure::public_error;
pub use history::messages;
pub use request::ChatRequest;
pub use respond::{respond, resume};
pub use stream::{HEADERS, MessageStream};
