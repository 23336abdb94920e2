//! One connection: lines in, bytes out.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Notify;

use super::{Engine, Refusal};
use crate::transport;

const INPUT_LIMIT: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Connection {
    /// Unbounded, as the runtime's is: a client that does not read blocks nobody.
    output: RefCell<Vec<u8>>,
    wake: Notify,
    pub(super) closed: Cell<bool>,
    pub(super) cut_next_frame: Cell<bool>,
    pub(super) initialized: Cell<bool>,
    /// Has shown the token that the mock was started with.
    pub(super) is_host: Cell<bool>,
    /// Belongs to a `Control`, which faults spare.
    pub(super) control: Cell<bool>,
    /// Has sent something else. Until then it may be a `Control` that has only just connected.
    pub(super) client: Cell<bool>,
    /// Has sent a line that the runtime takes for a header, and gets no more answers.
    pub(super) deaf: Cell<bool>,
    pub(super) subscriptions: RefCell<Vec<String>>,
}

impl Connection {
    /// Queues one frame, given in parts.
    pub(super) fn write(&self, parts: &[&[u8]]) {
        if self.closed.get() {
            return;
        }
        let mut output = self.output.borrow_mut();
        let start = output.len();
        parts.iter().for_each(|part| output.extend_from_slice(part));
        if self.cut_next_frame.get() {
            let middle = start.midpoint(output.len());
            output.truncate(middle);
            self.close();
        }
        if start == 0 {
            self.wake.notify_one();
        }
    }

    pub(super) fn reply(&self, id: &Value, outcome: Result<String, Refusal>) {
        let (member, json) = match outcome {
            Ok(result) => ("result", result),
            Err(Refusal(error)) => ("error", error),
        };
        let head = format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":"#);
        self.write(&[head.as_bytes(), json.as_bytes(), b"}\n"]);
    }

    pub(super) fn backlog(&self) -> usize {
        self.output.borrow().len()
    }

    /// What is already queued is still delivered.
    pub(super) fn close(&self) {
        self.closed.set(true);
        self.wake.notify_one();
    }
}

pub(super) async fn serve(engine: Rc<Engine>, stream: transport::Server) {
    let connection = Rc::new(Connection::default());
    engine.bus.borrow_mut().connections.push(connection.clone());
    let (reader, writer) = tokio::io::split(stream);
    let outcome = tokio::select! {
        biased;
        outcome = read(&engine, &connection, reader) => outcome,
        outcome = write(&engine, &connection, writer) => outcome,
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "a connection to the mock broke");
    }
    connection.close();
    engine.bus.borrow_mut().connections.retain(|other| !Rc::ptr_eq(other, &connection));
}

async fn read(
    engine: &Rc<Engine>,
    connection: &Rc<Connection>,
    reader: impl AsyncRead + Unpin,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(64 << 10, reader);
    let mut reading = engine.reading.subscribe();
    let mut line = Vec::new();
    loop {
        let chunk = reader.fill_buf().await?;
        if chunk.is_empty() {
            return Ok(());
        }
        let taken = io::BufRead::read_until(&mut &*chunk, b'\n', &mut line)?;
        reader.consume(taken);
        if !connection.control.get() && !is_control(&line) {
            connection.client.set(true);
            reading.wait_for(|reading| *reading).await.map_err(io::Error::other)?;
        }
        if connection.closed.get() || connection.deaf.get() {
            line.clear();
        } else if line.len() > INPUT_LIMIT {
            connection.reply(&Value::Null, Err(Refusal::new(-32700, "The request is too large.")));
            connection.close();
        } else if line.ends_with(b"\n") {
            engine.receive(connection, std::mem::take(&mut line).trim_ascii());
        }
    }
}

/// A `Control`'s first request is short, and must get through while clients are not read.
fn is_control(line: &[u8]) -> bool {
    line.len() < 100 && String::from_utf8_lossy(line).contains(r#""method":"mock/"#)
}

async fn write(
    engine: &Engine,
    connection: &Connection,
    mut writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut batch = Vec::new();
    loop {
        batch.clear();
        std::mem::swap(&mut batch, &mut *connection.output.borrow_mut());
        let trickle = engine.script.borrow().trickle.filter(|_| !connection.control.get());
        match trickle {
            _ if batch.is_empty() && connection.closed.get() => return writer.flush().await,
            _ if batch.is_empty() => connection.wake.notified().await,
            None => writer.write_all(&batch).await?,
            Some(size) => {
                for piece in batch.chunks(size.max(1)) {
                    writer.write_all(piece).await?;
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}
