//! A message with an id reaches the model once, however often it is sent.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::{Budget, ErrorCode, ErrorKind, MAX_NAME_BYTES, Message, Thread};
use anyhow::Result;
use futures_util::StreamExt;

use crate::support::{CURRENT, MOCKS, REAL, at_once, eventually, restarted, say, times_seen};
use crate::threads::support::{calls, refused};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::MOCKS, a_repeat_gives_the_same_turn),
        Scenario::new(REAL, a_repeat_gives_the_same_turn),
        Scenario::new(MOCKS, an_id_names_one_message_until_its_key_is_deleted),
        Scenario::new(CURRENT, only_what_has_surely_not_arrived_goes_again),
        Scenario::new(CURRENT, of_two_tries_that_both_arrive_one_is_dropped),
        Scenario::new(Backends::MOCKS.only(&[Agent::OpenCode]), a_late_echo_is_not_overtaken),
        Scenario::new(Backends::MOCKS, another_client_joins_the_turn),
        Scenario::new(CURRENT, a_repeated_ask_finds_its_corrections),
    ]
}

fn with_id(id: &str, text: &str) -> Message {
    Message::new(text).id(id)
}

async fn a_repeat_gives_the_same_turn(lab: Lab) -> Result<()> {
    let ((ade, thread), held) = (lab.open("a").await?, with_id("1", "{{hold}}"));
    say(&thread, "Before").await?;
    let (first, second) = tokio::try_join!(thread.send(held.clone()), thread.send(held.clone()))?;
    lab.release().await?;
    let reply = first.finish().await?;
    assert_eq!((&*reply.text, &second.finish().await?), ("holding released", &reply));
    let failing = with_id("2", "{{fail 400}}");
    let failure = thread.send(failing.clone()).await?.finish().await.unwrap_err();
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    let seen = lab.messages_seen_by_model().await?;
    // Nothing is spent on a repeat.
    thread.set_budget(Budget::tokens(1)).await?;
    let stored = thread.send(held).await?;
    assert_eq!(stored.text().collect::<String>().await, reply.text);
    assert_eq!(stored.finish().await?, reply);
    let again = thread.send(failing).await?.finish().await.unwrap_err();
    assert_eq!((again.to_string(), again.is_retryable()), (failure.to_string(), false));
    assert_eq!(lab.messages_seen_by_model().await?, seen);
    Ok(ade.dispose().await?)
}

async fn an_id_names_one_message_until_its_key_is_deleted(lab: Lab) -> Result<()> {
    let ((ade, thread), hello) = (lab.open("a").await?, with_id("1", "Hello"));
    say(&thread, hello.clone()).await?;
    let invalid = ErrorCode::InvalidOption;
    assert!(
        refused(thread.send(with_id("1", "Bye")).await, invalid.clone(), "another").is_unsent()
    );
    refused(thread.send(with_id(" ", "Bye")).await, invalid.clone(), "blank");
    refused(
        thread.send(with_id(&"x".repeat(MAX_NAME_BYTES + 1), "Bye")).await,
        invalid.clone(),
        "limit",
    );
    refused(thread.steer(hello.clone()).await, invalid.clone(), "`steer`");
    refused(thread.edit_last(hello.clone()).await, invalid, "`edit_last`");

    let rerun = thread.retry().await?.0.finish().await?;
    assert_eq!(thread.send(hello.clone()).await?.finish().await?.turn_id, rerun.turn_id);
    thread.edit_last("Good day").await?.0.finish().await?;
    assert_eq!(say(&thread, hello.clone()).await?, "You said: Good day");
    assert_eq!(times_seen(&lab, "Hello").await?, 2);

    say(&ade.threads().open("b", lab.options()).await?, hello.clone()).await?;
    ade.threads().delete("a").await?;
    say(&ade.threads().open("a", lab.options()).await?, hello).await?;
    assert_eq!(times_seen(&lab, "Hello").await?, 4);
    Ok(ade.dispose().await?)
}

