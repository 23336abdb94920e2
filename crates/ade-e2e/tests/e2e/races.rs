//! A message that meets another call on its way, and what only looks like that.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Relay, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::event::DeliveryState;
use ade_sdk::outcome::{RecoveryAction, UnprocessedAction};
use ade_sdk::{ErrorCode, ErrorKind, Event, Thread, TurnStatus};
use anyhow::Result;
use futures_util::FutureExt;

use crate::support::{
    CURRENT, assert_next_turn_is_clean, at_once, eventually, held_turn, say, times_seen, until_idle,
};

const RESUME: &str = "resumeUsageLimitNow";

pub(crate) fn scenarios() -> Vec<Scenario> {
    let claude = &[Agent::Claude];
    vec![
        Scenario::new(Backends::ALL.only(claude), an_interrupt_spares_a_steer_with_no_echo_yet),
        Scenario::new(CURRENT, a_send_behind_a_cut_interrupt_goes_out),
        Scenario::new(
            Backends::CURRENT.only(claude),
            a_send_behind_an_interrupt_outlasts_an_outage,
        ),
        Scenario::new(CURRENT, a_send_beside_resume_now_is_refused),
        Scenario::new(CURRENT, a_send_beside_recover_is_refused),
        Scenario::new(CURRENT, a_send_beside_resolve_unprocessed_is_refused),
        Scenario::new(CURRENT, resume_now_beside_a_send_is_refused),
        Scenario::new(Backends::CURRENT, a_models_error_is_not_taken_for_a_busy_thread),
    ]
}

async fn an_interrupt_spares_a_steer_with_no_echo_yet(lab: Lab) -> Result<()> {
    let owner = lab.builder().start().await?;
    let relay = Relay::start(&lab)?;
    let ade = lab.builder().attach(relay.path()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let witness = owner.threads().resume("a").await?;
    let turn = held_turn(&thread).await?;

    relay.pause();
    let interrupt = async {
        eventually(async || !witness.queue().list().await.unwrap().is_empty()).await;
        let interrupt = turn.interrupt();
        // An interrupt that does not wait for the echo goes out during this call.
        witness.summary().await?;
        relay.resume();
        interrupt.await
    };
    let (receipt, ()) = tokio::try_join!(thread.steer("crossing"), interrupt)?;
    assert!(receipt.queued);
    assert_eq!(turn.finish().await?.status, TurnStatus::Interrupted);
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "crossing").await?, 1);
    ade.dispose().await?;
    Ok(owner.dispose().await?)
}

/// Cuts the connection while a send waits for its moment.
async fn assert_a_send_outlasts_a_cut(lab: &Lab, thread: &Thread) -> Result<()> {
    let mut waiting = std::pin::pin!(say(thread, "{{say Sent}}"));
    assert!(waiting.as_mut().now_or_never().is_none());
    let cut = async { anyhow::Ok(lab.control().await?.cut().await?) };
    assert_eq!(tokio::try_join!(waiting, cut)?.0, "Sent");
    assert_eq!(times_seen(lab, "Sent").await?, 1);
    Ok(())
}

async fn a_send_behind_a_cut_interrupt_goes_out(lab: Lab) -> Result<()> {
    lab.script(|script| script.answer("interrupt", Answer::hold_reply().times(1))).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let mut turn = held_turn(&thread).await?;
    let interrupt = turn.interrupt();
    while turn.next().await.is_some() {}
    assert_a_send_outlasts_a_cut(&lab, &thread).await?;
    interrupt.await?;
    Ok(ade.dispose().await?)
}

/// The pause that follows an interrupt of Claude ends while there is no connection.
async fn a_send_behind_an_interrupt_outlasts_an_outage(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    lab.control().await?.answer("ade/initialize", Answer::delay(Duration::from_secs(3))).await?;
    held_turn(&thread).await?.interrupt().await?;
    assert_a_send_outlasts_a_cut(&lab, &thread).await?;
    Ok(ade.dispose().await?)
}

