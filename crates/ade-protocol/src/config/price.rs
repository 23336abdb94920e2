//! What a model's tokens cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a model's tokens cost, in dollars for a million.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub(crate) input: f64,
    pub(crate) output: f64,
    pub(crate) cache_read: f64,
    pub(crate) cache_write: f64,
}

impl Price {
    /// Cached input costs as much as other input, unless [`and_cache`](Self::and_cache) follows.
    pub const fn per_million_tokens(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// Adds what input costs when it is read from the prompt cache, and when it is written to it.
    #[must_use]
    pub const fn and_cache(self, read: f64, write: f64) -> Self {
        Self { cache_read: read, cache_write: write, ..self }
    }

    /// Whether each amount is finite and not negative.
    pub fn is_valid(&self) -> bool {
        let amounts = [self.input, self.output, self.cache_read, self.cache_write];
        amounts.iter().all(|amount| amount.is_finite() && *amount >= 0.0)
    }
}

/// Prices by model.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    /// The runtime takes `gpt-5.5` for `openai/gpt-5.5`, so either finds the price of the other.
    pub fn of(&self, model: &str) -> Option<Price> {
        fn name(id: &str) -> Option<&str> {
            id.split_once('/').map(|(_, name)| name)
        }
        let by_name = || self.0.get(name(model)?);
        let by_id = || self.0.iter().find(|(id, _)| name(id) == Some(model)).map(|(_, it)| it);
        self.0.get(model).or_else(by_name).or_else(by_id).copied()
    }
}
