//! Markdown as a flat list from which the page builds elements. No string in it becomes markup.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Tag};
use serde::Serialize;

use super::{events, settled_len};

#[derive(Serialize, Debug, PartialEq)]
#[serde(untagged)]
enum Token {
    Text(String),
    /// An element's name, and its one particular: an address, a language, a number or an alignment.
    Start(&'static str, String),
    End,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Parsed {
    /// The blocks that further text cannot change.
    settled: Vec<Token>,
    /// The length of their source, as JavaScript counts it.
    settled_length: usize,
    open: Vec<Token>,
    /// Whether this text can change what came before it.
    defines_links: bool,
}

pub(crate) fn parse(text: &str) -> Parsed {
    let length = settled_len(text);
    let (settled, open) = text.split_at(length.unwrap_or(0));
    Parsed {
        settled: tokens(settled),
        settled_length: settled.encode_utf16().count(),
        open: tokens(open),
        defines_links: length.is_none(),
    }
}

fn tokens(text: &str) -> Vec<Token> {
    let (mut tokens, mut table) = (Vec::new(), Table::default());
    let bare = |name| Token::Start(name, String::new());
    for event in events(text) {
        let text = match event {
            Event::Start(tag) => {
                tokens.push(start(tag, &mut table));
                continue;
            }
            Event::End(_) => {
                tokens.push(Token::End);
                continue;
            }
            Event::Code(code) => {
                tokens.extend([bare("code"), Token::Text(code.into_string()), Token::End]);
                continue;
            }
            Event::Rule => {
                tokens.extend([bare("hr"), Token::End]);
                continue;
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => text,
            Event::TaskListMarker(is_done) => if is_done { "☑ " } else { "☐ " }.into(),
            _ => "\n".into(),
        };
        match tokens.last_mut() {
            Some(Token::Text(before)) => before.push_str(&text),
            _ => tokens.push(Token::Text(text.into_string())),
        }
    }
    tokens
}

#[derive(Default)]
struct Table {
    alignments: Vec<Alignment>,
    column: usize,
    is_head: bool,
}

fn start(tag: Tag, table: &mut Table) -> Token {
    let name = match tag {
        Tag::Heading { level, .. } => return Token::Start("heading", (level as u8).to_string()),
        Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
            return Token::Start("pre", info.split_whitespace().next().unwrap_or_default().into());
        }
        Tag::List(Some(first)) => return Token::Start("ol", first.to_string()),
        Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
            return Token::Start("a", format!("mailto:{dest_url}"));
        }
        Tag::Link { dest_url, .. } => return link(&dest_url, "a"),
        Tag::Image { dest_url, .. } => return link(&dest_url, "image"),
        Tag::TableCell => {
            let side = match table.alignments.get(table.column) {
                Some(Alignment::Right) => "right",
                Some(Alignment::Center) => "center",
                _ => "",
            };
            table.column += 1;
            return Token::Start(if table.is_head { "th" } else { "td" }, side.into());
        }
        Tag::Table(alignments) => {
            table.alignments = alignments;
            "table"
        }
        Tag::TableHead | Tag::TableRow => {
            (table.column, table.is_head) = (0, tag == Tag::TableHead);
            "tr"
        }
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::CodeBlock(_) => "pre",
        Tag::BlockQuote(_) => "blockquote",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    Token::Start(name, String::new())
}

/// Only a web or mail address can be followed. Any other is shown, as a `path`.
fn link(address: &str, name: &'static str) -> Token {
    let has = |scheme: &&str| {
        address.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme))
    };
    let can_follow = ["https://", "http://", "mailto:"].iter().any(has);
    Token::Start(if can_follow { name } else { "path" }, address.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn html_is_text_and_only_web_addresses_are_links() {
        let text = "<b onclick=x>[a](javascript:x) ![b](HTTPS://a.example/b.png) [c](//a.example)";
        let expected = json!([
            ["p", ""],
            "<b onclick=x>",
            ["path", "javascript:x"],
            "a",
            null,
            " ",
            ["image", "HTTPS://a.example/b.png"],
            "b",
            null,
            " ",
            ["path", "//a.example"],
            "c",
            null,
            null
        ]);
        assert_eq!(json!(tokens(text)), expected);
    }

    #[test]
    fn endless_nesting_keeps_its_text() {
        let tokens = tokens(&(">".repeat(50_000) + " deep"));
        assert!(tokens.len() < 100 && tokens.contains(&Token::Text("deep".into())));
    }

    #[test]
    fn the_settled_length_is_in_utf16_units() {
        assert_eq!(parse("🦀\n\nb\n\nc").settled_length, 4);
    }
}
