//! One view's two ends: its calls, and its pushes.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use ade_client::{Error, Result};
use ade_protocol::ErrorCode;
use futures_core::Stream;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::session::{Queued, Session};
use crate::wire::{self, Invocation, Json};
use crate::{MAX_CALLS_IN_FLIGHT, gates};

/// One view. Dropping it ends its subscriptions and releases its threads. Conversations go on.
pub struct Peer {
    session: Arc<Session>,
    in_flight: Arc<Semaphore>,
}

impl Peer {
    pub(crate) fn new(session: Arc<Session>) -> Self {
        Self { session, in_flight: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)) }
    }

    /// Answers `{"method":…,"args":[…]}` with `{"ok":true,"value":…}` or `{"ok":false,"error":…}`.
    /// An `id` is copied to the reply. The future borrows nothing, and needs a tokio runtime.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the call runs to its end even if the future is dropped.
    pub fn call(&self, message: &str) -> impl Future<Output = String> + Send + use<> {
        let (id, invocation) = wire::parse(message);
        let outcome = Self::run(self.session.clone(), self.in_flight.clone(), invocation);
        async move { wire::reply(id, outcome.await) }
    }

    async fn run(
        session: Arc<Session>,
        in_flight: Arc<Semaphore>,
        invocation: Result<Invocation>,
    ) -> Result<Json> {
        session.check_open()?;
        let invocation = invocation?;
        let permit = in_flight.try_acquire_owned().map_err(|_| {
            let why = format!("{MAX_CALLS_IN_FLIGHT} calls are running; wait for their replies");
            Error::new(ErrorCode::RpcError, why)
        })?;
        let replied = CancellationToken::new();
        let _on_return = replied.clone().drop_guard();
        // In a task, a host that stops polling for a slow view cannot sit on the client's locks.
        let call = tokio::spawn(async move {
            let _permit = permit;
            gates::dispatch(session, invocation, replied).await
        });
        call.await.map_err(|error| match error.is_panic() {
            true => Error::new(ErrorCode::RpcError, "the host failed while it handled the call"),
            false => wire::disposed(),
        })?
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.session.close();
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("name", &self.session.name).finish_non_exhaustive()
    }
}

/// The pushes for one view, as JSON text. It ends when the [`Peer`] is dropped or the bridge closes.
///
/// A slow reader holds up nobody. Each subscription keeps the backlog of a
/// [`Subscription`](ade_client::Subscription), and past that tells of a `gap`.
#[must_use = "a view gets no events unless its pushes are forwarded"]
pub struct Pushes(BoxStream<'static, String>);

impl Pushes {
    pub(crate) fn new(mut queue: mpsc::Receiver<Queued>, closed: CancellationToken) -> Self {
        let wanted = |(json, ended): Queued| {
            future::ready((!ended.is_cancelled()).then(|| Box::<str>::from(json).into()))
        };
        let pushes = stream::poll_fn(move |cx| queue.poll_recv(cx)).filter_map(wanted);
        Self(pushes.take_until(closed.cancelled_owned()).boxed())
    }

    /// The next push, or `None` at the end.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a dropped call loses no push.
    pub async fn next(&mut self) -> Option<String> {
        self.0.next().await
    }
}

impl Stream for Pushes {
    type Item = String;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<String>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Pushes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pushes").finish_non_exhaustive()
    }
}
