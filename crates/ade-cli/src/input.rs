//! Files and standard input as text, however they were saved.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::failure::{Failure, Outcome};
use crate::output;

/// How long a program that is piped in has to begin its output.
const FIRST_BYTE_WAIT: Duration = Duration::from_secs(3);

pub(crate) fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// The file, or standard input for `-`, as UTF-8. PowerShell's `>` writes UTF-16.
pub(crate) fn open(path: &Path) -> Outcome<impl Read + use<>> {
    let bytes: Box<dyn Read> = match path == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(|cause| unreadable(path, &cause))?),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// All of it, or `None` if there is more than `limit` bytes.
pub(crate) fn read(path: &Path, limit: usize) -> Outcome<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let read = open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes);
    Ok((read.map_err(|cause| unreadable(path, &cause))? <= limit).then_some(bytes))
}

/// Whether standard input is worth reading. A program that runs this one may leave it open and
/// never write, so silence is waited out only in a pipe that a shell has laid for this command.
pub(crate) fn is_coming() -> Outcome<bool> {
    let (sender, receiver) = mpsc::channel();
    let peek =
        move || _ = sender.send(io::stdin().lock().fill_buf().is_ok_and(|it| !it.is_empty()));
    std::thread::Builder::new()
        .spawn(peek)
        .map_err(|cause| Failure::io("start a thread", cause))?;
    if let Ok(has_bytes) = receiver.recv_timeout(FIRST_BYTE_WAIT) {
        return Ok(has_bytes);
    }
    let is_coming = is_end_of_pipeline();
    match is_coming {
        true => output::note("waiting for standard input"),
        false => output::warning(
            "standard input is open but silent, so it is left out; put - after the text to wait \
             for it, or close it to save this wait",
        ),
    }
    Ok(is_coming)
}

/// A shell keeps neither end of such a pipe. A wrapper, such as a script, has it only as its own input.
#[cfg(target_os = "linux")]
fn is_end_of_pipeline() -> bool {
    use std::fs::{read_dir, read_link, read_to_string};

    let Ok(own) = read_link("/proc/self/fd/0") else { return false };
    let is_own = |file: &Path| read_link(file).is_ok_and(|it| it == own);
    let parent_of = |process: &String| {
        let status = read_to_string(format!("{process}/status")).ok()?;
        Some(format!("/proc/{}", status.lines().find_map(|it| it.strip_prefix("PPid:"))?.trim()))
    };
    let mut ancestors = std::iter::successors(Some("/proc/self".to_owned()), parent_of);
    let shell = ancestors.find(|process| !is_own(format!("{process}/fd/0").as_ref()));
    let Some(Ok(files)) = shell.map(|it| read_dir(format!("{it}/fd"))) else { return false };
    own.to_string_lossy().starts_with("pipe:") && !files.flatten().any(|it| is_own(&it.path()))
}

#[cfg(not(target_os = "linux"))]
fn is_end_of_pipeline() -> bool {
    false
}

pub(crate) fn unreadable(path: &Path, cause: &io::Error) -> Failure {
    Failure::invalid(format!("cannot read {}: {cause}; check the path", name(path)))
}
