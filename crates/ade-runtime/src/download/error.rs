use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

/// Why a download failed. In every case the cache is as it was before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum DownloadError {
    /// No answer came from the server.
    #[error("cannot reach {url}: {cause}; check the network and the proxy, or install the runtime")]
    #[non_exhaustive]
    Unreachable { url: String, cause: String },

    /// The server answered with an error.
    #[error("{url} answered with HTTP {status}; check the channel and the release URL")]
    #[non_exhaustive]
    Status { url: String, status: u16 },

    /// The connection broke in the middle of a file.
    #[error("the connection to {url} was cut after {received} bytes ({cause}); try again")]
    #[non_exhaustive]
    Cut { url: String, received: u64, cause: String },

    /// The server stopped sending.
    #[error("the download of {url} timed out; check the network and try again")]
    #[non_exhaustive]
    TimedOut { url: String },

    /// A file is far larger than any release.
    #[error("{what} is over the limit of {limit} bytes; check the release URL")]
    #[non_exhaustive]
    TooLarge { what: String, limit: u64 },

    /// The release's `SHA256SUMS` could not be fetched.
    #[error("the download cannot be verified: {0}")]
    NoChecksums(Box<Self>),

    /// `SHA256SUMS` does not list a file.
    #[error("the release's SHA256SUMS does not list {asset}; choose another release or mirror")]
    #[non_exhaustive]
    NotListed { asset: String },

    /// A file is not the one that `SHA256SUMS` describes.
    #[error(
        "{asset} has the SHA-256 {actual}, not {expected}, and was discarded; try again, and pin \
         a release tag if a new release may just have appeared"
    )]
    #[non_exhaustive]
    Mismatch { asset: String, expected: String, actual: String },

    /// An archive entry would land or point outside the runtime's folder, or is a device or pipe.
    #[error(
        "the archive entry {entry:?} is not a file within the runtime's folder, so nothing was \
         installed; do not use this release or mirror"
    )]
    #[non_exhaustive]
    UnsafeEntry { entry: PathBuf },

    /// The archive is not a runtime's native tree, or could not be written out.
    #[error(
        "cannot unpack the runtime: {}; check the free space, or choose another release",
        root_cause(cause)
    )]
    #[non_exhaustive]
    Unpack { cause: io::Error },

    /// The home did not take the files.
    #[error(
        "cannot write {}: {cause}; check the home's free space and permissions",
        path.display()
    )]
    #[non_exhaustive]
    Disk { path: PathBuf, cause: io::Error },
}

impl DownloadError {
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::NoChecksums(_) | Self::NotListed { .. } | Self::Mismatch { .. } => {
                "checksum_mismatch"
            }
            _ => "download_failed",
        }
    }

    pub(super) fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Disk { path: path.to_owned(), cause }
    }
}

/// The tar crate says only "failed to unpack", and keeps a full disk for the end of the chain.
fn root_cause(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, |source| root_cause(source))
}
