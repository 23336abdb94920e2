//! Whether opening a thread costs more as the store or the thread grows. The runtime is the mock,
//! whose quick answers leave the client's share in view.

use std::fs;
use std::path::{Path, PathBuf};

use ade_mock::{Mock, Script};
use ade_sdk::{Ade, Budget, OpenOptions, Origin, Provider, Thread};
use anyhow::{Result, ensure};
use serde_json::Value;

use crate::recorded::{Recorded, recordings};
use crate::report::{Row, Target, interleave, timed};

const KEYS_WITH_SESSION: usize = 100;

async fn attach(mock: &Mock, home: &Path) -> Result<Ade> {
    Ok(Ade::builder(home).attach(mock.endpoint()).start().await?)
}

fn options() -> OpenOptions {
    OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5")
}

/// Times a started client's first opening of `key`.
async fn resume(ade: &Ade, key: &str) -> Result<(Thread, f64)> {
    let (thread, millis) = timed(ade.threads().open(key, OpenOptions::new())).await?;
    ensure!(thread.origin() == Origin::Resumed, "{key} was not resumed");
    Ok((thread, millis))
}

/// Two homes on one mock, with 10,000 keys and with 100.
async fn two_stores() -> Result<(Mock, [PathBuf; 2])> {
    let mock = Mock::start(Script::new()).await?;
    let ade = attach(&mock, mock.home()).await?;
    // A copy of a home is refused the original's own folders.
    let cwd = mock.home().with_file_name("work");
    fs::create_dir(&cwd)?;
    for key in 0..KEYS_WITH_SESSION {
        ade.threads().open(&format!("key-{key}"), options().cwd(&cwd)).await?;
    }
    ade.dispose().await?;
    let homes = [padded_home(&mock, 10_000)?, padded_home(&mock, KEYS_WITH_SESSION)?];
    Ok((mock, homes))
}

/// A sample is the mean of 101, so that one write of the whole file counts.
pub(crate) async fn new_keys() -> Result<Vec<Row>> {
    let (mock, homes) = two_stores().await?;
    let create = async |home: &Path| {
        let stored = fs::read(home.join("threads.json"))?;
        let ade = attach(&mock, home).await?;
        let mut sum = 0.0;
        for key in (0..=100).map(|key| format!("new-{key}")) {
            let (thread, millis) = timed(ade.threads().open(&key, options())).await?;
            ensure!(thread.origin() == Origin::Created, "{key} was not created");
            sum += millis;
        }
        ade.dispose().await?;
        let whole = fs::read_to_string(home.join("threads.json"))?;
        ensure!(whole.contains("\"new-100\""), "threads.json lacks a key after a clean end");
        fs::write(home.join("threads.json"), stored)?;
        Ok(sum / 101.0)
    };
    let sides = (async || create(&homes[0]).await, async || create(&homes[1]).await);
    let samples = interleave((1, 7), sides.0, sides.1).await?;
    let measure = "Creating a key in a store of 10,000";
    Ok(vec![Row::ratio(measure, "ms", samples, "100 keys", Target::AtMost(3.0))])
}

pub(crate) async fn large_store() -> Result<Vec<Row>> {
    let (mock, homes) = two_stores().await?;
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..5 {
        let (large, small) = (attach(&mock, &homes[0]).await?, attach(&mock, &homes[1]).await?);
        let each_key = |ade: Ade| {
            let mut keys = (0..).map(|key| format!("key-{key}"));
            async move || Ok(resume(&ade, &keys.next().unwrap_or_default()).await?.1)
        };
        let sides = (each_key(large.clone()), each_key(small.clone()));
        let taken = interleave((0, KEYS_WITH_SESSION), sides.0, sides.1).await?;
        samples.iter_mut().zip(taken).for_each(|(all, more)| all.extend(more));
        tokio::try_join!(large.dispose(), small.dispose())?;
    }
    let measure = "Resuming a key in a store of 10,000";
    Ok(vec![Row::ratio(measure, "ms", samples, "100 keys", Target::AtMost(2.0))])
}

/// A home whose store has the mock's keys, and copies of one until there are `keys`.
fn padded_home(mock: &Mock, keys: usize) -> Result<PathBuf> {
    let mut store: Value = serde_json::from_slice(&fs::read(mock.home().join("threads.json"))?)?;
    let mut record = store["threads"]["key-0"].clone();
    ensure!(record.is_object(), "the store is laid out otherwise than expected");
    for key in (KEYS_WITH_SESSION..keys).map(|key| format!("key-{key}")) {
        (record["key"], record["sessionId"]) = (key.as_str().into(), key.as_str().into());
        store["threads"][key] = record.clone();
    }
    let home = mock.home().with_file_name(format!("home-{keys}"));
    fs::create_dir(&home)?;
    fs::write(home.join("threads.json"), serde_json::to_vec_pretty(&store)?)?;
    Ok(home)
}

pub(crate) async fn long_thread() -> Result<Vec<Row>> {
    let (mock, recordings) = (Mock::start(Script::new()).await?, recordings()?);
    let stored = recordings.iter().flatten().filter(|event| event.is_stored()).cycle();
    let ade = attach(&mock, mock.home()).await?;
    for (key, count) in [("long", 100_000), ("short", 100)] {
        let thread = ade.threads().open(key, options().budget(Budget::tokens(1 << 40))).await?;
        let events = stored.clone().take(count).map(Recorded::event);
        mock.control().seed_events(&thread.id(), events).await?;
    }
    ade.dispose().await?;

    // The warm-up round is the one in which the client sees the events.
    let reopen = async |key| {
        let ade = attach(&mock, mock.home()).await?;
        // The first opening of any key also reads the model catalog.
        ade.threads().open("other", options()).await?;
        let (thread, millis) = resume(&ade, key).await?;
        let usage = thread.usage();
        ensure!(usage.complete && usage.total_tokens > 0, "{key} has not been counted");
        ade.dispose().await?;
        Ok(millis)
    };
    let samples =
        interleave((1, 201), async || reopen("long").await, async || reopen("short").await);
    let measure = "Reopening a thread of 100,000 events with a budget";
    Ok(vec![Row::ratio(measure, "ms", samples.await?, "100 events", Target::AtMost(2.0))])
}
