use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A refused path, with the rule that it broke.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the {role} \"{}\" {rule}{}", path.display(), in_brackets(cause.as_deref()))]
pub struct PathError {
    role: &'static str,
    path: PathBuf,
    rule: Rule,
    cause: Option<Arc<io::Error>>,
}

/// How many attachment roots one thread can have.
pub const MAX_ATTACHMENT_ROOTS: usize = 32;

const MAX_PATH_BYTES: usize = 4096;

fn in_brackets(cause: Option<&io::Error>) -> String {
    cause.map(|cause| format!(" ({cause})")).unwrap_or_default()
}

impl PathError {
    /// The path as the caller gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The rule that refused it.
    pub fn rule(&self) -> Rule {
        self.rule
    }
}

/// Why a path was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rule {
    /// Empty or only white space.
    #[error("is empty; name a directory")]
    Empty,
    /// Not UTF-8, or holds a NUL.
    #[error("is not UTF-8 text without NUL, so it cannot be sent to the runtime; rename it")]
    NotText,
    /// Longer than 4,096 bytes.
    #[error("is longer than {MAX_PATH_BYTES} bytes; choose a shorter one")]
    TooLong,
    /// Begins with `~`.
    #[error("starts with `~`, which is not expanded; spell the path out")]
    Tilde,
    /// Not absolute.
    #[error("is relative; give an absolute path")]
    Relative,
    /// Resolves to a name that ends in white space.
    #[error("resolves to a name that ends in white space, which the runtime cuts off; rename it")]
    TrailingSpace,
    /// A filesystem, drive or share root.
    #[error("is a filesystem root; choose a directory below it")]
    Root,
    /// The user's home directory itself.
    #[error("is the user's home directory itself; choose a directory below it")]
    UserHome,
    /// The user's own `~/.ade`.
    #[error("is the user's own ~/.ade; choose a directory that belongs to your application")]
    UserAdeHome,
    /// The SDK home, or something in it.
    #[error("is inside the SDK home, which holds the runtime's state; choose one outside it")]
    InsideHome,
    /// Exists, but not as a directory.
    #[error("is not a directory; name a directory, or one that does not exist yet")]
    NotADirectory,
    /// Past [`MAX_ATTACHMENT_ROOTS`].
    #[error("is over the limit of {MAX_ATTACHMENT_ROOTS} roots; pass fewer, or a common parent")]
    TooMany,
    /// The file system could not resolve it.
    #[error("cannot be resolved; check its symlinks and the current directory")]
    Unresolvable,
    /// The directory could not be created.
    #[error("cannot be created; check that its parent is a writable directory")]
    Uncreatable,
}

/// A path under examination and what it is meant for, from which refusals are made.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub(crate) role: &'static str,
    pub(crate) path: &'a Path,
}

impl<'a> Candidate<'a> {
    pub(crate) fn refuse(self, rule: Rule) -> PathError {
        PathError { role: self.role, path: self.path.to_owned(), rule, cause: None }
    }

    pub(crate) fn fail(self, rule: Rule, cause: io::Error) -> PathError {
        PathError { cause: Some(Arc::new(cause)), ..self.refuse(rule) }
    }

    /// The path's text, once it is known to be neither blank nor waiting for a shell's expansion.
    pub(crate) fn text(self) -> Result<&'a str, PathError> {
        let text = self.text_of(self.path)?;
        match text.trim().split(['/', '\\']).next() {
            _ if text.trim().is_empty() => Err(self.refuse(Rule::Empty)),
            _ if text.len() > MAX_PATH_BYTES => Err(self.refuse(Rule::TooLong)),
            Some("~") => Err(self.refuse(Rule::Tilde)),
            _ => Ok(text),
        }
    }

    /// The text of a form derived from this path.
    pub(crate) fn text_of(self, derived: &Path) -> Result<&str, PathError> {
        derived
            .to_str()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| self.refuse(Rule::NotText))
    }
}
