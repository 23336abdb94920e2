//! The task that owns the runtime and the connection, from the first start to the end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::action::GetEventHistory;
use ade_protocol::method::Shutdown;
use futures_util::future::{OptionFuture, join_all};
use tokio::time::{Instant, sleep, timeout};

use super::link::exit_error;
use super::shared::Reach;
use super::{ClientEvent, Link, Shared, TransportState, intake, source};
use crate::util::lock;
use crate::{Error, Result};

/// A runtime that has run for this long is not in a crash loop.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// The least time between two reconnects, so that a runtime that keeps cutting is not hammered.
const RECONNECT_SPACING: Duration = Duration::from_millis(50);
/// How long a runtime that has dropped its socket gets to end by itself and say why.
const EXIT_WAIT: Duration = Duration::from_secs(2);
const FLUSH_LIMIT: Duration = Duration::from_secs(10);

enum Phase {
    Connected(Arc<Link>),
    /// The connection has ended. The runtime may not have.
    Cut(Arc<Link>),
    /// There is no runtime to talk to, for this reason.
    Lost(Error),
    /// There will be none again.
    Down,
}

struct Supervisor {
    shared: Arc<Shared>,
    /// The newest connection, kept for the last calls.
    link: Arc<Link>,
    connected_at: Instant,
    /// Starts in a row after which the runtime has not proved itself.
    attempts: u32,
    started_at: Instant,
}

/// Makes the first connection, and leaves a supervisor in charge of it.
pub(super) async fn start(shared: &Arc<Shared>) -> Result<()> {
    let link = source::launch(shared).await?;
    shared.set_reach(Reach::Up(link.clone()));
    let (connected_at, started_at) = (Instant::now(), Instant::now());
    let supervisor =
        Supervisor { shared: shared.clone(), link, connected_at, attempts: 0, started_at };
    shared.tokio.spawn(supervisor.run());
    Ok(())
}

impl Supervisor {
    async fn run(mut self) {
        let shared = self.shared.clone();
        let mut phase = Phase::Connected(self.link.clone());
        while let Some(next) = shared.disposing.run_until_cancelled(self.step(phase)).await {
            phase = next;
        }
        let outcome = shared.ending.run_until_cancelled(self.save_all()).await;
        shared.ending.cancel();
        self.link.close();
        source::stop_child(&shared).await;
        shared.tasks.close();
        shared.tasks.wait().await;
        shared.release();
        shared.outcome.send_replace(outcome.or(Some(Ok(()))));
    }

    async fn step(&mut self, phase: Phase) -> Phase {
        match phase {
            Phase::Connected(link) => {
                self.watch(&link).await;
                self.shared.set_reach(Reach::Recovering);
                Phase::Cut(link)
            }
            Phase::Cut(link) => self.reconnect(&link).await,
            Phase::Lost(cause) => self.restart(cause).await,
            Phase::Down => std::future::pending().await,
        }
    }

    /// Returns when the connection has ended.
    async fn watch(&self, link: &Link) {
        let polling = (!link.pushes).then(|| intake::poll(&self.shared, link));
        let exited = link.child.as_ref().map(|child| async {
            child.exited().await;
            // Its last events are still to be read. But a grandchild may hold the socket open.
            sleep(EXIT_WAIT).await;
        });
        tokio::select! {
            _ = link.closed() => {}
            Some(_) = OptionFuture::from(polling) => {}
            Some(()) = OptionFuture::from(exited) => link.close(),
        }
    }

    async fn reconnect(&mut self, old: &Link) -> Phase {
        let shared = self.shared.clone();
        let cause = old.loss().await;
        shared.report("transport", &cause);
        let error = Some(cause.to_string());
        shared.emit(ClientEvent::Transport { state: TransportState::Closed, error });

        let has_exited = || old.child.as_ref().is_some_and(|child| child.has_exited());
        if shared.settings.auto_restart.is_on() && !has_exited() {
            tokio::time::sleep_until(self.connected_at + RECONNECT_SPACING).await;
            match self.connect_again(old).await {
                Ok(link) => {
                    shared.spawn(shared.registry.catch_up());
                    shared.emit(RECONNECTED);
                    return self.connected(link);
                }
                Err(error) => tracing::debug!(%error, "could not reconnect"),
            }
        }
        self.give_up_turns(cause).await
    }

