use std::io;

/// Model APIs take 64 characters, and a provider puts up to 11 in front for the server's name.
pub(crate) const MAX_NAME_LEN: usize = 53;

/// Why tools cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something else listens on the port.
    #[error(
        "tools cannot be served on 127.0.0.1:{port}, because the port is taken. Stop the program \
         that listens there, which may be another client of the same home"
    )]
    #[non_exhaustive]
    PortTaken {
        /// The port.
        port: u16,
    },
    /// The system refused to start the server.
    #[error("tools cannot be served on 127.0.0.1:{port}: {source}")]
    #[non_exhaustive]
    Io {
        /// The port that was asked for.
        port: u16,
        /// The system's reason.
        source: io::Error,
    },
    /// Providers do not accept the tool's name.
    #[error("the tool name {name:?} must be 1 to {MAX_NAME_LEN} ASCII letters, digits, `_` or `-`")]
    #[non_exhaustive]
    InvalidName {
        /// The name.
        name: String,
    },
    /// Two tools have one name. Case does not tell them apart, since permission rules ignore it.
    #[error("two tools are named {name:?}; give each a name that differs in more than case")]
    #[non_exhaustive]
    RepeatedName {
        /// The second tool's name.
        name: String,
    },
    /// The tool's argument type has no schema that providers take.
    #[error("the tool {name:?} needs another type for its arguments, since {reason}")]
    #[non_exhaustive]
    UnfitArguments {
        /// The tool's name.
        name: String,
        /// What is wrong with the type.
        reason: String,
    },
}
