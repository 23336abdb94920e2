//! What jsonrpsee is given in place of a socket.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use jsonrpsee::core::client::{ReceivedMessage, TransportReceiverT, TransportSenderT};
use serde::Deserialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::calls::Calls;

/// Writes whole lines from jsonrpsee's own task, so a dropped caller never leaves half of one.
pub(crate) struct Writer {
    pub(crate) socket: Pin<Box<dyn AsyncWrite + Send>>,
    pub(crate) calls: Arc<Calls>,
    pub(crate) closing: CancellationToken,
    /// Tells the reader of a failed write. `None` after one, since half a line may have gone out.
    pub(crate) failure: Option<oneshot::Sender<io::Error>>,
}

impl TransportSenderT for Writer {
    type Error = io::Error;

    async fn send(&mut self, mut request: String) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Numbered {
            id: u64,
        }

        let id = serde_json::from_str::<Numbered>(&request)?.id;
        if !self.calls.may_write(id) || self.failure.is_none() {
            return Ok(());
        }
        request.push('\n');
        let write = self.closing.run_until_cancelled(self.socket.write_all(request.as_bytes()));
        // The reader ends the connection, once it has handed on what the runtime had already sent.
        if let Err(error) = write.await.ok_or(io::ErrorKind::NotConnected)? {
            tracing::debug!(%error, "cannot write to the runtime");
            self.failure.take().and_then(|reader| reader.send(error).ok());
        }
        Ok(())
    }
}

/// Gives jsonrpsee an empty reply for each call that is over. Results may hold header values.
pub(crate) struct Settled {
    pub(crate) ids: mpsc::UnboundedReceiver<u64>,
    pub(crate) closing: CancellationToken,
}

impl TransportReceiverT for Settled {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        let id = self.closing.run_until_cancelled(self.ids.recv()).await.flatten();
        let id = id.ok_or(io::ErrorKind::NotConnected)?;
        Ok(ReceivedMessage::Text(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":null}}"#)))
    }
}
