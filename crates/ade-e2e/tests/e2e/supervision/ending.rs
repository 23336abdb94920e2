//! Disposing, shutting down and dropping.

use std::path::Path;
use std::time::Duration;

use ade_e2e::{Lab, Scenario};
use ade_mock::{Answer, Control, Cue};
use ade_sdk::{Ade, ErrorCode, Event, Thread};
use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use tokio::runtime::Runtime;

use super::{builder_at, fails};
use crate::support::{CURRENT, EVERY_RUNTIME, eventually, held_turn, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, a_stubborn_tree_is_ended),
        Scenario::new(CURRENT, a_shutdown_waits_no_longer_than_its_grace),
        Scenario::new(EVERY_RUNTIME, the_last_handle_takes_the_runtime_along),
        Scenario::new(CURRENT, a_client_can_outlive_its_tokio_runtime),
        Scenario::new(CURRENT, an_ending_whose_future_is_dropped_loses_nothing),
    ]
}

fn is_reaped(pid: u32) -> bool {
    !Path::new(&format!("/proc/{pid}")).exists()
}

async fn a_stubborn_tree_is_ended(lab: Lab) -> Result<()> {
    lab.script(|script| script.stubborn()).await?;
    let start = async |home| -> Result<_> {
        let ade = builder_at(&lab, lab.dir().join(home)).start().await?;
        let process = Control::connect(ade.doctor().await?.socket.path).await?.process().await?;
        Ok((ade, [process.pid, process.grandchild.unwrap()]))
    };
    let ((disposed, its_tree), (dropped, other_tree)) = (start("one").await?, start("two").await?);
    assert!(!its_tree.into_iter().chain(other_tree).any(is_reaped));
    drop(dropped);
    disposed.dispose().await?;
    assert!(is_reaped(its_tree[0]) && !disposed.home().as_path().join("runtime.pid").exists());
    assert!(lab.processes()?.iter().all(|process| !its_tree.contains(&process.pid)));
    eventually(async || other_tree.into_iter().all(is_reaped)).await;
    Ok(())
}

/// Ends a scenario's client, which spares the real runtime a start for this alone.
pub(super) async fn shutdown_lets_a_turn_end(lab: &Lab, ade: &Ade, busy: &Thread) -> Result<()> {
    let idle = ade.threads().open("idle", lab.options()).await?;
    let (turn, events) = (held_turn(busy).await?, ade.events());
    let mut shutdown = Box::pin(ade.shutdown(Duration::MAX));
    assert!((&mut shutdown).now_or_never().is_none());
    fails(idle.send("Too late").await, ErrorCode::Disposed, &["shutting down"]);
    assert!(busy.summary().await?.is_running());

    lab.release().await?;
    shutdown.await?;
    assert_eq!(turn.finish().await?.text, [Cue::HOLDING, Cue::RELEASED].concat());
    assert!(lab.processes()?.is_empty());
    assert_eq!(events.collect::<Vec<_>>().await, []);
    Ok(())
}

async fn a_shutdown_waits_no_longer_than_its_grace(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (turn, live) = (held_turn(&thread).await?, thread.events());
    let (providers, models) = (ade.providers().changes(), ade.models().changes());
    ade.shutdown(Duration::from_millis(50)).await?;
    assert!(lab.processes()?.is_empty());

    let error = fails(turn.finish().await, ErrorCode::Disposed, &[]);
    assert_eq!(error.reply().unwrap().text, Cue::HOLDING);
    assert_eq!(live.count().await, 0);
    assert!(providers.count().await <= 1 && models.count().await == 0);
    assert_eq!(ade.providers().changes().count().await + ade.events().count().await, 0);
    for outcome in [
        thread.send("Hello").await.map(drop),
        ade.threads().open("b", lab.options()).await.map(drop),
        ade.threads().list().await.map(drop),
        ade.providers().status().await.map(drop),
        ade.models().list().await.map(drop),
        ade.doctor().await.map(drop),
    ] {
        fails(outcome, ErrorCode::Disposed, &[]);
    }
    ade.dispose().await?;
    Ok(ade.shutdown(Duration::MAX).await?)
}

async fn the_last_handle_takes_the_runtime_along(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (events, live) = (ade.events(), thread.events());
    drop(ade);
    let mut turn = held_turn(&thread).await?;
    drop(thread);
    lab.release().await?;
    while !matches!(turn.next().await.unwrap().event(), Event::Done(_)) {}

    // This thread has no tokio context.
    std::thread::spawn(|| drop(turn)).join().unwrap();
    lab.no_process_left().await?;
    eventually(async || !lab.home().join("runtime.pid").exists()).await;
    assert_eq!(events.count().await, 0);
    assert!(live.count().await > 0);
    Ok(())
}

async fn a_client_can_outlive_its_tokio_runtime(lab: Lab) -> Result<()> {
    let its_lab = lab.clone();
    let host = move || -> Result<_> {
        Runtime::new()?.block_on(async {
            let (ade, thread) = its_lab.open("a").await?;
            Ok((ade, held_turn(&thread).await?))
        })
    };
    let (ade, turn) = std::thread::spawn(host).join().unwrap()?;
    lab.no_process_left().await?;
    fails(turn.finish().await, ErrorCode::Disposed, &[]);
    fails(ade.threads().list().await, ErrorCode::Disposed, &[]);
    Ok(ade.dispose().await?)
}

/// The future goes with the last handle, before the runtime has written anything out.
async fn an_ending_whose_future_is_dropped_loses_nothing(lab: Lab) -> Result<()> {
    lab.script(|script| script.never_flush()).await?;
    for key in ["dispose", "shutdown"] {
        let (ade, thread) = lab.open(key).await?;
        say(&thread, "Hello").await?;
        // A turn is written out as it ends, and what follows it is not.
        let (control, mut events) = (lab.control().await?, thread.events());
        control.emit(&thread.id(), r#"{"type":"system_notice","message":"Kept"}"#).await?;
        while !events.next().await.unwrap().json().contains("Kept") {}
        drop(thread);
        control.answer("getEventHistory", Answer::hold()).await?;
        let end = async |ade: Ade| match key {
            "dispose" => ade.dispose().await,
            _ => ade.shutdown(Duration::MAX).await,
        };
        assert!(end(ade).now_or_never().is_none());
        control.wait_for_hold().await?;
        control.release().await?;
        lab.no_process_left().await?;

        let (ade, thread) = lab.open(key).await?;
        assert!(thread.history().await?.iter().any(|seen| seen.json().contains("Kept")));
        ade.dispose().await?;
    }
    Ok(())
}
