//! Steering, interrupting, the queue, and running a turn again.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Cue};
use ade_sdk::{
    Budget, ErrorCode, ErrorKind, Event, MAX_MESSAGE_BYTES, Permissions, StopMode, Thread, Turn,
    TurnStatus,
};
use anyhow::Result;
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::support::{at_once, held_turn, say, until_idle, warnings};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let (claude, opencode) = (&[Agent::Claude], &[Agent::OpenCode]);
    vec![
        Scenario::new(Backends::ALL, steers_and_interrupts),
        Scenario::new(Backends::ALL.only(claude), the_queue),
        Scenario::new(Backends::ALL.only(claude), the_background_modes_end_the_turn),
        Scenario::new(Backends::ALL.only(claude), no_message_is_lost_as_the_queue_takes_over),
        Scenario::new(Backends::MOCKS.only(claude), a_displaced_message_is_sent_again),
        Scenario::new(Backends::MOCKS.only(opencode), a_dead_runtimes_queue_is_not_sent_again),
        Scenario::new(Backends::ALL.only(claude), claudes_queue_outlives_the_runtime),
        Scenario::new(
            Backends::ALL.only(claude),
            a_full_queue_refuses_and_a_spent_budget_empties_it,
        ),
        Scenario::new(Backends::MOCKS.only(&[Agent::Codex]), a_late_steer_begins_the_next_turn),
        Scenario::new(Backends::CURRENT, retry_and_edit),
        Scenario::new(Backends::MOCKS, another_client_joins_a_turn),
        Scenario::new(Backends::MOCKS.only(claude), bad_messages_are_refused),
    ]
}

async fn until(turn: &mut Turn, wanted: impl Fn(&Event) -> bool) {
    while !wanted(turn.next().await.expect("the turn ended first").event()) {}
}

async fn times_seen(lab: &Lab, text: &str) -> Result<usize> {
    Ok(lab.messages_seen_by_model().await?.iter().filter(|seen| seen.contains(text)).count())
}

async fn queued(thread: &Thread) -> Result<Vec<String>> {
    Ok(thread.queue().list().await?.into_iter().map(|message| message.text).collect())
}

async fn assert_next_turn_is_clean(thread: &Thread) -> Result<()> {
    let mut turn = thread.send("{{say Clean}}").await?;
    while let Some(envelope) = turn.next().await {
        let id = envelope.event().turn_id();
        assert!(id.is_none() || id == turn.id().as_deref(), "{}", envelope.json());
    }
    let reply = turn.finish().await?;
    assert_eq!((reply.text.as_str(), reply.status), ("Clean", TurnStatus::Completed));
    Ok(())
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

    if lab.backend().is_old() {
        assert_eq!(thread.retry().await.unwrap_err().code(), ErrorCode::Unsupported);
        assert_eq!(thread.edit_last("x").await.unwrap_err().code(), ErrorCode::Unsupported);
    }
    Ok(ade.dispose().await?)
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

async fn retry_and_edit(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    if lab.agent() == Agent::OpenCode {
        assert_eq!(thread.retry().await.unwrap_err().code(), ErrorCode::Unsupported);
        return Ok(ade.dispose().await?);
    }
    assert_eq!(thread.retry().await.unwrap_err().code(), ErrorCode::RpcError);
    let mut follower = thread.events_after(ade_sdk::Cursor::START);
    let turn = held_turn(&thread).await?;
    assert_eq!(thread.retry().await.unwrap_err().code(), ErrorCode::TurnInFlight);
    turn.interrupt().await?;

    thread.send("February").await?.finish().await?;
    let (turn, first) = thread.retry().await?;
    assert_eq!(turn.finish().await?.text, "You said: February");
    let (turn, second) = thread.edit_last("March").await?;
    assert_eq!(turn.finish().await?.text, "You said: March");
    assert!(second.history_generation > first.history_generation);

    let said = |envelope: &ade_sdk::Envelope| match envelope.event() {
        Event::UserMessage(message) => Some(message.text.clone()),
        _ => None,
    };
    let stored: Vec<_> = thread.history().await?.iter().filter_map(said).collect();
    assert_eq!(stored, ["{{hold}}", "March"]);
    while said(&follower.next().await.unwrap()?).is_none_or(|text| text != "March") {}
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