    /// A connection that is cut again while it replays is no sign that the runtime has gone.
    async fn connect_again(&self, old: &Link) -> Result<Arc<Link>> {
        let mut retries = 0..self.shared.settings.auto_restart.max_attempts.min(20);
        loop {
            match source::connect(&self.shared, &old.endpoint).await {
                Err(cut)
                    if cut.code() == ErrorCode::HandshakeFailed && retries.next().is_some() =>
                {
                    sleep(RECONNECT_SPACING).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn give_up_turns(&self, cause: Error) -> Phase {
        let shared = &self.shared;
        let child = lock(&shared.child).clone();
        let restarts = shared.settings.auto_restart.is_on();
        if !restarts {
            let message = format!("{cause}; start a new client, or turn `auto_restart` on");
            shared
                .set_reach(Reach::Down(Error::new(cause.code(), message).caused_by(cause.clone())));
        }
        shared.registry.all().iter().for_each(|conversation| conversation.lose_runtime(&cause));
        if let Some(child) = child {
            // Without restarts there is nothing else to do but wait for news of the runtime.
            let patience = if restarts { EXIT_WAIT } else { Duration::MAX };
            if let Ok(exit) = timeout(patience, child.exited()).await {
                shared.report("runtime", &exit_error(&exit));
                shared.emit(ClientEvent::Exit(exit));
            }
            source::stop_child(shared).await;
        }
        if restarts { Phase::Lost(cause) } else { Phase::Down }
    }

    async fn restart(&mut self, mut cause: Error) -> Phase {
        let shared = self.shared.clone();
        let policy = shared.settings.auto_restart;
        if shared.turn_completed.swap(false, Ordering::Relaxed)
            || self.started_at.elapsed() >= HEALTHY_AFTER
        {
            self.attempts = 0;
        }
        while self.attempts < policy.max_attempts {
            self.attempts += 1;
            let attempt = self.attempts;
            sleep(policy.wait_before(attempt)).await;
            match source::launch(&shared).await {
                Ok(link) => return self.restarted(link).await,
                Err(error) => cause = error,
            }
            shared.report(&format!("restart attempt {attempt}"), &cause);
            if attempt < policy.max_attempts {
                shared.emit(restart_event(attempt, Some(&cause), false));
            }
        }
        let message = format!(
            "the client gave up after {} restarts in a row; fix the cause and start a new one: \
             {cause}",
            self.attempts
        );
        let error = Error::new(ErrorCode::TransportClosed, message).caused_by(cause);
        shared.set_reach(Reach::Down(error.clone()));
        shared.emit(restart_event(self.attempts, Some(&error), true));
        Phase::Down
    }

    async fn restarted(&mut self, link: Arc<Link>) -> Phase {
        self.started_at = Instant::now();
        let phase = self.connected(link.clone());
        let bound = self.shared.spawn(self.shared.registry.catch_up());
        tokio::select! {
            _ = bound => {
                self.shared.emit(restart_event(self.attempts, None, true));
                self.shared.emit(RECONNECTED);
            }
            () = self.watch(&link) => {}
        }
        phase
    }

    fn connected(&mut self, link: Arc<Link>) -> Phase {
        self.connected_at = Instant::now();
        self.link = link.clone();
        self.shared.set_reach(Reach::Up(link.clone()));
        Phase::Connected(link)
    }

    /// Saves all that stopping would lose. Subscribers are cut off first, so whatever they have
    /// seen is among it.
    async fn save_all(&self) -> Result<()> {
        let shared = &self.shared;
        shared.close(&Error::disposed());
        let transcripts =
            timeout(FLUSH_LIMIT, self.flush_transcripts()).await.unwrap_or_else(|_| {
                let message = "the runtime did not write its transcripts out in time; the newest \
                           events may be missing from them";
                Err(Error::new(ErrorCode::RpcTimeout, message))
            });
        let mut outcomes = vec![transcripts];
        for conversation in shared.registry.all() {
            outcomes.push(conversation.save_usage().await);
        }
        outcomes.push(shared.store(|store| store.flush()).await);
        // Windows has no signal to ask with. The runtime closes the connection as its answer.
        if cfg!(windows) && self.link.child.is_some() {
            let asked = timeout(EXIT_WAIT, self.link.request(&Shutdown::default())).await;
            tracing::debug!(answered = asked.is_ok(), "asked the runtime to stop");
        }
        outcomes.into_iter().collect()
    }

    /// The runtime buffers its writes and drops them when it stops, but a read writes them out.
    async fn flush_transcripts(&self) -> Result<()> {
        let sessions = self.shared.registry.recently_active();
        if sessions.is_empty() {
            return Ok(());
        }
        let link = match self.link.is_closed() {
            false => self.link.clone(),
            // A runtime that cannot be reached has nothing left that could be saved.
            true => match source::connect(&self.shared, &self.link.endpoint).await {
                Ok(link) => link,
                Err(_) => return Ok(()),
            },
        };
        let newest = GetEventHistory::new(1_u64, 1024_u64);
        let reads = sessions.iter().map(|session| async {
            match link.call(Some(session), &newest).await {
                Err(error) if !error.is_absence_of(session) && !link.is_closed() => Err(error),
                _ => Ok(()),
            }
        });
        join_all(reads).await.into_iter().collect()
    }
}

/// If the tokio runtime goes before the client does, calls must fail and not wait.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.shared.abandon();
    }
}

const RECONNECTED: ClientEvent =
    ClientEvent::Transport { state: TransportState::Reconnected, error: None };

fn restart_event(attempt: u32, error: Option<&Error>, is_final: bool) -> ClientEvent {
    let error = error.map(Error::to_string);
    ClientEvent::Restart { attempt, ok: error.is_none(), error, is_final }
}
