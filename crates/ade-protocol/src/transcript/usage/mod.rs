//! What a conversation has spent, whichever way its providers count.

mod cost;
mod counts;
mod estimate;
mod fold;

use serde::{Deserialize, Serialize};

use self::counts::{Counts, is_zero};
pub use self::fold::UsageFold;

use crate::lenient::Field;

/// Tokens and cost. Cached, reasoning and subagent tokens are counted as the provider counts them:
/// Codex includes cached input, Claude and OpenCode do not.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read by the model.
    pub input_tokens: u64,
    /// Tokens written by the model.
    pub output_tokens: u64,
    /// Their sum.
    pub total_tokens: u64,
    /// Input that was read from the prompt cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_read_tokens: u64,
    /// Input that was written to the prompt cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// Further tokens, of requests that the provider did not report: those of a turn that was cut
    /// short, and all but the last of an OpenCode turn. Cached input is included.
    pub estimated_tokens: u64,
    /// Dollars, if the provider itself reported any. Estimates are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Further dollars, for the tokens without a reported cost: at the host's prices, or else by
    /// the provider's own estimate. A model that has neither is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_cost_usd: Option<f64>,
    /// The largest context size reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// `false` if part of the transcript could not be read, so that the figures may be too low.
    pub complete: bool,
}

impl Field for Usage {}

impl Default for Usage {
    fn default() -> Self {
        Self::tokens(Counts::default())
    }
}

impl Usage {
    fn tokens(Counts { input, output, cache_read, cache_write }: Counts) -> Self {
        Self {
            input_tokens: input,
            output_tokens: output,
            total_tokens: input.saturating_add(output),
            cache_read_tokens: cache_read,
            cache_write_tokens: cache_write,
            estimated_tokens: 0,
            cost_usd: None,
            estimated_cost_usd: None,
            context_window: None,
            complete: true,
        }
    }

    fn estimated(tokens: Counts) -> Self {
        Self { estimated_tokens: tokens.sum(), ..Self::default() }
    }

    /// What a limit on tokens is held against: the reported and the estimated ones.
    pub fn budgeted_tokens(&self) -> u64 {
        self.total_tokens.saturating_add(self.estimated_tokens)
    }

    /// What a limit on cost is held against: the reported and the estimated cost.
    pub fn budgeted_cost_usd(&self) -> Option<f64> {
        sum(self.cost_usd, self.estimated_cost_usd)
    }

    pub(super) fn add(&mut self, more: &Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.total_tokens = self.input_tokens.saturating_add(self.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.estimated_tokens = self.estimated_tokens.saturating_add(more.estimated_tokens);
        self.cost_usd = sum(self.cost_usd, more.cost_usd);
        self.estimated_cost_usd = sum(self.estimated_cost_usd, more.estimated_cost_usd);
        self.context_window = self.context_window.max(more.context_window);
    }
}

/// JSON has no infinity.
fn sum(usd: Option<f64>, more: Option<f64>) -> Option<f64> {
    usd.or(more).map(|_| (usd.unwrap_or(0.0) + more.unwrap_or(0.0)).min(f64::MAX))
}
