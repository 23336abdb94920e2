//! Hands items to subscribers without ever waiting for one.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use ade_protocol::event::Gap;
use ade_protocol::input::Request;
use ade_protocol::{Envelope, Event};
use futures_core::Stream;

use crate::util::lock;

/// How many unread events one subscriber is kept. Past that, the oldest give way to a gap.
pub const MAX_BACKLOG_EVENTS: usize = 16_384;
/// How many bytes of unread events one subscriber is kept. The newest is kept whatever its size.
pub const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// What a drained queue keeps of the room that a burst made it take.
const RESTING_CAPACITY: usize = 512;

/// What a [`Feed`] carries.
pub(crate) trait Item: Clone {
    fn bytes(&self) -> usize {
        0
    }

    /// What tells a reader that `missed` items before this one were dropped.
    fn gap_before(&self, _missed: u64) -> Option<Self> {
        None
    }
}

impl Item for Envelope {
    fn bytes(&self) -> usize {
        self.json().len()
    }

    fn gap_before(&self, missed: u64) -> Option<Self> {
        Some(Self::synthetic(self.session_id(), self.timestamp(), gap(Some(missed))))
    }
}

impl Item for Request {}

pub(crate) fn gap(missed: Option<u64>) -> Event {
    let mut gap = Gap::default();
    gap.missed = missed;
    Event::Gap(gap)
}

thread_local! {
    /// The readers to wake when this thread's [`Batch`] ends.
    static BATCH: RefCell<Option<Vec<Waker>>> = const { RefCell::new(None) };
}

/// Puts off the waking of readers until it is dropped. Waking a thread costs more than decoding an
/// event, so it is done once for all the events of a read. It must not be held across a wait.
pub(crate) struct Batch(());

impl Batch {
    pub(crate) fn begin() -> Self {
        BATCH.set(Some(Vec::new()));
        Self(())
    }

    fn wake(reader: Waker) {
        let mut reader = Some(reader);
        // A thread that is ending has no batch.
        let _ = BATCH.try_with(|batch| {
            batch.borrow_mut().iter_mut().for_each(|readers| readers.extend(reader.take()));
        });
        reader.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        BATCH.take().into_iter().flatten().for_each(Waker::wake);
    }
}

struct Backlog<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    missed: u64,
    ended: bool,
    reader: Option<Waker>,
}

struct Subscriber<T> {
    backlog: Weak<Mutex<Backlog<T>>>,
    wants: fn(&T) -> bool,
}

impl<T> Subscriber<T> {
    /// Changes the backlog and wakes its reader. `false` if the reader has gone.
    fn tell(&self, change: impl FnOnce(&mut Backlog<T>)) -> bool {
        let Some(backlog) = self.backlog.upgrade() else { return false };
        let mut backlog = lock(&backlog);
        change(&mut backlog);
        let reader = backlog.reader.take();
        drop(backlog);
        reader.into_iter().for_each(Batch::wake);
        true
    }
}

/// The writing end. Its owner's lock keeps the items in order.
pub(crate) struct Feed<T> {
    subscribers: Vec<Subscriber<T>>,
    ended: bool,
}

impl<T> Default for Feed<T> {
    fn default() -> Self {
        Self { subscribers: Vec::new(), ended: false }
    }
}

impl<T: Item> Feed<T> {
    pub(crate) fn subscribe(&mut self, wants: fn(&T) -> bool) -> Subscription<T> {
        let (items, ended) = (VecDeque::new(), self.ended);
        let backlog =
            Arc::new(Mutex::new(Backlog { items, bytes: 0, missed: 0, ended, reader: None }));
        self.subscribers.retain(|other| other.backlog.strong_count() > 0);
        self.subscribers.push(Subscriber { backlog: Arc::downgrade(&backlog), wants });
        Subscription { backlog, gap_before: T::gap_before, _source: None }
    }

    pub(crate) fn publish(&mut self, item: &T) {
        self.subscribers.retain(|subscriber| {
            !(subscriber.wants)(item) || subscriber.tell(|backlog| backlog.push(item.clone()))
        });
    }
}

