//! Getting a connection to the one runtime of a home.

mod child;
mod pidfile;
mod reclaim;
mod running;

use std::time::Duration;

use ade_paths::Home;
pub use child::Child;
use reclaim::{Holder, Owner};
pub use running::Running;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::files::{self, Lock};
use crate::process::Snapshot;
use crate::{Binary, Endpoint, Environment, Error, Result, Stream, Variables};

const POLL: Duration = Duration::from_millis(3);
const READY_LIMIT: Duration = Duration::from_secs(60);
/// Enough for another process's slowest start.
const LOCK_LIMIT: Duration = Duration::from_secs(120);
/// How long the socket of a process that has just ended may go on accepting.
const ECHO_LIMIT: Duration = Duration::from_secs(2);

/// A connection to a home's runtime.
#[derive(Debug)]
#[non_exhaustive]
pub struct Acquired {
    /// The open connection. Nothing has been sent on it.
    pub stream: Stream,
    /// The runtime, if this call started it; `None` if a running one was adopted.
    pub child: Option<Child>,
    /// Where it listens: the home's endpoint, unless its owner derived another.
    pub endpoint: Endpoint,
}

/// Adopts the runtime that serves `home`, or starts `binary` there. Creates the home if need be.
///
/// Starts on one home take turns, across processes, so the second adopts what the first started.
/// A runtime whose owner has gone or is stopping it, or that no longer listens, is ended first.
/// An owner can still leave just after its runtime was adopted: if the handshake on an adopted
/// connection is cut off, call this again.
///
/// # Errors
///
/// `spawn_failed` if the binary cannot run or exits first, with its exit code and last output;
/// `connect_failed` if it does not listen within 60 s; `invalid_option` for an unusable home or
/// variable.
///
/// # Cancel safety
///
/// Dropping the future ends any process that it started.
pub async fn acquire(home: &Home, binary: &Binary, environment: &Environment) -> Result<Acquired> {
    let site = Site { home: home.clone(), endpoint: Endpoint::for_home(home)? };
    site.blocking(|site| {
        site.home.create()?;
        site.endpoint.secure()
    })
    .await?;
    let lock_path = pidfile::lock_path(home);
    let lock =
        Lock::take(&lock_path, LOCK_LIMIT).await.map_err(Error::home_file("lock", &lock_path))?;
    if let Some((stream, endpoint)) = site.adopt_or_clear().await? {
        tracing::debug!(%endpoint, "adopted a running runtime");
        return Ok(Acquired { stream, child: None, endpoint });
    }

    let (binary_copy, environment) = (binary.clone(), environment.clone());
    let mut start = site
        .blocking(move |Site { home, endpoint }| {
            reclaim::end_orphans(home);
            let stale = pidfile::path(home);
            files::remove(&stale).map_err(Error::home_file("remove", &stale))?;
            endpoint.remove_dead_socket()?;
            Ok(Start { child: Child::spawn(home, endpoint, &binary_copy, &environment)?, lock })
        })
        .await?;
    let outcome = ready(&mut start.child, &site.endpoint, binary).await;
    let Start { lock, child } = start;
    drop(lock);
    match outcome {
        Ok(stream) => Ok(Acquired { stream, child: Some(child), endpoint: site.endpoint }),
        Err(error) => {
            child.stop().await;
            // A child that died at once was cleaned up while the lock was still held.
            let pid = child.pid();
            let tidy = move |site: &Site| Ok(pidfile::remove_if_for(&site.home, pid));
            if let Err(error) = site.blocking(tidy).await? {
                tracing::warn!(%error, "could not remove the runtime's pidfile");
            }
            Err(error)
        }
    }
}

/// Runs `work`, which may block, if no runtime serves `home` and none is being started. None can be
/// until it returns.
///
/// # Errors
///
/// `invalid_option` or `spawn_failed` for an unusable home.
pub async fn while_stopped<T: Send + 'static>(
    home: &Home,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let site = Site { home: home.clone(), endpoint: Endpoint::for_home(home)? };
    let lock = site.blocking(|Site { home, endpoint }| {
        let path = pidfile::lock_path(home);
        let lock = Lock::take_if_free(&path).map_err(Error::home_file("lock", &path))?;
        Ok(lock.filter(|_| matches!(reclaim::holder(home, endpoint), Holder::Nobody)))
    });
    let Some(lock) = lock.await? else { return Ok(None) };
    if site.endpoint.answer().await?.is_some() {
        return Ok(None);
    }
    site.blocking(move |_| Ok((Some(work()), lock).0)).await
}

/// The variables of the runtime with this process id, if the system shows them. It blocks.
pub fn variables_of(pid: u32) -> Option<Variables> {
    let process = Snapshot::of(pid)?;
    let is_runtime = process.arguments.iter().any(|argument| argument == "--socket");
    Some(process.variables).filter(|variables| is_runtime && !variables.is_empty())
}

/// On a drop the lock goes first, because the child's clean-up needs it to remove the pidfile.
struct Start {
    lock: Lock,
    child: Child,
}

#[derive(Clone)]
struct Site {
    home: Home,
    endpoint: Endpoint,
}

impl Site {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        spawn_blocking(move || work(&site)).await?
    }

    /// A connection to a runtime that is going to stay, or `None` once the home is free.
    async fn adopt_or_clear(&self) -> Result<Option<(Stream, Endpoint)>> {
        let holder = self.blocking(|site| Ok(reclaim::holder(&site.home, &site.endpoint))).await?;
        let echo = match holder {
            Holder::Nobody => Duration::ZERO,
            Holder::Ending => ECHO_LIMIT,
            Holder::Runtime { process, endpoint, owner } => {
                if owner == Owner::Alive
                    && let Some(stream) = endpoint.answer().await?
                {
                    return Ok(Some((stream, endpoint)));
                }
                self.blocking(move |_| reclaim::end(&process, owner)).await?;
                ECHO_LIMIT
            }
        };
        // Whatever the pidfile says, a socket that keeps answering has a runtime behind it.
        let deadline = Instant::now() + echo;
        while let Some(stream) = self.endpoint.answer().await? {
            if Instant::now() >= deadline {
                return Ok(Some((stream, self.endpoint.clone())));
            }
            sleep(POLL * 10).await;
        }
        Ok(None)
    }
}

async fn ready(child: &mut Child, endpoint: &Endpoint, binary: &Binary) -> Result<Stream> {
    let deadline = Instant::now() + READY_LIMIT;
    // Counted before each failed attempt, so nothing written after the runtime listened is lost.
    let mut start_up_lines = 0;
    loop {
        let seen = child.stderr_lines_seen();
        if let Some(stream) = endpoint.answer().await? {
            child.mark_ready(start_up_lines);
            return Ok(stream);
        }
        start_up_lines = seen;
        if Instant::now() >= deadline {
            child.stop().await;
            let (endpoint, output) = (endpoint.clone(), child.last_words());
            return Err(Error::NeverReady { endpoint, limit: READY_LIMIT, output });
        }
        if let Ok(exit) = tokio::time::timeout(POLL, child.exited()).await {
            let (path, output) = (binary.path.clone(), child.last_words());
            return Err(Error::ExitedEarly { path, exit, output });
        }
    }
}
