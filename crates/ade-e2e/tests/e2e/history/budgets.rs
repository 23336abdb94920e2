//! What a budget stops, and when.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::transcript::UsageFold;
use ade_sdk::{Ade, Budget, ErrorCode, ErrorKind, Thread, TurnStatus};
use anyhow::Result;
use serde_json::{Value, json};

use super::*;
use crate::support::{at_once, held_turn};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, a_turn_is_stopped_at_the_limit).shares_runtime(),
        Scenario::new(Backends::CURRENT.only(&[Agent::Claude]), queued_messages_are_dropped),
        Scenario::new(MOCKS, a_budget_is_kept_with_its_key),
        Scenario::new(CURRENT, an_unreadable_budget_refuses_messages),
        Scenario::new(Backends::CURRENT.only(&[Agent::OpenCode]), a_loop_of_requests_is_stopped),
        Scenario::new(Backends::CURRENT, a_turn_that_dies_with_the_runtime_counts),
        Scenario::new(CURRENT, an_uncounted_thread_spends_nothing),
    ]
}

async fn open(lab: &Lab, budget: Budget) -> Result<(Ade, Thread)> {
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().budget(budget)).await?;
    Ok((ade, thread))
}

/// Codex reports after each request, so the limit is reached while the second one is held.
async fn a_turn_is_stopped_at_the_limit(lab: Lab) -> Result<()> {
    let (ade, thread) = open(&lab, Budget::tokens(100)).await?;
    let mut running = thread.send("One {{hold}}").await?;
    lab.wait_for_hold().await?;
    thread.steer("Two {{hold}}").await?;
    lab.release().await?;
    until(&mut running, "budget_exceeded").await?;
    assert_eq!(running.finish().await?.status, TurnStatus::Interrupted);
    assert_eq!(thread.usage().total_tokens, 110);

    // So is one whose budget is lowered under it.
    thread.set_budget(None).await?;
    let mut running = thread.send("Three {{hold}}").await?;
    until(&mut running, "text").await?;
    thread.set_budget(Budget::tokens(1)).await?;
    assert_eq!(running.finish().await?.status, TurnStatus::Interrupted);
    Ok(ade.dispose().await?)
}

/// Claude reports only at a turn's end, just before the next queued message would run.
async fn queued_messages_are_dropped(lab: Lab) -> Result<()> {
    lab.script(|script| script.hold_lags()).await?;
    let (ade, thread) = open(&lab, Budget::tokens(90)).await?;
    let (control, running) = (lab.control().await?, thread.send("{{hold}}").await?);
    lab.wait_for_hold().await?;
    for message in ["Second", "Third"] {
        assert!(thread.steer(message).await?.queued);
    }
    let mut events = thread.events();
    control.release().await?;
    assert_eq!(running.finish().await?.status, TurnStatus::Completed);
    until(&mut events, "budget_exceeded").await?;
    control.wait_for_calls("cancelSteer", 2).await?;
    control.release().await?;
    assert_eq!(thread.queue().list().await?, []);
    assert_eq!(lab.messages_seen_by_model().await?, ["{{hold}}"]);
    Ok(ade.dispose().await?)
}

async fn a_budget_is_kept_with_its_key(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "One").await?;
    for bad in [Budget::default(), Budget::cost_usd(-1.0), Budget::cost_usd(f64::NAN)] {
        assert_eq!(thread.set_budget(bad).await.unwrap_err().code(), ErrorCode::InvalidOption);
        let refusal = ade.threads().open("b", lab.options().budget(bad)).await.unwrap_err();
        assert_eq!(refusal.code(), ErrorCode::InvalidOption);
    }
    ade.dispose().await?;

    // A key without a budget takes one. From then on, the stored one wins.
    for offered in [110, 5000] {
        let (ade, thread) = open(&lab, Budget::tokens(offered)).await?;
        assert_eq!(thread.budget(), Some(Budget::tokens(110)));
        let refusal = thread.send("Two").await.unwrap_err();
        assert!(refusal.to_string().contains("budget (110 of 110 tokens)"), "{refusal}");
        if !lab.backend().is_old() {
            assert_eq!(thread.retry().await.unwrap_err().kind(), ErrorKind::Budget);
            assert_eq!(thread.edit_last("Two").await.unwrap_err().kind(), ErrorKind::Budget);
        }
        assert_eq!(lab.messages_seen_by_model().await?, ["One"]);
        ade.dispose().await?;
    }

    for budget in [Some(Budget::tokens(200)), None] {
        let (ade, thread) = lab.open("a").await?;
        thread.set_budget(budget).await?;
        ade.dispose().await?;
        let (ade, thread) = lab.open("a").await?;
        assert_eq!(thread.budget(), budget);
        turn(&thread, "More").await?;
        ade.dispose().await?;
    }
    Ok(())
}

