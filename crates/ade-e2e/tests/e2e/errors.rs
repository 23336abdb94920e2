//! What an error tells a caller who would call again.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::{Budget, Error, ErrorCode, ErrorKind};
use anyhow::Result;

use crate::support::{CURRENT, assert_next_turn_is_clean, at_once, held_turn, say, until_idle};

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::CURRENT.only(&[Agent::Claude]), a_refused_message_is_unsent),
        Scenario::new(CURRENT, a_message_that_was_cut_off_may_have_been_sent),
        Scenario::new(CURRENT, nothing_is_retryable_once_the_client_is_down),
    ]
}

#[track_caller]
fn assert_unsent(error: &Error, is_retryable: bool) {
    assert!(error.is_unsent(), "{error:?}");
    assert_eq!(error.is_retryable(), is_retryable, "{error:?}");
}

async fn a_refused_message_is_unsent(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Spend something").await?;

    let _turn = held_turn(&thread).await?;
    for busy in [thread.send("Busy").await.unwrap_err(), thread.retry().await.unwrap_err()] {
        assert_eq!(busy.code(), ErrorCode::TurnInFlight);
        assert_unsent(&busy, true);
    }
    for n in 0..10 {
        thread.steer(format!("steer {n}")).await?;
    }
    let full = thread.steer("One more").await.unwrap_err();
    assert_eq!(full.kind(), ErrorKind::QueueFull);
    assert_unsent(&full, true);
    thread.interrupt().await?;
    until_idle(&thread).await?;

    assert_unsent(&thread.send("").await.unwrap_err(), false);
    assert_unsent(&thread.steer("").await.unwrap_err(), false);
    let invalid = ade.threads().open(" ", lab.options()).await.unwrap_err();
    assert_eq!((invalid.code(), invalid.is_retryable()), (ErrorCode::InvalidOption, false));

    lab.control().await?.answer("send", Answer::error("The database is locked.").times(1)).await?;
    let refused = thread.send("Refused").await.unwrap_err();
    assert_eq!((refused.code(), refused.is_unsent()), (ErrorCode::RpcError, true));

    thread.set_budget(Budget::tokens(1)).await?;
    for spent in [thread.send("Dear").await.unwrap_err(), thread.steer("Dear").await.unwrap_err()] {
        assert_eq!(spent.kind(), ErrorKind::Budget);
        assert_unsent(&spent, false);
    }
    assert_eq!(lab.messages_seen_by_model().await?, ["Spend something", "{{hold}}"]);

    ade.dispose().await?;
    for late in [thread.send("Late").await.unwrap_err(), thread.steer("Late").await.unwrap_err()] {
        assert_eq!(late.code(), ErrorCode::Disposed);
        assert_unsent(&late, false);
    }
    Ok(())
}

async fn a_message_that_was_cut_off_may_have_been_sent(lab: Lab) -> Result<()> {
    lab.script(|script| script.answer("send", Answer::never().times(1))).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (thread, control) = (ade.threads().open("a", lab.options()).await?, lab.control().await?);
    let cut = async { control.wait_for_calls("send", 1).await.and(control.cut().await) };
    let (sent, cut) = tokio::join!(thread.send("In doubt"), cut);
    cut?;
    let error = sent.unwrap_err();
    assert_eq!(error.code(), ErrorCode::TransportClosed);
    assert!(!error.is_unsent() && error.is_retryable(), "{error:?}");
    assert_next_turn_is_clean(&thread).await?;

    let failure = thread.send("{{fail 400}}").await?.finish().await.unwrap_err();
    assert!(!failure.is_unsent(), "{failure:?}");
    Ok(ade.dispose().await?)
}

async fn nothing_is_retryable_once_the_client_is_down(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let turn = held_turn(&thread).await?;
    assert!(lab.runtime_process()?.kill());
    let lost = turn.finish().await.unwrap_err();
    let (send, list) = (thread.send("Hello").await, ade.threads().list().await);
    assert!(!lost.is_unsent(), "{lost:?}");
    assert_unsent(send.as_ref().unwrap_err(), false);
    for error in [lost, send.unwrap_err(), list.unwrap_err()] {
        assert_eq!(error.code(), ErrorCode::TransportClosed);
        assert!(!error.is_retryable(), "{error:?}");
    }
    Ok(ade.dispose().await?)
}
