//! Reads JSON a member at a time, so that a large file is never in memory whole.

use std::io::{self, ErrorKind, Read};

use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::value::RawValue;

const CHUNK: usize = 16 << 10;

/// Text that is not JSON is an error of the kind [`ErrorKind::InvalidData`].
pub(crate) struct Scanner<R> {
    source: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    used: usize,
    position: u64,
}

impl<R: Read> Scanner<R> {
    /// `source` begins at `position` in its file.
    pub(crate) fn new(source: R, position: u64) -> Self {
        Self { source, buffer: Vec::new(), used: 0, position }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Steps over `text` if it is the very next thing.
    pub(crate) fn skip(&mut self, text: &str) -> io::Result<bool> {
        while self.rest().len() < text.len() && self.read_more()? {}
        let is_next = self.rest().starts_with(text.as_bytes());
        self.advance(if is_next { text.len() } else { 0 });
        Ok(is_next)
    }

    /// The first byte after any white space.
    pub(crate) fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.advance(self.rest().iter().take_while(|it| b" \t\r\n".contains(it)).count());
            if !self.rest().is_empty() || !self.read_more()? {
                return Ok(self.rest().first().copied());
            }
        }
    }

    /// Goes on to an object's next member, or past its end. The first call steps into the object.
    pub(crate) fn has_member(&mut self, is_first: bool) -> io::Result<bool> {
        if is_first {
            self.expect(b'{')?;
        }
        if self.peek()? == Some(b'}') {
            return self.expect(b'}').map(|()| false);
        }
        if !is_first {
            self.expect(b',')?;
        }
        self.peek().map(|_| true)
    }

    /// A member's name as it is spelt, and as it reads.
    pub(crate) fn name(&mut self) -> io::Result<(String, String)> {
        let quoted = self.value()?;
        let name = ade_protocol::json::from_str(&quoted).map_err(|_| ErrorKind::InvalidData)?;
        self.expect(b':').map(|()| (quoted, name))
    }

    /// The text of a value, with plain line breaks.
    pub(crate) fn value(&mut self) -> io::Result<String> {
        self.peek()?;
        loop {
            let rest = self.rest();
            let value = <&RawValue>::deserialize(&mut Deserializer::from_slice(rest)).ok();
            let value = value.map(|it| (it.get().len(), it.get().replace("\r\n", "\n")));
            // A number that ends with the buffer may go on.
            let is_whole = value.as_ref().is_some_and(|(len, _)| *len < rest.len());
            if is_whole || !self.read_more()? {
                let (len, text) = value.ok_or(ErrorKind::InvalidData)?;
                self.advance(len);
                return Ok(text);
            }
        }
    }

    fn expect(&mut self, mark: u8) -> io::Result<()> {
        if self.peek()? != Some(mark) {
            return Err(ErrorKind::InvalidData.into());
        }
        self.advance(1);
        Ok(())
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    fn advance(&mut self, bytes: usize) {
        self.used += bytes;
        self.position += bytes as u64;
    }

    /// At least doubles what is unread, since a value that was cut off is parsed again.
    fn read_more(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        let more = self.buffer.len().max(CHUNK);
        self.buffer.reserve(more);
        Ok(self.source.by_ref().take(more as u64).read_to_end(&mut self.buffer)? > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_may_end_anywhere() {
        let members = [("a", "-12.5e3"), ("é", r#"{"b": ["\"}", null]}"#), ("c", "true")];
        let object = members.map(|(name, json)| format!("\"{name}\" : {json}")).join(",\r\n");
        for padding in CHUNK - object.len() - 2..=CHUNK {
            let text = format!("{}{{{object}}}", " ".repeat(padding));
            let mut scanner = Scanner::new(text.as_bytes(), 0);
            for (at, (name, json)) in members.into_iter().enumerate() {
                assert!(scanner.has_member(at == 0).unwrap());
                assert_eq!([scanner.name().unwrap().1, scanner.value().unwrap()], [name, json]);
            }
            assert!(!scanner.has_member(false).unwrap());
            assert_eq!(scanner.position(), text.len() as u64);
        }
    }
}
