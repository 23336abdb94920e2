//! Whether a budget can be kept at all.

use std::sync::Arc;

use ade_protocol::config::{Budget, Prices, Provider};
use ade_protocol::transcript::UsageFold;

use crate::fault::Fault;
use crate::quirks::Quirks;

/// What a thread's budget depends on, beside its limits.
#[derive(Debug, Clone, Default)]
pub struct Costing {
    /// The id of the model that runs the next turn.
    pub model: String,
    /// The host's prices.
    pub prices: Arc<Prices>,
    /// Whether the host has accepted a limit that cannot be kept.
    pub accepts_less: bool,
    /// Whether a budget is stored that cannot be read.
    pub is_budget_unreadable: bool,
}

impl Costing {
    /// A model on whose tokens, past or future, no cost can be put.
    pub fn unpriced_model(&self, provider: &Provider, spent: &UsageFold) -> Option<String> {
        let has_figures = Quirks::of(provider).estimates_cost || spent.has_bill_for(&self.model);
        let next = (!has_figures).then_some(&*self.model);
        let past = spent.unpriced_models().filter(|model| !model.is_empty());
        next.into_iter().chain(past).find(|it| self.prices.of(it).is_none()).map(str::to_owned)
    }

    /// Why the budget would never stop the thread, if it would not.
    pub fn refusal(
        &self,
        budget: Option<Budget>,
        provider: &Provider,
        spent: &UsageFold,
    ) -> Option<Fault> {
        if self.is_budget_unreadable {
            return Some(Fault::UnreadableBudget);
        }
        budget.filter(|budget| budget.max_tokens.is_none() && !self.accepts_less)?;
        self.unpriced_model(provider, spent).map(Fault::Unpriced)
    }
}
