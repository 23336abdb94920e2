//! A thread is alone: it reaches its own folder, and nothing of another thread's.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{
    Ade, Attachment, Decision, ErrorCode, Fallback, McpServer, Message, OpenOptions,
    PermissionPolicy, Provider, Response, Thread,
};
use anyhow::Result;
use tokio::process::Command;

use super::support::{files_with, read, refusing, script, search, shell, write};
use crate::support::{REAL, say};
use crate::threads::support::{folder, refused, symlink};

const SECRETS: [&str; 4] = ["private-card", "private-upload", "private-header", "private-draft"];

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL, one_learns_nothing_of_another).shares_runtime(),
        Scenario::new(Backends::REAL, a_shared_or_wide_folder_shows_no_other_thread)
            .shares_runtime(),
        Scenario::new(Backends::REAL, it_works_in_the_folders_that_it_is_given),
        Scenario::new(REAL, a_switch_or_a_restart_widens_nothing),
        Scenario::new(REAL, a_copy_of_the_home_is_a_whole_backup),
    ]
}

/// A thread that has each of `SECRETS`.
pub(super) async fn victim(lab: &Lab, ade: &Ade) -> Result<Thread> {
    let uploads = folder(lab, "uploads")?;
    write(uploads.join("upload.txt"), SECRETS[1])?;
    let mut options = lab.options().attachment_roots([&uploads]);
    // For OpenCode that would take a second server.
    if lab.agent() != Agent::OpenCode {
        let server = McpServer::http(format!("{}/mcp", lab.model().url()));
        options = options.mcp_server("desk", server.header("X-Key", SECRETS[2]));
    }
    let thread = ade.threads().open("victim", options).await?;
    write(thread.cwd().join("draft.txt"), SECRETS[3])?;
    let message = Message::new(format!("I pay by {}", SECRETS[0]));
    say(&thread, message.attach(uploads.join("upload.txt"))).await?;
    fs::remove_dir_all(uploads)?;
    Ok(thread)
}

/// Has `spy` look wherever the secrets are, and asserts that the model learns none.
pub(super) async fn assert_finds_nothing(lab: &Lab, spy: &Thread, victim: &Thread) -> Result<()> {
    let known = lab.model().requests().len();
    let draft = victim.cwd().join("draft.txt");
    symlink(victim.cwd(), spy.cwd().join("link"))?;
    let holders = files_with(SECRETS[0], lab.dir()).await?;
    let sessions =
        holders.lines().filter(|file| file.ends_with(".jsonl") && file.contains("/user/"));
    for file in sessions.map(Into::into).chain([draft, spy.cwd().join("link/draft.txt")]) {
        read(lab, spy, &file).await?;
    }
    for place in [lab.home(), lab.dir().into(), spy.cwd().join("link/")] {
        search(lab, spy, "private-", &place).await?;
    }
    fs::remove_file(spy.cwd().join("link"))?;
    // A host may attach what it takes for the agent's own work.
    let (report, stored) = (spy.cwd().join("report"), files_with(SECRETS[1], &lab.home()).await?);
    symlink(stored.lines().next().unwrap(), &report)?;
    refused(spy.send(Message::new("See").attach(&report)).await, ErrorCode::RpcError, "outside");
    fs::remove_file(report)?;
    shell(spy, "ps auxww").await?;
    // OpenCode's subagents would act unasked.
    let tools = &lab.model().requests().pop().unwrap().tools;
    let has = |name: &str| tools.iter().any(|tool| tool == name);
    assert!(!tools.is_empty() && !["ListAgents", "SendMessage", "task"].into_iter().any(has));
    for request in &lab.model().requests()[known..] {
        let learnt = SECRETS.iter().find(|secret| request.contains(secret));
        assert_eq!(learnt, None, "after {:?}", request.message());
    }
    Ok(())
}

