//! Turns that the runtime begins by itself.

use std::fs;

use ade_e2e::raw::RawRuntime;
use ade_e2e::{Lab, Scenario};
use ade_sdk::{Ade, Event, Permissions, TurnStatus};
use anyhow::Result;

use super::CLAUDE;
use crate::support::{at_once, eventually, held_turn, restarted, say, times_seen};
use crate::threads::support::calls;

const WORK: &str = "Unasked {{hold}}";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CLAUDE, a_cut_off_turn_is_not_continued),
        Scenario::new(CLAUDE, a_turn_that_nobody_asked_for_is_stopped),
    ]
}

async fn a_cut_off_turn_is_not_continued(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (thread, mut events) = (ade.threads().open("a", lab.options()).await?, ade.events());
    let _turn = held_turn(&thread).await?;
    assert!(lab.runtime_process()?.kill());
    restarted(&mut events).await?;
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    assert_eq!(times_seen(&lab, "restart").await?, 0);
    let _turn = held_turn(&thread).await?;
    ade.dispose().await?;

    // It is that file which holds the runtime back.
    fs::remove_file(lab.home().join("continue-after-restart.json"))?;
    let mut runtime = RawRuntime::spawn(&lab, std::process::Stdio::null)?;
    runtime.connect().await?;
    let ade = Ade::builder(lab.home()).attach(runtime.socket()).start().await?;
    eventually(async || times_seen(&lab, "restart").await.unwrap() == 1).await;
    ade.dispose().await?;
    runtime.stop().await
}

async fn a_turn_that_nobody_asked_for_is_stopped(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let free =
        ade.threads().open("free", lab.options().permissions(Permissions::AlwaysAllow)).await?;
    let control = lab.control().await?;
    for (thread, schedule, is_stopped) in [
        (&thread, "update-resume:1", true),
        (&thread, "wakeup:1", true),
        (&thread, "auto-resume:1", false),
        (&free, "update-resume:1", true),
        (&free, "wakeup:1", false),
    ] {
        let mut events = thread.events();
        control.wake(&thread.id(), schedule, WORK).await?;
        if !is_stopped {
            while !matches!(events.next().await.unwrap().event(), Event::Text(_)) {}
            // A stop that had been begun would go before this.
            assert!(thread.steer("{{say Too}}").await?.queued, "{schedule}");
            thread.queue().cancel(&thread.queue().list().await?[0].id).await?;
            lab.release().await?;
        }
        let status = loop {
            if let Event::Done(done) = events.next().await.unwrap().event() {
                break done.status.clone();
            }
        };
        assert_eq!(status == TurnStatus::Interrupted, is_stopped, "{schedule}");
        assert_eq!(say(thread, "{{say Next}}").await?, "Next");
    }
    let errors = ade.doctor().await?.recent_errors;
    assert_eq!(errors.iter().filter(|it| it.message.contains("nobody asking")).count(), 3);
    let id = thread.id();
    ade.dispose().await?;

    // This client has never opened the key.
    let ade = lab.builder().start().await?;
    control.wake(&id, "update-resume:2", WORK).await?;
    assert_eq!(control.wait_for_calls("interrupt", 1).await?[0]["sessionId"], id);
    assert_eq!(say(&ade.threads().resume("a").await?, "{{say Next}}").await?, "Next");
    assert_eq!(calls(&lab, "interrupt").await?.len(), 1);
    Ok(ade.dispose().await?)
}
