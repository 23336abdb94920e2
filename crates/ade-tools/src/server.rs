//! The server's life cycle.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::{fmt, io, thread};

use serde_json::Value;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::subscriber::NoSubscriber;

use crate::listener::Listener;
use crate::threads::{Around, ConsentCheck, Threads, Toolbox};
use crate::{Error, Tool, http};

/// An MCP server on 127.0.0.1 for the tools of any number of threads.
///
/// Tools run on the tokio runtime that bound it. Dropping it frees the port at once, cancels the
/// running calls and closes every connection.
pub struct ToolServer {
    listener: Listener,
    threads: Arc<Threads>,
    stop: CancellationToken,
}

impl ToolServer {
    /// Listens on `port`, or on a free one if that is 0. It runs no tool that needs consent.
    ///
    /// # Errors
    ///
    /// [`Error::PortTaken`], or [`Error::Io`] if the system refuses or this is not a tokio runtime.
    pub async fn bind(port: u16) -> Result<Self, Error> {
        Self::bind_with_consent(port, |_, _, _| Ok(false)).await
    }

    /// The same, but it runs a tool that needs consent if `has_consent` says so. That is asked once
    /// for each call, with the thread's key, the tool's name and the arguments, and may block.
    ///
    /// # Errors
    ///
    /// Those of [`bind`](Self::bind).
    pub async fn bind_with_consent(
        port: u16,
        has_consent: impl Fn(&str, &str, &Value) -> io::Result<bool> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(port, Arc::new(has_consent)).await.map_err(|source| match source.kind() {
            io::ErrorKind::AddrInUse => Error::PortTaken { port },
            _ => Error::Io { port, source },
        })
    }

    async fn start(port: u16, has_consent: Arc<ConsentCheck>) -> io::Result<Self> {
        let host = Handle::try_current().map_err(io::Error::other)?;
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, port).into()).await?;
        let stop = CancellationToken::new();
        let threads = Arc::new(Threads::new(host, stop.clone(), has_consent));
        let server = Self { listener: listener.clone(), threads, stop: stop.clone() };
        let router = http::router(server.threads.clone());
        let (report, started) = oneshot::channel();
        // rmcp logs whole frames from tasks that it spawns itself. Only a thread of its own keeps
        // them from the host's subscriber.
        thread::Builder::new().name("ade-tools".to_owned()).spawn(move || {
            let _silence = tracing::subscriber::set_default(NoSubscriber::new());
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::spawn(axum::serve(listener, router).into_future());
                    if report.send(Ok(())).is_ok() {
                        stop.cancelled().await;
                    }
                }),
                // If nobody waits for it, there is nobody to tell.
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        started.await.map_err(io::Error::other)??;
        Ok(server)
    }

    /// Has every call run by `around`, unless it has been given one before.
    #[must_use]
    pub fn around_calls(self, around: Around) -> Self {
        self.threads.around.get_or_init(|| around);
        self
    }

    /// The port it listens on.
    pub fn port(&self) -> u16 {
        self.listener.address.port()
    }

    /// Its address, which is the same for all threads: the token tells them apart.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.listener.address, http::PATH)
    }

    /// Serves `tools` to whoever presents `token`, in place of the thread's earlier tools and token.
    /// Calls that are running go on. Pass the tools through [`check_tools`](crate::check_tools)
    /// first, and give each thread a token of its own; an empty one admits nobody.
    ///
    /// `denied` is asked about each tool's name at every request. A denied tool is neither listed
    /// nor run.
    ///
    /// Returns whether the names, descriptions or schemas are new. If so, providers that listen for
    /// it are told to list the tools again.
    pub fn serve(
        &self,
        key: &str,
        token: &str,
        tools: Vec<Tool>,
        denied: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> bool {
        self.threads.serve(key, token, Toolbox { tools, denied: Box::new(denied) })
    }

    /// The tools that the thread is served.
    pub fn tools_of(&self, key: &str) -> Vec<Tool> {
        self.threads.tools_of(key)
    }

    /// Cancels the thread's running calls: each context is signalled, each future dropped, and the
    /// model gets a tool error. Later calls run as usual.
    pub fn cancel(&self, key: &str) {
        self.threads.cancel(key);
    }

    /// Cancels the thread's running calls, and refuses its token from now on.
    pub fn remove(&self, key: &str) {
        self.threads.remove(key);
    }
}

impl Drop for ToolServer {
    fn drop(&mut self) {
        self.listener.close();
        self.stop.cancel();
    }
}

impl fmt::Debug for ToolServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolServer").field("port", &self.port()).finish_non_exhaustive()
    }
}
