//! Approvals and questions: which are open, and how they are answered.

mod attend;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use ade_protocol::action::{Approve, PendingInputs, RespondToInput};
use ade_protocol::event::ToolIdentity;
use ade_protocol::input::{Request, Response};
use ade_protocol::transcript::PendingFold;
use ade_protocol::{ErrorCode, Event};
use serde_json::Value;

pub(crate) use self::attend::Handler;
use self::attend::{Attended, RequestKey};
use super::{Conversation, TOOL_SERVER};
use crate::threads::check_size;
use crate::{Error, MAX_MESSAGE_BYTES, Result};

/// How many answered requests are remembered, to correct a list that was in flight meanwhile.
const REMEMBERED_ANSWERS: usize = 64;

#[derive(Default)]
pub(super) struct Requests {
    pub(super) handler: Option<Handler>,
    pub(super) time_limit: Option<Duration>,
    /// The names of the host's own tools.
    pub(super) tools: Vec<String>,
    seen: PendingFold,
    settled: VecDeque<String>,
    attended: HashMap<RequestKey, Attended>,
}

impl Requests {
    pub(super) fn observe(&mut self, event: &Event) {
        self.seen.push(event);
        match event {
            Event::ApprovalRequest(request) => self.settled.retain(|id| {
                *id != request.item_id && request.logical_item_id.as_ref() != Some(id)
            }),
            Event::PendingInputResolved(resolved) => self.settle(&resolved.item_id),
            _ => {}
        }
    }

    fn settle(&mut self, id: &str) {
        self.attended.retain(|_, attended| !attended.request.has_id(id));
        self.settled.push_back(id.to_owned());
        if self.settled.len() > REMEMBERED_ANSWERS {
            self.settled.pop_front();
        }
    }

    fn is_settled(&self, request: &Request) -> bool {
        self.settled.iter().any(|id| request.has_id(id))
    }

    pub(super) fn forget_all(&mut self) {
        self.attended.clear();
        self.settled.clear();
        self.seen = PendingFold::default();
    }

    /// Whether a request with this `detail` only asks leave to call one of the host's own tools.
    /// Codex names the server alone, and Claude the tool.
    pub(super) fn is_for_our_tools(&self, detail: &Value) -> bool {
        let is_ours = |name: &str| {
            let ToolIdentity { server, tool, .. } = ToolIdentity::parse(name);
            name.starts_with("mcp__")
                && server.as_deref() == Some(TOOL_SERVER)
                && self.tools.contains(&tool)
        };
        !self.tools.is_empty()
            && (detail["serverName"] == TOOL_SERVER || detail["tool"].as_str().is_some_and(is_ours))
    }
}

impl Conversation {
    /// Every request that was open when the runtime was asked, those for our tools included.
    async fn listed_requests(self: &Arc<Self>) -> Result<Vec<Request>> {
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
        let can_respond = link.lists::<RespondToInput>() == Some(true);
        for request in &mut requests {
            request.answerable = can_respond || !request.request_kind.is_question();
        }
        Ok(requests)
    }

    async fn open_request(self: &Arc<Self>, id: &str) -> Result<Option<Request>> {
        let listed = self.listed_requests().await?.into_iter().find(|one| one.has_id(id));
        Ok(listed.filter(|request| !self.state().requests.is_settled(request)))
    }

    /// The open requests that are the host's to answer.
    pub(crate) async fn pending(self: &Arc<Self>) -> Result<Vec<Request>> {
        let mut requests = self.pending_or_just_settled().await?;
        let state = self.state();
        requests.retain(|request| !state.requests.is_settled(request));
        Ok(requests)
    }

    /// The same for a reader of the events, which will learn from them what was settled meanwhile.
    pub(crate) async fn pending_or_just_settled(self: &Arc<Self>) -> Result<Vec<Request>> {
        let mut requests = self.listed_requests().await?;
        let state = self.state();
        requests.retain(|request| !state.answers_itself(&request.detail, &request.description));
        Ok(requests)
    }

    /// Whether `event` is a request that the client answers without troubling the host.
    pub(crate) fn answers_by_itself(&self, event: &Event) -> bool {
        matches!(event, Event::ApprovalRequest(_)) && self.state().is_our_own_business(event)
    }

    /// Answers a request. The runtime would take an unknown id, so it is looked up first.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        id: &str,
        response: Response,
        takes_questions: bool,
    ) -> Result<()> {
        let bytes = serde_json::to_vec(&response).map_or(0, |json| json.len());
        check_size("the answer", bytes, MAX_MESSAGE_BYTES)?;
        let (this, id) = (self.clone(), id.to_owned());
        // The answer's own event ends a handler, which may be the caller.
        let answered = async move {
            let _turn = this.answering.lock().await;
            let Some(request) = this.open_request(&id).await? else {
                let message =
                    format!("no open request has the id {id:?}; it may be answered already");
                return Err(Error::new(ErrorCode::ApprovalNotFound, message));
            };
            match request.request_kind.is_question() {
                true if !takes_questions => {
                    let message = format!("{id:?} is a question; answer it with `respond`");
                    return Err(Error::invalid(message));
                }
                true => this.call_listed(&RespondToInput::new(&request.item_id, response)).await?,
                false => this.call(&Approve::new(&request.item_id, response)).await?,
            };
            Ok(())
        };
        self.check_open()?;
        self.shared.uninterrupted(answered).await
    }
}
