//! Tasks, commands, stuck turns and usage limits.

use ade_e2e::{Agent, Backends, Lab, Runtime, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::event::DeliveryState;
use ade_sdk::outcome::{RecoveryAction, RecoveryStatus, ResolutionStatus, UnprocessedAction};
use ade_sdk::session::{UsageLimit, UsageLimitState};
use ade_sdk::{
    Ade, Budget, ClientEvent, ErrorCode, ErrorKind, Event, Message, StopMode, Subscription, Thread,
    TurnStatus, UsageLimitPolicy,
};
use anyhow::{Context, Result};
use serde_json::json;

use crate::support::{eventually, held_turn, say};
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(
        Backends::of(&[Runtime::MockOld]).only(&[Agent::Claude]),
        a_limit_fails_over_once,
    )]
}

pub(super) async fn knows_what_the_provider_lacks(lab: &Lab, thread: &Thread) -> Result<()> {
    match thread.slash_commands().await {
        Ok(commands) => assert!(!lab.backend().is_old() && !commands[0].name.is_empty()),
        Err(error) => assert!(lab.backend().is_old() && error.code() == ErrorCode::Unsupported),
    }
    assert!(thread.stop_task("none").await.unwrap_err().to_string().contains("was not stopped"));
    let idle = thread.recover(RecoveryAction::Wait, None).await.unwrap_err();
    assert!(idle.to_string().contains("Codex"), "{idle}");
    for refusal in [thread.resume_now().await.err(), thread.continue_on_alternate().await.err()] {
        assert!(refusal.unwrap().to_string().contains("no_live_usage_limit"));
    }
    Ok(())
}

async fn next_limit(events: &mut Subscription<ClientEvent>) -> Result<Option<Box<UsageLimit>>> {
    loop {
        if let ClientEvent::UsageLimit { key, status, .. } = events.next().await.context("ended")? {
            assert_eq!(key.as_deref(), Some("a"));
            return Ok(status);
        }
    }
}

pub(super) async fn rescues_a_codex_turn(lab: &Lab, ade: &Ade, thread: &Thread) -> Result<()> {
    let unused = ade.threads().open("unused", lab.options()).await?;
    let no_turn = unused.recover(RecoveryAction::Wait, None).await;
    assert_eq!(no_turn.unwrap_err().code(), ErrorCode::InvalidOption);

    for action in [RecoveryAction::RetrySameRuntime, RecoveryAction::RestartResume] {
        let stuck = held_turn(thread).await?;
        let waiting = thread.recover(RecoveryAction::Wait, None).await?;
        assert_eq!((waiting.status, Some(waiting.turn_id)), (RecoveryStatus::Waiting, stuck.id()));
        let seen = lab.messages_seen_by_model().await?.len();
        thread.recover(action, stuck.id().as_deref()).await?;
        assert_eq!(stuck.finish().await?.status, TurnStatus::Interrupted);
        finish_any_turn(thread).await?;
        assert!(lab.messages_seen_by_model().await?.len() > seen);
    }

    let stuck = held_turn(thread).await?;
    let id = thread.steer(Message::new("Read").display_text("Shown")).await?.steer_id;
    assert_eq!(thread.recover(RecoveryAction::Nudge, None).await?.status, RecoveryStatus::Nudged);
    lab.model().release();
    assert_eq!(stuck.finish().await?.status, TurnStatus::Completed);
    let echo = thread.history().await?.iter().rev().find_map(|it| match it.event() {
        Event::UserMessage(echo) if echo.steer_id.as_ref() == Some(&id) => Some(echo.clone()),
        _ => None,
    });
    let echo = echo.context("no echo")?;
    assert_eq!(echo.delivery_state, Some(DeliveryState::Processed));
    assert_eq!((&*echo.text, echo.shown_text()), ("Read", "Shown"));

    for (text, action) in
        [("Dropped", UnprocessedAction::Dismiss), ("Kept", UnprocessedAction::RunNext)]
    {
        let mut events = thread.events();
        let turn = held_turn(thread).await?;
        let id = thread.steer(Message::new(text).display_text("Shown")).await?.steer_id;
        let busy = thread.resolve_unprocessed(&id, UnprocessedAction::RunNext).await;
        assert_eq!(busy.unwrap_err().code(), ErrorCode::TurnInFlight);
        turn.interrupt().await?;
        let unprocessed = Some(DeliveryState::Unprocessed);
        while !matches!(events.next().await.unwrap().event(), Event::UserMessage(m) if m.delivery_state == unprocessed)
        {
        }
        let resolved = thread.resolve_unprocessed(&id, action.clone()).await?;
        assert_eq!(resolved.status, ResolutionStatus::Completed);
        finish_any_turn(thread).await?;
        let again = thread.resolve_unprocessed(&id, action).await?;
        assert_eq!(again.status, ResolutionStatus::AlreadyCompleted);
    }
    let seen = lab.messages_seen_by_model().await?;
    assert_eq!(
        Vec::from_iter(seen.iter().filter(|m| ["Dropped", "Kept"].contains(&m.as_str()))),
        ["Kept"]
    );

    let mut events = ade.events();
    assert!(say(thread, "{{fail 429}}").await.unwrap_err().to_string().contains("usage limit"));
    let limit = next_limit(&mut events).await?.context("no limit")?;
    assert_eq!(limit.state, UsageLimitState::NoReset);
    let refusal = thread.continue_on_alternate().await.unwrap_err();
    assert!(refusal.to_string().contains("no_alternate_account"), "{refusal}");
    thread.set_budget(Some(Budget::tokens(1))).await?;
    assert_eq!(thread.resume_now().await.unwrap_err().kind(), ErrorKind::Budget);
    let nudge = thread.recover(RecoveryAction::Nudge, None).await;
    assert_eq!(nudge.unwrap_err().kind(), ErrorKind::Budget);
    thread.set_budget(None).await?;
    thread.resume_now().await?;
    while next_limit(&mut events).await?.is_some() {}
    finish_any_turn(thread).await?;
    assert_eq!(lab.messages_seen_by_model().await?.len(), seen.len() + 2);
    Ok(())
}

