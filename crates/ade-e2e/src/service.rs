//! The manual's support service, on a lab.

#[path = "../../ade-sdk/examples/service.rs"]
#[expect(dead_code, reason = "the lab stands in for its `main`")]
mod example;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::Lab;

/// The running example.
#[derive(Debug)]
pub struct Service {
    /// Where it listens, on loopback.
    pub address: SocketAddr,
    /// Its audit log.
    pub audit_log: PathBuf,
    stop: CancellationToken,
    served: JoinHandle<Result<()>>,
}

impl Service {
    /// Starts it, and waits until it answers.
    pub async fn start(lab: &Lab) -> Result<Self> {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0").await?, CancellationToken::new());
        let (address, audit_log) = (listener.local_addr()?, lab.dir().join("audit.jsonl"));
        let (client, log) =
            ((lab.builder(), lab.options()), tokio::fs::File::create(&audit_log).await?);
        let serving = example::serve(client, log, listener, stop.clone().cancelled_owned());
        let served = tokio::spawn(async { serving.await.map_err(|error| anyhow!(error)) });
        let service = Self { address, audit_log, stop, served };
        match service.request("GET /stats", "", &Value::Null).await {
            Ok(_) => Ok(service),
            Err(error) => service.stop().await.and(Err(error)),
        }
    }

    /// The status and the whole body that a customer gets for a method and a path.
    pub async fn request(&self, line: &str, customer: &str, body: &Value) -> Result<(u16, String)> {
        let (mut socket, body) = (TcpStream::connect(self.address).await?, body.to_string());
        let head = format!("x-customer: {customer}\r\ncontent-type: application/json");
        let request =
            format!("{line} HTTP/1.0\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        socket.write_all(request.as_bytes()).await?;
        let mut response = String::new();
        socket.read_to_string(&mut response).await?;
        let (head, body) = response.split_once("\r\n\r\n").context("the response has no body")?;
        Ok((head.split(' ').nth(1).context("the response has no status")?.parse()?, body.into()))
    }

    /// Posts a customer's message as `useChat` does.
    pub async fn say(&self, customer: &str, id: &str, text: &str) -> Result<(u16, String)> {
        let message = json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]});
        self.request("POST /api/chat", customer, &json!({"id": customer, "messages": [message]}))
            .await
    }

    /// Shuts it down.
    pub async fn stop(self) -> Result<()> {
        self.stop.cancel();
        self.served.await?
    }
}
