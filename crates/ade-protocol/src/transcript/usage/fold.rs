//! Adds up reports and estimates, whichever way a provider counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Usage;
use super::cost::{Bill, RunningCost, Share};
use super::counts::Counts;
use super::estimate::{Context, Unreported};
use crate::config::{Price, Prices};
use crate::event::{
    CodexTokenUsage, ContinuationReason, CostSource, Done, TokenCounts, Tokens, TurnStatus,
};
use crate::recap::Mark;
use crate::{Cursor, Envelope, Event};

/// Adds up a thread's usage, across restarts, providers and sessions.
///
/// Each stored event counts once, however often it is fed. The fold serializes, so that it can be
/// kept and go on from [`position`](Self::position) later.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UsageFold(Tally);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    /// All but `open_turns`, the estimate for `turn`, and the estimated cost.
    total: Usage,
    position: Option<Cursor>,
    /// The running totals of turns that have not ended, by turn.
    open_turns: BTreeMap<String, Counts>,
    /// Codex's running totals, by its own id for the conversation.
    codex_threads: BTreeMap<String, Counts>,
    /// The last turn that Codex counted, so that figures on its `done` are not counted again.
    codex_turn: Option<String>,
    /// The spend of the turns that have ended. A model that nothing has named yet is `""`.
    #[serde(default)]
    models: BTreeMap<String, Share>,
    /// The model that was named last.
    #[serde(default)]
    model: String,
    #[serde(default)]
    context: Context,
    #[serde(default)]
    running_cost: RunningCost,
    turn: Option<Turn>,
    last_estimate: Option<Estimate>,
}

/// The turn that has begun, and has had no `done`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Turn {
    id: String,
    model: String,
    /// What Codex has reported of it. Only `done` says at which price.
    reported: Counts,
    unreported: Unreported,
    is_abandoned: bool,
}

/// An estimate that Codex's next total may cover.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Estimate {
    turn: String,
    model: String,
    tokens: Counts,
}

impl UsageFold {
    /// Takes the next event. If that may have changed the total, it returns the spend that the
    /// event makes final for its turn.
    pub fn push(&mut self, envelope: &Envelope) -> Option<Usage> {
        if let Some(cursor) = envelope.cursor() {
            if self.position().covers(cursor) {
                return None;
            }
            self.0.position = Some(self.position().then(cursor));
        }
        let spent = self.0.spent(envelope.event())?;
        self.0.total.add(&Usage { estimated_cost_usd: None, ..spent });
        Some(spent)
    }

    /// Everything counted so far.
    pub fn total(&self) -> Usage {
        let mut total = self.0.total;
        self.0.open_turns.values().for_each(|open| total.add(&Usage::tokens(*open)));
        total.add(&Usage::estimated(self.0.open_estimate()));
        for (model, share) in self.0.shares() {
            let estimated_cost_usd = share.estimate(model, &share);
            total.add(&Usage { estimated_cost_usd, ..Usage::default() });
        }
        total
    }

    /// Prices what the model with this id in the catalog has spent, and will spend. An amount that
    /// is not [valid](Price::is_valid) changes nothing.
    pub fn set_price(&mut self, model_id: &str, price: Price) {
        if price.is_valid() {
            self.0.share(model_id).price = Some(price);
        }
    }

    /// The last stored event that was fed.
    #[doc(hidden)]
    pub fn position(&self) -> Cursor {
        self.0.position.unwrap_or(Cursor::START)
    }

    /// Keeps the total, and goes on with the first event of another session.
    #[doc(hidden)]
    pub fn begin_session(&mut self) {
        self.0.end_session();
        (self.0.position, self.0.context) = Default::default();
    }

    /// No turn runs. One that has had no `done` counts as interrupted, unless more of it comes.
    /// Returns whether there is such a turn, and that is news.
    #[doc(hidden)]
    pub fn abandon_turn(&mut self) -> bool {
        self.0.turn.as_mut().is_some_and(|turn| !std::mem::replace(&mut turn.is_abandoned, true))
    }

