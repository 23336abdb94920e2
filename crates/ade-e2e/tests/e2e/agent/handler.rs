//! A request handler that is slow, absent or broken, and requests that meet a fault.

use std::future::pending;
use std::time::Duration;

use ade_e2e::{Backends, Lab, Scenario};
use ade_mock::{Answer, Cue, Reply};
use ade_sdk::{
    Ade, Decision, ErrorCode, ErrorKind, Fallback, OpenOptions, PermissionPolicy, Request,
    Response, Thread,
};
use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::next_request;
use crate::support::{CURRENT, REAL, assert_next_turn_is_clean, at_once, say};

const SHORT: Duration = Duration::from_millis(20);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::MOCKS, defers_is_dropped_panics_and_times_out),
        Scenario::new(REAL, defers_is_dropped_panics_and_times_out).shares_runtime(),
        Scenario::new(Backends::MOCKS, gets_what_was_pending_at_a_resume),
        Scenario::new(REAL, gets_what_was_pending_at_a_resume).shares_runtime(),
        Scenario::new(CURRENT, is_not_asked_what_the_policy_refuses),
        Scenario::new(CURRENT, answers_in_spite_of_faults),
        Scenario::new(CURRENT, a_decision_that_fails_once_is_given_again),
        Scenario::new(CURRENT, a_timeouts_rejection_that_fails_once_is_given_again),
        Scenario::new(Backends::CURRENT, an_answer_that_keeps_failing_fails_the_turn),
        Scenario::new(CURRENT, is_dropped_with_its_turn_unless_the_request_lasts),
        Scenario::new(CURRENT, a_list_in_flight_is_corrected),
        Scenario::new(CURRENT, works_without_the_newer_actions),
    ]
}

async fn script(lab: &Lab) -> Result<()> {
    let asking = Reply::new().approval("make").if_refused(Reply::text("Refused")).say("Ran");
    lab.script(|script| script.on("make", asking)).await
}

type Asked = mpsc::UnboundedReceiver<(Request, oneshot::Sender<Option<Response>>)>;

/// A handler that hands each request to the scenario, and returns what it is told.
fn relay(options: OpenOptions) -> (OpenOptions, Asked) {
    let (ask, asked) = mpsc::unbounded_channel();
    let handler = move |_, request| {
        let (answer, answered) = oneshot::channel();
        ask.send((request, answer)).unwrap();
        async { answered.await.unwrap() }
    };
    (options.on_request(handler), asked)
}

async fn accept(_: Thread, _: Request) -> Decision {
    Decision::Accept
}

/// It writes a file, since Claude runs a bare `echo` unasked.
const ECHO: &str = "{{escalate echo ran | tee note}}";

/// "Ran" or "Refused", whichever way the provider words it, and any other reply as it is.
fn outcome(reply: String) -> String {
    match reply.strip_prefix(Cue::TOOL_SAID) {
        // The mock runs nothing, and repeats what follows `echo`.
        Some("ran | tee note") => "Ran".into(),
        Some(said) if said.lines().last() == Some("ran") => "Ran".into(),
        Some(said) if said.contains("denied") || said.contains("rejected") => "Refused".into(),
        _ => reply,
    }
}

fn asking(lab: &Lab) -> OpenOptions {
    lab.options().permissions(PermissionPolicy::new(Fallback::Ask)).cwd(lab.project())
}

