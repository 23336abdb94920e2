//! Which providers the runtime has started past our launchers.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ade_protocol::config::Provider;

use crate::disk;
use crate::launchers::Launchers;

/// Begins the name of a file that has a provider's entry of [`Missing`], for later connections.
pub(crate) const BYPASSED: &str = "bypassed-";

/// For each provider that has run with no proof of its start, the file that was missing last.
pub(crate) struct Missing(Mutex<Vec<(Provider, PathBuf)>>);

impl Missing {
    /// What has been found so far of the runtime that runs now.
    pub(crate) fn read(launchers: &Launchers) -> Self {
        let noted = [Provider::Codex, Provider::Claude, Provider::OpenCode].map(|provider| {
            let note = disk::read(&launchers.started().join(format!("{BYPASSED}{provider}")));
            let warn = |error: &_| tracing::warn!(%error, "a bypassed launcher may be missed");
            Some((provider, launchers.started().join(note.inspect_err(warn).ok()??)))
        });
        Self(Mutex::new(noted.into_iter().flatten().collect()))
    }

    pub(crate) fn all(&self) -> MutexGuard<'_, Vec<(Provider, PathBuf)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
