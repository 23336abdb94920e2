use std::path::{Path, PathBuf};
use std::{fs, io};

use path_clean::PathClean;

use crate::error::Candidate;
use crate::resolve::follow;
use crate::style::Style;
use crate::{PathError, Rule};

const ROLE: &str = "home";

/// The directory that holds one runtime's state and the thread store.
///
/// It is absolute and cleaned as text, with symlinks left alone, because every client of a home
/// derives the runtime's endpoint from this spelling.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Home(String);

path_views!(Home);

impl Home {
    /// Makes `path` absolute against the current directory. Creates nothing.
    ///
    /// # Errors
    ///
    /// Refuses an empty path, an unexpanded `~`, a filesystem root, the user's own `~/.ade` under
    /// any spelling, and a path that is not UTF-8.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, PathError> {
        Self::for_user(path.as_ref(), std::env::home_dir())
    }

    fn for_user(path: &Path, user_home: Option<PathBuf>) -> Result<Self, PathError> {
        let given = Candidate { role: ROLE, path };
        let unresolvable = |cause| given.fail(Rule::Unresolvable, cause);
        let absolute = std::path::absolute(given.text()?).map_err(unresolvable)?.clean();
        let real = follow(&absolute).map_err(unresolvable)?;
        let real = real.to_string_lossy();
        if Style::HOST.is_root(&real) {
            return Err(given.refuse(Rule::Root));
        }
        let users_own = user_home.and_then(|home| follow(&home.join(".ade")).ok());
        if users_own.is_some_and(|own| Style::HOST.same(&real, &own.to_string_lossy())) {
            return Err(given.refuse(Rule::UserAdeHome));
        }
        Ok(Self(Style::HOST.plain(given.text_of(&absolute)?)))
    }

    /// Creates the directory and its parents with mode 0700, or gives it that mode. Of a directory
    /// that is another user's or is shared like `/tmp`, only the conversations are made private.
    ///
    /// # Errors
    ///
    /// [`Rule::Uncreatable`], with the system's reason in the message.
    pub fn create(&self) -> Result<(), PathError> {
        let path = self.as_path();
        let created = match create_private(path) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && path.is_dir() => {
                create_private(&path.join("personal-chats"))
            }
            created => created,
        };
        created.map_err(|cause| Candidate { role: ROLE, path }.fail(Rule::Uncreatable, cause))
    }

    /// Where the runtime keeps transcripts. Attachments may always point into it.
    pub fn state_dir(&self) -> PathBuf {
        self.as_path().join("personal-chats").join("state")
    }

    /// The working directory of a session that names none.
    pub fn workspaces_dir(&self) -> PathBuf {
        self.as_path().join("personal-chats").join("workspaces")
    }
}

#[cfg(unix)]
fn create_private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
    const STICKY: u32 = 0o1000;

    fs::DirBuilder::new().mode(0o700).recursive(true).create(path)?;
    match path.metadata()?.permissions().mode() {
        mode if mode & 0o077 == 0 => Ok(()),
        mode if mode & STICKY != 0 => Err(io::ErrorKind::PermissionDenied.into()),
        mode => fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o077)),
    }
}

/// It inherits its parent's access rights.
#[cfg(not(unix))]
fn create_private(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_ade_is_refused_under_any_spelling() {
        let user = tempfile::tempdir().unwrap();
        let user = user.path();
        std::os::unix::fs::symlink(user.join(".ade"), user.join("alias")).unwrap();
        let home = |name| Home::for_user(&user.join(name), Some(user.to_owned()));
        for name in [".ade", ".ade/", "x/../.ade", "alias"] {
            assert_eq!(home(name).unwrap_err().rule(), Rule::UserAdeHome, "{name}");
        }
        assert!(home(".ade-app").is_ok() && home("app/.ade").is_ok());
    }
}
