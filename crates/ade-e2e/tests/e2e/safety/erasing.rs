//! `delete` leaves nothing of a thread on the disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{Message, Permissions};
use anyhow::Result;

use super::support::{files_with, shell, write};
use crate::support::{REAL, say};
use crate::threads::support::folder;

const MARKER: &str = "zqmarker";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL, nothing_is_left),
        Scenario::new(REAL, a_switch_and_a_crash_leave_nothing_either),
    ]
}

async fn nothing_is_left(lab: Lab) -> Result<()> {
    let (ade, uploads) = (lab.builder().start().await?, folder(&lab, "uploads")?);
    let kept = ade.threads().open("kept", lab.options()).await?;
    say(&kept, "Keep this").await?;
    let options = lab.options().attachment_roots([&uploads]).permissions(Permissions::AlwaysAllow);
    let thread = ade.threads().open("gone", options).await?;
    write(uploads.join("file.txt"), MARKER)?;
    say(&thread, Message::new(format!("{MARKER} is mine")).attach(uploads.join("file.txt")))
        .await?;
    // OpenCode saves a long output in a folder that all its threads share.
    let lines = if lab.agent() == Agent::OpenCode { 3000 } else { 1 };
    shell(&thread, &format!("echo {MARKER} | tee note; seq {lines}")).await?;
    if lab.agent() == Agent::OpenCode {
        lab.reply_to("Delegated", &[&format!("{{{{shell echo {MARKER}; seq {lines}}}}}")]).await?;
        let task = r#"{"description":"d","prompt":"Delegated","subagent_type":"general"}"#;
        // As an escape, or the reply would be that to this message too.
        let task = task.replace("Delegated", r"\u0044elegated");
        say(&thread, format!("{{{{tool builtin task {task}}}}}")).await?;
        let saved = lab.user_home().join(".local/share/opencode/tool-output");
        assert_eq!(files_with(MARKER, &saved).await?.lines().count(), 2);
    }
    let anothers = lab.user_home().join(".local/share/opencode/tool-output/tool_anothers");
    write(&anothers, "Kept")?;
    fs::remove_dir_all(uploads)?;
    let own = thread.cwd();
    assert!(own.join("note").exists());
    write(lab.project().join("work"), "The host's")?;
    ade.threads().open("guest", lab.options().cwd(lab.project())).await?;

    let locked = lab.user_home().join(".claude/projects/anothers");
    fs::create_dir_all(&locked)?;
    fs::set_permissions(&locked, PermissionsExt::from_mode(0o000))?;
    for key in ["gone", "guest"] {
        ade.threads().delete(key).await?;
    }
    assert!(!own.exists() && lab.project().join("work").exists() && anothers.exists());
    ade.dispose().await?;
    fs::remove_dir(locked)?;
    assert_eq!(files_with(MARKER, lab.dir()).await?, "");

    let (ade, kept) = lab.open("kept").await?;
    assert!(say(&kept, "{{recall}}").await?.contains("Keep this"));
    Ok(ade.dispose().await?)
}

async fn a_switch_and_a_crash_leave_nothing_either(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, MARKER).await?;
    thread.set_model(Agent::Claude.model_id()).await?;
    say(&thread, MARKER).await?;
    thread.set_model(lab.model_id()).await?;
    say(&thread, MARKER).await?;
    ade.threads().delete("a").await?;
    let set_codex_databases_to = |mode| -> Result<()> {
        for file in fs::read_dir(lab.user_home().join(".codex"))? {
            let file = file?.path();
            if file.extension().is_some_and(|it| it == "sqlite") {
                fs::set_permissions(file, PermissionsExt::from_mode(mode))?;
            }
        }
        Ok(())
    };
    set_codex_databases_to(0o000)?;
    // What a host that dies now would leave.
    let copy = lab.dir().join("copy");
    let mut cp = tokio::process::Command::new("cp");
    assert!(cp.arg("-a").args([&lab.home(), &copy]).status().await?.success());
    ade.dispose().await?;
    fs::remove_dir_all(lab.home())?;
    fs::rename(copy, lab.home())?;
    assert_ne!(files_with(MARKER, &lab.home()).await?, "");

    // A database that cannot be rewritten now is tried again.
    lab.builder().start().await?.dispose().await?;
    set_codex_databases_to(0o600)?;
    assert_ne!(files_with(MARKER, lab.dir()).await?, "");

    let ade = lab.builder().start().await?;
    assert_eq!(files_with(MARKER, lab.dir()).await?, "");
    Ok(ade.dispose().await?)
}
