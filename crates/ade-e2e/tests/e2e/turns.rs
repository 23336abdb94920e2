//! Steering, interrupting, and running a turn again.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Cue};
use ade_sdk::{ErrorCode, Event, MAX_MESSAGE_BYTES, Permissions, StopMode, Turn, TurnStatus};
use anyhow::Result;
use futures_util::{FutureExt, StreamExt};

use crate::support::{assert_next_turn_is_clean, held_turn, times_seen, until_idle, warnings};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let claude = &[Agent::Claude];
    vec![
        Scenario::new(Backends::ALL, steers_and_interrupts).shares_runtime(),
        Scenario::new(Backends::ALL.only(claude), the_background_modes_end_the_turn)
            .shares_runtime(),
        Scenario::new(Backends::CURRENT.only(&[Agent::Codex]), a_late_steer_begins_the_next_turn),
        Scenario::new(Backends::CURRENT.only(claude), a_steer_on_its_way_keeps_the_thread_busy),
        Scenario::new(Backends::MOCKS, another_client_joins_a_turn),
        Scenario::new(Backends::CURRENT.only(claude), bad_messages_are_refused),
    ]
}

async fn until(turn: &mut Turn, wanted: impl Fn(&Event) -> bool) {
    while !wanted(turn.next().await.expect("the turn ended first").event()) {}
}

async fn steers_and_interrupts(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let options = lab.options().cwd(lab.project()).permissions(Permissions::AlwaysAllow);
    let thread = ade.threads().open("a", options).await?;

    thread.interrupt().await?;
    assert!(thread.current_turn().await?.is_none());
    thread.steer("idle steer {{hold}}").await?;
    let turn = thread.current_turn().await?.expect("a steer begins a turn");
    lab.wait_for_hold().await?;
    let receipt = thread.steer("busy steer").await?;
    assert_eq!(receipt.queued, lab.agent() != Agent::Codex);
    lab.release().await?;
    assert!(turn.finish().await?.text.starts_with(&[Cue::HOLDING, Cue::RELEASED].concat()));
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "busy steer").await?, 1);

    // The interrupt is called before the runtime has answered the send.
    let (turn, _) = tokio::try_join!(biased; thread.send("{{hold}}"), thread.interrupt())?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    assert_next_turn_is_clean(&thread).await?;

    if !lab.backend().is_real() {
        let call = r#"{"type":"tool_call","tool":"Bash","itemId":"i","turnId":"$TURN"}"#;
        lab.script(|script| script.on("sleep", ade_mock::Reply::new().event(call).hold())).await?;
    }
    let mut turn = thread.send("{{shell sleep 100}}").await?;
    until(&mut turn, |event| matches!(event, Event::ToolCall(_) | Event::Command(_))).await;
    let late = turn.interrupt();
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    late.await?;
    assert_next_turn_is_clean(&thread).await?;

    drop(held_turn(&thread).await?.interrupt_on_drop());
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

async fn the_background_modes_end_the_turn(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    for (mode, queued) in [(StopMode::DropQueueAndBackground, 1), (StopMode::StopBackground, 0)] {
        let turn = held_turn(&thread).await?;
        for _ in 0..queued {
            thread.steer("dropped").await?;
        }
        let stopped = thread.interrupt_with(mode.clone()).await?;
        assert_eq!((stopped.mode, stopped.cancelled_queued_count), (mode, queued));
        assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    }
    assert_eq!(warnings(&["stop mode"]), 0);

    let is_old = lab.backend().is_old();
    for mode in [StopMode::DropQueueAndChildren, StopMode::Everything] {
        let turn = held_turn(&thread).await?;
        thread.steer("dropped").await?;
        let stopped = thread.interrupt_with(mode.clone()).await?;
        assert_eq!(warnings(&["stop mode", mode.as_str()]), usize::from(is_old));
        let applied = if is_old { StopMode::DropQueue } else { mode };
        assert_eq!((stopped.mode, stopped.cancelled_queued_count), (applied, 1));
        assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    }
    assert_next_turn_is_clean(&thread).await?;
    assert_eq!(times_seen(&lab, "dropped").await?, 0);
    Ok(ade.dispose().await?)
}

async fn a_late_steer_begins_the_next_turn(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (_turn, control) = (held_turn(&thread).await?, lab.control().await?);
    control.answer("steer", Answer::error("no active turn to steer").times(1)).await?;
    let end_the_turn = async {
        control.wait_for_calls("steer", 1).await?;
        lab.release().await
    };
    let (steered, ended) = tokio::join!(thread.steer("late"), end_the_turn);
    ended?;
    assert!(!steered?.queued);
    until_idle(&thread).await?;
    assert_eq!(lab.messages_seen_by_model().await?, ["{{hold}}", "late"]);
    Ok(ade.dispose().await?)
}

/// The steer is aimed at a turn that ends first, and its caller has gone.
async fn a_steer_on_its_way_keeps_the_thread_busy(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (turn, control) = (held_turn(&thread).await?, lab.control().await?);
    control.set_reading(false).await?;
    assert!(thread.steer("late {{hold}}").now_or_never().is_none());
    lab.release().await?;
    turn.count().await;

    let (next, read) = tokio::join!(biased; thread.current_turn(), control.set_reading(true));
    read?;
    let next = next?.expect("the steer begins a turn");
    lab.wait_for_hold().await?;
    lab.release().await?;
    assert_eq!(next.finish().await?.status, TurnStatus::Completed);
    assert_eq!(lab.messages_seen_by_model().await?, ["{{hold}}", "late {{hold}}"]);
    Ok(ade.dispose().await?)
}

async fn another_client_joins_a_turn(lab: Lab) -> Result<()> {
    let (first, thread) = lab.open("a").await?;
    thread.send("Before").await?.finish().await?;
    let turn = held_turn(&thread).await?;

    let (second, same) = lab.open("a").await?;
    assert_eq!(same.send("Me too").await.unwrap_err().code(), ErrorCode::TurnInFlight);
    let joined = same.current_turn().await?.unwrap();
    lab.release().await?;
    assert_eq!(joined.finish().await?, turn.finish().await?);
    assert_eq!(same.usage(), thread.usage());
    second.dispose().await?;
    Ok(first.dispose().await?)
}

async fn bad_messages_are_refused(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    for text in [String::new(), " \n".into(), "x".repeat(MAX_MESSAGE_BYTES + 1)] {
        assert_eq!(thread.send(&*text).await.unwrap_err().code(), ErrorCode::InvalidOption);
        assert_eq!(thread.steer(&*text).await.unwrap_err().code(), ErrorCode::InvalidOption);
    }
    assert!(lab.messages_seen_by_model().await?.is_empty());
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}
