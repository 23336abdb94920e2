//! Draining a child's pipes into the log and a bounded tail.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

/// A longer line is handled as several.
const PIECE_BYTES: u64 = 2048;
const TAIL_LINES: usize = 40;
const TAIL_BYTES: usize = 8192;

/// The newest lines of one pipe.
#[derive(Debug, Default)]
pub(crate) struct Tail {
    state: Mutex<State>,
    closed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    lines: VecDeque<String>,
    bytes: usize,
    seen: usize,
    closed: bool,
}

impl Tail {
    /// How many lines have passed, kept or not.
    pub(crate) fn seen(&self) -> usize {
        self.state().seen
    }

    /// The kept lines, without the first `skip` that ever passed.
    pub(crate) fn after(&self, skip: usize) -> Vec<String> {
        let state = self.state();
        let forgotten = state.seen - state.lines.len();
        state.lines.iter().skip(skip.saturating_sub(forgotten)).cloned().collect()
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.after(0)
    }

    /// Reads `pipe` to its end. `secret` reaches neither the log nor the tail.
    pub(super) fn drain(&self, pipe: impl Read, name: &str, secret: Option<&SecretString>) {
        let secret = secret.map(ExposeSecret::expose_secret);
        let outcome = read_lines(pipe, secret, |line| {
            tracing::debug!(target: "ade_runtime::output", "{name}: {line}");
            self.push(line);
        });
        if let Err(error) = outcome {
            tracing::warn!(%error, "could not read the child's {name}");
        }
        self.state().closed = true;
        self.closed.notify_all();
    }

    /// Waits for the pipe's end, which a surviving grandchild can put off for ever.
    pub(super) fn wait_closed(&self, limit: Duration) {
        drop(self.closed.wait_timeout_while(self.state(), limit, |state| !state.closed));
    }

    fn push(&self, line: String) {
        let mut state = self.state();
        state.seen += 1;
        state.bytes += line.len();
        state.lines.push_back(line);
        while state.lines.len() > TAIL_LINES || state.bytes > TAIL_BYTES {
            state.bytes -= state.lines.pop_front().map_or(0, |old| old.len());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_lines(
    pipe: impl Read,
    secret: Option<&str>,
    mut emit: impl FnMut(String),
) -> io::Result<()> {
    let mut pipe = BufReader::new(pipe);
    let mut pending = Vec::new();
    loop {
        let read = pipe.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut pending)?;
        let mut text = String::from_utf8_lossy(&pending).into_owned();
        pending.clear();
        if let Some(secret) = secret {
            text = text.replace(secret, "[redacted]");
            // The cut may have fallen inside the secret: hold its possible beginning back.
            let begun = (1..secret.len()).rev().find(|&n| text.ends_with(&secret[..n]));
            if let Some(length) = begun.filter(|_| read as u64 == PIECE_BYTES) {
                pending = text.split_off(text.len() - length).into_bytes();
            }
        }
        // Lines end up in terminals, where control characters would be commands.
        let line = text.replace(char::is_control, " ");
        if !line.trim().is_empty() {
            emit(line.trim_end().to_owned());
        }
        if read == 0 {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_a_long_line_is_cut() {
        let secret = "0123456789abcdef".repeat(4);
        for offset in PIECE_BYTES as usize - 70..PIECE_BYTES as usize + 3 {
            let padding = ".".repeat(offset);
            let mut seen = String::new();
            let input = format!("{padding}{secret}!012");
            read_lines(input.as_bytes(), Some(&secret), |line| seen += &line).unwrap();
            assert_eq!(seen, format!("{padding}[redacted]!012"));
        }
    }

    #[test]
    fn the_tail_keeps_the_newest_lines_as_plain_text() {
        let tail = Tail::default();
        let numbers: String = (0..100).map(|n| format!("{n}\r\n\n")).collect();
        tail.drain(numbers.as_bytes().chain(&b"a\x1b[2J\xff"[..]), "stderr", None);
        assert_eq!(tail.lines().len(), TAIL_LINES);
        assert_eq!(tail.after(99), ["99", "a [2J\u{fffd}"]);
    }
}
