//! Where secrets may go, and where they may not.

use ade_protocol::config::McpServer;
use ade_store::{Store, StoredServer};

use crate::{SAMPLE, Site, record};

#[test]
fn header_values_and_tokens_stay_out_of_the_store_and_of_debug() {
    let site = Site::with(SAMPLE);
    let store = site.open();
    let server = StoredServer::from(&McpServer::sse("u").header("A", "header-secret").into());
    assert_eq!(server.to_server(), McpServer::sse("u").into());
    let mut new = record("s");
    new.mcp_servers.insert("a".into(), server);
    store.insert("k", None, new.clone()).unwrap();
    let access = store.grant_tool_access("k", 4000).unwrap();

    let shown = format!("{store:?} {new:?} {:?} {access:?}", store.records().unwrap());
    assert!(shown.contains("STOCK_KEY") && !shown.contains("env-secret"), "{shown}");
    for secret in ["header-secret", access.token()] {
        assert!(!shown.contains(secret) && !site.text().contains(secret));
    }
}

#[test]
fn an_error_does_not_quote_the_file() {
    for content in [r#""env-secret""#, r#"{"version":"env-secret"}"#, "{env-secret"] {
        let error = Store::open(&Site::with(content).home).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("env-secret"), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_what_we_create() {
    use std::os::unix::fs::PermissionsExt;

    let site = Site::new();
    let store = site.open();
    store.insert("k", None, record("s")).unwrap();
    store.save_usage("k", &crate::ledger::spent(1)).unwrap();
    store.grant_tool_access("k", 4000).unwrap();
    let mut files = 0;
    for dir in [site.path(""), site.path("thread-usage")] {
        assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        let entries = dir.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap());
        for file in entries.filter(|entry| entry.is_file()) {
            assert_eq!(file.permissions().mode() & 0o777, 0o600);
            files += 1;
        }
    }
    assert_eq!(files, 6, "three files and their locks");
}
