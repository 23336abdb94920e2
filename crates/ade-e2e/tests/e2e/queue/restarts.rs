//! What becomes of the queue when the runtime or the client ends.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Cue};
use ade_sdk::ErrorCode;
use ade_sdk::event::DeliveryState;
use ade_sdk::transcript::{RowBody, RowFold};
use anyhow::Result;
use serde_json::json;

use super::{assert_the_queue_follows_a_turn, emit, queued};
use crate::support::{
    assert_next_turn_is_clean, at_once, held_turn, next_text, say, times_seen, until_idle,
};

pub(super) fn scenarios() -> Vec<Scenario> {
    let (claude, opencode) = (&[Agent::Claude], &[Agent::OpenCode]);
    vec![
        Scenario::new(Backends::MOCKS.only(opencode), a_dead_runtimes_queue_is_not_sent_again),
        Scenario::new(Backends::ALL.only(claude), claudes_queue_outlives_the_runtime),
        Scenario::new(Backends::ALL.only(claude), claudes_queue_outlives_the_client),
        Scenario::new(Backends::ALL.only(claude), a_queue_is_found_in_the_transcript),
        Scenario::new(Backends::CURRENT.only(claude), a_queued_message_may_leave_no_trace),
        Scenario::new(Backends::ALL.only(opencode), opencodes_queue_ends_with_the_runtime),
    ]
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

    assert_eq!(queued(&thread).await?, ["kept {{say Kept}}"]);
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "kept").await?, 1);
    Ok(ade.dispose().await?)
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
    assert!(queued(&thread).await?.is_empty());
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
    // OpenCode 2 answers them in the turn that runs.
    let (mut turn, state) = (
        turn,
        if lab.backend().is_old() { DeliveryState::Delivered } else { DeliveryState::Inline },
    );
    if lab.backend().is_old() {
        turn.finish().await?;
        turn = thread.current_turn().await?.unwrap();
    }
    while next_text(&mut turn).await.unwrap() == Cue::RELEASED {}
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
    assert_eq!(shown.collect::<Vec<_>>(), [Some(state)]);
    Ok(ade.dispose().await?)
}
