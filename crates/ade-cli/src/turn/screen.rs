//! Shows a conversation as it happens: replies on standard output, all else on standard error.

use std::collections::HashMap;

use ade_sdk::event::ItemStatus;
use ade_sdk::transcript::{RequestState, Row, RowBody, RowChange, RowFold, ToolRow};
use ade_sdk::{Envelope, Event, TextStream, ToolUse, Turn, TurnStatus};
use anstyle::Style;
use futures_util::FutureExt;

use crate::describe::{self, clip};
use crate::failure::Outcome;
use crate::markdown::{self, live::Live};
use crate::output::{self, BOLD, CYAN, DIM, PLAIN, RED, STDERR, STDOUT, show};

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 40;
const LINE_CHARS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// Nothing.
    Silent,
    /// Each event, as a line of JSON.
    Events,
    /// The reply. In a pipe it is exactly `Reply::text`.
    Reply,
    /// One reply after another, each ending its line.
    Chat,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Shown {
    Nothing,
    Call,
    Outcome,
}

pub(crate) struct Screen {
    layout: Layout,
    fold: RowFold,
    tools: HashMap<String, Shown>,
    /// What a piped reply is read from, since the events do not always show its breaks.
    piped: Option<TextStream>,
    /// The message that is being styled, and the count of asides when it was last written to.
    live: Option<(Live, u64)>,
    has_text: bool,
    is_line_open: bool,
}

impl Screen {
    pub(crate) fn new(layout: Layout) -> Self {
        let (fold, tools) = Default::default();
        Self { layout, fold, tools, piped: None, live: None, has_text: false, is_line_open: false }
    }

    pub(super) fn begin_turn(&mut self, turn: &Turn) {
        let is_piped = self.layout == Layout::Reply && !STDOUT.is_terminal;
        *self = Self { piped: is_piped.then(|| turn.text()), ..Self::new(self.layout) };
    }

    pub(super) async fn push(&mut self, envelope: &Envelope) -> Outcome {
        match self.layout {
            Layout::Silent => return Ok(()),
            Layout::Events => return show(STDOUT.verbatim(format!("{}\n", envelope.json()))).await,
            Layout::Reply | Layout::Chat => {}
        }
        for change in self.fold.push(envelope) {
            let (RowChange::Add { row, .. } | RowChange::Replace { row, .. }) = change else {
                continue;
            };
            match &row.body {
                RowBody::Text(_) if self.has_text => self.end_turn().await?,
                RowBody::Reasoning(_) => self.aside(DIM, "Thinking…"),
                RowBody::Tool(tool) => self.tool(&row.id, tool),
                _ => {}
            }
        }
        match envelope.event() {
            Event::Text(delta) => self.text(&delta.text).await?,
            Event::ApiRetry(retry) => output::warning(&format!(
                "the provider's request failed; trying again ({} of {})",
                retry.attempt, retry.max_retries
            )),
            Event::Activity(activity) if activity.provider_retry => output::warning(&format!(
                "the provider's request failed; trying again{}",
                activity.detail.as_ref().map(|it| format!(" ({it})")).unwrap_or_default()
            )),
            Event::ThreadContinued(moved) if moved.reason.is_fallback() => {
                output::warning(&format!(
                    "{} is out ({}), so the thread goes on with {}",
                    moved.from_model_id, moved.reason, moved.model_id
                ))
            }
            Event::TurnHealth(health) => output::warning(&health.message),
            Event::TranscriptRetraction(_) => output::note("the model has taken back some text"),
            _ => {}
        }
        Ok(())
    }

    /// A program that reads the events of a stopped turn gets them up to its `done`.
    pub(super) async fn push_last_events(&mut self, turn: &mut Turn) -> Outcome {
        while self.layout == Layout::Events
            && let Some(envelope) = turn.next().await
        {
            self.push(&envelope).await?;
        }
        Ok(())
    }

