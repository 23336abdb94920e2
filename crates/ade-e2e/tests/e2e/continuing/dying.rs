//! The client, or the runtime, dies while a key goes on.

use std::fs;
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Runtime, Scenario};
use ade_mock::Answer;
use anyhow::Result;
use serde_json::json;

use super::{export, messages, new_user_home, recall, sessions};
use crate::cli::program::{run, send, spawn, start_send};
use crate::safety::support::files_with;
use crate::support::{REAL, say};
use crate::threads::support::stored;

/// Finer than tokio's timer, since a step can last under a millisecond.
const GLANCE: Duration = Duration::from_micros(100);

pub(super) fn scenarios() -> Vec<Scenario> {
    let old_mock = Backends::of(&[Runtime::MockOld]).only(&[Agent::Codex]);
    vec![
        Scenario::new(REAL, a_kill_at_each_step_leaves_a_key_that_works),
        Scenario::new(REAL, a_fork_that_is_killed_leaves_no_copy),
        Scenario::new(old_mock, a_retry_that_is_cut_short_takes_nothing_back),
    ]
}

/// The text of a file in the only key's archive.
fn archived(lab: &Lab, name: &str) -> Option<String> {
    let folder = fs::read_dir(lab.home().join("thread-history")).ok()?.next()?.ok()?;
    fs::read_to_string(folder.path().join(name)).ok()
}

async fn a_kill_at_each_step_leaves_a_key_that_works(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "One").await?;
    fs::write(thread.cwd().join("note"), "kept")?;
    let mut before = export(&ade, "a").await?;
    ade.dispose().await?;

    let addresses = lab.home().with_extension("threads");
    let steps: [&(dyn Fn() -> String + Sync); 5] = [
        &|| archived(&lab, "events.jsonl").unwrap_or_default(),
        &|| archived(&lab, "sessions.json").unwrap_or_default(),
        &|| format!("{:?}", fs::read_dir(&addresses).unwrap().flatten().collect::<Vec<_>>()),
        &|| stored(&lab).unwrap()["a"]["sessionId"].to_string(),
        &|| {
            let noted = archived(&lab, "sessions.json").unwrap_or_default();
            if noted.contains(r#""spare": []"#) { noted } else { String::new() }
        },
    ];
    for state in steps {
        new_user_home(&lab, &lab.user_home()).await?;
        let (unchanged, mut sending) = (state(), start_send(&lab, "a", "Cut", &[])?);
        drop(sending.child.stdin.take());
        while [&unchanged, ""].contains(&state().as_str()) {
            std::thread::sleep(GLANCE);
        }
        sending.child.kill().await?;

        let (ade, thread) = lab.open("a").await?;
        assert_eq!(recall(&thread).await?[0], "One");
        assert_eq!(fs::read_to_string(thread.cwd().join("note"))?, "kept");
        assert_eq!(sessions(&lab).await?, [json!(thread.id())]);
        let now = export(&ade, "a").await?;
        assert!(now.starts_with(&before) && messages(&now[before.len()..]).len() <= 2);
        before = now;
        ade.dispose().await?;
    }
    Ok(())
}

async fn a_fork_that_is_killed_leaves_no_copy(lab: Lab) -> Result<()> {
    send(&lab, "a", "zqsecret", &[]).await?.ok();
    let mut forking = spawn(&lab, &["fork", "a", "b"])?;
    while archived(&lab, "events.jsonl").is_none_or(|events| events.is_empty()) {
        std::thread::sleep(GLANCE);
    }
    forking.child.kill().await?;

    // On a busy machine, the kill can come after the fork.
    for key in stored(&lab)?.as_object().unwrap().keys() {
        run(&lab, &["delete", key]).await?.ok();
    }
    assert_eq!(run(&lab, &["list", "--json"]).await?.json(), json!([]));
    assert_eq!(files_with("zqsecret", lab.dir()).await?, "");
    Ok(())
}

async fn a_retry_that_is_cut_short_takes_nothing_back(lab: Lab) -> Result<()> {
    // With `auto_restart`, an edit that has yet to be sent may wait for the next runtime, and run.
    let ((mut ade, mut thread), mut said) = (lab.open("a").await?, Vec::new());
    for action in ["getEventHistoryPage", "create", "delete", "send"] {
        say(&thread, action).await?;
        said.push(action);
        lab.control().await?.answer(action, Answer::exit(1, "killed").times(1)).await?;
        thread.edit_last("Edited").await.expect_err(action);
        ade.dispose().await?;
        (ade, thread) = lab.open("a").await?;
        assert_eq!(messages(&export(&ade, "a").await?), said);
    }
    assert_eq!(recall(&thread).await?, said);
    assert_eq!(messages(&export(&ade, "a").await?)[..4], said);
    assert_eq!(sessions(&lab).await?, [json!(thread.id())]);
    Ok(ade.dispose().await?)
}
