//! Approvals and questions: which are open, who is asked about them, and how they are answered.

use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::action::{Approve, PendingInputs, RespondToInput};
use ade_protocol::config::Permissions;
use ade_protocol::event::ToolIdentity;
use ade_protocol::input::{Decision, Request, RequestKind, Response};
use ade_protocol::transcript::PendingFold;
use ade_protocol::{ErrorCode, Event};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Conversation, TOOL_SERVER};
use crate::{Error, Origin, Result, Thread};

/// How many answered requests are remembered, to correct a list that was in flight meanwhile.
const REMEMBERED_ANSWERS: usize = 64;

type Decide = dyn Fn(Thread, Request) -> BoxFuture<'static, Option<Response>> + Send + Sync;

/// The host's function that decides requests.
#[derive(Clone)]
pub(crate) struct Handler(pub(crate) Arc<Decide>);

#[derive(Default)]
pub(super) struct Requests {
    pub(super) handler: Option<Handler>,
    pub(super) time_limit: Option<Duration>,
    pub(super) serves_tools: bool,
    seen: PendingFold,
    settled: VecDeque<String>,
    /// Those that a task is looking after, by id.
    attended: HashMap<String, Attended>,
}

struct Attended {
    request: Request,
    settled: CancellationToken,
    is_being_decided: bool,
}

impl Requests {
    pub(super) fn observe(&mut self, event: &Event) {
        self.seen.push(event);
        match event {
            Event::ApprovalRequest(request) => self.settled.retain(|id| *id != request.item_id),
            Event::PendingInputResolved(resolved) => self.settle(&resolved.item_id),
            // A plan approval can outlive its turn.
            Event::Done(done) => self.release(|request| {
                request.request_kind != RequestKind::PlanApproval && request.turn_id == done.turn_id
            }),
            _ => {}
        }
    }

    fn settle(&mut self, id: &str) {
        self.release(|request| request.has_id(id));
        self.settled.push_back(id.to_owned());
        if self.settled.len() > REMEMBERED_ANSWERS {
            self.settled.pop_front();
        }
    }

    fn is_settled(&self, request: &Request) -> bool {
        self.settled.iter().any(|id| request.has_id(id))
    }

    fn release(&mut self, is_over: impl Fn(&Request) -> bool) {
        let over = self.attended.extract_if(|_, attended| is_over(&attended.request));
        over.for_each(|(_, attended)| attended.settled.cancel());
    }

    pub(super) fn forget_all(&mut self) {
        self.release(|_| true);
        self.seen = PendingFold::default();
    }

    /// Whether a request with this `detail` only asks leave to call one of the host's own tools.
    pub(super) fn is_for_our_tools(&self, detail: &Value) -> bool {
        let server = match detail["serverName"].as_str() {
            Some(server) => Some(server.to_owned()),
            None => ["tool", "toolName"]
                .into_iter()
                .find_map(|field| detail[field].as_str().filter(|name| name.starts_with("mcp__")))
                .and_then(|name| ToolIdentity::parse(name).server),
        };
        self.serves_tools && server.as_deref() == Some(TOOL_SERVER)
    }
}

impl Conversation {
    /// Every open request, those for the host's own tools included.
    async fn open_requests(self: &Arc<Self>) -> Result<Vec<Request>> {
        let link = self.ready().await?;
        let listed = match link.lists::<PendingInputs>() {
            Some(true) => Some(self.read(&PendingInputs::new()).await?.requests),
            _ => None,
        };
        let state = self.state();
        let (provider, seen) = (&state.record.provider, state.requests.seen.requests());
        let mut requests: Vec<_> = match listed {
            None => seen.iter().map(|event| Request::from_event(event, provider)).collect(),
            Some(listed) => (listed.into_iter())
                .map(|input| {
                    let event = seen.iter().find(|event| event.item_id == input.id());
                    Request::from_pending(input, event, provider)
                })
                .collect(),
        };
        requests.retain(|request| !state.requests.is_settled(request));
        let can_respond = link.lists::<RespondToInput>() == Some(true);
        for request in &mut requests {
            request.answerable = can_respond || !request.request_kind.is_question();
        }
        Ok(requests)
    }

    /// The open requests that are the host's to answer.
    pub(crate) async fn pending(self: &Arc<Self>) -> Result<Vec<Request>> {
        let mut requests = self.open_requests().await?;
        let state = self.state();
        requests.retain(|request| !state.requests.is_for_our_tools(&request.detail));
        Ok(requests)
    }

