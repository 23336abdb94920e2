use std::fs::DirBuilder;
use std::path::{Path, PathBuf};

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

    /// Creates the directory and its parents with mode 0700. An existing mode is left alone.
    ///
    /// # Errors
    ///
    /// [`Rule::Uncreatable`], with the system's reason in the message.
    pub fn create(&self) -> Result<(), PathError> {
        let path = self.as_path();
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(path)
            .map_err(|cause| Candidate { role: ROLE, path }.fail(Rule::Uncreatable, cause))
    }

    /// Where the runtime keeps transcripts. Attachments may always point into it.
    pub fn state_dir(&self) -> PathBuf {
        self.as_path().join("personal-chats").join("state")
    }

    /// The working directory of a thread that names none.
    pub fn workspaces_dir(&self) -> PathBuf {
        self.as_path().join("personal-chats").join("workspaces")
    }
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