async fn only_what_has_surely_not_arrived_goes_again(lab: Lab) -> Result<()> {
    lab.script(|script| script.never_flush().on("Lost", Reply::text("Paid").hold())).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (thread, control) = (ade.threads().open("a", lab.options()).await?, lab.control().await?);

    control.answer("send", Answer::error("Not now").times(1)).await?;
    assert!(thread.send(with_id("1", "Refused")).await.unwrap_err().is_unsent());
    assert_eq!(say(&thread, with_id("1", "Refused")).await?, "You said: Refused");

    control.answer("send", Answer::never().times(1)).await?;
    let cutting = async { control.wait_for_calls("send", 3).await.and(control.cut().await) };
    let (sent, cut) = tokio::join!(thread.send(with_id("2", "Cut")), cutting);
    assert!(cut.is_ok() && !sent.unwrap_err().is_unsent());
    assert_eq!(say(&thread, with_id("2", "Cut")).await?, "You said: Cut");
    // The runtime is to know a repeat of what it may have, and of nothing else.
    let ids: Vec<_> =
        calls(&lab, "send").await?.iter().map(|it| it["clientSendId"].clone()).collect();
    assert!(ids[0] != ids[1] && ids[2] == ids[3] && ids[3].is_string(), "{ids:?}");

    let (mut events, _turn) = (ade.events(), thread.send(with_id("3", "Lost")).await?);
    lab.wait_for_hold().await?;
    lab.runtime_process()?.kill();
    restarted(&mut events).await?;
    let unknown = thread.send(with_id("3", "Lost")).await.unwrap_err();
    assert!(unknown.kind() == ErrorKind::UnknownOutcome && !unknown.is_unsent(), "{unknown:?}");
    assert_eq!(calls(&lab, "send").await?.len(), 0);
    Ok(ade.dispose().await?)
}

/// Sends a message that the mock acts on only at its next release, and cuts the call off.
async fn lose_sight_of(lab: &Lab, thread: &Thread, message: &Message) -> Result<()> {
    let control = lab.control().await?;
    control.answer("send", Answer::hold().times(1)).await?;
    let cutting = async { control.wait_for_hold().await.and(control.cut().await) };
    let (sent, cut) = tokio::join!(thread.send(message.clone()), cutting);
    assert!(!sent.unwrap_err().is_unsent());
    Ok(cut?)
}

async fn of_two_tries_that_both_arrive_one_is_dropped(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (thread, control) = (ade.threads().open("a", lab.options()).await?, lab.control().await?);

    let overtaken = with_id("1", "Overtaken");
    lose_sight_of(&lab, &thread, &overtaken).await?;
    assert_eq!(say(&thread, overtaken).await?, "You said: Overtaken");
    lab.release().await?;

    // The repeat is the one that is dropped, so it has to know the first try's turn for its own.
    let ahead = with_id("2", "Ahead");
    lose_sight_of(&lab, &thread, &ahead).await?;
    control.answer("send", Answer::hold().times(1)).await?;
    let releasing = async { control.wait_for_calls("send", 4).await.and(control.release().await) };
    let (said, released) = tokio::join!(say(&thread, ahead), releasing);
    assert_eq!((said?, released?), ("You said: Ahead".into(), 2));
    assert_eq!(lab.messages_seen_by_model().await?, ["Overtaken", "Ahead"]);
    Ok(ade.dispose().await?)
}

/// OpenCode shows no sign of a message while its server starts.
async fn a_late_echo_is_not_overtaken(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (thread, late) = (ade.threads().open("a", lab.options()).await?, with_id("1", "Late"));
    lose_sight_of(&lab, &thread, &late).await?;
    assert_eq!(thread.send(late.clone()).await.unwrap_err().kind(), ErrorKind::UnknownOutcome);
    lab.release().await?;
    eventually(async || thread.usage().total_tokens > 0).await;
    assert_eq!(say(&thread, late).await?, "You said: Late");
    assert_eq!(lab.messages_seen_by_model().await?, ["Late"]);
    Ok(ade.dispose().await?)
}

async fn another_client_joins_the_turn(lab: Lab) -> Result<()> {
    let ((ade, thread), held) = (lab.open("a").await?, with_id("1", "{{hold}}"));
    let first = thread.send(held.clone()).await?;
    lab.wait_for_hold().await?;
    let (other, same) = lab.open("a").await?;
    let second = same.send(held).await?;
    lab.release().await?;
    let (first, second) = (first.finish().await?, second.finish().await?);
    assert_eq!((second.turn_id, second.text), (first.turn_id, first.text));
    assert_eq!(times_seen(&lab, "{{hold}}").await?, 1);
    other.dispose().await?;
    Ok(ade.dispose().await?)
}

async fn a_repeated_ask_finds_its_corrections(lab: Lab) -> Result<()> {
    lab.reply_to("", &["No idea", "7", "8"]).await?;
    let (ade, thread) = lab.open("a").await?;
    for _ in 0..2 {
        assert_eq!(thread.ask::<u8>(with_id("1", "How many?")).await?, 7);
    }
    assert_eq!(lab.messages_seen_by_model().await?.len(), 2);
    let unusable = thread.ask::<bool>(with_id("2", "Really?")).await.unwrap_err();
    assert_eq!((unusable.kind(), unusable.is_retryable()), (ErrorKind::InvalidAnswer, false));
    Ok(ade.dispose().await?)
}