async fn defers_is_dropped_panics_and_times_out(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (options, mut asked) = relay(asking(&lab));
    let thread = ade.threads().open("a", options.clone()).await?;

    // What it leaves open is answered from elsewhere, and it is not asked twice.
    let turn = thread.send(ECHO).await?;
    let (request, answer) = asked.recv().await.unwrap();
    answer.send(None).unwrap();
    ade.threads().open("a", options).await?;
    assert_eq!(thread.pending_approvals().await?, std::slice::from_ref(&request));
    thread.approve(&request.item_id, Decision::Accept).await?;
    assert_eq!(outcome(turn.finish().await?.text), "Ran");
    assert!(asked.is_empty());

    let turn = thread.send(ECHO).await?;
    let (_, mut answer) = asked.recv().await.unwrap();
    turn.interrupt().await?;
    answer.closed().await;

    let turn = thread.send(ECHO).await?;
    drop(asked.recv().await);
    assert_eq!(outcome(turn.finish().await?.text), "Refused");
    assert!(ade.doctor().await?.recent_errors.iter().any(|e| e.message.contains("panicked")));

    let stuck = OpenOptions::new().on_request(|_, _| pending::<Decision>()).request_timeout(SHORT);
    ade.threads().open("a", stuck).await?;
    assert_eq!(outcome(say(&thread, ECHO).await?), "Refused");
    let unanswered = say(&thread, "{{question}}").await?;
    let told = if lab.backend().is_real() { r#"{"answers":{}}"# } else { "did not answer" };
    assert!(unanswered.contains(told), "{unanswered}");

    let policy = PermissionPolicy::new(Fallback::Ask).approval_timeout(SHORT);
    let timed = ade.threads().open("timed", lab.options().permissions(policy)).await?;
    assert_eq!(outcome(say(&timed, ECHO).await?), "Refused");
    Ok(ade.dispose().await?)
}

async fn gets_what_was_pending_at_a_resume(lab: Lab) -> Result<()> {
    let first = lab.builder().start().await?;
    let thread = first.threads().open("a", asking(&lab)).await?;
    let mut turn = thread.send(ECHO).await?;
    next_request(&mut turn).await?;

    let second = Ade::builder(lab.home()).attach(lab.socket()?).start().await?;
    second.threads().open("a", OpenOptions::new().on_request(accept)).await?;
    assert_eq!(outcome(turn.finish().await?.text), "Ran");
    second.dispose().await?;
    Ok(first.dispose().await?)
}

async fn is_not_asked_what_the_policy_refuses(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let strict = lab.options().permissions(PermissionPolicy::new(Fallback::Deny));
    let (options, asked) = relay(strict.clone());
    let thread = ade.threads().open("a", options).await?;
    assert!(say(&thread, "{{escalate make}}").await?.contains("denied"));
    assert!(asked.is_empty());

    lab.reply_to("could not be used", &["7"]).await?;
    let unattended = ade.threads().open("b", strict).await?;
    assert_eq!(unattended.ask::<u8>("{{escalate make}}").await?, 7);
    Ok(ade.dispose().await?)
}

async fn answers_in_spite_of_faults(lab: Lab) -> Result<()> {
    script(&lab).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (options, mut asked) = relay(lab.options());
    let thread = ade.threads().open("a", options).await?;
    let control = lab.control().await?;
    let faults = [
        ("pendingInputs", Answer::error("The database is locked.")),
        ("pendingInputs", Answer::cut()),
        ("approve", Answer::cut()),
    ];
    for (action, fault) in faults {
        control.answer(action, fault.times(1)).await?;
        let turn = thread.send("make").await?;
        asked.recv().await.unwrap().1.send(Decision::Accept.into()).unwrap();
        assert_eq!(turn.finish().await?.text, "Ran");
    }
    assert_eq!(control.calls_of("approve").await?.len(), 3);

    // A crash ends the wait, and the next runtime's request is a new one.
    let turn = thread.send("make").await?;
    let (_, mut answer) = asked.recv().await.context("not asked")?;
    lab.runtime_process()?.kill();
    answer.closed().await;
    assert_eq!(turn.finish().await.unwrap_err().code(), ErrorCode::TransportClosed);
    let turn = thread.send("make").await?;
    asked.recv().await.unwrap().1.send(Decision::Reject.into()).unwrap();
    assert_eq!(turn.finish().await?.text, "Refused");
    Ok(ade.dispose().await?)
}

/// The reply to a request whose first answer the runtime refuses.
async fn reply_after_a_failed_answer(lab: &Lab, options: OpenOptions) -> Result<String> {
    script(lab).await?;
    lab.script(|s| s.answer("approve", Answer::error("The database is locked.").times(1))).await?;
    let ade = lab.builder().start().await?;
    let reply = say(&ade.threads().open("a", options).await?, "make").await?;
    assert_eq!(lab.control().await?.calls_of("approve").await?.len(), 2);
    ade.dispose().await?;
    Ok(reply)
}

async fn a_decision_that_fails_once_is_given_again(lab: Lab) -> Result<()> {
    let (options, mut asked) = relay(lab.options());
    let decide = async { asked.recv().await.unwrap().1.send(Decision::Accept.into()).unwrap() };
    let (reply, ()) = tokio::join!(reply_after_a_failed_answer(&lab, options), decide);
    assert_eq!(reply?, "Ran");
    assert!(asked.is_empty(), "the handler was asked again");
    Ok(())
}

async fn a_timeouts_rejection_that_fails_once_is_given_again(lab: Lab) -> Result<()> {
    let stuck = lab.options().on_request(|_, _| pending::<Decision>()).request_timeout(SHORT);
    assert_eq!(reply_after_a_failed_answer(&lab, stuck).await?, "Refused");
    Ok(())
}

async fn an_answer_that_keeps_failing_fails_the_turn(lab: Lab) -> Result<()> {
    script(&lab).await?;
    lab.script(|script| script.answer("approve", Answer::error("The database is locked."))).await?;
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().on_request(accept)).await?;
    let failure = thread.send("make").await?.finish().await.unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::FailedTurn, "{failure}");
    assert_eq!(lab.control().await?.calls_of("approve").await?.len(), 3);

    assert_next_turn_is_clean(&thread).await?;
    assert!(thread.pending_approvals().await?.is_empty());
    Ok(ade.dispose().await?)
}

