//! Losing the runtime or the connection, with and without `auto_restart`.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Cue};
use ade_sdk::{ClientEvent, Envelope, ErrorCode, Event, Subscription, TurnStatus};
use anyhow::Result;
use futures_util::StreamExt;
use serde_json::json;

use super::{expect, fails, launcher, next_word};
use crate::support::{CURRENT, at_once, eventually, held_turn, say};

const KILLED: &str = "was ended by SIGKILL";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL.only(&[Agent::Codex, Agent::Claude]), threads_survive_kill_9),
        Scenario::new(CURRENT, without_auto_restart_an_exit_ends_every_call),
        Scenario::new(CURRENT, without_auto_restart_a_cut_is_final),
        Scenario::new(CURRENT, failed_attempts_are_told_until_one_works),
        Scenario::new(CURRENT, a_crash_while_binding_is_a_failed_attempt),
        Scenario::new(CURRENT, subscribers_go_on_after_a_failed_binding),
        Scenario::new(CURRENT, a_crash_loop_ends),
        Scenario::new(CURRENT, a_runtime_that_stops_listening_is_replaced),
    ]
}

/// The messages of the synthetic failures on a stream that has ended.
async fn losses(statuses: Subscription<Envelope>) -> Vec<String> {
    let loss = async |envelope: Envelope| match envelope.event() {
        Event::Status(status) if status.synthetic => {
            assert_eq!(status.turn_status, TurnStatus::Failed);
            status.message.clone()
        }
        _ => None,
    };
    statuses.filter_map(loss).collect().await
}

async fn threads_survive_kill_9(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let (mut events, statuses, id) = (ade.events(), thread.status_events(), thread.id());
    assert_eq!(say(&thread, "Order 7 {{unicode}}").await?, Cue::UNICODE);
    // A read has the runtime write its transcript out.
    thread.history().await?;

    assert!(lab.runtime_process()?.kill());
    expect(&mut events, &["closed", KILLED, "restart 1 ok", "reconnected"]).await;
    let turn = held_turn(&thread).await?;

    assert!(lab.runtime_process()?.kill());
    let error = fails(turn.finish().await, ErrorCode::TransportClosed, &[KILLED]);
    assert_eq!(error.reply().unwrap().text, Cue::HOLDING);
    // This call waits for the restart.
    let recalled = say(&thread, "{{recall}}").await?;
    assert!(recalled.contains("Order 7"), "{recalled}");
    expect(&mut events, &["closed", KILLED, "restart 2 ok", "reconnected"]).await;
    assert_eq!(thread.id(), id);

    ade.dispose().await?;
    expect_end(events).await;
    let losses = losses(statuses).await;
    assert!(losses.len() == 2 && losses.iter().all(|why| why.contains(KILLED)), "{losses:?}");
    Ok(())
}

async fn expect_end(events: Subscription<ClientEvent>) {
    assert_eq!(events.collect::<Vec<_>>().await, []);
}

async fn without_auto_restart_an_exit_ends_every_call(lab: Lab) -> Result<()> {
    let (ade, busy) = lab.open("busy").await?;
    let idle = ade.threads().open("idle", lab.options()).await?;
    let (mut events, statuses) = (ade.events(), [busy.status_events(), idle.status_events()]);
    let (turn, control) = (held_turn(&busy).await?, lab.control().await?);
    control.answer("getSummary", Answer::never()).await?;
    control.answer("list", Answer::exit(7, "out of memory")).await?;
    let threads = ade.threads();
    let (pending, fatal) = tokio::join!(idle.summary(), threads.list());

    let (code, why) = (ErrorCode::TransportClosed, ["code 7", "out of memory"]);
    fails(pending, code.clone(), &why);
    fails(fatal, code.clone(), &why);
    fails(turn.finish().await, code.clone(), &why);
    fails(idle.send("Hello").await, code, &["out of memory", "auto_restart"]);
    let error = "the runtime exited with code 7 and said: out of memory";
    assert_eq!(
        json!([events.next().await, events.next().await]),
        json!([
            {"event": "transport", "payload": {"state": "closed", "error": error}},
            {"event": "exit", "payload": {"code": 7, "signal": null, "error": "out of memory"}},
        ])
    );
    assert!(!ade.owns_runtime());
    lab.no_process_left().await?;
    ade.dispose().await?;
    expect_end(events).await;
    for statuses in statuses {
        assert_eq!(losses(statuses).await, [error]);
    }
    Ok(())
}

