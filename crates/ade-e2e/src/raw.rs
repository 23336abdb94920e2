//! The least that can start a runtime and talk to it: for recordings, and as a baseline.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
#[cfg(unix)]
use tokio::net::UnixStream as Socket;
#[cfg(windows)]
use tokio::net::windows::named_pipe::NamedPipeClient as Socket;
use tokio::process::{Child, Command};

use crate::lab::{Lab, Process, processes};

const POLL: Duration = Duration::from_millis(5);

/// A runtime started by hand. Dropping it kills it.
#[derive(Debug)]
pub struct RawRuntime {
    child: Child,
    socket: PathBuf,
}

impl RawRuntime {
    /// Starts the lab's runtime on the lab's home. Its output goes to `output`.
    pub fn spawn(lab: &Lab, output: impl Fn() -> Stdio) -> Result<Self> {
        let (package, socket) = (lab.runtime(), lab.dir().join("raw.sock"));
        let is_package = package.is_dir();
        let mut command =
            Command::new(if is_package { package.join("bin/ade") } else { package.into() });
        command
            .args(["runtime", "run", "--profile", "embedded", "--socket"])
            .arg(&socket)
            .current_dir(lab.dir())
            .env_clear()
            .envs(lab.env())
            // Marks whatever it starts.
            .env("LAB_RAW_SOCKET", &socket)
            .env("ADE_HOME", lab.home())
            .env("ADE_DEFAULT_ROLE", "agent")
            .env("ADE_EMBEDDED_PARENT_PID", std::process::id().to_string());
        if is_package {
            command.env("ADE_RUNTIME_ROOT", package.join("native"));
            command.env("ADE_RUNTIME_NODE_MODULES", package.join("native/node_modules"));
        }
        command.stdin(Stdio::null()).stdout(output()).stderr(output()).kill_on_drop(true);
        Ok(Self { child: command.spawn().context("could not start the runtime")?, socket })
    }

