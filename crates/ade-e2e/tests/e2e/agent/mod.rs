//! What an application builds an agent from: tools, typed answers, approvals and the live view.

mod ask;
mod controls;
mod handler;
mod opencode;
mod replies;
mod requests;
mod slow_tools;
pub(crate) mod tool_consent;
mod tool_types;
mod tools;
mod view;

use ade_e2e::Scenario;
use ade_sdk::event::ApprovalRequest;
use ade_sdk::{Event, Turn};
use anyhow::{Context, Result};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        ask::scenarios(),
        controls::scenarios(),
        handler::scenarios(),
        opencode::scenarios(),
        replies::scenarios(),
        requests::scenarios(),
        tool_types::scenarios(),
        slow_tools::scenarios(),
        tool_consent::scenarios(),
        tools::scenarios(),
        view::scenarios(),
    ];
    topics.into_iter().flatten().collect()
}

async fn next_request(turn: &mut Turn) -> Result<ApprovalRequest> {
    loop {
        let envelope = turn.next().await.context("the turn ended without asking")?;
        if let Event::ApprovalRequest(request) = envelope.event() {
            return Ok(request.clone());
        }
    }
}
