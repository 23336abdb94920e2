//! Only so many turns run at a time.

use std::time::Duration;

use ade_e2e::{Lab, Scenario};
use ade_sdk::{
    Ade, Attachment, Budget, ConnectionState, ErrorCode, ErrorKind, Message, Thread, Tool,
};
use anyhow::Result;
use tokio::task::JoinHandle;

use crate::safety::support::files_with;
use crate::support::{CURRENT, eventually, held_turn, say};
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, turns_wait_in_order),
        Scenario::new(CURRENT, every_end_frees_a_place),
        Scenario::new(CURRENT, an_unsent_message_leaves_no_upload),
        Scenario::new(CURRENT, a_message_with_an_id_waits_once),
        Scenario::new(CURRENT, a_tool_asks_another_thread),
    ]
}

async fn open<const N: usize>(lab: &Lab, ade: &Ade, keys: [&str; N]) -> Result<[Thread; N]> {
    let mut threads = Vec::new();
    for key in keys {
        threads.push(ade.threads().open(key, lab.options()).await?);
    }
    Ok(threads.try_into().unwrap())
}

/// Sends the thread's key, and returns once that waits.
async fn lined_up(ade: &Ade, thread: &Thread) -> JoinHandle<ade_sdk::Result<String>> {
    let (before, thread) = (ade.stats().waiting_turns, thread.clone());
    let sent =
        tokio::spawn(async move { Ok(thread.send(thread.key()).await?.finish().await?.text) });
    eventually(async || ade.stats().waiting_turns > before).await;
    sent
}

async fn turns_wait_in_order(lab: Lab) -> Result<()> {
    refused(lab.builder().max_running_turns(0).start().await, ErrorCode::InvalidOption, "is 0");
    let ade = lab.builder().max_running_turns(1).max_waiting_turns(3).start().await?;
    let [a, b, c, d, e] = open(&lab, &ade, ["a", "b", "c", "d", "e"]).await?;
    // A turn keeps its place without its handle.
    drop(held_turn(&a).await?);
    let [d_sent, c_sent, b_sent] =
        [lined_up(&ade, &d).await, lined_up(&ade, &c).await, lined_up(&ade, &b).await];
    let stats = ade.stats();
    assert_eq!(stats.connection, ConnectionState::Connected);
    assert_eq!((stats.live_threads, stats.running_turns, stats.waiting_turns), (5, 1, 3));

    for error in [e.send("e").await.err(), e.steer("e").await.err(), e.retry().await.err()] {
        let error = error.unwrap();
        assert!(error.kind() == ErrorKind::Overloaded && error.is_retryable() && error.is_unsent());
    }
    refused(e.send("").await, ErrorCode::InvalidOption, "empty");
    refused(a.send("a").await, ErrorCode::TurnInFlight, "a turn is running");
    c_sent.abort();
    c_sent.await.unwrap_err();
    lab.release().await?;
    assert_eq!([d_sent.await??, b_sent.await??], ["You said: d", "You said: b"]);
    assert_eq!(lab.messages_seen_by_model().await?, ["{{hold}}", "d", "b"]);
    assert_eq!((ade.stats().running_turns, ade.stats().waiting_turns), (0, 0));
    ade.dispose().await?;
    assert_eq!(ade.stats().connection, ConnectionState::Closed);
    Ok(())
}

async fn every_end_frees_a_place(lab: Lab) -> Result<()> {
    let ade = lab.builder().max_running_turns(1).auto_restart(true).start().await?;
    let [a, b, c] = open(&lab, &ade, ["a", "b", "c"]).await?;
    let (_turn, sent) = (held_turn(&a).await?, lined_up(&ade, &b).await);
    lab.runtime_process()?.kill();
    assert_eq!(sent.await??, "You said: b");
    let (_turn, sent) = (held_turn(&a).await?, lined_up(&ade, &b).await);
    ade.threads().delete("a").await?;
    assert_eq!(sent.await??, "You said: b");

    let (_turn, sent) = (held_turn(&c).await?, lined_up(&ade, &b).await);
    let ending = async {
        assert!(refused(sent.await?, ErrorCode::Disposed, "shutting down").is_unsent());
        lab.release().await
    };
    let (ended, released) = tokio::join!(ade.shutdown(Duration::from_secs(60)), ending);
    released.and(Ok(ended?))
}

async fn an_unsent_message_leaves_no_upload(lab: Lab) -> Result<()> {
    let ade = lab.builder().max_running_turns(1).max_waiting_turns(1).start().await?;
    let [a, b, c] = open(&lab, &ade, ["a", "b", "c"]).await?;
    let upload = |text: &str| {
        Message::new("{{hold}}").attachments([Attachment::from_bytes("a.txt", text.as_bytes())])
    };
    let turn = a.send(upload("zqsent")).await?;
    refused(a.send(upload("zqbusy").id("1")).await, ErrorCode::TurnInFlight, "a turn is running");
    let overloading = async {
        eventually(async || ade.stats().waiting_turns == 1).await;
        [c.send(upload("zqfull")).await.err(), c.steer(upload("zqfull")).await.err()]
    };
    tokio::select! {
        sent = b.send(upload("zqleft")) => panic!("{sent:?}"),
        errors = overloading => {
            assert_eq!(errors.map(|it| it.unwrap().kind()), [ErrorKind::Overloaded; 2]);
        }
    }
    lab.release().await?;
    turn.finish().await?;
    a.set_budget(Budget::tokens(1)).await?;
    assert_eq!(a.edit_last(upload("zqspent")).await.unwrap_err().kind(), ErrorKind::Budget);

    for unsent in ["zqbusy", "zqfull", "zqleft", "zqspent"] {
        eventually(async || files_with(unsent, &lab.home()).await.unwrap().is_empty()).await;
    }
    assert!(files_with("zqsent", &lab.home()).await?.contains("a.txt"));
    Ok(ade.dispose().await?)
}

async fn a_message_with_an_id_waits_once(lab: Lab) -> Result<()> {
    let ade = lab.builder().max_running_turns(1).start().await?;
    let [a, b] = open(&lab, &ade, ["a", "b"]).await?;
    let (_turn, message) = (held_turn(&a).await?, Message::new("Hi").id("1"));
    let repeating = async {
        eventually(async || ade.stats().waiting_turns == 1).await;
        refused(b.send(message.clone()).await, ErrorCode::TurnInFlight, "turn");
        ade.dispose().await
    };
    let (first, ended) = tokio::join!(b.send(message.clone()), repeating);
    assert!(refused(first, ErrorCode::Disposed, "").is_unsent());
    Ok(ended?)
}

async fn a_tool_asks_another_thread(lab: Lab) -> Result<()> {
    let ade = lab.builder().max_running_turns(1).start().await?;
    let [expert] = open(&lab, &ade, ["expert"]).await?;
    let consult = Tool::new("consult", "Asks an expert", move |in_task: bool, _| {
        let expert = expert.clone();
        let asking = async move { expert.ask::<u8>("{{say 7}}").await };
        async move { if in_task { tokio::spawn(asking).await.unwrap() } else { asking.await } }
    });
    let thread = ade.threads().open("a", lab.options().tool(consult)).await?;
    for in_task in [false, true] {
        let cue = format!(r#"{{{{tool host consult {{"value": {in_task}}} }}}}"#);
        assert_eq!(say(&thread, cue).await?, "Tool said: 7");
    }
    Ok(ade.dispose().await?)
}
