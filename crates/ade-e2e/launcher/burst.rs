//! `cargo xtask burst`: the example service on the real Codex, under a small and a large burst.

use std::fs;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ade_e2e::service::Service;
use ade_e2e::{Agent, Backend, Lab};
use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;

const TARGET: f64 = 1.5;
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
const TIME_LIMIT: Duration = Duration::from_secs(360);

/// The sample with the most memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Peak {
    kilobytes: u64,
    processes: usize,
    own_kilobytes: u64,
}

#[tokio::main]
pub(crate) async fn run(small: usize, large: usize) -> Result<ExitCode> {
    println!(
        "| Customers | Answered | Refused | Seconds | Peak PSS | Of which the service | Processes |"
    );
    let (small, large) = (burst(small).await?, burst(large).await?);
    let ratio = large.kilobytes as f64 / small.kilobytes as f64;
    println!("The ratio of the peaks is {ratio:.2}, and the target at most {TARGET}.");
    Ok(if ratio <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each customer is new, and has an order looked up.
async fn burst(customers: usize) -> Result<Peak> {
    let lab = Lab::new(Backend::real(Agent::Codex)).await?;
    let service = Service::start(&lab).await?;
    let (sampling, stopped) = mpsc::channel::<()>();
    let sampled = lab.clone();
    let sampler = tokio::task::spawn_blocking(move || {
        let mut peak = sample(&sampled)?;
        while stopped.recv_timeout(SAMPLE_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
            peak = peak.max(sample(&sampled)?);
        }
        anyhow::Ok(peak)
    });

    let ask = async |number| {
        let customer = format!("customer-{number}");
        match service.say(&customer, "1", r#"{{tool host find_order {"id": 7} }}"#).await? {
            (200, body)
                if body.contains(&format!("{customer}\\\"")) && body.contains(r#""stop""#) =>
            {
                Ok(true)
            }
            (503, _) => Ok(false),
            (status, body) => bail!("{customer} was neither answered nor refused: {status} {body}"),
        }
    };
    let began = Instant::now();
    let outcomes = tokio::time::timeout(TIME_LIMIT, try_join_all((0..customers).map(ask))).await;
    let seconds = began.elapsed().as_secs();
    drop(sampling);
    let peak = sampler.await??;
    service.stop().await?;

    let answered =
        outcomes.context("the burst took too long")??.into_iter().filter(|it| *it).count();
    let (refused, all, own) =
        (customers - answered, peak.kilobytes / 1000, peak.own_kilobytes / 1000);
    println!(
        "| {customers} | {answered} | {refused} | {seconds} | {all} MB | {own} MB | {} |",
        peak.processes
    );
    Ok(peak)
}

fn sample(lab: &Lab) -> Result<Peak> {
    let own_kilobytes = pss(std::process::id()).context("this system tells no PSS")?;
    // One that has just ended has none.
    let others: Vec<_> = lab.processes()?.iter().filter_map(|process| pss(process.pid)).collect();
    let kilobytes = own_kilobytes + others.iter().sum::<u64>();
    Ok(Peak { kilobytes, processes: others.len() + 1, own_kilobytes })
}

fn pss(pid: u32) -> Option<u64> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    rollup
        .lines()
        .find_map(|line| line.strip_prefix("Pss:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
