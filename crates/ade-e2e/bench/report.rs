//! Takes samples in turns, and prints them as a Markdown table.

use std::time::Instant;

use anyhow::{Context, Result};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// Which side is next, and whether its sample counts. Who goes first in a round alternates, so that
/// a drifting machine favours neither.
pub(crate) fn turns(warm_up: usize, rounds: usize) -> impl Iterator<Item = (usize, bool)> {
    let round = move |round| [round % 2, 1 - round % 2].map(|side| (side, round >= warm_up));
    (0..warm_up + rounds).flat_map(round)
}

/// Samples both sides `rounds` times, after `warm_up` rounds that do not count.
pub(crate) async fn interleave<T>(
    (warm_up, rounds): (usize, usize),
    mut subject: impl AsyncFnMut() -> Result<T>,
    mut baseline: impl AsyncFnMut() -> Result<T>,
) -> Result<[Vec<T>; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    for (side, counts) in turns(warm_up, rounds) {
        let sample = if side == 0 { subject().await? } else { baseline().await? };
        samples[side].extend(counts.then_some(sample));
    }
    Ok(samples)
}

/// What `work` gave, and the milliseconds it took.
pub(crate) async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(T, f64), E> {
    let start = Instant::now();
    let outcome = work.await?;
    Ok((outcome, start.elapsed().as_secs_f64() * 1e3))
}

pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) struct Row {
    pub(crate) measure: &'static str,
    pub(crate) is_met: bool,
    /// The subject, the baseline, their ratio and the target.
    cells: [String; 4],
}

impl Row {
    /// Holds the ratio of two medians to a target.
    pub(crate) fn ratio(
        measure: &'static str,
        unit: &str,
        samples: [Vec<f64>; 2],
        baseline_name: &str,
        target: Target,
    ) -> Self {
        let [(subject, left), (baseline, right)] = samples.map(|side| summarize(side, unit));
        let ratio = subject / baseline;
        let (is_met, target) = match target {
            Target::AtLeast(least) => (ratio >= least, format!("≥ {least}")),
            Target::AtMost(most) => (ratio <= most, format!("≤ {most}")),
        };
        let cells = [left, format!("{baseline_name}: {right}"), format!("{ratio:.2}"), target];
        Self { measure, is_met, cells }
    }

    /// Holds a median to a limit.
    pub(crate) fn limit(measure: &'static str, unit: &str, samples: Vec<f64>, most: f64) -> Self {
        let (median, figure) = summarize(samples, unit);
        let cells = [figure, String::new(), String::new(), format!("≤ {most} {unit}")];
        Self { measure, is_met: median <= most, cells }
    }

    /// Shows a part of the figure beside it.
    pub(crate) fn of_which(mut self, part: &str, unit: &str, samples: Vec<f64>) -> Self {
        self.cells[1] = format!("Of which {part}: {}", summarize(samples, unit).1);
        self
    }
}

/// The median, and its text with the quartiles.
fn summarize(mut samples: Vec<f64>, unit: &str) -> (f64, String) {
    samples.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4]);
    let places = if median == 0.0 { 0 } else { (2.0 - median.log10().floor()).max(0.0) as usize };
    let spread = format!(" ({low:.places$}–{high:.places$})");
    (median, format!("{median:.places$} {unit}{}", if samples.len() > 1 { &spread } else { "" }))
}

pub(crate) fn print(rows: &[Row]) -> Result<()> {
    println!("\n| Measure | Median (quartiles) | Compared with | Ratio | Target | Met |");
    println!("|---|---|---|---|---|---|");
    for Row { measure, is_met, cells } in rows {
        println!("| {measure} | {} | {} |", cells.join(" | "), if *is_met { "yes" } else { "NO" });
    }
    let cpus = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(cpus)?;
    let cpu = system.cpus().first().context("the system names no processor")?.brand();
    println!("\n{} cores of {}, {}.", system.cpus().len(), cpu.trim(), std::env::consts::OS);
    Ok(())
}
