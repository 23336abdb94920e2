//! A runtime that writes too much, too slowly or too strangely, or pushes nothing.

use ade_e2e::{Lab, Scenario};
use ade_mock::{Answer, Cue, Reply};
use ade_sdk::doctor::EventMode;
use ade_sdk::{ClientEvent, ErrorCode, Event};
use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use serde_json::json;

use super::{expect, fails};
use crate::support::{CURRENT, at_once, eventually, held_turn, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, a_huge_line_and_a_flood_of_small_ones_arrive),
        Scenario::new(CURRENT, an_endless_line_fails_every_call),
        Scenario::new(CURRENT, strange_frames_do_not_disturb_a_turn),
        Scenario::new(CURRENT, noise_blocks_nothing),
        Scenario::new(CURRENT, trickled_replies_find_their_calls),
        Scenario::new(CURRENT, events_are_polled_if_they_are_not_pushed),
    ]
}

async fn a_huge_line_and_a_flood_of_small_ones_arrive(lab: Lab) -> Result<()> {
    const LINES: usize = 25_000;
    let line = json!({"type": "news", "text": "x".repeat(8000), "turnId": "$TURN"});
    let flood = Reply::text("before ").events([line], LINES).say("after");
    lab.script(|script| script.on("flood of lines", flood)).await?;
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(say(&thread, "{{flood 1 20000000}}").await?.len(), 20_000_000);
    let (mut turn, mut arrived) = (thread.send("flood of lines").await?, 0);
    while let Some(envelope) = turn.next().await {
        arrived += match envelope.event() {
            // On a busy machine this reader may fall behind the connection.
            Event::Gap(gap) => gap.missed.unwrap() as usize,
            _ => usize::from(envelope.json().len() > 8000),
        };
    }
    assert!(arrived >= LINES, "{arrived}");
    assert_eq!(turn.finish().await?.text, "before after");
    assert_eq!(ade.doctor().await?.recent_errors, []);
    Ok(ade.dispose().await?)
}

async fn an_endless_line_fails_every_call(lab: Lab) -> Result<()> {
    let endless = Reply::text("So").hold().raw([b'x'; 8192], 10_000).hold();
    lab.script(|script| script.on("", endless).answer("list", Answer::never())).await?;
    let (ade, thread) = lab.open("a").await?;
    let (turn, threads, control) = (held_turn(&thread).await?, ade.threads(), lab.control().await?);
    let (pending, released) = tokio::join!(threads.list(), async {
        control.wait_for_calls("list", 1).await?;
        lab.release().await
    });
    released?;
    for outcome in
        [pending.map(drop), turn.finish().await.map(drop), threads.list().await.map(drop)]
    {
        fails(outcome, ErrorCode::ProtocolError, &["64 MiB"]);
    }
    Ok(ade.dispose().await?)
}

async fn strange_frames_do_not_disturb_a_turn(lab: Lab) -> Result<()> {
    const NOVEL: &str = r#"{"type":"hologram","depth":[1,{"z":2.50}]}"#;
    let lines = [
        "",
        " \r",
        "garbage {",
        "[]",
        "null",
        r#"{"jsonrpc":"2.0","method":"runtime/weather","params":{}}"#,
        r#"{"jsonrpc":"2.0","method":"runtime/event","params":7}"#,
        r#"{"jsonrpc":"2.0","id":987654,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?","extra":1}}"#,
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
    ];
    let strange = Reply::text("one ")
        .raw(lines.join("\n") + "\n", 2)
        .event(NOVEL)
        .event(json!({"type": "status", "turnStatus": "pondering", "turnId": "$TURN"}))
        .event(json!({"type": "text", "text": "two", "turnId": "$TURN", "mood": {"calm": true}}));
    lab.script(|script| script.on("strange", strange)).await?;
    let (ade, thread) = lab.open("a").await?;
    let (live, events) = (thread.events(), ade.events());
    assert_eq!(say(&thread, "strange").await?, "one two");

    let history = thread.history().await?;
    let export: Vec<_> = ade.threads().export("a").await?.try_collect().await?;
    ade.dispose().await?;
    for envelopes in [live.collect().await, history, export] {
        for kept in [NOVEL, r#""turnStatus":"pondering""#, r#""mood":{"calm":true}"#] {
            assert!(envelopes.iter().any(|envelope| envelope.json().contains(kept)), "{kept}");
        }
    }
    assert_eq!(events.collect::<Vec<_>>().await, []);
    Ok(())
}

