//! Changing a thread's model and effort.

use ade_e2e::{Agent, Lab, Scenario};
use ade_sdk::session::Enforcement;
use ade_sdk::{
    ErrorCode, ErrorKind, Event, Fallback, McpServer, Message, ModelChange, ModelSelection,
    OpenOptions, PermissionPolicy, Provider, Thread, TurnStatus, Update,
};
use anyhow::Result;

use super::support::{calls, forget, refused, so_far, stored};
use crate::support::{EVERY_RUNTIME, MOCKS, REAL, say, warnings};

const OTHER_CODEX: &str = "openai/gpt-5.6-sol";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, a_conversation_moves_through_every_provider)
            .shares_runtime()
            .starts_opencode(),
        Scenario::new(REAL, effort_and_fast_mode_go_off_again).shares_runtime(),
        Scenario::new(MOCKS, a_switch_is_stored_and_heeds_other_clients),
    ]
}

async fn a_conversation_moves_through_every_provider(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let options = lab.options().permissions(PermissionPolicy::new(Fallback::Deny));
    let thread = ade.threads().open("a", options.instructions("Speak of ferries.")).await?;
    say(&thread, "My berth is 4").await?;

    let turn = thread.send("first {{hold}}").await?;
    let effort = Update::new().reasoning_effort("high");
    refused(thread.set_model(OTHER_CODEX).await, ErrorCode::TurnInFlight, "turn");
    refused(thread.update(effort.clone()).await, ErrorCode::TurnInFlight, "turn");
    refused(thread.update(Update::new().fast_mode(true)).await, ErrorCode::TurnInFlight, "turn");
    lab.wait_for_hold().await?;
    thread.update(effort.force(true)).await?;
    lab.release().await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Completed);
    refused(thread.set_model("no-such-model").await, ErrorCode::RpcError, "no-such-model");
    thread.update(Update::new().fast_mode(true)).await?;
    assert!(thread.summary().await?.fast_mode);
    thread.update(Update::new().fast_mode(false)).await?;

    let stops = [
        (OTHER_CODEX, Agent::Codex),
        (Agent::Claude.model_id(), Agent::Claude),
        (Agent::OpenCode.model_id(), Agent::OpenCode),
        (Agent::Codex.model_id(), Agent::Codex),
    ];
    for (id, agent) in stops {
        let model = switch_by_force(&lab, &thread, id).await?;
        assert_eq!((model.model_id.as_str(), model.provider.as_str()), (id, agent.name()));
        assert_eq!(thread.capabilities().permissions.unwrap().level, Enforcement::Enforced);
        assert_eq!(stored(&lab)?["a"]["modelId"], id);
        let reply = say(&thread, "{{recall}}").await?;
        assert!(reply.contains("My berth is 4"), "{id}: {reply}");
        if lab.backend().is_real() {
            let request = lab.model().requests().pop().unwrap();
            assert!(request.agent == agent && model.model.ends_with(&request.model), "{model:?}");
            assert!(request.contains("Speak of ferries."), "{id}");
            assert!(id != OTHER_CODEX || request.body["reasoning"]["effort"] == "high");
        }
    }

    for effort in [Some("low"), None] {
        thread.update(Update::new().reasoning_effort(effort)).await?;
        let unknown = thread.update(Update::new().title("Never").reasoning_effort("utmost")).await;
        refused(unknown, ErrorCode::InvalidOption, "utmost");
        let summary = thread.summary().await?;
        assert_eq!(summary.reasoning_effort.as_deref(), effort);
        assert_ne!(summary.title.as_deref(), Some("Never"));
    }
    // A message's effort lasts as an update's does.
    for (key, effort) in [("high", Some("high")), ("medium", None)] {
        say(&thread, Message::new("Hi").reasoning_effort(effort)).await?;
        let fork = ade.threads().fork("a", key).await?;
        assert_eq!(fork.summary().await?.reasoning_effort.as_deref(), Some(key));
    }
    Ok(ade.dispose().await?)
}

async fn effort_and_fast_mode_go_off_again(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let asked = async |message: Message| {
        say(&thread, message).await.unwrap();
        let body = lab.model().requests().pop().unwrap().body.clone();
        (body["reasoning"]["effort"].clone(), body["service_tier"].clone())
    };
    let usual = asked("Hi".into()).await;
    thread.update(Update::new().fast_mode(true)).await?;
    let (effort, tier) = asked(Message::new("Hi").reasoning_effort("high")).await;
    assert!(effort == "high" && tier != usual.1, "{effort} {tier}");
    thread.update(Update::new().fast_mode(false)).await?;
    assert_eq!(asked(Message::new("Hi").reasoning_effort(None)).await, usual);

    thread.set_model(Agent::Claude.model_id()).await?;
    refused(thread.update(Update::new().fast_mode(true)).await, ErrorCode::Unsupported, "fast");
    Ok(ade.dispose().await?)
}

async fn switch_by_force(lab: &Lab, thread: &Thread, id: &str) -> Result<ModelSelection> {
    let mut status = thread.status_events();
    let turn = thread.send(format!("before {id} {{{{hold}}}}")).await?;
    lab.wait_for_hold().await?;
    let model = thread.set_model(ModelChange::new(id).force(true)).await?;
    let ended = refused(turn.finish().await, ErrorCode::RpcError, "forced switch");
    assert_eq!((ended.kind(), &model), (ErrorKind::FailedTurn, &thread.model()));

    let events = so_far(&mut status);
    let mut events = events.iter().map(|envelope| envelope.event());
    assert!(events.any(|event| matches!(event, Event::Done(_))), "{id}");
    let reports = events.find_map(|event| match event {
        Event::CapabilitiesChanged(reports) => Some(reports),
        _ => None,
    });
    assert_eq!(reports.unwrap().permission_capability, thread.capabilities().permissions);
    Ok(model)
}

async fn a_switch_is_stored_and_heeds_other_clients(lab: Lab) -> Result<()> {
    let (ade, other) = (lab.builder().start().await?, lab.builder().start().await?);
    let options = lab.options().mcp_server("notes", McpServer::stdio("notes"));
    let thread = ade.threads().open("a", options).await?;
    let turn = other.threads().resume("a").await?.send("{{hold}}").await?;
    refused(thread.set_model(OTHER_CODEX).await, ErrorCode::TurnInFlight, "turn");
    turn.interrupt().await?;
    other.dispose().await?;

    let model = thread.set_model(" claude-sonnet-5 ").await?;
    assert_eq!(model.model_id, Agent::Claude.model_id());
    assert_eq!(model.display_name.as_deref(), Some("Claude Sonnet 5"));
    assert_eq!(warnings(&["Claude refuses"]), 0);
    thread.update(Update::new().reasoning_effort("low")).await?;

    forget(&lab, &thread).await?;
    let thread = ade.threads().open("a", OpenOptions::new()).await?;
    assert_eq!((thread.model().provider, thread.model()), (Provider::Claude, model));
    let create = calls(&lab, "create").await?.pop().unwrap();
    assert!(create["reasoningEffort"] == "low" && create["title"] == "{{hold}}", "{create}");
    thread.update(Update::new().reasoning_effort(None)).await?;
    assert_eq!(thread.summary().await?.reasoning_effort, None);
    assert_eq!(stored(&lab)?["a"].get("reasoningEffort"), None);
    Ok(ade.dispose().await?)
}
