//! The path rules on a real file system, with real symlinks.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod containment;
mod refusals;

use std::fs;
use std::path::{Path, PathBuf};

/// A throw-away directory, addressed by its real path.
struct Tree {
    base: PathBuf,
    _guard: tempfile::TempDir,
}

impl Tree {
    fn with_dirs(dirs: &[&str]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let base = guard.path().canonicalize().unwrap();
        for dir in dirs {
            fs::create_dir_all(base.join(dir)).unwrap();
        }
        Self { base, _guard: guard }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.base.join(path)
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.at(name)).unwrap();
    }
}
