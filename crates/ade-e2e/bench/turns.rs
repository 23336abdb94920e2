//! What the client adds to a turn on the real runtime, in time and in what the model is sent.

use std::process::Stdio;
use std::time::Duration;

use ade_e2e::raw::RawRuntime;
use ade_e2e::{Agent, Backend, Lab};
use ade_sdk::{Fallback, PermissionPolicy};
use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::sleep;

use crate::report::{Row, Target, interleave, timed};

/// A runtime asks the model for titles and status lines within this time of a turn.
const AFTERMATH: Duration = Duration::from_secs(2);

pub(crate) async fn bytes() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (agent, measure) in [
        (Agent::Codex, "Sent to the model in five turns on Codex"),
        (Agent::Claude, "Sent to the model in five turns on Claude"),
    ] {
        let lab = Lab::new(Backend::real(agent)).await?;
        let (ade, thread) = lab.open("a").await?;
        for turn in 1..=5 {
            thread.send(format!("Where is order {turn}?")).await?.finish().await?;
            sleep(AFTERMATH).await;
        }
        ade.dispose().await?;
        let samples = lab.model().bytes().map(|bytes| vec![bytes as f64 / 1e3]);
        rows.push(Row::ratio(measure, "kB", samples, "The turns' own", Target::AtMost(1.0)));
    }
    Ok(rows)
}

/// Each turn runs a command. The client judges it by a policy, and the other side asks nobody.
pub(crate) async fn warm() -> Result<Vec<Row>> {
    const MESSAGE: &str = "{{shell echo hi}}";
    let backend = Backend::real(Agent::Codex);
    let (ours, theirs) = (Lab::new(backend).await?, Lab::new(backend).await?);
    let ade = ours.builder().start().await?;
    let policy = PermissionPolicy::new(Fallback::Deny).allow_tool("Bash");
    let thread = ade.threads().open("a", ours.options().permissions(policy)).await?;
    let mut runtime = RawRuntime::spawn(&theirs, Stdio::null)?;
    let mut socket = runtime.connect().await?;
    socket.handshake().await?;
    socket.subscribe().await?;
    let session = socket.create(&theirs, json!({"permissionMode": "full-auto"})).await?;

    let settled = async |(text, millis): (String, f64)| {
        ensure!(text.lines().any(|line| line.ends_with("hi")), "the reply was {text:?}");
        sleep(AFTERMATH).await;
        Ok(millis)
    };
    let client = async || {
        let (reply, millis) = timed(async { thread.send(MESSAGE).await?.finish().await }).await?;
        settled((reply.text, millis)).await
    };
    let raw = async || {
        let (events, millis) = timed(socket.turn(&session, MESSAGE)).await?;
        settled((events.text(), millis)).await
    };
    let samples = interleave((2, 15), client, raw).await?;
    ade.dispose().await?;
    runtime.stop().await?;
    let measure = "A warm Codex turn with a command";
    Ok(vec![Row::ratio(measure, "ms", samples, "Raw socket", Target::AtMost(1.1))])
}
