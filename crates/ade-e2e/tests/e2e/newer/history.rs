//! Transcripts that are rewritten, and reruns that repeat a message's metadata.

use ade_e2e::{Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::{ErrorCode, Event, Message};
use anyhow::Result;

use super::CLAUDE;
use crate::support::say;
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CLAUDE, a_page_that_changed_is_read_again),
        Scenario::new(CLAUDE, a_repair_doubles_and_loses_nothing),
        Scenario::new(CLAUDE, an_edited_command_is_text),
    ]
}

async fn a_page_that_changed_is_read_again(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "One").await?;
    let (whole, control) = (thread.history().await?, lab.control().await?);
    let changed = Answer::error("chat_history_changed_during_read");
    control.answer("getEventHistoryPage", changed.clone().times(2)).await?;
    assert_eq!(thread.history().await?, whole);
    control.answer("getEventHistoryPage", changed).await?;
    assert!(refused(thread.history().await, ErrorCode::RpcError, "changed").is_retryable());
    Ok(ade.dispose().await?)
}

async fn a_repair_doubles_and_loses_nothing(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    for _ in 0..20 {
        say(&thread, "{{say Old}}").await?;
    }
    let (spent, mut events) = (thread.usage().total_tokens / 20, thread.events());
    lab.control().await?.repair(&thread.id()).await?;
    while !matches!(events.next().await.unwrap().event(), Event::SessionMetaUpdated(it) if it.history_invalidated)
    {
    }
    // All of this turn has sequences that the client has seen.
    assert_eq!(say(&thread, "{{say New}}").await?, "New");
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    assert_eq!(thread.usage().total_tokens, 21 * spent);
    let history = thread.history().await?;
    assert_eq!(history.iter().filter(|it| matches!(it.event(), Event::Text(_))).count(), 21);
    Ok(ade.dispose().await?)
}

async fn an_edited_command_is_text(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, Message::command("/review")).await?;
    thread.edit_last("/logout").await?.0.finish().await?;
    // A second session runs it again by what its echo says of it.
    let copy = ade.threads().fork("a", "b").await?;
    copy.retry().await?.0.finish().await?;
    let sent = lab.control().await?.messages().await?.pop().unwrap().text;
    assert!(sent.ends_with("/logout") && !sent.starts_with('/'), "{sent:?}");
    Ok(ade.dispose().await?)
}
