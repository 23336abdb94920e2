//! What a thread has spent, however its provider counts and whatever happens to it.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Reply;
use ade_sdk::{
    Budget, Decision, ErrorCode, ErrorKind, Event, Origin, Permissions, Price, Response, Thread,
};
use anyhow::Result;
use futures_util::StreamExt;

use super::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, each_provider_is_counted_and_held_to_its_budget)
            .shares_runtime(),
        Scenario::new(EVERY_RUNTIME, spend_survives_a_switch_and_a_kill),
        Scenario::new(CURRENT, a_running_total_counts_once),
        Scenario::new(CURRENT, spend_survives_a_retry_and_a_recreate),
        Scenario::new(CURRENT, reopening_reads_only_what_is_new),
        Scenario::new(CURRENT, running_counts_show_before_the_turn_ends),
    ]
}

fn tokens(thread: &Thread) -> u64 {
    thread.usage().total_tokens
}

async fn each_provider_is_counted_and_held_to_its_budget(lab: Lab) -> Result<()> {
    // Only Codex counts cached input, and OpenCode reports only a turn's last request.
    let (input, requests_counted) = match lab.agent() {
        Agent::Codex => (100, 2),
        Agent::Claude => (80, 2),
        Agent::OpenCode => (80, 1),
    };
    let (request, budget) = (input + 10, Budget::tokens(input + 11));
    // Claude has an estimate of its own.
    let priced = if lab.agent() == Agent::Claude { "another" } else { lab.model_id() };
    let price = Price::per_million_tokens(2.0, 10.0).and_cache(0.2, 2.5);
    let ade = lab.builder().price(priced, price).start().await?;
    let options = lab.options().budget(budget).permissions(Permissions::AlwaysAllow);
    let options = options.on_request(async |_, _| Response::from(Decision::Accept));
    let thread = ade.threads().open("a", options).await?;
    let (all, mut status, reports) =
        (thread.events(), thread.status_events(), thread.usage_events());

    let usage = turn(&thread, "Hello").await?.usage;
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.total_tokens), (input, 10, request));
    assert_eq!(usage.estimated_tokens, 0);
    assert_estimated_cost(usage, 264);
    thread.set_budget(None).await?;
    let usage = turn(&thread, "{{shell echo hi}}").await?.usage;
    assert_eq!(usage.total_tokens, request * requests_counted);
    let estimated = usage.estimated_tokens;
    let expected = if lab.agent() == Agent::OpenCode { 100..=120 } else { 0..=0 };
    assert!(expected.contains(&estimated), "{usage:?}");

    // The turn that reaches the limit exactly is the last.
    let reported = request * (requests_counted + 2);
    let limit = reported + estimated;
    thread.set_budget(Budget::tokens(limit)).await?;
    assert_eq!(turn(&thread, "{{say Last}}").await?.text, "Last");
    let exceeded = until(&mut status, "budget_exceeded").await?.pop().unwrap();
    let Event::BudgetExceeded(exceeded) = exceeded.event() else { unreachable!() };
    assert_eq!((exceeded.budget, exceeded.usage.total_tokens), (Budget::tokens(limit), reported));
    let refusal = thread.send("Too dear").await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.code()), (ErrorKind::Budget, ErrorCode::InvalidOption));
    assert_eq!(thread.steer("Too dear").await.unwrap_err().kind(), ErrorKind::Budget);
    thread.set_budget(Budget::tokens(limit * 2)).await?;
    turn(&thread, "Affordable").await?;
    let seen = lab.messages_seen_by_model().await?.concat();
    assert!(seen.contains("Affordable") && !seen.contains("Too dear"));

    let usage = thread.usage();
    assert_eq!(
        (usage.total_tokens, usage.cost_usd, usage.complete),
        (reported + request, None, true)
    );
    assert_eq!(usage.context_window.is_some(), lab.agent() != Agent::OpenCode);
    super::costs::the_smallest_cost_limit_trips(&lab, &ade).await?;
    super::budgets::interrupted_turns_are_not_free(&lab, &ade).await?;
    ade.dispose().await?;

    let mut all: Vec<_> = all.collect().await;
    let since_exceeded = all.iter().position(|e| e.event().as_str() == "budget_exceeded").unwrap();
    let is_any_of = |types: &str, e: &Envelope| types.split(' ').any(|t| t == e.event().as_str());
    let mut later = all[since_exceeded + 1..].to_vec();
    later.retain(|e| is_any_of("status done session_meta_updated", e));
    assert_eq!(status.collect::<Vec<_>>().await, later);
    all.retain(|e| is_any_of("tokens context_usage codex_token_usage", e));
    assert_eq!(all.is_empty(), lab.agent() == Agent::OpenCode);
    assert_eq!(reports.collect::<Vec<_>>().await, all);
    Ok(())
}

