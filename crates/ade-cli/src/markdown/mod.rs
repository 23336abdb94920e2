//! A model's Markdown, parsed once for the page and for a terminal. HTML in it stays text.

pub(crate) mod live;
pub(crate) mod page;
pub(crate) mod terminal;

use pulldown_cmark::{Event, Options, Parser};

/// Deeper nesting than this is shown flat, since each level costs every line below it.
const MAX_DEPTH: usize = 24;

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(
        text,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// The events of `text`, without the starts and ends of what lies too deep.
fn events(text: &str) -> impl Iterator<Item = Event<'_>> {
    let mut depth = 0;
    parser(text).filter(move |event| match event {
        Event::Start(_) => {
            depth += 1;
            depth <= MAX_DEPTH
        }
        Event::End(_) => {
            depth -= 1;
            depth < MAX_DEPTH
        }
        _ => true,
    })
}

/// How much of a growing text no further text can change, so that it is never parsed again.
///
/// The last two blocks stay open: a list takes in a paragraph `2` once that has become `2.`.
/// `None` if the text defines a link, which can change any block.
fn settled_len(text: &str) -> Option<usize> {
    let parser = parser(text);
    if parser.reference_definitions().iter().next().is_some() {
        return None;
    }
    let (mut depth, mut starts) = (0, [0, 0]);
    for (event, range) in parser.into_offset_iter() {
        if depth == 0 {
            starts = [starts[1], range.start];
        }
        depth +=
            i64::from(matches!(event, Event::Start(_))) - i64::from(matches!(event, Event::End(_)));
    }
    Some(text[..starts[0]].rfind(['\n', '\r']).map_or(0, |line_end| line_end + 1))
}

#[cfg(test)]
const SAMPLE: &str = "# Plan\r\n\r\nSome *text*\n#tag and `code`\n\n1. one\n\n2. two\n   - deep\n\n\
                      > quoted\nlazily\n\n    indented\n\n---\n| a | é |\n|---|--:|\n| 1 | 22 |\n\n\
                      ````md\n```\n\nin\n````\n<div>\nraw\n</div>\n\n- [x] [done](https://a.example)\n\nEnd";

#[test]
fn what_is_settled_parses_alone_as_it_does_in_the_whole() {
    let whole: Vec<_> = events(SAMPLE).collect();
    let mut most = 0;
    for (end, _) in SAMPLE.char_indices() {
        let (settled, rest) = SAMPLE.split_at(settled_len(&SAMPLE[..end]).unwrap_or(0));
        assert_eq!(events(settled).chain(events(rest)).collect::<Vec<_>>(), whole, "{settled:?}");
        most = most.max(settled.len());
    }
    assert!(most > SAMPLE.len() / 2);
    assert_eq!(settled_len("[a]\n\nb\n\nc\n\n[a]: https://a.example"), None);
}
