//! A client with no cleverness, which keeps everything in the order that it came.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use ade_mock::{Mock, Script};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
#[cfg(unix)]
use tokio::net::UnixStream as Stream;
#[cfg(windows)]
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient as Stream};

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("nothing happened")
}

/// A mock, and a subscribed client with one session.
pub(crate) async fn start(script: Script, provider: &str) -> (Mock, Raw) {
    let mock = Mock::start(script).await.unwrap();
    let mut raw = Raw::join(mock.endpoint(), "").await;
    raw.create(provider, json!({})).await;
    (mock, raw)
}

pub(crate) struct Raw {
    stream: BufReader<Stream>,
    last_id: u64,
    /// Envelopes that came while a reply was awaited.
    pub(crate) early: VecDeque<Value>,
    pub(crate) session: String,
    pub(crate) handshake: Value,
    pub(crate) subscription: Value,
}

impl Raw {
    pub(crate) async fn connect(endpoint: &Path) -> std::io::Result<Self> {
        #[cfg(unix)]
        let stream = Stream::connect(endpoint).await?;
        #[cfg(windows)]
        let stream = ClientOptions::new().open(endpoint)?;
        Ok(Self {
            stream: BufReader::new(stream),
            last_id: 0,
            early: VecDeque::new(),
            session: String::new(),
            handshake: Value::Null,
            subscription: Value::Null,
        })
    }

    pub(crate) async fn join(endpoint: &Path, session: &str) -> Self {
        let mut raw = Self::connect(endpoint).await.unwrap();
        raw.session = session.into();
        raw.handshake = raw.request("ade/initialize", json!({})).await["result"].take();
        let params = json!({"category": "runtime", "replay": false});
        raw.subscription =
            raw.request("personalChats.subscribeEvents", params).await["result"].take();
        raw
    }

    pub(crate) async fn create(&mut self, provider: &str, mut options: Value) {
        let model = match provider {
            "claude" => "anthropic/claude-sonnet-5",
            "codex" => "openai/gpt-5.5",
            _ => "opencode/ollama/lab-model",
        };
        (options["provider"], options["model"], options["modelId"]) =
            (provider.into(), model.into(), model.into());
        self.session = self.act("create", options).await["sessionId"].as_str().unwrap().into();
    }

    /// With its newline, if it has one. Empty when the connection has closed.
    pub(crate) async fn line(&mut self) -> String {
        let mut line = Vec::new();
        soon(self.stream.read_until(b'\n', &mut line)).await.unwrap();
        String::from_utf8_lossy(&line).into()
    }

    async fn frame(&mut self) -> Value {
        let mut frame: Value = serde_json::from_str(&self.line().await).unwrap();
        let payload = frame.pointer_mut("/params/event/payload").map(Value::take);
        self.early.extend(payload.filter(|payload| payload["timestamp"].is_string()));
        frame
    }

    async fn write(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let frame =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.stream.write_all(format!("{frame}\n").as_bytes()).await.unwrap();
        self.last_id
    }

    /// Drops other replies.
    pub(crate) async fn reply(&mut self, id: u64) -> Value {
        loop {
            let frame = self.frame().await;
            if frame["id"] == id {
                return frame;
            }
        }
    }

    pub(crate) async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.write(method, params).await;
        self.reply(id).await
    }

    /// Calls an action of the session, and does not wait.
    pub(crate) async fn begin(&mut self, action: &str, mut args: Value) -> u64 {
        args["sessionId"] = self.session.as_str().into();
        self.write("personalChats.call", json!({"action": action, "args": args})).await
    }

    pub(crate) async fn act(&mut self, action: &str, args: Value) -> Value {
        let id = self.begin(action, args).await;
        let mut reply = self.reply(id).await;
        assert_eq!(reply["error"], Value::Null, "{action}");
        reply["result"]["result"].take()
    }

    pub(crate) async fn refusal(&mut self, action: &str, args: Value) -> String {
        let id = self.begin(action, args).await;
        self.reply(id).await["error"]["message"].as_str().expect("a refusal").into()
    }

    pub(crate) async fn send(&mut self, text: &str) {
        self.act("send", json!({"text": text})).await;
    }

    /// The envelopes up to and including the next one of this type.
    pub(crate) async fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut envelopes: Vec<Value> = Vec::new();
        while envelopes.last().is_none_or(|last| last["event"]["type"] != kind) {
            match self.early.pop_front() {
                Some(envelope) => envelopes.push(envelope),
                None => drop(self.frame().await),
            }
        }
        envelopes
    }

    /// The next event of this type.
    pub(crate) async fn next(&mut self, kind: &str) -> Value {
        self.until(kind).await.pop().unwrap()["event"].take()
    }

    /// Sends a message and returns the reply's text.
    pub(crate) async fn ask(&mut self, text: &str) -> String {
        self.send(text).await;
        text_of(&self.until("done").await)
    }
}

pub(crate) fn text_of(envelopes: &[Value]) -> String {
    let deltas =
        envelopes.iter().map(|envelope| &envelope["event"]).filter(|event| event["type"] == "text");
    deltas.map(|event| event["text"].as_str().unwrap()).collect()
}

/// The events that mark a turn's course, with `?` on those that name no turn.
pub(crate) fn outline<'a>(envelopes: impl IntoIterator<Item = &'a Value>) -> String {
    let words = envelopes.into_iter().map(|envelope| &envelope["event"]).filter_map(|event| {
        let word = match event["type"].as_str()? {
            "status" => event["turnStatus"].as_str()?,
            kind @ ("user_message" | "text" | "error" | "done") => kind,
            _ => return None,
        };
        Some(format!("{word}{}", if event["turnId"].is_null() { "?" } else { "" }))
    });
    words.collect::<Vec<_>>().join(" ")
}

pub(crate) async fn model_saw(mock: &Mock) -> Vec<String> {
    mock.control().messages().await.unwrap().into_iter().map(|message| message.text).collect()
}
