//! In a large store, new keys wait in a second file.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Map, json};

use crate::{Site, record, retitle};

const RECENT: &str = "threads.recent.json";
const OLD_KEYS: usize = 400;

fn large(entry: serde_json::Value) -> String {
    let entries: Map<_, _> = (0..OLD_KEYS).map(|n| (format!("old-{n}"), entry.clone())).collect();
    json!({"version": 1, "threads": entries}).to_string()
}

fn large_site() -> Site {
    Site::with(large(json!({"sessionId": "s"})))
}

fn keys_in_the_first_file(site: &Site) -> BTreeSet<String> {
    site.json()["threads"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_new_key_leaves_the_large_file_alone_until_a_flush() {
    let site = large_site();
    let (store, before) = (site.open(), site.text());
    store.touch("old-1");
    for key in ["a", "b", "gone"] {
        store.insert(key, None, record(key)).unwrap();
    }
    retitle(&store, "a");
    store.remove("gone").unwrap();
    assert_eq!(site.text(), before);
    assert!(!fs::read_to_string(site.path(RECENT)).unwrap().contains("gone"));

    // As after a crash.
    let later = site.open();
    assert_eq!(later.insert("b", None, record("rival")).unwrap().session_id, "b");
    assert_eq!(later.keys_by_session().unwrap()["a"].0, "a");
    assert_eq!(later.records().unwrap().len(), OLD_KEYS + 2);
    later.flush().unwrap();
    assert_eq!(site.json()["threads"]["a"]["title"], "New");
    assert_eq!(keys_in_the_first_file(&site).len(), OLD_KEYS + 2);
    assert!(!site.path(RECENT).exists());
    store.flush().unwrap();
    assert!(site.json()["threads"]["old-1"]["lastOpenedAt"].as_str().unwrap() > "2000");
}

#[test]
fn no_key_is_lost_or_unseen_while_the_files_are_merged() {
    let site = large_site();
    std::thread::scope(|scope| {
        for writer in 0..2 {
            let (store, reader) = (site.open(), site.open());
            scope.spawn(move || {
                for key in (0..30).map(|n| format!("{writer}-{n}")) {
                    store.insert(&key, None, record(&key)).unwrap();
                    assert!(reader.get(&key).unwrap().is_some(), "{key}");
                    assert!(reader.get(&format!("{writer}-0")).unwrap().is_some());
                }
            });
        }
    });
    assert_eq!(site.keys().len(), OLD_KEYS + 60);
    assert!(keys_in_the_first_file(&site).len() > OLD_KEYS + 35, "the second file stays small");
}

#[test]
fn a_second_file_that_outlives_its_merge_brings_nothing_back() {
    let site = large_site();
    let store = site.open();
    for key in ["changed", "deleted"] {
        store.insert(key, None, record(key)).unwrap();
    }
    let stale = fs::read(site.path(RECENT)).unwrap();
    retitle(&store, "old-0");
    retitle(&store, "changed");
    fs::write(site.path(RECENT), stale).unwrap();

    assert_eq!(store.get("changed").unwrap().unwrap().title.as_deref(), Some("New"));
    assert_eq!(site.keys().len(), OLD_KEYS + 2);
    store.remove("deleted").unwrap();
    assert_eq!(store.get("deleted").unwrap(), None);
    assert_eq!(site.json()["threads"]["changed"]["title"], "New");
}

#[test]
fn a_damaged_second_file_is_an_error_and_stays() {
    let site = large_site();
    let store = site.open();
    fs::write(site.path(RECENT), "{").unwrap();
    for error in [store.get("a").unwrap_err(), store.flush().unwrap_err()] {
        assert!(error.to_string().contains(RECENT), "{error}");
    }
    assert_eq!(fs::read_to_string(site.path(RECENT)).unwrap(), "{");
}

#[test]
fn tool_tokens_are_kept_in_the_same_way() {
    let (site, tokens) = (large_site(), large(json!({"port": 7, "token": "t"})));
    fs::write(site.path("thread-tools.json"), &tokens).unwrap();
    let access = site.open().grant_tool_access("a", 8).unwrap();
    assert_eq!(fs::read_to_string(site.path("thread-tools.json")).unwrap(), tokens);
    let store = site.open();
    assert_eq!(store.tool_access("a").unwrap().unwrap().token(), access.token());
    assert_eq!(store.tool_port().unwrap(), Some(7));
    store.flush().unwrap();
    assert!(fs::read_to_string(site.path("thread-tools.json")).unwrap().contains(access.token()));
}
