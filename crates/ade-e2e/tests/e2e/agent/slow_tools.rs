//! A tool takes as long as it needs, unless the host gives it a limit.

use std::convert::Infallible;
use std::process::Stdio;
use std::time::Duration;

use ade_e2e::raw::RawRuntime;
use ade_e2e::{Agent, Backends, Lab, Scenario, suite};
use ade_mock::Reply;
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{
    Ade, Decision, ErrorKind, McpServer, OpenOptions, Provider, Tool, ToolContext, Turn,
};
use anyhow::{Context, Result};
use futures_util::FutureExt;
use serde_json::json;
use tokio::sync::mpsc;

use crate::plain_server::serve_look;
use crate::support::{REAL, assert_next_turn_is_clean, say};

/// Past the longest of the providers' limits, which is five minutes.
const SIX_MINUTES: Duration = Duration::from_secs(360);
const RESULT: &str = "Worth the wait";
const CALL: &str = "{{tool host look {} }}";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, six_minutes_on_every_provider)
            .mostly_waits()
            .starts_opencode()
            .limit(SIX_MINUTES * 3),
        Scenario::new(Backends::MOCKS, a_limit_ends_a_call_and_a_cut_fails_the_turn),
        Scenario::new(Backends::REAL.only(&[Agent::Claude]), the_hosts_variable_is_a_limit),
        Scenario::new(Backends::REAL, a_server_dies_in_a_call),
    ]
}

#[derive(serde::Deserialize, JsonSchema)]
struct NoArgs {}

fn on(agent: Agent) -> OpenOptions {
    OpenOptions::new().model(Provider::from(agent.name()), agent.model_id()).title("Named")
}

/// All threads wait side by side. Each is started when the one before has reached its tool.
async fn six_minutes_on_every_provider(lab: Lab) -> Result<()> {
    let (started, mut starts) = mpsc::unbounded_channel();
    let work = move || {
        started.send(()).unwrap();
        tokio::time::sleep(SIX_MINUTES).map(|()| RESULT)
    };
    let its_work = work.clone();
    let slow = Tool::new("look", "Slow", move |_: NoArgs, _| its_work().map(Ok::<_, Infallible>));
    let content = |text| json!({"content": [{"type": "text", "text": text}]});
    let other = McpServer::http(serve_look(move || work().map(content)).await?);
    let mut begin = async |ade: &Ade, key: &str, options, cue: &str| -> Result<(String, Turn)> {
        let turn = ade.threads().open(key, options).await?.send(cue).await?;
        starts.recv().await;
        Ok((key.to_owned(), turn))
    };

    let (ade, mut turns) = (lab.builder().start().await?, Vec::new());
    for agent in Agent::ALL {
        let key = format!("a Rust tool on {}", agent.name());
        turns.push(begin(&ade, &key, on(agent).tool(slow.clone()), CALL).await?);
        let key = format!("another server on {}", agent.name());
        let options = on(agent).mcp_server("crm", other.clone());
        let options = options.on_request(async |_, _| Decision::Accept);
        turns.push(begin(&ade, &key, options, "{{tool crm look {} }}").await?);
    }
    let quick = Tool::new("look", "Quick", async |_: NoArgs, _| Ok::<_, Infallible>(RESULT));
    // The tool's limit does not count the wait for consent.
    let quick = quick.require_consent().timeout(SIX_MINUTES / 2);
    let options = on(Agent::Codex).tool(quick).on_request(async |_, _| {
        tokio::time::sleep(SIX_MINUTES).await;
        Decision::Accept
    });
    turns.push(("consent".into(), ade.threads().open("consent", options).await?.send(CALL).await?));

    // Another program's runtime has neither our launchers nor our variables.
    let bare = Lab::new(lab.backend()).await?;
    let mut runtime = RawRuntime::spawn(&bare, Stdio::null)?;
    runtime.connect().await?;
    let guest = Ade::builder(bare.home()).attach(runtime.socket()).start().await?;
    turns.push(begin(&guest, "unlaunched", on(Agent::Claude).tool(slow.clone()), CALL).await?);
    let (_, cut) = begin(&guest, "cut", on(Agent::Codex).tool(slow), CALL).await?;
    suite::only_waits_now();

    let mut outcomes = Vec::new();
    for (key, turn) in turns {
        outcomes.push((key, turn.finish().await.map(|reply| reply.text)));
    }
    let cut = cut.finish().await;
    let has_result =
        |(_, it): &(_, ade_sdk::Result<String>)| it.as_ref().is_ok_and(|it| it.contains(RESULT));
    assert!(outcomes.iter().all(has_result), "{outcomes:#?}\n{cut:?}");
    assert_eq!(cut.unwrap_err().kind(), ErrorKind::ToolCutOff);
    guest.dispose().await?;
    runtime.stop().await?;
    Ok(ade.dispose().await?)
}

fn endless() -> (Tool, mpsc::UnboundedReceiver<ToolContext>) {
    let (started, calls) = mpsc::unbounded_channel();
    let tool = Tool::new("look", "Never answers", move |_: NoArgs, call| {
        started.send(call).unwrap();
        std::future::pending::<Result<(), Infallible>>()
    });
    (tool, calls)
}

async fn a_limit_ends_a_call_and_a_cut_fails_the_turn(lab: Lab) -> Result<()> {
    let cut = Reply::new().cut_off_tool("host", "look", json!({})).say("All done.");
    lab.script(|script| script.on("Cut", cut)).await?;
    let (ade, (tool, mut calls)) = (lab.builder().start().await?, endless());
    let options = lab.options().tool(tool.timeout(Duration::from_millis(200)));
    let thread = ade.threads().open("a", options).await?;
    let told = say(&thread, CALL).await?;
    assert!(told.contains("time limit of 200ms"), "{told}");
    assert!(calls.recv().await.context("it never ran")?.is_cancelled());

    let error = thread.send("Cut").await?.finish().await.unwrap_err();
    assert_eq!((error.kind(), &*error.reply().unwrap().text), (ErrorKind::ToolCutOff, "All done."));
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

async fn the_hosts_variable_is_a_limit(lab: Lab) -> Result<()> {
    let ade = lab.builder().env("MCP_TOOL_TIMEOUT", "1000").start().await?;
    let (tool, mut calls) = endless();
    let thread = ade.threads().open("a", lab.options().tool(tool)).await?;
    let error = thread.send(CALL).await?.finish().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ToolCutOff, "{error}");
    calls.recv().await.context("it never ran")?.cancelled().await;
    Ok(ade.dispose().await?)
}

async fn a_server_dies_in_a_call(lab: Lab) -> Result<()> {
    let dying = McpServer::http(serve_look(async || serde_json::Value::Null).await?);
    let options = lab.options().mcp_server("crm", dying).on_request(async |_, _| Decision::Accept);
    let ade = lab.builder().env("MCP_SILENCE_TIMEOUT", "5000").start().await?;
    let thread = ade.threads().open("a", options).await?;
    match thread.send("{{tool crm look {} }}").await?.finish().await {
        Ok(reply) => assert!(lab.agent() == Agent::Codex && reply.text.starts_with("Tool said")),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ToolCutOff, "{error}"),
    }
    Ok(ade.dispose().await?)
}
