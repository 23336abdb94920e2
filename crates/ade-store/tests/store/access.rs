//! The ports and tokens of tools.

use std::collections::HashSet;
use std::fs;

use crate::Site;
use crate::operations::at_once;

#[test]
fn a_grant_stays_the_same_and_is_the_threads_own() {
    let site = Site::new();
    let first = site.open().grant_tool_access("z", 4000).unwrap();
    let again = site.open().grant_tool_access("z", 5000).unwrap();
    assert_eq!((again.port, again.token()), (4000, first.token()));
    assert_eq!(site.open().tool_access("z").unwrap().unwrap().token(), first.token());
    let other = site.open().grant_tool_access("a", 5000).unwrap();
    assert_eq!((other.port, other.token().len()), (5000, 64));
    assert_ne!(other.token(), first.token());
}

#[test]
fn the_homes_port_is_that_of_the_oldest_grant() {
    let site = Site::new();
    site.open().grant_tool_access("z", 0).unwrap_err();
    site.open().grant_tool_access("z", 4000).unwrap();
    site.open().grant_tool_access("a", 5000).unwrap();
    for (key, port) in [("z", 4000), ("a", 5000)] {
        assert_eq!(site.open().tool_port().unwrap(), Some(port));
        site.open().remove(key).unwrap();
    }
    assert_eq!(site.open().tool_port().unwrap(), None);
}

#[test]
fn stores_that_grant_at_once_agree() {
    let site = Site::new();
    let grant = |_| site.open().grant_tool_access("k", 4000).unwrap().token().to_owned();
    assert_eq!(at_once(10, grant).into_iter().collect::<HashSet<_>>().len(), 1);
}

#[test]
fn a_damaged_grant_is_not_replaced() {
    let site = Site::new();
    site.home.create().unwrap();
    for bad in ["{", r#"{"version":1,"threads":{"k":{"port":4000,"token":""}}}"#] {
        fs::write(site.path("thread-tools.json"), bad).unwrap();
        let error = site.open().grant_tool_access("k", 4000).unwrap_err();
        assert!(error.is_damaged() && error.to_string().contains("thread-tools.json"), "{error}");
        assert_eq!(fs::read_to_string(site.path("thread-tools.json")).unwrap(), bad);
    }
}
