//! Finds the JSON value that stands apart in a message. Each byte is read a few times at most.

use serde::de::IgnoredAny;

use super::prose;
use super::shape::Shape;

/// The tags in which a model reasons if its server does not take that out of the text.
const REASONING: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
];
const FENCES: [&str; 2] = ["```", "~~~"];

enum Part<'a> {
    Value(&'a str),
    Prose(&'a str),
}

/// The value that is plainly the answer in `message`, or a complaint.
pub(super) fn answer_in<'a>(message: &'a str, shape: &Shape) -> Result<&'a str, String> {
    let (mut answer, mut before, mut is_last) = (None, String::new(), true);
    let mut rest = without_reasoning(message);
    while !rest.is_empty() {
        let (lead, part, next) = first_part(rest)?;
        is_last = answer.is_none();
        before.push_str(lead);
        match part {
            Part::Prose(text) => before.extend([text, "\n"]),
            Part::Value(value) if *answer.get_or_insert(value) == value => {}
            Part::Value(_) => return Err("it holds more than one JSON value".into()),
        }
        rest = next.trim_start();
    }
    let answer = answer.ok_or("your last message holds no JSON value on lines of its own")?;
    // Words in any language can take a value back.
    match !is_last || prose::casts_doubt(before.trim(), answer, shape) {
        true => Err("the text around the JSON value leaves open whether it is the answer".into()),
        false => Ok(answer),
    }
}

/// Only reasoning that opens the message is cut. A tag further on may be a part of the answer, or of
/// a stranger's text that the model quotes.
fn without_reasoning(message: &str) -> &str {
    let mut text = message.trim_start();
    while let Some((_, close)) = REASONING.iter().find(|(open, _)| text.starts_with(open)) {
        text = text.split_once(close).map_or("", |(_, after)| after).trim_start();
    }
    text
}

/// What `text` begins with: the words that lead up to it on its line, the part, and what follows.
fn first_part(text: &str) -> Result<(&str, Part<'_>, &str), String> {
    let (line, below) = split_line(text);
    let unquoted = line.trim().trim_matches('`');
    let unquoted =
        unquoted.strip_prefix("json").filter(|_| line.starts_with('`')).unwrap_or(unquoted);
    if parse(unquoted).is_ok() {
        return Ok(("", Part::Value(unquoted.trim()), below));
    }
    if let Some(fence) = FENCES.into_iter().find(|fence| line.starts_with(fence)) {
        let (part, next) = fenced(fence, line, below)?;
        return Ok(("", part, next));
    }
    // An object may follow a label, as in `Answer: {`. Prose has lists and numbers of its own.
    let start = match line.find('{') {
        _ if line.starts_with('[') => 0,
        Some(at) if at == 0 || is_label(&line[..at]) => at,
        _ => return Ok(("", Part::Prose(line), below)),
    };
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => {
            let end = start + values.byte_offset();
            let (tail, next) = split_line(&text[end..]);
            Ok(match tail.trim().is_empty() {
                true => (&text[..start], Part::Value(&text[start..end]), next),
                false => ("", Part::Prose(&text[..end + tail.len()]), next),
            })
        }
        // What lies inside a value that is broken or cut off is not the answer.
        Some(Err(error)) if error.line() > 1 || error.is_eof() || line.starts_with("{\"") => {
            Err(broken(&error))
        }
        _ => Ok(("", Part::Prose(line), below)),
    }
}

/// The code block that `opening` begins, and what follows it.
fn fenced<'a>(
    fence: &str,
    opening: &'a str,
    below: &'a str,
) -> Result<(Part<'a>, &'a str), String> {
    let is_fence = |letter: char| fence.contains(letter);
    let language = opening.trim_start_matches(is_fence).trim().to_ascii_lowercase();
    if language.contains(['{', '[', '"', '`', ' ']) {
        return Ok((Part::Prose(opening), below));
    }
    let inside = below.split_inclusive('\n').take_while(|line| !line.trim_end().ends_with(fence));
    let inside: usize = inside.map(str::len).sum();
    let (closing, next) = split_line(&below[inside..]);
    let code = below[..inside + closing.len()].trim_end().trim_end_matches(is_fence).trim();
    let is_json = language.starts_with("json");
    match parse(code) {
        Ok(()) if is_json || language.is_empty() => Ok((Part::Value(code), next)),
        Err(error) if is_json => Err(broken(&error)),
        _ => Ok((Part::Prose(code), next)),
    }
}

/// More words would be a sentence, which may tell of somebody else's value.
fn is_label(text: &str) -> bool {
    text.ends_with(": ") && text.split_whitespace().nth(2).is_none()
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn parse(text: &str) -> serde_json::Result<()> {
    serde_json::from_str::<IgnoredAny>(text).map(drop)
}

fn broken(error: &serde_json::Error) -> String {
    format!("it is not well-formed JSON: {error}")
}
