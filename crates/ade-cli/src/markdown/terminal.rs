//! Markdown as styled lines.

use anstyle::Style;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::{events, parser};
use crate::output::{self, CYAN, DIM, PLAIN, harmless};

/// One long cell must not widen every row.
const WIDEST_CELL: usize = 60;

/// Text with its styles, and the columns that it takes.
#[derive(Default, Clone)]
pub(crate) struct Line {
    pub(crate) styled: String,
    pub(crate) plain: String,
}

impl Line {
    fn push(&mut self, style: Style, text: &str) {
        let text = harmless(text);
        self.styled += &format!("{style}{text}{style:#}");
        self.plain += &text;
    }

    fn append(&mut self, other: &Self) {
        self.styled += &other.styled;
        self.plain += &other.plain;
    }
}

#[derive(Default)]
struct Writer {
    lines: Vec<Line>,
    line: Option<Line>,
    /// What each open quote and item puts before its first line, and before the others.
    margins: Vec<(Option<String>, String)>,
    styles: Vec<Style>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    wants_gap: bool,
    is_diff: bool,
    table: Option<(Vec<Alignment>, Vec<Vec<Line>>)>,
}

/// A line for each link that the text defines apart from its use.
pub(super) fn definitions(text: &str) -> Vec<Line> {
    let parser = parser(text);
    let mut all: Vec<_> = parser.reference_definitions().iter().collect();
    all.sort_by_key(|(_, link)| link.span.start);
    let line = |text: String| {
        let mut line = Line::default();
        line.push(DIM, &text.replace('\n', " "));
        line
    };
    all.into_iter().map(|(label, link)| line(format!("[{label}]: {}", link.dest))).collect()
}

pub(crate) fn lines(text: &str) -> Vec<Line> {
    let mut writer = Writer::default();
    events(text).for_each(|event| writer.take(event));
    writer.end_line();
    writer.lines
}

pub(crate) fn styled(text: &str) -> String {
    lines(text).into_iter().map(|line| line.styled + "\n").collect()
}

impl Writer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(self.style(), &text)
            }
            Event::Code(code) => self.write(CYAN.effects(self.style().get_effects()), &code),
            Event::TaskListMarker(is_done) => {
                self.write(DIM, if is_done { "[x] " } else { "[ ] " })
            }
            Event::Rule => {
                self.end_line();
                self.write(DIM, &"─".repeat(24));
                self.end_block();
            }
            _ => self.end_line(),
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(PLAIN)
    }

    fn start(&mut self, tag: Tag) {
        let mut style = self.style();
        match tag {
            Tag::Emphasis => style = style.italic(),
            Tag::Strong | Tag::TableHead => style = style.bold(),
            Tag::Strikethrough => style = style.strikethrough(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                style = style.underline();
            }
            Tag::TableRow | Tag::TableCell => {}
            block => {
                self.end_line();
                match block {
                    Tag::Heading { .. } => style = style.bold().underline(),
                    Tag::BlockQuote(_) => self.indent(None, "│ ".into()),
                    Tag::List(first) => self.lists.push(first),
                    Tag::Item => self.begin_item(),
                    Tag::Table(alignments) => self.table = Some((alignments, vec![Vec::new()])),
                    Tag::CodeBlock(kind) => {
                        self.is_diff = kind == CodeBlockKind::Fenced("diff".into());
                        style = CYAN;
                    }
                    _ => {}
                }
            }
        }
        self.styles.push(style);
    }

    fn begin_item(&mut self) {
        let mark = match self.lists.last_mut() {
            Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
            _ => "• ".to_owned(),
        };
        let width = mark.width();
        self.indent(Some(mark), " ".repeat(width));
    }

    fn indent(&mut self, first: Option<String>, rest: String) {
        self.leave_gap();
        self.margins.push((first, rest));
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().unwrap_or_default();
                if !self.line.as_ref().is_some_and(|line| line.plain.ends_with(&address)) {
                    self.write(DIM, &format!(" ({address})"));
                }
            }
            TagEnd::TableCell => {
                let cell = self.line.take().unwrap_or_default();
                self.table
                    .iter_mut()
                    .flat_map(|it| it.1.last_mut())
                    .for_each(|row| row.push(cell.clone()));
            }
            TagEnd::TableHead | TagEnd::TableRow => {
                self.table.iter_mut().for_each(|it| it.1.push(Vec::new()))
            }
            TagEnd::Table => self.write_table(),
            TagEnd::Item => {
                if self.margins.last().is_some_and(|(mark, _)| mark.is_some()) {
                    self.open_line();
                }
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::BlockQuote(_) => {
                self.end_block();
                self.margins.pop();
            }
            _ => {
                self.is_diff = false;
                self.end_block();
            }
        }
    }

    fn write_table(&mut self) {
        let (alignments, rows) = self.table.take().unwrap_or_default();
        let widest = |column: usize| {
            let widths =
                rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.plain.width());
            widths.filter(|width| *width <= WIDEST_CELL).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..alignments.len()).map(widest).collect();
        for row in rows.iter().filter(|row| !row.is_empty()) {
            let line = self.open_line();
            for (column, ((cell, width), side)) in
                row.iter().zip(&widths).zip(&alignments).enumerate()
            {
                let space = " ".repeat(width.saturating_sub(cell.plain.width()));
                let (before, after) =
                    if *side == Alignment::Right { (&*space, "") } else { ("", &*space) };
                line.push(PLAIN, before);
                line.append(cell);
                if column + 1 < row.len() {
                    line.push(DIM, &format!("{after} │ "));
                }
            }
            self.end_line();
        }
        self.end_block();
    }

    fn write(&mut self, style: Style, text: &str) {
        for part in text.split_inclusive('\n') {
            let style = if self.is_diff { output::of_diff_line(part) } else { style };
            self.open_line().push(style, part.trim_end_matches('\n'));
            if part.ends_with('\n') && self.table.is_none() {
                self.end_line();
            }
        }
    }

    fn open_line(&mut self) -> &mut Line {
        if self.line.is_none() && self.table.is_none() {
            self.leave_gap();
            let marks =
                self.margins.iter_mut().map(|(first, rest)| first.take().unwrap_or(rest.clone()));
            self.line = Some(margin(&marks.collect::<String>()));
        }
        self.line.get_or_insert_default()
    }

    fn leave_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            let marks: String = self.margins.iter().map(|(_, rest)| rest.as_str()).collect();
            self.lines.push(margin(marks.trim_end()));
        }
    }

    fn end_line(&mut self) {
        self.lines.extend(self.line.take());
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }
}

fn margin(marks: &str) -> Line {
    let mut line = Line::default();
    if !marks.is_empty() {
        line.push(DIM, marks);
    }
    line
}

#[test]
fn blocks_are_laid_out_and_control_characters_stay_symbols() {
    let plain = |text| lines(text).into_iter().map(|it| it.plain + "\n").collect::<String>();
    let expected = "Plan\n\nSome text\n#tag and code\n\n1. one\n\n2. two\n\n   • deep\n\n│ quoted\n│ lazily\n\n\
                    indented\n\n────────────────────────\n\na │  é\n1 │ 22\n\n```\n\nin\n\n<div>\nraw\n</div>\n\n\
                    • [x] done (https://a.example)\n\nEnd\n";
    assert_eq!(plain(super::SAMPLE), expected);
    assert_eq!(plain("&#27;[2J `\x1b` [a](&#7;)"), "␛[2J ␛ a (␇)\n");
    assert_eq!(styled("```diff\n+a\n```"), "\x1b[32m+a\x1b[0m\n");
}
