//! `cargo xtask demo`: a conversation that outlives its client. It runs inside the sandbox.
#![allow(clippy::print_stdout)]

use std::io::Write;

use ade_e2e::{Agent, Backend, Lab, Runtime};
use ade_sdk::{Event, Thread};
use anyhow::{Result, ensure};
use clap::Parser;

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
    lab.reply_to("Count", &["{{count 10 120}}"]).await?;
    lab.reply_to("What did I tell you", &["{{recall}}"]).await?;

    let (ade, thread) = lab.open("demo").await?;
    converse(&thread, "My order is number 7.").await?;
    converse(&thread, "Count to ten.").await?;
    ade.dispose().await?;

    println!("\nThe client and the runtime have stopped. Starting both again.");
    let (ade, thread) = lab.open("demo").await?;
    let reply = converse(&thread, "What did I tell you?").await?;
    ensure!(reply.contains("number 7"), "the thread forgot the first message");
    println!("\nThe thread remembers, and has used {} tokens.", thread.usage().total_tokens);
    ade.dispose().await?;
    lab.no_process_left().await
}

async fn converse(thread: &Thread, message: &str) -> Result<String> {
    print!("\nyou:   {message}\nagent: ");
    std::io::stdout().flush()?;
    let mut turn = thread.send(message).await?;
    while let Some(envelope) = turn.next().await {
        if let Event::Text(delta) = envelope.event() {
            print!("{}", delta.text);
            std::io::stdout().flush()?;
        }
    }
    println!();
    Ok(turn.finish().await?.text)
}
