//! A reply that is styled on a terminal while it grows, by writing its last lines again.

use unicode_width::UnicodeWidthChar;

use super::settled_len;
use super::terminal::{Line, definitions, lines};
use crate::output::harmless;

/// Each delta costs the length of what is open. Past this, the rest of the message is shown raw.
const MAX_OPEN_BYTES: usize = 64 * 1024;
const TAB_STOP: usize = 8;

#[derive(Default)]
pub(crate) struct Live {
    /// The source of the blocks that can still change.
    open: String,
    /// Their lines as they stand on the screen. The cursor is at the end of the last.
    drawn: Vec<Line>,
    /// Whether earlier blocks have been written for good.
    has_settled: bool,
    is_raw: bool,
}

impl Live {
    /// What to write for a delta, on a screen of this many rows and columns. `is_in_place` says
    /// that nothing else has been written since the last one.
    pub(crate) fn push(
        &mut self,
        delta: &str,
        (rows, columns): (u16, u16),
        is_in_place: bool,
    ) -> String {
        self.is_raw |= self.open.len() > MAX_OPEN_BYTES;
        if self.is_raw {
            return harmless(delta);
        }
        self.open.push_str(delta);
        let mut now = lines(&self.open);
        // Their links could not be filled in.
        if self.has_settled {
            now.extend(definitions(&self.open));
        }
        let same = self.drawn.iter().zip(&now).take_while(|(a, b)| a.styled == b.styled).count();
        // When lines go, the last that stays is written again, to bring the cursor to its end.
        let same =
            if now.len() < self.drawn.len() { same.min(now.len().saturating_sub(1)) } else { same };
        let mut out = String::new();
        let mut first = same;
        if same < self.drawn.len() {
            // What has left the screen, or lies above another's text, stays as it was written.
            let (mut up, room) = (0, if is_in_place { usize::from(rows) } else { 0 });
            first = self.drawn.len();
            while first > same && up + height(&self.drawn[first - 1], columns) <= room {
                first -= 1;
                up += height(&self.drawn[first], columns);
            }
            match up {
                0 => out += &self.rest_of_last_line(&now),
                1 => out += "\r\x1b[J",
                _ => out += &format!("\r\x1b[{}A\x1b[J", up - 1),
            }
        }
        let goes_on_below =
            first == self.drawn.len() && first > 0 && (is_in_place || !out.is_empty());
        for (index, line) in now.iter().skip(first).enumerate() {
            out.extend([if index > 0 || goes_on_below { "\n" } else { "" }, &line.styled]);
        }
        self.drawn = now;
        self.forget_settled();
        // Part of a line has been written below the other text, so rows can no longer be counted.
        self.is_raw |= !is_in_place;
        out
    }

    fn rest_of_last_line(&self, now: &[Line]) -> String {
        let last = self.drawn.len().saturating_sub(1);
        let Some((before, now)) = self.drawn.get(last).zip(now.get(last)) else {
            return String::new();
        };
        let pairs = before.plain.chars().zip(now.plain.chars());
        now.plain.chars().skip(pairs.take_while(|(a, b)| a == b).count()).collect()
    }

    fn forget_settled(&mut self) {
        if let Some(length @ 1..) = settled_len(&self.open) {
            self.has_settled = true;
            self.open.drain(..length);
            self.drawn.drain(..self.drawn.len().saturating_sub(lines(&self.open).len()));
        }
    }
}

/// The rows that a line takes once the terminal has wrapped it.
fn height(line: &Line, columns: u16) -> usize {
    let (columns, mut rows, mut column) = (usize::from(columns).max(2), 1, 0);
    for c in line.plain.chars() {
        let width = c.width().unwrap_or(0);
        if c == '\t' {
            column = (column / TAB_STOP * TAB_STOP + TAB_STOP).min(columns - 1).max(column);
        } else if column + width > columns {
            (rows, column) = (rows + 1, width);
        } else {
            column += width;
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::super::SAMPLE;
    use super::*;

    /// A terminal that wraps nothing, and knows the few sequences that are sent.
    fn shown(stream: &str) -> String {
        let (mut screen, mut parts) = (String::new(), stream.split('\r'));
        screen += parts.next().unwrap_or_default();
        for (movement, text) in parts.filter_map(|part| part.split_once("\x1b[J")) {
            let up = movement.trim_matches(['\x1b', '[', 'A']).parse().unwrap_or(0);
            screen.truncate(screen.rmatch_indices('\n').nth(up).map_or(0, |(at, _)| at + 1));
            screen += text;
        }
        screen
    }

    #[test]
    fn a_reply_that_comes_by_the_letter_ends_as_the_whole_would() {
        let mut live = Live::default();
        let stream: String =
            SAMPLE.chars().map(|c| live.push(&c.to_string(), (50, 80), true)).collect();
        assert_eq!(shown(&stream) + "\n", super::super::terminal::styled(SAMPLE));
        assert!(live.open.len() < SAMPLE.len() / 2);
    }

    #[test]
    fn an_address_that_is_defined_late_is_shown() {
        let (mut live, text) = (Live::default(), "See [1].\n\nA\n\nB\n\n[1]: https://a.example\n");
        let stream: String =
            text.chars().map(|c| live.push(&c.to_string(), (50, 80), true)).collect();
        assert_eq!(shown(&stream).matches("[1]: https://a.example").count(), 1, "{stream:?}");
    }

    #[test]
    fn the_cursor_never_goes_above_the_screen_or_anothers_text() {
        for (size, is_in_place) in [((2, 4), true), ((50, 80), false)] {
            let mut live = Live::default();
            live.push("abcdefghij", size, true);
            assert_eq!(live.push("kl\n\nm", size, is_in_place), "kl\n\nm");
        }
        let mut live = Live::default();
        live.push("abcde*f", (9, 4), true);
        assert!(live.push("*", (9, 4), true).starts_with("\r\x1b[1A\x1b[J"));
    }
}
