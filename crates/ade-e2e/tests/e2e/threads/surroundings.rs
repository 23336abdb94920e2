//! A key goes on when its provider, its folder or its disk lets it down.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Process, Scenario, SmallDisk, skip};
use ade_mock::Script;
use ade_sdk::{Ade, ErrorCode, ErrorKind, Message, Permissions, Provider, Thread};
use anyhow::{Context, Result};
use serde_json::json;

use super::support::{folder, refused};
use crate::safety::support::{script, shell, write};
use crate::support::{CURRENT, REAL, eventually, held_turn, say, signal, times_seen, warnings};

const LONGEST_FOR_CODEX: usize = 1 << 20;
/// The runtime gives up on an interrupt after 2.5 s, and kills Codex 1.5 s later.
const STALL: Duration = Duration::from_secs(4);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, codex_is_sent_no_more_than_it_takes).shares_runtime(),
        Scenario::new(CURRENT, every_way_to_send_heeds_the_providers_limit),
        Scenario::new(REAL, a_stalled_codex_keeps_its_thread),
        Scenario::new(Backends::REAL.only(&[Agent::OpenCode]), a_killed_server_is_replaced)
            .limit(Duration::from_secs(60)),
        Scenario::new(Backends::MOCKS.only(&[Agent::OpenCode]), a_replaced_runtime_loses_no_event),
        Scenario::new(Backends::REAL, a_deleted_folder_is_made_again),
        Scenario::new(CURRENT, a_folder_that_cannot_be_made_is_named),
        Scenario::new(REAL, too_little_disk_is_named),
    ]
}

async fn codex_is_sent_no_more_than_it_takes(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let longest = format!("{{{{say Fits}}}}{}", "x".repeat(LONGEST_FOR_CODEX - 12));
    let error = thread.send(format!("{longest}x")).await;
    assert!(refused(error, ErrorCode::InvalidOption, "1048576").is_unsent());
    assert_eq!(say(&thread, longest).await?, "Fits");
    Ok(ade.dispose().await?)
}

async fn every_way_to_send_heeds_the_providers_limit(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "First").await?;
    write(thread.cwd().join("file.txt"), "Text")?;
    let longest = "x".repeat(LONGEST_FOR_CODEX);
    let long = format!("{}😀", &longest[1..]);
    for outcome in [
        thread.send(&long).await.map(drop),
        thread.steer(&long).await.map(drop),
        thread.edit_last(&long).await.map(drop),
        thread.queue().edit("id", &long).await,
        // These are too long only with what the client adds.
        thread.send(Message::new(&longest).display_text("x").attach("file.txt")).await.map(drop),
        thread.send(format!("/{}", &longest[1..])).await.map(drop),
    ] {
        assert!(refused(outcome, ErrorCode::InvalidOption, "codex takes 1048576").is_unsent());
    }
    assert_eq!(lab.messages_seen_by_model().await?, ["First"]);

    thread.set_model(Agent::Claude.model_id()).await?;
    assert_eq!(say(&thread, format!("{{{{say Fits}}}}{long}")).await?, "Fits");
    Ok(ade.dispose().await?)
}

fn process(lab: &Lab, is_it: impl Fn(&Process) -> bool) -> Result<Process> {
    let processes = lab.processes()?;
    processes.iter().find(|it| is_it(it)).cloned().with_context(|| format!("{processes:#?}"))
}

/// npm's `codex` runs the program as its child, as this script does. The client then sees no stop.
async fn a_stalled_codex_keeps_its_thread(lab: Lab) -> Result<()> {
    let real = lab.env()["CODEX_EXECUTABLE"].clone();
    let wrapper = script(lab.dir().join("codex"), &format!("'{real}' \"$@\"\nexit"))?;
    let ade = lab.builder().env("CODEX_EXECUTABLE", wrapper).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    say(&thread, "Remember the otter").await?;
    let (id, spent) = (thread.id(), thread.usage().total_tokens);

    let _turn = held_turn(&thread).await?;
    let codex = process(&lab, |it| {
        it.session_id.as_ref() == Some(&id) && it.command.first() == Some(&real)
    })?;
    signal("STOP", &codex.pid.to_string()).await?;
    let stall = async {
        tokio::time::sleep(STALL).await;
        // It may have been killed by now.
        if process(&lab, |it| it.pid == codex.pid).is_ok() {
            signal("CONT", &codex.pid.to_string()).await.ok();
        }
    };
    let go_on = async {
        thread.interrupt().await?;
        say(&thread, "{{say Back}}").await
    };
    assert_eq!(tokio::join!(stall, go_on).1?, "Back");
    // Only Codex's own thread has an earlier message as a message of its own.
    let request = lab.model().wait_for(|request| request.message().contains("say Back")).await;
    assert!(request.messages.iter().any(|it| it == "Remember the otter"), "{:?}", request.messages);
    assert_eq!((thread.id(), thread.usage().total_tokens), (id, 2 * spent));
    Ok(ade.dispose().await?)
}

