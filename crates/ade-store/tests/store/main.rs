//! The store, on real files and between real processes.
#![cfg(test)]

mod access;
mod archive;
mod damage;
mod format;
mod large;
mod ledger;
mod operations;
mod processes;
mod properties;
mod secrets;

use std::fs;
use std::path::PathBuf;

use ade_paths::Home;
use ade_protocol::config::Provider;
use ade_store::{Record, Store};
use serde_json::{Value, json};

/// A file in the TypeScript client's layout, with every option that we read.
const SAMPLE: &str = include_str!("threads.json");

/// A home that does not exist yet.
struct Site {
    home: Home,
    _dir: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { home: Home::new(dir.path().join("home")).unwrap(), _dir: dir }
    }

    fn with(content: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.home.create().unwrap();
        fs::write(site.file(), content).unwrap();
        site
    }

    /// A store whose key `k` has a session and these members.
    fn with_record(mut members: Value) -> Self {
        members["sessionId"] = "s".into();
        Self::with(json!({ "version": 1, "threads": { "k": members } }).to_string())
    }

    fn open(&self) -> Store {
        Store::open(&self.home).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.as_path().join(name)
    }

    fn file(&self) -> PathBuf {
        self.path("threads.json")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    fn keys(&self) -> Vec<String> {
        self.open().records().unwrap().into_iter().map(|(key, _)| key).collect()
    }
}

fn record(session_id: &str) -> Record {
    Record::new(session_id, Provider::Codex, "gpt-5.5")
}

fn retitle(store: &Store, key: &str) -> Record {
    store.update(key, |record| record.title = Some("New".into())).unwrap().unwrap()
}
