//! The task that owns the runtime and the connection, from the first start to the end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ade_protocol::ErrorCode;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, timeout};

use super::link::exit_error;
use super::policy::{RECONNECT_SPACING, Reconnects};
use super::saving::save_all;
use super::shared::Reach;
use super::{ClientEvent, Link, Shared, TransportState, intake, source};
use crate::util::lock;
use crate::{Error, Result};

/// A runtime that has run for this long is not in a crash loop.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// How long a runtime that has dropped its socket gets to end by itself and say why.
const EXIT_WAIT: Duration = Duration::from_secs(2);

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
    reconnects: Reconnects,
    /// Starts in a row after which the runtime has not proved itself.
    attempts: u32,
    started_at: Instant,
    /// Set from a restart until its threads are bound. So long, the host still takes it as down.
    is_binding: bool,
}

/// Makes the first connection, and leaves a supervisor in charge of it.
pub(super) async fn start(shared: &Arc<Shared>) -> Result<()> {
    let link = source::launch(shared).await?;
    shared.set_reach(Reach::Up(link.clone()));
    let supervisor = Supervisor {
        shared: shared.clone(),
        link,
        connected_at: Instant::now(),
        reconnects: Reconnects::default(),
        attempts: 0,
        started_at: Instant::now(),
        is_binding: false,
    };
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
        let outcome = shared.ending.run_until_cancelled(save_all(&shared, &self.link)).await;
        shared.ending.cancel();
        self.link.close();
        source::stop_child(&shared).await;
        shared.tasks.close();
        shared.tasks.wait().await;
        let erased = source::finish_erasing(&shared, self.link.clone()).await;
        shared.release();
        shared.outcome.send_replace(Some(outcome.unwrap_or(Ok(())).and(erased)));
    }

    async fn step(&mut self, phase: Phase) -> Phase {
        match phase {
            Phase::Connected(link) => {
                if self.is_binding {
                    self.bind(&link).await;
                }
                self.watch(&link).await;
                self.shared.set_reach(Reach::Recovering);
                Phase::Cut(link)
            }
            Phase::Cut(link) => self.reconnect(&link).await,
            Phase::Lost(cause) => self.restart(cause).await,
            Phase::Down => std::future::pending().await,
        }
    }

    /// Binds the open threads to a restarted runtime, unless the connection ends first.
    async fn bind(&mut self, link: &Link) {
        let bound = self.shared.spawn(self.shared.registry.catch_up());
        tokio::select! {
            _ = bound => self.is_binding = link.is_closed(),
            () = self.watch(link) => {}
        }
        if !self.is_binding {
            self.shared.emit(restart_event(self.attempts, None, true));
            self.shared.emit(RECONNECTED);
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
        if !self.is_binding {
            let error = Some(cause.to_string());
            shared.emit(ClientEvent::Transport { state: TransportState::Closed, error });
        }

        let has_exited = || old.child.as_ref().is_some_and(|child| child.has_exited());
        if shared.settings.auto_restart.is_on() && !has_exited() {
            sleep(self.reconnects.wait_after(self.connected_at.elapsed())).await;
            match self.connect_again(old).await {
                Ok(link) if self.is_binding => return self.connected(link),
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
                Err(error) if source::was_cut(&error) && retries.next().is_some() => {
                    sleep(RECONNECT_SPACING).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn give_up_turns(&self, cause: Error) -> Phase {
        let shared = &self.shared;
        let child = lock(&shared.child).clone();
        // This comes first, while the steers that were cut off still wait for their echoes.
        shared.registry.all().iter().for_each(|conversation| conversation.lose_runtime(&cause));
        let restarts = shared.settings.auto_restart.is_on();
        if !restarts {
            let message = format!("{cause}; start a new client, or turn `auto_restart` on");
            shared
                .set_reach(Reach::Down(Error::new(cause.code(), message).caused_by(cause.clone())));
        }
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
        if std::mem::take(&mut self.is_binding) {
            self.attempt_failed(&cause);
        } else if shared.turn_completed.swap(false, Ordering::Relaxed)
            || self.started_at.elapsed() >= HEALTHY_AFTER
        {
            self.attempts = 0;
        }
        while self.attempts < policy.max_attempts {
            self.attempts += 1;
            sleep(policy.wait_before(self.attempts)).await;
            match source::launch(&shared).await {
                Ok(link) => {
                    (self.started_at, self.is_binding) = (Instant::now(), true);
                    self.reconnects = Reconnects::default();
                    return self.connected(link);
                }
                Err(error) => cause = error,
            }
            self.attempt_failed(&cause);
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

    /// The last attempt's event is the one that gives up.
    fn attempt_failed(&self, cause: &Error) {
        self.shared.report(&format!("restart attempt {}", self.attempts), cause);
        if self.attempts < self.shared.settings.auto_restart.max_attempts {
            self.shared.emit(restart_event(self.attempts, Some(cause), false));
        }
    }

    fn connected(&mut self, link: Arc<Link>) -> Phase {
        self.connected_at = Instant::now();
        self.link = link.clone();
        self.shared.set_reach(Reach::Up(link.clone()));
        Phase::Connected(link)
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
