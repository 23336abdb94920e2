//! The messages that wait for a turn to end.

mod restarts;

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Cue;
use ade_sdk::{Budget, ErrorCode, ErrorKind, StopMode, Thread, Turn, TurnStatus};
use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use crate::support::{
    assert_next_turn_is_clean, held_turn, next_text, say, times_seen, until_idle,
};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let claude = &[Agent::Claude];
    let mut scenarios = vec![
        Scenario::new(
            Backends::REAL.only(&[Agent::Claude, Agent::OpenCode]),
            a_dispatched_message_reaches_the_model,
        )
        .shares_runtime(),
        Scenario::new(Backends::ALL.only(claude), the_queue).shares_runtime(),
        Scenario::new(Backends::ALL.only(claude), no_message_is_lost_as_the_queue_takes_over)
            .shares_runtime(),
        Scenario::new(Backends::CURRENT.only(claude), a_displaced_message_is_sent_again),
        Scenario::new(Backends::CURRENT.only(claude), a_restored_queue_outlasts_a_leftover_turn),
        Scenario::new(
            Backends::ALL.only(claude),
            a_full_queue_refuses_and_a_spent_budget_empties_it,
        )
        .shares_runtime(),
    ];
    scenarios.extend(restarts::scenarios());
    scenarios
}

async fn queued(thread: &Thread) -> Result<Vec<String>> {
    Ok(thread.queue().list().await?.into_iter().map(|message| message.text).collect())
}

async fn the_queue(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (queue, turn) = (thread.queue(), held_turn(&thread).await?);
    let mut ids = Vec::new();
    for text in ["one", "two", "three"] {
        ids.push(thread.steer(text).await?.steer_id);
    }
    queue.cancel(&ids[0]).await?;
    assert_eq!(queue.cancel(&ids[0]).await.unwrap_err().code(), ErrorCode::RpcError);
    queue.edit(&ids[1], "edited").await?;
    assert_eq!(queued(&thread).await?, ["edited", "three"]);
    match queue.move_to(&ids[2], 0).await {
        Err(error) if lab.backend().is_old() => assert_eq!(error.code(), ErrorCode::Unsupported),
        moved => assert_eq!((moved?, &*queued(&thread).await?[0]), ((), "three")),
    }

    assert_eq!(thread.interrupt().await?.cancelled_queued_count, 2);
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    assert!(queued(&thread).await?.is_empty());
    assert_eq!(queue.restore().await?, 2);
    assert_eq!(queued(&thread).await?.len(), 2);

    let turn = held_turn(&thread).await?;
    queue.dispatch(&ids[2]).await?;
    assert_eq!(queued(&thread).await?, ["edited"]);
    queue.cancel_dispatched(&ids[2]).await?;
    thread.interrupt_with(StopMode::KeepQueue).await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    until_idle(&thread).await?;
    for (text, times) in [("one", 0), ("two", 0), ("edited", 1), ("three", 0)] {
        assert_eq!(times_seen(&lab, text).await?, times, "{text}");
    }
    Ok(ade.dispose().await?)
}

async fn a_dispatched_message_reaches_the_model(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    let id = thread.steer("urgent").await?.steer_id;
    // OpenCode would lose it, so there it stays in the queue.
    let refusal = thread.queue().dispatch(&id).await.err().map(|error| error.code());
    assert_eq!(refusal, (lab.agent() == Agent::OpenCode).then_some(ErrorCode::Unsupported));
    lab.release().await?;
    turn.finish().await?;
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "urgent").await?, 1);
    Ok(ade.dispose().await?)
}

async fn no_message_is_lost_as_the_queue_takes_over(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    for (queued, racing) in [("first", "sent"), ("second", "steered")] {
        let turn = held_turn(&thread).await?;
        thread.steer(queued).await?;
        lab.release().await?;
        turn.finish().await?;
        let taken = match racing {
            "sent" => thread.send(racing).await.map(drop),
            _ => thread.steer(racing).await.map(drop),
        };
        until_idle(&thread).await?;
        assert_eq!(times_seen(&lab, queued).await?, 1);
        assert_eq!(times_seen(&lab, racing).await?, usize::from(taken.is_ok()));
        assert!(taken.err().is_none_or(|error| error.code() == ErrorCode::TurnInFlight));
    }
    Ok(ade.dispose().await?)
}

