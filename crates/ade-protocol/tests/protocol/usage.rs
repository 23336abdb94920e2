use ade_protocol::config::Budget;
use ade_protocol::transcript::UsageFold;
use ade_protocol::{Cursor, Envelope};
use serde_json::{Value, json};

use crate::support::*;

fn codex(thread: &str, input: u64) -> Value {
    let total = json!({ "inputTokens": input, "outputTokens": 0 });
    let usage = json!({ "threadId": thread, "total": total, "last": { "inputTokens": 7 } });
    json!({ "type": "codex_token_usage", "usage": usage, "turnId": "codex" })
}

fn spent(turn: &str, input: u64, output: u64) -> Value {
    let usage = json!({ "inputTokens": input, "outputTokens": output, "cacheReadTokens": 20 });
    with(done(turn, "completed"), json!({ "usage": usage }))
}

fn feed(fold: &mut UsageFold, envelopes: &[Envelope]) -> u64 {
    envelopes.iter().for_each(|envelope| _ = fold.push(envelope));
    fold.total().total_tokens
}

fn fold(events: impl IntoIterator<Item = Value>) -> UsageFold {
    let mut fold = UsageFold::default();
    feed(&mut fold, &transcript(events));
    fold
}

#[test]
fn codex_totals_count_once_across_history_and_a_restart() {
    let events = transcript([codex("a", 100), codex("a", 250)]);
    let mut fold = UsageFold::default();
    assert_eq!(feed(&mut fold, &events), 250);
    assert_eq!(feed(&mut fold, &events[1..]), 250);

    let mut fold: UsageFold = serde_json::from_str(&json!(fold).to_string()).unwrap();
    assert_eq!(feed(&mut fold, &events), 250);
    assert!(!Budget::tokens(300).is_exhausted_by(&fold.total()));
    assert_eq!(fold.push(&stored(3, codex("a", 300))).unwrap().total_tokens, 50);
    assert!(Budget::tokens(300).is_exhausted_by(&fold.total()));
}

#[test]
fn codex_figures_on_done_are_not_counted_again() {
    assert_eq!(fold([codex("a", 100), spent("codex", 100, 0)]).total().total_tokens, 100);
}

#[test]
fn claude_and_opencode_turns_add_up_and_context_is_no_spend() {
    let fill =
        json!({ "type": "context_usage", "usage": { "totalTokens": 9000, "maxTokens": 200_000 } });
    let total =
        fold([spent("t", 80, 10), fill, spent("u", 160, 20), done("v", "interrupted")]).total();
    assert_eq!((total.input_tokens, total.output_tokens, total.total_tokens), (240, 30, 270));
    assert_eq!(total.context_window, Some(200_000));
}

#[test]
fn running_counts_replace_each_other_until_done() {
    let events = transcript([
        json!({ "type": "tokens", "turnId": "t", "input": 10, "output": 1 }),
        json!({ "type": "tokens", "turnId": "t", "inputTokens": 30, "outputTokens": 5 }),
        with(
            done("t", "completed"),
            json!({ "usage": { "inputTokens": null, "outputTokens": 8 } }),
        ),
    ]);
    let mut fold = UsageFold::default();
    let totals: Vec<_> = events.chunks(1).map(|event| feed(&mut fold, event)).collect();
    assert_eq!(totals, [11, 35, 38]);
}

#[test]
fn spend_survives_a_change_of_provider_or_session() {
    let mut fold = fold([codex("a", 100), spent("t", 80, 10), codex("b", 40)]);
    assert_eq!(fold.total().total_tokens, 230);
    fold.begin_session();
    assert_eq!(fold.position(), Cursor::START);
    assert_eq!(feed(&mut fold, &transcript([codex("a", 5)])), 235);
}

#[test]
fn only_a_providers_own_cost_counts_and_zero_is_a_cost() {
    let cost = |fields| fold([with(done("t", "completed"), fields)]).total().cost_usd;
    assert_eq!(cost(json!({ "costUsd": 0, "costSource": "provider" })), Some(0.0));
    assert_eq!(cost(json!({ "costUsd": 0.25, "costSource": "provider" })), Some(0.25));
    assert_eq!(cost(json!({ "costUsd": -1, "costSource": "provider" })), None);
    assert_eq!(cost(json!({ "costUsd": 0.25, "costSource": "list_price" })), None);
    assert_eq!(cost(json!({ "costUsd": 0.25, "costBasis": "list" })), None);
}

#[test]
fn huge_counts_saturate() {
    let fold = fold([spent("t", u64::MAX, 1), spent("u", 1, u64::MAX)]);
    assert_eq!(fold.total().total_tokens, u64::MAX);
}

#[test]
fn a_sequence_used_again_after_a_crash_still_counts() {
    let events = [stored_at(9, 100, spent("t", 1, 0)), stored_at(9, 900, spent("u", 2, 0))];
    assert_eq!(feed(&mut UsageFold::default(), &events), 3);
}

#[test]
fn a_clock_that_is_set_back_counts_nothing_twice() {
    let events = [stored_at(1, 900, spent("t", 1, 0)), stored_at(2, 100, spent("u", 2, 0))];
    let mut fold = UsageFold::default();
    assert_eq!(feed(&mut fold, &events), 3);
    assert_eq!(feed(&mut fold, &events), 3);
}

#[test]
fn a_budget_needs_a_finite_limit() {
    assert!(Budget::tokens(0).is_valid());
    for budget in [Budget::default(), Budget::cost_usd(f64::NAN), Budget::cost_usd(-1.0)] {
        assert!(!budget.is_valid(), "{budget:?}");
    }
}
