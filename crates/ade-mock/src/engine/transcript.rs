//! A session's events on disk, behind a write buffer that a crash loses.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::append_to;

pub(super) struct Transcript {
    path: PathBuf,
    buffer: String,
    /// What could not be written, each with the offset at which it would have gone.
    lost: Lines,
    pub(super) last_sequence: u64,
}

/// Whole lines of the file, each with its offset.
pub(super) type Lines = Vec<(u64, String)>;

impl Transcript {
    /// Numbering goes on from the last event on disk, so a lost event's number is used again.
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        append_to(&path, b"")?;
        let mut transcript =
            Self { path, buffer: String::new(), lost: Lines::new(), last_sequence: 0 };
        if let Some((offset, line)) = transcript.before(u64::MAX, 1024)?.pop() {
            let is_ended = offset + (line.len() as u64) < transcript.size()?;
            match sequence_of(&line).filter(|_| is_ended) {
                Some(sequence) => transcript.last_sequence = sequence,
                None => {
                    // A kill in the middle of a write left half a line.
                    transcript.truncate(offset)?;
                    return Self::open(transcript.path);
                }
            }
        }
        Ok(transcript)
    }

    pub(super) fn push(&mut self, envelope: &str) {
        self.buffer.push_str(envelope);
        self.buffer.push('\n');
    }

    pub(super) fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        if !self.buffer.is_empty() {
            append_to(&self.path, self.buffer.as_bytes())?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub(super) fn lose_buffer(&mut self) -> io::Result<()> {
        let offset = self.size()?;
        self.lost.extend(self.buffer.lines().map(|line| (offset, line.into())));
        self.buffer.clear();
        Ok(())
    }

    /// Puts the lost lines back among the last `lines` of the file.
    pub(super) fn add_lost(&self, lines: &mut Lines) {
        let start = lines.first().map_or(0, |(offset, _)| *offset);
        lines.splice(..0, self.lost.iter().filter(|(offset, _)| *offset >= start).cloned());
        lines.sort_by_key(|(offset, _)| *offset);
    }

    pub(super) fn remove(&mut self) -> io::Result<()> {
        self.buffer.clear();
        std::fs::remove_file(&self.path)
    }

    pub(super) fn truncate(&mut self, offset: u64) -> io::Result<()> {
        self.lost.retain(|(at, _)| *at < offset);
        File::options().write(true).open(&self.path)?.set_len(offset)
    }

    /// Writes the rows that `stays` picks anew, numbered from 1.
    pub(super) fn renumber(&mut self, stays: impl Fn(&str) -> bool) -> io::Result<()> {
        let rows = self.all()?;
        self.truncate(0)?;
        self.last_sequence = 0;
        for (start, _) in rows.iter().filter(|it| stays(it)).filter_map(|it| it.rsplit_once(':')) {
            self.last_sequence += 1;
            self.push(&format!("{start}:{}}}", self.last_sequence));
        }
        self.flush()
    }

    pub(super) fn size(&self) -> io::Result<u64> {
        Ok(self.path.metadata()?.len())
    }

    pub(super) fn all(&self) -> io::Result<Vec<String>> {
        BufReader::new(File::open(&self.path)?).lines().collect()
    }

    /// The lines within `bytes` before `end`; the last one alone if it is longer than that.
    pub(super) fn before(&self, end: u64, bytes: u64) -> io::Result<Lines> {
        let end = end.min(self.size()?);
        let mut reach = bytes;
        loop {
            let mut reader = BufReader::new(File::open(&self.path)?);
            let mut offset = line_start(&mut reader, end.saturating_sub(reach))?;
            let mut lines = Lines::new();
            for line in reader.take(end.saturating_sub(offset)).split(b'\n') {
                let line = line?;
                lines.push((offset, String::from_utf8_lossy(&line).into_owned()));
                offset += line.len() as u64 + 1;
            }
            if reach > bytes {
                lines.drain(..lines.len().saturating_sub(1));
            }
            if !lines.is_empty() || reach >= end {
                return Ok(lines);
            }
            reach *= 2;
        }
    }

    /// Where the first event with at least this sequence begins, by bisection.
    pub(super) fn offset_of(&self, sequence: u64) -> io::Result<u64> {
        let mut reader = BufReader::new(File::open(&self.path)?);
        let (mut low, mut high) = (0, self.size()?);
        while low < high {
            let middle = low.midpoint(high);
            let start = line_start(&mut reader, middle)?;
            let mut line = String::new();
            reader.read_line(&mut line)?;
            match sequence_of(line.trim_end()) {
                Some(found) if found < sequence => low = start + line.len() as u64,
                _ => high = middle,
            }
        }
        line_start(&mut reader, low)
    }
}

/// Moves to the first line that begins at or after `offset`.
fn line_start(reader: &mut BufReader<File>, offset: u64) -> io::Result<u64> {
    let position = reader.seek(SeekFrom::Start(offset.saturating_sub(1)))?;
    Ok(if offset == 0 { 0 } else { position + reader.skip_until(b'\n')? as u64 })
}

/// Reads the envelope's last member. A parser would refuse the lone surrogates in the others.
pub(super) fn sequence_of(envelope: &str) -> Option<u64> {
    envelope.strip_suffix('}')?.rsplit_once(r#","sequence":"#)?.1.parse().ok()
}
