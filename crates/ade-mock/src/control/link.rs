//! The connection of a `Control`, and what it says.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::Control;
use crate::{Answer, transport};

/// The `mock/*` methods.
#[derive(Serialize, Deserialize)]
#[serde(tag = "method", content = "params")]
pub(crate) enum Request {
    #[serde(rename = "mock/holds")]
    Holds,
    #[serde(rename = "mock/release")]
    Release(Option<String>),
    #[serde(rename = "mock/cut")]
    Cut { mid_frame: bool },
    #[serde(rename = "mock/refuse")]
    Refuse(Option<Duration>),
    #[serde(rename = "mock/accept")]
    Accept,
    #[serde(rename = "mock/read")]
    Read(bool),
    #[serde(rename = "mock/store")]
    Store(bool),
    #[serde(rename = "mock/crash")]
    Crash,
    #[serde(rename = "mock/forget")]
    Forget(String),
    #[serde(rename = "mock/emit")]
    Emit { session: String, event: String, stored: bool },
    #[serde(rename = "mock/publish")]
    Publish(String),
    #[serde(rename = "mock/raw")]
    Raw(Vec<u8>),
    #[serde(rename = "mock/script")]
    Script(Value),
    #[serde(rename = "mock/answer")]
    Answer(String, Answer),
    #[serde(rename = "mock/provider")]
    Provider(String, Value),
    #[serde(rename = "mock/model")]
    Model(String, String, Value),
    #[serde(rename = "mock/seed")]
    Seed(String, Vec<String>),
    #[serde(rename = "mock/wake")]
    Wake { session: String, schedule: String, text: String },
    #[serde(rename = "mock/repair")]
    Repair(String),
    #[serde(rename = "mock/flush")]
    Flush,
    #[serde(rename = "mock/stored")]
    Stored(String),
    #[serde(rename = "mock/sessions")]
    Sessions,
    #[serde(rename = "mock/calls")]
    Calls(Option<String>),
    #[serde(rename = "mock/messages")]
    Messages,
    #[serde(rename = "mock/process")]
    Process,
}

impl Control {
    pub(super) async fn exchange(&self, request: &Request) -> io::Result<Value> {
        let mut slot = self.link.lock().await;
        if let Some(link) = slot.as_mut().filter(|link| !link.writing) {
            match link.exchange(request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => {
                    tracing::debug!(%error, "the mock is gone; looking for its successor")
                }
            }
        }
        *slot = None;
        let stream = BufReader::new(transport::connect(&self.endpoint).await?);
        slot.insert(Link { stream, line: Vec::new(), last_id: 0, writing: false })
            .exchange(request)
            .await
    }
}

pub(super) struct Link {
    stream: BufReader<transport::Client>,
    line: Vec<u8>,
    last_id: u64,
    /// Still true if a call was dropped with half its request written.
    writing: bool,
}

impl Link {
    async fn exchange(&mut self, request: &Request) -> io::Result<Value> {
        self.last_id += 1;
        let mut frame = serde_json::to_value(request)?;
        frame["jsonrpc"] = "2.0".into();
        frame["id"] = self.last_id.into();
        self.writing = true;
        self.stream.write_all(format!("{frame}\n").as_bytes()).await?;
        self.writing = false;
        loop {
            if self.stream.read_until(b'\n', &mut self.line).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let reply: Value = serde_json::from_slice(&std::mem::take(&mut self.line))?;
            if reply["id"] == self.last_id || (reply["id"].is_null() && reply["error"].is_object())
            {
                return Ok(reply);
            }
        }
    }
}