async fn spend_survives_a_switch_and_a_kill(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "One").await?;
    thread.set_model(Agent::Claude.model_id()).await?;
    turn(&thread, "Two").await?;
    assert_eq!(tokens(&thread), 110 + 90);
    thread.set_model(Agent::Codex.model_id()).await?;
    turn(&thread, "Three").await?;
    assert_eq!(tokens(&thread), 110 + 90 + 110);

    thread.set_budget(Budget::tokens(400)).await?;

    // The transcript may lose the end of that turn, but the ledger has it.
    let mut status = thread.status_events();
    lab.runtime_process()?.kill();
    until(&mut status, "status").await?;
    ade.dispose().await?;
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(tokens(&thread), 310);
    assert_eq!(turn(&thread, "Four").await?.usage.total_tokens, 110);
    assert_eq!(tokens(&thread), 420);
    assert_eq!(thread.send("Five").await.unwrap_err().kind(), ErrorKind::Budget);
    Ok(ade.dispose().await?)
}

async fn a_running_total_counts_once(lab: Lab) -> Result<()> {
    let spending = |input| Reply::text("Spent").usage(input, 0, 0);
    lab.script(|script| script.on("100", spending(100)).on("150", spending(150))).await?;
    let mut ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().budget(Budget::tokens(300))).await?;
    turn(&thread, "100").await?;
    turn(&thread, "150").await?;
    assert_eq!(tokens(&thread), 250);

    // A home from the TypeScript client has no ledger, and is counted from the transcript.
    for has_ledger in [true, false] {
        ade.dispose().await?;
        if !has_ledger {
            std::fs::remove_dir_all(lab.home().join("thread-usage"))?;
        }
        ade = lab.builder().start().await?;
        assert_eq!(tokens(&ade.threads().resume("a").await?), 250);
    }
    let thread = ade.threads().resume("a").await?;
    turn(&thread, "100").await?;
    assert_eq!(tokens(&thread), 350);
    assert_eq!(thread.send("100").await.unwrap_err().kind(), ErrorKind::Budget);
    Ok(ade.dispose().await?)
}

async fn spend_survives_a_retry_and_a_recreate(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "One").await?;
    thread.retry().await?.0.finish().await?;
    assert_eq!(tokens(&thread), 220);
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    assert_eq!(tokens(&thread), 220);
    lab.control().await?.forget(&thread.id()).await?;
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "Two").await?;
    assert_eq!((thread.origin(), tokens(&thread)), (Origin::Recreated, 330));
    ade.threads().delete("a").await?;
    assert_eq!(tokens(&ade.threads().open("a", lab.options()).await?), 0);
    Ok(ade.dispose().await?)
}

async fn reopening_reads_only_what_is_new(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let control = lab.control().await?;
    let done = r#"{"type":"done","turnId":"old","status":"completed","usage":{"inputTokens":7}}"#;
    control.seed_events(&thread.id(), [done]).await?;
    // Past the 2 MB that the runtime reads at once.
    control.seed(&thread.id(), 15_000).await?;
    ade.dispose().await?;
    for is_first in [true, false] {
        let (ade, thread) = lab.open("a").await?;
        assert_eq!((tokens(&thread), thread.usage().complete), (7, true));
        let pages = lab.control().await?.calls_of("getEventHistoryPage").await?;
        assert_eq!(pages.is_empty(), !is_first);
        ade.dispose().await?;
    }
    Ok(())
}

/// As Cursor and Droid report them.
async fn running_counts_show_before_the_turn_ends(lab: Lab) -> Result<()> {
    let so_far = |input| format!(r#"{{"type":"tokens","turnId":"$TURN","inputTokens":{input}}}"#);
    let reply = Reply::new().usage(0, 0, 0).events([so_far(10), so_far(30)], 1).hold();
    lab.script(|script| script.on("", reply)).await?;
    let (ade, thread) = lab.open("a").await?;
    let reports = thread.usage_events();
    let running = thread.send("Go").await?;
    assert_eq!(types_of(&reports.take(2).collect::<Vec<_>>().await), ["tokens", "tokens"]);
    assert_eq!(tokens(&thread), 30);
    lab.release().await?;
    assert_eq!((running.finish().await?.usage.total_tokens, tokens(&thread)), (30, 30));
    Ok(ade.dispose().await?)
}
