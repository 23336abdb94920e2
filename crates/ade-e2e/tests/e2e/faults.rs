//! Cuts and kills in the middle of things.

use std::time::Duration;

use ade_e2e::soak::{self, Plan};
use ade_e2e::{Agent, Backends, Lab, Relay, Scenario};
use ade_mock::{Answer, Cue};
use ade_sdk::{ErrorCode, TurnStatus};
use anyhow::Result;
use futures_util::StreamExt;

use crate::support::{
    CURRENT, REAL, assert_next_turn_is_clean, at_once, counted, held_turn, next_text, until_idle,
};

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::MOCKS, cuts_mid_frame_leave_the_turn_whole),
        Scenario::new(REAL, cuts_mid_frame_leave_the_turn_whole),
        Scenario::new(Backends::CURRENT, a_gap_in_the_ring_is_filled_from_history),
        Scenario::new(Backends::MOCKS, a_call_whose_answer_is_cut_counts_once),
        Scenario::new(CURRENT, dispose_saves_the_transcript_across_a_cut),
        Scenario::new(Backends::MOCKS, a_dead_turn_does_not_end_the_next),
        Scenario::new(Backends::REAL.only(&[Agent::Claude]), a_dead_turn_does_not_end_the_next),
        Scenario::new(CURRENT, a_cut_interrupt_does_not_swallow_the_next_message),
        Scenario::new(Backends::MOCKS, calls_and_faults_interleave),
    ]
}

async fn cuts_mid_frame_leave_the_turn_whole(lab: Lab) -> Result<()> {
    let owner = lab.builder().start().await?;
    let relay = Relay::start(&lab)?;
    let ade = lab.builder().attach(relay.path()).auto_restart(true).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let events = thread.events();

    let mut turn = thread.send("{{count 60 15}}").await?;
    let mut text = next_text(&mut turn).await.unwrap();
    for _ in 0..4 {
        // The call makes sure that there is a frame to cut, even if the turn is over.
        let (cut, summary) = tokio::join!(biased; relay.cut_mid_frame(), thread.summary());
        cut.and(summary.map_err(Into::into))?;
    }
    while let Some(delta) = next_text(&mut turn).await {
        text += &delta;
    }
    assert_eq!((text, turn.finish().await?.text), (counted(60), counted(60)));

    let stored: Vec<_> = thread.history().await?.iter().filter_map(|e| e.cursor()).collect();
    ade.dispose().await?;
    let seen: Vec<_> = events.filter_map(|e| std::future::ready(e.cursor())).collect().await;
    assert_eq!(seen.get(..stored.len()), Some(&stored[..]));
    Ok(owner.dispose().await?)
}

async fn a_gap_in_the_ring_is_filled_from_history(lab: Lab) -> Result<()> {
    let reply = ade_mock::Reply::new().hold().cue("{{count 50 0}}");
    lab.script(|script| script.ring_size(4).on("go", reply)).await?;
    let owner = lab.builder().start().await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let turn = thread.send("go").await?;
    lab.wait_for_hold().await?;

    // The client's next handshake is held until the turn has run past the ring.
    let control = lab.control().await?;
    control.answer("ade/initialize", Answer::hold().times(1)).await?;
    control.cut().await?;
    control.wait_for_calls("ade/initialize", 3).await?;
    control.release_session(&thread.id()).await?;
    while !control.stored(&thread.id()).await?.iter().any(|line| line.contains(r#""done""#)) {
        control.flush().await?;
    }
    control.release().await?;

    assert_eq!(turn.finish().await?.text, counted(50));
    ade.dispose().await?;
    Ok(owner.dispose().await?)
}

async fn a_call_whose_answer_is_cut_counts_once(lab: Lab) -> Result<()> {
    let cut = || Answer::cut().times(1);
    lab.script(|script| script.never_flush().answer("send", cut()).answer("steer", cut())).await?;
    let ade = lab.builder().auto_restart(true).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let mut turn = thread.send("{{hold}}").await?;
    assert_eq!(next_text(&mut turn).await.unwrap(), Cue::HOLDING);
    assert!(!thread.steer("Steered").await?.steer_id.is_empty());
    lab.release().await?;
    until_idle(&thread).await?;
    assert_eq!(lab.messages_seen_by_model().await?, ["{{hold}}", "Steered"]);
    Ok(ade.dispose().await?)
}

/// This cuts the call by which `dispose` has the transcript written out, before it is done. Only a
/// running turn needs that call, since one that has ended is stored already.
async fn dispose_saves_the_transcript_across_a_cut(lab: Lab) -> Result<()> {
    lab.script(|script| script.never_flush()).await?;
    let (ade, thread) = lab.open("a").await?;
    let (_running, control) = (held_turn(&thread).await?, lab.control().await?);
    assert!(!control.stored(&thread.id()).await?.iter().any(|line| line.contains(Cue::HOLDING)));
    let reads = control.calls_of("getEventHistory").await?.len();
    control.answer("getEventHistory", Answer::never().times(1)).await?;
    let cutting = async {
        control.wait_for_calls("getEventHistory", reads + 1).await?;
        control.cut().await
    };
    let (disposed, cut) = tokio::join!(ade.dispose(), cutting);
    disposed.and(Ok(cut?))?;
    let (ade, thread) = lab.open("a").await?;
    assert!(thread.history().await?.iter().any(|seen| seen.json().contains(Cue::HOLDING)));
    Ok(ade.dispose().await?)
}

/// The new runtime uses sequence numbers again, and Claude's dead turn ends after the next send.
async fn a_dead_turn_does_not_end_the_next(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let mut dead = thread.send("{{hold}}").await?;
    assert_eq!(next_text(&mut dead).await.unwrap(), Cue::HOLDING);
    assert!(lab.runtime_process()?.kill());
    let failure = dead.finish().await.unwrap_err();
    assert_eq!(failure.code(), ErrorCode::TransportClosed, "{failure}");
    assert_eq!(failure.reply().unwrap().text, Cue::HOLDING);

    let mut turn = thread.send("{{count 5 20}}").await?;
    let seen: Vec<_> = turn.by_ref().collect().await;
    let (id, reply) = (turn.id(), turn.finish().await?);
    assert_eq!((reply.text, reply.status), (counted(5), TurnStatus::Completed));
    let of_turn = |events: Vec<ade_sdk::Envelope>| -> Vec<_> {
        let events = events.into_iter().filter(|e| e.event().turn_id() == id.as_deref());
        events.filter_map(|envelope| envelope.cursor()).collect()
    };
    let seen = of_turn(seen);
    assert_eq!(seen, of_turn(thread.history().await?)[..seen.len()]);
    Ok(ade.dispose().await?)
}

/// Codex drops a message that comes before the runtime has answered an interrupt.
async fn a_cut_interrupt_does_not_swallow_the_next_message(lab: Lab) -> Result<()> {
    lab.script(|script| script.lag(Duration::from_millis(500))).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let mut turn = held_turn(&thread).await?;
    let interrupt = turn.interrupt();
    while turn.next().await.is_some() {}
    lab.control().await?.cut().await?;
    interrupt.await?;
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

/// `cargo xtask soak` runs the same for longer.
async fn calls_and_faults_interleave(lab: Lab) -> Result<()> {
    let seed = Backends::MOCKS.iter().position(|backend| backend == lab.backend()).unwrap();
    let tally = soak::run(&lab, Plan { seed: seed as u64, threads: 6, faults: 12 }).await?;
    assert_eq!(tally.faults(), 12);
    Ok(())
}
