//! What a limit on cost is held against, and when it is refused.

use ade_e2e::{Agent, Lab, Scenario};
use ade_mock::Reply;
use ade_sdk::{Ade, Budget, ErrorCode, ErrorKind, Price};
use anyhow::Result;

use super::*;

const CODEX: &str = Agent::Codex.model_id();
const CLAUDE: &str = Agent::Claude.model_id();
/// A request on the mock reads 100 tokens and writes 10.
const DOLLAR_A_REQUEST: Price = Price::per_million_tokens(5_000.0, 50_000.0);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(MOCKS, a_limit_that_cannot_be_kept_is_refused),
        Scenario::new(MOCKS, each_model_has_its_own_price),
        Scenario::new(CURRENT, a_price_that_goes_voids_no_limit),
        Scenario::new(CURRENT, a_reported_cost_comes_first),
    ]
}

/// Part of a scenario that has a runtime already, and a price if the provider needs one.
pub(super) async fn the_smallest_cost_limit_trips(lab: &Lab, ade: &Ade) -> Result<()> {
    let options = lab.options().budget(Budget::cost_usd(0.000_001));
    let thread = ade.threads().open("cost", options).await?;
    turn(&thread, "One").await?;
    assert_estimated_cost(thread.usage(), 264);
    let refusal = thread.send("Two").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Budget);
    assert!(refusal.to_string().contains("$0.000264 of $0.000001"), "{refusal}");
    Ok(())
}

#[track_caller]
fn assert_unpriced<T: std::fmt::Debug>(outcome: ade_sdk::Result<T>) {
    let refusal = outcome.unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::Unsupported);
    assert!(refusal.to_string().contains(CODEX), "{refusal}");
}

async fn a_limit_that_cannot_be_kept_is_refused(lab: Lab) -> Result<()> {
    for (model, input) in [(CODEX, -1.0), (CODEX, f64::NAN), (" ", 1.0)] {
        let start = lab.builder().price(model, Price::per_million_tokens(input, 1.0)).start();
        assert_eq!(start.await.unwrap_err().code(), ErrorCode::InvalidOption);
    }
    let (ade, cost) = (lab.builder().start().await?, Budget::cost_usd(1.0));
    let (threads, options) = (ade.threads(), || lab.options().budget(cost));
    assert_unpriced(threads.open("a", options()).await);
    assert!(lab.control().await?.calls_of("create").await?.is_empty());

    let thread = threads.open("a", lab.options()).await?;
    assert_unpriced(threads.open("a", options()).await);
    assert_unpriced(thread.set_budget(cost).await);
    assert_eq!(thread.budget(), None);
    thread.set_model(CLAUDE).await?;
    thread.set_budget(cost).await?;
    assert_unpriced(thread.set_model(CODEX).await);
    assert_eq!(thread.model().model_id, CLAUDE);

    // With a limit on tokens it is let through, but then its past has no cost either.
    thread.set_budget(Budget::tokens(9000).and_cost_usd(1.0)).await?;
    thread.set_model(CODEX).await?;
    assert_eq!(turn(&thread, "One").await?.usage.estimated_cost_usd, None);
    thread.set_model(CLAUDE).await?;
    assert_unpriced(thread.set_budget(cost).await);

    turn(&threads.open("b", options().accept_less(true)).await?, "One").await?;
    Ok(ade.dispose().await?)
}

async fn each_model_has_its_own_price(lab: Lab) -> Result<()> {
    // What was spent before there was a price counts too.
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "One").await?;
    ade.dispose().await?;

    // The host's price comes before Claude's own estimate.
    let dearer = Price::per_million_tokens(10_000.0, 100_000.0);
    let ade =
        lab.builder().price("gpt-5.5", DOLLAR_A_REQUEST).price(CLAUDE, dearer).start().await?;
    let thread = ade.threads().resume("a").await?;
    thread.set_budget(Budget::cost_usd(4.0)).await?;
    assert_estimated_cost(thread.usage(), 1_000_000);
    thread.set_model(CLAUDE).await?;
    assert_estimated_cost(turn(&thread, "Two").await?.usage, 2_000_000);
    thread.set_model(CODEX).await?;
    assert_estimated_cost(turn(&thread, "Three").await?.usage, 1_000_000);
    assert_estimated_cost(thread.usage(), 4_000_000);
    assert_eq!(thread.send("Four").await.unwrap_err().kind(), ErrorKind::Budget);
    Ok(ade.dispose().await?)
}

async fn a_price_that_goes_voids_no_limit(lab: Lab) -> Result<()> {
    let options = lab.options().budget(Budget::cost_usd(2.0));
    let ade = lab.builder().price(CODEX, DOLLAR_A_REQUEST).start().await?;
    turn(&ade.threads().open("a", options.clone()).await?, "One").await?;
    ade.dispose().await?;

    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", options).await?;
    assert_estimated_cost(thread.usage(), 1_000_000);
    assert_unpriced(thread.send("Refused").await);
    assert_unpriced(thread.steer("Refused").await);

    // Beside a limit on tokens, it is held against the last price.
    thread.set_budget(Budget::tokens(9000).and_cost_usd(2.0)).await?;
    turn(&thread, "Two").await?;
    assert_eq!(thread.send("Three").await.unwrap_err().kind(), ErrorKind::Budget);
    Ok(ade.dispose().await?)
}

async fn a_reported_cost_comes_first(lab: Lab) -> Result<()> {
    let costing = |usd| Reply::text("Paid").cost(usd);
    lab.script(|script| script.on("free", costing(0.0)).on("dear", costing(0.25))).await?;
    let ade = lab.builder().price(CODEX, DOLLAR_A_REQUEST).start().await?;
    let thread = ade.threads().open("a", lab.options().budget(Budget::cost_usd(2.25))).await?;
    for (message, reported, estimated) in [
        ("free", Some(0.0), None),
        ("dear", Some(0.25), None),
        ("plain", None, Some(1.0)),
        ("plain", None, Some(1.0)),
    ] {
        let usage = turn(&thread, message).await?.usage;
        assert_eq!((usage.cost_usd, usage.estimated_cost_usd), (reported, estimated));
    }
    assert_eq!(thread.usage().cost_usd, Some(0.25));
    let refusal = thread.send("dear").await.unwrap_err();
    assert!(refusal.to_string().contains("$2.25 of $2.25"), "{refusal}");
    Ok(ade.dispose().await?)
}
