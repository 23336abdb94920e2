//! `cargo xtask demo`: a conversation that outlives its client, or the chat page. It runs inside
//! the sandbox.
#![allow(clippy::print_stdout)]

use std::io::Write;

use ade_e2e::sandbox::leave_ctrl_c_to_child;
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
    /// Serve the chat page on the sandbox's published port.
    #[arg(long)]
    serve: bool,
}

/// A word for the page's visitor to write, the cue that it plays, and what that shows.
const TRICKS: [(&str, &str, &str); 6] = [
    ("count", "{{count 60 250}}", "a slow reply, to steer, stop or reload"),
    ("shell", "{{shell echo Hello from the sandbox}}", "a tool call"),
    ("approve", "{{escalate echo Thank you}}", "an approval"),
    ("question", "{{question}}", "a question"),
    ("think", "{{think}}", "reasoning"),
    ("fail", "{{fail 400}}", "a failed turn"),
];

#[tokio::main]
async fn main() -> Result<()> {
    let Options { mock, serve } = Options::parse();
    let runtime = if mock { Runtime::MockCurrent } else { Runtime::Real };
    let lab = Lab::new(Backend { runtime, agent: Agent::Codex }).await?;
    println!("Running on {}. The model is scripted: no account and no network.", lab.backend());
    if serve { serve_page(&lab).await } else { outlive_client(&lab).await }
}

async fn serve_page(lab: &Lab) -> Result<()> {
    const QUESTION: &str = "What can I try here?";
    let mut tour =
        String::from("I am scripted. I repeat what you write, unless it has a word of these:\n");
    for (word, cue, shows) in TRICKS {
        tour += &format!("\n`{word}` shows {shows}");
        lab.reply_to(word, &[cue]).await?;
    }
    lab.reply_to(QUESTION, &[&tour]).await?;
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("tour", lab.options().title("A short tour")).await?;
    thread.send(QUESTION).await?.finish().await?;
    ade.dispose().await?;

    println!("Open this address in a browser. Ctrl-C ends the demo, and its threads with it.");
    leave_ctrl_c_to_child()?;
    let status = lab.serve(lab.site().published_port().unwrap_or(0))?.status().await?;
    let is_stopped = status.code().is_none_or(|code| code == 0 || code > 128);
    ensure!(is_stopped, "ade-chat failed ({status})");
    lab.no_process_left().await
}

async fn outlive_client(lab: &Lab) -> Result<()> {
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
