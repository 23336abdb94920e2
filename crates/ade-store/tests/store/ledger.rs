//! What threads have spent.

use std::fs;
use std::path::PathBuf;

use ade_protocol::Envelope;
use ade_protocol::config::{Price, Prices};
use ade_protocol::transcript::UsageFold;
use ade_store::LedgerEntry;
use serde_json::{Value, json};

use crate::operations::at_once;
use crate::{Site, record};

fn codex_total(sequence: u64, tokens: u64) -> Envelope {
    let usage = json!({ "threadId": "t", "total": { "inputTokens": tokens, "outputTokens": 0 } });
    let event = json!({ "type": "codex_token_usage", "usage": usage });
    let envelope =
        json!({ "sessionId": "s", "timestamp": "1", "sequence": sequence, "event": event });
    serde_json::from_str(&envelope.to_string()).unwrap()
}

pub(crate) fn spent(tokens: u64) -> LedgerEntry {
    let mut usage = UsageFold::default();
    usage.push(&codex_total(1, tokens));
    LedgerEntry::new("s", usage)
}

fn only_entry(site: &Site) -> PathBuf {
    fs::read_dir(site.path("thread-usage")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn counting_goes_on_after_a_restart() {
    let site = Site::new();
    site.open().save_usage("k", &spent(100)).unwrap();
    let mut entry = site.open().usage("k").unwrap().unwrap();
    assert_eq!(entry, spent(100));
    entry.usage.push(&codex_total(1, 100));
    entry.usage.push(&codex_total(2, 250));
    assert_eq!(entry.usage.total().total_tokens, 250);
}

#[test]
fn the_stored_form_is_the_documented_one() {
    let site = Site::new();
    let mut entry = spent(100);
    entry.queued = vec!["q1".into()];
    site.open().save_usage("abc", &entry).unwrap();
    assert_eq!(site.open().usage("abc").unwrap(), Some(entry));
    let name = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad.json";
    let stored = fs::read(site.path("thread-usage").join(name)).unwrap();
    let usage = json!({
        "total": {
            "inputTokens": 100, "outputTokens": 0, "totalTokens": 100, "estimatedTokens": 0,
            "complete": true,
        },
        "position": "1-1",
        "openTurns": {},
        "codexThreads": { "t": { "input": 100, "output": 0 } },
        "codexTurn": null,
        "models": { "": { "unbilled": { "input": 100, "output": 0 } } },
        "model": "",
        "context": { "measured": 100, "cached": 0, "bytesSince": 0 },
        "runningCost": { "usd": 0.0, "mayHaveFallen": false },
        "turn": null,
        "lastEstimate": null,
    });
    let expected =
        json!({ "version": 1, "key": "abc", "sessionId": "s", "usage": usage, "queued": ["q1"] });
    assert_eq!(serde_json::from_slice::<Value>(&stored).unwrap(), expected);
}

#[test]
fn an_entry_of_the_first_release_is_whole_and_can_be_priced() {
    let site = Site::new();
    site.open().save_usage("k", &spent(1)).unwrap();
    let usage = json!({
        "total": {
            "inputTokens": 200, "outputTokens": 50, "totalTokens": 250, "contextWindow": 258_400,
            "complete": true,
        },
        "position": "1-1",
        "openTurns": { "u": { "input": 5, "output": 0 } },
        "codexThreads": { "t": { "input": 200, "output": 50 } },
        "codexTurn": "c",
    });
    let old = json!({ "version": 1, "key": "k", "sessionId": "s", "usage": usage, "queued": [] });
    fs::write(only_entry(&site), old.to_string()).unwrap();

    let mut fold = site.open().usage("k").unwrap().unwrap().usage;
    fold.push(&codex_total(1, 900));
    fold.push(&codex_total(2, 300));
    fold.run_on("m", &Prices([("m".into(), Price::per_million_tokens(1e6, 2e6))].into()));
    let total = fold.total();
    assert_eq!((total.total_tokens, total.context_window), (355, Some(258_400)));
    assert_eq!((total.estimated_tokens, total.estimated_cost_usd), (0, Some(405.0)));
}

#[test]
fn an_entry_needs_no_queue() {
    let site = Site::new();
    site.open().save_usage("k", &spent(100)).unwrap();
    let stored = fs::read_to_string(only_entry(&site)).unwrap();
    fs::write(only_entry(&site), stored.replace("queued", "other")).unwrap();
    assert_eq!(site.open().usage("k").unwrap(), Some(spent(100)));
}

#[test]
fn any_key_has_an_entry_of_its_own() {
    let site = Site::new();
    let keys = ["a", "A", "../a", "CON", "a\0b", "", &"long".repeat(1000)];
    at_once(keys.len(), |n| site.open().save_usage(keys[n], &spent(n as u64)).unwrap());
    for (n, key) in keys.iter().enumerate() {
        assert_eq!(site.open().usage(key).unwrap(), Some(spent(n as u64)));
    }
}

#[test]
fn a_damaged_entry_is_an_error_until_its_thread_is_removed() {
    let site = Site::new();
    let store = site.open();
    store.save_usage("k", &spent(100)).unwrap();
    let path = only_entry(&site);
    let good = fs::read_to_string(&path).unwrap();
    for bad in [
        good[..good.len() / 2].to_owned(),
        good.replace(r#""version": 1"#, r#""version": 2"#),
        good.replace("inputTokens", "inputTokenz"),
        good.replace("codexThreads", "codexThreadz"),
        good.replace(": 100", ": -100"),
        good.replace("[]", "[1]"),
    ] {
        fs::write(&path, &bad).unwrap();
        for error in [store.usage("k").unwrap_err(), store.save_usage("k", &spent(1)).unwrap_err()]
        {
            assert!(error.is_damaged() && error.to_string().contains(path.to_str().unwrap()));
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), bad);
    }
    store.remove("k").unwrap();
    assert_eq!(store.usage("k").unwrap(), None);
}

#[test]
fn spend_and_token_outlive_a_session_but_not_the_key() {
    let site = Site::new();
    let store = site.open();
    for key in ["gone", "kept"] {
        store.insert(key, None, record("old")).unwrap();
        store.save_usage(key, &spent(7)).unwrap();
        store.grant_tool_access(key, 4000).unwrap();
        store.insert(key, Some("old"), record("new")).unwrap();
    }
    store.remove("gone").unwrap();
    store.remove("gone").unwrap();
    let has = |key| {
        let (record, usage) = (store.get(key).unwrap(), store.usage(key).unwrap());
        [record.is_some(), usage.is_some(), store.tool_access(key).unwrap().is_some()]
    };
    assert_eq!((has("gone"), has("kept")), ([false; 3], [true; 3]));
}
