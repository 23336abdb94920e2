//! Tells a browser what a message's parts have gained.
//!
//! `useChat` posts an answer only if its call is in the message's last step, and no other call of that
//! step is running. So each call has a step of its own, and running ones are shown one at a time.

use std::collections::{HashMap, HashSet};

use ade_protocol::input::Request;
use serde_json::{Value, json};

use crate::parts::{Call, Outcome, Part};
use crate::request::Posted;

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Running,
    /// It has an approval.
    Asked,
    Ended,
}

/// What the browser has of one message.
#[derive(Default)]
pub(crate) struct Screen {
    /// The prose that it had before this stream, until that is told apart into `prose`.
    earlier_prose: String,
    /// How many bytes it has of each stretch.
    prose: HashMap<String, usize>,
    /// The id and kind of the one that may still grow.
    open_prose: Option<(String, &'static str)>,
    calls: HashMap<String, Shown>,
    last_call: Option<String>,
    /// The requests that it has answered. Their rows may not say so yet.
    answered: HashSet<String>,
    chunks: Vec<Value>,
}

impl Screen {
    /// Goes on with a message. A false one spoils only what its own sender sees.
    pub(crate) fn continuing(message: &Posted) -> Self {
        let mut screen = Self::default();
        for part in &message.parts {
            screen.earlier_prose.push_str(&part.text);
            let shown = match &part.approval {
                _ if part.state.starts_with("output-") => Shown::Ended,
                Some(_) => Shown::Asked,
                None => Shown::Running,
            };
            screen.calls.extend(part.tool_call_id.clone().map(|id| (id, shown)));
        }
        screen.answered = message.answers().map(|answer| answer.id.clone()).collect();
        screen
    }

    /// The chunks for what is new, and whether they end at a request that the browser is to answer.
    pub(crate) fn update(
        &mut self,
        parts: &[Part<'_>],
        is_over: bool,
        is_left_open: impl Fn(&Request) -> bool,
    ) -> (Vec<Value>, bool) {
        let (earlier, mut asking) = (std::mem::take(&mut self.earlier_prose), None);
        let mut earlier = &*earlier;
        for part in parts {
            match part {
                Part::Prose { id, kind, text } => {
                    if !earlier.is_empty() {
                        self.prose.insert((*id).to_owned(), take_known(&mut earlier, text));
                    }
                    self.extend_prose(id, kind, text);
                }
                Part::Call(call) => {
                    let is_asked = |(id, request): &(&str, &Request)| {
                        !self.answered.contains(*id) && is_left_open(request)
                    };
                    match call.pending().filter(is_asked) {
                        Some((approval, _)) => asking = asking.or(Some((call, approval))),
                        None => self.follow(call, is_over),
                    }
                }
            }
        }
        if let Some((call, approval)) = asking {
            self.ask(call, approval);
        }
        if is_over || asking.is_some() {
            self.close_prose();
        }
        (std::mem::take(&mut self.chunks), asking.is_some())
    }

    fn extend_prose(&mut self, id: &str, kind: &'static str, text: &str) {
        let shown = self.prose.get(id).copied().unwrap_or(0);
        let Some(more) = text.get(shown..).filter(|more| !more.is_empty()) else { return };
        if self.open_prose.as_ref().is_none_or(|(open, _)| open != id) {
            self.close_prose();
            self.chunks.push(json!({"type": format!("{kind}-start"), "id": id}));
            self.open_prose = Some((id.to_owned(), kind));
        }
        self.chunks.push(json!({"type": format!("{kind}-delta"), "id": id, "delta": more}));
        self.prose.insert(id.to_owned(), text.len());
    }

    fn close_prose(&mut self) {
        if let Some((id, kind)) = self.open_prose.take() {
            self.chunks.push(json!({"type": format!("{kind}-end"), "id": id}));
        }
    }

    fn follow(&mut self, call: &Call<'_>, is_over: bool) {
        // It has a second part if it was asked about after a later call had been shown.
        let second = call.request.map(|(id, _)| id).filter(|id| *id != call.id);
        let is_shown = |id: &&str| self.calls.contains_key(*id);
        let shown: Vec<_> = [call.id].into_iter().chain(second).filter(is_shown).collect();
        if shown.iter().any(|id| self.calls.get(*id) == Some(&Shown::Ended)) {
            return;
        }
        let Some(outcome) = call.outcome(is_over) else {
            if shown.is_empty()
                && call.has_input()
                && self.calls.values().all(|it| *it == Shown::Ended)
            {
                self.show(call.id, call);
            }
            return;
        };
        if shown.is_empty() {
            self.show(call.id, call);
            self.end(call.id, call, &outcome);
        }
        shown.into_iter().for_each(|id| self.end(id, call, &outcome));
    }

    fn show(&mut self, id: &str, call: &Call<'_>) {
        self.close_prose();
        if self.last_call.as_deref() != Some(id) {
            self.chunks.push(json!({"type": "start-step"}));
        }
        let (name, is_dynamic) = call.name();
        self.chunks.push(json!({
            "type": "tool-input-available", "toolCallId": id, "toolName": name, "input": call.input(),
            "dynamic": is_dynamic, "providerExecuted": true,
        }));
        self.calls.insert(id.to_owned(), Shown::Running);
        self.last_call = Some(id.to_owned());
    }

    fn ask(&mut self, call: &Call<'_>, approval: &str) {
        let is_behind =
            self.calls.contains_key(call.id) && self.last_call.as_deref() != Some(call.id);
        let id = if is_behind { approval } else { call.id };
        // Again if it is shown already, since the request has the last word on what is asked.
        self.show(id, call);
        self.chunks.push(approval_request(id, approval));
    }

    fn end(&mut self, id: &str, call: &Call<'_>, outcome: &Outcome) {
        let before = self.calls.insert(id.to_owned(), Shown::Ended);
        let chunk = match outcome {
            Outcome::Output(it) => {
                json!({"type": "tool-output-available", "toolCallId": id, "output": it})
            }
            Outcome::Error(why) => {
                json!({"type": "tool-output-error", "toolCallId": id, "errorText": why})
            }
            Outcome::Denied => {
                // A denied part has to have an approval, though somebody else has refused it.
                let unasked = call.request.filter(|_| before != Some(Shown::Asked));
                self.chunks.extend(unasked.map(|(approval, _)| approval_request(id, approval)));
                json!({"type": "tool-output-denied", "toolCallId": id})
            }
        };
        self.chunks.push(chunk);
    }
}

/// How much of `text` comes next in `known`, which can also have what the provider has taken back.
fn take_known(known: &mut &str, text: &str) -> usize {
    match known.split_once(text) {
        Some((_, rest)) => {
            *known = rest;
            text.len()
        }
        None if text.starts_with(*known) => std::mem::take(known).len(),
        None => 0,
    }
}

fn approval_request(call: &str, approval: &str) -> Value {
    json!({"type": "tool-approval-request", "toolCallId": call, "approvalId": approval})
}
