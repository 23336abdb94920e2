//! The runtime's end of a connection, driven by hand.

use std::time::Duration;

use ade_protocol::Event;
use ade_protocol::method::Method;
use ade_rpc::Connection;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;

/// A call that waits this many milliseconds. By default, longer than any test takes.
#[derive(Serialize)]
pub(crate) struct Echo<const MILLIS: u64 = 300_000> {
    pub(crate) say: String,
}

impl<const MILLIS: u64> Method for Echo<MILLIS> {
    const NAME: &'static str = "echo";
    const TIMEOUT: Duration = Duration::from_millis(MILLIS);
    type Output = String;
}

pub(crate) fn echo(say: impl ToString) -> Echo {
    Echo { say: say.to_string() }
}

pub(crate) struct Server {
    pub(crate) socket: BufReader<DuplexStream>,
    /// The text of each event that the connection has handed on, or else its type.
    pub(crate) delivered: mpsc::UnboundedReceiver<String>,
}

/// A connection whose socket holds `capacity` bytes each way.
pub(crate) fn connect(capacity: usize) -> (Connection, Server) {
    let (near, far) = tokio::io::duplex(capacity);
    let (deliver, delivered) = mpsc::unbounded_channel();
    let connection = Connection::open(near, move |entries| {
        for entry in entries {
            let text = match entry.envelope.as_ref().unwrap().event() {
                Event::Text(delta) => delta.text.clone(),
                other => other.as_str().to_owned(),
            };
            deliver.send(text).unwrap();
        }
    });
    (connection, Server { socket: BufReader::new(far), delivered })
}

impl Server {
    /// The next request, which must be a whole line. `None` once the client has hung up.
    pub(crate) async fn request(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.socket.read_line(&mut line).await.unwrap();
        (!line.is_empty()).then(|| serde_json::from_str(&line).unwrap())
    }

    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.socket.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Checks that a call works, with `before` written ahead of its reply.
    pub(crate) async fn round_trip(&mut self, connection: &Connection, before: impl AsRef<[u8]>) {
        let serve = async {
            let request = self.request().await.unwrap();
            self.write([before.as_ref(), reply(&request).as_bytes()].concat()).await;
        };
        let ping = echo("ping");
        assert_eq!(tokio::join!(connection.call(&ping), serve).0.unwrap(), "ping");
    }
}

pub(crate) fn reply(request: &Value) -> String {
    format!("{}\n", json!({ "id": request["id"], "result": request["params"]["say"] }))
}

/// A pushed delta, whose text is given as it stands between the quotes on the wire.
pub(crate) fn delta(text: &str) -> String {
    let event = format!(r#"{{"type":"text","text":"{text}"}}"#);
    let payload = format!(r#"{{"sessionId":"s","timestamp":"t","event":{event}}}"#);
    let entry = format!(r#"{{"id":1,"category":"runtime","payload":{payload}}}"#);
    format!(r#"{{"method":"runtime/event","params":{{"event":{entry}}}}}"#) + "\n"
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("it hangs")
}
