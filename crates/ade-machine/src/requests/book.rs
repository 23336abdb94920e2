//! Which requests are open, by the runtime's list and by the events.

use std::collections::VecDeque;

use ade_protocol::config::Provider;
use ade_protocol::event::ApprovalRequest;
use ade_protocol::input::Request;
use ade_protocol::transcript::CallFold;
use ade_protocol::{Envelope, Event};

use crate::fault::Cause;
use crate::io::{Answer, Call, CallId};
use crate::quirks::Features;
use crate::timers::Out;

/// How many answered requests are remembered, to correct a list that was in flight meanwhile.
pub(super) const REMEMBERED_ANSWERS: usize = 64;

/// A look at which requests are open.
#[derive(Debug, Default)]
pub(super) enum Lookup {
    #[default]
    Due,
    Asking(CallId),
    Answered(Result<Answer, Cause>),
}

impl Lookup {
    pub(super) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>) {
        if matches!(self, Self::Asking(call) if *call == id) {
            *self = Self::Answered(answer.clone());
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Book {
    /// The events of the requests that are open.
    seen: Vec<Envelope>,
    pub(super) calls: CallFold,
    settled: VecDeque<String>,
}

impl Book {
    pub(super) fn observe(&mut self, envelope: &Envelope) {
        let event = envelope.event();
        self.seen.retain(|seen| request_in(seen).is_some_and(|open| !open.is_closed_by(event)));
        match event {
            Event::ApprovalRequest(request) => {
                let is_it = |open: &ApprovalRequest| open.item_id == request.item_id;
                match self.seen.iter_mut().find(|seen| request_in(seen).is_some_and(is_it)) {
                    Some(seen) => *seen = envelope.clone(),
                    None => self.seen.push(envelope.clone()),
                }
                self.settled.retain(|id| {
                    *id != request.item_id && request.logical_item_id.as_ref() != Some(id)
                });
            }
            Event::PendingInputResolved(resolved) => {
                self.settled.push_front(resolved.item_id.clone());
                self.settled.truncate(REMEMBERED_ANSWERS);
            }
            _ => {}
        }
    }

    pub(super) fn is_settled(&self, request: &Request) -> bool {
        self.settled.iter().any(|id| request.has_id(id))
    }

    /// Every request that was open when the runtime was asked, once that is known. `features` are
    /// those of a runtime that can be asked now.
    pub(super) fn look(
        &self,
        lookup: &mut Lookup,
        (features, provider): (Option<Features>, &Provider),
        out: &mut Out,
    ) -> Option<Result<Vec<Request>, Cause>> {
        let (features, seen) = (features?, || self.seen.iter().filter_map(request_in));
        let mut requests: Vec<_> = match std::mem::take(lookup) {
            Lookup::Asking(call) => {
                *lookup = Lookup::Asking(call);
                return None;
            }
            Lookup::Due if features.lists_requests => {
                *lookup = Lookup::Asking(out.call(Call::ListRequests));
                return None;
            }
            Lookup::Answered(Err(cause)) => return Some(Err(cause)),
            Lookup::Answered(Ok(Answer::Listed(listed))) => (listed.into_iter())
                .map(|input| {
                    let event = seen().find(|event| event.item_id == input.id());
                    Request::from_pending(input, event, provider)
                })
                .collect(),
            _ => seen().map(|event| Request::from_event(event, provider)).collect(),
        };
        for request in &mut requests {
            self.calls.explain(request);
            request.answerable = features.answers_questions || !request.request_kind.is_question();
        }
        Some(Ok(requests))
    }
}

fn request_in(envelope: &Envelope) -> Option<&ApprovalRequest> {
    match envelope.event() {
        Event::ApprovalRequest(request) => Some(request),
        _ => None,
    }
}
