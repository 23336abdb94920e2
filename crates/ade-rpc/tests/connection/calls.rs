use std::sync::Arc;

use ade_protocol::ErrorCode;
use ade_protocol::frame::MAX_FRAME_BYTES;
use ade_rpc::Error;
use serde_json::json;
use tokio::io::AsyncBufReadExt;

use crate::server::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_call_gets_its_own_reply_while_others_are_dropped() {
    let (connection, mut server) = connect(3);
    let connection = Arc::new(connection);
    let start = |number: usize| {
        let connection = connection.clone();
        tokio::spawn(async move { connection.call(&echo(number)).await })
    };
    let (dropped, kept): (Vec<_>, Vec<_>) =
        (0..200).map(|number| (number, start(number))).partition(|(number, _)| number % 5 == 0);
    let mut requests = Vec::new();
    while requests.len() < 200 {
        requests.push(soon(server.request()).await.unwrap());
    }
    for (_, call) in dropped {
        call.abort();
        assert!(call.await.unwrap_err().is_cancelled());
    }
    for request in requests.iter().rev() {
        server.write(reply(request)).await;
    }
    for (number, call) in kept {
        assert_eq!(soon(call).await.unwrap().unwrap(), number.to_string());
    }
}

#[tokio::test]
async fn a_dropped_call_is_written_whole_or_not_at_all() {
    let (connection, mut server) = connect(1 << 10);
    let (large, behind) = (echo("x".repeat(1 << 20)), echo("never written"));
    tokio::select! {
        biased;
        _ = connection.call(&large) => panic!("nothing was answered"),
        _ = connection.call(&behind) => panic!("nothing was answered"),
        begun = server.socket.fill_buf() => assert!(begun.unwrap().starts_with(b"{")),
    }
    let request = soon(server.request()).await.unwrap();
    assert!(request["params"]["say"] == large.say);
    soon(server.round_trip(&connection, reply(&request))).await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fails_its_own_call_alone() {
    let (connection, mut server) = connect(1 << 16);
    let hurry = async {
        let patient = server.request().await.unwrap();
        let error = connection.call(&Echo::<20> { say: "hasty".into() }).await.unwrap_err();
        server.write(reply(&patient)).await;
        error
    };
    let patient = echo("patient");
    let (answer, error) = tokio::join!(connection.call(&patient), hurry);
    assert_eq!(answer.unwrap(), "patient");
    assert_eq!(error.code(), ErrorCode::RpcTimeout);
    assert!(error.to_string().contains("`echo` within 20ms"), "{error}");

    let late = reply(&soon(server.request()).await.unwrap());
    server.round_trip(&connection, late).await;
}

#[tokio::test]
async fn a_call_times_out_though_the_runtime_has_stopped_reading() {
    let (connection, _server) = connect(1);
    let outcome = soon(connection.call(&Echo::<20> { say: "a".into() })).await;
    assert!(matches!(outcome, Err(Error::TimedOut(..))));
    assert!(!connection.is_closed());
}

#[tokio::test]
async fn an_oversized_request_is_refused_unsent() {
    let (connection, mut server) = connect(1 << 16);
    let error = soon(connection.call(&echo("x".repeat(MAX_FRAME_BYTES)))).await.unwrap_err();
    assert!(matches!(error, Error::RequestTooLong("echo")));
    assert_eq!(error.code(), ErrorCode::InvalidOption);
    server.round_trip(&connection, "").await;
}

#[tokio::test]
async fn a_refusal_or_an_unreadable_answer_fails_its_own_call_alone() {
    let (connection, mut server) = connect(1 << 16);
    for (mut answer, code) in [
        (
            json!({ "error": { "code": -32603, "message": "unsupported: no" } }),
            ErrorCode::Unsupported,
        ),
        (json!({ "result": { "not": "text" } }), ErrorCode::ProtocolError),
    ] {
        let serve = async {
            let request = server.request().await.unwrap();
            assert_eq!((&request["jsonrpc"], &request["method"]), (&json!("2.0"), &json!("echo")));
            answer["id"] = request["id"].clone();
            server.write(format!("{answer}\n")).await;
        };
        let call = echo("a");
        assert_eq!(tokio::join!(connection.call(&call), serve).0.unwrap_err().code(), code);
    }
    server.round_trip(&connection, "").await;
}
