//! Canonical, validated paths for the ADE agent runtime.
//!
//! Applications use `ade-sdk`. Only what that re-exports is stable; the rest of this crate can
//! change in any release.
//!
//! Each type here can only hold a path that the runtime accepts, spelt the way the runtime spells
//! it. Most functions read the file system and block, so async callers use `spawn_blocking`.
//!
//! ```
//! use ade_paths::{Home, Rule, WorkDir};
//!
//! let home = Home::new("./.my-app")?;
//! let refused = WorkDir::new(home.state_dir(), &home).unwrap_err();
//! assert_eq!(refused.rule(), Rule::InsideHome);
//! # Ok::<(), ade_paths::PathError>(())
//! ```

/// Gives a newtype around a UTF-8 path its read-only views.
macro_rules! path_views {
    ($name:ident) => {
        impl $name {
            /// The path as it goes on the wire.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The path as the file system takes it.
            pub fn as_path(&self) -> &std::path::Path {
                std::path::Path::new(&self.0)
            }
        }

        impl AsRef<std::path::Path> for $name {
            fn as_ref(&self) -> &std::path::Path {
                self.as_path()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

mod dirs;
mod error;
mod home;
mod resolve;
mod roots;
mod style;

pub use dirs::{AttachmentRoot, SandboxRoot, WorkDir};
pub use error::{MAX_ATTACHMENT_ROOTS, PathError, Rule};
pub use home::Home;
pub use resolve::{follow, relative_to};
pub use roots::{FilteredRoots, attachment_roots, check_attachment_root, filter_attachment_roots};
