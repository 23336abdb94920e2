//! `cargo xtask soak`: many faults on the mocks, then some on the real runtime. It runs inside the
//! sandbox.
#![allow(clippy::print_stdout)]

use ade_e2e::soak::{self, Plan, Tally};
use ade_e2e::{Backend, Backends, Lab};
use anyhow::Result;
use clap::Parser;

const FAULTS_PER_RUN: u64 = 25;

/// Interleaves calls and faults, and fails if anything hangs, is lost or is doubled.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How many faults on the mocks.
    #[arg(long, default_value_t = 1000)]
    mock: u64,
    /// How many cuts and kills on the real runtime.
    #[arg(long, default_value_t = 50)]
    real: u64,
    /// The first run's seed. Each run takes the next, and the next backend.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the client's log.
    #[arg(long)]
    log: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if options.log {
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).init();
    }
    for (name, backends, threads, faults) in
        [("Mocks", Backends::MOCKS, 8, options.mock), ("Real", Backends::REAL, 2, options.real)]
    {
        let (backends, mut total): (Vec<Backend>, _) =
            (backends.iter().collect(), Tally::default());
        let per_run = FAULTS_PER_RUN.min(faults.div_ceil(backends.len() as u64));
        for seed in options.seed.. {
            let faults = per_run.min(faults - total.faults());
            if faults == 0 {
                break;
            }
            let backend = backends[seed as usize % backends.len()];
            let tally = soak::run(&Lab::new(backend).await?, Plan { seed, threads, faults }).await;
            let tally = tally.map_err(|error| error.context(backend))?;
            println!("seed {seed}, {backend}: {tally}");
            total += tally;
        }
        println!("{name}: {total}. Nothing lost, doubled or left over.");
    }
    Ok(())
}
