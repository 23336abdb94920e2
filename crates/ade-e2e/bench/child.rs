//! The clients that run in a process of their own, so that their memory can be told apart.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

use ade_sdk::{Ade, Event, OpenOptions, Provider};
use anyhow::{Context, Result, bail};
use clap::Subcommand;
use futures_util::{StreamExt, stream};

use crate::report::timed;

#[derive(Subcommand)]
pub(crate) enum Role {
    /// Opens threads and prints their ids. Then prints a line each time it has read `batch` events.
    Subscriber { home: PathBuf, socket: PathBuf, threads: usize, batch: usize },
    /// Exports a key, and prints the events, the milliseconds and its peak megabytes.
    Exporter { home: PathBuf, socket: PathBuf, key: String },
}

impl Role {
    pub(crate) async fn play(self) -> Result<()> {
        match self {
            Self::Subscriber { home, socket, threads, batch } => {
                subscribe(Ade::builder(home).attach(socket).start().await?, threads, batch).await
            }
            Self::Exporter { home, socket, key } => {
                export(Ade::builder(home).attach(socket).start().await?, &key).await
            }
        }
    }
}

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

async fn export(ade: Ade, key: &str) -> Result<()> {
    let (events, millis) = timed(async {
        let (mut transcript, mut events) = (ade.threads().export(key).await?, 0);
        while let Some(envelope) = transcript.next().await {
            black_box(envelope?.json());
            events += 1;
        }
        anyhow::Ok(events)
    })
    .await?;
    println!("{events} {millis} {}", megabytes(std::process::id(), "VmHWM")?);
    Ok(())
}

/// A running child and what it prints. Dropping it kills it.
pub(crate) struct Child {
    process: std::process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let spawned = command.stdout(Stdio::piped()).spawn();
        let mut process = spawned.with_context(|| format!("the sandbox has no {program}"))?;
        let lines = BufReader::new(process.stdout.take().context("no output")?).lines();
        Ok(Self { process, lines })
    }

    /// This program again, in a [`Role`].
    pub(crate) fn client(role: &str, home: &Path, socket: &Path, rest: &[String]) -> Result<Self> {
        Self::spawn(
            Command::new(std::env::current_exe()?).arg(role).args([home, socket]).args(rest),
        )
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    /// The words of its next line.
    pub(crate) fn words(&mut self) -> Result<Vec<String>> {
        let line = self.lines.next().context("the measured process has ended")??;
        Ok(line.split(' ').map(Into::into).collect())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("could not end process {}: {error}", self.id());
        }
    }
}

/// A size from a process's status, in millions of bytes.
pub(crate) fn megabytes(pid: u32, field: &str) -> Result<f64> {
    Ok(status(Path::new(&format!("/proc/{pid}")), field)? * 1024.0 / 1e6)
}

/// How often the process's threads have gone to sleep, and so how often they were woken.
pub(crate) fn wake_ups(pid: u32) -> Result<f64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))?;
    threads.map(|thread| status(&thread?.path(), "voluntary_ctxt_switches")).sum()
}

fn status(process: &Path, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(process.join("status")).context("this needs Linux")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Ok(value.with_context(|| format!("the process has no {field}"))?.parse()?)
}
