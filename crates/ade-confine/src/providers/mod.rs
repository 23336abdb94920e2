//! What holds each provider back, in its own settings.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod codex_rules;
pub(crate) mod opencode;

use std::path::Path;
use std::time::Duration;

use crate::variables::Lookup;
use crate::{Variables, disk};

/// How long an MCP call may take. No provider has a value for "no limit", and a timer of
/// JavaScript's that is any longer than these 24 days fires at once.
const LONGEST_CALL: Duration = Duration::from_millis(i32::MAX as u64);
const USUAL_SILENCE: Duration = Duration::from_secs(15 * 60);

/// For how many milliseconds a server may say nothing in a call. Claude and OpenCode do not notice
/// that one has died in the middle of its answer, so there has to be a limit.
fn longest_silence(variables: &Variables) -> u128 {
    let given = variables.text("MCP_SILENCE_TIMEOUT").and_then(|millis| {
        let warn = |_: &_| tracing::warn!("MCP_SILENCE_TIMEOUT is no number of milliseconds");
        millis.parse().inspect_err(warn).ok()
    });
    given.unwrap_or(USUAL_SILENCE.as_millis()).min(LONGEST_CALL.as_millis())
}

/// One of the user's configuration files. A broken one is its provider's to report.
fn read_config<T, E>(file: &Path, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
    let text = disk::read(file).inspect_err(|error| tracing::warn!(%error)).ok()??;
    // A parser's message can quote a key.
    parse(&text).inspect_err(|_| tracing::warn!(?file, "could not parse this file")).ok()
}
