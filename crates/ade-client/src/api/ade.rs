//! The handle on a client.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ade_machine::Wait;
use ade_paths::Home;
use futures_util::future::join_all;

use super::threads::erase_and_close;
use super::{Accounts, AdeBuilder, Credentials, Models, Presets, Providers, Threads};
use crate::connection::{ClientEvent, Hub};
use crate::driver::{Client, Keeper};
use crate::setup::Context;
use crate::util::lock;
use crate::{Result, Subscription};

/// A client of one runtime, and the way to its threads. Clones share it.
///
/// The runtime runs for as long as an `Ade`, a [`Thread`](crate::Thread) or a
/// [`Turn`](crate::Turn) exists. Dropping the last of them signals it to stop. That loses no turn
/// that has finished, but can lose the newest events of one that runs; [`dispose`](Self::dispose) cannot.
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
pub struct Ade(pub(super) Arc<Keeper>);

impl Ade {
    /// Sets up a client whose runtime keeps its state in `home`. The folder is created if need be.
    pub fn builder(home: impl Into<PathBuf>) -> AdeBuilder {
        AdeBuilder::new(home.into())
    }

    /// The client's home, made absolute.
    pub fn home(&self) -> &Home {
        &self.hub().home
    }

    /// Whether this client started the runtime that runs now, so that ending the client stops it.
    pub fn owns_runtime(&self) -> bool {
        self.hub().owns_runtime()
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

    /// The providers' accounts, and signing in to them.
    pub fn accounts(&self) -> Accounts {
        Accounts(self.clone())
    }

    /// The API keys that the runtime keeps.
    pub fn credentials(&self) -> Credentials {
        Credentials(self.clone())
    }

    /// The runtime's presets, each of which pairs a model with an account or a key.
    pub fn presets(&self) -> Presets {
        Presets(self.clone())
    }

    /// What happens to the runtime, the connection and the list of threads from now on.
    pub fn events(&self) -> Subscription<ClientEvent> {
        self.hub().subscribe()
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
        let client = self.client().clone();
        self.hub().drain();
        client.load.lift();
        self.hub().spawn(async move {
            let conversations = client.registry.live();
            let idle = join_all(conversations.iter().map(|it| it.wait(Wait::AtRest)));
            if tokio::time::timeout(grace, idle).await.is_err() {
                tracing::warn!(?grace, "shutting down while turns are still running");
            }
            erase_and_close(&client);
        });
        self.outcome().await
    }

    /// Has the runtime write out its transcripts, then stops it and all that it started. A runtime
    /// that this client only adopted or attached to is left running.
    ///
    /// [Temporary threads](Threads::temporary) are erased first, for up to 30 seconds.
    ///
    /// Running turns and later calls fail with `disposed`. It can be called any number of times.
    ///
    /// # Errors
    ///
    /// If the end of a transcript or the usage figures could not be saved, or a temporary thread or
    /// a deleted one's last traces not erased. The client has ended all the same.
    ///
    /// # Cancel safety
    ///
    /// Once polled, it runs to its end even if the future is dropped.
    pub async fn dispose(&self) -> Result<()> {
        erase_and_close(self.client());
        self.outcome().await
    }

    /// Waits for the end, with a handle of its own, so that dropping the caller's cannot cut it short.
    async fn outcome(&self) -> Result<()> {
        let ade = self.clone();
        self.hub().tokio.spawn(async move { ade.hub().outcome().await });
        self.hub().outcome().await?;
        lock(&self.client().leases.failure).clone().map_or(Ok(()), Err)
    }

    pub(super) fn client(&self) -> &Arc<Client> {
        &self.0.0
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.client().context
    }

    pub(super) fn hub(&self) -> &Arc<Hub> {
        self.client().hub()
    }
}

impl fmt::Debug for Ade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ade").field("home", self.home()).finish_non_exhaustive()
    }
}
