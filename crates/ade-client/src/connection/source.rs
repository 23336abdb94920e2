//! Where a connection comes from: a runtime that is started, adopted or attached to.

use std::path::Path;
use std::sync::Arc;

use ade_confine::{Setup, Site, sweep};
use ade_paths::Home;
use ade_protocol::ErrorCode;
use ade_runtime::{
    Acquired, Binary, Endpoint, Environment, PackagedOptions, PackagedRuntime, Running, acquire,
    while_stopped,
};

use super::{Hub, Link};
use crate::util::{blocking, boxed, lock};
use crate::{Error, Result};

/// How often an adopted runtime may turn out to be leaving with its owner.
const ADOPTIONS: usize = 3;

pub(crate) enum Source {
    Own { binary: Binary, environment: Environment },
    Attached(Endpoint),
}

impl Source {
    /// A runtime that is readied for confinement at each start.
    pub(crate) fn own(home: &Home, binary: Binary, environment: Environment, setup: Setup) -> Self {
        let setup = Setup { given: environment.given().cloned().collect(), ..setup };
        let (home, program) = (home.clone(), binary.path.clone());
        let environment = environment.prepare(move |variables| {
            let variables = setup.prepare(&home, variables)?;
            if let Err(error) = sweep(&Site::of(&home, Some(variables.clone())), &program) {
                tracing::warn!(%error, "could not finish erasing deleted threads");
            }
            if let Err(error) = ade_confine::forget_recaps(&home) {
                tracing::warn!(%error, "a thread may have to go on in a new session");
            }
            Ok(variables)
        });
        Self::Own { binary, environment }
    }
}

/// Finds a runtime with the npm package's layout in an application's `resources`, for
/// [`AdeBuilder::packaged`](crate::AdeBuilder::packaged). It blocks for a few file checks.
///
/// `None` means that this build has no runtime for this machine: there is no binary, or on macOS
/// it has no code for the architecture.
///
/// # Errors
///
/// `binary_not_found` if the binary was shipped without `native/node_modules`.
pub fn resolve_packaged_runtime(
    resources: impl AsRef<Path>,
    options: &PackagedOptions,
) -> Result<Option<PackagedRuntime>> {
    ade_runtime::resolve_packaged_runtime(resources, options).map_err(Error::runtime)
}

/// Connects to whatever listens at `endpoint`.
pub(super) async fn connect(hub: &Arc<Hub>, endpoint: &Endpoint) -> Result<Arc<Link>> {
    let stream = endpoint.connect().await.map_err(Error::runtime)?;
    Link::open(hub, stream, endpoint.clone()).await
}

/// Connects to the home's runtime, which is started if none runs.
#[boxed]
pub(super) async fn launch(hub: &Arc<Hub>) -> Result<Arc<Link>> {
    let (binary, environment) = match &hub.source {
        Source::Own { binary, environment } => (binary, environment),
        Source::Attached(endpoint) => return connect(hub, endpoint).await,
    };
    let mut adoptions = 1..ADOPTIONS;
    loop {
        let Acquired { stream, child, endpoint, .. } =
            acquire(&hub.home, binary, environment).await.map_err(Error::runtime)?;
        let adopted = child.is_none();
        *lock(&hub.child) = child.map(Arc::new);
        let error = match Link::open(hub, stream, endpoint).await {
            Ok(link) => return Ok(link),
            Err(error) => error,
        };
        stop_child(hub).await;
        if !(adopted && was_cut(&error) && adoptions.next().is_some()) {
            return Err(error);
        }
    }
}

/// Whether a handshake failed because the connection ended. One that was refused or never answered
/// would fare no better a second time.
pub(super) fn was_cut(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    error.code() == ErrorCode::HandshakeFailed && cause.is_some_and(Error::is_cut)
}

/// Ends the runtime, if this client started it, and waits until all its processes are gone.
pub(super) async fn stop_child(hub: &Hub) {
    let child = lock(&hub.child).clone();
    if let Some(child) = child {
        child.stop().await;
        lock(&hub.child).take();
    }
}

/// Kills the home's runtime, whoever started it, if it is the one that has frozen. Returns whether
/// it is this client's to replace.
pub(super) async fn kill_frozen(hub: &Hub) -> bool {
    let Source::Own { .. } = hub.source else { return false };
    let (home, pid) = (hub.home.clone(), lock(&hub.peer).pid);
    let is_it = move |runtime: &Running| pid.is_none_or(|pid| pid == runtime.pid());
    let kill = move || Ok(Running::runtime_of(&home).filter(is_it).inspect(Running::kill));
    blocking(kill).await.is_ok()
}

/// Erases what the runtime held open of deleted threads, if it was ours and no other has started.
#[boxed]
pub(super) async fn finish_erasing(hub: &Hub, link: Arc<Link>) -> Result<()> {
    let (Source::Own { binary, .. }, Some(child)) = (&hub.source, &link.child) else {
        return Ok(());
    };
    // After a drop it may still be ending, and its clean-up needs the lock that is taken below.
    child.stop().await;
    let program = binary.path.clone();
    let swept = while_stopped(&hub.home, move || sweep(&link.site, &program)).await;
    // A home that cannot be locked is left to its next start.
    let swept = swept.inspect_err(|error| tracing::debug!(%error, "did not sweep the home"));
    swept.ok().flatten().unwrap_or(Ok(())).map_err(Error::disk)
}
