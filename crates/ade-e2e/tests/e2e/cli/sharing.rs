//! Several `ade-chat` processes on one home.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::program::{run, send, spawn, start_send};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::CURRENT.only(&[Agent::Codex]), the_owner_waits_for_a_guests_turn),
        Scenario::new(Backends::CURRENT.only(&[Agent::Codex]), sends_that_start_together_complete),
    ]
}

async fn the_owner_waits_for_a_guests_turn(lab: Lab) -> Result<()> {
    let mut owner = spawn(&lab, &["chat", "a", "--model", lab.model_id()])?;
    let mut input = owner.child.stdin.take().unwrap();
    input.write_all(b"{{say Ready}}\n").await?;
    owner.wait_for_output("Ready").await?;
    let runtime = lab.runtime_process()?.pid;

    let mut guest = start_send(&lab, "b", "{{hold}}", &[])?;
    guest.wait_for_output("holding").await?;
    assert_eq!(run(&lab, &["list", "--json"]).await?.json().as_array().unwrap().len(), 2);
    send(&lab, "b", "too early", &[]).await?.fails("turn_in_flight", "nothing was sent");

    drop(input);
    let mut notes = BufReader::new(owner.child.stderr.take().unwrap()).lines();
    while !notes.next_line().await?.unwrap().contains("waiting for another ade-chat") {}
    assert_eq!(lab.runtime_process()?.pid, runtime);
    lab.release().await?;
    assert_eq!(guest.finish().await?.ok(), "holding released");
    assert_eq!(owner.finish().await?.ok(), "Ready\n");
    Ok(())
}

async fn sends_that_start_together_complete(lab: Lab) -> Result<()> {
    let start = |n| start_send(&lab, &format!("key {n}"), &format!("{{{{count {n} 20}}}}"), &[]);
    for (n, running) in (1..).zip((1..=8).map(start).collect::<Result<Vec<_>>>()?) {
        assert_eq!(running.finish().await?.ok().split_whitespace().count(), n);
    }
    assert_eq!(run(&lab, &["list", "--json"]).await?.json().as_array().unwrap().len(), 8);
    Ok(())
}
