//! The measures on the real runtime.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use ade_e2e::raw::{RawClient, RawRuntime};
use ade_e2e::{Agent, Backend, Lab};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::child::{Child, megabytes};
use crate::recorded::recordings;
use crate::report::{Row, Target, interleave, timed, turns};

/// Where the runtime keeps a session's events, under its home.
const TRANSCRIPTS: &str = "personal-chats/state/.ade/transcripts/chat";

async fn lab() -> Result<Lab> {
    Lab::new(Backend::real(Agent::Codex)).await
}

/// From a task, as in a server. A call from outside the runtime's threads has two more to wake.
pub(crate) async fn round_trip() -> Result<Vec<Row>> {
    let lab = lab().await?;
    let (ade, thread) = lab.open("a").await?;
    let mut socket = BufReader::new(UnixStream::connect(lab.socket()?)?);
    let mut reply = String::new();
    let mut exchange = move |request: &str, expected: &str| {
        socket.get_mut().write_all(request.as_bytes())?;
        reply.clear();
        socket.read_line(&mut reply)?;
        ensure!(reply.contains(expected), "the runtime answered {reply}");
        Ok(())
    };
    let line = |method, params| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    };
    let hello = json!({"protocolVersion": "2025-06-18", "identity": {"role": "agent"}});
    exchange(&line("ade/initialize", hello), "runtimeInfo")?;
    let call = json!({"action": "getSummary", "args": {"sessionId": thread.id()}});
    let request = line("personalChats.call", call);

    let samples = tokio::spawn(async move {
        let mut samples = [Vec::new(), Vec::new()];
        for (side, counts) in turns(2_000, 5_000) {
            let millis = match side {
                0 => timed(thread.summary()).await?.1,
                _ => timed(async { exchange(&request, "laneId") }).await?.1,
            };
            samples[side].extend(counts.then_some(millis));
        }
        anyhow::Ok(samples)
    });
    let samples = samples.await??;
    ade.dispose().await?;
    let measure = "A `getSummary` round trip";
    Ok(vec![Row::ratio(measure, "ms", samples, "Raw socket", Target::AtMost(1.15))])
}

pub(crate) async fn start() -> Result<Vec<Row>> {
    let lab = lab().await?;
    let client = async || {
        let (ade, millis) = timed(lab.builder().start()).await?;
        ade.dispose().await?;
        lab.no_process_left().await?;
        Ok(millis)
    };
    let by_hand = async || {
        let (runtime, millis) = timed(start_by_hand(&lab)).await?;
        runtime.stop().await?;
        lab.no_process_left().await?;
        Ok(millis)
    };
    let samples = interleave((1, 25), client, by_hand).await?;
    Ok(vec![Row::ratio("`start()`", "ms", samples, "By hand", Target::AtMost(1.05))])
}

async fn start_by_hand(lab: &Lab) -> Result<RawRuntime> {
    let runtime = RawRuntime::spawn(lab, Stdio::null)?;
    let connect = async {
        loop {
            match RawClient::connect(runtime.socket()).await {
                Ok(client) => return client,
                Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    };
    let connected = tokio::time::timeout(Duration::from_secs(60), connect).await;
    let mut client = connected.context("the runtime never listened")?;
    client.handshake().await?;
    client.subscribe().await?;
    Ok(runtime)
}

pub(crate) async fn export() -> Result<Vec<Row>> {
    const LONG: (&str, usize) = ("long", 100_000);
    const SHORT: (&str, usize) = ("short", 10_000);
    let (lab, recordings) = (lab().await?, recordings()?);
    let stored = recordings.iter().flatten().filter(|event| event.is_stored()).cycle();
    let ade = lab.builder().start().await?;
    for (key, count) in [LONG, SHORT] {
        let session = ade.threads().open(key, lab.options()).await?.id();
        let path = lab.home().join(TRANSCRIPTS).join(format!("{session}.jsonl"));
        let mut file = BufWriter::new(File::create(path)?);
        for (sequence, event) in (1..).zip(stored.clone().take(count)) {
            writeln!(file, "{}", event.envelope(&session, sequence))?;
        }
        file.flush()?;
    }

    let socket = lab.socket()?;
    let export = |(key, count): (&str, usize)| {
        let mut client = Child::client("exporter", &lab.home(), &socket, &[key.into()])?;
        let words = client.words()?;
        ensure!(words[0] == count.to_string(), "{} of {count} events were exported", words[0]);
        Ok((words[1].parse::<f64>()?, megabytes(client.id(), "VmHWM")?))
    };
    let samples = interleave((1, 7), async || export(LONG), async || export(SHORT)).await?;
    ade.dispose().await?;
    let [long, short]: [(Vec<_>, Vec<_>); 2] = samples.map(|side| side.into_iter().unzip());
    let row = |measure, unit, samples, most| {
        Row::ratio(measure, unit, samples, "10,000 events", Target::AtMost(most))
    };
    Ok(vec![
        row("Exporting 100,000 events", "ms", [long.0, short.0], 12.0),
        row("Peak memory of that export", "MB", [long.1, short.1], 1.25),
    ])
}
