//! Replaces a runtime on which a provider's next turn would go wrong, and that no call can mend.

use std::sync::Arc;
use std::time::Duration;

use ade_machine::quirks::Quirks;
use ade_protocol::ErrorCode;
use ade_protocol::action::List;
use ade_runtime::Running;
use ade_store::Record;
use tokio::time::{Instant, sleep};

use super::Binding;
use super::opencode::Server;
use crate::connection::{Hub, Link};
use crate::util::blocking;
use crate::{Error, Result};

/// By then the runtime has let go of a dead server by itself.
const PATIENCE: Duration = Duration::from_secs(120);
const LOOK_SPACING: Duration = Duration::from_millis(250);

/// Gives the link up for a new runtime if no turn runs on this one, and says whether it has.
async fn replace_if_idle(hub: &Hub, link: &Link, why: &str) -> Result<bool> {
    let sessions = hub.read(None, &List::new(true)).await?;
    let is_idle = !sessions.iter().any(|session| session.is_running() || session.awaiting_input);
    if is_idle {
        link.give_up_for_replacement(why);
    }
    Ok(is_idle)
}

/// A provider that was installed after the runtime started, as on a first run, has no launcher.
/// Says whether the runtime is being replaced for that.
pub(crate) async fn launch_late(hub: &Hub, record: &Record) -> Result<bool> {
    let (provider, deadline) = (&record.provider, Instant::now() + PATIENCE);
    while let Some(link) = hub.link_now().filter(|link| link.lacks_launcher(provider)) {
        let (its_link, its_provider) = (link.clone(), provider.clone());
        if !blocking(move || Ok(its_link.site.is_late(&its_provider))).await? {
            break;
        }
        let why = format!("{provider} was installed after the runtime started");
        if hub.owns_runtime() && replace_if_idle(hub, &link, &why).await? {
            return Ok(true);
        } else if record.accepts_less == Some(true) {
            break;
        } else if !hub.owns_runtime() {
            let remedy = "stop the runtime and start it again, or open it with `accept_less`";
            let message = format!("{why}, so it has no launcher; {remedy}");
            return Err(Error::new(ErrorCode::Unsupported, message));
        } else if Instant::now() >= deadline {
            let message = format!("{why}, which has to be replaced; try again when no turn runs");
            return Err(Error::refused(message).retryable(true));
        }
        sleep(LOOK_SPACING).await;
    }
    Ok(false)
}

/// The runtime does not notice that an OpenCode server has died, and gives it every turn until
/// none has come for a minute and a half.
///
/// Returns once the thread's next turn would meet no dead server. Only the client that has started
/// the runtime replaces it. The message then goes back into the line, as at any cut.
pub(crate) async fn outlast_dead_server(thread: &Binding) -> Result<()> {
    let (hub, deadline) = (&thread.context.hub, Instant::now() + PATIENCE);
    if !Quirks::of(&thread.facts().record.provider).shares_process {
        return Ok(());
    }
    let mut sightings = 0;
    // A runtime that is being brought back has no servers yet.
    while let Some(link) = hub.link_now()
        && would_meet_one(thread, link.clone()).await?
    {
        sightings += 1;
        if sightings == 2 {
            tracing::warn!(key = thread.key, "OpenCode's server has died; the message waits");
        }
        // The first may be of a server that the runtime is just ending.
        if sightings >= 2
            && hub.owns_runtime()
            && replace_if_idle(hub, &link, "OpenCode's server had died").await?
        {
            return Err(Error::offline().unsent(true));
        }
        if Instant::now() >= deadline {
            let message = "OpenCode's server has died, and the runtime still uses it; send the \
                           message again when no turn runs";
            return Err(Error::refused(message).retryable(true));
        }
        sleep(LOOK_SPACING).await;
    }
    Ok(())
}

async fn would_meet_one(thread: &Binding, link: Arc<Link>) -> Result<bool> {
    let (home, session_id) = (thread.context.hub.home.clone(), thread.session_id());
    blocking(move || {
        let Some(runtime) = Running::runtime_of(&home) else { return Ok(false) };
        let noted = link.site.opencode_servers(runtime.pid(), runtime.started());
        let (noted, children) = (noted.map_err(Error::disk)?, runtime.children());
        if noted.iter().all(|pid| children.iter().any(|child| child.pid() == *pid)) {
            return Ok(false);
        }
        // A thread with MCP servers of its own has another server.
        let session = link.site.opencode_session(&session_id).map_err(Error::disk)?;
        let mut servers = children.iter().filter_map(Server::of);
        Ok(!session.is_some_and(|session| servers.any(|server| server.has(&session))))
    })
    .await
}
