//! The task that owns the runtime and the connection, from the first start to the end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ade_protocol::ErrorCode;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, timeout};

use super::hub::Reach;
use super::link::exit_error;
use super::policy::{RECONNECT_SPACING, Reconnects};
use super::saving::save_all;
use super::{AutoRestart, ClientEvent, Hub, Link, Sink, TransportState, intake, source};
use crate::util::{boxed, lock};
use crate::{Error, ErrorKind, Result};

/// A runtime that has run for this long is not in a crash loop.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// How long a runtime that has dropped its socket gets to end by itself and say why.
const EXIT_WAIT: Duration = Duration::from_secs(2);

enum Phase {
    Connected(Arc<Link>),
    /// The connection has ended. The runtime may not have.
    Cut(Arc<Link>),
    /// There is no runtime to talk to, for this reason, and another is to be started.
    Lost(Error, AutoRestart),
    /// There will be none again.
    Down,
}

struct Supervisor {
    hub: Arc<Hub>,
    sink: Arc<dyn Sink>,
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
#[boxed]
pub(crate) async fn start(hub: &Arc<Hub>, sink: Arc<dyn Sink>) -> Result<()> {
    let link = source::launch(hub).await?;
    hub.set_reach(Reach::Up(link.clone()));
    let supervisor = Supervisor {
        hub: hub.clone(),
        sink,
        link,
        connected_at: Instant::now(),
        reconnects: Reconnects::default(),
        attempts: 0,
        started_at: Instant::now(),
        is_binding: false,
    };
    hub.tokio.spawn(supervisor.run());
    Ok(())
}

impl Supervisor {
    async fn run(mut self) {
        let hub = self.hub.clone();
        let mut phase = Phase::Connected(self.link.clone());
        while let Some(next) = hub.disposing.run_until_cancelled(self.step(phase)).await {
            phase = next;
        }
        let outcome = hub.ending.run_until_cancelled(save_all(&hub, &self.link)).await;
        hub.ending.cancel();
        self.link.close();
        source::stop_child(&hub).await;
        hub.tasks.close();
        hub.tasks.wait().await;
        let erased = source::finish_erasing(&hub, self.link.clone()).await;
        self.sink.release();
        hub.outcome.send_replace(Some(outcome.unwrap_or(Ok(())).and(erased)));
    }

    async fn step(&mut self, phase: Phase) -> Phase {
        match phase {
            Phase::Connected(link) => {
                if self.is_binding {
                    self.bind(&link).await;
                }
                self.watch(&link).await;
                self.hub.set_reach(Reach::Recovering);
                Phase::Cut(link)
            }
            Phase::Cut(link) => self.reconnect(&link).await,
            Phase::Lost(cause, policy) => self.restart(cause, policy).await,
            Phase::Down => std::future::pending().await,
        }
    }

    /// Waits for the live threads to be bound to a restarted runtime, unless the connection ends first.
    async fn bind(&mut self, link: &Link) {
        let bound = self.hub.spawn(self.sink.caught_up());
        tokio::select! {
            _ = bound => self.is_binding = link.is_closed(),
            () = self.watch(link) => {}
        }
        if !self.is_binding {
            self.hub.emit(restart_event(self.attempts, None, true));
            self.hub.emit(RECONNECTED);
        }
    }

    /// Returns when the connection has ended.
    async fn watch(&self, link: &Link) {
        let polling = (!link.pushes).then(|| intake::poll(&self.hub, link));
        let exited = link.child.as_ref().map(|child| async {
            child.exited().await;
            // Its last events are still to be read. But a grandchild may hold the socket open.
            sleep(EXIT_WAIT).await;
        });
        tokio::select! {
            _ = link.closed() => {}
            () = link.watch_pulse() => {}
            Some(_) = OptionFuture::from(polling) => {}
            Some(()) = OptionFuture::from(exited) => link.close(),
        }
    }

