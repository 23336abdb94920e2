use ade_protocol::config::{Budget, Price};
use ade_protocol::transcript::{Usage, UsageFold};
use serde_json::{Value, json};

use crate::support::*;

const CLAUDE: &str = "anthropic/claude-sonnet-5";

fn fold(turns: impl IntoIterator<Item = Vec<Value>>) -> UsageFold {
    let mut fold = UsageFold::default();
    transcript(turns.into_iter().flatten()).iter().for_each(|envelope| _ = fold.push(envelope));
    fold
}

fn begun(id: &str, events: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let events = events.into_iter().map(|event| with(event, json!({ "turnId": id })));
    [status(id, "started")].into_iter().chain(events).collect()
}

fn words(tokens: usize) -> Value {
    text(&"word".repeat(tokens))
}

fn end(status: &str) -> Value {
    done("", status)
}

fn completed(input: u64, output: u64) -> Value {
    with(end("completed"), json!({ "usage": { "inputTokens": input, "outputTokens": output } }))
}

fn codex(total: u64, last: u64) -> Value {
    let usage = json!({ "total": { "inputTokens": total }, "last": { "inputTokens": last } });
    json!({ "type": "codex_token_usage", "usage": usage })
}

fn claude(id: &str, input: u64, running_usd: f64) -> Vec<Value> {
    begun(id, [with(completed(input, 0), json!({ "modelId": CLAUDE, "costUsd": running_usd }))])
}

/// The estimate for a turn that follows one which has left 1,000 tokens in the context.
fn estimate(events: impl IntoIterator<Item = Value>) -> u64 {
    fold([begun("first", [completed(900, 100)]), begun("t", events)]).total().estimated_tokens
}

#[track_caller]
fn assert_cost(usage: Usage, usd: f64) {
    assert!(usage.estimated_cost_usd.is_some_and(|it| (it - usd).abs() < 1e-9), "{usage:?}");
}

#[test]
fn each_unreported_request_reads_the_context_and_writes_what_was_streamed() {
    assert_eq!(estimate([words(5), words(5), end("interrupted")]), 1010);
    let result = json!({ "type": "tool_result", "result": "word".repeat(50) });
    assert_eq!(estimate([words(10), result.clone(), words(5), end("failed")]), 1010 + 1065);
    assert_eq!(estimate([words(10), result, end("interrupted")]), 1010 + 1060);
}

#[test]
fn a_turn_is_free_only_if_the_model_was_not_reached() {
    assert_eq!(estimate([end("failed")]), 0);
    assert_eq!(estimate([end("interrupted")]), 1000);
    assert_eq!(fold([vec![done("refused", "failed")]]).total(), Usage::default());
    assert_eq!(estimate([words(10), with(completed(0, 0), json!({ "costUsd": 0 }))]), 0);
    assert_eq!(estimate([words(10), completed(0, 0)]), 1010);
}

#[test]
fn earlier_steps_count_at_once_and_then_go_by_the_last() {
    let step = || json!({ "type": "step_boundary" });
    let steps = || vec![step(), words(10), step(), step()];
    let ending = |end| steps().into_iter().chain([end]);
    assert_eq!(estimate(steps()), 1010 + 1010);
    assert_eq!(estimate(ending(end("interrupted"))), 1010 + 1010 + 1010);
    assert_eq!(estimate(ending(completed(1200, 7))), 1210 + 1200);
    let whole = json!({ "usage": { "inputTokens": 3600, "requestCount": 3 } });
    assert_eq!(estimate(ending(with(end("completed"), whole))), 0);
}

#[test]
fn a_dead_turn_counts_once_and_is_no_part_of_the_next() {
    let events = [begun("first", [completed(1000, 0)]), begun("dead", [words(10)])].concat();
    let mut fold = fold([events.clone()]);
    assert_eq!(fold.total().estimated_tokens, 0);
    assert!(fold.abandon_turn() && !fold.abandon_turn());
    assert!(Budget::tokens(2010).is_exhausted_by(&fold.total()));

    let mut alive = fold.clone();
    alive.push(&stored(9, with(completed(1000, 10), json!({ "turnId": "dead" }))));
    assert_eq!(alive.total().estimated_tokens, 0);

    let later = [status("next", "started"), done("dead", "interrupted")];
    for envelope in &transcript(events.iter().chain(&later))[events.len()..] {
        assert_eq!(fold.push(envelope).unwrap().estimated_tokens, 0);
        assert_eq!(fold.total().estimated_tokens, 1010);
    }
}

#[test]
fn an_estimate_goes_when_codex_reports_the_request_after_all() {
    let cut = begun("cut", [codex(1000, 1000), words(10), end("interrupted")]);
    let after = |later| {
        let mut fold = fold([cut.clone(), later]);
        fold.set_price("", Price::per_million_tokens(1e6, 1e6));
        assert_cost(fold.total(), fold.total().budgeted_tokens() as f64);
        (fold.total().total_tokens, fold.total().estimated_tokens)
    };
    assert_eq!(after(begun("next", [codex(2100, 1100)])), (2100, 1010));
    assert_eq!(after(begun("next", [codex(3100, 1100)])), (3100, 0));
    assert_eq!(after(vec![with(codex(2000, 1000), json!({ "turnId": "cut" }))]), (2000, 0));
}

#[test]
fn claudes_running_cost_counts_once_wherever_it_goes_on_from() {
    let first = || [claude("a", 1000, 1.0), claude("b", 1000, 2.0)];
    let then = |turns: &[Vec<Value>]| fold(first().into_iter().chain(turns.to_vec())).total();
    assert_cost(then(&[]), 2.0);
    assert_cost(then(&[claude("c", 1000, 1.0)]), 3.0);
    assert_cost(then(&[claude("c", 1000, 9.0)]), 9.0);

    // The interrupted turn read 1,000 tokens, at the rate of the others.
    let cut = begun("cut", [end("interrupted")]);
    assert_cost(then(&[cut.clone(), claude("c", 3000, 5.0)]), 6.0);
    assert_cost(then(&[cut, claude("c", 3000, 3.0)]), 6.0);
}

#[test]
fn claude_has_a_cost_before_its_first_figure() {
    let cut = |model| fold([begun("t", [with(end("interrupted"), json!({ "modelId": model }))])]);
    assert_cost(cut(CLAUDE).total(), 0.05);
    assert_eq!(cut("other").total().estimated_cost_usd, None);
    assert!(cut("other").unpriced_models().eq(["other"]));
}

#[test]
fn each_kind_of_token_has_its_price() {
    let price = Price::per_million_tokens(1e6, 1e7).and_cache(1e8, 1e9);
    let apart = json!({
        "inputTokens": 1, "outputTokens": 2, "cacheReadTokens": 3, "cacheCreationTokens": 4,
    });
    let within =
        json!({ "inputTokens": 8, "outputTokens": 2, "cacheReadTokens": 3, "cacheWriteTokens": 4 });
    let end = with(end("completed"), json!({ "modelId": "m" }));
    for events in [
        vec![with(end.clone(), json!({ "usage": apart }))],
        vec![json!({ "type": "codex_token_usage", "usage": { "total": within } }), end],
    ] {
        let mut fold = fold([begun("t", events)]);
        fold.set_price("m", price);
        fold.set_price("m", Price::per_million_tokens(f64::NAN, 0.0));
        fold.begin_session();
        assert_cost(fold.total(), 4321.0);
    }
}
