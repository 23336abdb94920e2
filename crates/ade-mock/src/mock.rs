//! The mock inside the test's own process.

use std::io;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::engine::{self, Host, Server};
use crate::{Control, Error, Script, transport};

/// A mock runtime in this process, with a temporary home. Dropping it stops it and removes that.
///
/// It runs on a thread of its own, so the test's runtime may be of any kind.
#[derive(Debug)]
pub struct Mock {
    control: Control,
    home: PathBuf,
    endpoint: PathBuf,
    _worker: Worker,
    _folder: TempDir,
}

impl Mock {
    /// Starts a mock. It is listening when this returns.
    ///
    /// # Errors
    ///
    /// [`Error::Start`] if the temporary folder or the endpoint cannot be made.
    pub async fn start(script: Script) -> Result<Self, Error> {
        let failed = |source| Error::Start { source };
        let (ready, started) = oneshot::channel();
        let (stop, stopped) = oneshot::channel::<()>();
        let thread = std::thread::Builder::new().name("ade-mock".into());
        let thread = thread.spawn(move || serve(script, ready, stopped)).map_err(failed)?;
        let worker = Worker { stop: Some(stop), thread: Some(thread) };
        let started = started.await.map_err(io::Error::other).flatten();
        let Place { folder, home, endpoint } = started.map_err(failed)?;
        let control = Control::connect(&endpoint).await?;
        Ok(Self { control, home, endpoint, _worker: worker, _folder: folder })
    }

    /// The home to give the client.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The socket or named pipe for the client to attach to.
    pub fn endpoint(&self) -> &Path {
        &self.endpoint
    }

    /// Steers and inspects the mock.
    pub fn control(&self) -> &Control {
        &self.control
    }
}

struct Place {
    folder: TempDir,
    home: PathBuf,
    endpoint: PathBuf,
}

fn serve(
    script: Script,
    ready: oneshot::Sender<io::Result<Place>>,
    stopped: oneshot::Receiver<()>,
) {
    let mut ready = Some(ready);
    let outcome = engine::block_on(async {
        let folder = tempfile::Builder::new().prefix("ade-mock").tempdir()?;
        let (home, endpoint) = (folder.path().join("home"), transport::endpoint_in(folder.path()));
        let server = Server::bind(script, &home, &endpoint, Host::InProcess)?;
        let place = Place { folder, home, endpoint };
        if ready.take().is_some_and(|ready| ready.send(Ok(place)).is_ok()) {
            server.run(async { drop(stopped.await) }).await?;
        }
        Ok(())
    });
    match (outcome, ready) {
        (Ok(()), _) => {}
        (Err(error), Some(ready)) => drop(ready.send(Err(error))),
        (Err(error), None) => tracing::error!(%error, "the mock runtime stopped"),
    }
}

#[derive(Debug)]
struct Worker {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Worker {
    /// Waits for the thread, which stops at once, so that nothing writes to a removed home.
    fn drop(&mut self) {
        self.stop = None;
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the mock runtime panicked");
        }
    }
}
