//! What a browser is sent in the cases that the lab's real providers do not play.
#![cfg(test)]

use ade_ai_sdk::{MessageStream, messages, public_error, respond, resume};
use ade_client::{Ade, OpenOptions, Thread};
use ade_mock::{Mock, Reply, Script};
use ade_protocol::ErrorCode;
use ade_protocol::config::Provider;
use ade_protocol::input::{Decision, Response};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;

async fn start(reply: Reply, options: OpenOptions) -> (Mock, Thread) {
    let mock = Mock::start(Script::new().on("Go", reply)).await.unwrap();
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await.unwrap();
    let thread = ade.threads().open("a", options.model(Provider::Claude, "any")).await.unwrap();
    (mock, thread)
}

fn user(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]})
}

async fn post(
    thread: &Thread,
    message: Value,
    mut body: Value,
) -> ade_client::Result<MessageStream> {
    (body["id"], body["messages"]) = ("a".into(), json!([message]));
    respond(thread, serde_json::from_value(body).unwrap()).await
}

async fn chunks(stream: MessageStream) -> Vec<Value> {
    let body: String = stream.collect().await;
    let data = body.strip_suffix("data: [DONE]\n\n").unwrap().lines();
    data.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
        .collect()
}

async fn submit(thread: &Thread, message: Value) -> Vec<Value> {
    chunks(post(thread, message, json!({})).await.unwrap()).await
}

