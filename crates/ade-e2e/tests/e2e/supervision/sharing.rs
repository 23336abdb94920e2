//! Several clients on one runtime: its owner, those that adopt it, and those that attach.

use std::env;

use ade_e2e::{Lab, Scenario};
use ade_mock::{Mock, Script};
use ade_sdk::{Ade, ErrorCode, RuntimeSource};
use anyhow::Result;
use futures_util::future::try_join_all;

use super::ending::shutdown_lets_a_turn_end;
use super::{another_host, builder_at, expect, fails};
use crate::support::{CURRENT, EVERY_RUNTIME, at_once, eventually, held_turn, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, only_the_owner_stops_the_runtime),
        Scenario::new(CURRENT, an_adopter_outlives_the_process_that_started_the_runtime),
        Scenario::new(CURRENT, of_the_adopters_that_are_left_one_starts_a_runtime),
        Scenario::new(CURRENT, an_attached_client_only_reconnects),
    ]
}

async fn only_the_owner_stops_the_runtime(lab: Lab) -> Result<()> {
    let (owner, thread) = lab.open("a").await?;
    let (pid, socket) = (lab.runtime_process()?.pid, lab.socket()?);
    let attaching = Ade::builder(lab.home()).attach(&socket);
    for (builder, is_attached) in [(lab.builder(), false), (attaching, true)] {
        let guest = builder.start().await?;
        assert!(owner.owns_runtime() && !guest.owns_runtime());
        assert_eq!(guest.threads().resume("a").await?.id(), thread.id());
        if is_attached {
            let report = guest.doctor().await?;
            assert_eq!((report.socket.pid, report.logins), (Some(pid), None));
            assert_eq!(report.runtime.source, RuntimeSource::Attached);
            assert_eq!(report.runtime.version, report.socket.runtime_version);
            assert_eq!(report.binary.path.to_str(), Some("(attached)"));
        }
        guest.dispose().await?;
    }
    drop(lab.builder().start().await?);
    assert_eq!(say(&thread, "Order 7").await?, "You said: Order 7");
    assert_eq!(lab.runtime_process()?.pid, pid);

    let heir = lab.builder().auto_restart(at_once()).start().await?;
    let bystander = lab.builder().start().await?;
    let (inherited, mut events) = (heir.threads().resume("a").await?, heir.events());
    owner.dispose().await?;
    expect(&mut events, &["closed", "restart 1 ok", "reconnected"]).await;
    assert!(heir.owns_runtime() && lab.runtime_process()?.pid != pid);
    assert!(say(&inherited, "{{recall}}").await?.contains("Order 7"));
    fails(bystander.threads().list().await, ErrorCode::TransportClosed, &["auto_restart"]);
    bystander.dispose().await?;
    shutdown_lets_a_turn_end(&lab, &heir, &inherited).await
}

async fn an_adopter_outlives_the_process_that_started_the_runtime(lab: Lab) -> Result<()> {
    if let Some(home) = env::var_os("SHARED_HOME") {
        let ade = builder_at(&lab, home).start().await?;
        say(&ade.threads().open("a", lab.options()).await?, "Order 7").await?;
        if ade.owns_runtime() {
            ade.threads().open("ready", lab.options()).await?;
            std::future::pending::<()>().await;
        }
        return Ok(ade.dispose().await?);
    }
    let mut owner = another_host().env("SHARED_HOME", lab.home()).spawn()?;
    let store = lab.home().join("threads.json");
    eventually(async || std::fs::read_to_string(&store).is_ok_and(|keys| keys.contains("ready")))
        .await;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (thread, mut events) = (ade.threads().resume("a").await?, ade.events());
    assert!(!ade.owns_runtime());

    owner.kill().await?;
    expect(&mut events, &["closed", "restart 1 ok", "reconnected"]).await;
    assert!(ade.owns_runtime());
    let pid = lab.runtime_process()?.pid;
    assert!(another_host().env("SHARED_HOME", lab.home()).status().await?.success());
    assert_eq!(say(&thread, "{{recall}}").await?, "Earlier: Order 7 | Order 7");
    assert_eq!(lab.runtime_process()?.pid, pid);
    Ok(ade.dispose().await?)
}

async fn of_the_adopters_that_are_left_one_starts_a_runtime(lab: Lab) -> Result<()> {
    let start = |_| lab.builder().auto_restart(at_once()).start();
    let mut clients = try_join_all((0..4).map(start)).await?;
    while !clients.is_empty() {
        try_join_all(clients.iter().map(async |ade| ade.models().list().await)).await?;
        let owners: Vec<_> = clients.extract_if(.., |ade| ade.owns_runtime()).collect();
        assert_eq!((owners.len(), lab.processes()?.len()), (1, 1));
        owners[0].dispose().await?;
    }
    Ok(())
}

async fn an_attached_client_only_reconnects(lab: Lab) -> Result<()> {
    let mock = Mock::start(Script::new()).await?;
    let builder = builder_at(&lab, mock.home()).attach(mock.endpoint());
    let ade = builder.auto_restart(at_once().max_attempts(2)).start().await?;
    let (thread, mut events) = (ade.threads().open("a", lab.options()).await?, ade.events());
    let turn = held_turn(&thread).await?;
    mock.control().crash().await?;
    fails(turn.finish().await, ErrorCode::TransportClosed, &["restarted"]);
    expect(&mut events, &["closed", "reconnected"]).await;
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");

    mock.control().refuse(None).await?;
    mock.control().cut().await?;
    expect(&mut events, &["closed", "restart 1 failed", "gave up after 2"]).await;
    assert!(lab.processes()?.is_empty() && !mock.home().join("runtime.pid").exists());
    Ok(ade.dispose().await?)
}