/// Waits for a turn that the runtime has begun, unless it has ended already.
async fn finish_any_turn(thread: &Thread) -> Result<()> {
    if let Some(turn) = thread.current_turn().await? {
        assert_eq!(turn.finish().await?.status, TurnStatus::Completed);
    }
    Ok(())
}

/// The thread must allow the command.
pub(super) async fn stops_a_claude_task(lab: &Lab, thread: &Thread) -> Result<()> {
    let sleeps = || lab.processes().unwrap().iter().any(|one| one.command == ["sleep", "600"]);
    for mode in [None, Some(StopMode::StopBackground), Some(StopMode::DropQueueAndBackground)] {
        let mut turn = thread.send("{{shell sleep 600 &}}").await?;
        let task = loop {
            if let Event::ScheduledWorkUpdate(work) = turn.next().await.context("no task")?.event()
            {
                break work.source_task_id.clone().context("the task has no id")?;
            }
        };
        turn.finish().await?;
        // Claude tells of the task before its shell has started the command.
        eventually(async || sleeps() == lab.backend().is_real()).await;
        if let Some(mode) = mode {
            let turn = held_turn(thread).await?;
            thread.interrupt_with(mode).await?;
            assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
        } else {
            thread.stop_task(&task).await?;
        }
        eventually(async || !sleeps()).await;
    }
    Ok(())
}

async fn a_limit_fails_over_once(lab: Lab) -> Result<()> {
    lab.script(|script| script.on("limit", Reply::new().usage_limit(Some("spare")))).await?;
    let ade = lab.builder().start().await?;
    let (thread, mut events) = (ade.threads().open("a", lab.options()).await?, ade.events());
    say(&thread, "limit").await.unwrap_err();
    let limit = next_limit(&mut events).await?.context("no limit")?;
    assert_eq!(limit.alternate_account.unwrap().instance_id, "spare");
    refused(thread.continue_on_alternate().await, ErrorCode::Unsupported, "accept_less");
    ade.threads().open("a", lab.options().accept_less(true)).await?;
    let successor = thread.continue_on_alternate().await?;
    assert_eq!(next_limit(&mut events).await?, None);
    assert_eq!(lab.control().await?.sessions().await?, [thread.id(), successor]);
    say(&thread, "limit").await.unwrap_err();
    ade.dispose().await?;

    // The limit is still in force at the next start, where the first attempt is refused.
    let ade = lab.builder().on_usage_limit(UsageLimitPolicy::Failover).start().await?;
    let (control, mut events) = (lab.control().await?, ade.events());
    const FAIL_OVER: &str = "continueUsageLimitOnAlternate";
    let refusal = json!({"ok": false, "reason": "handoff_failed", "message": "No."});
    control.answer(FAIL_OVER, Answer::result(refusal).times(1)).await?;
    let thread = ade.threads().resume("a").await?;
    let mut limit = next_limit(&mut events).await?.context("no limit")?;
    control.wait_for_calls(FAIL_OVER, 1).await?;

    // Only news is told, and neither the same turn nor one that has opted out is moved.
    let report = async |limit: Option<&UsageLimit>| {
        let event = json!({"type": "session_meta_updated", "usageLimitResume": limit});
        control.emit_live(&thread.id(), event).await
    };
    report(Some(&limit)).await?;
    report(None).await?;
    assert_eq!(next_limit(&mut events).await?, None);
    report(Some(&limit)).await?;
    (limit.state, limit.turn_id) = (UsageLimitState::OptedOut, Some("other".into()));
    report(Some(&limit)).await?;
    while next_limit(&mut events).await?.as_ref() != Some(&limit) {}

    say(&thread, "limit").await.unwrap_err();
    while next_limit(&mut events).await?.is_none() {}
    assert_eq!(next_limit(&mut events).await?, None);
    assert_eq!((control.calls_of(FAIL_OVER).await?.len(), control.sessions().await?.len()), (2, 3));
    let errors = ade.doctor().await?.recent_errors;
    assert!(errors.iter().any(|error| error.message.contains("handoff_failed")), "{errors:?}");
    Ok(ade.dispose().await?)
}
