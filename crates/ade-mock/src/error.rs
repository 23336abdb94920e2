use std::io;
use std::path::PathBuf;

/// Why the mock could not be started or controlled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The mock's folder, thread or endpoint could not be set up.
    #[error("cannot start the mock runtime: {source}")]
    #[non_exhaustive]
    Start {
        /// What the system said.
        source: io::Error,
    },
    /// Nothing answers at the endpoint.
    #[error("no mock runtime answers at {}: {source}", endpoint.display())]
    #[non_exhaustive]
    Unreachable {
        /// Where the mock was expected.
        endpoint: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The other side refused the request, or is not a mock.
    #[error("the mock runtime refused: {message}")]
    #[non_exhaustive]
    Refused {
        /// Its reason.
        message: String,
    },
}