    /// Says which model runs now, as only the `done` of some turns does, and what models cost. It
    /// also takes the spend for which no model is known. A price that is no longer given stays.
    #[doc(hidden)]
    pub fn run_on(&mut self, model: &str, prices: &Prices) {
        // A thread that has not begun needs no ledger.
        if *self == Self::default() {
            return;
        }
        let tally = &mut self.0;
        model.clone_into(&mut tally.model);
        if let Some(turn) = tally.turn.as_mut().filter(|it| !it.is_abandoned || it.model.is_empty())
        {
            model.clone_into(&mut turn.model);
        }
        if let Some(estimate) = tally.last_estimate.as_mut().filter(|it| it.model.is_empty()) {
            model.clone_into(&mut estimate.model);
        }
        let unnamed = tally.models.remove("").unwrap_or_default();
        tally.share(model).add(&unnamed);
        for (model, share) in &mut tally.models {
            share.price = prices.of(model).or(share.price);
        }
    }

    /// Whether the provider has put a cost on a turn of this model.
    #[doc(hidden)]
    pub fn has_bill_for(&self, model: &str) -> bool {
        self.0.models.get(model).is_some_and(|it| it.extrapolate(Counts::default()).is_some())
    }

    /// The models that have spent tokens on which no cost can be put.
    #[doc(hidden)]
    pub fn unpriced_models(&self) -> impl Iterator<Item = &str> {
        self.0.shares().into_iter().filter_map(|(model, share)| {
            (!share.unbilled.is_empty() && share.estimate(model, &share).is_none()).then_some(model)
        })
    }
}

impl Tally {
    fn share(&mut self, model: &str) -> &mut Share {
        self.models.entry(model.to_owned()).or_default()
    }

    /// Forgets the providers' running totals, which the next session begins again.
    fn end_session(&mut self) {
        self.end_dead_turn();
        for open in std::mem::take(&mut self.open_turns).into_values() {
            self.total.add(&Usage::tokens(open));
            self.share(&self.model.clone()).unbilled += open;
        }
        let Self { total, position, models, model, context, .. } = std::mem::take(self);
        *self = Self { total, position, models, model, context, ..Self::default() };
    }

    /// With the turns that have not ended.
    fn shares(&self) -> BTreeMap<&str, Share> {
        let mut shares: BTreeMap<_, _> = self.models.iter().map(|(id, it)| (&**id, *it)).collect();
        let (model, open) = match &self.turn {
            Some(turn) => (&turn.model, turn.reported + self.open_estimate()),
            None => (&self.model, Counts::default()),
        };
        let open = self.open_turns.values().fold(open, |sum, running| sum + *running);
        shares.entry(model).or_default().unbilled += open;
        shares
    }

    fn open_estimate(&self) -> Counts {
        self.turn.as_ref().map_or_else(Counts::default, |turn| match turn.is_abandoned {
            true => turn.unreported.at_end(&TurnStatus::Interrupted, &self.context),
            false => turn.unreported.so_far(),
        })
    }

