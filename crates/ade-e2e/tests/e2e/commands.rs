//! An interrupt ends its turn's commands, and nothing else.

use std::fs;
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{
    Budget, Decision, Event, Fallback, McpServer, ModelChange, PermissionPolicy, Permissions,
    StopMode, Thread, Turn, TurnStatus,
};
use anyhow::{Context, Result, ensure};

use crate::support::{assert_next_turn_is_clean, eventually, say};
use crate::threads::STDIO_SERVER;

/// Blocks four times: in the background, in a new session, as an orphan, and itself.
const JOB: &str = r#": >"$1"
tail -f "$1" >/dev/null 2>&1 &
setsid tail -f "$1" >/dev/null 2>&1 &
(setsid tail -f "$1" >/dev/null 2>&1 &)
tail -f "$1"
rm "$1""#;
/// Leaves a process behind, which starts another once its first child has been killed.
const DAEMON: &str = r#"setsid sh -c ': >"$0"; tail -f "$0"; tail -f "$0"; :' "$1" >/dev/null 2>&1 &
until [ -e "$1" ]; do sleep 0.01; done"#;

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL, end_with_their_turn)
            .shares_runtime()
            .limit(Duration::from_secs(240)),
    ]
}

/// The ids of the processes whose last argument is `name`.
fn named(lab: &Lab, name: &str) -> Vec<u32> {
    let all = lab.processes().unwrap().into_iter();
    let mut ids: Vec<_> =
        all.filter(|it| it.command.last().is_some_and(|it| it == name)).map(|it| it.pid).collect();
    ids.sort_unstable();
    ids
}

fn tails(lab: &Lab, name: &str) -> Vec<ade_e2e::Process> {
    lab.processes().unwrap().into_iter().filter(|it| it.command == ["tail", "-f", name]).collect()
}

/// Begins a turn, and returns when all of its job's processes block. The hold keeps the turn open
/// if Codex stops waiting for the job.
async fn begin(lab: &Lab, thread: &Thread, cue: &str, name: &str) -> Result<Turn> {
    let mut turn = thread.send(format!("{{{{hold}}}} {{{{{cue} sh job {name}}}}}")).await?;
    // Until it tells of a command, Codex would end that itself.
    while lab.agent() == Agent::Codex
        && !matches!(turn.next().await.context("no command")?.event(), Event::Command(_))
    {}
    eventually(async || tails(lab, name).len() == 4).await;
    Ok(turn)
}

fn check_ended(lab: &Lab, name: &str) -> Result<()> {
    ensure!(named(lab, name).is_empty(), "{name} still runs");
    ensure!(lab.project().join(name).exists(), "{name} went on to its next step");
    Ok(())
}

