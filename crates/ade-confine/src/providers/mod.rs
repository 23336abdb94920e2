//! What holds each provider back, in its own settings.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod codex_rules;
pub(crate) mod opencode;

use std::path::Path;
use std::time::Duration;

use crate::disk;

/// How long an MCP call may take. No provider has a value for "no limit", and a timer of
/// JavaScript's that is any longer than these 24 days fires at once.
const LONGEST_CALL: Duration = Duration::from_millis(i32::MAX as u64);

/// One of the user's configuration files. A broken one is its provider's to report.
fn read_config<T, E>(file: &Path, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
    let text = disk::read(file).inspect_err(|error| tracing::warn!(%error)).ok()??;
    // A parser's message can quote a key.
    parse(&text).inspect_err(|_| tracing::warn!(?file, "could not parse this file")).ok()
}