fn types(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| chunk["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn text(chunks: &[Value]) -> String {
    chunks.iter().filter_map(|chunk| chunk["delta"].as_str()).collect()
}

/// The newest message, with an answer to its last part.
async fn answered(thread: &Thread, reason: Option<&str>) -> Value {
    let mut message = messages(thread, 1).await.unwrap().remove(0);
    let part = message["parts"].as_array_mut().unwrap().last_mut().unwrap();
    assert_eq!(part["state"], "approval-requested");
    part["state"] = "approval-responded".into();
    (part["approval"]["approved"], part["approval"]["reason"]) = (true.into(), reason.into());
    message
}

#[tokio::test]
async fn an_approval_is_alone_in_the_last_step_and_its_answer_repeats_nothing() {
    let running = json!({"type": "tool_call", "tool": "Slow", "args": {"a": 1}, "itemId": "s", "turnId": "$TURN"});
    let reply = Reply::text("One.").event(running).approval("ship").say("Two.");
    let (_mock, thread) = start(reply, OpenOptions::new()).await;
    assert_eq!(
        types(&submit(&thread, user("1", "Go")).await),
        "start text-start text-delta text-end start-step tool-input-available start-step \
         tool-input-available tool-approval-request finish"
    );
    let answer = answered(&thread, None).await;
    // The second is a browser's that has lost the first response.
    for _ in 0..2 {
        let rest = submit(&thread, answer.clone()).await;
        let (types, text) = (types(&rest), text(&rest));
        assert!(types.contains("tool-output-available") && types.ends_with("finish"), "{types}");
        assert!(!types.contains("input") && text == "Two.", "{rest:?}");
    }
}

#[tokio::test]
async fn a_question_is_answered_by_the_reason() {
    let reply = Reply::new().question("How?", ["Post", "Courier"]).say_output();
    let (_mock, thread) =
        start(reply, OpenOptions::new().on_request(async |_, _| None::<Response>)).await;
    let asked = submit(&thread, user("1", "Go")).await;
    assert!(asked.iter().any(|it| it["input"]["questions"][0]["question"] == "How?"), "{asked:?}");
    assert_eq!(
        text(&submit(&thread, answered(&thread, Some("Post")).await).await),
        "Tool said: Post"
    );
}

#[tokio::test]
async fn what_the_handler_is_deciding_is_not_the_browsers_to_answer() {
    let (asked, verdict) = (watch::Sender::new(false), watch::Sender::new(false));
    let (tell, hear) = (asked.clone(), verdict.clone());
    let options = OpenOptions::new().on_request(move |_, _| {
        let mut verdict = hear.subscribe();
        tell.send_replace(true);
        async move { verdict.wait_for(|it| *it).await.map(|_| Decision::Reject.into()).ok() }
    });
    let (_mock, thread) = start(Reply::new().approval("ship").say("No."), options).await;
    let stream = tokio::spawn(chunks(post(&thread, user("1", "Go"), json!({})).await.unwrap()));
    asked.subscribe().wait_for(|it| *it).await.unwrap();

    let id = thread.view().await.unwrap().rows().last().unwrap().id.clone();
    assert!(id.starts_with("request:"), "{id}");
    let part = json!({"type": "tool-x", "state": "approval-responded", "approval": {"id": id, "approved": true}});
    let forged = json!({"id": "2", "role": "assistant", "parts": [part]});
    assert_eq!(
        post(&thread, forged, json!({})).await.unwrap_err().code(),
        ErrorCode::ApprovalNotFound
    );
    assert_eq!(
        post(&thread, user("3", "Hi"), json!({})).await.unwrap_err().code(),
        ErrorCode::TurnInFlight
    );
    verdict.send_replace(true);
    let types = types(&stream.await.unwrap());
    assert!(types.contains("tool-approval-request tool-output-denied text-start"), "{types}");
}

#[tokio::test]
async fn a_repeat_keeps_an_open_request_and_a_new_message_ends_it() {
    let (mock, thread) =
        start(Reply::new().approval("ship").say("Shipped."), OpenOptions::new()).await;
    let asked = submit(&thread, user("1", "Go")).await;
    assert_eq!(submit(&thread, user("1", "Go")).await.last(), asked.last());
    let late = answered(&thread, None).await;
    assert_eq!(text(&submit(&thread, user("2", "Hi")).await), "You said: Hi");
    assert_eq!(types(&submit(&thread, late).await), "tool-output-error abort");
    assert_eq!(mock.control().messages().await.unwrap().len(), 2);
}

#[tokio::test]
async fn only_the_last_message_is_regenerated_and_a_running_turn_is_joined() {
    let (mock, thread) = start(Reply::text("a").hold().say("b"), OpenOptions::new()).await;
    let again =
        async |message| post(&thread, message, json!({"trigger": "regenerate-message"})).await;
    // It had never arrived.
    assert_eq!(text(&chunks(again(user("1", "Hi")).await.unwrap()).await), "You said: Hi");
    drop(post(&thread, user("2", "Go"), json!({})).await.unwrap());
    mock.control().wait_for_hold().await.unwrap();
    assert_eq!(again(user("1", "Hi")).await.unwrap_err().code(), ErrorCode::InvalidOption);
    let joined = again(user("2", "Go")).await.unwrap();
    mock.control().release().await.unwrap();
    let joined = chunks(joined).await;
    assert_eq!((text(&joined), mock.control().messages().await.unwrap().len()), ("ab".into(), 2));

    let repeat = post(&thread, user("2", "Go"), json!({"messageId": "2"})).await.unwrap();
    assert_eq!(chunks(repeat).await[0], joined[0]);
    let replayed = chunks(resume(&thread).await.unwrap().unwrap()).await;
    assert_eq!((&replayed[0], text(&replayed)), (&joined[0], "ab".into()));
}

#[tokio::test]
async fn an_old_message_gets_its_stored_reply() {
    let (_mock, thread) = start(Reply::new().cue("{{flood 500 1}}"), OpenOptions::new()).await;
    for (id, said) in [("1", "Hi"), ("2", "Go"), ("3", "Go")] {
        submit(&thread, user(id, said)).await;
    }
    assert_eq!(text(&submit(&thread, user("1", "Hi")).await), "You said: Hi");
    let all = messages(&thread, 5).await.unwrap();
    assert_eq!((all.len(), &all[1]), (5, &user("2", "Go")));
}

#[tokio::test]
async fn a_browser_names_no_file_or_role_and_reads_no_error() {
    let (mock, thread) =
        start(Reply::text("API Error: secret").fail("/home/secret"), OpenOptions::new()).await;
    let file = |url| json!({"id": "1", "role": "user", "parts": [{"type": "file", "url": url}]});
    let as_role =
        |role| json!({"id": "1", "role": role, "parts": [{"type": "text", "text": "Hi"}]});
    let files = ["notes.txt", "file:///notes.txt", "data:text/plain;base64,?"].map(file);
    for message in files.into_iter().chain(["system", "assistant"].map(as_role)) {
        assert_eq!(public_error(&post(&thread, message, json!({})).await.unwrap_err()).0, 400);
    }
    assert!(mock.control().messages().await.unwrap().is_empty());
    let failed = submit(&thread, user("2", "Go")).await;
    assert!(
        types(&failed).ends_with("error") && !json!(failed).to_string().contains("secret"),
        "{failed:?}"
    );
    assert_eq!(messages(&thread, 9).await.unwrap(), [user("2", "Go")]);
}

#[tokio::test]
async fn regenerating_goes_by_what_the_page_shows() {
    let (mock, thread) = start(Reply::new().cue("{{flood 500 1}}"), OpenOptions::new()).await;
    let again =
        async |message| post(&thread, message, json!({"trigger": "regenerate-message"})).await;
    for (id, said) in [("1", "Hi"), ("2", "Go"), ("3", "Go"), ("4", "Order 7")] {
        submit(&thread, user(id, said)).await;
    }
    assert_eq!(again(user("1", "Hi")).await.unwrap_err().code(), ErrorCode::InvalidOption);
    let edited = chunks(again(user("4", "Order 8")).await.unwrap()).await;
    assert_eq!(text(&edited), "You said: Order 8");

    let with_files = |urls: &[&str]| {
        let mut message = user("5", "See");
        let files = urls.iter().map(|url| json!({"type": "file", "url": url}));
        message["parts"].as_array_mut().unwrap().extend(files);
        message
    };
    submit(&thread, with_files(&["data:;base64,QQ==", "data:;base64,Qg=="])).await;
    let sent = mock.control().messages().await.unwrap().len();
    let fewer = post(&thread, with_files(&["data:,"]), json!({"messageId": "5"})).await;
    assert!(fewer.unwrap_err().to_string().contains("only some"));
    assert_eq!(mock.control().messages().await.unwrap().len(), sent);
}

#[tokio::test]
async fn what_one_handler_has_left_open_can_be_answered_while_the_next_thinks() {
    let mock = Mock::start(Script::new().on("Go", Reply::new().approval("ship").say("Shipped.")));
    let mock = mock.await.unwrap();
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await.unwrap();
    let options = OpenOptions::new().model(Provider::Claude, "any");
    let quick = options.clone().on_request(async |_, _| None::<Response>);
    let thread = ade.threads().open("a", quick).await.unwrap();
    submit(&thread, user("1", "Go")).await;
    let answer = answered(&thread, None).await;
    let slow = options.on_request(|_, _| std::future::pending::<Option<Response>>());
    let thread = ade.threads().open("a", slow).await.unwrap();
    assert_eq!(text(&submit(&thread, answer).await), "Shipped.");
}

/// Claude's request goes a shorter way through the runtime than its call's events.
#[tokio::test]
async fn a_request_that_overtakes_its_call_is_one_part_with_it() {
    let (tool, input) = ("mcp__shop__refund", json!({"id": 8}));
    let call = |id, args: &Value| json!({"type": "tool_call", "tool": tool, "args": args, "itemId": id, "turnId": "$TURN"});
    let asked = json!({"itemId": "r", "providerMetadata": {"tool": tool, "input": input, "toolUseID": "b"}});
    let events = [
        json!({"type": "approval_request", "itemId": "r", "kind": "tool_call", "detail": {"request": asked}, "turnId": "$TURN"}),
        call("a", &json!({"id": 7})),
        call("b", &json!({})),
        call("b", &input),
    ];
    let reply = events.into_iter().fold(Reply::new(), Reply::event).hold();
    let options = OpenOptions::new().on_request(async |_, _| None::<Response>);
    let (mock, thread) = start(reply, options).await;
    let mut turn = thread.send("Go").await.unwrap();
    while turn.next().await.unwrap().event().as_str() != "approval_request" {}
    mock.control().wait_for_hold().await.unwrap();
    mock.control().release().await.unwrap();
    turn.finish().await.unwrap();

    let message = messages(&thread, 1).await.unwrap().remove(0);
    let calls =
        message["parts"].as_array().unwrap().iter().filter(|it| it["type"] == "dynamic-tool");
    assert_eq!(json!(Vec::from_iter(calls.map(|it| &it["input"]["id"]))), json!([8, 7]));
}