/// No event settles these requests, so only the runtime's list tells whether they are open.
async fn is_dropped_with_its_turn_unless_the_request_lasts(lab: Lab) -> Result<()> {
    let plan = json!({"type": "approval_request", "itemId": "plan", "requestKind": "plan_approval", "turnId": "$TURN"});
    lab.script(|script| script.on("plan", Reply::new().event(plan).hold())).await?;
    let ade = lab.builder().start().await?;
    let (options, mut asked) = relay(lab.options());
    let thread = ade.threads().open("a", options).await?;
    let control = lab.control().await?;
    let list =
        || Answer::result(json!({"requests": [{"itemId": "plan", "kind": "plan_approval"}]}));
    let mut run = async |list| {
        control.answer("pendingInputs", list).await?;
        let turn = thread.send("plan").await?;
        let (_, answer) = asked.recv().await.context("not asked")?;
        lab.release().await?;
        turn.finish().await?;
        anyhow::Ok(answer)
    };

    run(list().times(1)).await?.closed().await;
    let answer = run(list()).await?;
    control.wait_for_calls("pendingInputs", 4).await?;
    answer.send(Decision::Cancel.into()).unwrap();
    assert_eq!(control.wait_for_calls("respondToInput", 1).await?[0]["decision"], "cancel");
    Ok(ade.dispose().await?)
}

async fn a_list_in_flight_is_corrected(lab: Lab) -> Result<()> {
    script(&lab).await?;
    let (ade, thread) = lab.open("a").await?;
    let control = lab.control().await?;
    let mut turn = thread.send("make").await?;
    let request = next_request(&mut turn).await?;
    control.wait_for_calls("pendingInputs", 1).await?;
    control.answer("pendingInputs", Answer::hold_reply().times(1)).await?;
    let answer_meanwhile = async {
        control.wait_for_hold().await?;
        thread.approve(&request.item_id, Decision::AcceptAlways).await?;
        anyhow::Ok(control.release().await?)
    };
    let (listed, answered) = tokio::join!(thread.pending_approvals(), answer_meanwhile);
    assert_eq!((listed?, answered?), (vec![], 1));
    assert_eq!(control.calls_of("approve").await?[0]["decision"], "accept");
    Ok(ade.dispose().await?)
}

async fn works_without_the_newer_actions(lab: Lab) -> Result<()> {
    script(&lab).await?;
    lab.script(|s| s.without_action("pendingInputs").without_action("respondToInput")).await?;
    let (ade, thread) = lab.open("a").await?;
    let mut turn = thread.send("{{question}}").await?;
    let question = next_request(&mut turn).await?;
    assert!(!thread.pending_approvals().await?[0].answerable);
    let refusal = thread.respond(&question.item_id, Decision::Accept).await.unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::Unsupported);
    turn.interrupt().await?;

    ade.threads().open("a", OpenOptions::new().on_request(accept)).await?;
    assert_eq!(say(&thread, "make").await?, "Ran");
    Ok(ade.dispose().await?)
}
