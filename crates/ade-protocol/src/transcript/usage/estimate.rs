//! Estimates the requests to the model that a provider does not report. Each reads the whole context
//! again, and writes what was streamed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::counts::Counts;
use crate::Event;
use crate::event::{ContextOrigin, DeliveryState, ItemStatus, Progress, TurnStatus};

const BYTES_PER_TOKEN: u64 = 4;
/// A provider's own prompt and tools: 45 KB on Codex and 29 KB on OpenCode. Claude measures its own.
const UNMEASURED_CONTEXT: u64 = 10_000;
/// Providers cut a tool's output to about this, and an image costs far less than its bytes.
const MAX_TOOL_OUTPUT_BYTES: usize = 50_000;

/// What the next request will read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Context {
    /// The last size that the provider gave.
    measured: Option<u64>,
    cached: u64,
    bytes_since: u64,
}

impl Context {
    /// What is left after a request of this size.
    pub(super) fn after(request: Counts) -> Self {
        let cached = request.cache_read.saturating_add(request.cache_write);
        Self { measured: Some(request.sum()), cached, bytes_since: 0 }
    }

    /// Takes any event, before the open turn does.
    pub(super) fn observe(&mut self, event: &Event) {
        use DeliveryState::{Accepted, Queued, Unprocessed};
        match event {
            Event::UserMessage(echo)
                if !matches!(echo.delivery_state, Some(Queued | Accepted | Unprocessed)) =>
            {
                self.grow(echo.text.len());
            }
            Event::ToolResult(it) => self.grow(size(&it.result).min(MAX_TOOL_OUTPUT_BYTES)),
            Event::Command(it) if it.status != ItemStatus::Running => {
                self.grow(it.output.len().min(MAX_TOOL_OUTPUT_BYTES));
            }
            Event::ContextUsage(fill) if fill.usage.total_tokens > 0 => {
                self.measured = Some(fill.usage.total_tokens);
                // A snapshot repeats the size of the last request that was answered.
                if fill.origin != Some(ContextOrigin::Snapshot) {
                    self.bytes_since = 0;
                }
            }
            _ => {}
        }
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes_since = self.bytes_since.saturating_add(bytes as u64);
    }

    fn request(&self) -> Counts {
        let measured = self.measured.unwrap_or(UNMEASURED_CONTEXT);
        let input = measured.saturating_add(self.bytes_since.div_ceil(BYTES_PER_TOKEN));
        Counts { input, cache_read: self.cached, ..Counts::default() }.with_cache_apart()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Phase {
    /// The model has been given something, and has shown nothing for it yet.
    #[default]
    Asked,
    Answering,
    Reported,
}

/// The requests of one turn that have had no report.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Unreported {
    phase: Phase,
    read: Counts,
    written_bytes: u64,
    /// Whether the provider reports during the turn, and so all of one that completes.
    has_reports: bool,
    /// OpenCode marks the start of each request, and will report only the last.
    steps: u64,
    earlier_steps: Counts,
    /// Claude never reports the request by which it shortens its context.
    #[serde(default, skip_serializing_if = "Counts::is_empty")]
    compactions: Counts,
}

impl Unreported {
    /// Takes an event of the turn.
    pub(super) fn observe(&mut self, event: &Event, context: &mut Context) {
        let is_over = |status| matches!(status, &ItemStatus::Completed | &ItemStatus::Failed);
        match event {
            Event::Text(delta) => self.write(delta.text.len(), context),
            Event::Reasoning(delta) => self.write(delta.text.len(), context),
            Event::ToolCall(call) => self.write(size(&call.args), context),
            Event::FileChange(change) => self.write(change.diff.len(), context),
            Event::Command(it) if is_over(&it.status) => {
                self.write(it.command.len(), context);
                self.phase = Phase::Asked;
            }
            Event::Command(_) | Event::WebSearch(_) | Event::ApprovalRequest(_) => {
                self.write(0, context);
            }
            Event::ToolResult(it) if it.status.as_ref().is_none_or(is_over) => {
                self.phase = Phase::Asked;
            }
            Event::UserMessage(echo) if echo.delivery_state == Some(DeliveryState::Processed) => {
                self.phase = Phase::Asked;
            }
            Event::ContextCompact(it) if it.state == Some(Progress::Started) && self.steps == 0 => {
                self.compactions += context.request();
            }
            Event::StepBoundary(_) => {
                if self.steps > 0 {
                    self.earlier_steps += self.answered();
                    self.written_bytes = 0;
                }
                (self.phase, self.read) = (Phase::Answering, context.request());
                self.steps = self.steps.saturating_add(1);
            }
            _ => {}
        }
    }

    /// The provider has reported every request that was answered.
    pub(super) fn settle(&mut self) {
        // Codex reports a request after its tools have run, so the next is already on its way.
        let is_asked = self.phase == Phase::Asked && !self.read.is_empty();
        let phase = if is_asked { Phase::Asked } else { Phase::Reported };
        *self = Self { phase, has_reports: true, ..Self::default() };
    }

    /// What no report will cover, however the turn ends.
    pub(super) fn so_far(&self) -> Counts {
        self.earlier_steps + self.compactions
    }

    /// For a turn that ends with no report. A request that fails before any answer is not billed,
    /// while one that is cut off is.
    pub(super) fn at_end(&self, status: &TurnStatus, context: &Context) -> Counts {
        let answered = self.so_far() + self.answered();
        match status {
            TurnStatus::Completed if self.has_reports => Counts::default(),
            TurnStatus::Interrupted if self.phase == Phase::Asked => answered + context.request(),
            _ => answered,
        }
    }

    /// For a turn whose last `requests` are reported. No earlier one read more than they did.
    pub(super) fn beside(&self, reported: Counts, requests: u64) -> Counts {
        let requests = requests.max(1);
        match self.steps.saturating_sub(requests).div_ceil(requests) {
            0 => self.compactions,
            times => Counts { output: self.earlier_steps.output, ..reported.times(times) },
        }
    }

    fn answered(&self) -> Counts {
        Counts { output: self.written_bytes.div_ceil(BYTES_PER_TOKEN), ..self.read }
    }

    fn write(&mut self, bytes: usize, context: &mut Context) {
        if self.phase != Phase::Answering && self.steps == 0 {
            self.read += context.request();
        }
        self.phase = Phase::Answering;
        self.written_bytes = self.written_bytes.saturating_add(bytes as u64);
        context.grow(bytes);
    }
}

/// About the length of its JSON.
fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(name, it)| name.len() + size(it)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 4,
    }
}
