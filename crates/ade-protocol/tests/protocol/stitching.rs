use ade_protocol::{Cursor, Envelope, Stitcher};
use serde_json::json;

use crate::support::*;

fn live(envelopes: Vec<Envelope>) -> Vec<Envelope> {
    let mut stitcher = Stitcher::default();
    envelopes.into_iter().flat_map(|envelope| stitcher.push(envelope)).collect()
}

fn deltas(envelopes: &[Envelope]) -> Vec<String> {
    envelopes.iter().map(|envelope| joined_text([envelope])).collect()
}

#[test]
fn the_first_half_is_held_back_for_the_second() {
    let mended = live(transcript([r"a\ud83d", r"\ude00\ud83d", "", r"\ude01"].map(escaped)));
    assert_eq!(deltas(&mended), ["a", "😀", "", "😁"]);
    assert_eq!(mended[1].sequence(), Some(2));
    assert_eq!(live(mended.clone()), mended);

    let exported: Vec<Envelope> = mended.iter().map(|one| one.json().parse().unwrap()).collect();
    assert_eq!(joined_text(&exported), "a😀😁");
}

#[test]
fn a_half_with_no_partner_becomes_one_replacement_character() {
    for (next, expected) in [
        (escaped("b"), ["a", "\u{fffd}", "b"]),
        (done("t", "completed").to_string(), ["a", "\u{fffd}", ""]),
        (json!({ "type": "gap" }).to_string(), ["a", "\u{fffd}", ""]),
        (r#"{"type":"reasoning","text":"\ude00"}"#.to_owned(), ["a", "\u{fffd}", ""]),
    ] {
        let mended = live(transcript([escaped(r"a\ud83d"), next]));
        assert_eq!(deltas(&mended), expected);
        assert_eq!(mended[1].cursor(), None);
    }
}

#[test]
fn mending_keeps_the_rest_of_the_event_however_odd() {
    let deep = format!("{}{}", "[".repeat(300), "]".repeat(300));
    let odd = format!(r#"{{"type":"text","text":"a\ud83d","exact":1.10,"deep":{deep}}}"#);
    let mended = live(transcript([odd, escaped(r"\ude00")]));
    assert_eq!(joined_text(&mended), "a😀");
    assert!(mended[0].json().contains(&deep) && mended[0].json().contains("1.10"));
}

#[test]
fn stored_pages_are_mended_across_their_border_with_no_event_added() {
    for (next, expected) in [(r"\ude00", ["a", "", "😀"]), ("b", ["a\u{fffd}", "", "b"])] {
        let between = json!({ "type": "activity" }).to_string();
        let all = transcript([escaped(r"a\ud83d"), between, escaped(next)]);
        let (mut stitcher, mut mended) = (Stitcher::default(), Vec::new());
        assert_eq!(stitcher.mend(all[..2].to_vec(), &mut mended), 0);
        assert_eq!(stitcher.mend(all[2..].to_vec(), &mut mended), 3);
        assert_eq!(deltas(&mended), expected);
    }
}

fn cursor(sequence: usize, millis: usize) -> Cursor {
    stored_at(sequence, millis, text("")).cursor().unwrap()
}

#[test]
fn a_cursor_prints_and_parses_back() {
    for cursor in [Cursor::START, cursor(42, 250)] {
        let token = cursor.to_string();
        assert!(token.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'));
        assert_eq!(format!(" {token}\r\n").parse(), Ok(cursor));
        assert_eq!(serde_json::from_value::<Cursor>(json!(cursor)).unwrap(), cursor);
    }
    for token in ["", "7", "7-", "-7", "a-b", "1-2-3", "99999999999999999999-1"] {
        assert!(token.parse::<Cursor>().is_err(), "{token}");
    }
}

#[test]
fn a_cursor_covers_only_what_came_before_it() {
    let here = cursor(5, 500);
    assert!([Cursor::START, cursor(4, 400), cursor(4, 500), here].iter().all(|c| here.covers(*c)));
    assert!(!here.covers(cursor(6, 500)));
    assert!(!here.covers(cursor(6, 100)), "the clock was set back");
    assert!(!here.covers(cursor(5, 900)), "the sequence was used again after a crash");
    assert!(!here.covers(cursor(1, 900)), "the thread was recreated");
}
