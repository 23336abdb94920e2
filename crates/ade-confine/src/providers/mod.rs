//! What holds each provider back, in its own settings.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod codex_rules;
pub(crate) mod opencode;

use std::path::Path;

use crate::disk;

/// One of the user's configuration files. A broken one is its provider's to report.
fn read_config<T, E>(file: &Path, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
    let text = disk::read(file).inspect_err(|error| tracing::warn!(%error)).ok()??;
    // A parser's message can quote a key.
    parse(&text).inspect_err(|_| tracing::warn!(?file, "could not parse this file")).ok()
}
