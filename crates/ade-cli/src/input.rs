//! Files and standard input as text, however they were saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::failure::{Failure, Outcome};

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

/// All of the text, or `None` if there is more than `limit` bytes of it.
pub(crate) fn read(path: &Path, limit: usize) -> Outcome<Option<String>> {
    let mut bytes = Vec::new();
    let read = open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|cause| unreadable(path, &cause))? > limit {
        return Ok(None);
    }
    String::from_utf8(bytes).map(Some).map_err(|_| {
        Failure::invalid(format!("{} is not UTF-8 text; save it as UTF-8", name(path)))
    })
}

pub(crate) fn unreadable(path: &Path, cause: &io::Error) -> Failure {
    Failure::invalid(format!("cannot read {}: {cause}; check the path", name(path)))
}
