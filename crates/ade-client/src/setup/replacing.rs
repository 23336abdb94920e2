//! Replaces a runtime on which a provider's next turn would go wrong, and that no call can mend.

use std::sync::Arc;
use std::time::Duration;

use ade_machine::quirks::Quirks;
use ade_protocol::ErrorCode;
use ade_protocol::action::List;
use ade_protocol::config::Provider;
use ade_protocol::session::SessionSummary;
use ade_runtime::Running;
use tokio::time::{Instant, sleep, timeout};

use super::Binding;
use super::opencode::Server;
use crate::connection::{Hub, Link, write_out};
use crate::util::blocking;
use crate::{Error, Result};

/// By then the runtime has let go of a dead server by itself.
const PATIENCE: Duration = Duration::from_secs(120);
const LOOK_SPACING: Duration = Duration::from_millis(250);
const MOST_LOOKS: usize = 8;

/// Gives the link up for a new runtime if nothing runs on this one. Says whether it has ended.
async fn replace_if_idle(hub: &Hub, link: &Link, why: &str) -> Result<bool> {
    match has_nothing_to_lose(hub, link).await {
        Ok(false) => return Ok(false),
        Err(error) if !link.is_closed() => return Err(error),
        _ => link.give_up_for_replacement(why),
    }
    Ok(true)
}

async fn has_nothing_to_lose(hub: &Hub, link: &Link) -> Result<bool> {
    let is_busy = |it: &SessionSummary| {
        it.is_running() || it.awaiting_input || it.active_background_task_count > 0
    };
    // A turn can begin while the transcripts are written.
    for _ in 0..MOST_LOOKS {
        if link.call(None, &List::new(true)).await?.iter().any(is_busy) {
            break;
        } else if !write_out(hub, link).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The first of `providers` that was installed after the runtime started, as on a first run. Only the
/// next runtime has its launcher.
async fn late_one(link: &Arc<Link>, mut providers: Vec<Provider>) -> Result<Option<String>> {
    providers.retain(|provider| link.lacks_launcher(provider));
    if providers.is_empty() {
        return Ok(None);
    }
    let link = link.clone();
    let late = blocking(move || Ok(providers.into_iter().find(|it| link.site.is_late(it)))).await?;
    Ok(late.map(|provider| format!("{provider} was installed after the runtime started")))
}

/// Says whether there is a new runtime now, with a launcher that the last one lacked.
pub(crate) async fn gain_launchers(hub: &Hub) -> Result<bool> {
    let Some(link) = hub.link_now().filter(|_| hub.owns_runtime()) else { return Ok(false) };
    let all = vec![Provider::Claude, Provider::Codex, Provider::OpenCode];
    match late_one(&link, all).await? {
        Some(why) if replace_if_idle(hub, &link, &why).await? => {
            hub.read(None, &List::new(false)).await.map(|_| true)
        }
        _ => Ok(false),
    }
}

/// Keeps a message from a provider that could have a launcher. It goes back into the line, as at any cut.
pub(crate) async fn await_launcher(thread: &Binding) -> Result<()> {
    let (hub, deadline) = (&thread.context.hub, Instant::now() + PATIENCE);
    let Some(link) = hub.link_now() else { return Ok(()) };
    let providers = vec![thread.facts().record.provider.clone()];
    let Some(why) = late_one(&link, providers).await? else { return Ok(()) };
    let is_ours = hub.owns_runtime();
    while !(link.is_closed() || (is_ours && replace_if_idle(hub, &link, &why).await?)) {
        if thread.facts().record.accepts_less == Some(true) {
            return Ok(());
        } else if !is_ours {
            let remedy = "stop the runtime and start it again, or open it with `accept_less`";
            let message = format!("{why}, so it has no launcher; {remedy}");
            return Err(Error::new(ErrorCode::Unsupported, message));
        } else if Instant::now() >= deadline {
            let message = format!("{why}, which has to be replaced; try again when no turn runs");
            return Err(Error::refused(message).retryable(true));
        }
        // Another thread may replace it, and this message must be back in the line by then.
        timeout(LOOK_SPACING, link.closed()).await.ok();
    }
    Err(Error::offline().unsent(true))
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
