//! The main job: a streamed conversation that outlives its client.

use ade_e2e::{Backends, Lab, Scenario};
use ade_mock::Cue;
use ade_sdk::{ErrorCode, ErrorKind, Event, Origin, TurnStatus};
use anyhow::Result;
use futures_util::StreamExt;

use crate::support::next_text;

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, turns_stream_fail_and_stop).shares_runtime(),
        Scenario::new(Backends::ALL, a_restart_loses_nothing),
    ]
}

async fn turns_stream_fail_and_stop(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;

    // The first words arrive while the model is still held, and a second message is refused.
    let mut turn = thread.send("{{hold}}").await?;
    let mut streamed = String::new();
    while let Some(envelope) = turn.next().await {
        let Event::Text(delta) = envelope.event() else { continue };
        streamed += &delta.text;
        if streamed == Cue::HOLDING {
            assert_eq!(thread.send("too early").await.unwrap_err().code(), ErrorCode::TurnInFlight);
            lab.release().await?;
        }
    }
    let reply = turn.finish().await?;
    assert_eq!(streamed, [Cue::HOLDING, Cue::RELEASED].concat());
    assert_eq!((reply.text, reply.status), (streamed, TurnStatus::Completed));

    let failure = thread.send("{{fail 400}}").await?.finish().await.unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::FailedTurn, "{failure}");
    let words = failure.to_string();
    assert!(words.contains(Cue::FAILURE) && !words.contains('{'), "{words}");

    let turn = thread.send("stop me {{hold}}").await?;
    turn.interrupt().await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);

    assert_eq!(thread.send("{{say After}}").await?.finish().await?.text, "After");
    assert!(!lab.messages_seen_by_model().await?.iter().any(|text| text.contains("too early")));
    Ok(ade.dispose().await?)
}

/// Disposes the moment a turn is done, while another thread still streams.
async fn a_restart_loses_nothing(lab: Lab) -> Result<()> {
    let (ade, quick) = lab.open("quick").await?;
    let slow = ade.threads().open("slow", lab.options()).await?;
    assert_eq!(quick.origin(), Origin::Created);
    let subscribers = [("quick", quick.events()), ("slow", slow.events())];
    let mut streaming = slow.send("{{count 3000 20}}").await?;
    next_text(&mut streaming).await.unwrap();
    quick.send("My order is 7").await?.finish().await?;
    ade.dispose().await?;
    assert_eq!(streaming.finish().await.unwrap_err().code(), ErrorCode::Disposed);
    lab.no_process_left().await?;

    let ade = lab.builder().start().await?;
    for (key, subscriber) in subscribers {
        let thread = ade.threads().open(key, lab.options()).await?;
        assert_eq!(thread.origin(), Origin::Resumed);
        let stored = thread.history_page(None, 5000).await?.events;
        let seen: Vec<_> = subscriber.collect().await;
        assert!(seen.len() > 2);
        for seen in seen.iter().filter(|seen| seen.sequence().is_some()) {
            let is_stored = stored.iter().any(|stored| stored.cursor() == seen.cursor());
            assert!(is_stored, "{key} lost {}", seen.json());
        }
        let reply = thread.send("{{recall}}").await?.finish().await?;
        assert_eq!(reply.status, TurnStatus::Completed);
        assert!(reply.text.starts_with("Earlier: "), "{key}: {:?}", reply.text);
        assert_eq!(reply.text.contains("My order is 7"), key == "quick", "{}", reply.text);
    }
    Ok(ade.dispose().await?)
}
