//! A thread that nobody uses is released, and nothing that it was opened with is lost.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{
    Ade, Decision, McpServer, McpServers, OpenOptions, Origin, Thread, Tool, ToolContext,
    ToolOutcome, ToolRecord,
};
use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::support::{behind_its_back, calls};
use crate::support::{CURRENT, MOCKS, at_once, eventually, restarted, say, until_idle};

const CLAUDE: Backends = Backends::CURRENT.only(&[Agent::Claude]);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, only_a_handle_or_a_subscriber_keeps_an_idle_thread),
        Scenario::new(MOCKS, a_released_thread_comes_back_with_its_tools_and_handler),
        Scenario::new(CURRENT, a_running_turn_needs_no_handle),
        Scenario::new(CURRENT, a_released_thread_answers_in_another_clients_turn),
        Scenario::new(CLAUDE, a_released_thread_is_judged_and_recorded),
        Scenario::new(CURRENT, a_released_thread_answers_in_a_turn_that_began_unseen),
        Scenario::new(CURRENT, a_released_thread_has_the_servers_that_it_was_last_given),
    ]
}

async fn start(lab: &Lab) -> Result<Ade> {
    lab.script(|script| script.on("make", asks_after(Reply::new()))).await?;
    Ok(lab.builder().auto_restart(at_once().max_attempts(u32::MAX)).start().await?)
}

fn asks_after(start: Reply) -> Reply {
    start.approval("make").if_refused(Reply::text("Refused")).say("Ran")
}

fn accepting(lab: &Lab) -> OpenOptions {
    lab.options().on_request(async |_, _| Decision::Accept)
}

