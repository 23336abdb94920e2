//! `retry` and `edit_last`, whether or not the runtime can roll the provider back.

use ade_e2e::{Agent, Backends, Lab, Runtime, Scenario};
use ade_sdk::event::ContinuationReason;
use ade_sdk::{ErrorCode, Event};
use anyhow::Result;

use super::{export, messages, reasons, recall};
use crate::support::{MOCKS, held_turn, say, until_idle};
use crate::threads::support::so_far;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, retry_and_edit).shares_runtime(),
        Scenario::new(MOCKS, another_client_follows_the_key),
        // Only this runtime gives a queued message of OpenCode's a turn of its own.
        Scenario::new(
            Backends::of(&[Runtime::MockOld]).only(&[Agent::OpenCode]),
            a_queued_message_is_retried,
        ),
    ]
}

async fn retry_and_edit(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(thread.retry().await.unwrap_err().code(), ErrorCode::RpcError);
    let turn = held_turn(&thread).await?;
    assert_eq!(thread.retry().await.unwrap_err().code(), ErrorCode::TurnInFlight);
    turn.interrupt().await?;
    let kept = export(&ade, "a").await?;
    let one_turn = thread.send("February").await?.finish().await?.usage.total_tokens;
    let (old, spent) = (export(&ade, "a").await?, thread.usage().total_tokens);

    let mut events = thread.events();
    let (turn, first) = thread.retry().await?;
    assert_eq!(turn.finish().await?.text, "You said: February");
    let is_news = |it: &&Event| match it {
        Event::SessionMetaUpdated(meta) => meta.history_invalidated,
        _ => matches!(it, Event::UserMessage(_) | Event::ThreadContinued(_)),
    };
    let seen = so_far(&mut events);
    let seen: Vec<_> = seen.iter().map(|it| it.event()).filter(is_news).collect();
    let [Event::SessionMetaUpdated(meta), Event::UserMessage(echo)] = &seen[..] else {
        panic!("{seen:?}")
    };
    assert!(meta.history_generation == Some(first.history_generation) && echo.text == "February");
    let replaced = old.iter().find(|it| it.sequence() == Some(first.retracted_from_sequence));
    assert_eq!(messages(&[replaced.unwrap().clone()]), ["February"]);

    let (turn, second) = thread.edit_last("March").await?;
    assert_eq!(turn.finish().await?.text, "You said: March");
    assert!(second.history_generation > first.history_generation);
    assert_eq!(thread.usage().total_tokens, spent + 2 * one_turn);
    assert_eq!(recall(&thread).await?, ["{{hold}}", "March"]);
    let now = export(&ade, "a").await?;
    assert!(now.starts_with(&kept) && reasons(&now).is_empty());
    assert_eq!(messages(&now), ["{{hold}}", "March", "{{recall}}"]);
    Ok(ade.dispose().await?)
}

async fn another_client_follows_the_key(lab: Lab) -> Result<()> {
    let (first, thread) = lab.open("a").await?;
    say(&thread, "One").await?;
    // From here on, no runtime can roll the turn back itself.
    let thread = first.threads().fork("a", "b").await?;
    let (second, watching) = lab.open("b").await?;
    let mut events = watching.events();
    thread.edit_last("Two").await?.0.finish().await?;
    while !matches!(events.next().await.unwrap().event(), Event::Done(_)) {}
    assert_eq!(watching.id(), thread.id());
    assert_eq!(recall(&watching).await?, ["Two"]);
    assert_eq!(reasons(&export(&first, "b").await?), [ContinuationReason::Fork]);
    second.dispose().await?;
    Ok(first.dispose().await?)
}

async fn a_queued_message_is_retried(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    thread.steer("Next").await?;
    lab.release().await?;
    turn.finish().await?;
    until_idle(&thread).await?;
    assert_eq!(thread.retry().await?.0.finish().await?.text, "You said: Next");
    let view = thread.view().await?;
    let said =
        view.rows().iter().filter(|row| matches!(row.body, ade_sdk::transcript::RowBody::User(_)));
    assert_eq!(said.count(), 2, "{:#?}", view.rows());
    Ok(ade.dispose().await?)
}
