//! Carries the host's answer about a Rust tool's call to the server that runs it.

use ade_confine::Consents;
use ade_protocol::ToolUse;
use ade_protocol::input::Request;

use super::{Binding, Context, TOOL_SERVER};
use crate::util::blocking;
use crate::{Error, Result};

/// The names of the thread's tools that require consent.
#[cfg(feature = "tools")]
pub(crate) fn tools_with_consent(context: &Context, key: &str) -> Vec<String> {
    let tools = context.tools.of(key).into_iter().filter(ade_tools::Tool::needs_consent);
    tools.map(|tool| tool.name().to_owned()).collect()
}

#[cfg(not(feature = "tools"))]
pub(crate) fn tools_with_consent(_: &Context, _: &str) -> Vec<String> {
    Vec::new()
}

fn rust_tool_of(request: &Request) -> Option<&String> {
    match &request.tool_use {
        Some(ToolUse::Mcp { server, tool, .. }) if server == TOOL_SERVER => Some(tool),
        _ => None,
    }
}

/// Whether a request is about one of those tools, or of the `others` that another client serves.
pub(crate) fn needs_consent(thread: &Binding, request: &Request, others: &[String]) -> bool {
    let all = || tools_with_consent(&thread.context, &thread.key);
    rust_tool_of(request).is_some_and(|it| others.contains(it) || all().contains(it))
}

/// Notes the host's answer about any Rust tool: another client may serve it, and know what it needs.
pub(crate) async fn note_consent(
    thread: &Binding,
    request: &Request,
    is_given: bool,
) -> Result<()> {
    if rust_tool_of(request).is_none() {
        return Ok(());
    }
    let consents = Consents::of(&thread.context.hub.home, &thread.key);
    let (id, accepted) = (request.item_id.clone(), request.tool_use.clone().filter(|_| is_given));
    let noted = blocking(move || consents.answer(&id, accepted).map_err(Error::disk)).await;
    thread.facts().has_noted_consent = true;
    // A full disk must not keep a rejection from the provider.
    match noted {
        Err(error) if !is_given => thread.context.hub.report("request", &error),
        noted => noted?,
    }
    Ok(())
}

/// A consent ends with its turn, even if the call never came.
pub(crate) fn withdraw_consents(thread: &Binding) {
    if !std::mem::take(&mut thread.facts().has_noted_consent) {
        return;
    }
    let hub = thread.context.hub.clone();
    let consents = Consents::of(&hub.home, &thread.key);
    thread.context.hub.spawn(async move {
        if let Err(error) = blocking(move || consents.withdraw().map_err(Error::disk)).await {
            hub.report("request", &error);
        }
    });
}
