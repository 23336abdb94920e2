//! `cargo xtask record-fixtures`: short recordings of the real runtime.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use ade_e2e::raw::{Events, RawClient, RawRuntime};
use ade_e2e::{Agent, Backend, Lab};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

#[tokio::main]
pub(crate) async fn run(folder: &Path) -> Result<()> {
    for agent in Agent::ALL {
        record(folder, "turn", agent, turn).await?;
    }
    for agent in [Agent::Codex, Agent::Claude] {
        record(folder, "approval", agent, approval).await?;
        record(folder, "steer", agent, steer).await?;
        record(folder, "failure", agent, failure).await?;
    }
    record(folder, "unicode", Agent::Claude, unicode).await?;
    record(folder, "history", Agent::Codex, history).await?;
    record(folder, "catalog", Agent::Codex, catalog).await
}

async fn record(
    folder: &Path,
    topic: &str,
    agent: Agent,
    script: impl AsyncFnOnce(&Lab, &mut RawClient) -> Result<()>,
) -> Result<()> {
    let name = format!("{topic}-{}.jsonl", agent.name());
    let lab = Lab::new(Backend::real(agent)).await?;
    let mut runtime = RawRuntime::spawn(&lab, Stdio::null)?;
    let mut client = runtime.connect().await?;
    client.record();
    client.handshake().await?;
    client.subscribe().await?;
    let outcome = tokio::time::timeout(Duration::from_secs(120), script(&lab, &mut client)).await;
    outcome.context("it took too long").flatten().with_context(|| format!("recording {name}"))?;
    runtime.stop().await?;

    // The packages lie under the target directory: the one path in the sandbox that is the host's.
    let target = lab.site().target().to_string_lossy();
    let recording = client.recording().replace(&*target, "/target");
    std::fs::write(folder.join(&name), &recording)?;
    println!("{name}: {} frames", recording.lines().count());
    Ok(())
}

fn ended(events: &Events, status: &str) -> Result<()> {
    ensure!(events.last()["status"] == status, "expected a {status} turn: {events:#?}");
    Ok(())
}

async fn turn(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = client.create(lab, json!({})).await?;
    for message in ["Count {{count 3 150}}", "Consider {{think}}", "Run {{shell echo hi}}"] {
        ended(&client.turn(&session, message).await?, "completed")?;
    }
    client.call("getSummary", json!({"sessionId": session})).await.map(drop)
}

async fn approval(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let options = json!({"requestedCwd": lab.project(), "permissionPolicy": {"fallback": "ask"}});
    let session = client.create(lab, options).await?;
    let write = format!("{{{{escalate touch {}/note}}}}", lab.dir().display());
    let answers = [
        (&*write, "approve", json!({"decision": "decline"})),
        (&*write, "approve", json!({"decision": "accept"})),
        ("{{question}}", "respondToInput", json!({"decision": "accept"})),
    ];
    for (message, action, mut args) in answers {
        client.send(&session, message).await?;
        let asked = client.until(&session, "approval_request").await?;
        let pending = client.call("pendingInputs", json!({"sessionId": session})).await?;
        if action == "respondToInput" {
            let question = pending.pointer("/requests/0/questions/0/id").and_then(Value::as_str);
            args["answers"] = json!({question.context("no question is pending")?: "Blue"});
        }
        args["sessionId"] = session.as_str().into();
        args["itemId"] = asked.last().get("itemId").context("nothing was asked")?.clone();
        client.call(action, args).await?;
        ended(&client.until(&session, "done").await?, "completed")?;
    }
    Ok(())
}

async fn steer(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = client.create(lab, json!({})).await?;
    let steer = json!({"sessionId": session, "text": "One more thing"});
    client.send(&session, "{{hold}}").await?;
    client.until(&session, "text").await?;
    client.call("steer", steer.clone()).await?;
    lab.model().release();
    ended(&client.until(&session, "done").await?, "completed")?;
    if lab.agent() == Agent::Claude {
        // Codex takes a steer into the running turn; Claude gives it a turn of its own.
        ended(&client.until(&session, "done").await?, "completed")?;
    }

    client.send(&session, "{{hold}}").await?;
    client.until(&session, "text").await?;
    client.call("steer", steer).await?;
    client.call("interrupt", json!({"sessionId": session})).await?;
    ended(&client.until(&session, "done").await?, "interrupted")
}

async fn failure(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = client.create(lab, json!({})).await?;
    ended(&client.turn(&session, "{{fail 400}}").await?, "failed")?;
    for action in ["getSummary", "noSuchAction"] {
        let reply = client.call(action, json!({"sessionId": "missing"})).await;
        ensure!(reply.is_err(), "{action} succeeded");
    }
    Ok(())
}

async fn unicode(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = client.create(lab, json!({})).await?;
    for message in ["{{unicode}}", "{{split}}", "{{lone}}"] {
        ended(&client.turn(&session, message).await?, "completed")?;
    }
    client.call("getEventHistory", json!({"sessionId": session})).await.map(drop)
}

async fn history(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = client.create(lab, json!({"title": "History"})).await?;
    for message in ["One", "Two"] {
        ended(&client.turn(&session, message).await?, "completed")?;
    }
    let tail =
        client.call("getEventHistory", json!({"sessionId": session, "maxBytes": 2048})).await?;
    let older = json!({"sessionId": session, "beforeOffset": tail["tailStartOffset"]});
    client.call("getEventHistoryPage", older).await?;
    client.request("personalChats.streamEvents", json!({"cursor": 0, "limit": 5})).await?;
    client.call("updateSession", json!({"sessionId": session, "title": "Renamed"})).await?;
    client.call("archive", json!({"sessionId": session})).await?;
    client.call("list", json!({"includeArchived": true})).await?;
    client.call("delete", json!({"sessionId": session})).await.map(drop)
}

async fn catalog(_: &Lab, client: &mut RawClient) -> Result<()> {
    client.call("modelCatalog", json!({"mode": "cached"})).await?;
    client.request("providers.status", json!({"refresh": false})).await.map(drop)
}
