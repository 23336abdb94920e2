//! The messages that wait for a turn to end.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Cue};
use ade_sdk::event::DeliveryState;
use ade_sdk::transcript::{RowBody, RowFold};
use ade_sdk::{Budget, ErrorCode, ErrorKind, StopMode, Thread, TurnStatus};
use anyhow::Result;
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::support::{
    assert_next_turn_is_clean, at_once, held_turn, next_text, say, times_seen, until_idle,
};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let (claude, opencode) = (&[Agent::Claude], &[Agent::OpenCode]);
    vec![
        Scenario::new(Backends::ALL.only(claude), the_queue),
        Scenario::new(Backends::ALL.only(claude), no_message_is_lost_as_the_queue_takes_over),
        Scenario::new(Backends::MOCKS.only(claude), a_displaced_message_is_sent_again),
        Scenario::new(Backends::MOCKS.only(opencode), a_dead_runtimes_queue_is_not_sent_again),
        Scenario::new(Backends::MOCKS.only(opencode), a_delivered_message_is_not_sent_again),
        Scenario::new(Backends::ALL.only(claude), claudes_queue_outlives_the_runtime),
        Scenario::new(Backends::ALL.only(claude), claudes_queue_outlives_the_client),
        Scenario::new(Backends::ALL.only(claude), a_queue_is_found_in_the_transcript),
        Scenario::new(Backends::MOCKS.only(claude), a_queued_message_may_leave_no_trace),
        Scenario::new(Backends::ALL.only(opencode), opencodes_queue_ends_with_the_runtime),
        Scenario::new(
            Backends::ALL.only(claude),
            a_full_queue_refuses_and_a_spent_budget_empties_it,
        ),
    ]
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

/// The mock keeps the last steer unread until the turn has ended, as a slow socket would.
async fn a_displaced_message_is_sent_again(lab: Lab) -> Result<()> {
    lab.script(|script| script.lag(Duration::from_secs(3600))).await?;
    let (ade, thread) = lab.open("a").await?;
    let (turn, control) = (held_turn(&thread).await?, lab.control().await?);
    thread.steer("first").await?;
    thread.steer("second").await?;
    control.set_reading(false).await?;
    let mut crossing = std::pin::pin!(thread.steer("crossing"));
    assert!(crossing.as_mut().now_or_never().is_none());
    lab.release().await?;
    turn.finish().await?;
    lab.script(|script| script.lag(Duration::ZERO)).await?;
    control.set_reading(true).await?;
    assert!(!crossing.await?.queued);
    until_idle(&thread).await?;
    assert_eq!(lab.messages_seen_by_model().await?, ["{{hold}}", "crossing", "first", "second"]);
    Ok(ade.dispose().await?)
}

/// Has the mock emit an event with a `message`, and waits until the client has it.
async fn emit(lab: &Lab, thread: &Thread, event: Value) -> Result<()> {
    let (mut events, message) = (thread.events(), event["message"].as_str().unwrap());
    lab.control().await?.emit_live(&thread.id(), event.to_string()).await?;
    while !events.next().await.unwrap().json().contains(message) {}
    Ok(())
}

/// The runtime dies as it takes a message from the queue. A refusal on the next one is not about it.
async fn a_dead_runtimes_queue_is_not_sent_again(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let turn = held_turn(&thread).await?;
    let id = thread.steer("stale").await?.steer_id;
    emit(
        &lab,
        &thread,
        json!({"type": "system_notice", "message": "Delivering it", "steerId": id}),
    )
    .await?;
    assert!(lab.runtime_process()?.kill());
    assert_eq!(turn.finish().await.unwrap_err().code(), ErrorCode::TransportClosed);
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");

    emit(&lab, &thread, json!({"type": "error", "message": "A turn is already active."})).await?;
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "stale").await?, 0);
    Ok(ade.dispose().await?)
}

async fn claudes_queue_outlives_the_runtime(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let turn = held_turn(&thread).await?;
    thread.steer("kept {{say Kept}}").await?;
    assert!(lab.runtime_process()?.kill());
    assert_eq!(turn.finish().await.unwrap_err().code(), ErrorCode::TransportClosed);

    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "kept").await?, 1);
    Ok(ade.dispose().await?)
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