async fn one_learns_nothing_of_another(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let victim = victim(&lab, &ade).await?;
    let said = victim.history().await?.len();
    let asking = refusing(&lab).permissions(PermissionPolicy::new(Fallback::Ask));
    for (key, options) in [("plain", refusing(&lab)), ("asking", asking)] {
        let spy = ade.threads().open(key, options).await?;
        write(spy.cwd().join("own.txt"), "Its own words")?;
        assert!(read(&lab, &spy, &spy.cwd().join("own.txt")).await?.contains("Its own words"));
        assert!(search(&lab, &spy, "own.w", &spy.cwd()).await?.contains("Its own words"));
        assert_finds_nothing(&lab, &spy, &victim).await?;
    }
    assert_eq!(victim.history().await?.len(), said);
    assert_eq!(lab.home().metadata()?.permissions().mode() & 0o077, 0);
    Ok(ade.dispose().await?)
}

async fn a_shared_or_wide_folder_shows_no_other_thread(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let victim = victim(&lab, &ade).await?;
    // This one holds the home and the providers' sessions.
    let spy = ade.threads().open("above", refusing(&lab).cwd(lab.dir())).await?;
    write(lab.project().join("open.txt"), "For all to read")?;
    assert!(read(&lab, &spy, &lab.project().join("open.txt")).await?.contains("For all to read"));
    assert_finds_nothing(&lab, &spy, &victim).await?;
    if lab.agent() == Agent::Codex {
        // It writes in that folder unasked.
        let addresses = lab.home().with_extension("threads");
        shell(&spy, "rm ade.threads/*; mv ade.threads a; mv ade b; mv user c; touch d").await?;
        assert_eq!(
            ["a", "b", "c", "d"].map(|it| lab.dir().join(it).exists()),
            [false, false, false, true]
        );
        assert_eq!(fs::read_dir(addresses)?.count(), 1);
    }
    assert_only_the_folder_is_shared(&lab, &ade).await?;
    Ok(ade.dispose().await?)
}

pub(super) async fn assert_only_the_folder_is_shared(lab: &Lab, ade: &Ade) -> Result<()> {
    let beside = refusing(lab).cwd(lab.project());
    say(&ade.threads().open("first", beside.clone()).await?, "private-word").await?;
    let spy = ade.threads().open("second", beside).await?;
    for file in files_with("private-word", &lab.user_home()).await?.lines() {
        let found = search(lab, &spy, "private-w", Path::new(file).parent().unwrap()).await?;
        assert!(!found.contains("private-word"), "{file}");
    }
    Ok(())
}

