//! A file that cannot be read is an error that names it, and is kept.

use std::fs;

use ade_store::Store;
use serde_json::json;

use crate::{SAMPLE, Site, record};

#[test]
fn every_call_refuses_a_damaged_or_newer_file() {
    let cases: [(&[u8], &str); 12] = [
        (b"", "empty"),
        (&SAMPLE.as_bytes()[..300], "cut off"),
        (&[0; 64], "not JSON"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
        (b"[]", "not a JSON object"),
        (b"{\"version\":1,\n\"threads\":{},}", "line 2"),
        (br#"{"version":1,"threads":{}}{}"#, "not JSON"),
        (br#"{"threads":{}}"#, "`version`"),
        (br#"{"version":"1","threads":{}}"#, "`version`"),
        (br#"{"version":1}"#, "`threads`"),
        (br#"{"version":1,"threads":[]}"#, "`threads`"),
        (br#"{"version":2}"#, "version 2"),
    ];
    for (content, reason) in cases {
        let site = Site::with(SAMPLE);
        let store = site.open();
        store.touch("plain");
        fs::write(site.file(), content).unwrap();
        for error in [
            Store::open(&site.home).unwrap_err(),
            store.get("plain").unwrap_err(),
            store.records().unwrap_err(),
            store.keys_by_session().unwrap_err(),
            store.insert("k", None, record("s")).unwrap_err(),
            store.update("plain", |_| {}).unwrap_err(),
            store.remove("plain").unwrap_err(),
            store.flush().unwrap_err(),
        ] {
            let message = error.to_string();
            assert!(error.is_damaged() && message.contains(reason), "{reason}: {message}");
            assert!(message.contains(site.file().to_str().unwrap()), "{message}");
        }
        assert_eq!(fs::read(site.file()).unwrap(), content);
        fs::write(site.file(), SAMPLE).unwrap();
        assert_eq!(store.records().unwrap().len(), 2, "a repair needs no restart");
    }
}

#[test]
fn no_truncation_reads_as_a_smaller_store() {
    let site = Site::with(SAMPLE);
    let file = fs::File::options().write(true).open(site.file()).unwrap();
    for len in (0..SAMPLE.trim_end().len() as u64).rev() {
        file.set_len(len).unwrap();
        assert!(Store::open(&site.home).unwrap_err().is_damaged(), "at {len}");
    }
}

#[test]
fn a_file_that_cannot_be_opened_is_not_an_empty_store() {
    let site = Site::new();
    fs::create_dir_all(site.file()).unwrap();
    let error = Store::open(&site.home).unwrap_err();
    assert!(!error.is_damaged() && error.to_string().contains("not a regular file"), "{error}");
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let site = Site::with("");
    fs::File::create(site.file()).unwrap().set_len((256 << 20) + 1).unwrap();
    assert!(Store::open(&site.home).unwrap_err().to_string().contains("256 MiB"));
}

#[test]
fn a_failed_write_changes_nothing_and_keeps_the_touches() {
    let site = Site::with(SAMPLE);
    let store = site.open();
    store.touch("plain");
    let touched = store.get("plain").unwrap();
    fs::create_dir(site.path("threads.json.new")).unwrap();
    assert!(!store.insert("k", None, record("s")).unwrap_err().is_damaged());
    store.update("plain", |record| record.model.clear()).unwrap_err();
    assert_eq!((store.get("k").unwrap(), site.text()), (None, SAMPLE.to_owned()));

    fs::remove_dir(site.path("threads.json.new")).unwrap();
    store.flush().unwrap();
    assert_eq!(site.open().get("plain").unwrap(), touched);
}

#[test]
fn old_headers_that_cannot_be_removed_go_with_the_next_write() {
    let server = json!({ "type": "http", "url": "u", "headers": { "A": "secret" } });
    let site = Site::with_record(json!({ "mcpServers": { "a": server } }));
    fs::create_dir(site.path("threads.json.new")).unwrap();
    let store = site.open();
    assert_eq!(store.get("k").unwrap().unwrap().mcp_servers["a"].header_names(), ["A"]);
    fs::remove_dir(site.path("threads.json.new")).unwrap();
    store.insert("other", None, record("other")).unwrap();
    assert!(!site.text().contains("secret"));
}
