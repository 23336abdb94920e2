//! Follows each tool call from its first event to its outcome.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::pending::may_be_same_turn;
use crate::config::Provider;
use crate::event::{ItemStatus, Resolution, TurnStatus};
use crate::input::Request;
use crate::tool_use::{call_id_of, shown_in};
use crate::{Envelope, Event, ToolUse};

/// How a tool call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolOutcome {
    /// It ran, and reported no failure.
    Completed,
    /// It reported a failure, as a command does by an exit code other than 0.
    Failed,
    /// It did not run: the policy, a hook, a handler or a person said no.
    Refused,
    /// Its turn was stopped first.
    Interrupted,
    /// Its turn ended with no word of it. On Codex, that is a command which runs on in the
    /// background, or one that met the sandbox's wall.
    Unreported,
}

spelt_by_serde!(ToolOutcome);

/// A call that has ended.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct EndedCall {
    pub id: String,
    pub turn_id: Option<String>,
    pub tool_use: ToolUse,
    pub outcome: ToolOutcome,
    /// When it was let run, and when it ended, in ISO 8601.
    pub span: (String, String),
}

#[derive(Debug, Clone)]
struct Call {
    id: String,
    turn_id: Option<String>,
    tool_use: ToolUse,
    since: String,
    /// The request that asks about it. That says more of it than later events do.
    request_id: Option<String>,
    is_refused: bool,
    outcome: Option<ToolOutcome>,
}

/// The calls that are under way.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct CallFold {
    open: Vec<Call>,
    /// The ids of the calls that have ended lately, of which further events can come.
    ended: Vec<String>,
}

/// How many ended calls are remembered.
const REMEMBERED: usize = 256;

impl CallFold {
    /// Takes the next event, and returns the calls that it ends.
    pub fn push(&mut self, envelope: &Envelope) -> Vec<EndedCall> {
        let (event, now) = (envelope.event(), envelope.timestamp());
        match event {
            Event::ApprovalRequest(event) => {
                self.ask(&Request::from_event(event, &Provider::default()), now);
            }
            Event::PendingInputResolved(resolved) => {
                let is_asked = |it: &&mut Call| it.request_id.as_ref() == Some(&resolved.item_id);
                for call in self.open.iter_mut().filter(is_asked) {
                    call.is_refused |= resolved.resolution == Resolution::Declined;
                    now.clone_into(&mut call.since);
                }
            }
            Event::Done(done) => return self.end_turn(event, &done.status, now),
            Event::Status(status) if status.synthetic && event.ends_turn() => {
                return self.end_turn(event, &status.turn_status, now);
            }
            _ => return self.follow(event, now).into_iter().collect(),
        }
        Vec::new()
    }

    /// Each call that has not ended, and its id.
    pub fn under_way(&self) -> impl Iterator<Item = (&str, &ToolUse)> {
        self.open.iter().map(|call| (&*call.id, &call.tool_use))
    }

    /// Ends the calls of turns that are gone, at a time that is not known.
    pub fn abandon(&mut self) -> Vec<EndedCall> {
        let left = std::mem::take(&mut self.open);
        left.into_iter().map(|call| self.end(call, ToolOutcome::Unreported, "")).collect()
    }

    /// Fills in what Codex leaves out of a request, from the call that it is about.
    pub fn explain(&self, request: &mut Request) {
        let Some(asked) = request.tool_use.as_ref().filter(|it| !it.is_whole()) else { return };
        let id = call_id_of(request);
        let mut calls = self.open.iter().filter(|call| call.id == id || is_like(call, asked));
        // Calls of one tool can overlap, and nothing tells which of them is asked about.
        if let Some(first) = calls.next()
            && calls.all(|other| other.tool_use == first.tool_use)
            && first.tool_use.name() == asked.name()
        {
            request.tool_use = Some(first.tool_use.clone());
        }
    }

    /// Takes a request in the place of its event, which saves reading that twice.
    pub fn ask(&mut self, request: &Request, now: &str) {
        let (Some(asked), id) = (request.tool_use.clone(), call_id_of(request)) else { return };
        let by_id = self.open.iter().position(|call| call.id == id);
        let is_unasked = |call: &Call| call.request_id.is_none() && is_like(call, &asked);
        let index = by_id.or_else(|| self.open.iter().position(is_unasked));
        let index =
            index.unwrap_or_else(|| self.begin(id, request.turn_id.as_deref(), &asked, now));
        self.open[index].tool_use.update(asked);
        self.open[index].request_id = Some(request.item_id.clone());
    }

