//! What one model's tokens have cost.

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::config::Price;

/// For Claude until its first figure: the list price of an Opus model, so that it errs high. For any
/// other model it only weighs the kinds of token against each other.
const ASSUMED: Price = Price::per_million_tokens(5.0, 25.0).and_cache(0.5, 6.25);

/// Tokens, and the dollars that their provider put on them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bill {
    pub(super) tokens: Counts,
    pub(super) usd: f64,
}

impl Bill {
    fn add(&mut self, more: Self) {
        self.tokens += more.tokens;
        self.usd = (self.usd + more.usd).min(f64::MAX);
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One model's spend. It is kept as tokens, so that a price can come later.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Share {
    /// With a cost that the provider reported.
    #[serde(default, skip_serializing_if = "Bill::is_empty")]
    pub(super) reported: Bill,
    /// With a cost that the provider estimated.
    #[serde(default, skip_serializing_if = "Bill::is_empty")]
    pub(super) listed: Bill,
    /// With neither.
    pub(super) unbilled: Counts,
    /// The last price that the host gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) price: Option<Price>,
}

impl Share {
    pub(super) fn unbilled(tokens: Counts) -> Self {
        Self { unbilled: tokens, ..Self::default() }
    }

    pub(super) fn add(&mut self, more: &Self) {
        self.reported.add(more.reported);
        self.listed.add(more.listed);
        self.unbilled += more.unbilled;
    }

    /// What `tokens` cost at the rate of the provider's figures so far.
    pub(super) fn extrapolate(&self, tokens: Counts) -> Option<f64> {
        let mut known = self.reported;
        known.add(self.listed);
        let share = || tokens.usd_at(ASSUMED) / known.tokens.usd_at(ASSUMED);
        (!known.tokens.is_empty()).then(|| (known.usd * share()).min(f64::MAX))
    }

    /// The cost of what `part` of this share has without a reported cost, if it has any and there
    /// is something to go by.
    pub(super) fn estimate(&self, model: &str, part: &Self) -> Option<f64> {
        if part.listed.is_empty() && part.unbilled.is_empty() {
            return None;
        }
        if let Some(price) = self.price {
            return Some((part.listed.tokens + part.unbilled).usd_at(price));
        }
        let is_claude = model.starts_with("anthropic/") || model.starts_with("claude-");
        let assumed = || is_claude.then(|| part.unbilled.usd_at(ASSUMED));
        Some(part.listed.usd + self.extrapolate(part.unbilled).or_else(assumed)?)
    }
}

/// Claude's estimate, which is a running total. It outlasts a provider that ends in good order, but
/// can fall back, to nothing or part of the way, with one that does not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunningCost {
    usd: f64,
    pub(super) may_have_fallen: bool,
}

impl RunningCost {
    /// Takes the new total, and returns the turn's share, which its tokens put at `expected`.
    pub(super) fn advance(&mut self, usd: f64, expected: Option<f64>) -> f64 {
        let before = std::mem::replace(self, Self { usd, may_have_fallen: false });
        let rise = (usd - before.usd).max(0.0);
        match (before.may_have_fallen || usd <= before.usd, expected) {
            (true, Some(expected)) => expected.min(usd).max(rise),
            (_, None) if usd < before.usd => usd,
            _ => rise,
        }
    }
}
