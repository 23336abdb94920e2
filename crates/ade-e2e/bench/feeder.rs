//! A socket that writes prepared events faster than any runtime, and leaves calls to the mock.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use ade_mock::{Mock, Script};
use anyhow::Result;

use crate::child::Child;
use crate::recorded::Recorded;

/// One reader, connected.
pub(crate) struct Feeder {
    pub(crate) reader: Child,
    sessions: Vec<String>,
    socket: Arc<Mutex<UnixStream>>,
    calls: Arc<AtomicUsize>,
    /// The last event's number. It begins above any that the mock gives out.
    number: u64,
    _mock: Mock,
}

impl Feeder {
    /// `spawn` gets a home and the socket. Its process prints the sessions that it listens to.
    pub(crate) async fn start(spawn: impl FnOnce(&Path, &Path) -> Result<Child>) -> Result<Self> {
        let mock = Mock::start(Script::new()).await?;
        let path = mock.endpoint().with_extension("feeder");
        let listener = UnixListener::bind(&path)?;
        let mut reader = spawn(mock.home(), &path)?;
        let (near, far) = (listener.accept()?.0, UnixStream::connect(mock.endpoint())?);
        let (socket, calls) = (Arc::new(Mutex::new(near.try_clone()?)), Arc::default());
        relay(near, Arc::new(Mutex::new(far.try_clone()?)), Arc::clone(&calls));
        relay(far, socket.clone(), Arc::default());
        let sessions = reader.words()?;
        Ok(Self { reader, sessions, socket, calls, number: 10_000, _mock: mock })
    }

    /// Gives each session the events, and returns the seconds until the reader has read them all.
    pub(crate) fn feed(&mut self, events: &[&Recorded]) -> Result<f64> {
        let mut lines = String::new();
        for event in events {
            for session in &self.sessions {
                self.number += 1;
                lines += &event.frame(session, self.number);
            }
        }
        let start = Instant::now();
        write(&self.socket, lines.as_bytes())?;
        self.reader.words()?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// How many calls the reader has made.
    pub(crate) fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }
}

/// Passes whole lines on and counts them, until either side hangs up.
fn relay(from: UnixStream, to: Arc<Mutex<UnixStream>>, count: Arc<AtomicUsize>) {
    thread::spawn(move || {
        BufReader::new(from).lines().try_for_each(|line| {
            count.fetch_add(1, Ordering::Relaxed);
            write(&to, (line? + "\n").as_bytes())
        })
    });
}

fn write(socket: &Mutex<UnixStream>, bytes: &[u8]) -> io::Result<()> {
    socket.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)
}
