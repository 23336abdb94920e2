//! The runtime does not notice that an OpenCode server has died, and gives it every turn until
//! none has come for a minute and a half. No call makes it let go, so it has to be replaced.

use std::sync::Arc;
use std::time::Duration;

use ade_machine::quirks::Quirks;
use ade_protocol::action::List;
use ade_runtime::Running;
use tokio::time::{Instant, sleep};

use super::Binding;
use super::opencode::Server;
use crate::connection::Link;
use crate::util::blocking;
use crate::{Error, Result};

/// By then the runtime has let go by itself.
const PATIENCE: Duration = Duration::from_secs(120);
const LOOK_SPACING: Duration = Duration::from_millis(250);

/// Returns once the thread's next turn would meet no dead server. The runtime is replaced only
/// while no turn runs on it, and only by the client that has started it. The message then
/// goes back into the line, as at any cut.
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
        if sightings >= 2 && hub.owns_runtime() {
            let sessions = hub.read(None, &List::new(true)).await?;
            if !sessions.iter().any(|session| session.is_running() || session.awaiting_input) {
                link.give_up_for_replacement("OpenCode's server had died");
                return Err(Error::offline().unsent(true));
            }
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