    fn spent(&mut self, event: &Event) -> Option<Usage> {
        self.context.observe(event);
        if let Some(turn) = self.turn.as_mut().filter(|it| event.turn_id() == Some(&it.id)) {
            turn.is_abandoned = false;
            turn.unreported.observe(event, &mut self.context);
        }
        match event {
            Event::Status(status) if status.turn_status == TurnStatus::Started => {
                self.begin_turn(event.turn_id()?);
                Some(Usage::default())
            }
            Event::StepBoundary(_) => Some(Usage::default()),
            Event::Tokens(tokens) => Some(self.take_running_counts(tokens)),
            Event::CodexTokenUsage(report) => Some(self.take_codex_total(report)),
            Event::Done(done) => Some(self.end_turn(done)),
            Event::ContextUsage(context) => {
                let context_window = Some(context.usage.max_tokens).filter(|max| *max > 0);
                Some(Usage { context_window, ..Usage::default() })
            }
            Event::ModelHandoff(handoff) => {
                self.end_dead_turn();
                self.last_estimate = None;
                self.model = handoff.to_model_id.clone().unwrap_or_default();
                Some(Usage::default())
            }
            Event::ThreadContinued(continued) => {
                if continued.reason == ContinuationReason::Fork {
                    let (position, context) = (self.position, std::mem::take(&mut self.context));
                    *self = Self { position, context, ..Self::default() };
                }
                self.end_session();
                self.model.clone_from(&continued.model_id);
                Some(Usage::default())
            }
            Event::UserMessage(echo) => Mark::of(echo).map(|_| {
                self.end_session();
                Usage::default()
            }),
            _ => None,
        }
    }

    fn begin_turn(&mut self, id: &str) {
        if self.turn.as_ref().is_none_or(|turn| turn.id != id) {
            self.end_dead_turn();
            self.turn = Some(Turn { id: id.into(), model: self.model.clone(), ..Turn::default() });
        }
    }

    /// Its estimate goes straight to the total, since it is no part of the turn that follows.
    fn end_dead_turn(&mut self) {
        let Some(Turn { id, model, reported, unreported, .. }) = self.turn.take() else { return };
        let tokens = unreported.at_end(&TurnStatus::Interrupted, &self.context);
        self.total.add(&Usage::estimated(tokens));
        self.share(&model).unbilled += reported + tokens;
        self.running_cost.may_have_fallen = true;
        self.last_estimate = Some(Estimate { turn: id, model, tokens });
    }

    fn take_running_counts(&mut self, tokens: &Tokens) -> Usage {
        let counts = Counts {
            input: tokens.input_tokens.or(tokens.input).unwrap_or(0),
            output: tokens.output_tokens.or(tokens.output).unwrap_or(0),
            cache_read: tokens.cache_read_tokens.unwrap_or(0),
            cache_write: tokens.cache_write_tokens.unwrap_or(0),
        };
        self.open_turns.insert(tokens.turn_id.clone().unwrap_or_default(), counts);
        if let Some(turn) = self.turn.as_mut().filter(|_| !counts.is_empty()) {
            turn.unreported.settle();
        }
        Usage { context_window: tokens.context_window, ..Usage::default() }
    }

    fn take_codex_total(&mut self, report: &CodexTokenUsage) -> Usage {
        let usage = &report.usage;
        let counts = |it: &TokenCounts| Counts::default().updated(it);
        self.codex_turn = report.turn_id.clone().or_else(|| usage.turn_id.clone());
        let so_far = self.codex_threads.entry(usage.thread_id.clone().unwrap_or_default());
        let rise = so_far.or_default().raise(usage.total.as_ref().map(counts).unwrap_or_default());
        let tokens = rise.with_cache_apart();
        if !tokens.is_empty() {
            let last = usage.last.as_ref().map_or(rise, counts).with_cache_apart();
            self.context = Context::after(last);
            let is_its_turn = |id: &String| self.codex_turn.as_ref() == Some(id);
            let estimate = self.last_estimate.take();
            let covered = estimate.filter(|it| tokens.sum() > last.sum() || is_its_turn(&it.turn));
            match self.turn.as_mut().filter(|it| self.codex_turn.is_none() || is_its_turn(&it.id)) {
                Some(turn) => {
                    turn.reported += tokens;
                    turn.unreported.settle();
                }
                None => self.share(&self.model.clone()).unbilled += tokens,
            }
            covered.into_iter().for_each(|estimate| self.withdraw(&estimate));
        }
        Usage { context_window: usage.model_context_window, ..Usage::tokens(rise) }
    }

