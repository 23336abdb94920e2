//! Text that is easy to damage reads the same in the stream, the reply, the history and the rows.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::transcript::RowFold;
use ade_sdk::{Ade, Cursor, Thread};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        // Codex drops such deltas before the runtime sees them.
        Scenario::new(Backends::ALL.only(&[Agent::Claude]), only_a_lone_half_is_replaced)
            .shares_runtime(),
        Scenario::new(CURRENT, odd_deltas_are_kept_as_they_are),
        Scenario::new(CURRENT, a_lone_half_in_an_error_or_the_store_is_readable),
    ]
}

/// Checks every way of reading the reply, on a thread that has had no other.
async fn reads_as(ade: &Ade, thread: &Thread, message: &str, expected: &str) -> Result<()> {
    let (mut subscriber, mut running) = (thread.events(), thread.send(message).await?);
    let streamed = until(&mut running, "done").await?;
    assert_eq!(running.finish().await?.text, expected);
    let mut follower = unfailing(thread.events_after(Cursor::START));
    let ways = [
        streamed,
        until(&mut subscriber, "done").await?,
        until(&mut follower, "done").await?,
        thread.history().await?,
        paged(thread, 1).await?,
        ade.threads().export(thread.key()).await?.try_collect().await?,
    ];
    for (way, events) in ways.iter().enumerate() {
        assert_eq!(text_of(events), expected, "way {way}");
        let mut rows = RowFold::default();
        events.iter().for_each(|envelope| drop(rows.push(envelope)));
        let rows = json!(rows.rows());
        assert!(
            rows.as_array().unwrap().iter().any(|row| row["body"]["text"] == expected),
            "{rows}"
        );
    }
    Ok(())
}

async fn only_a_lone_half_is_replaced(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    lab.reply_to("halves", &["{{split}}"]).await?;
    let mut events = thread.events();
    let second_half = async { until(&mut events, "text").await.map(|_| lab.model().release()) };
    tokio::try_join!(reads_as(&ade, &thread, "Two halves", "before 😀 after"), second_half)?;

    // A reader that left between the halves gets the whole character.
    let history = thread.history().await?;
    let first_half = history.iter().find(|envelope| envelope.event().as_str() == "text").unwrap();
    let mut rest = unfailing(thread.events_after(first_half.cursor().unwrap()));
    assert_eq!(text_of(&until(&mut rest, "done").await?), "😀 after");

    assert_eq!(turn(&thread, "{{lone}}").await?.text, "lone \u{fffd} half");
    assert!(text_of(&thread.history().await?).ends_with(" afterlone \u{fffd} half"));
    Ok(ade.dispose().await?)
}

async fn odd_deltas_are_kept_as_they_are(lab: Lab) -> Result<()> {
    let cases: [(&[&str], &str); 7] = [
        (&["ha", "ha"], "haha"),
        (&["`", "`", "`"], "```"),
        (&[r"ok \ud83d"], "ok \u{fffd}"),
        (&[r"ok \ud83d", "then"], "ok \u{fffd}then"),
        (&[r"\\ud83d"], r"\ud83d"),
        (&[r"\ud83d\ude00"], "😀"),
        (&[r"\ud83d", r"\ude00\ud83d", r"\ude00"], "😀😀"),
    ];
    let ade = lab.builder().start().await?;
    for (case, (deltas, expected)) in cases.into_iter().enumerate() {
        let delta =
            |text| format!(r#"{{"type":"text","text":"{text}","messageId":"m","turnId":"$TURN"}}"#);
        let (key, reply) =
            (format!("case {case}"), Reply::new().events(deltas.iter().map(delta), 1));
        lab.script(|script| script.on(&key, reply)).await?;
        let thread = ade.threads().open(&key, lab.options()).await?;
        reads_as(&ade, &thread, &key, expected).await?;
    }

    // An event of an unknown type keeps its JSON.
    let thread = ade.threads().open("news", lab.options()).await?;
    let news = r#"{"type":"hologram","depth":[1,{"a":null}]}"#;
    lab.control().await?.emit(&thread.id(), news).await?;
    let exported: Vec<_> = unfailing(ade.threads().export("news").await?).collect().await;
    assert!(exported[0].json().contains(news) && exported == thread.history().await?);
    Ok(ade.dispose().await?)
}

async fn a_lone_half_in_an_error_or_the_store_is_readable(lab: Lab) -> Result<()> {
    let options = lab.options().instructions("ok HALF");
    let ade = lab.builder().start().await?;
    let session = ade.threads().open("a", options).await?.id();
    ade.dispose().await?;
    let store = lab.home().join("threads.json");
    std::fs::write(&store, std::fs::read_to_string(&store)?.replace("HALF", r"\ud83d"))?;

    let (ade, thread) = lab.open("a").await?;
    assert_eq!(thread.id(), session);
    let control = lab.control().await?;
    let refusal = Answer::raw_error(r#"{"code":-32603,"message":"ok \ud83d"}"#);
    control.answer("getEventHistory", refusal.times(1)).await?;
    let error = thread.history().await.unwrap_err();
    assert!(error.to_string().contains("ok \u{fffd}"), "{error}");

    // A recreate shows what was read from the store.
    control.forget(&session).await?;
    thread.history().await.unwrap_err();
    turn(&thread, "Hello").await?;
    assert_eq!(control.calls_of("create").await?[0]["instructions"]["text"], "ok \u{fffd}");
    Ok(ade.dispose().await?)
}
