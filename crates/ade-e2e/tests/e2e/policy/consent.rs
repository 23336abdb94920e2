//! "Always allow" means what was shown, in that thread alone.

use ade_e2e::{Backends, Lab, Scenario};
use ade_sdk::{Decision, ErrorCode, Event, Fallback, PermissionPolicy, Permissions, ToolDecision};
use anyhow::{Context, Result};

use super::support::{Seen, answering, commands, escalate};
use crate::support::CURRENT;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, always_means_that_very_call).shares_runtime(),
        Scenario::new(CURRENT, no_answer_overtakes_the_clients_own),
    ]
}

async fn always_means_that_very_call(lab: Lab) -> Result<()> {
    let (ade, asked) = (lab.builder().start().await?, Seen::new());
    let options =
        lab.options().cwd(lab.project()).permissions(PermissionPolicy::new(Fallback::Ask));
    let always = answering(options.clone(), Decision::AcceptAlways, &asked);
    let thread = ade.threads().open("a", always).await?;
    escalate(&thread, "touch c").await?;
    assert_eq!(commands(asked.take()), ["touch c"]);

    let never = answering(options, Decision::Reject, &asked);
    let thread = ade.threads().open("a", never.clone()).await?;
    let (kept, made) = (lab.project().join("a"), lab.project().join("c"));
    std::fs::write(&kept, "")?;
    assert_eq!(std::fs::remove_file(&made).is_ok(), lab.backend().is_real());
    for command in ["touch c", "rm a", "touch c; rm a"] {
        escalate(&thread, command).await?;
    }
    assert_eq!(commands(asked.take()), ["rm a", "touch c; rm a"]);
    assert!(kept.exists() && made.exists() == lab.backend().is_real());
    escalate(&ade.threads().open("b", never.clone()).await?, "touch c").await?;
    assert_eq!(commands(asked.take()), ["touch c"]);

    let allowed = thread.always_allowed().await?;
    assert_eq!(commands(allowed.clone()), ["touch c"]);
    assert!(thread.revoke(&allowed[0]).await? && !thread.revoke(&allowed[0]).await?);
    escalate(&thread, "touch c").await?;
    assert_eq!(commands(asked.take()), ["touch c"]);
    if lab.backend().is_real() {
        return Ok(ade.dispose().await?);
    }

    // It outlasts the client, and goes with the key.
    let always = answering(never.clone(), Decision::AcceptAlways, &asked);
    escalate(&ade.threads().open("a", always).await?, "touch d").await?;
    ade.dispose().await?;
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(commands(thread.always_allowed().await?), ["touch d"]);
    ade.threads().delete("a").await?;
    assert_eq!(ade.threads().open("a", never).await?.always_allowed().await?, []);
    Ok(ade.dispose().await?)
}

/// A view or a web request can know a request's id from the raw events.
async fn no_answer_overtakes_the_clients_own(lab: Lab) -> Result<()> {
    let (ade, (decide, decision)) =
        (lab.builder().start().await?, tokio::sync::watch::channel(None));
    let options = lab.options().permissions(Permissions::AlwaysAllow).before_tool(move |_, _| {
        let mut decision = decision.clone();
        async move { decision.wait_for(Option::is_some).await.unwrap().clone().unwrap() }
    });
    let thread = ade.threads().open("a", options).await?;
    for (verdict, is_taken) in
        [(ToolDecision::Refuse("No.".into()), false), (ToolDecision::Ask, true)]
    {
        decide.send_replace(None);
        let mut events = thread.events();
        let turn = thread.send("{{shell echo ran}}").await?;
        let id = loop {
            if let Event::ApprovalRequest(it) = events.next().await.context("no request")?.event() {
                break it.item_id.clone();
            }
        };
        assert_eq!(thread.pending_approvals().await?, []);
        let deciding = async { decide.send_replace(Some(verdict)) };
        let (answer, _) = tokio::join!(biased; thread.approve(&id, Decision::Accept), deciding);
        let refusal = answer.err().map(|error| error.code());
        assert_eq!(refusal, (!is_taken).then_some(ErrorCode::ApprovalNotFound));
        assert_eq!(!turn.finish().await?.text.contains("denied"), is_taken);
    }
    Ok(ade.dispose().await?)
}
