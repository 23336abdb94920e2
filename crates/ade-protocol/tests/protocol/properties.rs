use std::io::BufReader;

use ade_protocol::frame::Frame;
use ade_protocol::transcript::{QueueFold, ReplyFold, RowBody, TextCursor, UsageFold};
use ade_protocol::{Envelope, Event, Stitcher, json, jsonl};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::framing::pushed;
use crate::support::*;

/// UTF-16 in which halves, backslashes and line separators are common.
fn units() -> impl Strategy<Value = Vec<u16>> {
    vec(select(&[0xd83d, 0xde00, 0x5c, 0x75, 0x22, 0x0a, 0x2028, 0xfffd][..]), 0..6)
}

/// As JavaScript writes a string, less the quotes.
fn escape(units: &[u16]) -> String {
    let piece = |decoded: Result<char, std::char::DecodeUtf16Error>| match decoded {
        Ok(whole) => {
            let quoted = json!(whole).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        }
        Err(half) => format!("\\u{:04x}", half.unpaired_surrogate()),
    };
    char::decode_utf16(units.iter().copied()).map(piece).collect()
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,4}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let keys = select(&["inputTokens", "type", "total"][..]);
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((keys, inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// Events in no sensible order, with so few ids that they often meet.
fn any_event() -> impl Strategy<Value = Value> {
    let id = || select(&["a", "b"][..]);
    (0..20, id(), id(), select(&["", " ", "x", "x "][..]), 0..300).prop_map(
        |(kind, id, turn, words, count)| {
            let fields = match kind {
                0..=2 => json!({ "type": "text", "messageId": id }),
                3 => json!({ "type": "reasoning" }),
                4 => json!({ "type": "tool_call", "tool": words, "args": { "n": count } }),
                5 => json!({ "type": "tool_result", "result": count }),
                6 => json!({ "type": "command", "output": words, "status": "running" }),
                7 => ask(id, turn),
                8 => resolved(id, "accepted"),
                9 => steer(id, "queued"),
                10 => steer(id, "delivered"),
                11 => json!({ "type": "system_notice", "steerId": id, "message": "cancelled" }),
                12 => json!({ "type": "transcript_retraction", "messageIds": [id] }),
                13 => status(turn, "interrupted"),
                14 => with(done(turn, "failed"), json!({ "usage": { "inputTokens": count } })),
                15 => status(turn, "started"),
                16 => json!({ "type": "step_boundary" }),
                17 => done(turn, "interrupted"),
                18 => with(done(turn, "completed"), json!({ "modelId": id, "costUsd": count })),
                _ => json!({ "type": "codex_token_usage", "usage": { "total": { "inputTokens": count } } }),
            };
            with(json!({ "text": words, "itemId": id, "turnId": turn }), fields)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0xade),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_javascript_string_decodes(units in units()) {
        let decoded: String = json::from_str(&format!("\"{}\"", escape(&units)))?;
        prop_assert_eq!(decoded, String::from_utf16_lossy(&units));
    }

    #[test]
    fn text_is_the_same_wherever_it_is_cut(pieces in vec(units(), 0..6), page in 1..4_usize) {
        let whole = String::from_utf16_lossy(&pieces.concat());
        let deltas = pieces.iter().map(|piece| escaped(&escape(piece)));
        let events: Vec<_> = deltas.chain([done("t", "completed").to_string()]).collect();
        let stored = transcript(&events);

        let mut stitcher = Stitcher::default();
        let live: Vec<_> = stored.iter().flat_map(|one| stitcher.push(one.clone())).collect();
        prop_assert_eq!(&joined_text(&live), &whole);

        let (mut mended, mut exported) = (Vec::new(), Vec::new());
        for page in stored.chunks(page) {
            let ready = stitcher.mend(page.to_vec(), &mut mended);
            exported.extend(mended.drain(..ready));
        }
        prop_assert_eq!(exported.len(), stored.len());
        prop_assert_eq!(&joined_text(&exported), &whole);

        let row = (!whole.is_empty()).then(|| format!("text {whole}"));
        prop_assert_eq!(Chat::of(&events).lines(), Vec::from_iter(row));
    }

    #[test]
    fn any_file_reads_back(
        lines in vec((units(), select(&["\n", "\r\n", "\n\n", " \r\n\t\n"][..])), 0..6),
        bom in select(&["", "\u{feff}"][..]),
        buffer in 1..40_usize,
    ) {
        let json = |units: &[u16]| line(1, escaped(&escape(units)));
        let file: String = lines.iter().map(|(units, end)| json(units) + end).collect();
        let file = format!("{bom}{file}");
        let read = jsonl::read(BufReader::with_capacity(buffer, file.as_bytes()));
        let read: Vec<_> = read.map(|envelope| joined_text([&envelope.unwrap()])).collect();
        let written = lines.iter().map(|(units, _)| String::from_utf16_lossy(units));
        prop_assert_eq!(read, written.collect::<Vec<_>>());
    }

    #[test]
    fn a_damaged_frame_gives_an_error_or_an_envelope_that_reads_back(
        event in any_event(),
        place in any::<Index>(),
        cut in 0..3_usize,
        junk in select(&["", "\\", "\\ud83d", "\"", "[", "{", "}", "é", "1e999"][..]),
    ) {
        let mut frame = pushed(&line(1, event));
        let start = place.index(frame.len() - cut);
        frame.replace_range(start..start + cut, junk);
        let mut envelopes = Vec::new();
        let outcome = Frame::decode(&frame, |frame| if let Frame::Event(entry) = frame {
            envelopes.extend(entry.envelope);
        });
        prop_assert!(outcome.is_ok() || envelopes.is_empty());
        for envelope in envelopes {
            let again: Envelope = envelope.json().parse()?;
            prop_assert_eq!(again.event(), envelope.event());
        }
    }

    #[test]
    fn no_value_of_any_field_changes_an_events_type(
        base in any_event(),
        field in select(&["usage", "text", "status", "turnId", "detail", "attachments", "mcp"][..]),
        value in any_json(),
    ) {
        let odd = event(with(base.clone(), json!({ field: value })));
        prop_assert!(!matches!(odd, Event::Unknown(_)));
        prop_assert_eq!(&base["type"], odd.as_str());
    }

    #[test]
    fn rows_agree_with_their_changes_and_with_the_other_folds(events in vec(any_event(), 0..40)) {
        let chat = Chat::of(&events);
        let (mut reply, mut queue) = (ReplyFold::default(), QueueFold::default());
        let (mut cursor, mut streamed) = (TextCursor::default(), String::new());
        for envelope in transcript(&events) {
            reply.push(envelope.event(), None);
            streamed += &reply.text_after(&mut cursor);
            queue.push(envelope.event());
        }
        if events.iter().all(|event| event["type"] != "transcript_retraction") {
            let texts = chat.fold.rows().iter().filter_map(|row| match &row.body {
                RowBody::Text(row) => Some(row.text.as_str()),
                _ => None,
            });
            prop_assert_eq!(texts.collect::<String>(), reply.reply().text.replace("\n\n", ""));
            prop_assert_eq!(streamed, reply.reply().text);
        }
        let queued = chat.lines().into_iter().filter(|line| line.ends_with("(queued)"));
        prop_assert_eq!(queued.count(), queue.messages().len());
    }

    #[test]
    fn usage_is_the_same_after_a_save_and_a_replay(
        events in vec(any_event(), 1..40),
        saved_at in any::<Index>(),
    ) {
        let all = transcript(events);
        let mut straight = UsageFold::default();
        let spent: u64 = all.iter().filter_map(|one| straight.push(one)).map(|u| u.total_tokens).sum();
        prop_assert_eq!(spent, straight.total().total_tokens);

        let mut saved = UsageFold::default();
        all[..saved_at.index(all.len())].iter().for_each(|one| _ = saved.push(one));
        let mut resumed: UsageFold = serde_json::from_str(&json!(saved).to_string())?;
        all.iter().for_each(|one| _ = resumed.push(one));
        prop_assert_eq!(resumed, straight);
    }
}
