//! A span for each turn and each tool call, by OpenTelemetry's conventions for GenAI.
//!
//! Keys, messages, arguments, results and the words of errors can be personal, and stay out.

use std::sync::Arc;

use ade_machine::TurnNumber;
use ade_protocol::config::Provider;
use ade_protocol::transcript::{CallFold, EndedCall, ToolOutcome, Usage};
use ade_protocol::{Envelope, Event, ToolUse};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Id, Level, Span, dispatcher, info_span};

use crate::setup::Binding;
use crate::{Error, ErrorKind};

/// Who has asked for a turn, and for what.
pub(super) struct Occasion {
    parent: Span,
    wants_json: bool,
}

impl Occasion {
    pub(super) fn here(wants_json: bool) -> Self {
        Self { parent: Span::current(), wants_json }
    }
}

struct TurnSpan {
    number: TurnNumber,
    span: Span,
    is_done: bool,
    session_id: String,
    /// Input with its cached part, output, and the cache's reads and writes.
    tokens: [u64; 4],
    calls: CallFold,
    call_spans: Vec<CallSpan>,
}

struct CallSpan {
    id: String,
    name: String,
    span: Span,
}

/// The open spans of one conversation. It holds nothing while no subscriber wants them.
#[derive(Default)]
pub(super) struct Spans {
    pub(super) agent_name: Option<Arc<str>>,
    turns: Vec<TurnSpan>,
}

impl Spans {
    /// A turn with no `occasion` is the root of a trace.
    pub(super) fn begin(&mut self, number: TurnNumber, of: &Binding, occasion: Option<&Occasion>) {
        if LevelFilter::current() < Level::INFO {
            return;
        }
        let (facts, agent) = (of.facts(), self.agent_name.as_deref());
        let model = facts.record.model_id.as_ref().unwrap_or(&facts.record.model).clone();
        let (provider, session_id) =
            (facts.record.provider.clone(), facts.record.session_id.clone());
        drop(facts);
        let make = |parent| {
            info_span!(
                parent: parent,
                "invoke_agent",
                otel.name = agent.map_or("invoke_agent".into(), |name| format!("invoke_agent {name}")),
                otel.kind = "client",
                otel.status_code = Empty,
                "error.type" = Empty,
                gen_ai.operation.name = "invoke_agent",
                gen_ai.provider.name = vendor(&provider, &model),
                gen_ai.request.model = model,
                gen_ai.agent.name = agent,
                gen_ai.conversation.id = Empty,
                "gen_ai.output.type" = occasion.filter(|it| it.wants_json).map(|_| "json"),
                gen_ai.usage.input_tokens = Empty,
                gen_ai.usage.output_tokens = Empty,
                gen_ai.usage.cache_read.input_tokens = Empty,
                gen_ai.usage.cache_write.input_tokens = Empty,
            )
        };
        let span = under(occasion.map_or(&Span::none(), |it| &it.parent), make);
        if !span.is_disabled() {
            let (is_done, tokens, calls, call_spans) = Default::default();
            self.turns.push(TurnSpan {
                number,
                span,
                is_done,
                session_id,
                tokens,
                calls,
                call_spans,
            });
        }
    }

    /// A request, and what a failed attempt has spent, come with no `turn`.
    pub(super) fn observe(
        &mut self,
        it: &Envelope,
        turn: Option<TurnNumber>,
        spent: Option<&Usage>,
    ) {
        let is_its = |open: &&mut TurnSpan| turn.map_or(!open.is_done, |turn| turn == open.number);
        let Some(open) = self.turns.iter_mut().find(is_its) else { return };
        open.is_done |= turn.is_some() && matches!(it.event(), Event::Done(_));
        if open.session_id != it.session_id() {
            it.session_id().clone_into(&mut open.session_id);
        }
        spent.into_iter().for_each(|spent| open.count(it.event(), spent));
        open.follow_calls(it);
    }

    pub(super) fn end(&mut self, number: TurnNumber, failure: impl FnOnce() -> Option<Error>) {
        let Some(mut turn) = self.turns.extract_if(.., |it| it.number == number).next() else {
            return;
        };
        turn.calls.abandon().iter().for_each(|call| turn.end_call(call, None));
        let TurnSpan { span, session_id, tokens, .. } = turn;
        span.record("gen_ai.conversation.id", session_id);
        let kinds = ["input", "output", "cache_read.input", "cache_write.input"];
        for (kind, count) in kinds.into_iter().zip(tokens).filter(|_| tokens != [0; 4]) {
            // A `u64` would be exported as text.
            span.record(
                &*format!("gen_ai.usage.{kind}_tokens"),
                i64::try_from(count).unwrap_or(i64::MAX),
            );
        }
        match failure() {
            Some(error) if error.kind() == ErrorKind::Other => fail(&span, error.code().as_str()),
            Some(error) => fail(&span, &error.kind().to_string()),
            None => {}
        }
    }

