//! File chores whose errors name the file.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub(crate) fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| {
        io::Error::new(cause.kind(), format!("could not {action} {}: {cause}", path.display()))
    }
}

/// Creates a folder and its parents, for their owner alone.
pub(crate) fn create_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(failed("create", path))
}

/// Puts `text` in the file's place in one step, unless it is there already. Only its owner can
/// read and run it.
pub(crate) fn put(path: &Path, text: &str) -> io::Result<()> {
    if read(path)?.as_deref() == Some(text) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    create_dir(folder)?;
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        Ok(draft.into_temp_path().persist(path)?)
    };
    write().map_err(failed("write", path))
}

/// The file's text, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> io::Result<Option<String>> {
    let bytes = if_present(fs::read(path)).map_err(failed("read", path))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()))
}

/// What a folder holds, or nothing if there is no such folder.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect();
    Ok(if_present(list()).map_err(failed("read", folder))?.unwrap_or_default())
}

/// Removes a file, a link or a whole folder, if it is there. No link is followed.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let remove = || match is_real_dir(path) {
        // Build tools leave read-only folders behind.
        true => fs::remove_dir_all(path)
            .or_else(|_| unlock(path).and_then(|()| fs::remove_dir_all(path))),
        false => fs::remove_file(path),
    };
    if_present(remove()).map(drop).map_err(failed("remove", path))
}

fn unlock(folder: &Path) -> io::Result<()> {
    make_private(folder)?;
    entries(folder)?.iter().filter(|entry| is_real_dir(entry)).try_for_each(|inner| unlock(inner))
}

/// Gives the owner every right to `path`, and nobody else any.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    let mut permissions = fs::metadata(path).map_err(failed("read", path))?.permissions();
    #[cfg(unix)]
    std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, 0o700);
    #[cfg(not(unix))]
    #[expect(clippy::permissions_set_readonly_false, reason = "this is not Unix")]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions).map_err(failed("change the mode of", path))
}

pub(crate) fn is_real_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// `path` with its links resolved, or as it is if it does not exist.
pub(crate) fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// `None` for all but a small text file. A stranger's link can lead to a device or a pipe.
pub(crate) fn read_strangers(file: &Path) -> Option<String> {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() < 1 << 20);
    is_small.then(|| read(file).ok()?)?
}
