use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Endpoint, Exit};

/// The result of finding or starting the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the runtime could not be found, fetched, started or reached.
///
/// The message is complete: it names the cause and says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// An option holds a value that cannot work.
    #[error("{0}")]
    InvalidOption(String),

    /// The home is unusable.
    #[error(transparent)]
    Home(#[from] ade_paths::PathError),

    /// A pinned or installed runtime is missing or incomplete.
    #[error("{what} is not at {}; {remedy}", path.display())]
    #[non_exhaustive]
    NotFound { what: &'static str, path: PathBuf, remedy: &'static str },

    /// No step of the resolution gave a runtime.
    #[error(
        "no ADE runtime was found, and {why}. Install the `@ade-dev/runtime` npm package, give \
         the path of a runtime, or put `ade` on PATH. Looked for:{}",
        indented(looked)
    )]
    #[non_exhaustive]
    Unavailable { why: &'static str, looked: Vec<String> },

    /// The download failed. The cache is as it was.
    #[cfg(feature = "download")]
    #[error(transparent)]
    Download(#[from] crate::DownloadError),

    /// The system refused to run the binary.
    #[error(
        "cannot run {}: {cause}; check that it is an executable ADE runtime for this platform",
        path.display()
    )]
    #[non_exhaustive]
    Spawn { path: PathBuf, cause: io::Error },

    /// The runtime ended before it listened.
    #[error(
        "the runtime {} {exit} before it was ready; {}",
        path.display(),
        quoted(output)
    )]
    #[non_exhaustive]
    ExitedEarly { path: PathBuf, exit: Exit, output: Vec<String> },

    /// The runtime ran but never listened, and was ended.
    #[error(
        "the runtime did not listen on {endpoint} within {} s and was ended; {}",
        limit.as_secs(),
        quoted(output)
    )]
    #[non_exhaustive]
    NeverReady { endpoint: Endpoint, limit: Duration, output: Vec<String> },

    /// An earlier runtime on this home would not end.
    #[error("an earlier runtime (pid {pid}) still holds this home; end it and start again")]
    #[non_exhaustive]
    StillRunning { pid: u32 },

    /// A file that a start needs could not be made, locked or removed.
    #[error("cannot {action} {}: {cause}; check that the home is writable", path.display())]
    #[non_exhaustive]
    HomeFile { action: &'static str, path: PathBuf, cause: io::Error },

    /// The endpoint did not take a connection.
    #[error("cannot connect to {endpoint}: {cause}; check that your runtime is listening there")]
    #[non_exhaustive]
    Connect { endpoint: Endpoint, cause: io::Error },

    /// The socket's directory is not this user's alone.
    #[error(
        "cannot keep the runtime's socket in {}: {cause}; remove that path, or choose another \
         home or TMPDIR",
        path.display()
    )]
    #[non_exhaustive]
    SocketDir { path: PathBuf, cause: io::Error },

    /// Blocking work was cut off, as happens when the async runtime shuts down.
    #[error("the start was cut off: {0}")]
    Aborted(#[from] tokio::task::JoinError),
}

impl Error {
    /// The error's code, spelt as in the TypeScript client.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidOption(_) | Self::Home(_) => "invalid_option",
            Self::NotFound { .. } => "binary_not_found",
            Self::Unavailable { .. } => "runtime_unavailable",
            #[cfg(feature = "download")]
            Self::Download(error) => error.code(),
            Self::Spawn { .. }
            | Self::ExitedEarly { .. }
            | Self::StillRunning { .. }
            | Self::HomeFile { .. }
            | Self::Aborted(_) => "spawn_failed",
            Self::NeverReady { .. } | Self::Connect { .. } | Self::SocketDir { .. } => {
                "connect_failed"
            }
        }
    }

    pub(crate) fn home_file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::HomeFile { action, path: path.to_owned(), cause }
    }
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}

fn quoted(output: &[String]) -> String {
    match output {
        [] => "it printed nothing. Check that it is a complete ADE runtime".to_owned(),
        [line] => format!("fix what it reported: {line}"),
        lines => format!("fix what it reported:{}", indented(lines)),
    }
}
