//! Times as JavaScript's `toISOString` writes them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// What a record without a time reads as.
pub(crate) const EPOCH: &str = "1970-01-01T00:00:00.000Z";

/// A time in a fraction of its text's memory: the milliseconds since 1970.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Moment(u64);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_millis() as u64))
    }

    pub(crate) fn text(self) -> String {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).to_string()
    }
}

pub(crate) fn now() -> String {
    Moment::now().text()
}

/// Moves `time` to `to`, unless it is later already.
pub(crate) fn advance(time: &mut String, to: &str) {
    if humantime::parse_rfc3339(time).ok() < humantime::parse_rfc3339(to).ok() {
        to.clone_into(time);
    }
}
