//! Keeps a message from being read as anything but text.
//!
//! The runtime runs a message that begins with `!` or `/` as a command, and replaces `@chat:ID` by
//! a preview of that conversation. Claude attaches the file of an `@PATH`. None can be turned off,
//! so an invisible mark goes in front of each, and is taken out again when the message is read back.

use serde_json::Value;

use crate::action::Steer;
use crate::{Envelope, Event, recap};

/// WORD JOINER: it has no width, and nothing takes it for white space.
const MARK: char = '\u{2060}';
const SIGILS: [char; 3] = ['!', '/', '@'];
const MENTIONS: [&str; 3] = ["chat:", "lane:", "term:"];
/// What may stand before a mention, besides white space.
const OPENERS: &str = "([{,\u{3001}\u{3002}\u{ff01}\u{ff1f}";
const LONGEST_PATH: usize = 128;
/// The members of an event that repeat a message.
const REPEATS: [&str; 3] = ["text", "displayText", "preview"];
/// The member of a message's `metadata` that has its `displayText`.
const SHOWN_FIELD: &str = "adeSdkShown";

/// `text` as it has to be sent. All else stays as it is, so code and diffs reach the model unmarked.
pub fn escape(text: &str) -> String {
    let first = text.len() - text.trim_start_matches(is_blank).len();
    let (mut escaped, mut before) = (String::with_capacity(text.len()), ' ');
    for (at, letter) in text.char_indices() {
        let is_read = match letter {
            '!' | '/' => at == first,
            '@' => (is_blank(before) || OPENERS.contains(before)) && is_mention(&text[at + 1..]),
            _ => false,
        };
        // A mark that was typed gets another, since reading back takes one away.
        if is_read || (before == MARK && SIGILS.contains(&letter)) {
            escaped.push(MARK);
        }
        escaped.push(letter);
        before = letter;
    }
    escaped
}

/// Undoes [`escape`].
pub fn unescape(text: &str) -> String {
    let is_ours =
        |at: usize, letter| letter == MARK && text[at + MARK.len_utf8()..].starts_with(SIGILS);
    text.char_indices().filter(|&(at, letter)| !is_ours(at, letter)).map(|(_, c)| c).collect()
}

/// Whether `text` would be run as a command if it were sent as it is.
pub fn is_command(text: &str) -> bool {
    text.trim_start_matches(is_blank).starts_with(['!', '/'])
}

/// `steer` as Codex has to get it. The runtime would put the shown text in place of the real one:
/// it would not see that the model has read it, and would run the wrong one again.
pub fn for_codex(mut steer: Steer) -> Steer {
    if let Some(shown) = steer.display_text.take().filter(|it| !it.trim().is_empty()) {
        steer.metadata[SHOWN_FIELD] = shown.trim().into();
    }
    steer
}

/// `envelope` with any message in it as it was typed: without our marks, and without a recap.
pub fn as_typed(envelope: Envelope) -> Envelope {
    let repeats_message = matches!(
        envelope.event(),
        Event::UserMessage(_) | Event::QueueRecovery(_) | Event::CommandLifecycle(_)
    );
    let json = envelope.json();
    let is_marked = || {
        json.contains(MARK) || [recap::MARK_FIELD, SHOWN_FIELD].iter().any(|it| json.contains(it))
    };
    if !repeats_message || !is_marked() {
        return envelope;
    }
    let rewrite = || {
        let mut whole: Value = serde_json::from_str(envelope.json())?;
        recap::remove(&mut whole["event"]);
        restore(&mut whole["event"]);
        let steers = whole.pointer_mut("/event/restoredSteers").and_then(Value::as_array_mut);
        steers.into_iter().flatten().for_each(restore);
        whole.to_string().parse()
    };
    // Only an event that is nested past the parser's limit keeps its marks.
    rewrite().unwrap_or(envelope)
}

fn restore(message: &mut Value) {
    let metadata = message.get_mut("metadata").and_then(Value::as_object_mut);
    if let Some(shown) = metadata.and_then(|it| it.remove(SHOWN_FIELD)) {
        message["displayText"] = shown;
    }
    for member in REPEATS {
        if let Some(Value::String(text)) = message.get_mut(member) {
            *text = unescape(text);
        }
    }
}

/// JavaScript also trims a byte order mark.
fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || letter == '\u{feff}'
}

/// Whether what follows an `@` names a conversation, or a path that can leave the thread's folder.
fn is_mention(after: &str) -> bool {
    // Any path that is longer counts too, which keeps the whole scan linear.
    let length = after.char_indices().take(LONGEST_PATH).find(|&(_, letter)| is_blank(letter));
    let word = match length {
        Some((length, _)) => &after[..length],
        None if after.len() < LONGEST_PATH => after,
        None => return true,
    };
    MENTIONS.iter().any(|kind| word.starts_with(kind))
        || word.starts_with(['/', '\\', '~', '"'])
        || word.contains("..")
        || word.chars().nth(1) == Some(':')
}
