//! `cargo xtask demo`: a conversation that outlives its client. It runs inside the sandbox.
#![allow(clippy::print_stdout)]

use std::io::Write;
use std::process::Stdio;

use ade_e2e::raw::{RawClient, RawRuntime};
use ade_e2e::{Agent, Backend, Lab, Runtime};
use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;

/// Holds a conversation with a scripted model.
#[derive(Parser)]
struct Options {
    /// Use the mock runtime.
    #[arg(long)]
    mock: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let runtime = if Options::parse().mock { Runtime::MockCurrent } else { Runtime::Real };
    let lab = Lab::new(Backend { runtime, agent: Agent::Codex }).await?;
    println!("Running on {}. The model is scripted: no account and no network.", lab.backend());

    let (runtime, mut client) = start(&lab).await?;
    let session = client.create(&lab, json!({})).await?;
    ask(&mut client, &session, "My order is number 7.").await?;
    // Reading the history makes the runtime write it out.
    client.call("getEventHistory", json!({"sessionId": session, "maxEvents": 1})).await?;
    runtime.stop().await?;

    println!("\nRestarting the runtime.");
    let (runtime, mut client) = start(&lab).await?;
    let reply = ask(&mut client, &session, "What did I tell you? {{recall}}").await?;
    ensure!(reply.contains("number 7"), "the thread forgot the first message");
    runtime.stop().await?;
    lab.no_process_left().await
}

async fn start(lab: &Lab) -> Result<(RawRuntime, RawClient)> {
    let mut runtime = RawRuntime::spawn(lab, Stdio::null)?;
    let mut client = runtime.connect().await?;
    client.handshake().await?;
    client.subscribe().await?;
    Ok((runtime, client))
}

async fn ask(client: &mut RawClient, session: &str, message: &str) -> Result<String> {
    print!("\nyou:   {message}\nagent: ");
    client.send(session, message).await?;
    let mut reply = String::new();
    loop {
        let events = client.until(session, "text").await?;
        print!("{}", events.text());
        std::io::stdout().flush()?;
        reply.push_str(&events.text());
        if events.last()["type"] == "done" {
            println!();
            return Ok(reply);
        }
    }
}
