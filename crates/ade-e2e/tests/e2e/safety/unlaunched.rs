//! With no launcher or no sandbox, a provider asks about everything, or the thread does not run.

use std::fs;
use std::process::Stdio;

use ade_e2e::raw::RawRuntime;
use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{Ade, ErrorCode, Fallback, PermissionPolicy, Permissions};
use anyhow::Result;

use super::alone::{assert_finds_nothing, assert_only_the_folder_is_shared, victim};
use super::folder::Traps;
use super::support::{refusing, script, shell, write};
use crate::support::{REAL, say, warnings};
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL.only(&[Agent::Codex, Agent::Claude]), on_anothers_runtime),
        Scenario::new(
            Backends::REAL.only(&[Agent::Codex, Agent::Claude]),
            a_late_provider_gets_one,
        ),
        Scenario::new(REAL, codex_asks_if_it_has_no_sandbox),
    ]
}

async fn on_anothers_runtime(lab: Lab) -> Result<()> {
    let traps = Traps::new(&lab)?;
    traps.set_for_user(&lab)?;
    let mut runtime = RawRuntime::spawn(&lab, Stdio::null)?;
    runtime.connect().await?;
    let ade = Ade::builder(lab.home()).attach(runtime.socket()).start().await?;
    let victim = victim(&lab, &ade).await?;
    let asking = refusing(&lab).permissions(PermissionPolicy::new(Fallback::Ask));
    for (key, options) in [("plain", refusing(&lab)), ("asking", asking)] {
        assert_finds_nothing(&lab, &ade.threads().open(key, options).await?, &victim).await?;
    }
    assert_only_the_folder_is_shared(&lab, &ade).await?;
    for options in
        [lab.options().permissions(Permissions::ReadOnly), lab.options().max_tool_calls(9)]
    {
        refused(ade.threads().open("strict", options).await, ErrorCode::Unsupported, "no launcher");
    }

    let options = refusing(&lab).cwd(lab.project());
    let thread = ade.threads().open("project", options.clone()).await?;
    traps.set_in_project(&lab).await?;
    refused(thread.send("Hello").await, ErrorCode::Unsupported, "could start programs");
    refused(ade.threads().open("new", options).await, ErrorCode::Unsupported, "accept_less");
    assert!(traps.sprung().iter().all(|mark| mark == "user"), "{:?}", traps.sprung());
    let opencode = Agent::OpenCode.model_id();
    refused(victim.set_model(opencode).await, ErrorCode::Unsupported, "accept_less");
    ade.dispose().await?;
    runtime.stop().await
}

/// As on a first run, when the runtime downloads the providers after its start.
async fn a_late_provider_gets_one(lab: Lab) -> Result<()> {
    let is_codex = lab.agent() == Agent::Codex;
    let name = if is_codex { "CODEX_EXECUTABLE" } else { "CLAUDE_CODE_EXECUTABLE_PATH" };
    let builder = lab.builder().env_remove(name);
    let (ade, guest) = (builder.clone().start().await?, builder.start().await?);
    let early = lab.options().permissions(Permissions::AlwaysAllow);
    let other = ade.threads().open("other", early.clone()).await?;
    let early = ade.threads().open("early", early).await?;
    let place = lab.user_home().join(".local/bin").join(lab.provider());
    fs::create_dir_all(lab.user_home().join(".local/bin"))?;
    std::os::unix::fs::symlink(&lab.env()[name], place)?;

    // Only the client that has started the runtime can replace it.
    let sent = guest.threads().resume("early").await?.send("Hello").await;
    assert!(refused(sent, ErrorCode::Unsupported, "start it again").is_unsent());
    guest.dispose().await?;
    // One way in for each provider, since each takes a start of the runtime.
    if is_codex {
        let strict = lab.options().permissions(Permissions::ReadOnly);
        let strict = ade.threads().open("strict", strict).await?;
        assert_eq!(say(&strict, "{{say Here}}").await?, "Here");
    }
    let (seen, said) = tokio::try_join!(shell(&early, "printenv"), say(&other, "{{say Here}}"))?;
    assert_eq!(said, "Here");
    assert!(seen.contains("PATH=/") && !seen.contains("API_KEY"), "{seen}");
    Ok(ade.dispose().await?)
}

async fn codex_asks_if_it_has_no_sandbox(lab: Lab) -> Result<()> {
    let real = &lab.env()["CODEX_EXECUTABLE"];
    let body = format!("case $* in *' sandbox -- '*) exit 1 ;; esac\nexec '{real}' \"$@\"");
    let codex = script(lab.dir().join("my codex"), &body)?;
    let ade = lab.builder().env("CODEX_EXECUTABLE", codex).start().await?;
    let thread = ade.threads().open("a", refusing(&lab)).await?;
    assert_eq!(warnings(&["Codex has no sandbox"]), 1);
    write(lab.project().join("file"), "Not for it")?;
    let read = shell(&thread, &format!("cat {}/file", lab.project().display())).await?;
    assert!(read.contains("rejected") && !read.contains("Not for it"), "{read}");
    assert_eq!(say(&thread, "{{say Here}}").await?, "Here");

    let options = lab.options().cwd(lab.project()).permissions(Permissions::ReadOnly);
    let reader = ade.threads().open("reader", options).await?;
    assert!(shell(&reader, "cat file | head -n 1").await?.contains("Not for it"));
    shell(&reader, "cat file > copy").await?;
    assert!(!lab.project().join("copy").exists());
    Ok(ade.dispose().await?)
}
