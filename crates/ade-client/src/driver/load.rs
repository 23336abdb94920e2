//! Lets only so many of a client's threads run a turn at a time. The others wait in order.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ade_machine::Fault;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::util::lock;
use crate::{Error, ErrorKind, Result};

/// How long every running turn has to have been in a callback before they count as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(2);
/// The same before a message that they may all be waiting for is refused, which lets them go on.
const HOPELESS_AFTER: Duration = Duration::from_secs(30);

tokio::task_local! {
    /// Set while a tool, a hook or a handler runs.
    static IN_CALLBACK: ();
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct LoadLimits {
    pub(crate) running: usize,
    pub(crate) waiting: usize,
    pub(crate) wait: Duration,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self { running: 16, waiting: 256, wait: Duration::from_secs(600) }
    }
}

/// A thread that has a place.
#[derive(Default)]
struct Holder {
    places: usize,
    /// When each of its running callbacks began.
    callbacks: Vec<Instant>,
}

struct Waiter {
    key: String,
    since: Instant,
    /// Its place is counted from the moment that it leaves the line.
    admitted: Arc<Notify>,
}

#[derive(Default)]
struct State {
    holders: HashMap<String, Holder>,
    line: VecDeque<Waiter>,
    /// The client is ending, and a thread has a better refusal for each message than the line has.
    is_lifted: bool,
}

/// No conversation is locked or dropped under its lock.
pub(crate) struct Load {
    limits: LoadLimits,
    state: Mutex<State>,
}

/// A thread's right to run a turn, or its claim to that while it waits.
pub(crate) struct Place {
    load: Arc<Load>,
    key: String,
    admitted: Arc<Notify>,
}

impl State {
    fn is_waiting(&self, key: &str) -> bool {
        self.line.iter().any(|waiter| waiter.key == key)
    }

    fn hold(&mut self, key: &str) {
        self.holders.entry(key.to_owned()).or_default().places += 1;
    }

    /// Admits every message of a thread, since they share its one place.
    fn admit(&mut self, key: &str) {
        for waiter in std::mem::take(&mut self.line) {
            if waiter.key == key {
                self.hold(key);
                waiter.admitted.notify_one();
            } else {
                self.line.push_back(waiter);
            }
        }
    }

    fn fill(&mut self, limit: usize) {
        while (self.is_lifted || self.holders.len() < limit)
            && let Some(key) = self.line.front().map(|first| first.key.clone())
        {
            self.admit(&key);
        }
    }

    /// When the first callback began, if every running turn has been in one for so long.
    fn stuck_since(&self, time: Duration) -> Option<Instant> {
        let since = |holder: &Holder| holder.callbacks.iter().min().copied();
        let all = self.holders.values().map(since).collect::<Option<Vec<_>>>()?;
        all.iter().min().copied().filter(|_| all.iter().all(|it| it.elapsed() >= time))
    }

    /// A callback may wait for a message that another task sends, which nothing tells from a
    /// stranger's but that it came later.
    fn unstick(&mut self, limit: usize) {
        if let Some(first) = self.stuck_since(STUCK_AFTER)
            && self.holders.len() < limit.saturating_mul(2)
            && let Some(key) =
                self.line.iter().find(|it| it.since >= first).map(|it| it.key.clone())
        {
            self.admit(&key);
        }
    }
}

impl Load {
    pub(crate) fn new(limits: LoadLimits) -> Arc<Self> {
        Arc::new(Self { limits, state: Mutex::default() })
    }

