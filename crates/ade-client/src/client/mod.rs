//! The client: its handle, and the runtime and connection behind it.

mod builder;
pub mod doctor;
mod event;
mod intake;
mod link;
mod policy;
mod saving;
mod shared;
mod source;
mod supervisor;
mod usage_limits;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ade_paths::Home;
use futures_util::future::join_all;

pub use self::builder::AdeBuilder;
pub use self::event::{ClientEvent, ThreadChange, TransportState};
pub(crate) use self::link::Link;
pub use self::policy::{AutoRestart, UsageLimitPolicy};
pub(crate) use self::shared::Shared;
pub use self::source::resolve_packaged_runtime;
use crate::util::lock;
use crate::{Error, Models, Providers, Result, Subscription, Threads};

/// A client of one runtime, and the way to its threads. Clones share it.
///
/// The runtime runs for as long as an `Ade`, a [`Thread`](crate::Thread) or a
/// [`Turn`](crate::Turn) exists. Dropping the last of them signals it to stop, which can lose the
/// end of a transcript; [`dispose`](Self::dispose) cannot.
///
/// ```no_run
/// # use ade_client::Ade;
/// # async fn example() -> ade_client::Result<()> {
/// let ade = Ade::builder("./.ade").start().await?;
/// for thread in ade.threads().list().await? {
///     println!("{:?}: {:?}", thread.key, thread.title);
/// }
/// ade.dispose().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Ade(Arc<Keeper>);

/// Ends the client when the last handle goes. Background tasks hold only what is inside.
pub(crate) struct Keeper(Arc<Shared>);

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl Ade {
    /// Sets up a client whose runtime keeps its state in `home`. The folder is created if need be.
    pub fn builder(home: impl Into<PathBuf>) -> AdeBuilder {
        AdeBuilder::new(home.into())
    }

    /// The client's home, made absolute.
    pub fn home(&self) -> &Home {
        &self.shared().home
    }

    /// Whether this client started the runtime that runs now, so that ending the client stops it.
    pub fn owns_runtime(&self) -> bool {
        lock(&self.shared().child).as_ref().is_some_and(|child| !child.has_exited())
    }

    /// The conversations in this home.
    pub fn threads(&self) -> Threads {
        Threads::new(self.clone())
    }

    /// Which providers are installed and signed in.
    pub fn providers(&self) -> Providers {
        Providers::new(self.clone())
    }

    /// The model catalog.
    pub fn models(&self) -> Models {
        Models::new(self.clone())
    }

    /// What happens to the runtime, the connection and the list of threads from now on.
    pub fn events(&self) -> Subscription<ClientEvent> {
        self.shared().subscribe()
    }

    /// Refuses new turns, gives running ones up to `grace` to end, and then disposes.
    ///
    /// Event streams end only when this does, so call it before waiting for a server's connections
    /// to close.
    ///
    /// # Errors
    ///
    /// As [`dispose`](Self::dispose).
    ///
    /// # Cancel safety
    ///
    /// Once polled, it runs to its end even if the future is dropped.
    pub async fn shutdown(&self, grace: Duration) -> Result<()> {
        let shared = self.shared().clone();
        shared.draining.cancel();
        self.shared().spawn(async move {
            let conversations = shared.registry.all();
            let idle = join_all(conversations.iter().map(|conversation| conversation.idle()));
            if tokio::time::timeout(grace, idle).await.is_err() {
                tracing::warn!(?grace, "shutting down while turns are still running");
            }
            shared.close(&Error::disposed());
        });
        self.outcome().await
    }

    /// Has the runtime write out its transcripts, then stops it and all that it started. A runtime
    /// that this client only adopted or attached to is left running.
    ///
    /// Running turns and later calls fail with `disposed`. It can be called any number of times.
    ///
    /// # Errors
    ///
    /// If the end of a transcript or the usage figures could not be saved, or a deleted thread's
    /// last traces not erased. The client has ended all the same.
    ///
    /// # Cancel safety
    ///
    /// Once polled, it runs to its end even if the future is dropped.
    pub async fn dispose(&self) -> Result<()> {
        self.shared().close(&Error::disposed());
        self.outcome().await
    }

    /// Waits for the end, with a handle of its own, so that dropping the caller's cannot cut it short.
    async fn outcome(&self) -> Result<()> {
        let ade = self.clone();
        self.shared().tokio.spawn(async move { ade.shared().outcome().await });
        self.shared().outcome().await
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }
}

impl fmt::Debug for Ade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ade").field("home", self.home()).finish_non_exhaustive()
    }
}