/// Ends the held turn while the mock keeps a steer unread, as a slow socket would. Returns what the
/// model got after that turn.
async fn cross_the_end_of(turn: Turn, lab: &Lab, thread: &Thread) -> Result<Vec<String>> {
    let (before, control) = (lab.messages_seen_by_model().await?.len(), lab.control().await?);
    lab.script(|script| script.lag(Duration::from_secs(3600))).await?;
    control.set_reading(false).await?;
    let mut crossing = std::pin::pin!(thread.steer("crossing"));
    assert!(crossing.as_mut().now_or_never().is_none());
    lab.release().await?;
    turn.count().await;
    lab.script(|script| script.lag(Duration::ZERO)).await?;
    control.set_reading(true).await?;
    assert!(!crossing.await?.queued);
    until_idle(thread).await?;
    Ok(lab.messages_seen_by_model().await?.split_off(before))
}

async fn a_displaced_message_is_sent_again(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    thread.steer("first").await?;
    thread.steer("second").await?;
    assert_eq!(cross_the_end_of(turn, &lab, &thread).await?, ["crossing", "first", "second"]);

    let _turn = held_turn(&thread).await?;
    thread.steer("restored").await?;
    thread.interrupt().await?;
    thread.queue().restore().await?;
    let turn = held_turn(&thread).await?;
    assert_eq!(cross_the_end_of(turn, &lab, &thread).await?, ["crossing", "restored"]);

    let _turn = held_turn(&thread).await?;
    thread.steer("inherited").await?;
    ade.dispose().await?;
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    thread.steer("own").await?;
    assert_eq!(cross_the_end_of(turn, &lab, &thread).await?, ["crossing", "inherited", "own"]);

    let turn = held_turn(&thread).await?;
    let (other, same) = lab.open("a").await?;
    same.steer("another's").await?;
    other.dispose().await?;
    thread.steer("behind it").await?;
    assert_eq!(cross_the_end_of(turn, &lab, &thread).await?, ["crossing", "behind it"]);
    Ok(ade.dispose().await?)
}

/// Has the mock emit an event with a `message`, and waits until the client has it.
async fn emit(lab: &Lab, thread: &Thread, event: Value) -> Result<()> {
    let (mut events, message) = (thread.events(), event["message"].as_str().unwrap());
    lab.control().await?.emit_live(&thread.id(), event.to_string()).await?;
    while !events.next().await.unwrap().json().contains(message) {}
    Ok(())
}

/// The queue takes over 20 ms or more after a turn. Until then, only the client knows that it will.
async fn assert_the_queue_follows_a_turn(lab: &Lab, thread: &Thread, length: usize) -> Result<()> {
    assert_eq!(say(thread, "{{say Back}}").await?, "Back");
    for _ in 0..length {
        let mut turn = thread.current_turn().await?.expect("a queued message runs next");
        next_text(&mut turn).await.unwrap();
        lab.release().await?;
        assert_eq!(turn.finish().await?.text, [Cue::HOLDING, Cue::RELEASED].concat());
    }
    assert_eq!(times_seen(lab, "kept").await?, length);
    Ok(())
}

/// After an interrupt, Claude can begin a turn of leftover text that never ends.
async fn a_restored_queue_outlasts_a_leftover_turn(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let _turn = held_turn(&thread).await?;
    thread.steer("kept {{hold}}").await?;
    thread.interrupt().await?;
    thread.queue().restore().await?;
    let leftover = json!({
        "type": "status", "turnStatus": "started", "turnId": "claude-idle-1", "message": "Left",
    });
    emit(&lab, &thread, leftover).await?;
    until_idle(&thread).await?;

    assert_eq!(queued(&thread).await?, ["kept {{hold}}"]);
    assert_the_queue_follows_a_turn(&lab, &thread, 1).await?;
    Ok(ade.dispose().await?)
}

async fn a_full_queue_refuses_and_a_spent_budget_empties_it(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Spend something").await?;
    let turn = held_turn(&thread).await?;
    for n in 0..10 {
        thread.steer(format!("steer {n}")).await?;
    }
    assert_eq!(thread.steer("one more").await.unwrap_err().kind(), ErrorKind::QueueFull);
    assert_eq!(queued(&thread).await?.len(), 10);

    thread.set_budget(Budget::tokens(1)).await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    assert!(queued(&thread).await?.is_empty());
    thread.set_budget(None).await?;
    assert_next_turn_is_clean(&thread).await?;
    assert_eq!(times_seen(&lab, "steer ").await?, 0);
    Ok(ade.dispose().await?)
}