impl<T> Feed<T> {
    /// Readers get what is queued, and then the end.
    pub(crate) fn end(&mut self) {
        self.ended = true;
        for subscriber in self.subscribers.drain(..) {
            subscriber.tell(|backlog| backlog.ended = true);
        }
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<T: Item> Backlog<T> {
    fn push(&mut self, item: T) {
        let bytes = item.bytes();
        while (self.items.len() >= MAX_BACKLOG_EVENTS || self.bytes + bytes > MAX_BACKLOG_BYTES)
            && self.pop().is_some()
        {
            self.missed += 1;
        }
        self.bytes += bytes;
        self.items.push_back((item, bytes));
    }
}

impl<T> Backlog<T> {
    fn pop(&mut self) -> Option<T> {
        let (item, bytes) = self.items.pop_front()?;
        self.bytes -= bytes;
        Some(item)
    }
}

/// A stream of what happens from the moment of subscribing. It does not keep the runtime alive,
/// and ends when its thread is deleted or the client ends.
///
/// A reader holds up nobody. If it falls [`MAX_BACKLOG_EVENTS`] or [`MAX_BACKLOG_BYTES`] behind,
/// it loses the oldest items and gets [`Event::Gap`] or
/// [`ClientEvent::Gap`](crate::ClientEvent::Gap) in their place.
///
/// ```no_run
/// # use ade_client::Thread;
/// # async fn example(thread: Thread) -> ade_client::Result<()> {
/// let mut events = thread.events();
/// tokio::spawn(async move {
///     while let Some(envelope) = events.next().await {
///         println!("{}", envelope.json());
///     }
/// });
/// thread.send("Hello").await?.finish().await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "a subscription does nothing unless it is read"]
pub struct Subscription<T> {
    backlog: Arc<Mutex<Backlog<T>>>,
    gap_before: fn(&T, u64) -> Option<T>,
    _source: Option<Box<dyn Any + Send + Sync>>,
}

impl<T> Subscription<T> {
    inherent_next!(T);

    /// Puts an item in front of all that it will get.
    pub(crate) fn beginning_with(self, first: T) -> Self {
        lock(&self.backlog).items.push_front((first, 0));
        self
    }

    /// Keeps what feeds this subscription for as long as it lasts.
    pub(crate) fn holding(self, source: impl Any + Send + Sync) -> Self {
        Self { _source: Some(Box::new(source)), ..self }
    }
}

impl<T> Stream for Subscription<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut backlog = lock(&self.backlog);
        let missed = std::mem::take(&mut backlog.missed);
        let oldest = backlog.items.front().filter(|_| missed > 0);
        let gap = oldest.and_then(|(item, _)| (self.gap_before)(item, missed));
        match gap.or_else(|| backlog.pop()) {
            None if !backlog.ended => {
                backlog.items.shrink_to(RESTING_CAPACITY);
                backlog.reader = Some(cx.waker().clone());
                Poll::Pending
            }
            item => Poll::Ready(item),
        }
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unread = lock(&self.backlog).items.len();
        f.debug_struct("Subscription").field("unread", &unread).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};

    use super::*;

    /// A number and its size; a negative number is a gap.
    impl Item for (i64, usize) {
        fn bytes(&self) -> usize {
            self.1
        }

        fn gap_before(&self, missed: u64) -> Option<Self> {
            Some((-(missed as i64), 0))
        }
    }

    fn drain(subscription: Subscription<(i64, usize)>) -> Vec<i64> {
        subscription.map(|item| item.0).collect().now_or_never().unwrap()
    }

    #[test]
    fn a_lagging_reader_gets_one_gap_and_then_the_newest() {
        let mut feed = Feed::default();
        let (all, odd) = (feed.subscribe(|_| true), feed.subscribe(|(n, _)| n % 2 == 1));
        let total = MAX_BACKLOG_EVENTS as i64 + 3;
        (0..total).for_each(|n| feed.publish(&(n, 1)));
        drop(feed);
        assert_eq!(drain(all), [-3].into_iter().chain(3..total).collect::<Vec<_>>());
        assert_eq!(drain(odd), (1..total).step_by(2).collect::<Vec<_>>());
    }

    #[test]
    fn an_item_over_the_byte_limit_still_arrives() {
        let mut feed = Feed::default();
        let reader = feed.subscribe(|_| true);
        feed.publish(&(1, 1));
        feed.publish(&(2, MAX_BACKLOG_BYTES + 1));
        feed.end();
        assert_eq!(drain(reader), [-1, 2]);
        assert!(drain(feed.subscribe(|_| true)).is_empty());
    }
}
