//! Approvals and questions on each provider, by hand and by a handler, with their effect.

use std::path::Path;
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::transcript::RequestState::{Accepted, Pending, Rejected};
use ade_sdk::{
    Ade, Decision, ErrorCode, ErrorKind, Fallback, OpenOptions, PermissionPolicy, Response,
    TurnStatus,
};
use anyhow::Result;

use super::view::Screen;
use super::{ask, controls, next_request};
use crate::support::say;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, are_answered_by_hand_and_by_a_handler).shares_runtime(),
        Scenario::new(Backends::REAL.only(&[Agent::Claude]), a_plan_is_rejected_then_accepted)
            .shares_runtime(),
    ]
}

/// Needs consent on every provider, and just once.
fn touch(file: &str) -> String {
    format!("{{{{escalate touch {file}}}}}")
}

/// Typed answers and the controls are tried here too, which spares the real runtime a start.
async fn are_answered_by_hand_and_by_a_handler(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let policy = PermissionPolicy::new(Fallback::Ask);
    let options = lab.options().permissions(policy).cwd(lab.project()).title("Named");
    // Or the client would not even ask for a move to another account.
    let options = options.accept_less(true);
    let thread = ade.threads().open("a", options).await?;
    let mut screen = Screen::of(&thread).await?;
    let has_run = |file: &str| Path::exists(&lab.project().join(file));
    // The mock runs no command.
    let can_run = lab.backend().is_real();

    for (file, decision) in [("rejected", Decision::Reject), ("accepted", Decision::Accept)] {
        let mut turn = thread.send(touch(file)).await?;
        let id = next_request(&mut turn).await?.item_id;
        let pending = thread.pending_approvals().await?;
        assert_eq!(Vec::from_iter(pending.iter().map(|one| &one.item_id)), [&id]);
        assert!(pending[0].answerable && !pending[0].request_kind.is_question());
        assert_eq!(pending[0].provider.as_str(), lab.provider());
        assert!(pending[0].detail.to_string().contains(&format!("touch {file}")));
        assert_eq!(Screen::of(&thread).await?.requests().last(), Some(&(Pending, true)));

        let unknown = thread.approve("unknown", Decision::Accept).await;
        assert_eq!(unknown.unwrap_err().code(), ErrorCode::ApprovalNotFound);
        let (first, second) =
            tokio::join!(thread.approve(&id, decision), thread.approve(&id, decision));
        assert_eq!(first.is_ok(), second.is_err(), "exactly one answer counts");
        assert_eq!(first.and(second).unwrap_err().code(), ErrorCode::ApprovalNotFound);
        assert_eq!(turn.finish().await?.status, TurnStatus::Completed);
        assert_eq!(has_run(file), can_run && decision == Decision::Accept);
    }

    let mut turn = thread.send("{{question}}").await?;
    let id = next_request(&mut turn).await?.item_id;
    let misuse = thread.approve(&id, Decision::Accept).await;
    assert_eq!(misuse.unwrap_err().code(), ErrorCode::InvalidOption);
    let question = &thread.pending_approvals().await?[0].questions[0];
    let stray = thread.respond(&id, Response::new(Decision::Accept).answer("hue", "Blue")).await;
    assert_eq!(stray.unwrap_err().code(), ErrorCode::InvalidOption);
    thread.respond(&id, Response::new(Decision::Accept).answer(&question.id, "Blue")).await?;
    assert!(turn.finish().await?.text.contains("Blue"));

    let unattended = thread.ask::<u8>(touch("unattended")).await;
    assert_eq!(unattended.unwrap_err().kind(), ErrorKind::InputRequired);
    assert_eq!(thread.pending_approvals().await?, []);

    a_timeout_and_a_cancel_refuse(&lab, &ade).await?;

    // A handler gets the request that is open already, and the later ones.
    let mut turn = thread.send(touch("refused")).await?;
    next_request(&mut turn).await?;
    let handler = OpenOptions::new().on_request(|_, request| async move {
        match request.detail.to_string().contains("refused") {
            true => Response::new(Decision::Reject).text("Not that file."),
            false => Decision::AcceptAlways.into(),
        }
    });
    ade.threads().open("a", handler).await?;
    let refused = turn.finish().await?.text;
    let is_real_claude = can_run && lab.agent() == Agent::Claude;
    assert_eq!(refused.contains("Not that file."), is_real_claude, "{refused}");
    say(&thread, &touch("allowed")).await?;
    assert_eq!(["allowed", "unattended", "refused"].map(has_run), [can_run, false, false]);

    ask::corrects_a_wrong_answer(&lab, &thread).await?;
    controls::knows_what_the_provider_lacks(&lab, &thread).await?;

    screen.shows(ask::CORRECTED).await?;
    let states: Vec<_> = screen.requests().into_iter().map(|(state, _)| state).collect();
    assert_eq!(
        [&states[..3], &states[4..]].concat(),
        [Rejected, Accepted, Accepted, Rejected, Accepted]
    );
    assert!(![Pending, Accepted].contains(&states[3]), "{states:?}");
    let reloaded = Screen::of(&thread).await?;
    assert_eq!((reloaded.replies(), reloaded.requests()), (screen.replies(), screen.requests()));
    match lab.agent() {
        Agent::Claude => controls::stops_a_claude_task(&lab, &thread).await?,
        Agent::Codex => controls::rescues_a_codex_turn(&lab, &ade, &thread).await?,
        Agent::OpenCode => {}
    }
    Ok(ade.dispose().await?)
}

async fn a_timeout_and_a_cancel_refuse(lab: &Lab, ade: &Ade) -> Result<()> {
    let ask = PermissionPolicy::new(Fallback::Ask);
    let timed = ask.clone().approval_timeout(Duration::from_millis(20));
    for (key, policy, answer) in [("late", timed, None), ("cancelled", ask, Some(Decision::Cancel))]
    {
        let options = lab.options().permissions(policy).cwd(lab.project()).title("Named");
        let thread = ade.threads().open(key, options).await?;
        let mut turn = thread.send(touch(key)).await?;
        let id = next_request(&mut turn).await?.item_id;
        if let Some(decision) = answer {
            thread.approve(&id, decision).await?;
        }
        let ends_the_turn = answer.is_some() && lab.agent() == Agent::Codex;
        let status = if ends_the_turn { TurnStatus::Interrupted } else { TurnStatus::Completed };
        assert_eq!(turn.finish().await?.status, status);
        assert!(!lab.project().join(key).exists());
    }
    Ok(())
}

async fn a_plan_is_rejected_then_accepted(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let options = lab.options().permissions(PermissionPolicy::new(Fallback::Ask));
    let thread = ade.threads().open("a", options).await?;
    say(&thread, "{{tool builtin EnterPlanMode {} }}").await?;
    for (decision, told) in [(Decision::Reject, "rejected"), (Decision::Accept, "approved")] {
        let mut turn = thread.send(r#"{{tool builtin ExitPlanMode {"plan":"Paint it"} }}"#).await?;
        let id = next_request(&mut turn).await?.item_id;
        let plan = &thread.pending_approvals().await?[0];
        assert_eq!((plan.request_kind.as_str(), &*plan.description), ("plan_approval", "Paint it"));
        thread.respond(&id, decision).await?;
        let reply = turn.finish().await?.text;
        assert!(reply.contains(told), "{reply}");
    }
    Ok(ade.dispose().await?)
}
