//! Listing, naming, archiving and deleting.

use std::time::Duration;

use ade_e2e::{Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::session::{CollaborationMode, SessionStatus};
use ade_sdk::{Ade, ErrorCode, ErrorKind, Event, Origin, ThreadChange, TurnStatus, Update};
use anyhow::Result;
use futures_util::StreamExt;
use serde_json::json;

use super::support::{behind_its_back, changes, forget, refused, so_far, stored};
use crate::support::{CURRENT, EVERY_RUNTIME, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, threads_are_named_listed_archived_and_deleted),
        Scenario::new(CURRENT, a_failure_changes_nothing),
        Scenario::new(CURRENT, a_summary_has_codexs_mode),
        Scenario::new(EVERY_RUNTIME, a_list_reaches_past_the_runtimes_limit)
            .limit(Duration::from_secs(240)),
    ]
}

async fn threads_are_named_listed_archived_and_deleted(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (threads, mut changed, mut events) = (ade.threads(), ade.events(), thread.events());
    titles(&lab, &ade).await?;
    let foreign = behind_its_back(&lab).await?.create(&lab, json!({})).await?;

    let turn = thread.send("{{hold}}").await?;
    lab.wait_for_hold().await?;
    let row = threads.get(" a ").await?.unwrap();
    assert_eq!((row.key.as_deref(), &row.status), (Some("a"), &SessionStatus::Active));
    assert_eq!((&row.session_id, &row.model_selection), (&thread.id(), &Some(thread.model())));
    assert_eq!((row.provider.as_str(), row.model.as_str()), ("codex", "gpt-5.5"));
    assert_eq!(thread.model().display_name.as_deref(), Some("GPT-5.5"));
    assert!(!row.archived && row.updated_at == row.last_activity_at && !row.started_at.is_empty());

    threads.archive("a").await?;
    assert!(so_far(&mut events).iter().any(|e| matches!(e.event(), Event::Done(_))));
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    let rows = threads.list().await?;
    assert!(rows.len() == 3 && rows.is_sorted_by(|a, b| a.updated_at >= b.updated_at));
    for row in rows {
        assert_eq!(row.archived, row.session_id == thread.id());
        assert_eq!(row.key.is_none(), row.session_id == foreign);
    }
    assert_eq!(threads.resume("a").await?.id(), thread.id());
    threads.unarchive("a").await?;
    assert!(!threads.get("a").await?.unwrap().archived);

    let turn = thread.send("again {{hold}}").await?;
    threads.delete("a").await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    assert!(events.collect::<Vec<_>>().await.iter().any(|e| matches!(e.event(), Event::Done(_))));
    assert_eq!((threads.get("a").await?, stored(&lab)?.get("a")), (None, None));
    assert!(threads.list().await?.iter().all(|row| row.session_id != thread.id()));
    refused(thread.send("Hello?").await, ErrorCode::ThreadNotFound, "\"a\"");
    for outcome in
        [threads.delete("a").await, threads.archive("a").await, threads.unarchive("a").await]
    {
        refused(outcome, ErrorCode::ThreadNotFound, "\"a\"");
    }
    let expected = [ThreadChange::Archived, ThreadChange::Unarchived, ThreadChange::Deleted];
    assert_eq!(changes(&mut changed), expected.map(|change| ("a".into(), change)));

    let anew = threads.open("a", lab.options()).await?;
    assert_eq!((anew.origin(), anew.usage().total_tokens), (Origin::Created, 0));
    refused(thread.send("Hello?").await, ErrorCode::ThreadNotFound, "\"a\"");
    Ok(ade.dispose().await?)
}

async fn titles(lab: &Lab, ade: &Ade) -> Result<()> {
    let thread = ade.threads().open("titled", lab.options()).await?;
    assert_eq!(thread.title().as_deref(), Some("Codex Chat"));
    let turn = thread.send("{{hold}}").await?;
    thread.update(Update::new().title(" Ferries ")).await?;
    lab.release().await?;
    turn.finish().await?;
    let row = ade.threads().get("titled").await?.unwrap();
    assert_eq!([thread.title(), row.title], [Some("Ferries".into()), Some("Ferries".into())]);
    assert_eq!(stored(lab)?["titled"]["title"], "Ferries");
    thread.update(Update::new().title(None)).await?;
    assert_eq!(thread.title().as_deref(), Some("Codex Chat"));
    Ok(())
}

async fn a_failure_changes_nothing(lab: Lab) -> Result<()> {
    lab.script(|script| script.without_action("unarchive")).await?;
    let (ade, thread) = lab.open("a").await?;
    let (threads, control, mut events) = (ade.threads(), lab.control().await?, ade.events());
    for action in ["list", "delete"] {
        control.answer(action, Answer::error("The database is locked.").times(1)).await?;
    }
    control
        .answer("archive", Answer::result(json!({"ok": false, "reason": "busy"})).times(1))
        .await?;
    refused(threads.list().await, ErrorCode::RpcError, "locked");
    refused(threads.delete("a").await, ErrorCode::RpcError, "locked");
    refused(threads.archive("a").await, ErrorCode::RpcError, "busy");
    refused(threads.unarchive("a").await, ErrorCode::Unsupported, "unarchive");
    assert_eq!(
        (say(&thread, "{{say Here}}").await?, changes(&mut events)),
        ("Here".into(), vec![])
    );

    forget(&lab, &thread).await?;
    assert_eq!(threads.archive("a").await.unwrap_err().kind(), ErrorKind::LostSession);
    threads.delete("a").await?;
    assert_eq!((stored(&lab)?, control.sessions().await?), (json!({}), vec![]));
    Ok(ade.dispose().await?)
}

async fn a_summary_has_codexs_mode(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let answer = json!({
        "sessionId": thread.id(),
        "codexEffectiveCollaborationMode": "plan",
        "codexEffectiveCollaborationModeWasCleared": true,
    });
    lab.control().await?.answer("getSummary", Answer::result(answer).times(1)).await?;
    let summary = thread.summary().await?;
    assert_eq!(summary.codex_effective_collaboration_mode, Some(CollaborationMode::Plan));
    assert!(summary.codex_effective_collaboration_mode_was_cleared);
    Ok(ade.dispose().await?)
}

async fn a_list_reaches_past_the_runtimes_limit(lab: Lab) -> Result<()> {
    let (ade, _) = lab.open("oldest").await?;
    let mut raw = behind_its_back(&lab).await?;
    for _ in 0..500 {
        raw.create(&lab, json!({})).await?;
    }
    let rows = ade.threads().list().await?;
    assert_eq!((rows.len(), rows.iter().filter(|row| row.key.is_some()).count()), (501, 1));
    Ok(ade.dispose().await?)
}