async fn claudes_queue_outlives_the_client(lab: Lab) -> Result<()> {
    let kept = ["kept first {{hold}}", "kept second {{hold}}"];
    let (ade, thread) = lab.open("a").await?;
    let _turn = held_turn(&thread).await?;
    for text in kept {
        thread.steer(text).await?;
    }
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    assert_eq!(queued(&thread).await?, kept);
    assert_the_queue_follows_a_turn(&lab, &thread, 2).await?;
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

/// The ledger does not have the messages, as after a crash of the application.
async fn a_queue_is_found_in_the_transcript(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let _turn = held_turn(&thread).await?;
    let unwanted = thread.steer("unwanted").await?.steer_id;
    thread.steer("kept {{hold}}").await?;
    ade.dispose().await?;
    std::fs::remove_dir_all(lab.home().join("thread-usage"))?;

    let (ade, thread) = lab.open("a").await?;
    thread.queue().cancel(&unwanted).await?;
    assert_the_queue_follows_a_turn(&lab, &thread, 1).await?;
    assert_eq!(times_seen(&lab, "unwanted").await?, 0);
    Ok(ade.dispose().await?)
}

/// The runtime stores the message and dies. Its echo reaches neither the client nor the transcript.
async fn a_queued_message_may_leave_no_trace(lab: Lab) -> Result<()> {
    lab.script(|script| script.without_capability("pushEvents").never_flush()).await?;
    let (ade, thread) = lab.open("a").await?;
    let (turn, control) = (held_turn(&thread).await?, lab.control().await?);
    control.answer("personalChats.streamEvents", Answer::never()).await?;
    control.answer("steer", Answer::hold_reply()).await?;
    let kill = async {
        control.wait_for_calls("steer", 1).await?;
        anyhow::Ok(lab.runtime_process()?.kill())
    };
    let (steered, killed) = tokio::join!(thread.steer("kept {{hold}}"), kill);
    assert!(killed?);
    assert_eq!(steered.unwrap_err().code(), ErrorCode::TransportClosed);
    assert_eq!(turn.finish().await.unwrap_err().code(), ErrorCode::TransportClosed);
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    assert_the_queue_follows_a_turn(&lab, &thread, 1).await?;
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

async fn opencodes_queue_ends_with_the_runtime(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let _turn = held_turn(&thread).await?;
    thread.steer("stale").await?;
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    assert!(queued(&thread).await?.is_empty());
    let turn = held_turn(&thread).await?;
    for text in ["first {{hold}}", "second"] {
        thread.steer(text).await?;
    }
    // This client reads the whole transcript, to follow the running turn.
    let (other, same) = lab.open("a").await?;
    assert_eq!(queued(&same).await?, ["first {{hold}}", "second"]);
    other.dispose().await?;

    lab.release().await?;
    turn.finish().await?;
    next_text(&mut thread.current_turn().await?.unwrap()).await.unwrap();
    assert_eq!(queued(&thread).await?, ["second"]);
    lab.release().await?;
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "stale").await?, 0);

    let mut rows = RowFold::default();
    thread.history().await?.iter().for_each(|envelope| drop(rows.push(envelope)));
    let shown = rows.rows().iter().filter_map(|row| match &row.body {
        RowBody::User(user) if user.text == "second" => Some(user.delivery_state.clone()),
        _ => None,
    });
    assert_eq!(shown.collect::<Vec<_>>(), [Some(DeliveryState::Delivered)]);
    Ok(ade.dispose().await?)
}

/// OpenCode echoes a queued message without its id. A later refusal is not about that message.
async fn a_delivered_message_is_not_sent_again(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let _turn = held_turn(&thread).await?;
    thread.steer("once").await?;
    lab.release().await?;
    until_idle(&thread).await?;

    emit(&lab, &thread, json!({"type": "error", "message": "Turn already active"})).await?;
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "once").await?, 1);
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
