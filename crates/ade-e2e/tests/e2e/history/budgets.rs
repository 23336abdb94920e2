//! What a budget stops, and when.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::{Ade, Budget, ErrorCode, ErrorKind, Thread, TurnStatus};
use anyhow::Result;

use super::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, a_turn_is_stopped_at_the_limit),
        Scenario::new(Backends::MOCKS.only(&[Agent::Claude]), queued_messages_are_dropped),
        Scenario::new(MOCKS, a_budget_is_kept_with_its_key),
        Scenario::new(CURRENT, only_a_reported_cost_counts),
        Scenario::new(MOCKS, an_uncounted_thread_spends_nothing),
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

async fn only_a_reported_cost_counts(lab: Lab) -> Result<()> {
    let costing = |usd| Reply::text("Paid").cost(usd);
    lab.script(|script| script.on("free", costing(0.0)).on("dear", costing(0.75))).await?;
    let (ade, thread) = open(&lab, Budget::tokens(10_000).and_cost_usd(1.5)).await?;
    for (message, total) in [("plain", None), ("free", Some(0.0)), ("dear", Some(0.75))] {
        turn(&thread, message).await?;
        assert_eq!(thread.usage().cost_usd, total);
    }
    assert_eq!(turn(&thread, "dear").await?.usage.cost_usd, Some(0.75));
    let refusal = thread.send("dear").await.unwrap_err();
    assert!(refusal.to_string().contains("$1.5 of $1.5"), "{refusal}");
    Ok(ade.dispose().await?)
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
