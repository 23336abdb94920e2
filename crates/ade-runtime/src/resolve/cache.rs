//! A downloaded runtime in the home, laid out as the TypeScript client does it.

use std::fs;
use std::path::PathBuf;

use ade_paths::Home;
use serde_json::Value;

use super::platform;
use crate::{Binary, RuntimeSource};

pub(crate) const LATEST: &str = "latest";
/// In the native tree: which release it is, and whether it was verified.
pub(crate) const MARKER: &str = ".ade-sdk-channel";

#[derive(Debug, Clone)]
pub(crate) struct Cache {
    pub(crate) binary: PathBuf,
    pub(crate) root: PathBuf,
}

impl Cache {
    pub(crate) fn of(home: &Home, target: &str) -> Self {
        Self {
            binary: home.as_path().join("bin").join(platform::binary_name(platform::OS)),
            root: home.as_path().join("runtime").join(target),
        }
    }

    /// The cached runtime, or why it is a miss. Any release will do for `latest`.
    pub(crate) fn find(&self, channel: &str) -> Result<Binary, String> {
        let miss = |why: &str| Err(format!("a download at {}{why}", self.binary.display()));
        if !self.binary.is_file() {
            return miss("");
        }
        if !self.root.join("node_modules").is_dir() {
            return miss(" (its modules are missing)");
        }
        let marker = fs::read_to_string(self.root.join(MARKER)).ok();
        let (cached, verified) = marker.as_deref().and_then(read_marker).unzip();
        if channel != LATEST && cached.as_deref() != Some(channel) {
            return miss(&format!(" (it is not release {channel})"));
        }
        let (path, root) = (self.binary.clone(), Some(self.root.clone()));
        let binary = Binary::new(path, root, RuntimeSource::CachedDownload);
        Ok(Binary { checksum_verified: verified == Some(true), ..binary })
    }
}

/// The channel and whether it was verified. The older form is a bare channel name.
fn read_marker(text: &str) -> Option<(String, bool)> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let (channel, verified) = if text.starts_with('{') {
        let json: Value = serde_json::from_str(text).ok()?;
        (json["channel"].as_str()?.trim().to_owned(), json["checksumVerified"] == true)
    } else {
        (text.to_owned(), false)
    };
    (!channel.is_empty()).then_some((channel, verified))
}

#[cfg(test)]
mod tests {
    use super::read_marker;

    #[test]
    fn only_a_literal_true_is_verified() {
        let v1 = |verified| Some(("v1".to_owned(), verified));
        let saved_on_windows = "\u{feff}{\"channel\":\"v1\",\"checksumVerified\":true}\r\n";
        assert_eq!(read_marker(saved_on_windows), v1(true));
        assert_eq!(read_marker(r#"{"channel":"v1","checksumVerified":"true"}"#), v1(false));
        assert_eq!(read_marker("v1\n"), v1(false));
        for none in ["", "{", r#"{"channel":" ","checksumVerified":true}"#] {
            assert_eq!(read_marker(none), None);
        }
    }
}
