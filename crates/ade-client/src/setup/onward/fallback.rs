//! The models that take over from a thread's own.

use ade_protocol::config::Provider;
use ade_protocol::transcript::UsageFold;
use ade_store::Record;

use super::{Step, go_on};
use crate::setup::create::check_creatable;
use crate::setup::{Binding, Context, Options, budget};
use crate::util::boxed;
use crate::{Error, Result};

/// The others, in the order in which they follow the thread's present model.
pub(crate) fn next_models(record: &Record) -> Vec<(Provider, String)> {
    let is_present = |(provider, id): &(Provider, String)| {
        *provider == record.provider
            && (*id == record.model || Some(id) == record.model_id.as_ref())
    };
    let mut all = record.fallback_models.clone();
    let present = all.iter().position(is_present);
    all.rotate_left(present.unwrap_or(0));
    all.split_off(usize::from(present.is_some()))
}

async fn check(
    context: &Context,
    (key, mut record): (&str, Record),
    (model, is_watched): ((Provider, String), bool),
    spent: &UsageFold,
) -> Result<()> {
    ((record.provider, record.model), record.model_id) = (model, None);
    let outcome = async {
        budget::check(context, key, &record, spent)?;
        check_creatable(context, key, record.clone(), is_watched).await
    };
    outcome.await.map_err(|error| {
        let message = format!("the fallback {:?} could not take over: {error}", record.model);
        Error::new(error.code(), message).caused_by(error)
    })
}

/// Refuses a thread that has a fallback on which its rules or its budget could not be kept.
#[boxed]
pub(crate) async fn check_fallbacks(
    context: &Context,
    key: &str,
    record: &Record,
    is_watched: bool,
) -> Result<()> {
    for model in next_models(record) {
        check(context, (key, record.clone()), (model, is_watched), &UsageFold::default()).await?;
    }
    Ok(())
}

/// As [`go_on`], on the next model that can have the thread.
pub(crate) async fn fall_back(thread: &Binding, step: &Step, spent: &UsageFold) -> Result<bool> {
    let Binding { context, key, .. } = thread;
    let mut outcome = Err(Error::invalid("the thread has no fallback model"));
    for model in next_models(&thread.record()) {
        let (record, is_watched) = (thread.record(), thread.watch().before);
        let step = Step { model: Some(model.clone()), ..step.clone() };
        outcome = match check(context, (key, record), (model, is_watched), spent).await {
            Ok(()) => go_on(thread, &step, &Options::default()).await,
            Err(error) => Err(error),
        };
        match &outcome {
            Err(error) if !error.is_cut() => context.hub.report("fallback", error),
            _ => break,
        }
    }
    outcome
}
