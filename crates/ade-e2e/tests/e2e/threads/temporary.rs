//! Threads that are erased with their last handle.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::bridge::Bridge;
use ade_sdk::{Ade, ErrorCode, Event, OpenOptions, TurnStatus};
use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::support::{behind_its_back, refused, store_file, stored};
use crate::safety::support::files_with;
use crate::supervision::another_host;
use crate::support::{CURRENT, eventually, held_turn, say};

const SECRET: &str = "zqsecret";
/// Tells a second run of a scenario that it is the host to be killed, and in which home.
const VICTIM_HOME: &str = "VICTIM_HOME";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, the_last_handle_takes_the_thread_with_it),
        Scenario::new(CURRENT, the_clients_end_erases_them_all),
        Scenario::new(CURRENT, a_start_erases_only_what_has_no_owner),
        Scenario::new(CURRENT, a_creation_that_fails_or_is_dropped_leaves_nothing),
        Scenario::new(CURRENT, a_killed_host_leaves_nothing_for_good),
        Scenario::new(Backends::REAL.only(&[Agent::Claude]), a_provider_keeps_nothing_of_one),
    ]
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// All that the client keeps of single threads, outside the store.
fn leftovers(lab: &Lab) -> Vec<PathBuf> {
    let folders = ["temporary", "thread-folders", "personal-chats/state/thread-files"];
    let folders = folders.map(|name| lab.home().join(name));
    let all = folders.into_iter().chain([lab.home().with_extension("threads")]);
    // Codex's sandbox is tried out in the folders of the empty key.
    let is_a_threads = |path: &PathBuf| !path.to_string_lossy().contains("e3b0c44298fc1c14");
    all.flat_map(|folder| entries(&folder)).filter(is_a_threads).collect()
}

async fn sessions(lab: &Lab) -> Result<usize> {
    let list = behind_its_back(lab).await?.call("list", json!({"includeArchived": true})).await?;
    Ok(list.as_array().unwrap().len())
}

async fn keys(ade: &Ade) -> Result<Vec<Option<String>>> {
    Ok(ade.threads().list().await?.into_iter().map(|row| row.key).collect())
}

async fn assert_nothing_is_left(lab: &Lab) -> Result<()> {
    assert_eq!(leftovers(lab), [] as [PathBuf; 0]);
    assert!(!store_file(lab).exists() || stored(lab)? == json!({}));
    let ade = lab.builder().start().await?;
    assert_eq!(sessions(lab).await?, 0);
    Ok(ade.dispose().await?)
}

