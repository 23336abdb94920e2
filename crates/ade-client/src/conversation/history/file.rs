//! The way to a row that the runtime has stored but refuses to read back: its own file.
//!
//! The file's place is not part of the protocol, so only an event of the right session is believed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use ade_paths::Home;
use ade_protocol::Envelope;
use ade_protocol::frame::MAX_FRAME_BYTES;
use ade_protocol::outcome::StoredEvents;

const FIRST_READ_BYTES: u64 = 4 << 20;

/// The last whole row before the offset `end`, as a page.
pub(super) fn row_before(home: &Home, session_id: &str, end: u64) -> io::Result<StoredEvents> {
    if !session_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(io::Error::other("the session's id names no file"));
    }
    let path = home.state_dir().join(format!(".ade/transcripts/chat/{session_id}.jsonl"));
    let mut file = File::open(path)?;
    let end = end.min(file.metadata()?.len());
    let mut reach = FIRST_READ_BYTES;
    while reach <= MAX_FRAME_BYTES as u64 {
        let (from, mut bytes) = (end.saturating_sub(reach), Vec::new());
        file.seek(SeekFrom::Start(from))?;
        (&mut file).take(end - from).read_to_end(&mut bytes)?;
        // From the end: what is still being written, the row, and what came before it.
        let mut parts = bytes.rsplitn(3, |byte| *byte == b'\n').skip(1);
        let (row, earlier) = (parts.next(), parts.next());
        if let Some(row) = row.filter(|_| earlier.is_some() || from == 0) {
            let envelope: Envelope = String::from_utf8_lossy(row).parse()?;
            if envelope.session_id() != session_id {
                break;
            }
            let mut page = StoredEvents::default();
            page.start_offset = earlier.map_or(0, |earlier| from + earlier.len() as u64 + 1);
            (page.events, page.has_more) = (vec![envelope], page.start_offset > 0);
            return Ok(page);
        }
        reach *= 2;
    }
    Err(io::Error::other("the file has no row of this session there"))
}
