//! The threads that see a child through to its end.

use std::io::{self, Read};
use std::process::Child;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use secrecy::SecretString;
use tokio::sync::watch;

use super::exit::{self, Exit};
use super::output::Tail;
use super::tree::{Signal, Tree, signal};

/// How long providers get to save their state once the runtime is gone.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);
/// How long an exit waits for the last output while something else holds the pipe open.
const OUTPUT_LIMIT: Duration = Duration::from_millis(500);
/// How long a killed child is waited for before a stop gives up on it.
const KILLED_LIMIT: Duration = Duration::from_secs(5);

pub(super) enum Message {
    /// The first one decides the grace.
    Stop {
        grace: Duration,
    },
    Exited(Child, Exit),
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) exit: Option<Exit>,
    pub(super) finished: bool,
}

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) pid: u32,
    pub(super) stdout: Tail,
    pub(super) stderr: Tail,
    pub(super) progress: watch::Sender<Progress>,
    tree: Mutex<Tree>,
    /// Cleared by the first request, and before the pid is given up.
    may_terminate: Mutex<bool>,
}

impl Shared {
    /// Asks the child and all that it started to end, for a host that may exit before the keeper
    /// gets to the stragglers. The runtime leaves OpenCode's servers running.
    pub(super) fn terminate_tree(&self) {
        let mut allowed = self.may_terminate();
        if std::mem::take(&mut *allowed) {
            let mut others = self.tree().scan();
            others.retain(|&pid| pid != self.pid);
            signal(&[self.pid], Signal::Terminate);
            signal(&others, Signal::Terminate);
        }
    }

    fn terminate(&self) {
        let mut allowed = self.may_terminate();
        if std::mem::take(&mut *allowed) {
            signal(&[self.pid], Signal::Terminate);
        }
    }

    pub(super) async fn reach(&self, state: impl FnMut(&Progress) -> bool) {
        // This holds the sender, so the channel cannot close.
        drop(self.progress.subscribe().wait_for(state).await);
    }

    fn tree(&self) -> MutexGuard<'_, Tree> {
        self.tree.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn may_terminate(&self) -> MutexGuard<'_, bool> {
        self.may_terminate.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Keeper {
    shared: Arc<Shared>,
    inbox: Receiver<Message>,
}

impl Keeper {
    pub(super) fn start(
        mut child: Child,
        tree: Tree,
        secret: Option<&SecretString>,
        afterwards: impl FnOnce(u32) + Send + 'static,
    ) -> io::Result<(Arc<Shared>, Sender<Message>)> {
        let shared = Arc::new(Shared {
            pid: child.id(),
            stdout: Tail::default(),
            stderr: Tail::default(),
            progress: watch::Sender::default(),
            tree: Mutex::new(tree),
            may_terminate: Mutex::new(true),
        });
        let (sender, inbox) = mpsc::channel();
        let keeper = Self { shared: shared.clone(), inbox };
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (child, exits) = (Unwatched(Some(child)), sender.clone());

        drain(stdout, "stdout", &shared, |shared| &shared.stdout, secret)?;
        drain(stderr, "stderr", &shared, |shared| &shared.stderr, secret)?;
        named("ade-keeper", move || keeper.run(afterwards))?;
        named("ade-waiter", move || child.watch(&exits))?;
        Ok((shared, sender))
    }

    fn run(self, afterwards: impl FnOnce(u32)) {
        let ended = match self.inbox.recv() {
            Ok(Message::Exited(child, exit)) => Some((child, exit)),
            Ok(Message::Stop { grace }) => self.stop(grace),
            Err(mpsc::RecvError) => return,
        };
        let (child, exit) = ended.unzip();
        *self.shared.may_terminate() = false;

        let stragglers = self.shared.tree().scan();
        signal(&stragglers, Signal::Terminate);
        self.shared.stderr.wait_closed(OUTPUT_LIMIT);
        self.shared.stdout.wait_closed(OUTPUT_LIMIT);
        self.shared.progress.send_modify(|now| now.exit = Some(exit.unwrap_or_default()));
        let mut tree = self.shared.tree();
        if !stragglers.is_empty() && !tree.ends_within(STRAGGLER_GRACE) {
            tree.kill();
        }
        if let Some(child) = child {
            reap(child);
        }
        afterwards(self.shared.pid);
        self.shared.progress.send_modify(|now| now.finished = true);
    }

    fn stop(&self, grace: Duration) -> Option<(Child, Exit)> {
        // Members without the marker can only be found while their parents live.
        self.shared.tree().scan();
        self.shared.terminate();
        self.exit_within(grace).or_else(|| {
            let mut running = self.shared.tree().scan();
            running.push(self.shared.pid);
            signal(&running, Signal::Kill);
            self.exit_within(KILLED_LIMIT)
        })
    }

    fn exit_within(&self, limit: Duration) -> Option<(Child, Exit)> {
        let deadline = Instant::now() + limit;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            if let Message::Exited(child, exit) = self.inbox.recv_timeout(left).ok()? {
                return Some((child, exit));
            }
        }
    }
}

/// Kills the child if the threads that should watch it cannot be started.
struct Unwatched(Option<Child>);

impl Unwatched {
    fn watch(mut self, keeper: &Sender<Message>) {
        let Some(mut child) = self.0.take() else { return };
        let exit = exit::wait(&mut child).unwrap_or_else(|error| {
            tracing::warn!(%error, "could not read the child's exit status");
            Exit::default()
        });
        if let Err(mpsc::SendError(Message::Exited(child, _))) =
            keeper.send(Message::Exited(child, exit))
        {
            reap(child);
        }
    }
}

impl Drop for Unwatched {
    fn drop(&mut self) {
        if let Some(child) = self.0.take() {
            signal(&[child.id()], Signal::Kill);
            reap(child);
        }
    }
}

fn reap(mut child: Child) {
    if let Err(error) = child.wait() {
        tracing::debug!(%error, "could not reap the child");
    }
}

fn drain(
    pipe: Option<impl Read + Send + 'static>,
    name: &'static str,
    shared: &Arc<Shared>,
    tail: fn(&Shared) -> &Tail,
    secret: Option<&SecretString>,
) -> io::Result<()> {
    let Some(pipe) = pipe else { return Ok(()) };
    let (shared, secret) = (shared.clone(), secret.cloned());
    named("ade-output", move || tail(&shared).drain(pipe, name, secret.as_ref()))
}

fn named(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}
