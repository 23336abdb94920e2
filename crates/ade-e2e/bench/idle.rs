//! Whether keys that have come and gone still cost the client memory, or time when it reconnects.

use std::fs;
use std::time::{Duration, Instant};

use ade_mock::{Mock, Script};
use ade_sdk::{Ade, OpenOptions, Provider};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::time::sleep;

use crate::child::{Child, SETTLING, megabytes, wake_ups};
use crate::report::{Row, Target, interleave};

const MANY: usize = 10_000;
const FEW: usize = 100;
const PROCESSES: usize = 3;
/// The client delays a reconnect that comes within a second of the last.
const PAUSE: Duration = Duration::from_millis(1100);

/// A client whose keys have come and gone, with a runtime and a store of its own.
struct Service {
    client: Child,
    mock: Mock,
}

impl Service {
    async fn start(keys: usize) -> Result<Self> {
        let mock = Mock::start(Script::new().lag(Duration::ZERO)).await?;
        store_keys(&mock, keys).await?;
        let mut client =
            Child::client("service", mock.home(), mock.endpoint(), &[keys.to_string()])?;
        client.words()?;
        Ok(Self { client, mock })
    }

    /// The milliseconds from a crash until the client has said that it is back, and has been used.
    async fn reconnect(&mut self) -> Result<f64> {
        self.mock.control().flush().await?;
        let start = Instant::now();
        self.mock.control().crash().await?;
        self.client.words()?;
        let millis = start.elapsed().as_secs_f64() * 1e3;
        self.wait_until_idle().await.map(|()| millis)
    }

    /// What it goes on doing in the background must not slow the other side.
    async fn wait_until_idle(&self) -> Result<()> {
        for _ in 0..100 {
            let before = wake_ups(self.client.id())?;
            sleep(PAUSE).await;
            // The end of its turn takes a few.
            if (wake_ups(self.client.id())? - before).abs() < 100.0 {
                return Ok(());
            }
        }
        bail!("the client does not come to rest after a reconnect")
    }
}

pub(crate) async fn keys() -> Result<Vec<Row>> {
    let start = |keys| async move || Service::start(keys).await;
    let mut sides = interleave((0, PROCESSES), start(MANY), start(FEW)).await?;
    sleep(SETTLING).await;
    let resident = |side: &[Service]| -> Result<Vec<f64>> {
        side.iter().map(|one| megabytes(one.client.id(), "VmRSS")).collect()
    };
    let resident = [resident(&sides[0])?, resident(&sides[1])?];

    // The warm-up round is the one in which the mock lets go of its own 10,000 sessions.
    let [many, few] = sides.each_mut().map(|side| &mut side[0]);
    let millis =
        interleave((1, 11), async || many.reconnect().await, async || few.reconnect().await)
            .await?;
    let row = |measure, unit, samples| {
        Row::ratio(measure, unit, samples, "100 keys", Target::AtMost(1.5))
    };
    Ok(vec![
        row("Memory after 10,000 keys have come and gone", "MB", resident),
        row("Reconnecting after those keys", "ms", millis),
    ])
}

/// Creates the key `kept`, and `count` copies of it with a session each. Creating those one by one
/// would rewrite the store each time, and so would their first messages if they had no title.
async fn store_keys(mock: &Mock, count: usize) -> Result<()> {
    let cwd = mock.home().with_file_name("work");
    fs::create_dir(&cwd)?;
    let options = (OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5").cwd(cwd))
        .title("Where is my parcel? It was due on Monday")
        .instructions("You answer the customers of a shop. Be kind and brief.");
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await?;
    let original = ade.threads().open("kept", options).await?.id();
    ade.dispose().await?;

    let session_file = |id| mock.home().join(format!("personal-chats/state/sessions/{id}.json"));
    let session = fs::read_to_string(session_file(original.clone()))
        .context("the mock keeps its sessions otherwise than expected")?;
    let file = mock.home().join("threads.json");
    let mut store: Value = serde_json::from_slice(&fs::read(&file)?)?;
    let mut record = store["threads"]["kept"].clone();
    ensure!(record.is_object(), "the store is laid out otherwise than expected");
    for number in 0..count {
        let (key, id) = (format!("key-{number}"), format!("00000000-0000-4000-8000-{number:012}"));
        (record["key"], record["sessionId"]) = (key.as_str().into(), id.as_str().into());
        store["threads"][key] = record.clone();
        let copy = session.replace(&original, &id);
        fs::write(session_file(id), copy)?;
    }
    Ok(fs::write(file, serde_json::to_vec_pretty(&store)?)?)
}