/// Sends while the runtime sits on the `action` of `call`, and returns what `call` gave.
async fn refuses_a_send_during<T>(
    lab: &Lab,
    thread: &Thread,
    action: &str,
    call: impl Future<Output = T>,
) -> Result<T> {
    let control = lab.control().await?;
    let sends = control.calls_of("send").await?.len();
    control.answer(action, Answer::hold().times(1)).await?;
    let send = async {
        control.wait_for_hold().await?;
        assert_eq!(thread.send("Beside").await.unwrap_err().code(), ErrorCode::TurnInFlight);
        anyhow::Ok(control.release().await?)
    };
    let (outcome, released) = tokio::join!(call, send);
    assert_eq!(released?, 1);
    until_idle(thread).await?;
    assert_eq!(control.calls_of("send").await?.len(), sends);
    assert_next_turn_is_clean(thread).await?;
    Ok(outcome)
}

async fn a_send_beside_resume_now_is_refused(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "{{fail 429}}").await.unwrap_err();
    refuses_a_send_during(&lab, &thread, RESUME, thread.resume_now()).await??;
    assert_eq!(times_seen(&lab, "Continue").await?, 1);
    Ok(ade.dispose().await?)
}

/// The turn has ended, as it has halfway through a retry, so only the call keeps the thread busy.
async fn a_send_beside_recover_is_refused(lab: Lab) -> Result<()> {
    use RecoveryAction::{Nudge, RestartResume, RetrySameRuntime, Wait};
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Stuck").await?;
    for action in [Nudge, RetrySameRuntime, RestartResume] {
        let recover = thread.recover(action, None);
        let late = refuses_a_send_during(&lab, &thread, "recoverTurn", recover).await?;
        assert_eq!(late.unwrap_err().code(), ErrorCode::RpcError);
    }

    // To wait begins no turn.
    let control = lab.control().await?;
    control.answer("recoverTurn", Answer::hold()).await?;
    let send = async {
        control.wait_for_hold().await?;
        assert_next_turn_is_clean(&thread).await?;
        anyhow::Ok(control.release().await?)
    };
    tokio::join!(thread.recover(Wait, None), send).1?;
    Ok(ade.dispose().await?)
}

async fn a_send_beside_resolve_unprocessed_is_refused(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (mut events, turn) = (thread.events(), held_turn(&thread).await?);
    let id = thread.steer("Left over").await?.steer_id;
    turn.interrupt().await?;
    let unprocessed = Some(DeliveryState::Unprocessed);
    while !matches!(events.next().await.unwrap().event(), Event::UserMessage(m) if m.delivery_state == unprocessed)
    {
    }
    let run = thread.resolve_unprocessed(&id, UnprocessedAction::RunNext);
    refuses_a_send_during(&lab, &thread, "resolveUnprocessedMessage", run).await??;
    assert_eq!(times_seen(&lab, "Left over").await?, 1);
    Ok(ade.dispose().await?)
}

async fn resume_now_beside_a_send_is_refused(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "{{fail 429}}").await.unwrap_err();
    let control = lab.control().await?;
    control.answer("send", Answer::hold().times(1)).await?;
    let resume = async {
        control.wait_for_hold().await?;
        assert_eq!(thread.resume_now().await.unwrap_err().code(), ErrorCode::TurnInFlight);
        anyhow::Ok(control.release().await?)
    };
    let (turn, _) = tokio::try_join!(held_turn(&thread), resume)?;
    assert_eq!(thread.resume_now().await.unwrap_err().code(), ErrorCode::TurnInFlight);

    lab.release().await?;
    assert_eq!(turn.finish().await?.status, TurnStatus::Completed);
    assert!(control.calls_of(RESUME).await?.is_empty());
    Ok(ade.dispose().await?)
}

async fn a_models_error_is_not_taken_for_a_busy_thread(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    // The last two are the words with which the runtime refuses a message.
    for words in [
        "This subscription is already active",
        "Turn already active",
        "A turn is already active. Use steer or interrupt",
    ] {
        for said in ["", "One mo"] {
            let reply = if said.is_empty() { Reply::new() } else { Reply::text(said) };
            let message = format!("<{said}|{words}>");
            lab.script(|script| script.on(&message, reply.fail(words))).await?;
            let failure = thread.send(&*message).await?.finish().await.unwrap_err();
            assert_eq!(failure.kind(), ErrorKind::FailedTurn, "{message}: {failure}");
            assert!(failure.to_string().contains(words), "{failure}");
            assert_eq!(failure.reply().unwrap().text, said);
            assert_eq!(times_seen(&lab, &message).await?, 1);
        }
    }
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}
