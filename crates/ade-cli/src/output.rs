//! Standard output and standard error. Text from a model or a user never drives a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ade_sdk::Error;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::failure::{Failure, Outcome};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();

pub(crate) static STDOUT: LazyLock<Stream> = LazyLock::new(|| Stream {
    is_terminal: io::stdout().is_terminal(),
    has_color: AutoStream::auto(io::stdout()).current_choice() == ColorChoice::AlwaysAnsi,
});
pub(crate) static STDERR: LazyLock<Stream> = LazyLock::new(|| Stream {
    is_terminal: io::stderr().is_terminal(),
    has_color: AutoStream::auto(io::stderr()).current_choice() == ColorChoice::AlwaysAnsi,
});

/// Whether the terminal's cursor is past the start of a line.
static IS_MID_LINE: AtomicBool = AtomicBool::new(false);

static ASIDES: AtomicU64 = AtomicU64::new(0);

/// How often standard error has written to the terminal.
pub(crate) fn asides() -> u64 {
    ASIDES.load(Relaxed)
}

pub(crate) fn of_diff_line(line: &str) -> Style {
    match line.bytes().next() {
        Some(b'+') => GREEN,
        Some(b'-') => AnsiColor::Red.on_default(),
        Some(b'@') => CYAN,
        _ => PLAIN,
    }
}

pub(crate) struct Stream {
    pub(crate) is_terminal: bool,
    has_color: bool,
}

impl Stream {
    /// `text` made harmless, and styled unless this is a pipe or `NO_COLOR` is set.
    pub(crate) fn paint(&self, style: Style, text: &str) -> String {
        let style = if self.has_color { style } else { PLAIN };
        format!("{style}{}{style:#}", harmless(text))
    }

    /// Whether Markdown is styled here, and not left as it was written.
    pub(crate) fn is_styled(&self) -> bool {
        self.is_terminal && self.has_color
    }

    /// `text` exactly as it is, unless this is a terminal.
    pub(crate) fn verbatim(&self, text: String) -> String {
        if self.is_terminal { harmless(&text) } else { text }
    }
}

/// Shows control characters as symbols, such as ␛, and likewise those that reverse text.
pub(crate) fn harmless(text: &str) -> String {
    // The other half of a CRLF may be in the next delta.
    let text = text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n");
    let shown = |c| match c {
        '\n' | '\t' => c,
        '\0'..' ' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ => c,
    };
    text.chars().map(shown).collect()
}

/// Writes text that [`Stream`] has prepared, or the program's own, to standard output.
pub(crate) fn print(text: &str) -> Outcome {
    if STDOUT.is_terminal && !text.is_empty() {
        IS_MID_LINE.store(!text.ends_with('\n'), Relaxed);
    }
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|cause| {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
            _ => Failure::io("write to standard output", cause),
        }
    })
}

/// As [`print`], but a reader that stalls cannot keep a signal from being seen.
pub(crate) async fn show(text: String) -> Outcome {
    let printing = tokio::task::spawn_blocking(move || print(&text));
    printing.await.map_err(|cause| Failure::io("write to standard output", cause))?
}

pub(crate) fn json(value: &impl Serialize) -> Outcome<String> {
    let json = match STDOUT.is_terminal {
        true => serde_json::to_string_pretty(value),
        false => serde_json::to_string(value),
    };
    Ok(STDOUT.verbatim(json.map_err(|cause| Failure::io("write JSON", cause))? + "\n"))
}

/// Writes prepared text to standard error, on a line of its own.
pub(crate) fn tell(text: &str) {
    prompt(&format!("{text}\n"));
}

/// As [`tell`], with the cursor left after the text.
pub(crate) fn prompt(text: &str) {
    ASIDES.fetch_add(STDERR.is_terminal.into(), Relaxed);
    let is_mid_line = STDERR.is_terminal && IS_MID_LINE.swap(!text.ends_with('\n'), Relaxed);
    let text = if is_mid_line { &format!("\n{text}") } else { text };
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Records where the terminal's own echo of a key has left the cursor.
pub(crate) fn echoed(is_mid_line: bool) {
    // With no terminal nothing was echoed, and a pipe must not get a line end for it.
    IS_MID_LINE.store(is_mid_line && (STDERR.is_terminal || STDOUT.is_terminal), Relaxed);
}

/// Ends the terminal's line, if it has been begun.
pub(crate) fn end_line() {
    if IS_MID_LINE.swap(false, Relaxed) {
        let _ = if STDERR.is_terminal { writeln!(io::stderr()) } else { writeln!(io::stdout()) };
    }
}

pub(crate) fn labelled(style: Style, label: &str, message: &str) {
    tell(&format!("{} {}", STDERR.paint(style, &format!("{label}:")), harmless(message)));
}

pub(crate) fn error(error: &Error) {
    labelled(RED, "error", &format!("{}: {error}", error.code()));
}

pub(crate) fn warning(message: &str) {
    labelled(YELLOW, "warning", message);
}

pub(crate) fn note(message: &str) {
    labelled(CYAN, "note", message);
}

/// Aligned columns for standard output. Empty cells at the end of a row leave no spaces.
pub(crate) fn table<const N: usize>(rows: &[[(Style, String); N]]) -> String {
    /// One long cell must not widen every row.
    const WIDEST: usize = 48;
    let flat = |text: &str| harmless(&text.replace(['\n', '\t'], " "));
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| flat(&row[column].1).width());
        widths.filter(|width| *width <= WIDEST).max().unwrap_or(0)
    });
    let line = |row: &[(Style, String); N]| {
        let cells = row.iter().zip(widths).map(|((style, text), width)| {
            let text = flat(text);
            let padding = " ".repeat(width.saturating_sub(text.width()) + 2);
            if text.is_empty() { padding } else { STDOUT.paint(*style, &text) + &padding }
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[test]
fn control_sequences_become_symbols_and_other_text_stays() {
    assert_eq!(harmless("\x1b]0;x\x07a\x08\rb\u{9b}2J\u{202e}"), "␛]0;x␇a␈␍b\u{fffd}2J\u{fffd}");
    assert_eq!(harmless("a\r\n\tשלום 👩‍👧\r"), "a\n\tשלום 👩‍👧");
}