    fn withdraw(&mut self, Estimate { model, tokens, .. }: &Estimate) {
        self.total.estimated_tokens = self.total.estimated_tokens.saturating_sub(tokens.sum());
        let share = self.share(model);
        share.unbilled = share.unbilled.less(*tokens);
    }

    fn end_turn(&mut self, done: &Done) -> Usage {
        let id = done.turn_id.clone().unwrap_or_default();
        let is_counted = self.codex_turn.is_some() && self.codex_turn == done.turn_id;
        let report = done.usage.clone().filter(|_| !is_counted).unwrap_or_default();
        let counts = self.open_turns.remove(&id).unwrap_or_default().updated(&report);
        let turn = self.turn.take_if(|turn| turn.id == id);
        let earlier = turn.as_ref().map(|turn| turn.reported).unwrap_or_default();
        let estimate = turn.as_ref().map(|it| self.estimate_at(done, &report, it));
        let estimate = estimate.unwrap_or_default();
        if !Counts::default().updated(&report).is_empty() {
            self.context = Context::after(counts);
        }

        let known = turn.as_ref().map_or(&self.model, |turn| &turn.model);
        let model = done.model_id.as_ref().filter(|id| !id.is_empty()).unwrap_or(known).clone();
        let (mut part, cost_usd) = self.bill(done, &model, earlier + counts);
        part.unbilled += estimate;
        let share = self.share(&model);
        share.add(&part);
        let estimated_cost_usd = share.estimate(&model, &part);
        if turn.is_some() {
            self.model.clone_from(&model);
        }
        if !estimate.is_empty() {
            self.last_estimate = Some(Estimate { turn: id, model, tokens: estimate });
        }
        Usage {
            estimated_tokens: estimate.sum(),
            cost_usd,
            estimated_cost_usd,
            context_window: report.context_window,
            ..Usage::tokens(counts)
        }
    }

    fn estimate_at(&self, done: &Done, report: &TokenCounts, turn: &Turn) -> Counts {
        let reported = Counts::default().updated(report);
        // Claude streams the text of a command or an error, and accounts for it as nothing. Other
        // zeros come from a model's server that does not count.
        let is_free = done.usage.is_some()
            && done.cost_usd.is_some()
            && done.status != TurnStatus::Interrupted;
        match reported.is_empty() && !is_free {
            true => turn.unreported.at_end(&done.status, &self.context),
            false => turn.unreported.beside(reported, report.request_count.unwrap_or(1)),
        }
    }

    /// A turn's reported tokens with what the provider says that they cost, and its reported cost.
    fn bill(&mut self, done: &Done, model: &str, tokens: Counts) -> (Share, Option<f64>) {
        let Some(usd) = done.cost_usd.filter(|usd| *usd >= 0.0) else {
            self.running_cost.may_have_fallen = true;
            return (Share::unbilled(tokens), None);
        };
        if done.cost_source == Some(CostSource::Provider) {
            return (Share { reported: Bill { tokens, usd }, ..Share::default() }, Some(usd));
        }
        // A runtime that names the source may give each turn's own figure.
        self.running_cost.may_have_fallen |= done.cost_source.is_some();
        let expected = self.share(model).extrapolate(tokens);
        let usd = self.running_cost.advance(usd, expected);
        (Share { listed: Bill { tokens, usd }, ..Share::default() }, None)
    }
}

impl Serialize for UsageFold {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(to)
    }
}

impl<'de> Deserialize<'de> for UsageFold {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut tally = Tally::deserialize(from)?;
        // A total that was stored without its models still has to be priced.
        if tally.models.is_empty() && tally.turn.is_none() && tally.total.total_tokens > 0 {
            let Usage { input_tokens: input, output_tokens: output, cost_usd, .. } = tally.total;
            let tokens = Counts { input, output, ..Counts::default() };
            *tally.share("") = match cost_usd {
                Some(usd) => Share { reported: Bill { tokens, usd }, ..Share::default() },
                None => Share::unbilled(tokens),
            };
        }
        Ok(Self(tally))
    }
}
