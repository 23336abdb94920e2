//! Following symlinks through a path whose end may not exist yet.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// As many as Linux follows in one look-up.
const MAX_LINKS: u32 = 40;

/// Where `path` lies inside `root`, or `None` if it is outside or `root` does not exist.
///
/// This is the runtime's own test for attachments. Each part that exists is replaced by its real
/// path, so `..` goes to the parent of a symlink's target, and a symlink that leaves `root` is
/// outside it, whether or not its target exists yet. Parts that do not exist are kept as written.
/// A relative `path` starts at `root`, and `root` itself gives the empty path.
///
/// The answer holds for the moment of the call: it is not a sandbox.
pub fn relative_to(path: impl AsRef<Path>, root: impl AsRef<Path>) -> Option<PathBuf> {
    // Both sides keep the verbatim prefix on Windows, where dunce drops it from short paths only.
    let root = fs::canonicalize(root).ok()?;
    let resolved = follow(&dunce::simplified(&root).join(path)).ok()?;
    Some(resolved.strip_prefix(root).ok()?.to_owned())
}

/// The real form of an absolute path, as far as it exists.
pub fn follow(path: &Path) -> io::Result<PathBuf> {
    follow_counting(path, &mut 0)
}

fn follow_counting(path: &Path, links: &mut u32) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::Prefix(_) => real.push(part),
            Component::ParentDir => {
                real.pop();
            }
            Component::RootDir | Component::Normal(_) => {
                real.push(part);
                if let Ok(existing) = fs::canonicalize(&real) {
                    real = existing;
                } else if let Ok(target) = fs::read_link(&real) {
                    // A dangling link still decides where the file will be once it is made.
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(io::Error::other("too many levels of symbolic links"));
                    }
                    real.pop();
                    real = follow_counting(&real.join(target), links)?;
                }
            }
        }
    }
    Ok(real)
}
