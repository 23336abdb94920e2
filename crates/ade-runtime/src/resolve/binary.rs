use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Which step of the resolution gave the runtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RuntimeSource {
    /// Shipped in the application's resources.
    Packaged,
    /// Pinned by the host.
    Explicit,
    /// An installed `@ade-dev/runtime-<target>` package.
    BundledPackage,
    /// An earlier download, in the home.
    CachedDownload,
    /// `ade` on `PATH`.
    Path,
    /// Downloaded by this start.
    Downloaded,
    /// Started by somebody else; the client only connected to it.
    Attached,
}

impl RuntimeSource {
    /// The name in a doctor report's `runtime.source`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Packaged => "packaged",
            Self::Explicit => "explicit",
            Self::BundledPackage => "bundled-package",
            Self::CachedDownload => "cached-download",
            Self::Path => "path",
            Self::Downloaded => "downloaded",
            Self::Attached => "attached",
        }
    }

    /// The coarser name in a doctor report's `binary.source`.
    #[doc(hidden)]
    pub fn binary_source(self) -> &'static str {
        match self {
            Self::Packaged | Self::Explicit | Self::BundledPackage | Self::Attached => "option",
            Self::CachedDownload => "cache",
            Self::Path => "path",
            Self::Downloaded => "download",
        }
    }
}

ade_protocol::spelt_by_serde!(RuntimeSource);

/// A runtime on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binary {
    /// The executable's absolute path.
    pub path: PathBuf,
    /// Its native tree. With `None`, the binary looks for one itself.
    pub root: Option<PathBuf>,
    /// The modules in that tree.
    pub node_modules: Option<PathBuf>,
    /// Where it came from.
    pub source: RuntimeSource,
    /// Whether it was checked against the release's checksums when it was downloaded.
    pub checksum_verified: bool,
    /// What the resolver was told, which by default also holds for the runtime's own downloads.
    pub(crate) allow_download: bool,
}

impl Binary {
    pub(crate) fn new(path: PathBuf, root: Option<PathBuf>, source: RuntimeSource) -> Self {
        let node_modules = root.as_ref().map(|root| root.join("node_modules"));
        Self { path, root, node_modules, source, checksum_verified: false, allow_download: true }
    }

    /// The runtime in a folder with the npm package's layout.
    pub(super) fn in_package(dir: &Path, name: &str, source: RuntimeSource) -> Result<Self> {
        const REMEDY: &str = "a runtime package needs its `bin` and `native` folders; reinstall it";
        let missing = |what, path| Err(Error::NotFound { what, path, remedy: REMEDY });
        let (path, root) = (dir.join("bin").join(name), dir.join("native"));
        if !path.is_file() {
            missing("the runtime binary", path)
        } else if !root.join("node_modules").is_dir() {
            missing("the runtime's module folder", root.join("node_modules"))
        } else {
            Ok(Self::new(path, Some(root), source))
        }
    }

    /// A lone executable. One that lies in a package is given that package's `native`, which it
    /// does not find by itself.
    pub(super) fn at(path: PathBuf, source: RuntimeSource) -> Self {
        let real = dunce::canonicalize(&path).ok();
        let root = [Some(&path), real.as_ref()]
            .into_iter()
            .filter_map(|path| Some(path?.parent()?.parent()?.join("native")))
            .find(|root| root.join("node_modules").is_dir());
        Self::new(path, root, source)
    }
}
