//! Times as JavaScript's `toISOString` writes them.

use std::time::{SystemTime, UNIX_EPOCH};

/// What a record without a time reads as.
pub(crate) const EPOCH: &str = "1970-01-01T00:00:00.000Z";

pub(crate) fn now() -> String {
    // The formatter panics on a clock set before 1970.
    humantime::format_rfc3339_millis(SystemTime::now().max(UNIX_EPOCH)).to_string()
}

/// Moves `time` to `to`, unless it is later already.
pub(crate) fn advance(time: &mut String, to: &str) {
    if humantime::parse_rfc3339(time).ok() < humantime::parse_rfc3339(to).ok() {
        to.clone_into(time);
    }
}
