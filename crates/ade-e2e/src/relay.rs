//! A socket in front of a runtime, whose connections can be cut or held up.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::Lab;

/// Passes bytes between clients and the lab's runtime until it is dropped.
#[derive(Debug)]
pub struct Relay {
    path: PathBuf,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Debug, Default)]
struct State {
    cuts_next_frame: AtomicBool,
    cuts: watch::Sender<u64>,
    is_paused: watch::Sender<bool>,
}

impl Relay {
    /// Listens in the lab's folder. The runtime must be running.
    pub fn start(lab: &Lab) -> Result<Self> {
        let (path, runtime) = (lab.dir().join("relay.sock"), lab.socket()?);
        let (listener, state) = (UnixListener::bind(&path)?, Arc::<State>::default());
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(pass(client, runtime.clone(), shared.clone()));
            }
        });
        Ok(Self { path, state, _task: AbortOnDropHandle::new(task) })
    }

    /// What a client attaches to.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps back all that the runtime writes, until [`resume`](Self::resume). Calls still reach it.
    pub fn pause(&self) {
        self.state.is_paused.send_replace(true);
    }

    /// Passes on what was kept back, and all that follows.
    pub fn resume(&self) {
        self.state.is_paused.send_replace(false);
    }

    /// Ends the connection inside the next frame from the runtime, and waits until it has.
    pub async fn cut_mid_frame(&self) -> Result<()> {
        let mut cuts = self.state.cuts.subscribe();
        self.state.cuts_next_frame.store(true, Ordering::SeqCst);
        Ok(cuts.changed().await?)
    }
}

async fn pass(mut client: UnixStream, runtime: PathBuf, state: Arc<State>) -> std::io::Result<()> {
    let mut runtime = UnixStream::connect(runtime).await?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_runtime, mut to_runtime) = runtime.split();
    let downward = async {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from_runtime.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            // `state` holds the sender, so the channel cannot close.
            state.is_paused.subscribe().wait_for(|is_paused| !is_paused).await.ok();
            if state.cuts_next_frame.swap(false, Ordering::SeqCst) {
                state.cuts.send_modify(|cuts| *cuts += 1);
                return to_client.write_all(&buffer[..length.saturating_sub(20)]).await;
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        ended = downward => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_runtime) => ended.map(drop),
    }
}
