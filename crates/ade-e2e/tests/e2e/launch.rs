//! `ade-runtime` on the real runtime: its switches do what they say.

use std::fs;
use std::time::Duration;

use ade_e2e::raw::RawClient;
use ade_e2e::{Lab, Scenario};
use ade_paths::Home;
use ade_runtime::{Environment, Resolver, acquire};
use anyhow::{Context, Result};
use serde_json::json;

use crate::support::{REAL, eventually};

/// The runtime's own logs, in the home.
const TOOLS_LOG: &str = "runtime/brain.jsonl";
const RELAY_LOG: &str = "personal-chats/state/.ade/transcripts/logs/ade-cli.jsonl";

const RELAY_REQUEST: &str = "POST /relay/cursor/register";
const ANALYTICS_REQUEST: &str = "POST /i/v0/e/";
/// The price list, which has no switch. The lab's proxy refuses it.
const PRICES_REQUEST: &str = "CONNECT models.dev:443";

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, the_runtime_calls_out_if_it_may),
        Scenario::new(REAL, it_is_quiet_by_default),
    ]
}

/// The lab's variables and no others.
pub(crate) fn environment(lab: &Lab) -> Environment {
    lab.env().iter().fold(Environment::new().clear(), |all, (name, value)| all.set(name, value))
}

/// The lab's variables without its own switches. Analytics still go to the lab's server, and a
/// provider download fails before its request, on a cache folder that is a file.
fn unswitched(lab: &Lab, without: &[&str]) -> Result<Environment> {
    let blocked = lab.dir().join("not-a-folder");
    fs::write(&blocked, "")?;
    let mut vars = lab.env();
    vars.retain(|name, _| !name.starts_with("ADE_DISABLE_") && !without.contains(&name.as_str()));
    let start = Environment::new().clear().set("ADE_TOOLS_ROOT", blocked);
    Ok(vars.iter().fold(start, |all, (name, value)| all.set(name, value)))
}

/// Runs a turn, and stops the runtime once it has dealt with its downloads and its relay, and has
/// made the `awaited` requests. Returns what it logged about the two. Stopping sends the analytics
/// that wait, if that takes under 2 s.
async fn run(
    lab: &Lab,
    resolver: Resolver,
    environment: Environment,
    awaited: &[&str],
) -> Result<[String; 2]> {
    let home = Home::new(lab.home())?;
    let binary = resolver.runtime(lab.runtime()).resolve(&home, &environment).await?;
    let runtime = acquire(&home, &binary, &environment).await?;
    let mut client = RawClient::new(runtime.stream);
    client.handshake().await?;
    client.subscribe().await?;
    let session = client.create(lab, json!({})).await?;
    assert_eq!(client.turn(&session, "Hello").await?.text(), "You said: Hello");
    let lines = [
        logged(lab, TOOLS_LOG, "tools.fetch_").await,
        logged(lab, RELAY_LOG, "cursor_cloud_relay_setup_failed").await,
    ];
    for request in awaited {
        eventually(async || lab.model().refused().iter().any(|asked| asked == request)).await;
    }
    runtime.child.context("no runtime was started")?.stop().await;
    Ok(lines)
}

async fn logged(lab: &Lab, log: &str, event: &str) -> String {
    loop {
        let text = fs::read_to_string(lab.home().join(log)).unwrap_or_default();
        let mut lines = text.split_inclusive('\n');
        if let Some(line) = lines.find(|line| line.contains(event) && line.ends_with('\n')) {
            return line.into();
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn the_runtime_calls_out_if_it_may(lab: Lab) -> Result<()> {
    let awaited = [RELAY_REQUEST, ANALYTICS_REQUEST];
    let environment = unswitched(&lab, &[])?.analytics(true).relay(true);
    let [tools, _] = run(&lab, Resolver::new(), environment, &awaited).await?;
    assert!(tools.contains("tools.fetch_failed") && tools.contains("not-a-folder"), "{tools}");
    Ok(())
}

async fn it_is_quiet_by_default(lab: Lab) -> Result<()> {
    let environment = unswitched(&lab, &["ADE_CURSOR_RELAY_API_BASE_URL"])?;
    let resolver = Resolver::new().allow_download(false);
    let [tools, relay] = run(&lab, resolver, environment, &[]).await?;
    assert!(tools.contains("tools.fetch_skipped"), "{tools}");
    assert!(relay.contains("fetch failed"), "{relay}");
    let asked = lab.model().refused();
    assert!(asked.iter().all(|asked| asked == PRICES_REQUEST), "{asked:?}");
    Ok(())
}
