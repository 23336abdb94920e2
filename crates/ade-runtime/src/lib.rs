//! Finds, downloads, starts and stops the ADE agent runtime.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! This crate ends where the protocol begins: it hands over an open [`Stream`] and knows nothing
//! of what is said on it.
//!
//! ```no_run
//! use ade_paths::Home;
//! use ade_runtime::{Environment, Resolver, acquire};
//!
//! # async fn example() -> ade_runtime::Result<()> {
//! let home = Home::new("./.my-app")?;
//! let environment = Environment::new();
//! let binary = Resolver::new().resolve(&home, &environment).await?;
//! let runtime = acquire(&home, &binary, &environment).await?;
//! // Talk on `runtime.stream`, and then:
//! if let Some(child) = runtime.child {
//!     child.stop().await;
//! }
//! # Ok(())
//! # }
//! ```

mod compatibility;
#[cfg(feature = "download")]
mod download;
mod endpoint;
mod environment;
mod error;
mod files;
mod probe;
mod process;
mod resolve;
mod start;

pub use compatibility::{Compatibility, SUPPORTED_RUNTIME_RANGE};
#[cfg(feature = "download")]
pub use download::DownloadError;
pub use endpoint::{Endpoint, Stream};
pub use environment::{Environment, Logins, Variables};
pub use error::{Error, Result};
pub use probe::{Signature, probe_signature, probe_version};
pub use process::{Exit, Kinship, START_PRECISION};
pub use resolve::{
    Binary, DownloadProgress, PackagedOptions, PackagedRuntime, Resolver, RuntimeSource,
    resolve_packaged_runtime,
};
pub use start::{Acquired, Child, Running, acquire, variables_of, while_stopped};
