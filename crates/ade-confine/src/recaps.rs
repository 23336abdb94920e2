//! Takes recaps out of the runtime's files, once the provider has had them.
//!
//! A runtime that starts tells each provider its last twenty messages again, and would do so with the
//! recap that one of them begins with: up to a megabyte at each of ten starts.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ade_paths::Home;
use ade_protocol::recap;

use crate::launchers::is_id;
use crate::sessions::{state_file, transcript_files};
use crate::{Site, disk};

/// It has a file for each session whose recap is still there, with the recap's tag.
fn notes(home: &Home) -> PathBuf {
    home.as_path().join("recaps")
}

impl Site {
    /// Notes that a session is about to be given the recap with this tag.
    pub fn note_recap(&self, session_id: &str, tag: &str) -> io::Result<()> {
        if is_id(session_id) { disk::put(&notes(&self.home).join(session_id), tag) } else { Ok(()) }
    }

    /// Whether the runtime still has the recap that the session was given.
    pub fn has_recap(&self, session_id: &str) -> bool {
        !is_id(session_id) || notes(&self.home).join(session_id).exists()
    }
}

/// Takes out all that are noted. No runtime may be running on the home.
pub fn forget_recaps(home: &Home) -> io::Result<()> {
    for note in disk::entries(&notes(home))? {
        let (session_id, tag) = (disk::name_of(&note), disk::read(&note)?.unwrap_or_default());
        let [chat, whole] = transcript_files(home, session_id);
        // Newer runtimes pack a transcript that has long been idle, recap and all.
        if chat.with_added_extension("gz").exists() {
            continue;
        }
        for file in [chat, whole, state_file(home, session_id)] {
            if let Some(json) = disk::read(&file)?.and_then(|json| recap::blank_out(&json, &tag)) {
                replace(&file, &json).map_err(disk::failed("write", &file))?;
            }
        }
        disk::remove(&note)?;
    }
    Ok(())
}

/// A power cut must not leave a transcript empty.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path().persist(file)?)
}
