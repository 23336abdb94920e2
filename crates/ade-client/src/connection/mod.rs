//! The runtime and the link to it. It hands events to a [`Sink`], and knows no conversation.

mod event;
mod hosting;
mod hub;
mod intake;
mod link;
mod policy;
mod pulse;
mod saving;
mod source;
mod supervisor;

use ade_machine::Lapse;
use ade_protocol::Envelope;
use futures_util::future::BoxFuture;

pub use self::event::{ClientEvent, ThreadChange, TransportState};
pub(crate) use self::hosting::unreadable;
pub(crate) use self::hub::{Hub, Reach, Rules};
pub(crate) use self::link::Link;
pub use self::policy::AutoRestart;
pub(crate) use self::saving::write_out;
pub(crate) use self::source::Source;
pub use self::source::resolve_packaged_runtime;
pub(crate) use self::supervisor::start;
use crate::{Error, Result};

/// Whoever uses the connection. No method may wait, or call the host's code.
pub(crate) trait Sink: Send + Sync {
    /// Takes a run of one session's events.
    fn receive(&self, session_id: &str, events: Vec<Envelope>);

    /// Events have been missed, and the next ones follow a hole.
    fn fall_behind(&self, lapse: Lapse);

    /// [`Hub::reach`] has changed.
    fn follow_link(&self);

    /// The runtime is gone, or can no longer be reached.
    fn lose_runtime(&self, why: &Error);

    /// Ends when all that fell behind has caught up, or has failed to.
    fn caught_up(&self) -> BoxFuture<'static, ()>;

    /// The client is ending.
    fn close(&self, why: &Error);

    /// Stores what would otherwise end with the client.
    fn save(&self) -> BoxFuture<'_, Result<()>>;

    /// The client has ended.
    fn release(&self);
}