    /// How many threads have a place, and how many messages wait for one.
    pub(crate) fn counts(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.holders.len(), state.line.len())
    }

    pub(crate) fn is_waiting(&self, key: &str) -> bool {
        lock(&self.state).is_waiting(key)
    }

    fn place(self: &Arc<Self>, key: &str) -> Place {
        Place { load: self.clone(), key: key.to_owned(), admitted: Arc::default() }
    }

    /// Counts a turn that runs already, whatever the limit.
    pub(super) fn occupy(self: &Arc<Self>, key: &str) -> Place {
        let mut state = lock(&self.state);
        state.hold(key);
        state.admit(key);
        self.place(key)
    }

    /// Waits until the thread may begin a turn. Only what `can_follow` another message of the
    /// thread waits behind one.
    pub(crate) async fn enter(self: &Arc<Self>, key: &str, can_follow: bool) -> Result<Place> {
        let LoadLimits { running, waiting, wait } = self.limits;
        let since = Instant::now();
        let place = {
            let mut state = lock(&self.state);
            // A turn that asks another thread would otherwise wait for its own place.
            let is_nested = IN_CALLBACK.try_with(|()| ()).is_ok();
            let has_room = state.holders.len() < running || state.holders.contains_key(key);
            if has_room || is_nested || state.is_lifted {
                state.admit(key);
                state.hold(key);
                return Ok(self.place(key));
            }
            if !can_follow && state.is_waiting(key) {
                return Err(Error::of(&Fault::TurnInFlight));
            }
            if state.line.len() >= waiting {
                let why = format!("{} are waiting", state.line.len());
                return Err(overloaded(running, &why, "max_waiting_turns"));
            }
            let place = self.place(key);
            let (key, admitted) = (key.to_owned(), place.admitted.clone());
            state.line.push_back(Waiter { key, since, admitted });
            place
        };
        let admitted = async {
            while tokio::time::timeout(STUCK_AFTER, place.admitted.notified()).await.is_err() {
                let mut state = lock(&self.state);
                state.unstick(running);
                if state.stuck_since(HOPELESS_AFTER).is_some_and(|first| since >= first) {
                    return Err("all of them wait in a tool, a hook or a handler".into());
                }
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(wait, admitted).await;
        match outcome.unwrap_or_else(|_| Err(format!("this one has waited {wait:?}"))) {
            Ok(()) => Ok(place),
            Err(why) => Err(overloaded(running, &why, "max_turn_wait")),
        }
    }

    /// Runs the host's code on behalf of a thread's turn.
    pub(super) async fn callback<F: Future>(&self, key: &str, callback: F) -> F::Output {
        struct Running<'a>(&'a Load, &'a str, Instant);
        impl Running<'_> {
            fn note(&self, change: impl FnOnce(&mut Vec<Instant>)) {
                if let Some(holder) = lock(&self.0.state).holders.get_mut(self.1) {
                    change(&mut holder.callbacks);
                }
            }
        }
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.note(|all| {
                    _ = all.iter().position(|it| *it == self.2).map(|at| all.remove(at))
                });
            }
        }
        let running = Running(self, key, Instant::now());
        running.note(|all| all.push(running.2));
        IN_CALLBACK.scope((), callback).await
    }

    /// Holds nothing back from now on.
    pub(crate) fn lift(&self) {
        let mut state = lock(&self.state);
        state.is_lifted = true;
        state.fill(self.limits.running);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = lock(&self.load.state);
        if let Some(at) = state.line.iter().position(|it| Arc::ptr_eq(&it.admitted, &self.admitted))
        {
            state.line.remove(at);
        } else if let Some(holder) = state.holders.get_mut(&self.key) {
            holder.places -= 1;
            if holder.places == 0 {
                state.holders.remove(&self.key);
                state.fill(self.load.limits.running);
            }
        }
    }
}

fn overloaded(running: usize, why: &str, option: &str) -> Error {
    let message = format!(
        "the client is at its limit of {running} running turns and {why}, so nothing was sent; send \
         it again later, or raise `max_running_turns` or `{option}`"
    );
    Error::refused(message).of_kind(ErrorKind::Overloaded).unsent(true)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use ade_protocol::ErrorCode;
    use futures_util::FutureExt;

    use super::*;

    fn load(running: usize, waiting: usize) -> Arc<Load> {
        Load::new(LoadLimits { running, waiting, ..LoadLimits::default() })
    }

    /// What a message has got so far.
    fn got(waiting: &mut (impl Future<Output = Result<Place>> + Unpin)) -> Option<Place> {
        waiting.now_or_never().map(Result::unwrap)
    }

    #[tokio::test(start_paused = true)]
    async fn places_go_in_order_and_none_is_lost_to_a_caller_that_leaves() {
        let load = load(1, 3);
        let first = load.enter("a", false).await.unwrap();
        let [mut b, mut c, mut d] = ["b", "c", "d"].map(|key| Box::pin(load.enter(key, false)));
        assert!([&mut b, &mut c, &mut d].into_iter().all(|it| got(it).is_none()));
        let full = load.enter("e", false).await.err().unwrap();
        assert!(full.kind() == ErrorKind::Overloaded && full.is_retryable() && full.is_unsent());
        assert_eq!(load.enter("b", false).await.err().unwrap().code(), ErrorCode::TurnInFlight);
        drop(load.enter("a", true).await.unwrap());
        assert_eq!(load.counts(), (1, 3));

        drop(first);
        assert!(got(&mut d).is_none());
        // It has its place by now, and never learns of it.
        drop(b);
        let third = got(&mut c).unwrap();
        drop((d, third));
        assert_eq!(load.counts(), (0, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_ends_at_its_limit_or_with_the_client() {
        let load = load(1, 1);
        let _running = load.occupy("a");
        assert_eq!(load.enter("b", false).await.err().unwrap().kind(), ErrorKind::Overloaded);
        let mut waiting = pin!(load.enter("b", false));
        assert!(got(&mut waiting).is_none());
        load.lift();
        assert!(got(&mut waiting).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_that_a_callback_waits_for_passes_the_line() {
        let load = load(1, 2);
        let _running = load.occupy("a");
        let mut stranger = pin!(load.enter("s", false));
        assert!(got(&mut stranger).is_none());
        assert!(got(&mut pin!(load.callback("a", load.enter("b", false)))).is_some());

        tokio::time::advance(Duration::from_millis(1)).await;
        let spawned = |key| {
            let load = load.clone();
            async move { tokio::spawn(async move { load.enter(key, false).await }).await.unwrap() }
        };
        let nested = async {
            let _place = spawned("b").await.unwrap();
            assert_eq!(load.counts(), (2, 1));
            load.callback("b", spawned("c")).await.err().map(|error| error.kind())
        };
        // Nothing shows that the third is no stranger's, so twice the limit is the most.
        let began = Instant::now();
        assert_eq!(load.callback("a", nested).await, Some(ErrorKind::Overloaded));
        assert!(began.elapsed() < 2 * HOPELESS_AFTER, "on the paused clock");
    }
}