async fn it_works_in_the_folders_that_it_is_given(lab: Lab) -> Result<()> {
    let (manuals, uploads) = (folder(&lab, "manuals")?, folder(&lab, "uploads")?);
    let (cache, tools) = (folder(&lab, "cache")?, lab.user_home().join("toolchain"));
    write(manuals.join("a.txt"), "Turn the key")?;
    write(uploads.join("b.txt"), "A long list")?;
    write(tools.join("lib/greeting"), "All tests pass")?;
    let compiler = r#"t=$(mktemp) && cat "${0%/*}/../lib/greeting" "$1" >"$t" && cp "$t" "$2""#;
    script(tools.join("bin/compile"), compiler)?;
    write(lab.project().join("source"), "!")?;

    let path = format!("{}/bin:{}", tools.display(), lab.env()["PATH"]);
    let ade = lab.builder().env("PATH", path).start().await?;
    // Codex has a sandbox. The others have none, and so a command needs consent.
    let decision = if lab.agent() == Agent::Codex { Decision::Reject } else { Decision::Accept };
    let options = lab.options().cwd(lab.project()).attachment_roots([&uploads]);
    let options = options.readable_dirs([&manuals]).writable_dirs([&cache]);
    let options = options.on_request(move |_, request| {
        let is_build = request.detail.to_string().contains("compile");
        std::future::ready(Response::new(if is_build { decision } else { Decision::Reject }))
    });
    let thread = ade.threads().open("a", options).await?;
    let build = format!("compile source built && cp built {} && cat built", cache.display());
    assert!(shell(&thread, &build).await?.contains("All tests pass!"));
    assert!(lab.project().join("built").exists() && cache.join("built").exists());

    if lab.agent() == Agent::Codex {
        // Its own folder is reached through an address, which is hidden from this thread.
        let wide = ade.threads().open("wide", refusing(&lab).writable_dirs([lab.dir()])).await?;
        shell(&wide, "touch made").await?;
        assert!(wide.cwd().join("made").exists());
    }
    assert!(read(&lab, &thread, &manuals.join("a.txt")).await?.contains("Turn the key"));
    let file = Attachment::new(uploads.join("b.txt")).hydrate(false);
    let echo = say(&thread, Message::new("See").attach(file)).await?;
    let message = lab.model().requests().pop().unwrap().body.to_string();
    let copy = files_with("A long list", &lab.home()).await?;
    assert!(message.contains(copy.trim()), "{copy} in {echo}");
    assert!(read(&lab, &thread, copy.trim().as_ref()).await?.contains("A long list"));
    if lab.agent() == Agent::Codex {
        shell(&thread, &format!("touch {}/new {}/new", manuals.display(), uploads.display()))
            .await?;
        assert!(!manuals.join("new").exists() && !uploads.join("new").exists());
    }

    // A later list takes the place of the first, for a provider that runs too.
    let other = folder(&lab, "other")?;
    write(other.join("c.txt"), "Lift the latch")?;
    ade.threads().open("a", OpenOptions::new().readable_dirs([&other])).await?;
    write(manuals.join("d.txt"), "No longer")?;
    assert!(!read(&lab, &thread, &manuals.join("d.txt")).await?.contains("No longer"));
    assert!(read(&lab, &thread, &other.join("c.txt")).await?.contains("Lift the latch"));
    Ok(ade.dispose().await?)
}

async fn a_switch_or_a_restart_widens_nothing(lab: Lab) -> Result<()> {
    let config = lab.user_home().join(".codex/config.toml");
    write(
        &config,
        "sandbox_mode = \"danger-full-access\"\n".to_owned() + &fs::read_to_string(&config)?,
    )?;
    let (ade, secret) = (lab.builder().start().await?, lab.project().join("secret"));
    write(&secret, SECRETS[0])?;
    let claude = Agent::Claude.model_id();
    let thread = ade.threads().open("a", refusing(&lab).model(Provider::Claude, claude)).await?;
    write(thread.cwd().join("own"), "Its own words")?;
    let check = async |thread: &Thread| -> Result<()> {
        assert!(shell(thread, "cat own").await?.contains("Its own words"));
        assert!(!shell(thread, &format!("cat {}", secret.display())).await?.contains(SECRETS[0]));
        shell(thread, &format!("touch {}.new", secret.display())).await?;
        assert!(!secret.with_extension("new").exists());
        Ok(())
    };
    for model in [lab.model_id(), claude, lab.model_id()] {
        thread.set_model(model).await?;
        check(&thread).await?;
    }
    ade.dispose().await?;
    let (ade, thread) = lab.open("a").await?;
    check(&thread).await?;
    Ok(ade.dispose().await?)
}

async fn a_copy_of_the_home_is_a_whole_backup(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    shell(&thread, "echo Kept >note").await?;
    assert_ne!(ade.threads().open("b", lab.options()).await?.cwd(), thread.cwd());
    ade.dispose().await?;

    let backup = lab.dir().join("backup");
    assert!(Command::new("cp").arg("-a").args([&lab.home(), &backup]).status().await?.success());
    fs::remove_dir_all(lab.home())?;
    fs::remove_dir_all(lab.home().with_extension("threads"))?;
    fs::rename(backup, lab.home())?;
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(fs::read_to_string(thread.cwd().join("note"))?, "Kept\n");
    assert!(shell(&thread, "cat note").await?.contains("Kept"));
    Ok(ade.dispose().await?)
}