    fn follow(&mut self, event: &Event, now: &str) -> Option<EndedCall> {
        let (id, shown) = shown_in(event)?;
        let index = match self.open.iter().position(|call| call.id == id) {
            Some(index) => index,
            // OpenCode's models can use an id again, and it begins each call with this event.
            None if self.ended.iter().any(|it| it == id) && !is_announcement(event, &shown) => {
                return None;
            }
            None => self.begin(id, event.turn_id(), &shown, now),
        };
        let (call, is_patch) = (&mut self.open[index], matches!(event, Event::FileChange(_)));
        match (&mut call.tool_use, shown) {
            // Each file of a patch has an event.
            (ToolUse::Edit { paths, diff }, ToolUse::Edit { paths: more, diff: rest })
                if is_patch && more.iter().any(|path| !paths.contains(path)) =>
            {
                if !diff.starts_with(FILE_HEADING) {
                    *diff = under_heading(paths, diff);
                }
                diff.push_str(&under_heading(&more, &rest));
                paths.extend(more);
            }
            (ToolUse::Edit { .. }, _) if is_patch => {}
            (known, shown) if call.request_id.is_none() || !known.is_whole() => {
                known.update(shown);
            }
            _ => {}
        }
        call.outcome = outcome_of(event).or(call.outcome);
        // Claude can tell of its own refusal before it has told the arguments.
        let is_early = call.outcome == Some(ToolOutcome::Refused) && !call.tool_use.is_whole();
        let outcome = call.outcome.filter(|_| !is_early)?;
        let call = self.open.remove(index);
        Some(self.end(call, outcome, now))
    }

    fn begin(&mut self, id: &str, turn_id: Option<&str>, tool_use: &ToolUse, now: &str) -> usize {
        self.open.push(Call {
            id: id.to_owned(),
            turn_id: turn_id.map(str::to_owned),
            tool_use: tool_use.clone(),
            since: now.to_owned(),
            request_id: None,
            is_refused: false,
            outcome: None,
        });
        self.open.len() - 1
    }

    fn end_turn(&mut self, ending: &Event, status: &TurnStatus, now: &str) -> Vec<EndedCall> {
        let outcome = match status {
            TurnStatus::Completed => ToolOutcome::Unreported,
            _ => ToolOutcome::Interrupted,
        };
        let is_its = |call: &mut Call| may_be_same_turn(call.turn_id.as_deref(), ending.turn_id());
        let left: Vec<_> = self.open.extract_if(.., is_its).collect();
        left.into_iter().map(|call| self.end(call, outcome, now)).collect()
    }

    fn end(&mut self, call: Call, outcome: ToolOutcome, now: &str) -> EndedCall {
        let Call { id, turn_id, tool_use, since, is_refused, outcome: told, .. } = call;
        self.ended.push(id.clone());
        self.ended.drain(..self.ended.len().saturating_sub(REMEMBERED));
        let outcome = if is_refused { ToolOutcome::Refused } else { told.unwrap_or(outcome) };
        EndedCall { id, turn_id, tool_use, outcome, span: (since, now.to_owned()) }
    }
}

fn is_like(call: &Call, asked: &ToolUse) -> bool {
    matches!(asked, ToolUse::Mcp { .. }) && call.tool_use.name() == asked.name()
}

fn is_announcement(event: &Event, shown: &ToolUse) -> bool {
    matches!(event, Event::ToolCall(_)) && !shown.is_whole()
}

fn outcome_of(event: &Event) -> Option<ToolOutcome> {
    let (status, has_failed) = match event {
        Event::ToolResult(it) if it.result["source"] == "permission_denied" => {
            return Some(ToolOutcome::Refused);
        }
        Event::ToolResult(it) => {
            let exit = it.result["metadata"]["exit"].as_i64().is_some_and(|code| code != 0);
            let is_error = it.structured.as_str().is_some_and(|it| it.starts_with("Error: "));
            (it.status.as_ref(), exit || is_error || it.result["isError"] == true)
        }
        Event::Command(it) => (Some(&it.status), it.exit_code.is_some_and(|code| code != 0)),
        Event::FileChange(it) => (it.status.as_ref(), false),
        Event::WebSearch(it) => (Some(&it.status), false),
        _ => return None,
    };
    match status {
        Some(ItemStatus::Running) => None,
        Some(ItemStatus::Interrupted | ItemStatus::Stopped) => Some(ToolOutcome::Interrupted),
        Some(ItemStatus::Failed) => Some(ToolOutcome::Failed),
        _ if has_failed => Some(ToolOutcome::Failed),
        _ => Some(ToolOutcome::Completed),
    }
}

const FILE_HEADING: &str = "*** File: ";

/// The path is quoted, so that no name can pass for lines of the diff.
fn under_heading(paths: &[PathBuf], diff: &str) -> String {
    let path = paths.first().cloned().unwrap_or_default();
    format!("{FILE_HEADING}{path:?}\n{}\n", diff.strip_suffix('\n').unwrap_or(diff))
}
