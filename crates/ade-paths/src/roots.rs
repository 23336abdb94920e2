//! Lists of attachment roots.

use std::path::Path;

use crate::error::Candidate;
use crate::style::Style;
use crate::{AttachmentRoot, Home, MAX_ATTACHMENT_ROOTS, PathError, Rule};

/// What [`filter_attachment_roots`] kept and what it left out.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FilteredRoots {
    /// The accepted roots in their first order: canonical, distinct and within the limit.
    pub roots: Vec<AttachmentRoot>,
    /// Each refused entry, with its path and the reason.
    pub dropped: Vec<PathError>,
}

/// Says whether the runtime will accept `path` as an attachment root, and in which spelling.
///
/// # Errors
///
/// Refuses a relative path, `~`, a filesystem root, the user's home directory itself, `home` and
/// anything in it, and a path that is not UTF-8.
pub fn check_attachment_root(
    path: impl AsRef<Path>,
    home: &Home,
) -> Result<AttachmentRoot, PathError> {
    AttachmentRoot::new(path, home)
}

/// Keeps the roots that the runtime will accept, so that one bad entry does not fail an open.
///
/// A repeat of an earlier root is left out without a report.
pub fn filter_attachment_roots(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    home: &Home,
) -> FilteredRoots {
    let mut list = FilteredRoots::default();
    for path in paths {
        let known = |root: &AttachmentRoot| {
            let same = |kept: &AttachmentRoot| Style::HOST.same(kept.as_str(), root.as_str());
            list.roots.iter().any(same)
        };
        match AttachmentRoot::new(&path, home) {
            Ok(root) if known(&root) => {}
            Ok(root) if list.roots.len() < MAX_ATTACHMENT_ROOTS => list.roots.push(root),
            Ok(_) => list.dropped.push(over_the_limit(path.as_ref())),
            Err(refused) => list.dropped.push(refused),
        }
    }
    list
}

/// The canonical, de-duplicated form of a list in which every entry has to be valid.
///
/// # Errors
///
/// More than [`MAX_ATTACHMENT_ROOTS`] entries, repeats included; else the first refused entry.
pub fn attachment_roots(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    home: &Home,
) -> Result<Vec<AttachmentRoot>, PathError> {
    let paths: Vec<_> = paths.into_iter().take(MAX_ATTACHMENT_ROOTS + 1).collect();
    if let Some(extra) = paths.get(MAX_ATTACHMENT_ROOTS) {
        return Err(over_the_limit(extra.as_ref()));
    }
    let FilteredRoots { roots, dropped } = filter_attachment_roots(paths, home);
    dropped.into_iter().next().map_or(Ok(roots), Err)
}

fn over_the_limit(path: &Path) -> PathError {
    let role = AttachmentRoot::ROLE;
    Candidate { role, path }.refuse(Rule::TooMany)
}