    /// Ends the reply's last line, where that adds nothing to a piped reply.
    pub(super) async fn end_turn(&mut self) -> Outcome {
        output::end_line();
        self.live = None;
        let is_open = std::mem::take(&mut self.is_line_open);
        match is_open && self.layout == Layout::Chat && !STDOUT.is_terminal {
            true => show("\n".into()).await,
            false => Ok(()),
        }
    }

    /// Shows rows from before this run, on a terminal.
    pub(crate) fn recall(&mut self, rows: &[Row]) {
        for row in rows {
            match &row.body {
                RowBody::User(message) => self.aside(BOLD, &format!("\n> {}", message.text)),
                RowBody::Text(reply) if STDERR.is_styled() => {
                    output::tell(markdown::terminal::styled(&reply.text).trim_end());
                }
                RowBody::Text(reply) => self.aside(PLAIN, reply.text.trim_end()),
                RowBody::Tool(tool) => self.tool(&row.id, tool),
                RowBody::Request(row) if row.state != RequestState::Pending => {
                    let asked = clip(&row.request.description, LINE_CHARS);
                    self.aside(DIM, &format!("? {asked} ({})", describe::verdict(row)));
                }
                RowBody::Status(status)
                    if matches!(
                        status.turn_status,
                        TurnStatus::Failed | TurnStatus::Interrupted
                    ) =>
                {
                    self.aside(DIM, &format!("({})", status.turn_status));
                }
                _ => {}
            }
        }
    }

    async fn text(&mut self, text: &str) -> Outcome {
        if let Some(piped) = &mut self.piped {
            return show(piped.next().now_or_never().flatten().unwrap_or_default()).await;
        }
        if !text.is_empty() {
            (self.has_text, self.is_line_open) = (true, !text.ends_with('\n'));
        }
        let size = console::Term::stdout().size_checked().filter(|_| STDOUT.is_styled());
        let Some(size) = size else { return show(STDOUT.verbatim(text.to_owned())).await };
        let (live, asides) = self.live.get_or_insert_with(|| (Live::default(), output::asides()));
        show(live.push(text, size, *asides == output::asides())).await
    }

    fn tool(&mut self, id: &str, tool: &ToolRow) {
        let (label, subject) = describe::call(tool);
        let due = match tool.status {
            _ if describe::is_question(tool) => Shown::Nothing,
            ItemStatus::Running if subject.is_empty() => Shown::Nothing,
            ItemStatus::Running => Shown::Call,
            _ => Shown::Outcome,
        };
        let before = self.tools.get(id).copied().unwrap_or(Shown::Nothing);
        if due <= before {
            return;
        }
        self.tools.insert(id.to_owned(), due);
        if before == Shown::Nothing {
            self.aside(CYAN, format!("• {label} {}", clip(&subject, LINE_CHARS)).trim_end());
        }
        if due == Shown::Outcome {
            let (output, most, is_diff) = match &tool.tool_use {
                ToolUse::Edit { diff, .. } if tool.status == ItemStatus::Completed => {
                    (diff.clone(), DIFF_LINES, true)
                }
                _ => (describe::output(tool), OUTPUT_LINES, false),
            };
            let mut lines = output.trim_end().lines();
            for line in lines.by_ref().take(most) {
                let style = if is_diff { output::of_diff_line(line) } else { DIM };
                self.aside(style, &format!("  {}", clip(line, LINE_CHARS)));
            }
            if let more @ 1.. = lines.count() {
                self.aside(DIM, &format!("  … and {more} more"));
            }
            if let Some(mishap) = describe::mishap(tool) {
                self.aside(RED, &format!("  {mishap}"));
            }
        }
    }

    /// A script that sends a message wants its standard error kept for problems.
    fn aside(&self, style: Style, text: &str) {
        if STDERR.is_terminal || self.layout == Layout::Chat {
            output::tell(&STDERR.paint(style, text));
        }
    }
}
