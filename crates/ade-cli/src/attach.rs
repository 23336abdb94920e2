//! Attachments, named as in a shell.
//!
//! The client takes a path only in the thread's folders or the runtime's state. So any other file
//! is given as bytes, or if it is too large for that, passes through the state.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ade_sdk::{Attachment, Home, MAX_ATTACHMENT_BYTES, Thread};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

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

/// The attachments, and the passing copies among them, which go when they are dropped.
pub(crate) fn prepare(
    home: &Home,
    thread: &Thread,
    files: &[PathBuf],
    roots: &[PathBuf],
) -> Outcome<(Vec<Attachment>, Vec<TempDir>)> {
    let (cwd, mut copies) = (thread.cwd(), Vec::new());
    let readable: Vec<_> = [&cwd].into_iter().chain(roots).flat_map(dunce::canonicalize).collect();
    let prepare = |file: &PathBuf| {
        let path = find(file, Some(&cwd))?;
        if readable.iter().any(|folder| path.starts_with(folder)) {
            return Ok(Attachment::new(path));
        }
        let name = file.file_name().unwrap_or("file".as_ref());
        let action = format!("copy {} into the home", file.display());
        if path.metadata().is_ok_and(|it| it.len() <= MAX_ATTACHMENT_BYTES as u64) {
            let content = fs::read(&path).map_err(|cause| Failure::io(&action, cause))?;
            return Ok(Attachment::from_bytes(name.to_string_lossy(), content));
        }
        let own = copy(&path, name, &folder(home, thread.key()));
        let own = own.map_err(|cause| Failure::io(&action, cause))?;
        let copy = Attachment::new(own.path().join(name));
        copies.push(own);
        Ok(copy)
    };
    Ok((files.iter().map(prepare).collect::<Outcome<_>>()?, copies))
}

fn copy(file: &Path, name: &OsStr, folder: &Path) -> io::Result<TempDir> {
    fs::create_dir_all(folder)?;
    let own = tempfile::tempdir_in(folder)?;
    fs::copy(file, own.path().join(name))?;
    Ok(own)
}

/// Removes the copies that a run which was killed has left.
pub(crate) fn remove_copies(home: &Home, key: &str) -> Outcome {
    let folder = folder(home, key);
    match fs::remove_dir_all(&folder) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Failure::io(&format!("remove {}", folder.display()), cause))
        }
        _ => Ok(()),
    }
}

/// The program's own files about a thread, which `delete` removes.
pub(crate) fn folder(home: &Home, key: &str) -> PathBuf {
    home.state_dir().join("ade-chat-files").join(hex::encode(&Sha256::digest(key.trim())[..8]))
}
