//! The client's own answer to a request: by the thread's permissions, its hook, and what a person
//! has allowed for good.

use std::sync::Arc;

use ade_confine::Verdict;
use ade_protocol::ToolUse;
use ade_protocol::config::{Permissions, Provider};
use ade_protocol::input::{Decision, Request, Response};
use futures_util::future::BoxFuture;

use super::Conversation;
use crate::Result;
use crate::setup::{self, with_allowances};

/// What [`before_tool`](crate::OpenOptions::before_tool) says of a call. It cannot widen the
/// thread's permissions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolDecision {
    /// No objection: it runs or asks, as the permissions have it.
    Proceed,
    /// It needs consent, whatever the permissions allow.
    Ask,
    /// It does not run, for this reason. Only Claude's model is told the reason.
    Refuse(String),
}

type Vet = dyn Fn(Arc<Conversation>, ToolUse) -> BoxFuture<'static, ToolDecision> + Send + Sync;

/// The host's function that sees each call before it runs.
#[derive(Clone)]
pub(crate) struct Hook(pub(crate) Arc<Vet>);

fn refusal(why: impl Into<String>) -> Option<Response> {
    Some(Response::new(Decision::Reject).text(why))
}

/// `None` leaves the request to the host.
pub(super) async fn decide(on: &Arc<Conversation>, request: Request) -> Result<Option<Response>> {
    let (verdict, sender) = setup::judge(&on.thread, &request).await?;
    if verdict == Verdict::Refuse {
        return Ok(refusal("This conversation's permissions do not allow that."));
    }
    if sender.has_hook && !on.thread.watch().before {
        return Ok(None);
    }
    let (hook, has_handler) = on.host(|host| (host.before_tool.clone(), host.handler.is_some()));
    let needs_consent = setup::needs_consent(&on.thread, &request, &sender.consent_tools);
    let goes_by_arguments = hook.is_some() || needs_consent;
    let decision = match (hook, request.tool_use.clone()) {
        (_, Some(call @ ToolUse::Mcp { .. })) if goes_by_arguments && !call.is_whole() => {
            ToolDecision::Refuse("Its arguments cannot be checked. Make one call at a time.".into())
        }
        (Some(hook), Some(tool_use)) => {
            on.callback(None, async { hook.0(on.clone(), tool_use).await }).await
        }
        _ => ToolDecision::Proceed,
    };
    let is_wanted = match decision {
        ToolDecision::Refuse(why) => return Ok(refusal(why)),
        _ if needs_consent => true,
        ToolDecision::Proceed if verdict == Verdict::Allow => return Ok(Decision::Accept.into()),
        decision => decision == ToolDecision::Ask,
    };
    if let Some(tool_use) = request.tool_use.clone()
        && with_allowances(&on.thread, move |all| Ok(all.list()?.contains(&tool_use))).await?
    {
        return Ok(Decision::Accept.into());
    }
    let record = on.thread.record();
    // By its own rules Claude never waits, so a host need not be ready for it.
    let never_waits = record.provider == Provider::Claude
        && record.permissions.unwrap_or_default() == Permissions::Default;
    // It asks no question then, and gives no `reason`. A mock does, where its script wants an answer.
    let is_wanted = is_wanted || request.tool_use.is_none() || !request.detail["reason"].is_null();
    Ok(match never_waits && !has_handler && !sender.has_handler && !is_wanted {
        true => refusal("That needs consent, and nobody is there to give it."),
        false => None,
    })
}

/// Keeps the host's consent for the tool server. Keeps an "always" here too: the providers would take
/// it for the whole tool, or for other threads.
pub(super) async fn remember(
    on: &Conversation,
    request: &Request,
    response: &mut Response,
) -> Result<()> {
    // What the client accepts by itself is nobody's consent.
    if on.peek(|machine| machine.is_hosts(request)) == Some(true) {
        let is_given = matches!(response.decision, Decision::Accept | Decision::AcceptAlways);
        setup::note_consent(&on.thread, request, is_given).await?;
    }
    if response.decision != Decision::AcceptAlways {
        return Ok(());
    }
    response.decision = Decision::Accept;
    match request.tool_use.clone().filter(ToolUse::is_whole) {
        Some(shown) => {
            with_allowances(&on.thread, move |all| all.set(&shown, true).map(drop)).await
        }
        None => Ok(()),
    }
}