async fn noise_blocks_nothing(lab: Lab) -> Result<()> {
    const NOISE: usize = 2 << 20;
    let noisy = Reply::text("one ").noise(NOISE).say("two");
    let dying = Reply::new().exit(9, "last words");
    lab.script(|script| script.noise_at_start(NOISE).on("noisy", noisy).on("die", dying)).await?;
    let (ade, thread) = lab.open("a").await?;
    let mut events = ade.events();
    assert_eq!(say(&thread, "noisy").await?, "one two");

    let died = async { thread.send("die").await?.finish().await }.await;
    let error = fails(died, ErrorCode::TransportClosed, &["code 9", "last words"]);
    expect(&mut events, &["closed"]).await;
    let Some(ClientEvent::Exit(exit)) = events.next().await else { panic!("no exit") };
    for tail in [error.to_string(), exit.error.unwrap()] {
        assert!(tail.contains("noise") && tail.len() < 10_000, "{} bytes", tail.len());
    }
    Ok(ade.dispose().await?)
}

async fn trickled_replies_find_their_calls(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let open = async |n| ade.threads().open(&format!("key {n}"), lab.options()).await;
    let threads = try_join_all((0..10).map(open)).await?;
    lab.script(|script| script.trickle(7)).await?;
    let control = lab.control().await?;

    // With nobody reading, this message fills the socket and stops halfway.
    control.set_reading(false).await?;
    let large = format!("{} {{{{say Whole}}}}", "é".repeat(400_000));
    tokio::select! {
        _ = threads[0].send(&*large) => panic!("the send has ended with nobody reading"),
        () = eventually(async || ade.stats().running_turns == 1) => {}
    }
    lab.script(|script| script.answer("send", Answer::error("Not now.").times(1))).await?;
    let calls =
        (threads.iter().cycle().take(200).enumerate()).map(async |(n, thread)| match n % 7 {
            0 => assert!(thread.summary().now_or_never().is_none()),
            _ => assert_eq!(thread.summary().await.unwrap().session_id, thread.id()),
        });
    tokio::join!(join_all(calls), control.set_reading(true)).1?;
    assert!(control.wait_for_calls("send", 1).await?[0]["text"] == large);
    assert!(control.calls_of("malformed").await?.is_empty());

    lab.script(|script| script.trickle(1).answer("send", Answer::normal())).await?;
    assert_eq!(say(&threads[1], "{{unicode}}").await?, Cue::UNICODE);
    Ok(ade.dispose().await?)
}

async fn events_are_polled_if_they_are_not_pushed(lab: Lab) -> Result<()> {
    let refusal = Answer::error("No subscriptions today.");
    lab.script(|script| script.answer("personalChats.subscribeEvents", refusal)).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    assert_eq!(say(&thread, "{{count 3 0}}").await?, "1 2 3 ");
    let report = ade.doctor().await?;
    assert_eq!((report.ok, report.events.mode), (true, EventMode::Drain));
    assert_eq!(report.recent_errors[0].scope, "events.subscribe");

    // The next runtime does not even offer to push.
    lab.script(|script| script.without_capability("pushEvents")).await?;
    let mut events = ade.events();
    lab.runtime_process()?.kill();
    expect(&mut events, &["closed", "was ended by SIGKILL", "restart 1 ok", "reconnected"]).await;
    let (control, live) = (lab.control().await?, thread.events());
    let turn = held_turn(&thread).await?;
    control.cut().await?;
    expect(&mut events, &["closed", "reconnected"]).await;
    control.answer("personalChats.streamEvents", Answer::error("Busy.").times(1)).await?;
    lab.release().await?;
    assert_eq!(turn.finish().await?.text, [Cue::HOLDING, Cue::RELEASED].concat());
    assert!(control.calls_of("personalChats.subscribeEvents").await?.is_empty());
    assert_eq!(ade.doctor().await?.recent_errors.last().unwrap().scope, "events.drain");
    ade.dispose().await?;
    let ends = live.filter(|seen| std::future::ready(matches!(seen.event(), Event::Done(_))));
    assert_eq!(ends.count().await, 1);
    Ok(())
}