/// Part of a scenario that has a runtime already.
pub(super) async fn interrupted_turns_are_not_free(lab: &Lab, ade: &Ade) -> Result<()> {
    let thread = ade.threads().open("cut", lab.options().budget(Budget::tokens(150))).await?;
    let mut outcomes = Vec::new();
    for _ in 0..8 {
        outcomes.push(match thread.send("{{hold}}").await {
            Ok(mut running) => {
                until(&mut running, "text").await?;
                thread.interrupt().await?;
                Ok(running.finish().await?.usage.estimated_tokens)
            }
            Err(refusal) => Err(refusal.kind()),
        });
    }
    let usage = thread.usage();
    assert_eq!((usage.total_tokens, usage.estimated_tokens), (0, outcomes.iter().flatten().sum()));
    // The real Claude passes on the size that the scripted model claims, which is 100 tokens.
    let is_measured = lab.backend().is_real() && lab.agent() == Agent::Claude;
    let (taken, refused) = outcomes.split_at(if is_measured { 2 } else { 1 });
    assert!(taken.iter().all(Result::is_ok), "{outcomes:?}");
    assert!(refused.iter().all(|it| *it == Err(ErrorKind::Budget)), "{outcomes:?}");
    if lab.backend().is_real() && !is_measured {
        let request = lab.model().wait_for(|request| request.message() == "{{hold}}").await;
        let sent = request.body.to_string().len() as u64 / 4;
        tracing::info!("estimated {} tokens for a request of about {sent}", usage.estimated_tokens);
        assert!((sent / 2..sent * 2).contains(&usage.estimated_tokens));
    }

    let mut exported = UsageFold::default();
    let transcript: Vec<_> = unfailing(ade.threads().export("cut").await?).collect().await;
    transcript.iter().for_each(|envelope| _ = exported.push(envelope));
    assert_eq!(exported.total().estimated_tokens, usage.estimated_tokens);
    Ok(())
}

/// OpenCode would report nothing until the end of the turn.
async fn a_loop_of_requests_is_stopped(lab: Lab) -> Result<()> {
    let looping = (0..3).fold(Reply::new(), |reply, _| reply.fake_tool("look", json!({}), "seen"));
    lab.script(|script| script.on("Loop", looping.hold())).await?;
    let (ade, thread) = open(&lab, Budget::tokens(400)).await?;
    turn(&thread, "One").await?;
    let reply = turn(&thread, "Loop").await?;
    assert_eq!((reply.status, reply.usage.total_tokens), (TurnStatus::Interrupted, 0));
    assert!((440..500).contains(&reply.usage.estimated_tokens), "{:?}", reply.usage);
    Ok(ade.dispose().await?)
}

async fn a_turn_that_dies_with_the_runtime_counts(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options().budget(Budget::tokens(150))).await?;
    turn(&thread, "One").await?;
    let running = held_turn(&thread).await?;
    lab.runtime_process()?.kill();
    running.finish().await.unwrap_err();
    assert_eq!(thread.send("Two").await.unwrap_err().kind(), ErrorKind::Budget);
    let estimated = thread.usage().estimated_tokens;
    assert!((100..120).contains(&estimated), "{estimated}");
    ade.dispose().await?;

    // Claude ends the dead turn only now, which must not count it again.
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(thread.usage().estimated_tokens, estimated);
    thread.set_budget(None).await?;
    assert_eq!(turn(&thread, "Three").await?.usage.estimated_tokens, 0);
    assert_eq!(thread.usage().estimated_tokens, estimated);
    Ok(ade.dispose().await?)
}

async fn an_unreadable_budget_refuses_messages(lab: Lab) -> Result<()> {
    lab.open("a").await?.0.dispose().await?;
    let path = lab.home().join("threads.json");
    let cases = [
        (json!({"maxTokens": "9000"}), Some(Budget::tokens(9000))),
        (json!({"maxTokens": 9000, "maxTurns": 3}), None),
    ];
    for (unreadable, replacement) in cases {
        let mut store: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
        store["threads"]["a"]["budget"] = unreadable;
        std::fs::write(&path, store.to_string())?;

        // The option does not replace it, since that may be the laxer of the two.
        let (ade, thread) = open(&lab, Budget::tokens(5000)).await?;
        let refusal = thread.send("Refused").await.unwrap_err();
        assert_eq!(refusal.code(), ErrorCode::InvalidOption);
        assert!(refusal.to_string().contains("`budget` in threads.json"), "{refusal}");
        thread.set_budget(replacement).await?;
        ade.dispose().await?;

        let (ade, thread) = lab.open("a").await?;
        assert_eq!(thread.budget(), replacement);
        turn(&thread, "Taken").await?;
        ade.dispose().await?;
    }
    Ok(())
}

async fn an_uncounted_thread_spends_nothing(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "One").await?;
    ade.dispose().await?;
    std::fs::remove_dir_all(lab.home().join("thread-usage"))?;

    let ade = lab.builder().start().await?;
    let control = lab.control().await?;
    control.answer("getEventHistory", Answer::error("The disk is busy.")).await?;
    let thread = ade.threads().resume("a").await?;
    let unchecked = thread.send("Two").await?.finish().await.unwrap_err();
    assert_eq!(unchecked.kind(), ErrorKind::NotStored);
    assert_eq!(unchecked.reply().unwrap().text, "You said: Two");
    assert!(!thread.usage().complete);
    thread.set_budget(Budget::tokens(1000)).await?;
    let refusal = thread.send("Three").await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.code()), (ErrorKind::Other, ErrorCode::RpcError));

    // The count is made up for without replaying old events.
    control.answer("getEventHistory", Answer::normal()).await?;
    let mut events = thread.events();
    turn(&thread, "Four").await?;
    assert_eq!(text_of(&until(&mut events, "done").await?), "You said: Four");
    assert_eq!((thread.usage().total_tokens, thread.usage().complete), (330, true));
    assert_eq!(lab.messages_seen_by_model().await?, ["One", "Two", "Four"]);
    Ok(ade.dispose().await?)
}