async fn the_last_handle_takes_the_thread_with_it(lab: Lab) -> Result<()> {
    let (ade, _kept) = lab.open("kept").await?;
    let threads = ade.threads();
    let thread = threads.temporary(lab.options().title("Mine")).await?;
    assert_eq!(thread.title().as_deref(), Some("Mine"));
    let (key, folder, events) = (thread.key().to_owned(), thread.cwd(), thread.events());
    assert_eq!(keys(&ade).await?, [Some("kept".into())]);
    let bridge = Bridge::builder(ade.clone()).build();
    let list = bridge.connect("view").0.call(r#"{"method": "threads.list", "args": []}"#).await;
    assert_eq!(serde_json::from_str::<Value>(&list)?["value"].as_array().unwrap().len(), 1);

    let by_key = threads.resume(&key).await?;
    drop(thread);
    let turn = held_turn(&by_key).await?;
    drop(by_key);
    // Time enough for an erasure that should not happen.
    let other = threads.temporary(lab.options()).await?.key().to_owned();
    eventually(async || threads.get(&other).await.unwrap().is_none()).await;
    assert!(threads.get(&key).await?.is_some());

    std::thread::spawn(move || drop(turn)).join().unwrap();
    let events: Vec<_> = events.collect().await;
    let is_stop = |event: &Event| matches!(event, Event::Done(done) if done.status == TurnStatus::Interrupted);
    assert!(events.iter().any(|envelope| is_stop(envelope.event())));
    assert!(threads.get(&key).await?.is_none() && !folder.exists());
    assert_eq!(sessions(&lab).await?, 1);
    Ok(ade.dispose().await?)
}

async fn the_clients_end_erases_them_all(lab: Lab) -> Result<()> {
    for is_shutdown in [false, true] {
        let ade = lab.builder().start().await?;
        let threads = ade.threads();
        let all = try_join_all((0..12).map(|_| threads.temporary(lab.options()))).await?;
        try_join_all(all.iter().map(|thread| say(thread, "Hi"))).await?;
        let _turn = held_turn(&all[0]).await?;
        match is_shutdown {
            true => ade.shutdown(std::time::Duration::ZERO).await?,
            false => ade.dispose().await?,
        }
        refused(threads.temporary(lab.options()).await, ErrorCode::Disposed, "disposed");
        assert_nothing_is_left(&lab).await?;
    }
    Ok(())
}

async fn a_start_erases_only_what_has_no_owner(lab: Lab) -> Result<()> {
    let living = lab.builder().start().await?;
    let thread = living.threads().temporary(lab.options()).await?;
    let dropped = lab.builder().start().await?;
    let left = dropped.threads().temporary(lab.options()).await?;
    let key = left.key().to_owned();
    // A key of the same shape and owner, and a thread that is named after one.
    let (stem, last) = key.split_at(key.len() - 1);
    let alike = format!("{stem}{}", if last == "0" { 1 } else { 0 });
    living.threads().open(&alike, lab.options().title(&key)).await?;
    assert_eq!(keys(&living).await?, [Some(alike.clone())]);
    drop((dropped, left));
    assert!(living.threads().get(&key).await?.is_some());

    // The TypeScript client writes back only the members that it knows.
    let mut records = stored(&lab)?;
    for record in records.as_object_mut().unwrap().values_mut() {
        let known = ["sessionId", "provider", "model", "title", "cwd", "createdAt", "lastOpenedAt"];
        record.as_object_mut().unwrap().retain(|name, _| known.contains(&name.as_str()));
    }
    fs::write(store_file(&lab), json!({"version": 1, "threads": records}).to_string())?;

    lab.builder().start().await?.dispose().await?;
    assert!(living.threads().get(&key).await?.is_none());
    assert_eq!((keys(&living).await?, sessions(&lab).await?), (vec![Some(alike)], 2));
    assert_eq!(say(&thread, "{{say Alive}}").await?, "Alive");
    Ok(living.dispose().await?)
}

async fn a_creation_that_fails_or_is_dropped_leaves_nothing(lab: Lab) -> Result<()> {
    let (ade, control) = (lab.builder().start().await?, lab.control().await?);
    let threads = ade.threads();
    refused(threads.temporary(OpenOptions::new()).await, ErrorCode::InvalidOption, "a model");
    control.answer("create", Answer::error("No room.").times(1)).await?;
    refused(threads.temporary(lab.options()).await, ErrorCode::RpcError, "No room");

    control.answer("create", Answer::hold_reply().times(1)).await?;
    tokio::select! {
        thread = threads.temporary(lab.options()) => panic!("{thread:?}"),
        calls = control.wait_for_calls("create", 2) => calls?,
    };
    control.release().await?;
    control.wait_for_calls("delete", 1).await?;
    ade.dispose().await?;
    assert_nothing_is_left(&lab).await
}

/// The host is killed with one thread at work, and the reply to another's `create` outstanding.
async fn a_killed_host_leaves_nothing_for_good(lab: Lab) -> Result<()> {
    if let Some(home) = env::var_os(VICTIM_HOME) {
        let ade = Ade::builder(home).runtime(lab.runtime()).start().await?;
        let thread = ade.threads().temporary(lab.options()).await?;
        let _turn = thread.send("{{hold}}").await?;
        eventually(async || ade.home().as_path().join("go on").exists()).await;
        ade.threads().temporary(lab.options()).await?;
        anyhow::bail!("it should have been killed");
    }
    let (ade, control) = (lab.builder().start().await?, lab.control().await?);
    let mut victim = another_host().env(VICTIM_HOME, lab.home()).spawn()?;
    lab.wait_for_hold().await?;
    lab.builder().start().await?.dispose().await?;
    assert_eq!(sessions(&lab).await?, 1);

    control.answer("create", Answer::hold_reply().times(1)).await?;
    fs::write(lab.home().join("go on"), "")?;
    eventually(async || sessions(&lab).await.unwrap() == 2).await;
    victim.kill().await?;
    assert_eq!(stored(&lab)?.as_object().unwrap().len(), 1);
    assert_eq!(keys(&ade).await?, []);

    lab.builder().start().await?.dispose().await?;
    assert_eq!(sessions(&lab).await?, 0);
    ade.dispose().await?;
    assert_nothing_is_left(&lab).await
}

async fn a_provider_keeps_nothing_of_one(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let thread = ade.threads().temporary(lab.options()).await?;
    say(&thread, SECRET).await?;
    // What a kill between the runtime's `create` and the store's write leaves.
    let unstored = ade.threads().temporary(lab.options()).await?;
    let mut records = stored(&lab)?;
    records.as_object_mut().unwrap().remove(unstored.key());
    fs::write(store_file(&lab), json!({"version": 1, "threads": records}).to_string())?;
    assert_eq!((keys(&ade).await?, sessions(&lab).await?), (vec![], 2));
    drop((ade, thread, unstored));
    lab.no_process_left().await?;
    assert_ne!(files_with(SECRET, lab.dir()).await?, "");

    let ade = lab.builder().start().await?;
    eventually(async || sessions(&lab).await.unwrap() == 0).await;
    ade.dispose().await?;
    assert_eq!((leftovers(&lab), files_with(SECRET, lab.dir()).await?), (vec![], "".into()));
    Ok(())
}
