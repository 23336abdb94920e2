//! A listener that its owner can close at once, so that the port is free when a drop returns.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use crate::acquire;

#[derive(Clone)]
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    socket: Arc<Mutex<Option<TcpListener>>>,
}

impl Listener {
    pub(crate) async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        Ok(Self { address: socket.local_addr()?, socket: Arc::new(Mutex::new(Some(socket))) })
    }

    pub(crate) fn close(&self) {
        acquire(&self.socket).take();
    }
}

impl axum::serve::Listener for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let next = poll_fn(|task| {
                acquire(&self.socket).as_ref().map_or(Poll::Pending, |it| it.poll_accept(task))
            });
            match next.await {
                Ok(connection) => return connection,
                // The peer gave up, or descriptors ran out. Both pass.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
