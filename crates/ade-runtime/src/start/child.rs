use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ade_paths::Home;
use secrecy::SecretString;

use super::pidfile::{self, Pidfile};
use crate::process::{Exit, Process, command, random_hex};
use crate::{Binary, Endpoint, Environment, Error, Result, Variables};

/// How long the runtime gets to end by itself. Windows has no signal to ask with, so there it is
/// only the time for a `shutdown` call to take effect.
const STOP_GRACE: Duration = Duration::from_millis(if cfg!(windows) { 1500 } else { 5000 });
const EXIT_ERROR_LINES: usize = 20;

/// A runtime that this process started and owns.
///
/// However it ends, by a stop, a drop or a crash, everything that it started is ended too, it is
/// reaped and its pidfile is removed. Threads of its own do that, so it needs no async runtime and
/// outlives the thread that started it.
#[derive(Debug)]
pub struct Child {
    process: Process,
    token: SecretString,
    variables: Hidden,
    pidfile: Mutex<Option<Pidfile>>,
    /// How many stderr lines belong to the start-up, once that is over.
    start_up_lines: Option<usize>,
}

struct Hidden(Variables);

impl std::fmt::Debug for Hidden {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Child {
    /// Blocks until the binary runs. The caller holds the start lock.
    pub(super) fn spawn(
        home: &Home,
        endpoint: &Endpoint,
        binary: &Binary,
        environment: &Environment,
    ) -> Result<Self> {
        let failed = |cause| Error::Spawn { path: binary.path.clone(), cause };
        let token = SecretString::from(random_hex::<32>().map_err(failed)?);
        let mut run = command(&binary.path);
        run.args(["runtime", "run", "--socket"]).arg(endpoint.as_path());
        run.args(["--profile", "embedded"]);
        let variables = environment.for_runtime(binary, home, &token)?;
        // It looks for providers in the `node_modules` of its current folder.
        run.env_clear().envs(&variables).current_dir(home);

        let its_home = home.clone();
        let remove_pidfile = move |pid| {
            if let Err(error) = pidfile::remove_if_for(&its_home, pid) {
                tracing::warn!(%error, "could not remove the runtime's pidfile");
            }
        };
        let process = Process::spawn(run, Some(&token), remove_pidfile).map_err(failed)?;
        tracing::debug!(pid = process.pid(), binary = ?binary.path, "started the runtime");
        // Written at once, so that a host that dies during the start leaves a trace of its child.
        let pidfile = Pidfile::write(home, &process, endpoint)
            .inspect_err(|error| tracing::warn!(%error, "could not write the runtime's pidfile"));
        Ok(Self {
            process,
            token,
            variables: Hidden(variables),
            pidfile: Mutex::new(pidfile.ok()),
            start_up_lines: None,
        })
    }

    /// The process id. For a `.cmd` launcher on Windows it is the shell's.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The secret by which the runtime knows its owner in the handshake.
    pub fn host_token(&self) -> &SecretString {
        &self.token
    }

    /// The variables that it was started with.
    pub fn variables(&self) -> &Variables {
        &self.variables.0
    }

    /// Whether [`exited`](Self::exited) would return at once.
    pub fn has_exited(&self) -> bool {
        self.process.exit().is_some()
    }

    /// Waits for the runtime's own process to end, for whatever reason.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe. Any number of callers get the same answer, at any time.
    pub async fn exited(&self) -> Exit {
        let mut exit = self.process.exited().await;
        let lines = self.process.stderr().after(self.start_up_lines.unwrap_or(0));
        let newest = &lines[lines.len().saturating_sub(EXIT_ERROR_LINES)..];
        exit.error = (!newest.is_empty()).then(|| newest.join("\n"));
        exit
    }

    /// Asks the runtime to end, kills it after 5 s, and waits until its whole tree is gone.
    /// After a crash, it waits for the clean-up that is already under way.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the stop runs to its end even if the future is dropped.
    pub async fn stop(&self) {
        self.disown();
        self.process.stop(self.grace());
        self.process.finished().await;
    }

    /// Signals the runtime and all that it started before it returns, and leaves the rest of
    /// [`stop`](Self::stop) to a background thread. Dropping the child does the same.
    pub fn signal_stop(&self) {
        self.disown();
        self.process.stop_now(self.grace());
    }

    pub(super) fn stderr_lines_seen(&self) -> usize {
        self.process.stderr().seen()
    }

    pub(super) fn mark_ready(&mut self, start_up_lines: usize) {
        self.start_up_lines = Some(start_up_lines);
    }

    /// Why a start failed, in the child's words.
    pub(super) fn last_words(&self) -> Vec<String> {
        let stderr = self.process.stderr().lines();
        if stderr.is_empty() { self.process.stdout().lines() } else { stderr }
    }

    /// A runtime that never listened has nothing to save.
    fn grace(&self) -> Duration {
        self.start_up_lines.map_or(Duration::ZERO, |_| STOP_GRACE)
    }

    fn disown(&self) {
        let mut pidfile = self.pidfile.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(error)) = pidfile.take().map(Pidfile::disown) {
            tracing::warn!(%error, "could not mark the runtime as stopping");
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal_stop();
    }
}
