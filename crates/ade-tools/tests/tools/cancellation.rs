//! Each way in which a running call is given up.

use std::convert::Infallible;
use std::time::Duration;

use ade_tools::{Tool, ToolContext};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, oneshot};

use crate::client::{Client, frame, soon};
use crate::{NoArgs, echo_named, serving};

/// A call that runs until it is told to finish.
struct Running {
    context: ToolContext,
    finish: oneshot::Sender<()>,
}

impl Running {
    async fn assert_given_up(mut self) {
        soon(self.finish.closed()).await;
        assert!(self.context.is_cancelled());
        soon(self.context.cancelled()).await;
    }
}

fn slow_tool() -> (Tool, mpsc::UnboundedReceiver<Running>) {
    let (started, calls) = mpsc::unbounded_channel();
    let wait = move |_: NoArgs, context| {
        let (finish, finished) = oneshot::channel();
        assert!(started.send(Running { context, finish }).is_ok());
        async { finished.await.map(|()| "finished") }
    };
    (Tool::new("slow", "", wait), calls)
}

fn call(client: &Client) -> impl Future<Output = Result<String, String>> + use<> {
    let client = client.clone();
    let task = tokio::spawn(async move { client.call("slow", json!({})).await });
    async { task.await.unwrap() }
}

#[tokio::test]
async fn cancel_ends_the_running_calls_of_one_thread_only() {
    let (tool, mut calls) = slow_tool();
    let (server, main) = serving(vec![tool.clone()]).await;
    server.serve("other", "other-token", vec![tool], |_| false);
    let (ours, running) = (call(&main), soon(calls.recv()).await.unwrap());
    let theirs = call(&Client::new(server.port(), "other-token"));
    let bystander = soon(calls.recv()).await.unwrap();

    server.serve("main", "main-token", vec![echo_named("echo")], |_| false);
    assert!(!running.context.is_cancelled(), "new tools leave a running call alone");
    server.cancel("main");
    running.assert_given_up().await;
    assert_eq!(ours.await.unwrap_err(), "the call was cancelled");
    assert_eq!(main.call("echo", json!({ "text": "next" })).await.unwrap(), "main: next");

    bystander.finish.send(()).unwrap();
    assert_eq!(theirs.await.unwrap(), "finished");
    assert!(!bystander.context.is_cancelled());
}

#[tokio::test]
async fn a_tool_that_waits_for_the_signal_gets_its_last_word() {
    let (started, mut calls) = mpsc::unbounded_channel();
    let tidy = move |_: NoArgs, context: ToolContext| {
        started.send(()).unwrap();
        async move {
            context.cancelled().await;
            Ok::<_, Infallible>("rolled back")
        }
    };
    let (server, client) = serving(vec![Tool::new("slow", "", tidy)]).await;
    let reply = call(&client);
    soon(calls.recv()).await;
    server.cancel("main");
    assert_eq!(reply.await.unwrap(), "rolled back");
}

#[tokio::test]
async fn removing_the_thread_cancels() {
    let (tool, mut calls) = slow_tool();
    let (server, client) = serving(vec![tool]).await;
    let (reply, running) = (call(&client), soon(calls.recv()).await.unwrap());
    server.remove("main");
    running.assert_given_up().await;
    assert_eq!(reply.await.unwrap_err(), "the call was cancelled");
}

#[tokio::test]
async fn a_provider_that_hangs_up_cancels() {
    let (tool, mut calls) = slow_tool();
    let (_server, client) = serving(vec![tool]).await;
    let connection = client.send(&frame("tools/call", json!({ "name": "slow" }))).await;
    let running = soon(calls.recv()).await.unwrap();
    drop(connection);
    running.assert_given_up().await;
}

#[tokio::test]
async fn dropping_the_server_cancels_hangs_up_and_frees_the_tools() {
    let (tool, mut calls) = slow_tool();
    let (server, client) = serving(vec![tool]).await;
    let mut connection = client.send(&frame("tools/call", json!({ "name": "slow" }))).await;
    let running = soon(calls.recv()).await.unwrap();
    drop(server);
    running.assert_given_up().await;
    soon(connection.read_to_end(&mut Vec::new())).await.unwrap();
    assert!(soon(calls.recv()).await.is_none());
}

#[tokio::test]
async fn a_time_limit_cancels() {
    let (tool, mut calls) = slow_tool();
    let (_server, client) = serving(vec![tool.timeout(Duration::from_millis(200))]).await;
    let (reply, running) = (call(&client), soon(calls.recv()).await.unwrap());
    running.assert_given_up().await;
    assert!(reply.await.unwrap_err().contains("time limit of 200ms"));
}
