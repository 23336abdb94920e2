//! What a conversation has spent, whichever way its providers count.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::{CostSource, TokenCounts};
use crate::{Cursor, Envelope, Event};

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
    /// Dollars, if the provider itself reported any. Estimates are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The largest context size reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// `false` if part of the transcript could not be read, so that the figures may be too low.
    pub complete: bool,
}

impl Default for Usage {
    fn default() -> Self {
        Self::tokens(Counts::default())
    }
}

impl Usage {
    fn tokens(Counts { input, output }: Counts) -> Self {
        Self {
            input_tokens: input,
            output_tokens: output,
            total_tokens: input.saturating_add(output),
            cost_usd: None,
            context_window: None,
            complete: true,
        }
    }

    pub(super) fn add(&mut self, more: &Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.total_tokens = self.input_tokens.saturating_add(self.output_tokens);
        if let Some(cost) = more.cost_usd {
            self.cost_usd = Some((self.cost_usd.unwrap_or(0.0) + cost).min(f64::MAX));
        }
        self.context_window = self.context_window.max(more.context_window);
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Counts {
    input: u64,
    output: u64,
}

impl Counts {
    /// Moves a running total up to what was reported, and returns the rise.
    fn raise(&mut self, input: Option<u64>, output: Option<u64>) -> Self {
        let before = *self;
        self.input = before.input.max(input.unwrap_or(0));
        self.output = before.output.max(output.unwrap_or(0));
        Self { input: self.input - before.input, output: self.output - before.output }
    }
}

/// Adds up a thread's usage, across restarts, providers and sessions.
///
/// Each stored event counts once, however often it is fed. The fold serializes, so that it can be
/// kept and go on from [`position`](Self::position) later.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageFold {
    /// All but the open turns.
    total: Usage,
    position: Option<Cursor>,
    /// The running totals of turns that have not ended, by turn.
    open_turns: BTreeMap<String, Counts>,
    /// Codex's running totals, by its own id for the conversation.
    codex_threads: BTreeMap<String, Counts>,
    /// The last turn that Codex counted, so that figures on its `done` are not counted again.
    codex_turn: Option<String>,
}

impl UsageFold {
    /// Takes the next event, and returns the spend that it makes final.
    pub fn push(&mut self, envelope: &Envelope) -> Option<Usage> {
        if let Some(cursor) = envelope.cursor() {
            if self.position().covers(cursor) {
                return None;
            }
            self.position = Some(self.position().then(cursor));
        }
        let spent = self.spent(envelope.event())?;
        self.total.add(&spent);
        Some(spent)
    }

    /// Everything counted so far.
    pub fn total(&self) -> Usage {
        let mut total = self.total;
        self.open_turns.values().for_each(|open| total.add(&Usage::tokens(*open)));
        total
    }

    /// The last stored event that was fed.
    #[doc(hidden)]
    pub fn position(&self) -> Cursor {
        self.position.unwrap_or(Cursor::START)
    }

    /// Keeps the total, and goes on with the first event of another session.
    #[doc(hidden)]
    pub fn begin_session(&mut self) {
        *self = Self { total: self.total(), ..Self::default() };
    }

    fn spent(&mut self, event: &Event) -> Option<Usage> {
        let turn = || event.turn_id().unwrap_or_default().to_owned();
        let (rise, context_window, cost_usd) = match event {
            Event::Tokens(tokens) => {
                let input = tokens.input_tokens.or(tokens.input).unwrap_or(0);
                let output = tokens.output_tokens.or(tokens.output).unwrap_or(0);
                self.open_turns.insert(turn(), Counts { input, output });
                (Counts::default(), tokens.context_window, None)
            }
            Event::CodexTokenUsage(report) => {
                let usage = &report.usage;
                let total = usage.total.clone().unwrap_or_default();
                self.codex_turn = report.turn_id.clone().or_else(|| usage.turn_id.clone());
                let thread = usage.thread_id.clone().unwrap_or_default();
                let so_far = self.codex_threads.entry(thread).or_default();
                let rise = so_far.raise(total.input_tokens, total.output_tokens);
                (rise, usage.model_context_window, None)
            }
            Event::Done(done) => {
                let counted = self.codex_turn.is_some() && self.codex_turn == done.turn_id;
                let counts: TokenCounts =
                    done.usage.clone().filter(|_| !counted).unwrap_or_default();
                let so_far = self.open_turns.remove(&turn()).unwrap_or_default();
                let input = counts.input_tokens.unwrap_or(so_far.input);
                let output = counts.output_tokens.unwrap_or(so_far.output);
                let is_real = done.cost_source == Some(CostSource::Provider);
                let cost = done.cost_usd.filter(|cost| is_real && *cost >= 0.0);
                (Counts { input, output }, counts.context_window, cost)
            }
            Event::ContextUsage(context) => {
                (Counts::default(), Some(context.usage.max_tokens).filter(|max| *max > 0), None)
            }
            _ => return None,
        };
        Some(Usage { context_window, cost_usd, ..Usage::tokens(rise) })
    }
}
