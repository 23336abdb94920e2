//! Removes the files that were written for a message, if that is not sent after all.
//!
//! A stranger whose messages are all refused could otherwise fill the disk.

use std::io::ErrorKind::NotFound;
use std::path::PathBuf;

use tokio::runtime::Handle;

use crate::{Error, Result};

/// The folder of each file. Dropping it removes them.
#[derive(Default)]
pub(super) struct Copies(pub(super) Vec<PathBuf>);

impl Copies {
    /// Keeps them unless `sending` says that the message has surely not gone.
    pub(super) async fn go_with<T>(
        mut self,
        sending: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let folders = std::mem::take(&mut self.0);
        let sent = sending.await;
        if sent.as_ref().is_err_and(Error::is_unsent) {
            self.0 = folders;
        }
        sent
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        if self.0.is_empty() {
            return;
        }
        let folders = std::mem::take(&mut self.0);
        let remove = move || {
            let failures = folders.iter().filter_map(|it| std::fs::remove_dir_all(it).err());
            for error in failures.filter(|error| error.kind() != NotFound) {
                tracing::warn!(%error, "an unsent message's file stays until its key is deleted");
            }
        };
        match Handle::try_current() {
            Ok(tokio) => drop(tokio.spawn_blocking(remove)),
            Err(_) => remove(),
        }
    }
}
