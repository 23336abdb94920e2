//! The process that keeps a runtime between commands, and `ade-chat stop`.

use std::io;
use std::time::Duration;

use ade_sdk::Ade;

use crate::client::{Options, block_on};
use crate::failure::{Failure, Outcome};
use crate::lease::{Lease, Readiness};
use crate::output;
use crate::presence::Presence;
use crate::signals::Signals;

const POLL: Duration = Duration::from_millis(200);

pub(crate) fn stop(options: &Options) -> Outcome {
    let lease = Lease::of(&options.home()?);
    block_on(async {
        if lease.is_held() {
            return Signals::catch()?.race(lease.end()).await;
        }
        output::note("no runtime is being kept");
        Ok(())
    })
}

/// Reads the global options from standard input, and answers with a [`Readiness`].
pub(crate) fn run_keeper() -> Outcome {
    detach();
    let options: Options = serde_json::from_reader(io::stdin()).map_err(|_| {
        Failure::Usage("this command is the program's own; use --keep-alive".into())
    })?;
    block_on(async {
        let (home, mut signals) = (options.home()?, Signals::catch()?);
        let (lease, presence) = (Lease::of(&home), Presence::new(&home)?);
        let held = lease.hold().await?;
        let started = signals.race(options.builder(&home).start()).await;
        if let Ok(ade) = &started
            && !ade.owns_runtime()
        {
            output::warning(
                "another program runs this home's runtime, so it is not kept, and has the variables \
                 and global options that it was started with",
            );
            ade.dispose().await?;
            drop(held);
            return output::print(&output::json(&Readiness::None)?);
        }
        let readiness: Readiness = match &started {
            Ok(_) => None,
            Err(Failure::Error(error)) => Some((error.code().to_string(), error.to_string())),
            Err(_) => return Ok(()),
        };
        // The command may have been stopped meanwhile, which is no reason to leave.
        drop(output::json(&readiness).and_then(|line| output::print(&line)));
        let Ok(ade) = started else { return Ok(()) };
        // The caller's folder must stay free to be removed or unmounted.
        if let Err(error) = std::env::set_current_dir(home.as_path()) {
            tracing::debug!(%error, "the keeper stays in its first folder");
        }
        tokio::select! {
            () = stay(&ade, &lease, &presence) => {}
            _ = signals.next() => {}
        }
        let disposed = ade.dispose().await;
        // A command that gets in must not find a keeper any more.
        drop(held);
        Ok(disposed?)
    })
}

/// Returns when the time has run out or the terms are gone, with other commands kept out.
async fn stay(ade: &Ade, lease: &Lease, presence: &Presence) {
    let is_due = || lease.terms().is_none_or(|terms| presence.idle_time() >= terms.idle);
    let mut events = ade.events();
    while !(is_due() && presence.be_alone_if(is_due)) {
        lease.charges().end_abandoned(ade).await;
        tokio::select! {
            () = tokio::time::sleep(POLL) => {}
            // With no runtime left to keep, the next command starts afresh.
            Some(ade_sdk::ClientEvent::Restart { ok: false, is_final: true, .. }) = events.next() => return,
        }
    }
}

/// Leaves the terminal, and the files that the caller's shell has passed on, such as `flock`'s.
#[cfg(unix)]
fn detach() {
    use std::os::fd::RawFd;

    if let Err(error) = nix::unistd::setsid() {
        tracing::debug!(%error, "the keeper shares the terminal");
    }
    let names = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = names.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    // Nothing here has opened a file yet. One number was the listing's own, and is closed already.
    open.into_iter().filter(|number| *number > 2).for_each(|number| _ = nix::unistd::close(number));
}

#[cfg(not(unix))]
fn detach() {}
