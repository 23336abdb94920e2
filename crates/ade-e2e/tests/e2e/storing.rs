//! What is on disk once a turn has finished, and what a caller is told when it is not.

use std::fs;
use std::os::unix::fs::symlink;

use ade_e2e::{Agent, Backends, Lab, Scenario, SmallDisk, skip};
use ade_sdk::{Ade, Budget, Envelope, ErrorKind, Event, Thread, TurnStatus};
use anyhow::Result;
use futures_util::TryStreamExt;

use crate::support::{
    CURRENT, EVERY_RUNTIME, REAL, at_once, eventually, held_turn, restarted, say,
};

const GAP: &str = "(gap)";
const NO_DISK: &str = "a sandbox without namespaces has no disk to fill";

pub(crate) fn scenarios() -> Vec<Scenario> {
    let with_buffers = Backends::ALL.only(&[Agent::Codex, Agent::Claude]);
    vec![
        Scenario::new(with_buffers, a_finished_turn_outlives_a_kill_and_a_drop),
        Scenario::new(Backends::MOCKS, turns_on_a_full_disk_say_so_and_leave_a_gap),
        Scenario::new(REAL, turns_on_a_full_disk_say_so_and_leave_a_gap),
        Scenario::new(CURRENT, a_store_on_a_full_disk_says_so),
        Scenario::new(EVERY_RUNTIME, a_deleted_home_is_named),
    ]
}

/// The text of each completed turn, and one [`GAP`] for each run of gaps.
fn outline(events: &[Envelope]) -> Vec<String> {
    let (mut outline, mut text) = (Vec::new(), String::new());
    for envelope in events {
        match envelope.event() {
            Event::Text(delta) => text += &delta.text,
            Event::Done(done) if done.status == TurnStatus::Completed => {
                outline.push(std::mem::take(&mut text));
            }
            Event::Gap(_) if outline.last().is_none_or(|last| last != GAP) => {
                outline.push(GAP.into());
            }
            _ => {}
        }
    }
    outline
}

async fn a_finished_turn_outlives_a_kill_and_a_drop(lab: Lab) -> Result<()> {
    if !lab.backend().is_real() {
        lab.script(|script| script.never_flush()).await?;
    }
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let (mut events, runtime) = (ade.events(), lab.runtime_process()?);
    say(&thread, "{{say Killed}}").await?;
    assert!(runtime.kill());
    restarted(&mut events).await?;

    say(&thread, "{{say Dropped}}").await?;
    drop((ade, thread));
    lab.no_process_left().await?;

    let (ade, thread) = lab.open("a").await?;
    assert_eq!(outline(&thread.history().await?), ["Killed", "Dropped"]);
    Ok(ade.dispose().await?)
}

async fn assert_every_reader_gives(ade: &Ade, thread: &Thread, expected: &[&str]) -> Result<()> {
    assert_eq!(outline(&thread.history().await?), expected, "history");
    let exported: Vec<_> = ade.threads().export(thread.key()).await?.try_collect().await?;
    assert_eq!(outline(&exported), expected, "export");
    // With pages of one event, the gap lies between two of them.
    for limit in [1000, 1] {
        let mut page = thread.history_page(None, limit).await?;
        let mut events = page.events;
        while page.has_more {
            page = thread.history_page(page.next_before_sequence, limit).await?;
            events.splice(..0, page.events);
        }
        assert_eq!(outline(&events), expected, "pages of {limit}");
    }
    Ok(())
}

async fn turns_on_a_full_disk_say_so_and_leave_a_gap(lab: Lab) -> Result<()> {
    let mut disk = None;
    if lab.backend().is_real() {
        // Only the transcripts go there: the runtime begins no turn if its home has under 1 GiB.
        let Some(small) = SmallDisk::take().await? else { return skip(NO_DISK) };
        symlink(small.path(), lab.home().join("personal-chats/state/.ade/transcripts"))?;
        disk = Some(small);
    }
    let set_full = async |is_full: bool| match &disk {
        Some(disk) if is_full => disk.fill(),
        Some(disk) => disk.free(),
        None => Ok(lab.control().await?.set_storing(!is_full).await?),
    };
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "{{say Before}}").await?;

    set_full(true).await?;
    for text in ["First", "Second", "Third"] {
        // No part of the turn fits into what is left of the transcript's last page.
        let message = format!("{} {{{{say {text}}}}}", "x".repeat(5000));
        let error = thread.send(message).await?.finish().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotStored, "{error}");
        assert_eq!(error.reply().unwrap().text, text);
    }
    set_full(false).await?;
    for text in ["After", "Later"] {
        assert_eq!(say(&thread, format!("{{{{say {text}}}}}")).await?, text);
    }

    let expected = ["Before", GAP, "After", "Later"];
    assert_every_reader_gives(&ade, &thread, &expected).await?;
    ade.dispose().await?;
    let (ade, thread) = lab.open("a").await?;
    assert_every_reader_gives(&ade, &thread, &expected).await?;
    Ok(ade.dispose().await?)
}

async fn a_store_on_a_full_disk_says_so(lab: Lab) -> Result<()> {
    let Some(disk) = SmallDisk::take().await? else { return skip(NO_DISK) };
    let builder = Ade::builder(disk.path()).runtime(lab.runtime()).env_clear().envs(lab.env());
    let ade = builder.clone().start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let budget = Budget::tokens(1000);

    disk.fill()?;
    let error = thread.set_budget(budget).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DiskFull, "{error}");
    assert!(error.to_string().contains(disk.path().to_str().unwrap()), "{error}");
    disk.free()?;
    thread.set_budget(budget).await?;
    ade.dispose().await?;

    let ade = builder.start().await?;
    assert_eq!(ade.threads().resume("a").await?.budget(), Some(budget));
    Ok(ade.dispose().await?)
}

async fn a_deleted_home_is_named(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Before").await?;
    let running = ade.threads().open("b", lab.options()).await?;
    let turn = held_turn(&running).await?;
    // The runtime may write a file while the others are being removed.
    eventually(async || fs::remove_dir_all(lab.home()).is_ok()).await;

    let outcomes = [
        ("history", thread.history().await.map(|events| format!("{} events", events.len()))),
        ("send", thread.send("Hello").await.map(|turn| format!("{turn:?}"))),
        ("resume", ade.threads().resume("a").await.map(|thread| format!("{thread:?}"))),
        // By now the runtime may have made some of its folders again.
        ("history", thread.history().await.map(|events| format!("{} events", events.len()))),
    ];
    let home = lab.home().display().to_string();
    let names_the_home = |error: &ade_sdk::Error| {
        error.kind() == ErrorKind::Disk && error.to_string().contains(&home)
    };
    let all_do = outcomes.iter().all(|(_, outcome)| outcome.as_ref().is_err_and(names_the_home));
    assert!(all_do, "{outcomes:?}");
    if lab.backend().is_real() {
        lab.release().await?;
        assert_eq!(turn.finish().await.unwrap_err().kind(), ErrorKind::NotStored);
    }
    // It may have nowhere to save to, but it ends the runtime.
    ade.dispose().await.ok();
    Ok(())
}
