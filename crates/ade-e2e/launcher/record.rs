//! `cargo xtask record-fixtures`: short recordings of the real runtime.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use ade_e2e::raw::{Events, RawClient, RawRuntime};
use ade_e2e::{Agent, Backend, Lab};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const LIMIT: Duration = Duration::from_secs(60);

#[tokio::main]
pub(crate) async fn run(folder: &Path, filter: &str) -> Result<()> {
    let recorder = Recorder { folder, filter };
    for agent in Agent::ALL {
        recorder.record("turn", agent, turn).await?;
        recorder.record("approval", agent, approval).await?;
        recorder.record("steer", agent, steer).await?;
        recorder.record("interrupt", agent, interrupt).await?;
        recorder.record("failure", agent, failure).await?;
        recorder.record("unicode", agent, unicode).await?;
    }
    recorder.record("history", Agent::Codex, history).await?;
    recorder.record("catalog", Agent::Codex, catalog).await
}

struct Recorder<'a> {
    folder: &'a Path,
    filter: &'a str,
}

impl Recorder<'_> {
    async fn record(
        &self,
        topic: &str,
        agent: Agent,
        script: impl AsyncFnOnce(&Lab, &mut RawClient) -> Result<()>,
    ) -> Result<()> {
        let name = format!("{topic}-{}.jsonl", agent.name());
        if !name.contains(self.filter) {
            return Ok(());
        }
        let lab = Lab::new(Backend::real(agent)).await?;
        let mut runtime = RawRuntime::spawn(&lab, Stdio::null)?;
        let mut client = runtime.connect().await?;
        client.record();
        client.handshake().await?;
        client.subscribe().await?;
        let outcome = tokio::time::timeout(LIMIT, script(&lab, &mut client)).await;
        runtime.stop().await?;

        // The packages lie under the target directory: the one path inside that is the host's.
        let target = lab.site().target().to_string_lossy();
        let recording = client.recording().replace(&*target, "/target");
        if let Err(error) = outcome.context("it took too long").flatten() {
            let partial = lab.site().out().join(&name);
            fs::write(&partial, recording)?;
            return Err(
                error.context(format!("could not record {name}; see {}", partial.display()))
            );
        }
        fs::write(self.folder.join(&name), &recording)?;
        println!("{name}: {} frames", recording.lines().count());
        Ok(())
    }
}

fn ended(events: &Events, status: &str) -> Result<()> {
    ensure!(events.last()["status"] == status, "expected a {status} turn: {events:#?}");
    Ok(())
}

/// Completes a turn, giving every request in it this decision. Returns how many there were.
async fn answered(
    client: &mut RawClient,
    session: &str,
    message: &str,
    decision: &str,
) -> Result<usize> {
    client.send(session, message).await?;
    let mut count = 0;
    loop {
        let events = client.until(session, "approval_request").await?;
        let Some(item) = events.last().get("itemId") else {
            return ended(&events, "completed").map(|()| count);
        };
        count += 1;
        let pending = client.call("pendingInputs", json!({"sessionId": session})).await?;
        let mut answer = json!({"sessionId": session, "itemId": item, "decision": decision});
        if events.last()["requestKind"] == "approval" {
            client.call("approve", answer).await?;
        } else {
            let question = pending.pointer("/requests/0/questions/0/id").and_then(Value::as_str);
            answer["answers"] = json!({question.context("no question is pending")?: "Blue"});
            client.call("respondToInput", answer).await?;
        }
    }
}

async fn turn(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = client.create(lab, json!({})).await?;
    for message in ["Count {{count 3 150}}", "Consider {{think}}", "Run {{shell echo hi}}"] {
        // OpenCode asks before every command.
        answered(client, &session, message, "accept").await?;
    }
    client.call("getSummary", json!({"sessionId": session})).await.map(drop)
}

async fn approval(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let options = json!({"requestedCwd": lab.project(), "permissionPolicy": {"fallback": "ask"}});
    let session = client.create(lab, options).await?;
    let write = format!("{{{{escalate touch {}/note}}}}", lab.dir().display());
    for (message, decision) in
        [(&*write, "decline"), (&write, "accept"), ("{{question}}", "accept")]
    {
        ensure!(
            answered(client, &session, message, decision).await? > 0,
            "{message} asked nothing"
        );
    }
    Ok(())
}

/// Begins a turn that waits, and steers it.
async fn steered(lab: &Lab, client: &mut RawClient) -> Result<String> {
    let session = client.create(lab, json!({})).await?;
    client.send(&session, "{{hold}}").await?;
    client.until(&session, "text").await?;
    client.call("steer", json!({"sessionId": session, "text": "One more thing"})).await?;
    Ok(session)
}

async fn steer(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = steered(lab, client).await?;
    lab.model().release();
    // Codex takes a steer into the running turn; the others may give it a turn of its own.
    loop {
        let events = client.until(&session, "done").await?;
        ended(&events, "completed")?;
        if events.text().contains("One more thing") {
            return Ok(());
        }
    }
}

async fn interrupt(lab: &Lab, client: &mut RawClient) -> Result<()> {
    let session = steered(lab, client).await?;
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
        client.send(&session, message).await?;
        if message == "{{split}}" {
            // Codex drops the first half, so there is no event to wait for.
            if lab.agent() != Agent::Codex {
                client.until(&session, "text").await?;
            }
            lab.release().await?;
        }
        ended(&client.until(&session, "done").await?, "completed")?;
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
