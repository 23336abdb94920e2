//! OpenCode 2's queue, and a queue that a usage limit holds.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Cue, Reply};
use ade_sdk::Event;
use anyhow::Result;

use crate::support::{assert_next_turn_is_clean, held_turn, say, times_seen, until_idle};
use crate::threads::support::so_far;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(
            Backends::CURRENT.only(&[Agent::OpenCode]),
            a_steer_is_answered_in_the_running_turn,
        ),
        Scenario::new(
            Backends::CURRENT.only(&[Agent::Claude, Agent::OpenCode]),
            a_limit_holds_the_queue,
        ),
    ]
}

async fn a_steer_is_answered_in_the_running_turn(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    assert!(thread.steer("{{say Also}}").await?.queued);
    lab.release().await?;
    let reply = turn.finish().await?;
    assert_eq!(reply.text, format!("{}{}\n\nAlso", Cue::HOLDING, Cue::RELEASED));
    assert!(thread.queue().list().await?.is_empty() && thread.current_turn().await?.is_none());

    let turn = held_turn(&thread).await?;
    thread.steer("kept").await?;
    turn.interrupt().await?;
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "kept").await?, 1);
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

async fn a_limit_holds_the_queue(lab: Lab) -> Result<()> {
    lab.script(|script| script.on("Too much", Reply::text("So").hold().usage_limit(None))).await?;
    let (ade, thread) = lab.open("a").await?;
    let (mut events, turn) = (thread.events(), thread.send("Too much").await?);
    lab.wait_for_hold().await?;
    thread.steer("held").await?;
    lab.release().await?;
    turn.finish().await.unwrap_err();
    until_idle(&thread).await?;
    assert_eq!((thread.queue().list().await?.len(), times_seen(&lab, "held").await?), (1, 0));

    say(&thread, "Again").await?;
    until_idle(&thread).await?;
    assert_eq!((thread.queue().list().await?.len(), times_seen(&lab, "held").await?), (0, 1));
    let is_cancelled =
        |it: &Event| matches!(it, Event::SystemNotice(it) if it.cancelled_steer().is_some());
    assert!(!so_far(&mut events).iter().any(|it| is_cancelled(it.event())));
    Ok(ade.dispose().await?)
}
