//! A child process that is always drained, ended with all it started, and reaped.
//!
//! Plain threads do the work, so none of it needs an async runtime or a signal handler.

mod command;
mod commands;
mod exit;
mod instance;
mod keeper;
mod output;
mod tree;

use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

pub(crate) use command::{command, system32};
pub use commands::Kinship;
pub(crate) use commands::end_commands;
pub use exit::Exit;
pub use instance::START_PRECISION;
use keeper::{Keeper, Message, Shared};
use output::Tail;
use secrecy::SecretString;
pub(crate) use tree::{Signal, Snapshot, Tree, signal};

/// How the variable begins whose name is unique to one spawn.
pub(crate) const SPAWN_MARK: &str = "ADESDK_SPAWN_";

/// The handle of a child. Dropping it kills the tree unless a stop has already begun.
#[derive(Debug)]
pub(crate) struct Process {
    shared: Arc<Shared>,
    keeper: mpsc::Sender<Message>,
    marker: String,
}

impl Process {
    /// Starts `command`, and blocks until it runs. `secret` is kept out of its logged output, and
    /// `afterwards` gets its pid once it has been reaped.
    pub(crate) fn spawn(
        mut command: Command,
        secret: Option<&SecretString>,
        afterwards: impl FnOnce(u32) + Send + 'static,
    ) -> io::Result<Self> {
        // Not `ADE_*`, which the runtime strips for some providers. The name is what is unique, so
        // that a client started inside this tree adds its own marker and keeps ours.
        let marker = format!("{SPAWN_MARK}{}", random_hex::<12>()?.to_uppercase());
        let child = spawn_when_closed(command.env(&marker, "1"))?;
        let tree = Tree::of_child(child.id(), format!("{marker}=1").into());
        let (shared, keeper) = Keeper::start(child, tree, secret, afterwards)?;
        Ok(Self { shared, keeper, marker })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.shared.pid
    }

    /// The name of the variable that all its descendants inherit.
    pub(crate) fn marker(&self) -> &str {
        &self.marker
    }

    pub(crate) fn stdout(&self) -> &Tail {
        &self.shared.stdout
    }

    pub(crate) fn stderr(&self) -> &Tail {
        &self.shared.stderr
    }

    pub(crate) fn exit(&self) -> Option<Exit> {
        self.shared.progress.borrow().exit.clone()
    }

    /// Resolves when the process has ended and its output has been read.
    pub(crate) async fn exited(&self) -> Exit {
        self.shared.reach(|progress| progress.exit.is_some()).await;
        self.exit().unwrap_or_default()
    }

    /// Resolves when the whole tree is gone and the process is reaped.
    pub(crate) async fn finished(&self) {
        self.shared.reach(|progress| progress.finished).await;
    }

    /// Has the tree listed, then asked to end, then killed after `grace`.
    pub(crate) fn stop(&self, grace: Duration) {
        self.tell(Message::Stop { grace });
    }

    /// Like [`stop`](Self::stop), but the whole tree has been asked before this returns, in case
    /// the host is about to exit.
    pub(crate) fn stop_now(&self, grace: Duration) {
        self.shared.terminate_tree();
        self.stop(grace);
    }

    fn tell(&self, message: Message) {
        if self.keeper.send(message).is_err() {
            tracing::trace!(pid = self.pid(), "the process has already ended");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop_now(Duration::ZERO);
    }
}

pub(crate) fn random_hex<const BYTES: usize>() -> io::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

/// A binary that has just been written stays busy while any child that another thread was
/// starting at the time still shares the descriptor.
fn spawn_when_closed(command: &mut Command) -> io::Result<std::process::Child> {
    for _ in 0..200 {
        match command.spawn() {
            Err(cause) if cause.kind() == io::ErrorKind::ExecutableFileBusy => {
                thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
    command.spawn()
}
