//! What can be done only in the runtime's own file of a transcript.
//!
//! The file's place is not part of the protocol, so only an event of the right session is believed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use ade_paths::Home;
use ade_protocol::frame::MAX_FRAME_BYTES;
use ade_protocol::outcome::StoredEvents;
use ade_protocol::{Envelope, Event};
use flate2::read::MultiGzDecoder;

const FIRST_READ_BYTES: u64 = 4 << 20;
const TAIL_BYTES: u64 = 16 << 10;

fn path(home: &Home, session_id: &str) -> io::Result<PathBuf> {
    if !session_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(io::Error::other("the session's id names no file"));
    }
    Ok(home.state_dir().join(format!(".ade/transcripts/chat/{session_id}.jsonl")))
}

/// A full disk can leave half a row, to which the runtime would join the next and so lose it too.
pub(super) fn end_torn_row(home: &Home, session_id: &str) -> io::Result<()> {
    let (mut file, mut last) =
        (File::options().read(true).append(true).open(path(home, session_id)?)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
}

/// The row that begins at `offset`. A transcript that has long been idle may be packed.
pub(super) fn row_at(home: &Home, session_id: &str, offset: u64) -> io::Result<Envelope> {
    let plain = path(home, session_id)?;
    let rest: Box<dyn Read> = if plain.exists() {
        let mut file = File::open(plain)?;
        file.seek(SeekFrom::Start(offset))?;
        Box::new(file)
    } else {
        let mut unpacked = MultiGzDecoder::new(File::open(plain.with_added_extension("gz"))?);
        io::copy(&mut (&mut unpacked).take(offset), &mut io::sink())?;
        Box::new(unpacked)
    };
    let mut row = Vec::new();
    BufReader::new(rest.take(MAX_FRAME_BYTES as u64)).read_until(b'\n', &mut row)?;
    let envelope: Envelope = String::from_utf8_lossy(&row).trim_end().parse()?;
    match envelope.session_id() == session_id {
        true => Ok(envelope),
        false => Err(io::Error::other("the file has no row of this session there")),
    }
}

/// The time of the newest event of a turn, if that is near the end of the file.
pub(crate) fn last_said_at(home: &Home, session_id: &str) -> Option<String> {
    let (mut file, mut tail) = (File::open(path(home, session_id).ok()?).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    file.take(TAIL_BYTES).read_to_end(&mut tail).ok()?;
    let is_said = |it: &Envelope| {
        let is_of_turn =
            it.event().turn_id().is_some() || matches!(it.event(), Event::UserMessage(_));
        is_of_turn && it.session_id() == session_id
    };
    let rows = tail.rsplit(|byte| *byte == b'\n');
    let mut events = rows.filter_map(|row| String::from_utf8_lossy(row).parse::<Envelope>().ok());
    events.find(is_said).map(|it| it.timestamp().to_owned())
}

/// The last whole row before the offset `end`, as a page. The runtime refuses to read a long one.
pub(super) fn row_before(home: &Home, session_id: &str, end: u64) -> io::Result<StoredEvents> {
    let mut file = File::open(path(home, session_id)?)?;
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

#[cfg(test)]
#[test]
fn a_row_is_found_in_a_packed_transcript() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::new(folder.path()).unwrap();
    let row = |id| format!(r#"{{"sessionId":"{id}","timestamp":"t","event":{{"type":"text"}}}}"#);
    let packed = path(&home, "s").unwrap().with_added_extension("gz");
    std::fs::create_dir_all(packed.parent().unwrap()).unwrap();
    let mut file = flate2::write::GzEncoder::new(File::create(packed).unwrap(), <_>::default());
    writeln!(file, "{}\n{}", row("x"), row("s")).and_then(|()| file.finish()).unwrap();
    assert_eq!(row_at(&home, "s", row("x").len() as u64 + 1).unwrap().json(), row("s"));
    assert!(row_at(&home, "s", 0).is_err() && row_at(&home, "s", 3).is_err());
}
