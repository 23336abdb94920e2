//! One task for each open request, which sees to it that the request gets its answer.

use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::config::Permissions;
use ade_protocol::input::{Decision, Request, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::conversation::state::State;
use crate::conversation::{Conversation, Slot};
use crate::{Error, Origin, Result, Thread};

type Decide = dyn Fn(Thread, Request) -> BoxFuture<'static, Option<Response>> + Send + Sync;

/// The host's function that decides requests.
#[derive(Clone)]
pub(crate) struct Handler(pub(crate) Arc<Decide>);

/// The turn's id and the request's. Codex counts requests from 0 again whenever it restarts.
pub(super) type RequestKey = (Option<String>, String);

/// A request that has a task. Dropping this ends the task.
pub(super) struct Attended {
    pub(super) request: Request,
    _task: DropGuard,
}

/// Who decides a request.
enum Judge {
    Client,
    Host(Handler),
}

impl State {
    /// `asked` has left the request open, and is not asked again.
    fn judge_of(&self, request: &Request, asked: Option<&Handler>) -> Option<Judge> {
        if self.answers_itself(&request.detail, &request.description) {
            return Some(Judge::Client);
        }
        let is_new = |handler: &Handler| asked.is_none_or(|old| !Arc::ptr_eq(&old.0, &handler.0));
        self.requests.handler.clone().filter(is_new).map(Judge::Host)
    }

    fn is_nobodys(&self, request: &Request) -> bool {
        self.judge_of(request, None).is_none() && self.time_limit_of(request).is_none()
    }

    fn time_limit_of(&self, request: &Request) -> Option<Duration> {
        let of_policy = match &self.record.permissions {
            Some(Permissions::Policy(policy)) if !request.request_kind.is_question() => {
                policy.approval_timeout_ms.map(Duration::from_millis)
            }
            _ => None,
        };
        self.requests.time_limit.into_iter().chain(of_policy).min()
    }
}

impl Conversation {
    /// Looks after the requests whose events were missed, as before a resume.
    pub(in crate::conversation) fn attend_pending(self: &Arc<Self>) {
        let state = self.state();
        let may_have_any = state.gate.is_busy() || state.is_awaiting_input;
        drop(state);
        if may_have_any {
            self.in_background("pendingInputs", async |this| {
                this.listed_requests().await?.into_iter().for_each(|request| this.attend(request));
                Ok(())
            });
        }
    }

    /// Starts the task of `request`, unless it has one.
    pub(in crate::conversation) fn attend(self: &Arc<Self>, request: Request) {
        let key = (request.turn_id.clone(), request.item_id.clone());
        let settled = CancellationToken::new();
        let mut state = self.state();
        if state.requests.is_settled(&request) || state.closed.is_some() {
            return;
        }
        let Entry::Vacant(entry) = state.requests.attended.entry(key.clone()) else { return };
        entry.insert(Attended { request: request.clone(), _task: settled.clone().drop_guard() });
        let slot = state.gate.current_turn().map(|turn| state.slot(turn));
        drop(state);

        self.in_background("request", async move |this| {
            let response = tokio::select! {
                biased;
                () = settled.cancelled() => return Ok(()),
                Some(()) = this.ends_with(slot.as_deref(), &request) => None,
                response = this.decide(&request, slot.as_deref()) => response?,
                Ok(()) = this.time_is_up(&request) => {
                    Some(Response::new(Decision::Reject).text("Nobody answered this request in time."))
                }
            };
            let answer = response.map(|response| this.answer_surely(&request.item_id, response));
            let outcome = OptionFuture::from(answer).await.unwrap_or(Ok(()));
            if !settled.is_cancelled() {
                this.state().requests.attended.remove(&key);
            }
            outcome
        });
    }

    /// `request` as the runtime lists it, if it is still open. One that may be, is.
    async fn if_open(self: &Arc<Self>, request: &Request) -> Option<Request> {
        match self.open_request(&request.item_id).await {
            Ok(open) => open.filter(|open| {
                open.turn_id.as_ref().zip(request.turn_id.as_ref()).is_none_or(|(a, b)| a == b)
            }),
            Err(error) => {
                self.shared.report("pendingInputs", &error);
                Some(request.clone())
            }
        }
    }

    /// `None` if the request outlives its turn, as a plan's approval does.
    async fn ends_with(self: &Arc<Self>, turn: Option<&Slot>, request: &Request) -> Option<()> {
        turn?.ended.cancelled().await;
        self.if_open(request).await.is_none().then_some(())
    }

    async fn time_is_up(&self, request: &Request) -> Result<()> {
        tokio::time::sleep(self.until(|state| state.time_limit_of(request)).await?).await;
        Ok(())
    }

    /// Asks the handler, and each later one while the request is left open. `None` if it is not.
    async fn decide(
        self: &Arc<Self>,
        request: &Request,
        turn: Option<&Slot>,
    ) -> Result<Option<Response>> {
        if self.state().answers_itself(&request.detail, &request.description) {
            return self.own_answer(request).await.map(Some);
        }
        // Under a policy, Codex raises a request and refuses it itself in the same breath.
        let Some(request) = self.if_open(request).await else { return Ok(None) };
        if let Some(turn) = turn.filter(|_| self.state().is_nobodys(&request)) {
            // An `open` that is under way may bring a handler.
            drop(self.shared.registry.lock(&self.key).await);
            self.change(|_| turn.unattended.cancel());
        }
        let mut asked = None;
        loop {
            match self.until(|state| state.judge_of(&request, asked.as_ref())).await? {
                Judge::Client => return self.own_answer(&request).await.map(Some),
                Judge::Host(handler) => match self.consult(&handler, &request).await {
                    Some(response) => return Ok(Some(response)),
                    None => asked = Some(handler),
                },
            }
        }
    }

    /// Waits until `turn` has a request open that only a call from the host will settle.
    pub(crate) async fn left_waiting(&self, turn: &Slot) -> Result<()> {
        turn.unattended.cancelled().await;
        self.until(|state| {
            let mut open = state.requests.attended.values();
            open.any(|open| state.is_nobodys(&open.request)).then_some(())
        })
        .await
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