    /// What the host's code runs under: the span of the running call of this name, or of its turn.
    pub(super) fn around(&self, call_name: Option<&str>) -> Span {
        let Some(turn) = self.turns.iter().find(|it| !it.is_done) else { return Span::none() };
        let mut calls = turn.call_spans.iter().filter(|call| Some(&*call.name) == call_name);
        // Nothing tells overlapping calls of one tool apart.
        calls.next().filter(|_| calls.next().is_none()).map_or(&turn.span, |it| &it.span).clone()
    }
}

impl TurnSpan {
    fn count(&mut self, report: &Event, spent: &Usage) {
        let (read, written) = (spent.cache_read_tokens, spent.cache_write_tokens);
        let input = match report {
            Event::CodexTokenUsage(_) => spent.input_tokens,
            _ => spent.input_tokens.saturating_add(read).saturating_add(written),
        };
        for (sum, more) in self.tokens.iter_mut().zip([input, spent.output_tokens, read, written]) {
            *sum = sum.saturating_add(more);
        }
    }

    fn follow_calls(&mut self, envelope: &Envelope) {
        let exit_code = match envelope.event() {
            Event::Text(_) | Event::Reasoning(_) => return,
            Event::Command(command) => command.exit_code,
            Event::ToolResult(it) => it.result["metadata"]["exit"].as_i64(),
            _ => None,
        };
        self.calls.push(envelope).iter().for_each(|call| self.end_call(call, exit_code));
        for (id, call) in self.calls.under_way() {
            match self.call_spans.iter_mut().find(|known| known.id == id) {
                Some(known) => known.name_after(call),
                None => self.call_spans.push(CallSpan::new(&self.span, id, call)),
            }
        }
    }

    fn end_call(&mut self, ended: &EndedCall, exit_code: Option<i64>) {
        let known = self.call_spans.extract_if(.., |it| it.id == ended.id).next();
        let mut call =
            known.unwrap_or_else(|| CallSpan::new(&self.span, &ended.id, &ended.tool_use));
        call.name_after(&ended.tool_use);
        call.span.record("gen_ai.conversation.id", &self.session_id);
        call.span.record("process.exit.code", exit_code);
        match ended.outcome {
            ToolOutcome::Failed => fail(&call.span, "failed"),
            ToolOutcome::Refused => fail(&call.span, "refused"),
            _ => {}
        }
    }
}

impl CallSpan {
    fn new(turn: &Span, id: &str, call: &ToolUse) -> Self {
        let name = call.name().into_owned();
        let make = |parent| {
            info_span!(
                parent: parent,
                "execute_tool",
                otel.name = format!("execute_tool {name}"),
                otel.kind = "internal",
                otel.status_code = Empty,
                "error.type" = Empty,
                gen_ai.operation.name = "execute_tool",
                gen_ai.tool.name = name,
                "gen_ai.tool.type" = kind_of(&name),
                gen_ai.tool.call.id = id,
                gen_ai.conversation.id = Empty,
                process.exit.code = Empty,
            )
        };
        Self { id: id.to_owned(), span: under(turn, make), name }
    }

    /// OpenCode says only later whose tool it has called.
    fn name_after(&mut self, call: &ToolUse) {
        if self.name != call.name() {
            self.name = call.name().into_owned();
            self.span.record("otel.name", format!("execute_tool {}", self.name));
            self.span.record("gen_ai.tool.name", &self.name);
            self.span.record("gen_ai.tool.type", kind_of(&self.name));
        }
    }
}

/// Only the parent's subscriber knows its id, and this thread's may be another.
fn under(parent: &Span, make: impl Fn(Option<Id>) -> Span) -> Span {
    let child = parent
        .with_subscriber(|(id, its)| dispatcher::with_default(its, || make(Some(id.clone()))));
    child.unwrap_or_else(|| make(None))
}

/// A function runs in the host, and an extension on the agent's side.
fn kind_of(tool: &str) -> &'static str {
    if tool.starts_with("mcp:host:") { "function" } else { "extension" }
}

fn fail(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
}

fn vendor<'a>(provider: &'a Provider, model: &'a str) -> &'a str {
    let behind_opencode = model.strip_prefix("opencode/").and_then(|rest| rest.split_once('/'));
    match (provider, behind_opencode) {
        (Provider::Claude, _) => "anthropic",
        (Provider::Codex, _) => "openai",
        (_, Some((vendor, _))) => vendor,
        _ => provider.as_str(),
    }
}
