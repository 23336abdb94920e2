//! Listening, and ending.

use std::cell::RefCell;
use std::future::pending;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::bus::Bus;
use super::{Ending, Engine, Host, connection};
use crate::Script;
use crate::transport::{self, Listener};

/// How long a spawned mock that is ending tries to deliver what it has already sent.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

/// Whether connections should be accepted, and whether they are.
pub(super) struct Door {
    open: bool,
    reopen_at: Option<Instant>,
    listening: watch::Sender<bool>,
}

impl Door {
    pub(super) fn close(&mut self, duration: Option<Duration>) {
        self.open = false;
        self.reopen_at = duration.and_then(|duration| Instant::now().checked_add(duration));
    }

    pub(super) fn open(&mut self) {
        (self.open, self.reopen_at) = (true, None);
    }

    /// Changes each time the server has acted on the door.
    pub(super) fn watch(&self) -> watch::Receiver<bool> {
        self.listening.subscribe()
    }
}

pub(crate) struct Server {
    engine: Rc<Engine>,
    endpoint: PathBuf,
    listener: Option<Listener>,
}

impl Server {
    pub(crate) fn bind(
        script: Script,
        home: &Path,
        endpoint: &Path,
        host: Host,
    ) -> io::Result<Self> {
        let engine = Engine {
            host,
            home: home.into(),
            bus: RefCell::new(Bus::new(script.ring_size)),
            script: RefCell::new(script),
            door: RefCell::new(Door {
                open: true,
                reopen_at: None,
                listening: watch::Sender::new(true),
            }),
            chats: RefCell::default(),
            tasks: RefCell::default(),
            holds: RefCell::default(),
            calls: RefCell::default(),
            logins: RefCell::default(),
            has_continued: false.into(),
            reading: watch::Sender::new(true),
            storing: true.into(),
            ending: RefCell::default(),
            changed: Notify::new(),
        };
        std::fs::create_dir_all(engine.sessions_folder())?;
        let listener = Listener::bind(endpoint).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot listen on {}: {error}", endpoint.display()),
            )
        })?;
        Ok(Self { engine: Rc::new(engine), endpoint: endpoint.into(), listener: Some(listener) })
    }

    /// Serves until `stop`, or until the script or a client ends a spawned mock.
    pub(crate) async fn run(mut self, stop: impl Future<Output = ()>) -> io::Result<Ending> {
        let mut connections = JoinSet::new();
        let outcome = self.accept_until(stop, &mut connections).await;
        self.listener = None;
        self.engine.end(Ending::Orderly);
        self.engine.bus.borrow_mut().close_all();
        let ending = outcome?;
        if matches!(ending, Ending::Orderly) {
            transport::remove(&self.endpoint)?;
        }
        if self.engine.host != Host::InProcess
            && tokio::time::timeout(DRAIN_LIMIT, connections.join_all()).await.is_err()
        {
            tracing::debug!("a client did not read its last frames");
        }
        Ok(ending)
    }

    async fn accept_until(
        &mut self,
        stop: impl Future<Output = ()>,
        connections: &mut JoinSet<()>,
    ) -> io::Result<Ending> {
        let mut stop = pin!(stop);
        let engine = self.engine.clone();
        loop {
            if let Some(ending) = engine.ending.take() {
                return Ok(ending);
            }
            let reopen_at = self.follow_door()?;
            tokio::select! {
                biased;
                () = &mut stop => return Ok(Ending::Orderly),
                () = engine.changed.notified() => {}
                () = or_never(reopen_at.map(tokio::time::sleep_until)) => engine.door.borrow_mut().open(),
                Some(_) = connections.join_next() => {}
                stream = or_never(self.listener.as_mut().map(Listener::accept)) => {
                    connections.spawn_local(connection::serve(engine.clone(), stream?));
                }
            }
        }
    }

    fn follow_door(&mut self) -> io::Result<Option<Instant>> {
        let door = self.engine.door.borrow();
        if !door.open {
            self.listener = None;
        } else if self.listener.is_none() {
            self.listener = Some(Listener::bind(&self.endpoint)?);
        }
        door.listening.send_replace(door.open);
        Ok(door.reopen_at)
    }
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
