//! Tokens, by the kinds that differ in price.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use crate::config::Price;
use crate::event::TokenCounts;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Counts {
    pub(super) input: u64,
    pub(super) output: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) cache_read: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) cache_write: u64,
}

pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Counts {
    /// What was reported, and for the rest what was known before.
    pub(super) fn updated(self, report: &TokenCounts) -> Self {
        let cache_write = report.cache_creation_tokens.or(report.cache_write_tokens);
        Self {
            input: report.input_tokens.unwrap_or(self.input),
            output: report.output_tokens.unwrap_or(self.output),
            cache_read: report.cache_read_tokens.unwrap_or(self.cache_read),
            cache_write: cache_write.unwrap_or(self.cache_write),
        }
    }

    /// Codex counts cached input as input too.
    pub(super) fn with_cache_apart(self) -> Self {
        let cache_read = self.cache_read.min(self.input);
        let cache_write = self.cache_write.min(self.input - cache_read);
        Self { input: self.input - cache_read - cache_write, cache_read, cache_write, ..self }
    }

    /// Moves a running total up to what was reported, and returns the rise.
    pub(super) fn raise(&mut self, reported: Self) -> Self {
        let rise = reported.less(*self);
        *self += rise;
        rise
    }

    pub(super) fn less(self, other: Self) -> Self {
        self.each(other, u64::saturating_sub)
    }

    pub(super) fn times(self, factor: u64) -> Self {
        self.each(self, |count, _| count.saturating_mul(factor))
    }

    pub(super) fn sum(self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sum() == 0
    }

    pub(super) fn usd_at(self, price: Price) -> f64 {
        let micro_usd = self.input as f64 * price.input
            + self.output as f64 * price.output
            + self.cache_read as f64 * price.cache_read
            + self.cache_write as f64 * price.cache_write;
        micro_usd / 1e6
    }

    fn each(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            output: join(self.output, other.output),
            cache_read: join(self.cache_read, other.cache_read),
            cache_write: join(self.cache_write, other.cache_write),
        }
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        self.each(more, u64::saturating_add)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        *self = *self + more;
    }
}