    /// Where it listens.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Connects as soon as it listens.
    pub async fn connect(&mut self) -> Result<RawClient> {
        loop {
            if let Ok(client) = RawClient::connect(&self.socket).await {
                return Ok(client);
            }
            if let Some(status) = self.child.try_wait()? {
                bail!("the runtime ended before it listened ({status})");
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Asks it to stop, waits until it has, and kills what it leaves: OpenCode outlives it.
    pub async fn stop(mut self) -> Result<()> {
        let mut client = self.connect().await?;
        client.handshake().await?;
        // The runtime may close the socket in place of a reply.
        client.write("shutdown", Value::Null).await?;
        let status = self.child.wait().await?;
        ensure!(status.success(), "the runtime stopped badly ({status})");
        while processes::of(&self.socket)?.into_iter().filter(Process::kill).count() > 0 {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

/// One connection, with one call at a time. It reads only while it is asked for something.
#[derive(Debug)]
pub struct RawClient {
    socket: BufReader<Socket>,
    line: Vec<u8>,
    last_id: u64,
    envelopes: VecDeque<Value>,
    recording: Option<String>,
}

impl RawClient {
    /// Connects to a runtime that listens.
    pub async fn connect(path: &Path) -> Result<Self> {
        #[cfg(unix)]
        let socket = Socket::connect(path).await?;
        #[cfg(windows)]
        let socket = tokio::net::windows::named_pipe::ClientOptions::new().open(path)?;
        Ok(Self::new(socket))
    }

    /// Takes over a connection on which nothing has been said.
    pub fn new(socket: Socket) -> Self {
        let (socket, envelopes) = (BufReader::new(socket), VecDeque::new());
        Self { socket, line: Vec::new(), last_id: 0, envelopes, recording: None }
    }

    /// Keeps every frame from now on.
    pub fn record(&mut self) {
        self.recording = Some(String::new());
    }

    /// The kept frames as `{"dir","frame"}` lines, the incoming ones byte for byte.
    pub fn recording(&self) -> &str {
        self.recording.as_deref().unwrap_or_default()
    }

    /// Shakes hands, and returns what the runtime says of itself.
    pub async fn handshake(&mut self) -> Result<Value> {
        let identity = json!({"role": "agent", "callerId": "ade-sdk:1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "clientName": "raw", "identity": identity});
        let info = self.request("ade/initialize", hello).await?;
        self.request("ade/initialized", Value::Null).await?;
        Ok(info)
    }

    /// Subscribes to the events of every chat from now on.
    pub async fn subscribe(&mut self) -> Result<Value> {
        let params = json!({"category": "runtime", "replay": false});
        self.request("personalChats.subscribeEvents", params).await
    }

    /// Calls a method. An error reply is an `Err`.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        let id = self.write(method, params).await?;
        loop {
            let Some(mut reply) = self.read().await?.filter(|reply| reply["id"] == id) else {
                continue;
            };
            ensure!(reply["error"].is_null(), "{method} failed: {}", reply["error"]);
            return Ok(reply["result"].take());
        }
    }

    /// Calls a chat action, and returns its inner result.
    pub async fn call(&mut self, action: &str, args: Value) -> Result<Value> {
        let params = json!({"action": action, "args": args});
        Ok(self.request("personalChats.call", params).await?["result"].take())
    }

    /// Creates a chat on the lab's model, with further `create` options. Returns its session id.
    pub async fn create(&mut self, lab: &Lab, mut options: Value) -> Result<String> {
        options["provider"] = lab.provider().into();
        options["model"] = lab.model_id().into();
        // An OpenCode id is not recognised in `model` alone.
        options["modelId"] = lab.model_id().into();
        let summary = self.call("create", options).await?;
        Ok(summary["sessionId"].as_str().context("the summary has no session id")?.into())
    }

    /// Sends a message, without waiting for its turn.
    pub async fn send(&mut self, session: &str, text: &str) -> Result<()> {
        self.call("send", json!({"sessionId": session, "text": text})).await.map(drop)
    }

    /// The next chat envelope of any session.
    async fn next_envelope(&mut self) -> Result<Value> {
        loop {
            match self.envelopes.pop_front() {
                Some(envelope) => return Ok(envelope),
                None => drop(self.read().await?),
            }
        }
    }

    /// The session's events up to and including the next of this type, or the next `done`.
    pub async fn until(&mut self, session: &str, kind: &str) -> Result<Events> {
        let mut events = Vec::new();
        loop {
            let mut envelope = self.next_envelope().await?;
            if envelope["sessionId"] == session {
                let event = envelope["event"].take();
                let is_last = event["type"] == kind || event["type"] == "done";
                events.push(event);
                if is_last {
                    return Ok(Events(events));
                }
            }
        }
    }

    /// Sends a message and reads its turn to the end.
    pub async fn turn(&mut self, session: &str, text: &str) -> Result<Events> {
        self.send(session, text).await?;
        self.until(session, "done").await
    }

    async fn write(&mut self, method: &str, params: Value) -> Result<u64> {
        self.last_id += 1;
        let mut frame = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method});
        if !params.is_null() {
            frame["params"] = params;
        }
        let line = format!("{frame}\n");
        keep(&mut self.recording, "out", line.as_bytes())?;
        self.socket.write_all(line.as_bytes()).await?;
        Ok(self.last_id)
    }

    /// Reads one frame. A chat envelope is queued, and a reply is returned.
    async fn read(&mut self) -> Result<Option<Value>> {
        self.socket.read_until(b'\n', &mut self.line).await?;
        ensure!(self.line.ends_with(b"\n"), "the runtime closed the connection");
        keep(&mut self.recording, "in", &self.line)?;
        let frame = crate::json::parse(&self.line);
        self.line.clear();
        let mut frame = frame?;
        let Some(payload) = frame.pointer_mut("/params/event/payload") else {
            return Ok(Some(frame));
        };
        if payload["sessionId"].is_string() && payload["event"]["type"].is_string() {
            self.envelopes.push_back(payload.take());
        }
        Ok(None)
    }
}

fn keep(recording: &mut Option<String>, direction: &str, line: &[u8]) -> Result<()> {
    if let Some(recording) = recording {
        let frame = str::from_utf8(line)?.trim_end_matches('\n');
        recording.push_str(&format!("{{\"dir\":\"{direction}\",\"frame\":{frame}}}\n"));
    }
    Ok(())
}

/// A run of one session's events.
#[derive(Clone, Debug)]
pub struct Events(pub Vec<Value>);

impl Events {
    /// Their text deltas, joined.
    pub fn text(&self) -> String {
        let deltas = self.0.iter().filter(|event| event["type"] == "text");
        deltas.filter_map(|event| event["text"].as_str()).collect()
    }

    /// The event that ended the run.
    pub fn last(&self) -> &Value {
        self.0.last().unwrap_or(&Value::Null)
    }
}
