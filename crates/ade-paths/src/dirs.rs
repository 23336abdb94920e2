//! The directories that a thread is configured with.

use std::path::{Path, PathBuf};

use path_clean::PathClean;

use crate::error::Candidate;
use crate::resolve::follow;
use crate::style::Style;
use crate::{Home, PathError, Rule};

/// The directory a provider runs in, with symlinks resolved. It need not exist yet.
///
/// Two spellings of one directory compare equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WorkDir(String);

/// A further directory that attachments may point into, under the rules of [`WorkDir`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AttachmentRoot(String);

/// The directory that a permission policy confines tools to: absolute and cleaned as text.
///
/// The runtime resolves its symlinks each time it judges a tool call.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SandboxRoot(String);

path_views!(WorkDir);
path_views!(AttachmentRoot);
path_views!(SandboxRoot);

impl WorkDir {
    /// Trims and resolves `path`, then applies the runtime's rules to the result.
    ///
    /// # Errors
    ///
    /// Refuses a relative path, `~`, a filesystem root, the user's home directory itself, `home`
    /// and anything in it, an existing file, and a path that is not UTF-8.
    pub fn new(path: impl AsRef<Path>, home: &Home) -> Result<Self, PathError> {
        let given = Candidate { role: "working directory", path: path.as_ref() };
        let dir = Self(canonical(given, home, std::env::home_dir())?);
        if dir.as_path().metadata().is_ok_and(|found| !found.is_dir()) {
            return Err(given.refuse(Rule::NotADirectory));
        }
        Ok(dir)
    }
}

impl AttachmentRoot {
    pub(crate) const ROLE: &str = "attachment root";

    /// Trims and resolves `path`, then applies the runtime's rules to the result.
    pub(crate) fn new(path: impl AsRef<Path>, home: &Home) -> Result<Self, PathError> {
        let given = Candidate { role: Self::ROLE, path: path.as_ref() };
        canonical(given, home, std::env::home_dir()).map(Self)
    }
}

impl SandboxRoot {
    /// Trims and cleans `path`. Does not touch the file system.
    ///
    /// # Errors
    ///
    /// Refuses a relative path, `~`, and a path that is not UTF-8.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, PathError> {
        let given = Candidate { role: "sandbox root", path: path.as_ref() };
        wire_form(given, &cleaned(given)?).map(Self)
    }
}

fn cleaned(given: Candidate<'_>) -> Result<PathBuf, PathError> {
    let path = Path::new(given.text()?.trim());
    if !path.is_absolute() {
        return Err(given.refuse(Rule::Relative));
    }
    Ok(path.clean())
}

fn wire_form(given: Candidate<'_>, path: &Path) -> Result<String, PathError> {
    let text = Style::HOST.plain(given.text_of(path)?);
    if text.ends_with(char::is_whitespace) {
        return Err(given.refuse(Rule::TrailingSpace));
    }
    Ok(text)
}

fn canonical(
    given: Candidate<'_>,
    home: &Home,
    user_home: Option<PathBuf>,
) -> Result<String, PathError> {
    let unresolvable = |cause| given.fail(Rule::Unresolvable, cause);
    // The runtime folds `..` as text before it follows links, and both must reach one answer.
    let real = wire_form(given, &follow(&cleaned(given)?).map_err(unresolvable)?)?;
    let sdk_home = follow(home.as_path()).map_err(unresolvable)?;
    let user_home = user_home.and_then(|dir| follow(&dir).ok());
    let style = Style::HOST;
    if style.is_root(&real) {
        Err(given.refuse(Rule::Root))
    } else if user_home.is_some_and(|dir| style.same(&real, &dir.to_string_lossy())) {
        Err(given.refuse(Rule::UserHome))
    } else if style.within(&real, &sdk_home.to_string_lossy()) {
        Err(given.refuse(Rule::InsideHome))
    } else {
        Ok(real)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_users_home_is_refused_but_not_what_is_in_it() {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        std::fs::create_dir(dir.join("me")).unwrap();
        std::os::unix::fs::symlink("me", dir.join("alias")).unwrap();
        let home = Home::new(dir.join("sdk")).unwrap();
        for user_home in ["me", "alias"] {
            let rule = |name| {
                let path = &dir.join(name);
                canonical(Candidate { role: "", path }, &home, Some(dir.join(user_home)))
                    .err()
                    .map(|refused| refused.rule())
            };
            assert_eq!(rule("me/"), Some(Rule::UserHome));
            assert_eq!(rule("alias"), Some(Rule::UserHome));
            assert_eq!(rule("me/work"), None);
        }
    }
}
