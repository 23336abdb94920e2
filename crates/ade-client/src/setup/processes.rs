//! What has to be done to a provider's process, since the runtime does not do it.

use std::io;

use ade_machine::quirks::Quirks;
use ade_machine::{Fault, Process};
use ade_protocol::action::GetSummary;
use ade_runtime::Running;

use super::Binding;
use super::opencode::Server;
use crate::connection::write_out;
use crate::util::blocking;
use crate::{Error, Result};

/// Runs `work` on the runtime and the thread's provider. A shared one may be any of several.
pub(super) async fn with_processes<T: Default + Send + 'static>(
    thread: &Binding,
    work: impl FnOnce(Running, Vec<Running>) -> T + Send + 'static,
) -> Result<T> {
    let (home, session_id) = (thread.context.hub.home.clone(), thread.session_id());
    let is_shared = Quirks::of(&thread.facts().record.provider).shares_process;
    blocking(move || {
        let Some(runtime) = Running::runtime_of(&home) else { return Ok(T::default()) };
        let mut providers = runtime.children();
        providers.retain(|child| match is_shared {
            true => Server::of(child).is_some(),
            false => child.variable("ADE_CHAT_SESSION_ID").is_some_and(|id| id == &*session_id),
        });
        Ok(work(runtime, providers))
    })
    .await
}

/// The runtime starts it again for the next turn.
pub(super) async fn end_idle_provider(thread: &Binding) -> Result<()> {
    if thread.read(&GetSummary::new()).await?.is_running() {
        return Err(Error::of(&Fault::TurnInFlight));
    }
    with_processes(thread, |_, all| all.iter().for_each(Running::kill_provider)).await
}

/// The process that a signal has stopped, if one has been.
pub(crate) async fn find_frozen(thread: &Binding) -> Result<Option<Process>> {
    with_processes(thread, |runtime, providers| match runtime.is_stopped() {
        true => Some(Process::Runtime),
        false => providers.iter().any(Running::is_stopped).then_some(Process::Provider),
    })
    .await
}

/// The runtime starts a killed provider again, but goes on using a shared one that is dead.
pub(crate) async fn replace(thread: &Binding, process: Process) -> Result<()> {
    let provider = thread.facts().record.provider.clone();
    let what = match process {
        Process::Runtime => "the runtime".to_owned(),
        Process::Provider if Quirks::of(&provider).shares_process => provider.to_string(),
        Process::Provider => {
            let kill = |_, all: Vec<Running>| {
                all.iter()
                    .filter(|provider| provider.is_stopped())
                    .for_each(Running::kill_provider);
            };
            return with_processes(thread, kill).await;
        }
    };
    let hub = &thread.context.hub;
    let Some(link) = hub.link_now() else { return Ok(()) };
    if matches!(process, Process::Provider)
        && let Err(error) = write_out(hub, &link).await
    {
        hub.report("transcript", &error);
    }
    link.give_up_as_frozen(&what);
    Ok(())
}

/// Has OpenCode say again that these subagents are idle, which ends the runtime's wait for them.
/// Aborting a session that has ended does nothing else, and the runtime has no call for it.
pub(crate) async fn settle_subagents(thread: &Binding, ids: Vec<String>) -> Result<()> {
    let settle = move |_, servers: Vec<Running>| {
        let servers = servers.iter().filter_map(Server::of);
        servers.flat_map(|server| ids.iter().map(move |id| server.abort(id))).collect::<Vec<_>>()
    };
    let failure = |cause| Error::refused(format!("could not reach OpenCode's server: {cause}"));
    let outcomes = with_processes(thread, settle).await?;
    outcomes.into_iter().collect::<io::Result<()>>().map_err(failure)
}