    /// Answers a request. The runtime would take an unknown id, so it is looked up first.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        id: &str,
        response: Response,
        takes_questions: bool,
    ) -> Result<()> {
        let _turn = self.answering.lock().await;
        let Some(request) = self.open_requests().await?.into_iter().find(|r| r.has_id(id)) else {
            let message = format!("no open request has the id {id:?}; it may be answered already");
            return Err(Error::new(ErrorCode::ApprovalNotFound, message));
        };
        match request.request_kind.is_question() {
            true if !takes_questions => {
                return Err(Error::invalid(format!(
                    "{id:?} is a question; answer it with `respond`"
                )));
            }
            true => self.call_listed(&RespondToInput::new(&request.item_id, response)).await?,
            false => self.call(&Approve::new(&request.item_id, response)).await?,
        };
        Ok(())
    }

    /// Looks after the requests from before a resume, or before the handler was set.
    pub(super) fn attend_pending(self: &Arc<Self>) {
        let state = self.state();
        let may_have_any = state.gate.is_busy() || state.is_awaiting_input;
        drop(state);
        if may_have_any {
            self.in_background("pendingInputs", async |this| {
                this.open_requests().await?.into_iter().for_each(|request| this.attend(request));
                Ok(())
            });
        }
    }

    /// Starts a task that answers `request` by the handler, or when its time is up.
    pub(super) fn attend(self: &Arc<Self>, request: Request) {
        let mut state = self.state();
        let is_ours = state.requests.is_for_our_tools(&request.detail);
        let policy_limit = match &state.record.permissions {
            Some(Permissions::Policy(policy)) if !request.request_kind.is_question() => {
                policy.approval_timeout_ms.map(Duration::from_millis)
            }
            _ => None,
        };
        let time_limit = state.requests.time_limit.into_iter().chain(policy_limit).min();
        let handler = state.requests.handler.clone();
        let slot = state.gate.current_turn().map(|turn| state.slot(turn));
        if state.requests.is_settled(&request) || state.closed.is_some() {
            return;
        }
        let attended =
            state.requests.attended.entry(request.item_id.clone()).or_insert_with(|| {
                let settled = CancellationToken::new();
                Attended { request: request.clone(), settled, is_being_decided: false }
            });
        if std::mem::replace(&mut attended.is_being_decided, true) {
            return;
        }
        let settled = attended.settled.clone();
        drop(state);

        self.in_background("request", async move |this| {
            let decision = async {
                if is_ours {
                    return Ok(Decision::Accept.into());
                }
                // Under a policy, Codex raises a request and refuses it itself in the same breath.
                if this.open_requests().await?.iter().any(|open| open.has_id(&request.item_id)) {
                    match (handler, slot) {
                        (Some(handler), _) => {
                            if let Some(response) = this.consult(&handler, &request).await {
                                return Ok(response);
                            }
                        }
                        (None, Some(slot)) if time_limit.is_none() => slot.unattended.cancel(),
                        (None, _) => {}
                    }
                }
                if let Some(attended) = this.state().requests.attended.get_mut(&request.item_id) {
                    attended.is_being_decided = false;
                }
                std::future::pending::<Result<Response>>().await
            };
            let response = tokio::select! {
                () = settled.cancelled() => return Ok(()),
                response = decision => response?,
                Some(()) = OptionFuture::from(time_limit.map(tokio::time::sleep)) => {
                    Response::new(Decision::Reject).text("Nobody answered this request in time.")
                }
            };
            this.answer_surely(&request.item_id, response).await
        });
    }

    async fn consult(self: &Arc<Self>, handler: &Handler, request: &Request) -> Option<Response> {
        let thread = Thread::new(self.shared.handle()?, self.clone(), Origin::Resumed);
        let decision = AssertUnwindSafe(async { handler.0(thread, request.clone()).await });
        decision.catch_unwind().await.unwrap_or_else(|_| {
            self.shared.report("request", &Error::refused("the request handler panicked"));
            Some(Response::new(Decision::Reject).text("The host failed to decide this request."))
        })
    }

    /// Answering twice is harmless, since the second finds nothing open.
    async fn answer_surely(self: &Arc<Self>, id: &str, response: Response) -> Result<()> {
        loop {
            match self.answer(id, response.clone(), true).await {
                Err(error) if error.code() == ErrorCode::ApprovalNotFound => return Ok(()),
                Err(error) if error.is_cut() => drop(self.ready().await?),
                outcome => return outcome,
            }
        }
    }
}
