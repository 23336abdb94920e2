//! The whole transcript, in one piece, in pages and as an export.

use ade_e2e::{Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::{Ade, Cursor, Envelope, ErrorCode, ErrorKind, jsonl};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, a_long_thread_is_read_back_whole).shares_runtime(),
        Scenario::new(CURRENT, many_events_page_from_anywhere),
        Scenario::new(MOCKS, a_long_row_comes_from_the_file_or_is_one_gap),
        Scenario::new(CURRENT, a_runtime_without_pages_marks_what_it_leaves_out),
        Scenario::new(CURRENT, failures_are_errors_and_never_an_empty_history),
        Scenario::new(CURRENT, a_retry_under_an_export_is_an_error),
    ]
}

async fn export(ade: &Ade, key: &str) -> Result<Vec<Envelope>> {
    Ok(ade.threads().export(key).await?.try_collect().await?)
}

/// From the runtime that has just written it, and so has its newest events in memory too.
async fn a_long_thread_is_read_back_whole(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(export(&ade, "a").await?, []);
    let mut said = String::new();
    // The runtime refuses to read back a row of over 2,000,000 bytes.
    for cue in ["{{flood 20 100000}}", "{{flood 1 1900000}}", "{{flood 1 2100000}}", "{{unicode}}"]
    {
        said += &turn(&thread, cue).await?.text;
    }
    let exported = export(&ade, "a").await?;
    assert!(said.len() > 6_000_000 && text_of(&exported) == said);
    assert_numbered_from(1, &exported);
    assert_eq!(types_of(&exported).iter().filter(|kind| **kind == "done").count(), 4);

    // Events may still follow a `done`.
    assert!(thread.history().await?.starts_with(&exported));
    assert!(paged(&thread, 7).await?.starts_with(&exported));
    assert_eq!(thread.history_page(None, 0).await.unwrap_err().code(), ErrorCode::InvalidOption);
    let file: String = exported.iter().flat_map(|envelope| [envelope.json(), "\n"]).collect();
    assert!(jsonl::read(file.as_bytes()).collect::<Result<Vec<_>, _>>()? == exported);
    Ok(ade.dispose().await?)
}

async fn many_events_page_from_anywhere(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let control = lab.control().await?;
    control.seed(&thread.id(), 25_000).await?;
    let all = paged(&thread, 1000).await?;
    assert_eq!(all.len(), 25_000);
    assert_numbered_from(1, &all);
    // Each page is found where the last one ended, and not from the end again.
    assert!(control.calls_of("getEventHistoryPage").await?.len() < 25 * 5);

    for (before, expected) in [(24_000, 23_996..23_999), (4, 0..3), (3, 0..2), (1, 0..0)] {
        let page = thread.history_page(Some(before), 3).await?;
        assert_eq!((&page.events[..], page.has_more), (&all[expected], before > 4));
    }
    assert_eq!(thread.history_page(Some(u64::MAX), 1).await?.events, all[24_999..]);

    // An export needs no open thread, and outlives a cut.
    ade.dispose().await?;
    let ade = lab.builder().auto_restart(true).start().await?;
    let mut transcript = unfailing(ade.threads().export("a").await?);
    let mut exported = until(&mut transcript, "text").await?;
    lab.control().await?.answer("getEventHistoryPage", Answer::cut().times(1)).await?;
    exported.extend(transcript.collect::<Vec<_>>().await);
    assert!(exported == all);
    Ok(ade.dispose().await?)
}

async fn a_long_row_comes_from_the_file_or_is_one_gap(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let rows = [1, 4_500_000, 1, 1, 2_000_100].map(|bytes| "x".repeat(bytes));
    let rows = rows.map(|text| format!(r#"{{"type":"text","text":"{text}"}}"#));
    lab.control().await?.seed_events(&thread.id(), rows).await?;
    let history = thread.history().await?;
    assert_eq!((history.len(), text_of(&history).len()), (5, 6_500_103));
    assert!(paged(&thread, 2).await? == history);

    // A client with another home cannot find the file.
    let home = lab.dir().join("elsewhere");
    std::fs::create_dir(&home)?;
    std::fs::copy(lab.home().join("threads.json"), home.join("threads.json"))?;
    let guest = Ade::builder(home).attach(lab.socket()?).start().await?;
    let thread = guest.threads().resume("a").await?;
    let expected = ["text", "gap", "text", "text", "gap"];
    let exported = export(&guest, "a").await?;
    assert_eq!(types_of(&exported), expected);
    assert_eq!(types_of(&paged(&thread, 1).await?), expected);
    let mut resumed = unfailing(thread.events_after(exported[2].cursor().unwrap()));
    assert_eq!(types_of(&until(&mut resumed, "gap").await?), expected[3..]);
    guest.dispose().await?;
    Ok(ade.dispose().await?)
}

async fn a_runtime_without_pages_marks_what_it_leaves_out(lab: Lab) -> Result<()> {
    lab.script(|script| script.without_action("getEventHistoryPage")).await?;
    let (ade, thread) = lab.open("a").await?;
    lab.control().await?.seed(&thread.id(), 20_010).await?;
    let history = thread.history().await?;
    assert_eq!((history[0].event().as_str(), history.len()), ("gap", 20_001));
    assert_numbered_from(11, &history);
    let mut resumed = thread.events_after(history[19_999].cursor().unwrap());
    assert_eq!(resumed.next().await.transpose()?.as_ref(), history.last());
    Ok(ade.dispose().await?)
}

async fn failures_are_errors_and_never_an_empty_history(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let control = lab.control().await?;
    turn(&thread, "Hello").await?;
    let unknown = ade.threads().export("b").await.unwrap_err();
    assert_eq!(unknown.code(), ErrorCode::ThreadNotFound);

    let unavailable = json!({"events": [], "sessionFound": true, "unavailable": true});
    control.answer("getEventHistoryPage", Answer::result(unavailable).times(3)).await?;
    assert_eq!(thread.history().await.unwrap_err().code(), ErrorCode::RpcError);
    assert_eq!(thread.history_page(None, 5).await.unwrap_err().code(), ErrorCode::RpcError);
    let mut events = thread.events_after(Cursor::START);
    assert!(events.next().await.unwrap().is_err() && events.next().await.is_none());
    assert_eq!(text_of(&thread.history().await?), "You said: Hello");

    control.forget(&thread.id()).await?;
    assert_eq!(ade.threads().export("a").await.unwrap_err().kind(), ErrorKind::LostSession);
    assert_eq!(thread.history().await.unwrap_err().kind(), ErrorKind::LostSession);
    Ok(ade.dispose().await?)
}

async fn a_retry_under_an_export_is_an_error(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "{{flood 20 50000}}").await?;
    let transcript = ade.threads().export("a").await?;
    thread.edit_last("{{flood 30 40000}}").await?.0.finish().await?;
    let error = transcript.try_collect::<Vec<_>>().await.map(drop).unwrap_err();
    assert!(error.to_string().contains("rewrote the transcript"), "{error}");
    assert_eq!(text_of(&export(&ade, "a").await?).len(), 1_200_000);
    Ok(ade.dispose().await?)
}
