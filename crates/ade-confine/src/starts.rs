//! Whether the runtime really starts its providers through our launchers.
//!
//! It is only asked to, by variables that a later release may ignore. So a launcher, and OpenCode's
//! plugin, each leave an empty file, which has to be there once the provider has shown any life.

use std::io;
use std::path::PathBuf;

use ade_protocol::config::Provider;

use crate::bypasses::BYPASSED;
use crate::launchers::{STARTED, is_id};
use crate::{Site, disk, process};

impl Site {
    /// The file, unless nothing of ours was to be in this provider's way.
    pub(crate) fn proof_of_start(&self, provider: &Provider, session_id: &str) -> Option<PathBuf> {
        let name = match provider {
            // One server has many sessions.
            Provider::OpenCode => provider.to_string(),
            _ if self.real_program(provider).is_none() || !is_id(session_id) => return None,
            _ => format!("{provider}-{session_id}"),
        };
        Some(self.ours(STARTED)?.join(name))
    }

    /// Whether a provider that has run a turn of this session has left no file.
    pub fn lacks_proof(&self, provider: &Provider, session_id: &str) -> bool {
        // The file goes after the session's plan does, and with the home.
        let is_wanted = || match provider {
            Provider::OpenCode => self.launchers.plugin().exists(),
            _ => self.launchers.plan(session_id).is_ok_and(|plan| plan.exists()),
        };
        self.proof_of_start(provider, session_id).is_some_and(|it| !it.exists() && is_wanted())
    }

    /// Whether the process that has left the file is gone, so that it says nothing of one that runs.
    pub fn has_old_proof(&self, provider: &Provider, session_id: &str) -> bool {
        let has_own =
            *provider != Provider::OpenCode && self.proof_of_start(provider, session_id).is_some();
        let last = || disk::read(&self.launchers.plan(session_id).ok()?.join("ran")).ok()?;
        has_own && last().is_some_and(|pid| !pid.trim().parse().is_ok_and(process::is_running))
    }

    /// Remembers that it has run past its launcher, for all of the provider's threads.
    pub fn note_bypass(&self, provider: &Provider, session_id: &str) -> io::Result<()> {
        let Some(proof) = self.proof_of_start(provider, session_id) else { return Ok(()) };
        {
            let mut missing = self.missing.all();
            missing.retain(|(other, _)| other != provider);
            missing.push((provider.clone(), proof.clone()));
        }
        if self.has_old_proof(provider, session_id) {
            disk::remove(&proof)?;
        }
        disk::put(&proof.with_file_name(format!("{BYPASSED}{provider}")), disk::name_of(&proof))
    }

    /// Whether that has ever been found of `provider` on this runtime. It reads no file.
    pub fn was_bypassed(&self, provider: &Provider) -> bool {
        self.missing.all().iter().any(|(other, _)| other == provider)
    }

    /// The same, unless the file has come since.
    pub fn is_bypassed(&self, provider: &Provider) -> bool {
        let missing = self.missing.all().clone();
        missing.iter().any(|(other, proof)| other == provider && !proof.exists())
    }
}
