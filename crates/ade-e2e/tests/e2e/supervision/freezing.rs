//! A runtime or a provider that is still there, and does nothing.

use std::time::Duration;

use ade_e2e::suite::only_waits_now;
use ade_e2e::{Agent, Backends, Lab, Process, Scenario};
use ade_mock::Cue;
use ade_sdk::{Ade, Error, ErrorCode, ErrorKind, OpenOptions, Provider, Thread, Turn, TurnStatus};
use anyhow::{Context, Result};

use crate::support::{MOCKS, REAL, assert_next_turn_is_clean, eventually, held_turn, say, signal};

/// Enough for the minute in which a freeze is noticed unasked, and for the starts around it.
const UNASKED: Duration = Duration::from_secs(180);
/// Too short for that minute, so only the interrupt can have ended the turn.
const ASKED: Duration = Duration::from_secs(60);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, a_frozen_runtime_is_replaced).limit(UNASKED).mostly_waits(),
        Scenario::new(REAL, an_interrupt_finds_a_frozen_runtime).limit(ASKED),
        Scenario::new(MOCKS, an_interrupt_finds_a_frozen_runtime).limit(ASKED / 2),
        Scenario::new(REAL, frozen_providers_are_told_from_slow_models)
            .limit(UNASKED)
            .mostly_waits(),
        Scenario::new(Backends::REAL, an_interrupt_finds_a_frozen_provider).limit(ASKED),
    ]
}

async fn freeze(process: &Process) -> Result<()> {
    signal("STOP", &process.pid.to_string()).await
}

async fn until_gone(lab: &Lab, process: &Process) {
    eventually(async || lab.processes().unwrap().iter().all(|one| one.pid != process.pid)).await;
}

#[track_caller]
fn assert_frozen(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Frozen, "{error}");
    assert_eq!(error.reply().unwrap().text, Cue::HOLDING);
}

/// Freezes the runtime mid-turn, and does `meanwhile`. The client has no `auto_restart`.
async fn outlives_a_frozen_runtime(lab: Lab, meanwhile: impl AsyncFnOnce(&Turn)) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (turn, runtime) = (held_turn(&thread).await?, lab.runtime_process()?);
    freeze(&runtime).await?;
    meanwhile(&turn).await;
    let error = turn.finish().await.unwrap_err();
    assert_frozen(&error);
    assert_eq!(error.code(), ErrorCode::TransportClosed);

    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    until_gone(&lab, &runtime).await;
    Ok(ade.dispose().await?)
}

async fn a_frozen_runtime_is_replaced(lab: Lab) -> Result<()> {
    outlives_a_frozen_runtime(lab, async |_| only_waits_now()).await
}

async fn an_interrupt_finds_a_frozen_runtime(lab: Lab) -> Result<()> {
    outlives_a_frozen_runtime(lab, async |turn| drop(turn.interrupt().await)).await
}

/// The child of the runtime that runs the thread's turn.
fn provider_of(lab: &Lab, thread: &Thread) -> Result<Process> {
    let (runtime, processes) = (lab.runtime_process()?.pid, lab.processes()?);
    let is_it = |process: &&Process| match thread.model().provider {
        // Threads share its server.
        Provider::OpenCode => process.command.iter().any(|word| word == "serve"),
        _ => process.session_id == Some(thread.id()),
    };
    let mut children = processes.iter().filter(|process| process.parent == Some(runtime));
    children.find(is_it).cloned().with_context(|| format!("no provider is among {processes:#?}"))
}

async fn held_on(ade: &Ade, agent: Agent, role: &str) -> Result<(Thread, Turn)> {
    let options = OpenOptions::new().model(Provider::from(agent.name()), agent.model_id());
    let thread = ade.threads().open(&format!("{role} {}", agent.name()), options).await?;
    let turn = held_turn(&thread).await?;
    Ok((thread, turn))
}

/// The providers share one wait. The slow turns have been silent for longer than the frozen ones.
async fn frozen_providers_are_told_from_slow_models(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (runtime, mut slow, mut frozen) = (lab.runtime_process()?, Vec::new(), Vec::new());
    let agents = [Agent::Codex, Agent::Claude];
    for agent in agents {
        slow.push(held_on(&ade, agent, "slow").await?.1);
    }
    for agent in agents {
        let (thread, turn) = held_on(&ade, agent, "frozen").await?;
        let provider = provider_of(&lab, &thread)?;
        freeze(&provider).await?;
        frozen.push((thread, turn, provider));
    }

    only_waits_now();
    for (thread, turn, provider) in frozen {
        assert_frozen(&turn.finish().await.unwrap_err());
        until_gone(&lab, &provider).await;
        assert_next_turn_is_clean(&thread).await?;
    }
    lab.model().release();
    for turn in slow {
        assert_eq!(turn.finish().await?.text, [Cue::HOLDING, Cue::RELEASED].concat());
    }
    assert_eq!(lab.runtime_process()?.pid, runtime.pid);
    Ok(ade.dispose().await?)
}

async fn an_interrupt_finds_a_frozen_provider(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    let provider = provider_of(&lab, &thread)?;
    freeze(&provider).await?;
    drop(turn.interrupt().await);
    match turn.finish().await {
        Ok(reply) => assert_eq!(reply.status, TurnStatus::Interrupted),
        Err(error) => assert_frozen(&error),
    }
    until_gone(&lab, &provider).await;
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}
