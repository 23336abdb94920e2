//! The threads that commands are running on a kept runtime.
//!
//! A turn's limits and approvals live in its command. If that is killed, the runtime does not end
//! with it, so the keeper stops the turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use ade_sdk::Ade;
use tempfile::NamedTempFile;

use crate::failure::{Failure, Outcome};

/// A folder with a file for each, which has the key and which its command keeps locked.
pub(crate) struct Charges(pub(crate) PathBuf);

impl Charges {
    /// Takes charge of a thread until the file is dropped, if a runtime has ever been kept here.
    pub(crate) fn take(&self, key: &str) -> Outcome<Option<NamedTempFile>> {
        let note = || {
            fs::create_dir_all(&self.0)?;
            let mut file = NamedTempFile::new_in(&self.0)?;
            file.as_file().lock()?;
            file.write_all(key.as_bytes()).map(|()| file)
        };
        let is_wanted = self.0.parent().is_some_and(|lease| lease.exists());
        let failed = |cause| Failure::io("note which thread this command runs", cause);
        is_wanted.then(note).transpose().map_err(failed)
    }

    /// Interrupts each thread whose command has gone without a word. One that another command has
    /// now is left until that is done, since the turn may be its own.
    pub(crate) async fn end_abandoned(&self, ade: &Ade) {
        let (mut abandoned, mut held) = (Vec::new(), Vec::new());
        for path in fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.path()) {
            let Ok(file) = File::open(&path) else { continue };
            let is_free = file.try_lock().is_ok();
            match io::read_to_string(file).unwrap_or_default() {
                // Its command has yet to lock it, or has just removed it.
                key if key.is_empty() || !path.exists() => {}
                key if is_free => abandoned.push((path, key)),
                key => held.push(key),
            }
        }
        for (path, key) in abandoned.into_iter().filter(|(_, key)| !held.contains(key)) {
            let stopped = async { ade.threads().resume(&key).await?.interrupt().await };
            if let Err(error) = stopped.await {
                tracing::debug!(%error, "an abandoned turn may go on");
            }
            if let Err(error) = fs::remove_file(path) {
                tracing::debug!(%error, "an abandoned thread stays noted");
            }
        }
    }
}
