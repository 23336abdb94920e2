use ade_protocol::ErrorCode;
use ade_protocol::frame::MAX_FRAME_BYTES;
use ade_rpc::Error;
use tokio::io::AsyncWriteExt;

use crate::server::*;

#[tokio::test]
async fn a_line_of_20_mb_arrives() {
    let (connection, mut server) = connect(1 << 16);
    let text = "x".repeat(20_000_000);
    server.round_trip(&connection, delta(&text)).await;
    assert!(server.delivered.try_recv().unwrap() == text);
}

#[tokio::test]
async fn the_limit_is_on_a_line_and_not_on_200_mb_of_them() {
    let (connection, mut server) = connect(1 << 16);
    let text = "x".repeat(8000);
    let line = delta(&text);
    for _ in 0..200_000_000 / text.len() {
        server.write(&line).await;
        assert!(soon(server.delivered.recv()).await.unwrap() == text);
    }
    server.round_trip(&connection, "").await;
}

#[tokio::test]
async fn an_endless_line_fails_the_calls_at_the_limit() {
    let (connection, mut server) = connect(1 << 16);
    let flood = async {
        server.request().await;
        let (chunk, mut written) = (vec![b'x'; 1 << 16], 0);
        while server.socket.write_all(&chunk).await.is_ok() {
            written += chunk.len();
            assert!(written < MAX_FRAME_BYTES + (1 << 20), "it reads on past the limit");
        }
    };
    let call = echo("a");
    let error = soon(async { tokio::join!(connection.call(&call), flood) }).await.0.unwrap_err();
    assert_eq!(error.code(), ErrorCode::ProtocolError);
    assert!(error.to_string().contains("64 MiB"), "{error}");
    assert!(matches!(connection.closed().await, Error::LineTooLong));
}

#[tokio::test]
async fn a_lone_surrogate_is_replaced_in_events_results_and_errors() {
    let (connection, mut server) = connect(1 << 16);
    server.round_trip(&connection, delta(r"ok \ud83d \\ud83d \ud83d\ude00")).await;
    assert_eq!(server.delivered.try_recv().unwrap(), "ok \u{fffd} \\ud83d 😀");

    for outcome in [r#""result":"ok \ud83d""#, r#""error":{"message":"ok \ud83d","more":1}"#] {
        let serve = async {
            let id = server.request().await.unwrap()["id"].take();
            server.write(format!("{{\"id\":{id},{outcome}}}\n")).await;
        };
        let call = echo("a");
        let text = match tokio::join!(connection.call(&call), serve).0 {
            Ok(text) if outcome.contains("result") => text,
            Err(Error::Refused("echo", refusal)) => refusal.message,
            other => panic!("{other:?}"),
        };
        assert_eq!(text, "ok \u{fffd}");
    }
}

#[tokio::test]
async fn noise_disturbs_neither_calls_nor_events() {
    let (connection, mut server) = connect(1 << 16);
    let deep = "[".repeat(100_000);
    for noise in [
        &b""[..],
        b" \r",
        b"Listening on a socket",
        b"\xff\xfe\x00",
        b"{\"id\":",
        b"[]",
        deep.as_bytes(),
        br#"{"id":9999,"result":"unknown"}"#,
        br#"{"id":0,"result":"repeated"}"#,
        br#"{"id":null,"error":{"code":-32700,"message":"Parse error"}}"#,
        br#"{"method":"from/the/future","params":{}}"#,
    ] {
        server.round_trip(&connection, [noise, b"\n", delta("a").as_bytes()].concat()).await;
        assert_eq!(server.delivered.try_recv().unwrap(), "a");
    }
    server.round_trip(&connection, delta("a").replace(r#":"text""#, r#":"hologram""#)).await;
    assert_eq!(server.delivered.try_recv().unwrap(), "hologram");
}

#[tokio::test]
async fn the_first_of_two_replies_stands() {
    let (connection, mut server) = connect(1 << 16);
    let serve = async {
        let first = reply(&server.request().await.unwrap());
        server.write(format!("{first}{}", first.replace("first", "second"))).await;
    };
    let call = echo("first");
    assert_eq!(tokio::join!(connection.call(&call), serve).0.unwrap(), "first");
    server.round_trip(&connection, "").await;
}

#[tokio::test]
async fn only_a_line_feed_ends_a_line_however_the_bytes_are_cut() {
    let (connection, mut server) = connect(1);
    let text = "a\u{2028}b\u{2029}c\u{85}😀";
    server.round_trip(&connection, delta(text).replace('\n', "\r\n")).await;
    assert_eq!(server.delivered.try_recv().unwrap(), text);
}

#[tokio::test]
async fn a_byte_that_is_not_utf8_costs_one_character() {
    let (connection, mut server) = connect(1 << 16);
    let line =
        delta("a?b").bytes().map(|byte| if byte == b'?' { 0xff } else { byte }).collect::<Vec<_>>();
    server.round_trip(&connection, line).await;
    assert_eq!(server.delivered.try_recv().unwrap(), "a\u{fffd}b");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn events_are_handed_on_in_order_before_the_reply_that_follows_them() {
    let (connection, mut server) = connect(1 << 20);
    let texts: Vec<_> = (0..500).map(|number| number.to_string()).collect();
    let lines: String = texts.iter().map(|text| delta(text)).collect();
    for _ in 0..10 {
        server.round_trip(&connection, &lines).await;
        let delivered: Vec<_> = std::iter::from_fn(|| server.delivered.try_recv().ok()).collect();
        assert_eq!(delivered, texts);
    }
}

#[tokio::test]
async fn a_key_that_serde_json_reserves_does_not_lose_its_event() {
    let (connection, mut server) = connect(1 << 16);
    let quoted = r#"{\"$serde_json::private::RawValue"#;
    let args = r#""args":{"$serde_json::private::RawValue":1},"text":"#;
    server.round_trip(&connection, delta(quoted).replace(r#""text":"#, args)).await;
    assert_eq!(server.delivered.try_recv().unwrap(), quoted.replace('\\', ""));
}
