//! Keeps a runtime from going on with the turns that its predecessor's end has cut off.
//!
//! The client has failed those turns, so their work would be done twice, and unwatched.

use std::io;

use ade_paths::Home;

use crate::disk;

const SETTING: &str = "ai:\n  chat:\n    continueAfterRestart: false\n";

pub(crate) fn forbid_continuing(home: &Home) -> io::Result<()> {
    let file = home.as_path().join("continue-after-restart.json");
    disk::put(&file, "{\"continueAfterRestart\":false}\n")?;

    // The first releases that went on read it here. A section of the user's own is left alone.
    let file = home.state_dir().join(".ade/local.yaml");
    let text = disk::read(&file)?.unwrap_or_default();
    let is_plain = |line: &str| !["ai:", "{", "..."].iter().any(|start| line.starts_with(start));
    match text.trim_end() {
        "" | "{}" => disk::put(&file, SETTING),
        text if text.lines().all(is_plain) => disk::put(&file, &format!("{text}\n{SETTING}")),
        _ => Ok(()),
    }
}
