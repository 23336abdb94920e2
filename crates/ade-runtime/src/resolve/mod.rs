//! Deciding which runtime to run.

mod binary;
pub(crate) mod cache;
mod packaged;
pub(crate) mod platform;
mod search;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ade_paths::Home;
pub use binary::{Binary, RuntimeSource};
pub use packaged::{PackagedOptions, PackagedRuntime, resolve_packaged_runtime};
use path_clean::PathClean;
use search::Search;
use serde::Serialize;

use crate::{Environment, Error, Result};

/// How far one file of the runtime's download has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DownloadProgress {
    /// The file's name in the release. The binary comes first, then its native tree.
    pub asset: String,
    /// How much of this file is on disk.
    pub received_bytes: u64,
    /// Its size, if the server says.
    pub total_bytes: Option<u64>,
}

/// Finds the runtime: a pinned one, an installed platform package, the home's cache, `PATH`, and
/// last a download.
#[derive(Clone)]
#[must_use]
pub struct Resolver {
    runtime: Option<PathBuf>,
    root: Option<PathBuf>,
    node_modules: Option<PathBuf>,
    packaged: bool,
    search_from: Option<PathBuf>,
    allow_download: bool,
    channel: String,
    pub(crate) release_url: String,
    pub(crate) stall_limit: Duration,
    pub(crate) on_progress: Arc<dyn Fn(DownloadProgress) + Send + Sync>,
}

impl Default for Resolver {
    fn default() -> Self {
        Self {
            runtime: None,
            root: None,
            node_modules: None,
            packaged: false,
            search_from: None,
            allow_download: true,
            channel: String::new(),
            release_url: "https://github.com/arul28/ADE/releases".to_owned(),
            stall_limit: Duration::from_secs(30),
            on_progress: Arc::new(drop),
        }
    }
}

impl Resolver {
    /// Pins nothing and allows a download of the latest release.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins a binary, or a folder with the npm package's layout. No other step is tried.
    pub fn runtime(mut self, path: impl Into<PathBuf>) -> Self {
        self.runtime = Some(path.into());
        self.packaged = false;
        self
    }

    /// The native tree of a pinned runtime. Defaults to the parent of its node modules.
    pub fn runtime_root(mut self, dir: impl Into<PathBuf>) -> Self {
        self.root = Some(dir.into());
        self
    }

    /// The modules of a pinned runtime. Defaults to `node_modules` in its root.
    pub fn runtime_node_modules(mut self, dir: impl Into<PathBuf>) -> Self {
        self.node_modules = Some(dir.into());
        self
    }

    /// Pins what [`resolve_packaged_runtime`] found. `None` changes nothing, so a development
    /// build goes on to the other steps.
    pub fn packaged(self, runtime: impl Into<Option<PackagedRuntime>>) -> Self {
        let Some(runtime) = runtime.into() else { return self };
        Self {
            runtime: Some(runtime.binary_path),
            root: Some(runtime.runtime_root),
            node_modules: Some(runtime.runtime_node_modules),
            packaged: true,
            ..self
        }
    }

    /// Where the search for a platform package starts. By default, the executable's folder.
    pub fn search_from(mut self, dir: impl Into<PathBuf>) -> Self {
        self.search_from = Some(dir.into());
        self
    }

    /// Whether the runtime may be downloaded. `false` also stops the runtime from fetching
    /// providers, unless [`Environment::provider_downloads`] says otherwise.
    pub fn allow_download(mut self, allow: bool) -> Self {
        self.allow_download = allow;
        self
    }

    /// `latest`, the default, or a release tag such as `v1.2.82`.
    pub fn channel(mut self, channel: impl Into<String>) -> Self {
        self.channel = channel.into();
        self
    }

    /// A mirror that serves `latest/download/<asset>` and `download/<tag>/<asset>` below `url`.
    pub fn release_url(mut self, url: impl Into<String>) -> Self {
        self.release_url = url.into();
        self
    }

    /// How long a download may wait for a connection or for its next bytes. 30 s by default.
    pub fn download_stall_limit(mut self, limit: Duration) -> Self {
        self.stall_limit = limit;
        self
    }

    /// Called as a download advances, on the task that awaits [`resolve`](Self::resolve).
    pub fn on_download_progress(
        mut self,
        report: impl Fn(DownloadProgress) + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = Arc::new(report);
        self
    }

    /// Runs the steps in order. `PATH` is the one that `environment` gives the child.
    ///
    /// # Errors
    ///
    /// `binary_not_found` for a pinned or installed runtime that is incomplete;
    /// `runtime_unavailable`, with every place that was tried, when there is none and none can be
    /// downloaded; `download_failed` or `checksum_mismatch`; `invalid_option`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future cancels a download. The cache is never left half written.
    pub async fn resolve(&self, home: &Home, environment: &Environment) -> Result<Binary> {
        let (resolver, its_home, its_environment) =
            (self.clone(), home.clone(), environment.clone());
        let search = move || resolver.search(&its_home, &its_environment);
        let binary = match tokio::task::spawn_blocking(search).await?? {
            Search::Found(binary) => binary,
            Search::Missed(looked) => {
                let unavailable = |why| Err(Error::Unavailable { why, looked });
                match platform::target() {
                    None => return unavailable("none is released for this platform"),
                    Some(_) if !self.allow_download => return unavailable("downloads are off"),
                    #[cfg(feature = "download")]
                    Some(target) => crate::download::run(self, home, environment, target).await?,
                    #[cfg(not(feature = "download"))]
                    Some(_) => return unavailable("this build lacks the `download` feature"),
                }
            }
        };
        tracing::debug!(path = ?binary.path, source = binary.source.as_str(), "found the runtime");
        Ok(Binary { allow_download: self.allow_download, ..binary })
    }

    /// The channel goes into a URL as it is, so it has to be one plain segment.
    pub(crate) fn checked_channel(&self) -> Result<&str> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        match self.channel.trim() {
            "" => Ok(cache::LATEST),
            tag if tag.chars().all(plain) && !tag.starts_with('.') => Ok(tag),
            other => Err(Error::InvalidOption(format!(
                "the channel {other:?} is not a release tag; use `latest` or a tag like `v1.2.82`"
            ))),
        }
    }
}

/// Leaves out the release URL, which may hold a mirror's password.
impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver")
            .field("runtime", &self.runtime)
            .field("root", &self.root)
            .field("node_modules", &self.node_modules)
            .field("search_from", &self.search_from)
            .field("allow_download", &self.allow_download)
            .field("channel", &self.channel)
            .finish_non_exhaustive()
    }
}

/// A path option, trimmed and absolute. A blank one counts as not given.
fn given_path(path: Option<&Path>) -> Result<Option<PathBuf>> {
    let path = path.map(|path| path.to_str().map_or(path, |text| Path::new(text.trim())));
    let Some(path) = path.filter(|path| !path.as_os_str().is_empty()) else { return Ok(None) };
    let absolute = std::path::absolute(path).map_err(|cause| {
        let path = path.display();
        Error::InvalidOption(format!("cannot resolve {path}: {cause}; give an absolute path"))
    })?;
    Ok(Some(absolute.clean()))
}
