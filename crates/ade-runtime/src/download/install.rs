//! The staging directory, and moving what it holds into the cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use ade_paths::Home;
use tempfile::TempDir;

use super::DownloadError;
use super::http::Transfer;
use super::unpack::unpack;
use crate::files::Lock;
use crate::resolve::cache::{Cache, MARKER};

/// Narrower than the TypeScript client's `download-`, which does not take our lock.
const PREFIX: &str = "download-staging-";

/// A download's files. Dropping it removes them and then lets the next download begin.
pub(super) struct Staging {
    dir: TempDir,
    _lock: Lock,
}

impl Staging {
    pub(super) fn create(home: &Home, lock: Lock) -> Result<Self, DownloadError> {
        let parent = home.as_path().join("cache");
        let create = || {
            fs::create_dir_all(&parent)?;
            // With the lock held, any other is what a killed process left.
            for entry in fs::read_dir(&parent)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(PREFIX)
                    && let Err(error) = fs::remove_dir_all(entry.path())
                {
                    tracing::warn!(%error, path = ?entry.path(), "could not remove an old download");
                }
            }
            TempDir::with_prefix_in(PREFIX, &parent)
        };
        Ok(Self { dir: create().map_err(DownloadError::disk(&parent))?, _lock: lock })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(super) fn transfer(&self, asset: &str, max_bytes: u64) -> Result<Transfer, DownloadError> {
        let path = self.path(asset);
        let file = File::create(&path).map_err(DownloadError::disk(&path))?;
        Ok(Transfer { asset: asset.to_owned(), max_bytes, path, file })
    }

    /// Makes the verified `binary` and `archive` the cache's content.
    pub(super) fn install(
        &self,
        [binary, archive]: &[String; 2],
        cache: &Cache,
        channel: &str,
        wanted: &dyn Fn() -> bool,
    ) -> Result<(), DownloadError> {
        let (binary, tree) = (self.path(binary), self.path("tree"));
        unpack(&self.path(archive), &tree, wanted)?;
        let marker = serde_json::json!({ "channel": channel, "checksumVerified": true });
        fs::write(tree.join(MARKER), format!("{marker}\n")).map_err(DownloadError::disk(&tree))?;
        #[cfg(unix)]
        fs::set_permissions(&binary, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .map_err(DownloadError::disk(&binary))?;

        // A cache without its binary is a miss. So the binary leaves first and arrives last, and a
        // crash in between cannot pair one release's binary with another's modules.
        let (old_binary, old_tree) = (self.path("old-binary"), self.path("old-tree"));
        let mut moves = vec![(&*cache.binary, &*old_binary), (&cache.root, &old_tree)];
        moves.retain(|(old, _)| old.symlink_metadata().is_ok());
        moves.extend([(&*tree, &*cache.root), (&binary, &cache.binary)]);
        move_all(&moves)
    }
}

/// Makes every move or, as far as the disk allows, none.
fn move_all(moves: &[(&Path, &Path)]) -> Result<(), DownloadError> {
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(cause) = rename(from, to) {
            for (from, to) in moves[..done].iter().rev() {
                if let Err(error) = rename(to, from) {
                    tracing::warn!(%error, path = ?from, "could not restore the cached runtime");
                }
            }
            return Err(DownloadError::disk(to)(cause));
        }
    }
    Ok(())
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    if let Some(parent) = to.parent() {
        fs::create_dir_all(parent)?;
    }
    // On Windows a virus scanner holds new executables open for a moment.
    #[cfg(windows)]
    for _ in 0..40 {
        if fs::rename(from, to).is_ok() {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
    fs::rename(from, to)
}
