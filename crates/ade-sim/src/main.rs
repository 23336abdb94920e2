//! The program behind `cargo xtask simulate`.
#![allow(clippy::print_stdout)]

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

/// Runs the conversation machine against a model of the runtime, on virtual time.
#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Options {
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    seeds: u64,
    /// The first of them
    #[arg(long, value_name = "S", default_value_t = 0)]
    from: u64,
    /// Replay this seed alone, and print every step
    #[arg(long, value_name = "S", conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let (Options { seeds, from, seed }, began) = (Options::parse(), Instant::now());
    let seeds = from..from.saturating_add(seeds);
    let report = seed.map_or_else(|| ade_sim::simulate(seeds.clone()), ade_sim::replay);
    print!("{}", report.trace.unwrap_or_default());
    match (report.failure, seed) {
        (Some((seed, why)), _) => {
            println!("Seed {seed} fails: {why}\nReplay it: cargo xtask simulate --seed {seed}");
            return ExitCode::FAILURE;
        }
        (None, Some(seed)) => println!("Seed {seed} passes"),
        (None, None) => {
            report.tally.iter().for_each(|(name, count)| println!("{count:>10}  {name}"));
            println!("Seeds {seeds:?} pass, in {:.1?}", began.elapsed());
        }
    }
    ExitCode::SUCCESS
}
