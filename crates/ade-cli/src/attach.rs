//! Attachments, named as in a shell.
//!
//! The runtime reads only files in the thread's folders and in its own state, so any other file is
//! copied there. The model may open it again in a later turn: the copy stays as long as the thread.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ade_sdk::{Attachment, Home, Thread};
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Outcome};

/// The real path of a file that is named relative to the current folder, or else to `cwd`.
pub(crate) fn find(file: &Path, cwd: Option<&Path>) -> Outcome<PathBuf> {
    let found = dunce::canonicalize(file)
        .or_else(|cause| cwd.and_then(|cwd| dunce::canonicalize(cwd.join(file)).ok()).ok_or(cause));
    let why = match found {
        Ok(path) if path.is_file() => return Ok(path),
        Ok(_) => "it is not a file".to_owned(),
        Err(cause) => cause.to_string(),
    };
    Err(Failure::invalid(format!("cannot attach {}: {why}; check the path", file.display())))
}

pub(crate) async fn prepare(
    home: &Home,
    thread: &Thread,
    files: &[PathBuf],
    roots: &[PathBuf],
) -> Outcome<Vec<Attachment>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let cwd = thread.summary().await?.requested_cwd.map(PathBuf::from);
    let readable: Vec<_> = cwd.iter().chain(roots).flat_map(dunce::canonicalize).collect();
    let prepare = |file: &PathBuf| {
        let path = find(file, cwd.as_deref())?;
        if readable.iter().any(|folder| path.starts_with(folder)) {
            return Ok(Attachment::new(path));
        }
        let copied = copy(&path, file.file_name(), &folder(home, thread.key()));
        let action = format!("copy {} into the home", file.display());
        copied.map(Attachment::new).map_err(|cause| Failure::io(&action, cause))
    };
    files.iter().map(prepare).collect()
}

fn copy(file: &Path, name: Option<&std::ffi::OsStr>, folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let own = tempfile::Builder::new().prefix("").tempdir_in(folder)?;
    let copy = own.path().join(name.unwrap_or("file".as_ref()));
    fs::copy(file, &copy)?;
    drop(own.keep());
    Ok(copy)
}

pub(crate) fn remove_copies(home: &Home, key: &str) -> Outcome {
    let folder = folder(home, key);
    match fs::remove_dir_all(&folder) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Failure::io(&format!("remove {}", folder.display()), cause))
        }
        _ => Ok(()),
    }
}

fn folder(home: &Home, key: &str) -> PathBuf {
    home.state_dir().join("ade-chat-files").join(hex::encode(&Sha256::digest(key.trim())[..8]))
}
