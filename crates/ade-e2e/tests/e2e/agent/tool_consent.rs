//! A tool that requires consent never runs without it.

use std::convert::Infallible;
use std::time::Duration;

use ade_e2e::{Backends, Lab, Scenario};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::transcript::RequestState;
use ade_sdk::{
    Decision, Fallback, OpenOptions, PermissionPolicy, Permissions, Thread, Tool, ToolDecision,
    Turn, TurnStatus,
};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::next_request;
use super::view::Screen;
use crate::support::{CURRENT, say};
use crate::threads::support::forget;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, only_an_accepted_call_runs).shares_runtime(),
        Scenario::new(Backends::MOCKS, every_permission_asks_and_a_fork_too),
        Scenario::new(CURRENT, the_server_refuses_what_nobody_was_asked),
        Scenario::new(CURRENT, anothers_hook_gives_no_consent),
    ]
}

#[derive(serde::Deserialize, JsonSchema)]
struct Refund {
    amount: Option<f64>,
}

/// What the tool has paid.
pub(crate) struct Till(mpsc::UnboundedReceiver<f64>);

impl Till {
    pub(crate) fn take(&mut self) -> Vec<f64> {
        std::iter::from_fn(|| self.0.try_recv().ok()).collect()
    }
}

pub(crate) fn refund() -> (Tool, Till) {
    let (pay, paid) = mpsc::unbounded_channel();
    let tool = Tool::new("refund", "Pays back", move |it: Refund, _| {
        pay.send(it.amount.unwrap_or_default()).unwrap();
        async { Ok::<_, Infallible>("Paid.") }
    });
    (tool.require_consent(), Till(paid))
}

pub(crate) fn cue(arguments: &Value) -> String {
    format!("{{{{tool host refund {arguments} }}}}")
}

/// Has the model call the tool, and gives the turn and its request's id.
async fn asked(thread: &Thread, arguments: &Value) -> Result<(Turn, String)> {
    let mut turn = thread.send(cue(arguments)).await?;
    next_request(&mut turn).await?;
    let request = thread.pending_approvals().await?.pop().context("nothing is pending")?;
    let shown = json!(request.tool_use);
    assert_eq!((&shown["server"], &shown["tool"]), (&json!("host"), &json!("refund")));
    assert_eq!(shown["arguments"]["amount"].as_f64(), arguments["amount"].as_f64());
    Ok((turn, request.item_id))
}

async fn answered(thread: &Thread, arguments: &Value, decision: Decision) -> Result<String> {
    let (turn, id) = asked(thread, arguments).await?;
    thread.approve(&id, decision).await?;
    Ok(turn.finish().await?.text)
}

#[track_caller]
fn assert_model_was_told_no(text: &str) {
    assert!(text.starts_with("Tool said: ") && !text.contains("Paid."), "{text}");
}

async fn only_an_accepted_call_runs(lab: Lab) -> Result<()> {
    let (ade, (tool, mut till)) = (lab.builder().start().await?, refund());
    let options = lab.options().title("Named").permissions(Permissions::AlwaysAllow).tool(tool);
    let thread = ade.threads().open("a", options).await?;
    // What is shown must be what is called, though it is long and has been through JavaScript.
    let five = json!({"amount": 5.0, "note": "é \"word\"\n".repeat(2_000), "token": "sk-1"});
    assert!(answered(&thread, &five, Decision::Accept).await?.contains("Paid."));
    assert_model_was_told_no(&answered(&thread, &five, Decision::Reject).await?);
    let (turn, _) = asked(&thread, &five).await?;
    turn.interrupt().await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    assert_eq!((thread.pending_approvals().await?, till.take()), (vec![], vec![5.0]));

    answered(&thread, &json!({}), Decision::AcceptAlways).await?;
    let hasty = OpenOptions::new().request_timeout(Duration::from_millis(200));
    ade.threads().open("a", hasty).await?;
    assert!(say(&thread, cue(&json!({}))).await?.contains("Paid."));
    assert_model_was_told_no(&say(&thread, cue(&json!({"amount": 6}))).await?);
    assert_eq!(till.take(), [0.0, 0.0]);
    Ok(ade.dispose().await?)
}

async fn every_permission_asks_and_a_fork_too(lab: Lab) -> Result<()> {
    let (ade, (tool, mut till)) = (lab.builder().start().await?, refund());
    let (threads, five) = (ade.threads(), json!({"amount": 5}));
    let allowing = PermissionPolicy::new(Fallback::Deny).allow_tool("mcp:host:refund");
    let all =
        [Permissions::Default, Permissions::ToolsOnly, allowing.into(), Permissions::AlwaysAllow];
    for (key, permissions) in ["a", "b", "c", "d"].into_iter().zip(all) {
        let options = lab.options().permissions(permissions).tool(tool.clone());
        answered(&threads.open(key, options).await?, &five, Decision::Accept).await?;
        assert_eq!(till.take(), [5.0], "{key}");
    }

    let fork = threads.fork("d", "e").await?;
    answered(&fork, &five, Decision::Accept).await?;
    // It has a past, so it goes on in a new session.
    forget(&lab, &fork).await?;
    fork.summary().await.unwrap_err();
    answered(&fork, &five, Decision::Accept).await?;
    answered(&threads.resume("d").await?, &five, Decision::Accept).await?;
    let lenient = OpenOptions::new().before_tool(async |_, _| ToolDecision::Proceed);
    answered(&threads.open("d", lenient).await?, &five, Decision::Reject).await?;
    assert_eq!(till.take(), [5.0; 3]);
    ade.dispose().await?;

    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("b", lab.options().tool(tool)).await?;
    assert_eq!(Screen::of(&thread).await?.requests(), [(RequestState::Accepted, false)]);
    Ok(ade.dispose().await?)
}

/// A client that does not have the tools lets the provider call them unasked.
async fn the_server_refuses_what_nobody_was_asked(lab: Lab) -> Result<()> {
    let (ade, (tool, mut till)) = (lab.builder().start().await?, refund());
    let options = lab.options().permissions(Permissions::AlwaysAllow).tool(tool);
    let (thread, five) = (ade.threads().open("a", options).await?, json!({"amount": 5}));
    answered(&thread, &five, Decision::Accept).await?;
    // As a client leaves it that dies before the turn's end.
    let files = std::fs::read_dir(lab.home().join("personal-chats/state/thread-files"))?;
    let call = json!({"type": "mcp", "server": "host", "tool": "refund", "arguments": five});
    let left = json!([{"request": "earlier", "call": call}]).to_string();
    std::fs::write(files.last().unwrap()?.path().join("consents.json"), left)?;
    let other = lab.builder().start().await?;
    let told = say(&other.threads().resume("a").await?, cue(&five)).await?;
    assert!(told.contains("nobody has given consent"), "{told}");
    assert_eq!(till.take(), [5.0]);
    other.dispose().await?;
    Ok(ade.dispose().await?)
}

async fn anothers_hook_gives_no_consent(lab: Lab) -> Result<()> {
    let (ade, (tool, mut till)) = (lab.builder().start().await?, refund());
    let thread = ade.threads().open("a", lab.options().tool(tool)).await?;
    let other = lab.builder().start().await?;
    // Its handler is reached only if it has not answered by itself.
    let options = OpenOptions::new().before_tool(async |_, _| ToolDecision::Proceed);
    let _watching =
        other.threads().open("a", options.on_request(async |_, _| Decision::Accept)).await?;
    say(&thread, cue(&json!({"amount": 5}))).await?;
    assert_eq!(till.take(), [5.0]);
    other.dispose().await?;
    Ok(ade.dispose().await?)
}