async fn a_killed_server_is_replaced(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Remember the otter").await?;
    let on_codex = lab.options().model(Provider::Codex, Agent::Codex.model_id());
    let bystander = ade.threads().open("b", on_codex).await?;
    let turn = held_turn(&bystander).await?;
    let doomed = held_turn(&ade.threads().open("c", lab.options()).await?).await?;

    let is_server = |it: &Process| it.command.iter().any(|word| word == "serve");
    assert!(lab.processes()?.iter().filter(|it| is_server(it) && it.kill()).count() > 0);
    eventually(async || process(&lab, is_server).is_err()).await;
    assert_eq!(doomed.finish().await.unwrap_err().kind(), ErrorKind::FailedTurn);
    let release = async {
        eventually(async || warnings(&["OpenCode's server has died"]) > 0).await;
        lab.release().await?;
        anyhow::Ok(turn.finish().await?)
    };
    let (text, _) = tokio::try_join!(say(&thread, "{{say Back}}"), release)?;
    assert_eq!((text.as_str(), times_seen(&lab, "say Back").await?), ("Back", 1));
    let request = lab.model().wait_for(|request| request.contains("say Back")).await;
    assert!(request.contains("Remember the otter"));
    Ok(ade.dispose().await?)
}

async fn a_replaced_runtime_loses_no_event(lab: Lab) -> Result<()> {
    lab.script(Script::never_flush).await?;
    let (ade, thread) = lab.open("a").await?;
    let bystander = ade.threads().open("b", lab.options()).await?;
    let mut events = bystander.events();
    lab.control().await?.emit(&bystander.id(), json!({"type": "text", "text": "Last"})).await?;
    while events.next().await.context("no event")?.event().as_str() != "text" {}

    // As the runtime notes a server of its own. No child has that id.
    let runtime = lab.runtime_process()?.pid;
    let notes = lab.user_home().join(".ade/opencode-runtime/xdg-v1/runtime/servers");
    let note = json!({"pid": runtime, "ownerPid": runtime, "startedAt": u64::MAX});
    fs::create_dir_all(&notes)?;
    fs::write(notes.join("dead.json"), note.to_string())?;
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    assert_ne!(lab.runtime_process()?.pid, runtime);
    assert!(bystander.history().await?.iter().any(|it| it.json().contains("Last")));
    Ok(ade.dispose().await?)
}

async fn assert_works_in_its_folder(thread: &Thread, file: &str) -> Result<()> {
    let output = shell(thread, &format!("echo Here > {file}")).await?;
    assert_eq!(fs::read_to_string(thread.cwd().join(file)).context(output)?, "Here\n");
    Ok(())
}

async fn a_deleted_folder_is_made_again(lab: Lab) -> Result<()> {
    let work = lab.project().join("deep/work");
    let options = lab.options().on_request(async |_, _| ade_sdk::Decision::Accept);
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", options.clone().cwd(&work)).await?;
    assert_works_in_its_folder(&thread, "first").await?;
    fs::remove_dir_all(lab.project().join("deep"))?;
    assert_works_in_its_folder(&thread, "second").await?;
    assert_eq!(warnings(&["was gone", work.to_str().unwrap()]), 1);
    assert_eq!(work.metadata()?.permissions().mode() & 0o777, 0o755);
    // The provider is still in the old folder, though the path leads to one.
    fs::remove_dir_all(&work)?;
    fs::create_dir(&work)?;
    assert_works_in_its_folder(&thread, "third").await?;

    let other = ade.threads().open("b", options.clone()).await?;
    assert_works_in_its_folder(&other, "first").await?;
    fs::remove_dir_all(other.cwd())?;
    assert_works_in_its_folder(&other, "second").await?;
    ade.dispose().await?;

    [work, other.cwd()].iter().try_for_each(fs::remove_dir_all)?;
    let ade = lab.builder().start().await?;
    for key in ["a", "b"] {
        let thread = ade.threads().open(key, options.clone()).await?;
        // Even this starts Codex.
        thread.interrupt().await?;
        assert_works_in_its_folder(&thread, "last").await?;
    }
    assert_eq!(warnings(&["was gone"]), 4);
    Ok(ade.dispose().await?)
}

async fn a_folder_that_cannot_be_made_is_named(lab: Lab) -> Result<()> {
    let (ade, work) = (lab.builder().start().await?, folder(&lab, "work")?);
    let options = lab.options().permissions(Permissions::AlwaysAllow);
    let given = ade.threads().open("given", options.clone().cwd(&work)).await?;
    let own = ade.threads().open("own", options).await?;
    for thread in [given, own] {
        let cwd = thread.cwd();
        fs::remove_dir(&cwd)?;
        write(&cwd, "A file in its place")?;
        let error = thread.send("Lost").await.unwrap_err();
        assert!(error.is_unsent() && error.kind() == ErrorKind::Disk, "{error:?}");
        assert!(error.to_string().contains(cwd.to_str().unwrap()), "{error}");
        fs::remove_file(&cwd)?;
        assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
        assert!(cwd.is_dir());
    }
    assert_eq!(times_seen(&lab, "Lost").await?, 0);
    Ok(ade.dispose().await?)
}

async fn too_little_disk_is_named(lab: Lab) -> Result<()> {
    let Some(disk) = SmallDisk::take().await? else { return skip("there is no small disk") };
    // The runtime's database would not fit.
    symlink(lab.home().join("personal-chats"), disk.path().join("personal-chats"))?;
    let builder = Ade::builder(disk.path()).runtime(lab.runtime()).env_clear().envs(lab.env());
    let ade = builder.start().await?;
    let thread = ade.threads().open("a", lab.options().cwd(lab.project())).await?;
    let error = async { thread.send("Hi").await?.finish().await }.await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DiskFull, "{error}");
    assert!(error.is_unsent() && error.to_string().contains("1 GiB"), "{error:?}");
    assert_eq!(times_seen(&lab, "Hi").await?, 0);
    Ok(ade.dispose().await?)
}
