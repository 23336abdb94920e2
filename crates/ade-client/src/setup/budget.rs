//! Refuses a budget that could not be kept, at the moment when it is set.

use ade_machine::Costing;
use ade_protocol::config::{Budget, Prices};
use ade_protocol::transcript::UsageFold;
use ade_store::Record;

use super::{Binding, Context, Options};
use crate::{Error, Result};

pub(crate) fn check_prices(prices: &Prices) -> Result<()> {
    match prices.0.iter().find(|(model, price)| model.trim().is_empty() || !price.is_valid()) {
        None => Ok(()),
        Some((model, _)) => Err(Error::invalid(format!(
            "the price of {model:?} needs a model's id, and amounts that are finite and at least 0"
        ))),
    }
}

pub(crate) fn costing(context: &Context, record: &Record) -> Costing {
    Costing {
        model: record.model_id.as_ref().unwrap_or(&record.model).clone(),
        prices: context.defaults.prices.clone(),
        accepts_less: record.accepts_less == Some(true),
        is_budget_unreadable: record.has_unreadable_budget,
    }
}

/// `record` is the thread as it would be.
pub(super) fn check(
    context: &Context,
    key: &str,
    record: &Record,
    spent: &UsageFold,
) -> Result<()> {
    let Some(budget) = record.budget.filter(|it| it.max_cost_usd.is_some()) else { return Ok(()) };
    let costing = costing(context, record);
    if let Some(fault) = costing.refusal(Some(budget), &record.provider, spent) {
        return Err(Error::of(&fault));
    }
    if let Some(model) = costing.unpriced_model(&record.provider, spent) {
        tracing::warn!(
            key,
            "{model:?} has no price, so the limit on cost may not count its tokens"
        );
    }
    Ok(())
}

/// For a key that has no session yet.
pub(super) fn check_first_budget(context: &Context, key: &str, options: &Options) -> Result<()> {
    let Some((provider, model)) = options.model.clone() else { return Ok(()) };
    let mut record = Record::new("", provider, model);
    (record.budget, record.accepts_less) = (options.budget, options.accepts_less);
    check(context, key, &record, &UsageFold::default())
}

/// Gives a thread that has no budget the one that an `open` offers.
pub(super) async fn offer_budget(thread: &Binding, budget: Option<Budget>) -> Result<()> {
    let record = thread.record();
    if budget.is_none() || record.budget.is_some() || record.has_unreadable_budget {
        return Ok(());
    }
    let ledger = thread.context.disk.ledger(&thread.key, &record.session_id).await?;
    replace_budget(thread, budget, &ledger.usage).await
}

pub(crate) async fn replace_budget(
    thread: &Binding,
    budget: Option<Budget>,
    spent: &UsageFold,
) -> Result<()> {
    let replace = move |it: &mut Record| (it.budget, it.has_unreadable_budget) = (budget, false);
    let mut record = thread.record();
    replace(&mut record);
    check(&thread.context, &thread.key, &record, spent)?;
    thread.amend(replace).await
}

/// For a switch to the model with this id.
pub(crate) async fn check_budget_on(
    thread: &Binding,
    model_id: &str,
    spent: &UsageFold,
) -> Result<()> {
    let (context, mut record) = (&thread.context, thread.record());
    if record.budget.is_none_or(|budget| budget.max_cost_usd.is_none()) {
        return Ok(());
    }
    // Of a model that the catalog lacks, no provider's estimate can be expected.
    record.provider =
        context.catalog.provider_of(&context.hub, model_id).await?.unwrap_or_default();
    record.model_id = Some(model_id.to_owned());
    check(context, &thread.key, &record, spent)
}
