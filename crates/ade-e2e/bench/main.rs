//! The benchmark. `cargo xtask bench` runs it, and docs/performance.md explains each measure.
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod child;
mod command;
mod events;
mod feeder;
mod idle;
mod opening;
mod real;
mod recorded;
mod report;
mod turns;

use ade_e2e::Site;
use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::report::Row;

type Measure = fn() -> LocalBoxFuture<'static, Result<Vec<Row>>>;

const MEASURES: [(&str, Measure); 12] = [
    ("events", || events::throughput().boxed_local()),
    ("round-trip", || real::round_trip().boxed_local()),
    ("start", || real::start().boxed_local()),
    ("turn", || turns::warm().boxed_local()),
    ("bytes", || turns::bytes().boxed_local()),
    ("create", || opening::new_keys().boxed_local()),
    ("memory", || events::memory().boxed_local()),
    ("idle-keys", || idle::keys().boxed_local()),
    ("resume", || opening::large_store().boxed_local()),
    ("reopen", || opening::long_thread().boxed_local()),
    ("send", || command::send().boxed_local()),
    ("export", || real::export().boxed_local()),
];

#[derive(Parser)]
struct Options {
    #[arg(long)]
    check: bool,
    #[arg(default_value = "")]
    filter: String,
    #[arg(long)]
    client: std::path::PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    Site::current()?;
    let Options { check, filter, .. } = Options::parse();
    let mut rows = Vec::new();
    for (name, measure) in MEASURES.iter().filter(|(name, _)| name.contains(&filter)) {
        eprintln!("Measuring {name}");
        rows.extend(measure().await?);
    }
    let names = MEASURES.map(|(name, _)| name);
    ensure!(!rows.is_empty(), "no measure's name contains {filter:?}; choose from {names:?}");
    report::print(&rows)?;
    let missed: Vec<_> = rows.iter().filter(|row| !row.is_met).map(|row| row.measure).collect();
    ensure!(!check || missed.is_empty(), "these missed their target: {missed:?}");
    Ok(())
}
