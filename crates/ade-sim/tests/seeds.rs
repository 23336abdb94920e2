//! A few thousand seeds. `cargo xtask simulate` runs more, and replays one that fails.

use std::sync::LazyLock;

use ade_sim::{Report, replay, simulate};

static REPORT: LazyLock<Report> = LazyLock::new(|| simulate(0..3_000));

#[test]
fn no_seed_fails() {
    assert_eq!(REPORT.failure, None, "replay it with `cargo xtask simulate --seed`");
}

#[test]
fn a_late_message_is_not_repeated_under_a_call_that_begins_a_turn() {
    assert_eq!(replay(95_520).failure, None);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..50 {
        let report = replay(seed);
        assert_eq!(report, replay(seed));
        assert_eq!(report.tally, simulate(seed..seed + 1).tally, "tracing changes seed {seed}");
    }
    assert_ne!(replay(0).trace, replay(1).trace);
}

#[test]
fn the_seeds_reach_every_race_and_fault() {
    let names = include_str!("reached.txt").lines();
    let missed: Vec<_> = names.filter(|name| !REPORT.tally.contains_key(name)).collect();
    assert!(missed.is_empty(), "no seed reaches {missed:?}");
}
