//! The events of a key's earlier sessions.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ade_protocol::Envelope;
use ade_store::{Archive, Past};
use serde_json::json;

use crate::Site;

fn events(sequences: RangeInclusive<u64>) -> Vec<Envelope> {
    let event = |sequence| {
        let event = json!({"type": "text", "text": "é".repeat(2_000)});
        json!({"sessionId": "s", "timestamp": "1", "sequence": sequence, "event": event})
    };
    sequences.map(|sequence| event(sequence).to_string().parse().unwrap()).collect()
}

fn filled(site: &Site, last: u64) -> (Archive, PathBuf) {
    let archive = site.open().archive("k");
    let archivist = archive.lock().unwrap();
    archivist.rewind(0).unwrap();
    archivist.append(&events(1..=last), true).unwrap();
    let folder = fs::read_dir(site.path("thread-history")).unwrap().next().unwrap().unwrap();
    (archive, folder.path().join("events.jsonl"))
}

fn until(last_sequence: u64) -> Past {
    let mut past = Past::default();
    past.last_sequence = last_sequence;
    past
}

/// An unreadable row reads as 0.
fn sequences(archive: &Archive, past: &Past) -> Vec<u64> {
    let (mut all, mut end) = (Vec::new(), None);
    while end != Some(0) {
        let (rows, start) = archive.page(past, end).unwrap();
        all.splice(..0, rows.iter().map(|row| row.as_ref().map_or(0, |it| it.sequence().unwrap())));
        end = Some(start);
    }
    all
}

#[test]
fn pages_give_what_the_past_holds() {
    let site = Site::new();
    let ((archive, _), mut past) = (filled(&site, 100), until(90));
    past.retracted.push([11, 80]);
    assert_eq!(sequences(&archive, &past), (1..=10).chain(81..=90).collect::<Vec<_>>());
}

#[test]
fn a_dead_writers_rows_give_way() {
    let site = Site::new();
    let (archive, file) = filled(&site, 5);
    let text = fs::read(&file).unwrap();
    fs::write(&file, &text[..text.len() - 100]).unwrap();
    assert_eq!(sequences(&archive, &until(2)), [1, 2]);

    let archivist = archive.lock().unwrap();
    archivist.rewind(2).unwrap();
    archivist.append(&events(7..=8), true).unwrap();
    assert_eq!(sequences(&archive, &until(8)), [1, 2, 7, 8]);
}

#[test]
fn a_file_that_an_editor_has_saved_reads_and_grows() {
    let site = Site::new();
    let (archive, file) = filled(&site, 3);
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n\r\n"))).unwrap();
    let archivist = archive.lock().unwrap();
    archivist.rewind(3).unwrap();
    archivist.append(&events(4..=4), true).unwrap();
    assert_eq!(sequences(&archive, &until(4)), [1, 2, 3, 4]);
}

#[test]
fn damage_is_a_gap_or_an_error() {
    let site = Site::new();
    let (archive, file) = filled(&site, 3);
    let text = fs::read_to_string(&file).unwrap().replace(r#""sequence":2"#, "?");
    fs::write(&file, &text).unwrap();
    assert_eq!(sequences(&archive, &until(3)), [1, 0, 3]);
    assert!(archive.page(&until(4), None).unwrap_err().is_damaged());
    assert!(archive.lock().unwrap().rewind(4).unwrap_err().is_damaged());
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
}
