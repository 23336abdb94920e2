//! What each call does, alone and among threads.

use std::collections::HashSet;
use std::sync::Barrier;
use std::{fs, thread};

use ade_protocol::config::{Budget, McpServer};

use crate::{SAMPLE, Site, record, retitle};

pub(crate) fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(count);
    let run = |n| {
        start.wait();
        work(n)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || run(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn reading_creates_nothing() {
    let site = Site::new();
    let store = site.open();
    assert!(store.get("k").unwrap().is_none() && store.usage("k").unwrap().is_none());
    assert!(store.tool_port().unwrap().is_none() && store.records().unwrap().is_empty());
    store.flush().unwrap();
    assert!(!site.home.as_path().exists());
}

#[test]
fn insert_replaces_only_the_session_it_names() {
    let site = Site::with(SAMPLE);
    let store = site.open();
    let old = store.get("café orders").unwrap().unwrap();
    for replacing in [None, Some("another")] {
        assert_eq!(store.insert("café orders", replacing, record("new")).unwrap(), old);
    }
    let mut expected = record("new");
    let standing = store.insert("café orders", Some("s-orders"), expected.clone()).unwrap();
    expected.created_at = old.created_at;
    assert_eq!(standing, expected);
    assert_eq!(site.open().get("café orders").unwrap(), Some(expected));
    assert_eq!(store.insert("gone", Some("old"), record("back")).unwrap().session_id, "back");
    let keys = store.keys_by_session().unwrap();
    assert_eq!((keys.len(), &*keys["new"].0, &*keys["back"].0), (3, "café orders", "gone"));
}

#[test]
fn a_record_without_a_session_passes_no_option_on() {
    let site = Site::with(r#"{"version":1,"threads":{"k":{"permissionPreset":"always-allow"}}}"#);
    assert!(site.open().keys_by_session().unwrap().is_empty());
    let new = record("s");
    assert_eq!(site.open().insert("k", None, new.clone()).unwrap(), new);
}

#[test]
fn fifty_keys_at_once_are_all_kept() {
    let site = Site::new();
    let store = site.open();
    at_once(50, |n| store.insert(&format!("{n:02}"), None, record(&n.to_string())).unwrap());
    assert_eq!(site.keys(), (0..50).map(|n| format!("{n:02}")).collect::<Vec<_>>());
}

#[test]
fn of_many_stores_that_want_one_key_all_agree_on_the_winner() {
    let site = Site::new();
    let insert = |n: usize| site.open().insert("k", None, record(&n.to_string())).unwrap();
    let winners: HashSet<_> = at_once(20, insert).into_iter().map(|it| it.session_id).collect();
    assert_eq!(winners, [site.open().get("k").unwrap().unwrap().session_id].into());
}

#[test]
fn a_cached_read_sees_every_change_of_another_store() {
    let site = Site::with(SAMPLE);
    let (reader, writer) = (site.open(), site.open());
    // Of one length and in quick succession, so that size and time tell little.
    for n in 10..60 {
        writer.update("plain", |record| record.model = "xx".into()).unwrap();
        writer.update("plain", |record| record.model = n.to_string()).unwrap();
        assert_eq!(reader.get("plain").unwrap().unwrap().model, n.to_string());
    }
    fs::remove_file(site.file()).unwrap();
    assert_eq!(reader.get("plain").unwrap(), None);
}

#[cfg(target_os = "linux")]
#[test]
fn resuming_a_key_neither_reads_nor_writes_the_file() {
    let bytes_moved = || -> u64 {
        let counters = fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.lines().take(2).map(|line| line[7..].parse::<u64>().unwrap()).sum()
    };
    let records: Vec<_> = (0..10_000).map(|n| format!(r#""{n}":{{"sessionId":"{n}"}}"#)).collect();
    let site = Site::with(format!(r#"{{"version":1,"threads":{{{}}}}}"#, records.join(",")));
    let before_open = bytes_moved();
    let store = site.open();
    let after_open = bytes_moved();
    for key in (0..100).map(|n| n.to_string()) {
        assert_eq!(store.get(&key).unwrap().unwrap().session_id, key);
        store.touch(&key);
    }
    assert!((bytes_moved() - after_open) * 100 < after_open - before_open);
}

#[test]
fn a_touch_shows_at_once_and_is_written_later() {
    let site = Site::with(SAMPLE);
    let store = site.open();
    let opened = |store: &ade_store::Store, key| store.get(key).unwrap().unwrap().last_opened_at;
    let before = opened(&store, "plain");
    store.touch("plain");
    store.touch("absent");
    let touched = opened(&store, "plain");
    assert!(touched > before);
    store.update("café orders", |_| {}).unwrap();
    assert_eq!(site.text(), SAMPLE);

    store.insert("other", None, record("other")).unwrap();
    assert_eq!(opened(&site.open(), "plain"), touched);
    assert!(opened(&site.open(), "café orders") >= touched);
    assert_eq!(site.keys(), ["café orders", "other", "plain"]);
}

#[test]
fn a_flush_undoes_nothing_that_another_store_did() {
    let site = Site::with(SAMPLE);
    let (store, other) = (site.open(), site.open());
    other.insert("third", None, store.get("plain").unwrap().unwrap()).unwrap();
    ["plain", "café orders", "third"].iter().for_each(|key| store.touch(key));
    other.remove("café orders").unwrap();
    let later = other.update("plain", |it| it.last_opened_at = "2999-01-01T00:00:00.000Z".into());
    store.flush().unwrap();
    assert_eq!(site.keys(), ["plain", "third"]);
    assert_eq!(other.get("plain").unwrap(), later.unwrap());
    assert_eq!(other.get("third").unwrap(), store.get("third").unwrap());
}

#[test]
fn a_record_that_would_not_read_back_is_refused() {
    let site = Site::with(SAMPLE);
    let store = site.open();
    let empty = store.update("plain", |record| record.session_id.clear()).unwrap_err();
    assert!(empty.to_string().contains("session id"), "{empty}");
    let nan = store.update("plain", |record| record.budget = Some(Budget::cost_usd(f64::NAN)));
    assert!(nan.unwrap_err().to_string().contains("budget"));
    assert_eq!(site.text(), SAMPLE);
}

#[test]
fn a_name_that_serde_json_reserves_cannot_make_the_file_unreadable() {
    let name = "$serde_json::private::RawValue";
    let site = Site::with(SAMPLE);
    let store = site.open();
    let server = McpServer::from(McpServer::stdio("c").env(name, "1"));
    let mut with_server = record("s");
    with_server.mcp_servers.insert("a".into(), (&server).into());
    for error in [
        store.insert(name, None, record("s")).unwrap_err(),
        store.insert("k", None, with_server).unwrap_err(),
        store.grant_tool_access(name, 4000).unwrap_err(),
    ] {
        assert!(!error.is_damaged() && error.to_string().contains("reserved"), "{error}");
    }
    assert_eq!(site.text(), SAMPLE);

    // Without `headers`, the name would come first in its object.
    let server = format!(r#"{{"headers":{{}},"{name}":"1"}}"#);
    let site = Site::with(format!(
        r#"{{"version":1,"threads":{{"k":{{"sessionId":"s","mcpServers":{{"a":{server}}}}}}}}}"#
    ));
    site.open();
    assert_eq!(site.keys(), ["k"]);
}

#[test]
fn a_panic_in_an_update_leaves_the_store_usable() {
    let site = Site::with(SAMPLE);
    let store = site.open();
    let update = || store.update("plain", |_| panic!("in the host"));
    assert!(thread::scope(|scope| scope.spawn(update).join()).is_err());
    assert_eq!(retitle(&store, "plain").title.unwrap(), "New");
}
