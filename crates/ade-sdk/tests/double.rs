//! The test double, as an application's tests use it.
#![cfg(test)]

use ade_mock::{Mock, Reply, Script};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{
    Ade, AskOptions, Attachment, Budget, Decision, ErrorCode, ErrorKind, MAX_ATTACHMENT_BYTES,
    MAX_BACKLOG_EVENTS, Message, OpenOptions, Provider, Response, Thread,
};
use serde::Deserialize;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Order {
    id: u32,
}

async fn start(reply: Reply, options: OpenOptions) -> Outcome<(Mock, Thread)> {
    let mock = Mock::start(Script::new().once("", reply)).await?;
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).auto_restart(true).start().await?;
    let thread = ade.threads().open("test", options.model(Provider::Claude, "any")).await?;
    Ok((mock, thread))
}

#[tokio::test]
async fn five_lines_give_a_scripted_reply() -> Outcome {
    let mock = Mock::start(Script::new().on("order", Reply::text("It ships today."))).await?;
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await?;
    let thread = ade.threads().open("a", OpenOptions::new().model(Provider::Codex, "any")).await?;
    let reply = thread.send("Where is my order?").await?.finish().await?;
    assert_eq!(reply.text, "It ships today.");
    Ok(())
}

#[cfg(feature = "tools")]
#[tokio::test]
async fn a_scripted_call_runs_the_real_tool() -> Outcome {
    let find = |order: Order, _| async move { Ok::<_, String>(format!("{} is late", order.id)) };
    let options = OpenOptions::new().tool(ade_sdk::Tool::new("find", "Finds an order", find));
    let reply = Reply::new().tool("find", serde_json::json!({"id": 7})).say_output();
    let (_mock, thread) = start(reply, options).await?;
    assert_eq!(thread.send("Where is it?").await?.finish().await?.text, "Tool said: 7 is late");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn approvals_and_questions_reach_the_handler() -> Outcome {
    let options = OpenOptions::new().on_request(|_, request| async move {
        match request.request_kind.is_question() {
            true => Response::new(Decision::Accept).answer("answer", "Post"),
            false => Decision::Reject.into(),
        }
    });
    let ask = Reply::new().question("How?", ["Post", "Courier"]).say_output();
    let (_mock, thread) = start(Reply::new().approval("ship").if_refused(ask), options).await?;
    assert_eq!(thread.send("Ship it").await?.finish().await?.text, "Tool said: Post");
    Ok(())
}

#[tokio::test]
async fn a_typed_answer_spends_the_budget() -> Outcome {
    let reply = Reply::text(r#"{"id": 7}"#).usage(900, 0, 100);
    let (mock, thread) = start(reply, OpenOptions::new().budget(Budget::tokens(1000))).await?;
    assert_eq!(thread.ask::<Order>("Which order?").await?, Order { id: 7 });
    assert_eq!(thread.send("And now?").await.unwrap_err().kind(), ErrorKind::Budget);
    assert_eq!(mock.control().messages().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_hosts_complaint_goes_back_to_the_model() -> Outcome {
    let draft = Reply::text(r#"{"id": 7}"#).fake_tool("find", serde_json::json!({}), "None");
    let (mock, thread) = start(draft, OpenOptions::new()).await?;
    let options = AskOptions::new().check(async |order: Order| match order.id {
        8 => Ok(order),
        id => Err(format!("there is no order {id}")),
    });
    let none = thread.ask_with("Which?", options.clone().tries(0)).await.unwrap_err();
    assert!(none.code() == ErrorCode::InvalidOption && none.is_unsent());
    // What it said before its call is not the answer.
    let drafted = thread.ask_with::<Order>("Which?", AskOptions::new().tries(1)).await.unwrap_err();
    assert_eq!(drafted.kind(), ErrorKind::InvalidAnswer);

    let right = Reply::text("Sorry.").next_message().say(r#"{"id": 8}"#);
    let script = Script::new().on("no order 9", right).on("Which?", Reply::text(r#"{"id": 9}"#));
    mock.control().set_script(script).await?;
    let answered = thread.ask_with("Which?", options).await?;
    assert_eq!((answered.value.id, &*answered.reply.text), (8, "Sorry.\n\n{\"id\": 8}"));
    assert_eq!(mock.control().messages().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_reader_of_the_text_that_falls_behind_gets_the_same_breaks() -> Outcome {
    let flood = format!("{{{{flood {MAX_BACKLOG_EVENTS} 1}}}}");
    let reply = Reply::text("a").hold().next_message().say("b").next_message().cue(flood);
    let (mock, thread) = start(reply, OpenOptions::new()).await?;
    let turn = thread.send("Go on").await?;
    let mut text = turn.text();
    let mut read = text.next().await.unwrap();
    assert_eq!(read, "a");
    mock.control().wait_for_hold().await?;
    mock.control().release().await?;
    let reply = turn.finish().await?;
    while let Some(piece) = text.next().await {
        read += &piece;
    }
    assert!(read == reply.text && read == format!("a\n\nb\n\n{}", " ".repeat(MAX_BACKLOG_EVENTS)));
    Ok(())
}

#[tokio::test]
async fn the_text_ends_when_the_last_handle_goes() -> Outcome {
    let (_mock, thread) = start(Reply::text("a").hold(), OpenOptions::new()).await?;
    let mut text = thread.send("Go on").await?.text();
    assert_eq!(text.next().await.as_deref(), Some("a"));
    drop(thread);
    assert_eq!(text.next().await, None);
    Ok(())
}

#[tokio::test]
async fn bytes_become_a_file_that_goes_with_the_thread() -> Outcome {
    let mock = Mock::start(Script::new()).await?;
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await?;
    let thread = ade.threads().open("a", OpenOptions::new().model(Provider::Claude, "any")).await?;
    let upload = |content: Vec<u8>| Attachment::from_bytes("../../../a.txt", content);
    let large = Message::new("").attach(upload(vec![0; MAX_ATTACHMENT_BYTES + 1]));
    let refused = thread.send(large).await.unwrap_err();
    assert!(refused.code() == ErrorCode::InvalidOption && refused.is_unsent());

    let both = Message::new("").attachments([upload(vec![0]), upload(vec![1])]);
    thread.send(both).await?.finish().await?;
    let sent = mock.control().messages().await?.remove(0).attachments;
    let files = [0, 1].map(|at| std::path::Path::new(sent[at]["path"].as_str().unwrap()));
    assert_eq!(files.map(|file| std::fs::read(file).unwrap()), [[0], [1]]);
    assert!(files.iter().all(|file| file.ends_with("a.txt")));
    ade.threads().delete("a").await?;
    assert!(!files.iter().any(|file| file.exists()));
    Ok(())
}

#[tokio::test]
async fn a_failure_keeps_what_was_said() -> Outcome {
    let (_mock, thread) =
        start(Reply::text("It shi").fail("Overloaded."), OpenOptions::new()).await?;
    let error = thread.send("Where is it?").await?.finish().await.unwrap_err();
    assert_eq!((error.kind(), &*error.reply().unwrap().text), (ErrorKind::FailedTurn, "It shi"));
    Ok(())
}

#[tokio::test]
async fn a_held_turn_ends_in_a_crash_and_the_thread_goes_on() -> Outcome {
    let (mock, thread) = start(Reply::new().hold(), OpenOptions::new()).await?;
    let turn = thread.send("Take your time").await?;
    mock.control().wait_for_hold().await?;
    assert_eq!(thread.send("Well?").await.unwrap_err().code(), ErrorCode::TurnInFlight);
    mock.control().crash().await?;
    assert_eq!(turn.finish().await.unwrap_err().code(), ErrorCode::TransportClosed);
    assert_eq!(thread.send("Again").await?.finish().await?.text, "You said: Again");
    Ok(())
}
