//! The measured client. It is a package of its own, so that it has the facade's default features and
//! nothing of the lab.
#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use ade_sdk::{
    Ade, AutoRestart, ClientEvent, Decision, Event, OpenOptions, Origin, Provider, TransportState,
};
use anyhow::{Result, bail, ensure};
use futures_util::{StreamExt, stream};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let attach = |home, socket| Ade::builder(home).attach(socket).start();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["subscriber", home, socket, threads, batch] => {
            subscribe(attach(home, socket).await?, threads.parse()?, batch.parse()?).await
        }
        ["exporter", home, socket, key] => export(attach(home, socket).await?, key).await,
        ["service", home, socket, keys] => {
            let at_once = AutoRestart::new().backoff(Duration::ZERO);
            let ade = Ade::builder(home).attach(socket).auto_restart(at_once).start().await?;
            serve(ade, keys.parse()?).await
        }
        _ => bail!("this is a part of `cargo xtask bench`"),
    }
}

/// Opens threads and prints their ids. Then prints a line each time it has read `batch` events.
async fn subscribe(ade: Ade, count: usize, batch: usize) -> Result<()> {
    let mut threads = Vec::new();
    for key in 0..count {
        let options = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5");
        threads.push(ade.threads().open(&format!("thread-{key}"), options).await?);
    }
    let mut events = match &threads[..] {
        [only] => only.events().left_stream(),
        all => stream::select_all(all.iter().map(|thread| thread.events())).right_stream(),
    };
    println!("{}", threads.iter().map(|thread| thread.id()).collect::<Vec<_>>().join(" "));
    let mut read = 0;
    while let Some(envelope) = events.next().await {
        match envelope.event() {
            Event::Gap(gap) => bail!("the subscriber missed {:?} events", gap.missed),
            // The mark of half an emoji is the client's own, and was never sent.
            Event::Text(_) if envelope.sequence().is_none() => continue,
            Event::Text(delta) => black_box(delta.text.as_str()),
            other => black_box(other.as_str()),
        };
        read += 1;
        if read % batch == 0 {
            println!("{read}");
        }
    }
    Ok(())
}

/// Prints the events and the milliseconds, and stays for its memory to be read.
async fn export(ade: Ade, key: &str) -> Result<()> {
    let start = Instant::now();
    let (mut transcript, mut events) = (ade.threads().export(key).await?, 0);
    while let Some(envelope) = transcript.next().await {
        black_box(envelope?.json());
        events += 1;
    }
    println!("{events} {}", start.elapsed().as_secs_f64() * 1e3);
    std::future::pending().await
}

/// Keeps one thread open, gives `count` others a turn each, and prints a line. Then prints one each
/// time that it has reconnected and the runtime has taken a message.
async fn serve(ade: Ade, count: usize) -> Result<()> {
    let options = || OpenOptions::new().on_request(async |_, _| Decision::Reject);
    let kept = ade.threads().open("kept", options()).await?;
    for key in (0..count).map(|key| format!("key-{key}")) {
        let thread = ade.threads().open(&key, options()).await?;
        ensure!(thread.origin() == Origin::Resumed, "{key} was not resumed");
        thread.send("Hello").await?.finish().await?;
    }
    let mut events = ade.events();
    println!("{count}");
    while let Some(event) = events.next().await {
        if let ClientEvent::Transport { state: TransportState::Reconnected, .. } = event {
            let turn = kept.send("Hello").await?;
            println!("back");
            turn.finish().await?;
        }
    }
    Ok(())
}
