use std::error::Error as _;
use std::io::{self, BufReader, Read};

use ade_protocol::frame::{Frame, RemoteError};
use ade_protocol::jsonl::{self, ReadError};
use ade_protocol::{Envelope, ErrorCode};
use serde_json::json;

use crate::support::*;

pub(crate) fn pushed(payload: &str) -> String {
    let entry = format!(r#"{{"id":41,"category":"runtime","payload":{payload}}}"#);
    format!(r#"{{"method":"runtime/event","params":{{"scope":"personal","event":{entry}}}}}"#)
}

/// Each message of a line in a few words.
fn frames(line: &str) -> Vec<String> {
    let mut frames = Vec::new();
    Frame::decode(line, |frame| {
        frames.push(match frame {
            Frame::Reply(id, Ok(result)) => format!("{id} = {result}"),
            Frame::Reply(id, Err(error)) => format!("{id} ! {error}"),
            Frame::Event(entry) => format!("{}: {}", entry.id, joined_text(&entry.envelope)),
            _ => "other".to_owned(),
        });
    })
    .unwrap();
    frames
}

#[test]
fn replies_are_read_however_they_are_dressed() {
    for (line, expected) in [
        (r#"{"jsonrpc":"2.0","id":7,"result":{"a":1}}"#, r#"7 = {"a":1}"#),
        (r#"{"id":"7","result":1,"error":null,"extra":1}"#, "7 = 1"),
        (r#"{"id":7}"#, "7 = null"),
        (r#"{"id":7,"error":{"code":-32603,"message":"ok \ud83d","more":1}}"#, "7 ! ok \u{fffd}"),
        (r#"{"id":7,"error":"boom"}"#, r#"7 ! "boom""#),
        (r#"{"id":7,"error":[1,"boom"]}"#, r#"7 ! [1,"boom"]"#),
    ] {
        assert_eq!(frames(line), [expected]);
    }
}

#[test]
fn other_json_is_passed_over_and_garbage_is_an_error() {
    let event = pushed(&line(1, text("a")));
    for line in [
        r#"{"id":null,"error":{"code":-32700}}"#,
        r#"{"id":7,"method":"from/the/future","params":[1]}"#,
        "[[7,null,null,1,null]]",
        "7",
        &event.replace("personal", "project"),
        &event.replace("runtime/event", "other/event"),
    ] {
        assert_eq!(frames(line), ["other"], "{line}");
    }
    for line in ["", "Listening...", r#"{"id":7"#] {
        assert!(Frame::decode(line, |frame| panic!("{frame:?}")).is_err());
    }
}

#[test]
fn other_news_of_the_runtime_moves_the_cursor_but_is_no_event() {
    let event = pushed(&line(1, text("a")));
    assert_eq!(frames(&event), ["41: a"]);
    assert_eq!(frames(&event.replace(r#""runtime""#, r#""pty""#)), ["41: "]);
    assert_eq!(
        frames(&pushed(r#"{"type":"pr_event","event":{"type":"text","text":"a"}}"#)),
        ["41: "]
    );
}

#[test]
fn a_batch_is_read_item_by_item() {
    let batch = format!(r#" [{}, {{"method":"\ud83d"}}, {{"id":1}}]"#, pushed(&line(1, text("a"))));
    assert_eq!(frames(&batch), ["41: a", "other", "1 = null"]);
}

#[test]
fn a_refusal_has_the_code_that_it_stands_for() {
    let refusal = |message: &str, data| -> RemoteError {
        serde_json::from_value(json!({ "message": message, "data": data })).unwrap()
    };
    for (message, data, code) in [
        ("busy", json!({ "code": "turn_in_flight" }), ErrorCode::TurnInFlight),
        ("unsupported: no", json!("text"), ErrorCode::Unsupported),
        ("Failed: turn_in_flight: wait", json!(null), ErrorCode::TurnInFlight),
        ("bad invalid_argument: cwd", json!(null), ErrorCode::InvalidOption),
        ("this is unsupported: really", json!(null), ErrorCode::RpcError),
    ] {
        assert_eq!(refusal(message, data).error_code(), code, "{message}");
    }
    assert!(refusal("Session 's1' was not found.", json!(null)).is_absence_of("s1"));
    assert!(!refusal("Session 's10' was not found.", json!(null)).is_absence_of("s1"));
    assert!(!refusal("File not found", json!(null)).is_absence_of("s1"));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = transcript([text("a\u{2028}b\u{2029}é"), text("😀")]);
    let (first, second) = (clean[0].json(), clean[1].json());
    for file in [
        format!("{first}\n{second}"),
        format!("\u{feff}{first}\r\n{second}\r\n"),
        format!("{first}\r{second}\r"),
        format!("\n \t\r\n{first}\n\n\u{feff}{second}\n\n"),
    ] {
        let byte_by_byte = BufReader::with_capacity(1, file.as_bytes());
        let read: Result<Vec<Envelope>, _> = jsonl::read(byte_by_byte).collect();
        assert_eq!(read.unwrap(), clean);
    }
    assert_eq!(jsonl::read("\u{feff}".as_bytes()).count(), 0);
}

#[test]
fn a_bad_line_is_named_and_reading_goes_on() {
    let file = [b"\r\n{oops\r\xff\xfe\n", line(1, text("a")).as_bytes()].concat();
    let read: Vec<_> = jsonl::read(&file[..]).collect();
    let [Err(invalid), Err(encoding), Ok(_)] = &read[..] else { panic!("{read:?}") };
    assert_eq!(invalid.to_string(), "line 2 is not an event envelope");
    assert!(invalid.source().is_some());
    assert!(matches!(encoding, ReadError::NotUtf8 { line: 3, .. }));
}

#[test]
fn an_endless_line_or_a_failed_read_is_the_last_item() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }
    let endless: Vec<_> = jsonl::read(BufReader::new(io::repeat(b'x'))).take(2).collect();
    assert!(matches!(endless[..], [Err(ReadError::TooLong { line: 1, .. })]));
    let broken: Vec<_> = jsonl::read(BufReader::new(Broken)).take(2).collect();
    assert!(matches!(broken[..], [Err(ReadError::Io { line: 1, .. })]));
}
