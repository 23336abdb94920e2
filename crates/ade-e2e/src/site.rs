//! What a process inside the sandbox knows of its surroundings.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::install::Cache;

pub(crate) const HOME: &str = "LAB_SANDBOX_HOME";
pub(crate) const TARGET: &str = "LAB_TARGET";
pub(crate) const CHROMIUM: &str = "LAB_CHROMIUM";
pub(crate) const PORT: &str = "LAB_PORT";
/// Set to `1` by the caller, it turns whatever would be weakened or skipped into a failure.
pub(crate) const STRICT: &str = "LAB_STRICT";

pub(crate) fn strict() -> bool {
    env::var_os(STRICT).is_some_and(|value| value == "1")
}

/// The inside of the sandbox. Having one shows that this process runs there.
#[derive(Clone, Debug)]
pub struct Site {
    home: PathBuf,
    target: PathBuf,
}

impl Site {
    /// The sandbox around this process.
    ///
    /// # Errors
    ///
    /// If the process was not started by [`Sandbox::run`](crate::Sandbox::run).
    pub fn current() -> Result<Self> {
        let (home, target) = env::var_os(HOME).zip(env::var_os(TARGET)).context(
            "a lab starts only inside the sandbox, which keeps the runtime away from your logins; \
             use `cargo xtask test-e2e`, `cargo xtask demo` or `cargo xtask lab -- COMMAND`",
        )?;
        let home = PathBuf::from(home);
        ensure!(
            env::var_os("HOME").is_some_and(|actual| Path::new(&actual).starts_with(&home)),
            "HOME is not the sandbox's, so this process may see your logins"
        );
        Ok(Self { home, target: target.into() })
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// The installed npm packages.
    pub fn cache(&self) -> Cache {
        Cache::new(&self.target)
    }

    /// Cargo's target directory, read-only.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// `target/lab/out`: on disk, writable and kept, for logs and screenshots.
    pub fn out(&self) -> PathBuf {
        out(&self.target)
    }

    /// The `ade-chat` binary.
    ///
    /// # Errors
    ///
    /// If it is not built.
    pub fn ade_chat(&self) -> Result<PathBuf> {
        let path = self.target.join("debug/ade-chat");
        ensure!(path.is_file(), "{} is missing; `cargo xtask test-e2e` builds it", path.display());
        Ok(path)
    }

    /// The Chromium that was on the caller's `PATH`, if any.
    pub fn chromium(&self) -> Option<PathBuf> {
        env::var_os(CHROMIUM).map(PathBuf::from)
    }

    /// The port to listen on, on 127.0.0.1, to be reached from outside under the same number.
    pub fn published_port(&self) -> Option<u16> {
        env::var(PORT).ok()?.parse().ok()
    }
}

pub(crate) fn out(target: &Path) -> PathBuf {
    target.join("lab/out")
}