    async fn reconnect(&mut self, old: &Link) -> Phase {
        let hub = self.hub.clone();
        let cause = old.loss().await;
        hub.report("transport", &cause);
        if !self.is_binding {
            let error = Some(cause.to_string());
            hub.emit(ClientEvent::Transport { state: TransportState::Closed, error });
        }

        let has_exited = || old.child.as_ref().is_some_and(|child| child.has_exited());
        let mut policy = hub.rules.auto_restart;
        if cause.kind() == ErrorKind::Frozen {
            // What the client ends itself, it replaces, whatever it does about other losses.
            if source::kill_frozen(&hub).await && !policy.is_on() {
                policy = AutoRestart::new();
            }
        } else if policy.is_on() && !has_exited() {
            sleep(self.reconnects.wait_after(self.connected_at.elapsed())).await;
            match self.connect_again(old).await {
                Ok(link) if self.is_binding => return self.connected(link),
                Ok(link) => {
                    hub.emit(RECONNECTED);
                    return self.connected(link);
                }
                Err(error) => tracing::debug!(%error, "could not reconnect"),
            }
        }
        self.give_up_turns(cause, policy).await
    }

    /// A connection that is cut again while it replays is no sign that the runtime has gone.
    async fn connect_again(&self, old: &Link) -> Result<Arc<Link>> {
        let mut retries = 0..self.hub.rules.auto_restart.max_attempts.min(20);
        loop {
            match source::connect(&self.hub, &old.endpoint).await {
                Err(error) if source::was_cut(&error) && retries.next().is_some() => {
                    sleep(RECONNECT_SPACING).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn give_up_turns(&self, cause: Error, policy: AutoRestart) -> Phase {
        let hub = &self.hub;
        let child = lock(&hub.child).clone();
        self.sink.lose_runtime(&cause);
        let restarts = policy.is_on();
        if !restarts {
            let message = format!("{cause}; start a new client, or turn `auto_restart` on");
            let error = Error::new(cause.code(), message).retryable(false);
            hub.set_reach(Reach::Down(error.caused_by(cause.clone())));
        }
        if let Some(child) = child {
            // Without restarts there is nothing else to do but wait for news of the runtime.
            let patience = if restarts { EXIT_WAIT } else { Duration::MAX };
            if let Ok(exit) = timeout(patience, child.exited()).await {
                hub.report("runtime", &exit_error(&exit));
                hub.emit(ClientEvent::Exit(exit));
            }
            source::stop_child(hub).await;
        }
        if restarts { Phase::Lost(cause, policy) } else { Phase::Down }
    }

    async fn restart(&mut self, mut cause: Error, policy: AutoRestart) -> Phase {
        let hub = self.hub.clone();
        if std::mem::take(&mut self.is_binding) {
            self.attempt_failed(&cause, policy);
        } else if hub.turn_completed.swap(false, Ordering::Relaxed)
            || self.started_at.elapsed() >= HEALTHY_AFTER
        {
            self.attempts = 0;
        }
        while self.attempts < policy.max_attempts {
            self.attempts += 1;
            sleep(policy.wait_before(self.attempts)).await;
            match source::launch(&hub).await {
                Ok(link) => {
                    (self.started_at, self.is_binding) = (Instant::now(), true);
                    self.reconnects = Reconnects::default();
                    return self.connected(link);
                }
                Err(error) => cause = error,
            }
            self.attempt_failed(&cause, policy);
        }
        let message = format!(
            "the client gave up after {} restarts in a row; fix the cause and start a new one: \
             {cause}",
            self.attempts
        );
        let error =
            Error::new(ErrorCode::TransportClosed, message).retryable(false).caused_by(cause);
        hub.set_reach(Reach::Down(error.clone()));
        hub.emit(restart_event(self.attempts, Some(&error), true));
        Phase::Down
    }

    /// The last attempt's event is the one that gives up.
    fn attempt_failed(&self, cause: &Error, policy: AutoRestart) {
        self.hub.report(&format!("restart attempt {}", self.attempts), cause);
        if self.attempts < policy.max_attempts {
            self.hub.emit(restart_event(self.attempts, Some(cause), false));
        }
    }

    fn connected(&mut self, link: Arc<Link>) -> Phase {
        self.connected_at = Instant::now();
        self.link = link.clone();
        self.hub.set_reach(Reach::Up(link.clone()));
        Phase::Connected(link)
    }
}

/// If the tokio runtime goes before the client does, calls must fail and not wait.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.hub.abandon();
    }
}

const RECONNECTED: ClientEvent =
    ClientEvent::Transport { state: TransportState::Reconnected, error: None };

fn restart_event(attempt: u32, error: Option<&Error>, is_final: bool) -> ClientEvent {
    let error = error.map(Error::to_string);
    ClientEvent::Restart { attempt, ok: error.is_none(), error, is_final }
}
