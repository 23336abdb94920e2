//! What pushed events cost: in time next to Node, and in memory.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::child::{Child, SETTLING, megabytes, wake_ups};
use crate::feeder::Feeder;
use crate::recorded::{at_least, recordings};
use crate::report::{Row, Target, interleave};

const BASELINE: &str = "crates/ade-e2e/bench/baseline.js";
const IDLING: Duration = Duration::from_secs(10);

async fn subscriber(threads: usize, events_each: usize) -> Result<Feeder> {
    let arguments = [threads, threads * events_each].map(|number| number.to_string());
    Feeder::start(|home, socket| Child::client("subscriber", home, socket, &arguments)).await
}

pub(crate) async fn throughput() -> Result<Vec<Row>> {
    let recordings = recordings()?;
    let events = at_least(&recordings, 100_000);
    let mut client = subscriber(1, events.len()).await?;
    let mut node = Feeder::start(|_, socket| {
        Child::spawn(Command::new("node").arg(BASELINE).arg(socket).arg(events.len().to_string()))
    })
    .await?;
    let rate = |feeder: &mut Feeder| Ok(events.len() as f64 / 1e3 / feeder.feed(&events)?);
    let samples = interleave((3, 31), async || rate(&mut client), async || rate(&mut node)).await?;
    let measure = "Events from the socket to a typed subscriber";
    Ok(vec![Row::ratio(measure, "k/s", samples, "Node", Target::AtLeast(1.2))])
}

pub(crate) async fn memory() -> Result<Vec<Row>> {
    let recordings = recordings()?;
    let events = at_least(&recordings, 1_000);
    let (mut clients, mut resident, mut code) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..5 {
        let mut client = subscriber(100, 1).await?;
        // A round at a time, since an unread backlog is the reader's memory and not the client's.
        events.iter().try_for_each(|event| client.feed(&[event]).map(drop))?;
        resident.push(megabytes(client.reader.id(), "VmRSS")?);
        code.push(megabytes(client.reader.id(), "RssFile")?);
        clients.push(client);
    }
    let activity = || -> Result<f64> {
        clients.iter().map(|one| Ok(one.calls() as f64 + wake_ups(one.reader.id())?)).sum()
    };
    sleep(SETTLING).await;
    let before = activity()?;
    sleep(IDLING).await;
    let since = (activity()? - before).abs();
    Ok(vec![
        Row::limit("Memory with 100 threads after 100,000 events", "MB", resident, 15.0).of_which(
            "mapped code",
            "MB",
            code,
        ),
        Row::limit("Calls and wake-ups in 10 idle seconds", "in all", vec![since], 0.0),
    ])
}
