//! The connection and its calls.

use std::fmt;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ade_protocol::frame::{BufferedEvent, MAX_FRAME_BYTES};
use ade_protocol::json;
use ade_protocol::method::Method;
use jsonrpsee::core::client::async_client::{Client, ClientBuilder, RpcService};
use jsonrpsee::core::middleware::{Request, RpcServiceBuilder, RpcServiceT};
use jsonrpsee::types::Id;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::calls::{Calls, Outcome};
use crate::transport::{Settled, Writer};
use crate::{Error, reader};

/// How long reading goes on after a failed write, if the other side does not hang up.
const LAST_READS: Duration = Duration::from_secs(5);

/// Room for what a request holds besides its parameters.
const REQUEST_OVERHEAD: usize = 256;

/// One connection to the runtime. Dropping it closes it.
pub struct Connection {
    /// Calls go to jsonrpsee's service. Its client would add one time limit for all of them, kept
    /// by a thread that each call has to wake.
    service: Arc<OnceLock<RpcService>>,
    _client: Client<RpcService>,
    calls: Arc<Calls>,
    closing: CancellationToken,
    ended: watch::Receiver<Option<Error>>,
}

impl Connection {
    /// Takes over `socket`. Must be called within a tokio runtime.
    ///
    /// `on_events` gets the events that arrived together. It runs inside the read loop and must not
    /// block. It has seen every event that came before a reply by the time that call returns.
    pub fn open(
        socket: impl AsyncRead + AsyncWrite + Send + 'static,
        on_events: impl FnMut(Vec<BufferedEvent>) + Send + 'static,
    ) -> Self {
        let (read_half, write_half) = tokio::io::split(socket);
        let (calls, ids) = Calls::new();
        let calls = Arc::new(calls);
        let closing = CancellationToken::new();
        let (end, ended) = watch::channel(None);
        let (failure, failed_write) = oneshot::channel();

        tokio::spawn({
            let (calls, closing) = (calls.clone(), closing.clone());
            async move {
                // Also when `on_events` panics, or calls would wait for a reader that is gone.
                let _close = closing.drop_guard_ref();
                let cause = tokio::select! {
                    cause = reader::read(read_half, &calls, on_events) => cause,
                    cause = give_up_after(failed_write) => cause,
                    () = closing.cancelled() => Error::Closed(None),
                };
                end.send_replace(Some(cause));
            }
        });

        // This also displaces the default middleware, which logs requests.
        let service = Arc::new(OnceLock::new());
        let kept = service.clone();
        let keep_service = move |inner: RpcService| kept.get_or_init(|| inner).clone();
        let writer = Writer {
            socket: Box::pin(write_half),
            calls: calls.clone(),
            closing: closing.clone(),
            failure: Some(failure),
        };
        let client = ClientBuilder::new()
            .set_rpc_middleware(RpcServiceBuilder::new().layer_fn(keep_service))
            .build_with_tokio(writer, Settled { ids, closing: closing.clone() });
        Self { service, _client: client, calls, closing, ended }
    }

    /// Calls a method and waits for its answer, for at most the method's time limit.
    ///
    /// # Errors
    ///
    /// If the runtime refuses, does not answer in time, or the connection ends. Only the last of
    /// these concerns other calls.
    ///
    /// # Cancel safety
    ///
    /// A dropped call is written whole or not at all, and its late reply is ignored.
    pub async fn call<M: Method>(&self, params: &M) -> Result<M::Output, Error> {
        let params = serde_json::value::to_raw_value(params)
            .map_err(|error| Error::Unwritable(M::LABEL, Arc::new(error)))?;
        if params.get().len() > MAX_FRAME_BYTES - REQUEST_OVERHEAD {
            return Err(Error::RequestTooLong(M::LABEL));
        }
        tracing::trace!(call = M::LABEL, "calling the runtime");
        // Boxed, since it is a part of nearly every future of the client's.
        let exchange = Box::pin(self.exchange(M::NAME, &params));
        let result = tokio::time::timeout(M::TIMEOUT, exchange)
            .await
            .map_err(|_| Error::TimedOut(M::LABEL, M::TIMEOUT))??
            .map_err(|refusal| Error::Refused(M::LABEL, refusal))?;
        json::from_str(&result).map_err(|error| Error::Unreadable(M::LABEL, Arc::new(error)))
    }

    async fn exchange(&self, method: &str, params: &RawValue) -> Result<Outcome, Error> {
        let in_flight = InFlight(&self.calls, self.calls.begin());
        let request = Request::borrowed(method, Some(params), Id::Number(in_flight.1));
        let request = self.service.get().ok_or(Error::Closed(None))?.call(request);
        // A request that enters jsonrpsee's channel just as its task ends is never answered.
        if let Some(Err(error)) = self.closing.run_until_cancelled(request).await {
            tracing::debug!(%error, method, "a call was cut off");
            self.close();
        }
        match in_flight.finish() {
            Some(outcome) => Ok(outcome),
            None => Err(self.closed().await),
        }
    }

    /// Closes the connection. Calls in flight fail.
    pub fn close(&self) {
        self.closing.cancel();
    }

    /// Whether the connection has ended, or is about to.
    pub fn is_closed(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// Waits until the last event has been handed on, and returns why the connection ended.
    pub async fn closed(&self) -> Error {
        let mut ended = self.ended.clone();
        let cause = ended.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        cause.unwrap_or(Error::Closed(None))
    }
}

async fn give_up_after(failed_write: oneshot::Receiver<io::Error>) -> Error {
    let Ok(error) = failed_write.await else { return Error::Closed(None) };
    tokio::time::sleep(LAST_READS).await;
    Error::Closed(Some(Arc::new(error)))
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("closed", &self.is_closed()).finish_non_exhaustive()
    }
}

/// Forgets a call however its future ends.
struct InFlight<'a>(&'a Calls, u64);

impl InFlight<'_> {
    fn finish(&self) -> Option<Outcome> {
        self.0.finish(self.1)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.finish();
    }
}
