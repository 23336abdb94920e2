//! The recordings of the real runtime decode, fold, and write back with no loss.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use ade_protocol::frame::Frame;
use ade_protocol::method::CallResult;
use ade_protocol::outcome::StoredEvents;
use ade_protocol::transcript::{PendingFold, RequestState, RowBody, RowFold, UsageFold};
use ade_protocol::{Envelope, Event, Stitcher, json, jsonl};
use serde_json::{Value, json};

struct Recording {
    name: String,
    live: Vec<Envelope>,
    history: Vec<Envelope>,
}

fn recordings() -> Vec<Recording> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    let all: Vec<_> = paths.map(|path| read(&path)).collect();
    assert!(all.iter().any(|recording| !recording.live.is_empty()));
    assert!(all.iter().any(|recording| !recording.history.is_empty()));
    all
}

/// Reads a recording, and checks each envelope against the plain JSON of its frame.
fn read(path: &Path) -> Recording {
    let name = path.file_stem().unwrap().to_string_lossy().into_owned();
    let (mut live, mut history) = (Vec::<Envelope>::new(), Vec::new());
    for line in fs::read_to_string(path).unwrap().lines() {
        let Some(frame) = line.strip_prefix(r#"{"dir":"in","frame":"#) else { continue };
        let frame = frame.strip_suffix('}').unwrap();
        let plain: Value = json::from_str(frame).unwrap();
        let each = |decoded: Frame| match decoded {
            Frame::Event(entry) => {
                let payload = &plain["params"]["event"]["payload"];
                let is_chat = payload["sessionId"].is_string() && payload["event"].is_object();
                assert_eq!(
                    json!(entry.envelope),
                    if is_chat { payload.clone() } else { Value::Null }
                );
                live.extend(entry.envelope);
            }
            Frame::Reply(id, outcome) => {
                assert_eq!(plain["id"], id);
                assert_eq!(outcome.is_err(), plain.get("error").is_some());
                if let Some(events) = plain["result"]["result"].get("events") {
                    let page: CallResult<StoredEvents> =
                        json::from_str(outcome.unwrap().get()).unwrap();
                    history.extend(page.result.unwrap().events.into_iter().inspect(|envelope| {
                        assert!(events.as_array().unwrap().contains(&json!(envelope)));
                    }));
                }
            }
            _ => panic!("{name}: unread frame {frame:.200}"),
        };
        Frame::decode(frame, each).unwrap();
    }
    Recording { name, live, history }
}

/// Whether every field that the typed form has, and the wire gave, is what the wire gave.
fn agrees(typed: &Value, wire: &Value) -> bool {
    match (typed, wire) {
        (_, Value::Null) => true,
        (Value::Object(typed), Value::Object(wire)) => {
            typed.iter().all(|(key, value)| wire.get(key).is_none_or(|sent| agrees(value, sent)))
        }
        (Value::Array(typed), Value::Array(wire)) => {
            typed.len() == wire.len() && typed.iter().zip(wire).all(|(a, b)| agrees(a, b))
        }
        (Value::Number(typed), Value::Number(wire)) => typed.as_f64() == wire.as_f64(),
        _ => typed == wire,
    }
}

#[test]
fn every_event_has_its_own_type_and_its_fields() {
    for Recording { name, live, history } in recordings() {
        for envelope in live.iter().chain(&history) {
            let mut wire = json!(envelope)["event"].take();
            // A cause given as a bare string reads as absent.
            if wire["errorInfo"].is_string() {
                wire["errorInfo"].take();
            }
            assert!(!matches!(envelope.event(), Event::Unknown(_)), "{name}: {wire}");
            assert!(agrees(&json!(envelope.event()), &wire), "{name}: {wire}");
        }
    }
}

#[test]
fn an_export_reads_back_byte_for_byte() {
    for Recording { name, live, history } in recordings() {
        let all = [live, history].concat();
        let export: String =
            all.iter().map(|one| serde_json::to_string(one).unwrap() + "\n").collect();
        let read: Result<Vec<_>, _> = jsonl::read(export.as_bytes()).collect();
        assert_eq!(read.unwrap(), all, "{name}");
    }
}

#[test]
fn rows_hold_all_the_text_and_leave_nothing_open() {
    for Recording { name, live, .. } in recordings() {
        let mut sessions = HashMap::<_, Vec<_>>::new();
        live.iter().for_each(|one| sessions.entry(one.session_id()).or_default().push(one));
        for session in sessions.into_values() {
            let (mut rows, mut pending) = (RowFold::default(), PendingFold::default());
            let (mut stitcher, mut streamed) = (Stitcher::default(), String::new());
            for envelope in session {
                rows.push(envelope);
                pending.push(envelope.event());
                for mended in stitcher.push(envelope.clone()) {
                    if let Event::Text(delta) = mended.event() {
                        streamed += &delta.text;
                    }
                }
            }
            let mut shown = String::new();
            for row in rows.rows() {
                match &row.body {
                    RowBody::Text(row) => shown += &row.text,
                    RowBody::Request(row) => assert_ne!(row.state, RequestState::Pending, "{name}"),
                    _ => {}
                }
            }
            assert_eq!(shown, streamed, "{name}");
            assert_eq!(pending.requests(), [], "{name}");
        }
    }
}

#[test]
fn each_providers_usage_is_what_it_reported() {
    let turns: Vec<_> =
        recordings().into_iter().filter(|one| one.name.starts_with("turn-")).collect();
    assert_eq!(turns.len(), 3);
    for Recording { name, live, .. } in turns {
        let mut fold = UsageFold::default();
        live.iter().for_each(|envelope| _ = fold.push(envelope));
        let inputs = |pointer: &'static str| {
            let spend = live.iter().filter(|one| !matches!(one.event(), Event::ContextUsage(_)));
            spend.filter_map(move |envelope| json!(envelope).pointer(pointer)?.as_u64())
        };
        let running_total = inputs("/event/usage/total/inputTokens").next_back();
        let reported = running_total.unwrap_or_else(|| inputs("/event/usage/inputTokens").sum());
        assert!(reported > 0, "{name}");
        assert_eq!(fold.total().input_tokens, reported, "{name}");
    }
}

#[test]
fn only_what_reached_the_model_without_a_report_is_estimated() {
    for Recording { name, live, .. } in recordings() {
        let mut fold = UsageFold::default();
        live.iter().for_each(|envelope| _ = fold.push(envelope));
        let expected = match name.as_str() {
            "interrupt-claude" => 100..=110,
            "interrupt-codex" | "interrupt-opencode" => 10_000..=10_010,
            "approval-opencode" => 200..=220,
            "turn-opencode" => 100..=110,
            _ => 0..=0,
        };
        assert!(expected.contains(&fold.total().estimated_tokens), "{name}: {:?}", fold.total());
    }
}
