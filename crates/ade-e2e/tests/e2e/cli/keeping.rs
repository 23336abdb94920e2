//! `--keep-alive` and `stop`.

use ade_e2e::{Lab, Scenario};
use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::program::{run, send, spawn, start_send};
use crate::support::{CURRENT, REAL, eventually};

const LONG: [&str; 2] = ["--keep-alive", "1h"];

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, a_kept_runtime_serves_the_next_run),
        Scenario::new(CURRENT, a_kept_runtime_is_replaced_and_runs_out),
        Scenario::new(CURRENT, stopping_waits_for_a_turn),
        Scenario::new(CURRENT, a_killed_commands_turn_is_stopped),
        Scenario::new(CURRENT, a_chat_keeps_its_own_variables),
    ]
}

async fn a_kept_runtime_serves_the_next_run(lab: Lab) -> Result<()> {
    send(&lab, "k", "My order is 7", &LONG).await?.ok();
    let runtime = lab.runtime_process()?.pid;
    let second = send(&lab, "k", "{{recall}}", &[]).await?;
    assert!(second.ok().contains("order is 7") && second.stderr.is_empty(), "{second:?}");
    assert_eq!(lab.runtime_process()?.pid, runtime);
    assert_eq!(run(&lab, &["stop"]).await?.ok(), "");
    assert!(lab.runtime_process().is_err());
    assert!(run(&lab, &["stop"]).await?.stderr.contains("no runtime"));
    Ok(())
}

async fn a_kept_runtime_is_replaced_and_runs_out(lab: Lab) -> Result<()> {
    let together = (1..=4).map(|n| start_send(&lab, &n.to_string(), "Hi", &LONG));
    for running in together.collect::<Result<Vec<_>>>()? {
        assert_eq!(running.finish().await?.ok(), "You said: Hi");
    }
    let is_keeper = |it: &ade_e2e::Process| it.command.last().is_some_and(|word| word == "keeper");
    assert_eq!(lab.processes()?.into_iter().filter(is_keeper).count(), 1);

    // A keeper that is killed leaves its terms behind, and they mislead no command.
    assert!(lab.processes()?.into_iter().find(is_keeper).unwrap().kill());
    lab.no_process_left().await?;
    assert!(run(&lab, &["stop"]).await?.stderr.contains("no runtime"));
    assert_eq!(send(&lab, "1", "Again", &LONG).await?.ok(), "You said: Again");
    assert_eq!(lab.processes()?.into_iter().filter(is_keeper).count(), 1);

    send(&lab, "k", "Hi", &["--keep-alive=1h", "--env=OPENAI_API_KEY=s3cret"]).await?.ok();
    let kept = lab.control().await?.process().await?;
    assert!(kept.env.contains_key("OPENAI_API_KEY"));
    assert!(
        !format!("{:?}", lab.processes()?.iter().map(|it| &it.command).collect::<Vec<_>>())
            .contains("s3cret")
    );
    run(&lab, &["list", "--keep-alive", "1ms"]).await?.ok();
    lab.no_process_left().await?;

    lab.script(|script| script.exit_at_start(1, "out of luck")).await?;
    send(&lab, "k", "Hi", &LONG).await?.fails("spawn_failed", "out of luck");
    Ok(())
}

async fn stopping_waits_for_a_turn(lab: Lab) -> Result<()> {
    let mut sending = start_send(&lab, "k", "{{hold}}", &["--keep-alive", "1ms"])?;
    sending.wait_for_output("holding").await?;
    let other = send(&lab, "other", "Hi", &["--env=A=1"]).await?;
    assert!(other.stderr.contains("that it was started with"), "{other:?}");
    let mut stopping = spawn(&lab, &["stop"])?;
    let note = BufReader::new(stopping.child.stderr.take().unwrap()).lines().next_line().await?;
    assert!(note.unwrap().contains("waiting for another"));
    lab.release().await?;
    assert_eq!(sending.finish().await?.ok(), "holding released");
    stopping.finish().await?.ok();
    assert!(lab.runtime_process().is_err());
    Ok(())
}

async fn a_killed_commands_turn_is_stopped(lab: Lab) -> Result<()> {
    let mut sending = start_send(&lab, "k", "{{hold}}", &LONG)?;
    sending.wait_for_output("holding").await?;
    sending.child.kill().await?;
    lab.control().await?.wait_for_calls("interrupt", 1).await?;
    let is_idle =
        async || run(&lab, &["list", "--json"]).await.unwrap().json()[0]["status"] != "active";
    eventually(is_idle).await;
    assert_eq!(send(&lab, "k", "Hi", &["--keep-alive=0s"]).await?.ok(), "You said: Hi");
    lab.no_process_left().await
}

async fn a_chat_keeps_its_own_variables(lab: Lab) -> Result<()> {
    let payer = async || Ok::<_, anyhow::Error>(lab.control().await?.process().await?.env);
    let ours = "--env=OPENAI_API_KEY=ours";
    send(&lab, "k", "Hi", &["--keep-alive=1h", ours]).await?.ok();
    let mut chat = spawn(&lab, &["chat", "k", "--keep-alive=1h", ours])?;
    chat.child.stdin.as_mut().unwrap().write_all(b"One\n").await?;
    chat.wait_for_output("You said: One").await?;
    // Whichever of the two starts the next runtime, the other is told or gets its own.
    let other = send(&lab, "b", "Hi", &["--keep-alive=1h", "--env=OPENAI_API_KEY=theirs"]).await?;
    other.ok();
    let is_theirs = payer().await?["OPENAI_API_KEY"] == "theirs";
    assert!(is_theirs || other.stderr.contains("that it was started with"), "{other:?}");
    chat.child.stdin.as_mut().unwrap().write_all(b"Two\n").await?;
    chat.wait_for_output("You said: Two").await?;
    assert_eq!(payer().await?["OPENAI_API_KEY"], "ours");
    chat.feed("").await?.ok();
    run(&lab, &["stop"]).await?.ok();
    Ok(())
}
