//! Judges the text before a value. A wrong doubt costs one more try, so it doubts readily.

use super::shape::Shape;

/// Words with which a model disowns a value. They matter only if it gives no other.
const DISOWNING: &[&str] = &[
    "actually",
    "can't",
    "cannot",
    "correction",
    "could not",
    "couldn't",
    "denied",
    "did not",
    "didn't",
    "do not have",
    "don't have",
    "draft",
    "e.g",
    "example",
    "failed",
    "for instance",
    "ignore",
    "incorrect",
    "instead",
    "look like",
    "looks like",
    "no access",
    "not able",
    "placeholder",
    "sample",
    "such as",
    "template",
    "unable",
    "wait",
    "would be",
    "wrong",
];

/// Whether the text `before` a value may hold the real answer, or disowns this one.
pub(super) fn casts_doubt(before: &str, value: &str, shape: &Shape) -> bool {
    // `I checked [7, 8] and none is late.` tells of the work, if a list of its own then ends the message.
    let is_concluded = value.starts_with('[') && before.ends_with('.');
    let has_rival_list = before.contains('[') && !(is_concluded && lists_are_in_passing(before));
    (has_rival_list && shape.admits("array")) || has_rival(before, shape) || disowns(before)
}

/// Whether every list has words of its sentence on both sides.
fn lists_are_in_passing(prose: &str) -> bool {
    let is_word = |space: Option<char>, letter: Option<char>| {
        space == Some(' ') && letter.is_some_and(char::is_alphabetic)
    };
    let opens = prose.match_indices('[').map(|(at, _)| prose[..at].chars().rev());
    let closes = prose.match_indices(']').map(|(at, _)| prose[at + 1..].chars());
    opens.clone().count() == closes.clone().count()
        && opens.into_iter().all(|mut left| is_word(left.next(), left.next()))
        && closes.into_iter().all(|mut right| is_word(right.next(), right.next()))
}

/// Goes by marks, since a rival need not be well-formed or fit the schema to be what was meant.
fn has_rival(prose: &str, shape: &Shape) -> bool {
    let words = || prose.split(|letter: char| !letter.is_alphanumeric());
    let has_word = |word: &str| words().any(|found| found.eq_ignore_ascii_case(word));
    let is_number = shape.admits("integer") || shape.admits("number");
    prose.contains(['{', '}'])
        || prose.lines().any(|line| line.trim_end().ends_with('['))
        || (is_number && prose.contains(|letter: char| letter.is_ascii_digit()))
        || (shape.admits("string") && prose.contains('"'))
        || (shape.admits("boolean") && (has_word("true") || has_word("false")))
        || (shape.admits("null") && has_word("null"))
}

fn disowns(prose: &str) -> bool {
    let prose = prose.to_lowercase().replace('’', "'");
    let is_whole = |(at, word): (usize, &str)| {
        !prose[..at].ends_with(char::is_alphabetic)
            && !prose[at + word.len()..].starts_with(char::is_alphabetic)
    };
    prose.contains("<think") || DISOWNING.iter().any(|word| prose.match_indices(word).any(is_whole))
}