async fn without_auto_restart_a_cut_is_final(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (mut events, statuses) = (ade.events(), thread.status_events());
    let turn = held_turn(&thread).await?;
    lab.control().await?.cut().await?;
    fails(turn.finish().await, ErrorCode::TransportClosed, &["closed"]);
    fails(ade.models().list().await, ErrorCode::TransportClosed, &["auto_restart"]);
    expect(&mut events, &["closed"]).await;

    // The runtime is still watched.
    assert!(ade.owns_runtime() && lab.runtime_process()?.kill());
    expect(&mut events, &[KILLED]).await;
    ade.dispose().await?;
    assert_eq!(losses(statuses).await.len(), 1);
    Ok(())
}

async fn failed_attempts_are_told_until_one_works(lab: Lab) -> Result<()> {
    // Each line of this file fails one start.
    let failures = lab.dir().join("failures");
    let prelude = format!(
        "f='{}'; if [ -s \"$f\" ]; then tail -n +2 \"$f\" > \"$f~\"; mv \"$f~\" \"$f\"; \
         echo no disk >&2; exit 1; fi",
        failures.display()
    );
    let builder = lab.builder().runtime(launcher(&lab, "flaky", &prelude)?);
    let ade = builder.auto_restart(at_once().max_attempts(3)).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let mut events = ade.events();
    let failing = ["closed", KILLED, "restart 1 failed", "restart 2 failed"];

    // A completed turn begins the count again.
    for _ in 0..2 {
        std::fs::write(&failures, "1\n2\n")?;
        lab.runtime_process()?.kill();
        expect(&mut events, &failing).await;
        expect(&mut events, &["restart 3 ok", "reconnected"]).await;
        assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    }
    std::fs::write(&failures, "1\n2\n3\n")?;
    lab.runtime_process()?.kill();
    expect(&mut events, &failing).await;
    let last = json!(events.next().await);
    let error = fails(thread.send("Hello").await, ErrorCode::TransportClosed, &["no disk"]);
    let payload = json!({"attempt": 3, "ok": false, "error": error.to_string(), "final": true});
    assert_eq!(last, json!({"event": "restart", "payload": payload}));
    let errors = ade.doctor().await?.recent_errors;
    assert_eq!(errors.last().unwrap().scope, "restart attempt 3");
    Ok(ade.dispose().await?)
}

async fn a_crash_while_binding_is_a_failed_attempt(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once().max_attempts(2)).start().await?;
    let _open = ade.threads().open("a", lab.options()).await?;
    let mut events = ade.events();
    lab.script(|script| script.answer("getSummary", Answer::exit(4, "bad row"))).await?;
    lab.runtime_process()?.kill();
    let crash = "exited with code 4";
    expect(&mut events, &["closed", KILLED, crash, "restart 1 failed", crash, "gave up after 2"])
        .await;
    Ok(ade.dispose().await?)
}

async fn subscribers_go_on_after_a_failed_binding(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let (mut events, mut subscriber) = (ade.events(), thread.events());
    lab.script(|script| script.answer("getSummary", Answer::error("too busy").times(1))).await?;
    assert!(lab.runtime_process()?.kill());
    expect(&mut events, &["closed", KILLED, "restart 1 ok", "reconnected"]).await;
    assert!(ade.doctor().await?.recent_errors.iter().any(|error| error.scope == "rebind"));

    let notice = json!({"type": "system_notice", "message": "Still here"}).to_string();
    lab.control().await?.emit(&thread.id(), notice).await?;
    while !subscriber.next().await.unwrap().json().contains("Still here") {}
    Ok(ade.dispose().await?)
}

async fn a_crash_loop_ends(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let mut events = ade.events();
    lab.script(|script| script.crash_after_start()).await?;
    lab.runtime_process()?.kill();
    let mut exits = 0;
    loop {
        match next_word(&mut events).await.unwrap().as_str() {
            "exited with code 1" => exits += 1,
            "gave up after 5" => break,
            _ => {}
        }
    }
    assert_eq!(exits, 5);
    fails(ade.threads().list().await, ErrorCode::TransportClosed, &["gave up after 5 restarts"]);
    assert!(lab.processes()?.is_empty());
    ade.dispose().await?;
    expect_end(events).await;

    // Disposing does not wait for the next attempt.
    let patient = at_once().backoff(Duration::from_secs(600));
    let ade = lab.builder().auto_restart(patient).start().await?;
    eventually(async || !ade.owns_runtime()).await;
    let threads = ade.threads();
    let (waiting, disposed) = tokio::join!(threads.list(), ade.dispose());
    fails(waiting, ErrorCode::Disposed, &[]);
    Ok(disposed?)
}

async fn a_runtime_that_stops_listening_is_replaced(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let (mut events, control, old) = (ade.events(), lab.control().await?, lab.runtime_process()?);
    control.refuse(None).await?;
    control.cut().await?;
    expect(&mut events, &["closed", "restart 1 ok", "reconnected"]).await;
    assert!(lab.processes()?.iter().all(|process| process.pid != old.pid));
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    Ok(ade.dispose().await?)
}
