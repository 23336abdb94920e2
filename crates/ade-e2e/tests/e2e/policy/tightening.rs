//! Permissions get stricter and never looser, and follow a thread wherever it goes.

use std::process::Stdio;

use ade_e2e::raw::RawRuntime;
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
        Scenario::new(REAL, they_hold_on_the_next_provider).shares_runtime().starts_opencode(),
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
    // Claude is starting as this one gets stricter.
    ade.threads().open("hasty", with(Permissions::AlwaysAllow)).await?;
    shell(&ade.threads().open("hasty", with(Permissions::ToolsOnly)).await?, "touch second")
        .await?;
    assert!(!file("second").exists());
    let kept = ade.threads().open("kept", with(Permissions::ToolsOnly)).await?.id();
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
    ade.dispose().await?;

    // It has no launchers either, and nobody gives consent. OpenCode asks there as it does here.
    if lab.agent() != Agent::OpenCode {
        let mut runtime = RawRuntime::spawn(&lab, Stdio::null)?;
        let mut raw = runtime.connect().await?;
        raw.handshake().await?;
        raw.subscribe().await?;
        let told = raw.turn(&kept, "{{shell touch third}}").await?.text();
        assert!(!file("third").exists(), "{told}");
        runtime.stop().await?;
    }
    Ok(())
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
    refused(
        ade.threads().open("a", stricter.clone()).await,
        ErrorCode::TurnInFlight,
        "other rules",
    );
    assert_eq!(stored(&lab)?["a"]["permissionPreset"], "default");
    let other = ade_sdk::Ade::builder(lab.home()).attach(lab.socket()?).start().await?;
    let limited = other.threads().open("a", lab.options().max_tool_calls(1)).await;
    refused(limited, ErrorCode::TurnInFlight, "unseen");
    other.dispose().await?;
    turn.interrupt().await?;

    // A time limit is for those who are asked.
    let hasty = PermissionPolicy::new(Fallback::Ask).allow_tool("Bash");
    let hasty = lab.options().permissions(hasty).request_timeout(std::time::Duration::ZERO);
    assert!(
        !shell(&ade.threads().open("hasty", hasty).await?, "touch a").await?.contains("denied")
    );

    let by_arguments = PermissionPolicy::new(Fallback::Ask).deny_tool("Bash(rm *)");
    let unmatched = ade.threads().open("b", lab.options().permissions(by_arguments)).await;
    refused(unmatched, ErrorCode::InvalidOption, "before_tool");

    let others = [lab.options().budget(Budget::tokens(900)), lab.options().max_tool_calls(9)];
    for (key, options) in ["a", "b", "c"].into_iter().zip([stricter].into_iter().chain(others)) {
        let thread = ade.threads().open(key, options.clone()).await?;
        if lab.backend().is_old() {
            refused(thread.continue_on_alternate().await, ErrorCode::Unsupported, "accept_less");
        }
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
    let (note, (leave, is_left)) = (asked.adder(), tokio::sync::watch::channel(false));
    let refusing = free.clone().before_tool(move |_, call| {
        note(call);
        // The other client has all the time that it needs.
        let mut is_left = is_left.clone();
        async move {
            is_left.wait_for(|it| *it).await.unwrap();
            ade_sdk::ToolDecision::Refuse("No.".into())
        }
    });
    let (watched, loose) =
        (ade.threads().open("watched", refusing).await?, ade.threads().open("loose", free).await?);
    let second = ade_sdk::Ade::builder(lab.home()).attach(lab.socket()?);
    let second = second.after_tool(async |_| ()).start().await?;
    let onlooker = lab.options().on_request(move |_, _| {
        leave.send_replace(true);
        async { None }
    });
    second.threads().open("watched", onlooker).await?;
    assert!(shell(&watched, "touch a").await?.contains("denied"));
    assert_eq!(commands(asked.take()), ["touch a"]);

    // Its own watch ends with it, and its stricter permissions do not.
    say(&second.threads().open("loose", lab.options().max_tool_calls(1)).await?, "Hello").await?;
    assert!(!shell(&loose, "touch a").await?.contains("denied"));
    second.threads().open("loose", lab.options().permissions(Permissions::ReadOnly)).await?;
    second.dispose().await?;
    loose.set_model(Agent::Claude.model_id()).await?;
    assert!(shell(&loose, "touch a").await?.contains("denied"));
    Ok(ade.dispose().await?)
}