/// Crashes the runtime until the client asks its successor about these sessions and no others.
/// No event tells of a release, and a restart may put it off, so the tries thin out.
async fn until_only_kept(lab: &Lab, ade: &Ade, kept: &[String]) -> Result<()> {
    let (kept, mut pause) = (BTreeSet::from_iter(kept.iter().map(String::as_str)), 10);
    loop {
        let mut events = ade.events();
        assert!(lab.runtime_process()?.kill());
        restarted(&mut events).await?;
        let calls = lab.control().await?.calls_of("getSummary").await?;
        let asked: BTreeSet<_> = calls.iter().filter_map(|it| it["sessionId"].as_str()).collect();
        assert!(asked.is_superset(&kept), "{asked:?} lacks one of {kept:?}");
        if asked == kept {
            return Ok(());
        }
        tracing::info!("{} threads are kept, and {} should be", asked.len(), kept.len());
        pause *= 2;
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}

async fn only_a_handle_or_a_subscriber_keeps_an_idle_thread(lab: Lab) -> Result<()> {
    let ade = start(&lab).await?;
    let used = async |key| -> Result<_> {
        let thread = ade.threads().open(key, accepting(&lab)).await?;
        assert_eq!(say(&thread, "make").await?, "Ran");
        Ok(thread)
    };
    let (held, watched) = (used("held").await?, used("watched").await?);
    let (id, mut subscriber) = (watched.id(), watched.events());
    drop((watched, used("used").await?, ade.threads().open("unused", lab.options()).await?));
    until_only_kept(&lab, &ade, &[held.id(), id.clone()]).await?;

    let notice = json!({"type": "system_notice", "message": "Still here"});
    lab.control().await?.emit(&id, notice).await?;
    while !subscriber.next().await.unwrap().json().contains("Still here") {}
    drop(subscriber);
    until_only_kept(&lab, &ade, &[held.id()]).await?;
    drop(held);
    until_only_kept(&lab, &ade, &[]).await?;
    assert_eq!(ade.threads().list().await?.len(), 4);
    Ok(ade.dispose().await?)
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    id: u32,
}

async fn a_released_thread_comes_back_with_its_tools_and_handler(lab: Lab) -> Result<()> {
    let find = Tool::new("find", "Looks an order up", async |order: Order, call: ToolContext| {
        Ok::<_, Infallible>(format!("found {} for {}", order.id, call.thread_key()))
    });
    let ade = start(&lab).await?;
    let thread = ade.threads().open("a", accepting(&lab).tool(find)).await?;
    say(&thread, "Before").await?;
    let (id, usage) = (thread.id(), thread.usage());
    drop(thread);
    until_only_kept(&lab, &ade, &[]).await?;

    let thread = ade.threads().resume("a").await?;
    assert_eq!((thread.origin(), thread.id(), thread.usage()), (Origin::Resumed, id, usage));
    let found = say(&thread, r#"{{tool host find {"id": 7} }}"#).await?;
    assert!(found.contains("found 7 for a"), "{found}");
    assert_eq!(say(&thread, "make").await?, "Ran");
    Ok(ade.dispose().await?)
}

async fn a_running_turn_needs_no_handle(lab: Lab) -> Result<()> {
    // The model takes far longer than an idle thread is kept.
    let slow = asks_after(Reply::new().hold().pause(Duration::from_millis(500)));
    lab.script(|script| script.on("slow", slow)).await?;
    let ade = start(&lab).await?;
    drop(ade.threads().open("a", accepting(&lab)).await?.send("slow").await?);
    lab.release().await?;
    assert_eq!(lab.control().await?.wait_for_calls("approve", 1).await?[0]["decision"], "accept");

    let thread = ade.threads().resume("a").await?;
    until_idle(&thread).await?;
    assert!(thread.history().await?.iter().any(|seen| seen.json().contains(r#""Ran""#)));
    assert!(thread.usage().total_tokens > 0);
    drop(thread);
    until_only_kept(&lab, &ade, &[]).await?;
    Ok(ade.dispose().await?)
}

async fn a_released_thread_answers_in_another_clients_turn(lab: Lab) -> Result<()> {
    let first = start(&lab).await?;
    say(&first.threads().open("a", accepting(&lab)).await?, "Before").await?;
    until_only_kept(&lab, &first, &[]).await?;

    let second = Ade::builder(lab.home()).attach(lab.socket()?).start().await?;
    assert_eq!(say(&second.threads().resume("a").await?, "make").await?, "Ran");
    second.dispose().await?;
    Ok(first.dispose().await?)
}

/// Claude does not wait for the client before a harmless command, so that ends before the thread is back.
async fn a_released_thread_is_judged_and_recorded(lab: Lab) -> Result<()> {
    let (record, mut records) = tokio::sync::mpsc::unbounded_channel();
    let builder = lab.builder().auto_restart(at_once().max_attempts(u32::MAX));
    let audit = move |one: ToolRecord| {
        record.send((json!(one.tool_use)["command"].take(), one.outcome)).unwrap();
        async {}
    };
    let ade = builder.after_tool(audit).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    say(&thread, "{{shell echo own}}").await?;
    let id = thread.id();
    drop(thread);
    assert_eq!(records.recv().await, Some((json!("echo own"), ToolOutcome::Completed)));
    for (command, outcome) in
        [("echo other", ToolOutcome::Completed), ("rm a", ToolOutcome::Refused)]
    {
        until_only_kept(&lab, &ade, &[]).await?;
        let mut raw = behind_its_back(&lab).await?;
        raw.subscribe().await?;
        raw.turn(&id, &format!("{{{{shell {command}}}}}")).await?;
        assert_eq!(records.recv().await, Some((json!(command), outcome)));
    }
    ade.dispose().await?;
    assert!(records.try_recv().is_err());
    Ok(())
}

async fn a_released_thread_answers_in_a_turn_that_began_unseen(lab: Lab) -> Result<()> {
    lab.script(|script| script.ring_size(2)).await?;
    let owner = lab.builder().start().await?;
    let first = start(&lab).await?;
    drop(first.threads().open("a", accepting(&lab)).await?);

    // Its next handshake is held until the request has left the runtime's buffer.
    let control = lab.control().await?;
    control.answer("ade/initialize", Answer::hold().times(1)).await?;
    control.cut().await?;
    control.wait_for_hold().await?;
    let second = Ade::builder(lab.home()).attach(lab.socket()?).start().await?;
    let thread = second.threads().resume("a").await?;
    let turn = thread.send("make").await?;
    eventually(async || thread.pending_approvals().await.is_ok_and(|open| open.len() == 1)).await;
    control.release().await?;
    assert_eq!(turn.finish().await?.text, "Ran");
    second.dispose().await?;
    first.dispose().await?;
    Ok(owner.dispose().await?)
}

/// Opens the key until it has been released in between, which its transcript being read shows.
async fn comes_back(lab: &Lab, ade: &Ade, options: OpenOptions) -> Result<Thread> {
    loop {
        let reads = calls(lab, "getEventHistory").await?.len();
        let thread = ade.threads().open("a", options.clone()).await?;
        if calls(lab, "getEventHistory").await?.len() > reads {
            return Ok(thread);
        }
    }
}

/// To give a runtime the servers that it has would restart the provider.
async fn a_released_thread_has_the_servers_that_it_was_last_given(lab: Lab) -> Result<()> {
    let crm = || McpServer::http("http://127.0.0.1:9/mcp").header("X-Key", "1");
    let (ade, options) = (start(&lab).await?, lab.options().mcp_server("crm", crm()));
    let updates = async || {
        let updates = calls(&lab, "updateSession").await?;
        anyhow::Ok(updates.iter().filter(|update| update["mcpServers"].is_object()).count())
    };
    ade.threads().open("a", options.clone()).await?;
    let thread = comes_back(&lab, &ade, options).await?;
    assert_eq!(updates().await?, 0);

    thread.update_mcp_servers(McpServers::new()).await?;
    drop(thread);
    let thread = comes_back(&lab, &ade, OpenOptions::new()).await?;
    thread.update_mcp_servers([("crm".into(), crm().into())].into()).await?;
    assert_eq!(updates().await?, 2);
    Ok(ade.dispose().await?)
}
