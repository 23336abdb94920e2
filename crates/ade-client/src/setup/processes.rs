//! What has to be done to a provider's process, since the runtime does not do it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use ade_machine::Process;
use ade_machine::quirks::Quirks;
use ade_runtime::Running;

use super::Binding;
use crate::util::blocking;
use crate::{Error, Result};

const HTTP_LIMIT: Duration = Duration::from_secs(5);

/// The port, if the process is an OpenCode server.
fn opencode_port(process: &Running) -> Option<u16> {
    let arguments = process.arguments().iter().skip_while(|argument| *argument != "serve");
    arguments.filter_map(|argument| argument.to_str()?.strip_prefix("--port=")).next()?.parse().ok()
}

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
            true => opencode_port(child).is_some(),
            false => child.variable("ADE_CHAT_SESSION_ID").is_some_and(|id| id == &*session_id),
        });
        Ok(work(runtime, providers))
    })
    .await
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
                all.iter().filter(|provider| provider.is_stopped()).for_each(Running::kill);
            };
            return with_processes(thread, kill).await;
        }
    };
    thread.context.hub.link_now().inspect(|link| link.give_up_as_frozen(&what));
    Ok(())
}

/// Has OpenCode say again that these subagents are idle, which ends the runtime's wait for them.
/// Aborting a session that has ended does nothing else, and the runtime has no call for it.
pub(crate) async fn settle_subagents(thread: &Binding, ids: Vec<String>) -> Result<()> {
    let settle = move |_, servers: Vec<Running>| {
        let ports = servers.iter().filter_map(opencode_port);
        ports.flat_map(|port| ids.iter().map(move |id| abort(port, id))).collect::<Vec<_>>()
    };
    let failure = |cause| Error::refused(format!("could not reach OpenCode's server: {cause}"));
    let outcomes = with_processes(thread, settle).await?;
    outcomes.into_iter().collect::<io::Result<()>>().map_err(failure)
}

fn abort(port: u16, session: &str) -> io::Result<()> {
    if !session.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(io::Error::other("the subagent's id names no session"));
    }
    let mut server = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), HTTP_LIMIT)?;
    server.set_read_timeout(Some(HTTP_LIMIT))?;
    let head = format!("POST /session/{session}/abort HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n");
    server.write_all(format!("{head}Content-Length: 0\r\nConnection: close\r\n\r\n").as_bytes())?;
    let mut status = String::new();
    BufReader::new(io::Read::take(server, 256)).read_line(&mut status)?;
    match status.split(' ').nth(1) {
        Some("200") => Ok(()),
        _ => Err(io::Error::other(format!("it answered {:?}", status.trim()))),
    }
}
