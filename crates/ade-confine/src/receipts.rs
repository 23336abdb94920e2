//! Remembers which messages with an id a key has sent.
//!
//! A crash can keep a message out of the transcript though the model has it, so its receipt is on
//! disk before it goes. Each has a file, so that a new id costs the same in a thread of any length.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use ade_paths::Home;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Folders;
use crate::disk::{self, failed};

/// What is left in a removed file, for a client that opened it just before.
const WITHDRAWN: &[u8] = b"withdrawn";

/// That a message was about to be sent, and where to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    /// The [digest](Self::digest) of what it says.
    pub content: String,
    /// Its session.
    pub session_id: String,
    /// Its runtime.
    pub epoch: Option<String>,
    /// The id by which that runtime would know a repeat.
    pub send_id: String,
    /// Whether that runtime is known to have taken it.
    #[serde(skip)]
    pub is_taken: bool,
}

impl Receipt {
    /// A name for `content` that does not show it.
    pub fn digest(content: impl AsRef<[u8]>) -> String {
        hex::encode(Sha256::digest(content))
    }

    /// The first line is the receipt, and a second says that it was taken. A first line with no end
    /// was never synced, so its message never went.
    fn parse(bytes: &[u8]) -> io::Result<Option<Self>> {
        let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
        Ok(Some(Self { is_taken: bytes.len() > end + 1, ..serde_json::from_slice(&bytes[..end])? }))
    }
}

/// The receipts of one key. Deleting the key erases them.
#[derive(Debug, Clone)]
pub struct Receipts(PathBuf);

/// The right to send one message. No other client has it until this is dropped.
#[derive(Debug)]
pub struct Claim {
    file: File,
    path: PathBuf,
    is_first: bool,
}

impl Receipts {
    /// Those of `key`. Nothing is created.
    pub fn of(home: &Home, key: &str) -> Self {
        Self(Folders::of(home, key).files().join("sent"))
    }

    /// The receipt of a message, if it may have been sent.
    pub fn find(&self, id: &str) -> io::Result<Option<Receipt>> {
        let path = self.0.join(Receipt::digest(id));
        let text = disk::read(&path)?.unwrap_or_default();
        Receipt::parse(text.as_bytes()).map_err(failed("read", &path))
    }

    /// Stores `receipt`, unless there is an `earlier` one. `None` if another client is sending the
    /// message, or has since `earlier` was found.
    pub fn claim(
        &self,
        id: &str,
        earlier: Option<&Receipt>,
        receipt: &Receipt,
    ) -> io::Result<Option<Claim>> {
        disk::create_dir(&self.0)?;
        let path = self.0.join(Receipt::digest(id));
        let claim = || {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = options.read(true).write(true).create(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            let mut stored = Vec::new();
            file.read_to_end(&mut stored)?;
            if stored == WITHDRAWN || Receipt::parse(&stored)?.as_ref() != earlier {
                return Ok(None);
            }
            if earlier.is_none() {
                replace(&mut file, format!("{}\n", serde_json::to_string(receipt)?).as_bytes())?;
                file.sync_all()?;
                self.0.ancestors().take(2).try_for_each(sync_folder)?;
            }
            Ok(Some(Claim { file, path: path.clone(), is_first: earlier.is_none() }))
        };
        claim().map_err(failed("write", &path))
    }
}

impl Claim {
    /// The runtime has taken the message.
    pub fn confirm(mut self) -> io::Result<()> {
        self.file.write_all(b"taken\n").map_err(failed("write", &self.path))
    }

    /// The message was not sent this time.
    pub fn withdraw(mut self) -> io::Result<()> {
        if self.is_first {
            disk::remove(&self.path)?;
            replace(&mut self.file, WITHDRAWN).map_err(failed("write", &self.path))?;
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A program that is being started holds a copy of the file, and so would hold the lock.
        self.file.unlock().ok();
    }
}

fn replace(file: &mut File, content: &[u8]) -> io::Result<()> {
    file.set_len(0)?;
    file.rewind()?;
    file.write_all(content)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Windows opens no folder, and some file systems sync none.
        Err(error) if cfg!(windows) || error.kind() == ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_client_at_a_time_sends_a_message() {
        let folder = tempfile::tempdir().unwrap();
        let receipts = Receipts(folder.path().join("sent"));
        let [content, session_id, send_id] = ["c", "s", "1"].map(String::from);
        let new = Receipt { content, session_id, epoch: None, send_id, is_taken: false };
        let claim = |earlier| receipts.claim("a", earlier, &new).unwrap();

        claim(None).unwrap().withdraw().unwrap();
        assert_eq!(disk::entries(&receipts.0).unwrap(), [] as [PathBuf; 0]);
        let first = claim(None).unwrap();
        assert!(claim(Some(&new)).is_none());
        drop(first);
        assert!(claim(None).is_none());
        // The first try may have arrived, whatever becomes of the second.
        claim(Some(&new)).unwrap().withdraw().unwrap();
        assert_eq!(receipts.find("a").unwrap().as_ref(), Some(&new));
        claim(Some(&new)).unwrap().confirm().unwrap();
        assert!(receipts.find("a").unwrap().unwrap().is_taken && claim(Some(&new)).is_none());

        std::fs::write(receipts.0.join(Receipt::digest("torn")), "{\"con").unwrap();
        assert_eq!(receipts.find("torn").unwrap(), None);
        std::fs::write(receipts.0.join(Receipt::digest("damaged")), "{\"con\n").unwrap();
        receipts.find("damaged").unwrap_err();
    }
}
