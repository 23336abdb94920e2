//! Permissions get stricter and never looser, and follow a thread wherever it goes.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{Budget, Decision, ErrorCode, Fallback, PermissionPolicy, Permissions};
use anyhow::Result;
use serde_json::json;

use super::support::{Seen, answering, commands, create, escalate, read, shell};
use crate::support::{MOCKS, REAL, held_turn, say};
use crate::threads::support::{refused, stored};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL, a_key_takes_stricter_permissions_for_good),
        Scenario::new(REAL, they_hold_on_the_next_provider).starts_opencode(),
        Scenario::new(MOCKS, what_cannot_hold_is_refused),
        Scenario::new(MOCKS, another_client_loosens_nothing),
    ]
}

async fn a_key_takes_stricter_permissions_for_good(lab: Lab) -> Result<()> {
    let (ade, file) = (lab.builder().start().await?, |name: &str| lab.project().join(name));
    let with = |permissions: Permissions| lab.options().cwd(lab.project()).permissions(permissions);
    let thread = ade.threads().open("a", with(Permissions::AlwaysAllow)).await?;
    shell(&thread, "echo Its words > first").await?;

    for (name, given) in [("one", Permissions::ReadOnly), ("two", Permissions::AlwaysAllow)] {
        let thread = ade.threads().open("a", with(given)).await?;
        escalate(&thread, "touch second").await?;
        create(&thread, &file("second")).await?;
        assert!(!file("second").exists());
        // Claude reads no file twice.
        std::fs::copy(file("first"), file(name))?;
        assert!(read(&thread, &file(name)).await?.contains("Its words"));
    }
    // The TypeScript client knows no such preset, and finds a policy that allows nothing.
    let record = stored(&lab)?["a"].take();
    assert_eq!(record["permissionPolicy"]["fallback"], "deny");
    assert!(
        record["permissionPolicy"]["allowedTools"].is_null()
            && record["permissionPreset"].is_null()
    );

    let thread =
        ade.threads().open("a", with(PermissionPolicy::new(Fallback::Deny).into())).await?;
    assert!(!read(&thread, &file("first")).await?.contains("Its words"));
    assert!(say(&thread, "{{recall}}").await?.contains("echo Its words"));
    Ok(ade.dispose().await?)
}

async fn they_hold_on_the_next_provider(lab: Lab) -> Result<()> {
    let (ade, asked) = (lab.builder().start().await?, Seen::new());
    let options = answering(lab.options().cwd(lab.project()), Decision::Accept, &asked);
    let plain = ade.threads().open("plain", options.clone()).await?;
    let reader = ade.threads().open("reader", options.permissions(Permissions::ReadOnly)).await?;
    std::fs::write(lab.project().join("file"), "Its words")?;
    say(&plain, "Hello").await?;
    plain.set_model(Agent::Claude.model_id()).await?;
    shell(&plain, "touch allowed").await?;
    assert_eq!(commands(asked.take()), ["touch allowed"]);
    assert!(lab.project().join("allowed").exists());

    for agent in [Agent::Claude, Agent::OpenCode, Agent::Codex] {
        reader.set_model(agent.model_id()).await?;
        escalate(&reader, "touch barred").await?;
        create(&reader, &lab.project().join("barred")).await?;
        assert!(!lab.project().join("barred").exists() && asked.take().is_empty(), "{agent:?}");
        assert!(read(&reader, &lab.project().join("file")).await?.contains("Its words"));
    }
    Ok(ade.dispose().await?)
}

async fn what_cannot_hold_is_refused(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    let stricter = lab.options().permissions(Permissions::ToolsOnly);
    refused(ade.threads().open("a", stricter.clone()).await, ErrorCode::TurnInFlight, "looser");
    assert_eq!(stored(&lab)?["a"]["permissionPreset"], "default");
    turn.interrupt().await?;

    let by_arguments = PermissionPolicy::new(Fallback::Ask).deny_tool("Bash(rm *)");
    let unmatched = ade.threads().open("b", lab.options().permissions(by_arguments)).await;
    refused(unmatched, ErrorCode::InvalidOption, "before_tool");

    let others = [lab.options().budget(Budget::tokens(900)), lab.options().max_tool_calls(9)];
    for (key, options) in ["a", "b", "c"].into_iter().zip([stricter].into_iter().chain(others)) {
        let thread = ade.threads().open(key, options.clone()).await?;
        refused(thread.continue_on_alternate().await, ErrorCode::Unsupported, "accept_less");
        ade.threads().open(key, options.accept_less(true)).await?;
        refused(thread.continue_on_alternate().await, ErrorCode::RpcError, "no_live_usage_limit");
    }
    let control = lab.control().await?;
    let sent = control.calls_of("create").await?.pop().unwrap()["permissionPolicy"].take();
    assert_eq!((&sent["fallback"], &sent["allowedTools"]), (&json!("ask"), &json!(null)));
    Ok(ade.dispose().await?)
}

async fn another_client_loosens_nothing(lab: Lab) -> Result<()> {
    let (ade, asked) = (lab.builder().start().await?, Seen::new());
    let free = lab.options().permissions(Permissions::AlwaysAllow);
    let note = asked.adder();
    let refusing = free.clone().before_tool(move |_, call| {
        note(call);
        async { ade_sdk::ToolDecision::Refuse("No.".into()) }
    });
    let (watched, loose) =
        (ade.threads().open("watched", refusing).await?, ade.threads().open("loose", free).await?);
    let second = ade_sdk::Ade::builder(lab.home()).attach(lab.socket()?).start().await?;
    let _onlooker = second.threads().resume("watched").await?;
    assert!(shell(&watched, "touch a").await?.contains("denied"));
    assert_eq!(commands(asked.take()), ["touch a"]);

    second.threads().open("loose", lab.options().permissions(Permissions::ReadOnly)).await?;
    second.dispose().await?;
    assert!(shell(&loose, "touch a").await?.contains("denied"));
    Ok(ade.dispose().await?)
}
