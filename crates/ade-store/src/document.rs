//! What all our files share: UTF-8, one JSON object, and a `version`.

use std::path::Path;

use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::object::Object;
use crate::{Error, Result};

const VERSION: u64 = 1;

/// serde_json cannot read an object whose first name is one of its own markers.
const RESERVED: &str = "$serde_json::private::";

pub(crate) fn empty() -> Object {
    let mut document = Object::default();
    document.set("version", &VERSION.into());
    document
}

pub(crate) fn parse(path: &Path, bytes: &[u8]) -> Result<Object> {
    let text = str::from_utf8(bytes).map_err(|error| {
        Error::damaged(path, format!("it is not UTF-8 at byte {}", error.valid_up_to()))
    })?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let document = Object::parse(&text).map_err(|error| {
        let reason = match error.classify() {
            Category::Eof if text.trim().is_empty() => "it is empty".to_owned(),
            Category::Eof => format!("it is cut off at line {}", error.line()),
            Category::Data if text.trim_start().starts_with('{') => {
                format!("it has a name that starts with `{RESERVED}`")
            }
            // This is the one kind of message that quotes the input.
            Category::Data => "it is not a JSON object".to_owned(),
            Category::Syntax | Category::Io => format!("it is not JSON ({error})"),
        };
        Error::damaged(path, reason)
    })?;
    check_version(path, &document).map(|()| document)
}

pub(crate) fn check_version(path: &Path, document: &Object) -> Result<()> {
    match document.get::<f64>("version") {
        Some(version) if version == VERSION as f64 => Ok(()),
        Some(version) if version > VERSION as f64 && version.fract() == 0.0 => {
            Err(Error::Newer { path: path.to_owned(), version: version as u64 })
        }
        _ => Err(Error::damaged(path, "its `version` is missing or is not a version number")),
    }
}

/// The text of a file. One that we could not read again would lock every key out, so it is refused.
pub(crate) fn print(document: &Object) -> Result<String> {
    let text = document.print() + "\n";
    Object::parse(&text).map_err(|_| reserved_name())?;
    Ok(text)
}

/// As [`print`], for a part of a file.
pub(crate) fn check_value(json: &str) -> Result<()> {
    let is_readable = !json.contains(RESERVED) || serde_json::from_str::<&RawValue>(json).is_ok();
    if is_readable { Ok(()) } else { Err(reserved_name()) }
}

/// Refuses a reserved key wherever it would stand, since removing others can make it the first.
pub(crate) fn check_key(key: &str) -> Result<()> {
    if key.starts_with(RESERVED) { Err(reserved_name()) } else { Ok(()) }
}

fn reserved_name() -> Error {
    Error::invalid(format!("a key or name that starts with `{RESERVED}` is reserved"))
}