async fn end_with_their_turn(lab: Lab) -> Result<()> {
    for (name, script) in [("job", JOB), ("daemon", DAEMON), ("server", STDIO_SERVER)] {
        fs::write(lab.project().join(name), script)?;
    }
    let ade = lab.builder().start().await?;
    let server = McpServer::stdio("/bin/sh").arg(lab.project().join("server").to_str().unwrap());
    let options = lab.options().cwd(lab.project());
    let asking = options.clone().mcp_server("local", server.arg("serving"));
    let mut asking = asking.on_request(async |_, _| Decision::Accept);
    if lab.agent() == Agent::Claude {
        // Without a policy, it refuses a command and does not ask.
        asking = asking.permissions(PermissionPolicy::new(Fallback::Ask));
    }
    let thread = ade.threads().open("asking", asking).await?;
    // On OpenCode these two share a server, which a thread with an MCP server does not.
    let options = options.permissions(Permissions::AlwaysAllow);
    let free = ade.threads().open("free", options.clone()).await?;
    let other = ade.threads().open("other", options).await?;
    say(&other, "Start").await?;

    // The server and the other thread's command are no older than these turns.
    let (free_turn, turn) = tokio::try_join!(
        begin(&lab, &free, "shell", "free"),
        begin(&lab, &thread, "shell", "first")
    )?;
    let other_turn = begin(&lab, &other, "shell", "other").await?;
    eventually(async || !named(&lab, "serving").is_empty()).await;
    let bystanders = || ["other", "serving"].map(|name| named(&lab, name));
    let before = bystanders();
    for (turn, name) in [(turn, "first"), (free_turn, "free")] {
        turn.interrupt().await?;
        assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
        check_ended(&lab, name)?;
    }
    assert_eq!(bystanders(), before);
    other_turn.interrupt().await?;
    check_ended(&lab, "other")?;
    let servers = named(&lab, "serving");

    spares_what_earlier_turns_left(&lab, &thread).await?;
    ends_what_a_finished_call_left(&lab, &thread).await?;
    let turn = begin(&lab, &thread, "shell", "budget").await?;
    thread.set_budget(Budget::tokens(1)).await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    check_ended(&lab, "budget")?;
    thread.set_budget(None).await?;
    spares_the_queued_turn(&lab, &thread).await?;
    assert_eq!(named(&lab, "serving"), servers);

    for mode in [StopMode::StopBackground, StopMode::DropQueueAndBackground] {
        let _turn = begin(&lab, &thread, "shell", mode.as_str()).await?;
        thread.interrupt_with(mode.clone()).await?;
        check_ended(&lab, mode.as_str())?;
    }
    let _turn = begin(&lab, &thread, "escalate", "switch").await?;
    thread.set_model(ModelChange::new("openai/gpt-5.6-sol").force(true)).await?;
    check_ended(&lab, "switch")?;

    let _turn = begin(&lab, &free, "shell", "archive").await?;
    ade.threads().archive("free").await?;
    check_ended(&lab, "archive")?;
    ade.threads().unarchive("free").await?;
    let _turn = begin(&lab, &free, "shell", "delete").await?;
    ade.threads().delete("free").await?;
    check_ended(&lab, "delete")?;
    Ok(ade.dispose().await?)
}

async fn spares_what_earlier_turns_left(lab: &Lab, thread: &Thread) -> Result<()> {
    if lab.agent() == Agent::Claude {
        say(thread, "{{shell sh job task &}}").await?;
        eventually(async || tails(lab, "task").len() == 4).await;
    }
    say(thread, "{{escalate sh daemon earlier}}").await?;
    eventually(async || !tails(lab, "earlier").is_empty()).await;

    let _turn = begin(lab, thread, "escalate", "later").await?;
    let first_child = tails(lab, "earlier").remove(0);
    assert!(first_child.kill());
    eventually(async || tails(lab, "earlier").iter().any(|it| it.pid != first_child.pid)).await;
    let bystanders = || ["earlier", "task"].map(|name| named(lab, name));
    let before = bystanders();
    thread.interrupt().await?;
    check_ended(lab, "later")?;
    assert_eq!(bystanders(), before);
    Ok(())
}

async fn ends_what_a_finished_call_left(lab: &Lab, thread: &Thread) -> Result<()> {
    let (command, count) = match lab.agent() {
        Agent::Claude => ("sh job left &", 4),
        _ => ("sh daemon left", 1),
    };
    let turn = thread.send(format!("{{{{hold}}}} {{{{escalate {command}}}}}")).await?;
    lab.wait_for_hold().await?;
    eventually(async || tails(lab, "left").len() == count).await;
    let requests = lab.model().requests().len();
    turn.interrupt().await?;
    check_ended(lab, "left")?;
    // Claude is not to take the task's end for news.
    assert_next_turn_is_clean(thread).await?;
    assert_eq!(lab.model().requests().len(), requests + 1);
    Ok(())
}

async fn spares_the_queued_turn(lab: &Lab, thread: &Thread) -> Result<()> {
    let _turn = begin(lab, thread, "shell", "keeping").await?;
    // Codex has no queue.
    let has_queue = lab.agent() != Agent::Codex;
    if has_queue {
        assert!(thread.steer("{{shell sh job queued}}").await?.queued);
    }
    thread.interrupt_with(StopMode::KeepQueue).await?;
    check_ended(lab, "keeping")?;
    if has_queue {
        eventually(async || tails(lab, "queued").len() == 4).await;
        thread.interrupt().await?;
        check_ended(lab, "queued")?;
    }
    Ok(())
}
