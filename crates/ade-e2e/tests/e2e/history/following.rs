//! Stored events joined to live ones, and readers that fall behind.

use ade_e2e::{Lab, Scenario};
use ade_mock::Reply;
use ade_sdk::{Cursor, Envelope, Event, MAX_BACKLOG_BYTES, MAX_BACKLOG_EVENTS, Origin, TurnStatus};
use anyhow::Result;
use futures_util::StreamExt;
use serde_json::json;

use super::*;
use crate::support::{REAL, counted};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, a_printed_cursor_resumes_a_stream).shares_runtime(),
        Scenario::new(CURRENT, a_sleeping_reader_holds_up_nobody),
        Scenario::new(REAL, a_reader_too_many_bytes_behind_gets_a_gap),
        Scenario::new(CURRENT, a_cursor_whose_event_is_gone_is_told_so),
        Scenario::new(CURRENT, an_open_request_hides_no_later_event),
    ]
}

fn stored_only(mut events: Vec<Envelope>) -> Vec<Envelope> {
    events.retain(|envelope| envelope.cursor().is_some());
    events
}

fn last_cursor(events: &[Envelope]) -> Cursor {
    events.iter().rev().find_map(Envelope::cursor).unwrap()
}

/// As a browser would that loses its connection after every delta, and then its server.
async fn a_printed_cursor_resumes_a_stream(lab: Lab) -> Result<()> {
    let (mut ade, mut thread) = lab.open("a").await?;
    let running = thread.send("{{count 30 30}}").await?;
    let (mut seen, mut printed) = (Vec::<Envelope>::new(), Cursor::START.to_string());
    while !types_of(&seen).contains(&"done") {
        let mut events = unfailing(thread.events_after(printed.parse()?));
        let is_last = |envelope: &Envelope| ["text", "done"].contains(&envelope.event().as_str());
        seen.push(events.next().await.unwrap());
        while !seen.last().is_some_and(is_last) {
            seen.push(events.next().await.unwrap());
        }
        printed = last_cursor(&seen).to_string();
    }
    assert_eq!(text_of(&seen), running.finish().await?.text);
    turn(&thread, "{{say Missed}}").await?;
    // A second start of the real runtime would double the scenario's cost.
    if !lab.backend().is_real() {
        ade.dispose().await?;
        (ade, thread) = lab.open("a").await?;
    }

    let mut events = unfailing(thread.events_after(printed.parse()?));
    seen.extend(until(&mut events, "done").await?);
    let running = thread.send("{{say Live}}").await?;
    seen.extend(until(&mut events, "done").await?);
    running.finish().await?;
    assert!(text_of(&seen).ends_with("30 MissedLive") && !seen.iter().any(is_invalidation));
    let cursors = |events| stored_only(events).iter().map(Envelope::cursor).collect::<Vec<_>>();
    assert!(cursors(thread.history().await?).starts_with(&cursors(seen)));

    ade.threads().delete("a").await?;
    events.collect::<Vec<_>>().await;
    Ok(ade.dispose().await?)
}

async fn a_sleeping_reader_holds_up_nobody(lab: Lab) -> Result<()> {
    const DELTAS: usize = 50_000;
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().title("Counting")).await?;
    let (mut sleeper, mut caller) = (thread.events(), thread.events());
    let mut follower = unfailing(thread.events_after(Cursor::START));
    let mut running = thread.send(format!("{{{{count {DELTAS} 0}}}}")).await?;
    let mut followed = until(&mut follower, "text").await?;

    let mut read = 0;
    while !matches!(caller.next().await.unwrap().event(), Event::Done(_)) {
        if read % 1000 == 0 {
            assert_eq!(thread.summary().await?.session_id, thread.id());
        }
        read += 1;
    }
    let whole = counted(DELTAS);

    // A subscription keeps only so much, and says exactly what it let go.
    let kept = until(&mut sleeper, "done").await?;
    let Event::Gap(gap) = kept[0].event() else { panic!("no gap in {:?}", kept[0]) };
    assert!(kept.len() <= MAX_BACKLOG_EVENTS + 1);
    assert_numbered_from(gap.missed.unwrap() + 1, &kept);

    followed.extend(until(&mut follower, "done").await?);
    assert_numbered_from(1, &followed);
    assert!(text_of(&followed) == whole && !types_of(&followed).contains(&"gap"));

    assert!(text_of(&until(&mut running, "done").await?) == whole);
    let reply = running.finish().await?;
    assert!(reply.text == whole && reply.status == TurnStatus::Completed);
    Ok(ade.dispose().await?)
}

/// The real runtime joins deltas, so their size fills a backlog long before their number.
async fn a_reader_too_many_bytes_behind_gets_a_gap(lab: Lab) -> Result<()> {
    const DELTA_BYTES: usize = 1 << 20;
    let (ade, thread) = lab.open("a").await?;
    let mut sleeper = thread.events();
    let mut follower = unfailing(thread.events_after(Cursor::START));
    let deltas = MAX_BACKLOG_BYTES / DELTA_BYTES + 1;
    let running = thread.send(format!("{{{{flood {deltas} {DELTA_BYTES}}}}}")).await?;
    let mut followed = until(&mut follower, "user_message").await?;
    let whole = running.finish().await?.text;
    assert_eq!(whole.len(), deltas * DELTA_BYTES);

    assert_eq!(sleeper.next().await.unwrap().event().as_str(), "gap");
    followed.extend(until(&mut follower, "done").await?);
    assert_numbered_from(1, &followed);
    assert!(text_of(&followed) == whole && !types_of(&followed).contains(&"gap"));
    Ok(ade.dispose().await?)
}

fn is_invalidation(envelope: &Envelope) -> bool {
    matches!(envelope.event(), Event::SessionMetaUpdated(meta) if meta.history_invalidated)
}

async fn a_cursor_whose_event_is_gone_is_told_so(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    turn(&thread, "{{say One}}").await?;
    let kept = last_cursor(&thread.history().await?);
    turn(&thread, "{{say Two}}").await?;
    let retracted = last_cursor(&thread.history().await?);
    thread.edit_last("{{say Three}}").await?.0.finish().await?;
    for (cursor, is_gone) in [(kept, false), (retracted, true)] {
        let events = until(&mut unfailing(thread.events_after(cursor)), "done").await?;
        assert_eq!((is_invalidation(&events[0]), &*text_of(&events)), (is_gone, "Three"));
    }

    lab.control().await?.forget(&thread.id()).await?;
    ade.dispose().await?;
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(thread.origin(), Origin::Recreated);
    turn(&thread, "{{say Anew}}").await?;
    let events = until(&mut unfailing(thread.events_after(retracted)), "done").await?;
    assert!(is_invalidation(&events[0]) && text_of(&events) == "Anew");
    assert_numbered_from(1, &events);
    Ok(ade.dispose().await?)
}

/// The runtime puts an open request into a tail, even when it leaves a longer, newer event out.
async fn an_open_request_hides_no_later_event(lab: Lab) -> Result<()> {
    lab.script(|script| script.on("", Reply::new().approval("make"))).await?;
    let (ade, thread) = lab.open("a").await?;
    let asked = until(&mut thread.send("Build it").await?, "approval_request").await?;
    let long = "x".repeat(100_000);
    let event = json!({"type": "text", "text": long});
    lab.control().await?.seed_events(&thread.id(), [event]).await?;
    let mut events = unfailing(thread.events_after(last_cursor(&asked)));
    assert!(text_of(&until(&mut events, "text").await?) == long);
    Ok(ade.dispose().await?)
}
