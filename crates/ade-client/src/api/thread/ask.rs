//! Answers in a Rust type.

use ade_protocol::event::TurnStatus;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{Message, Thread};
use crate::{Error, ErrorKind, Result};

/// The first turn, and two corrections.
const TRIES: usize = 3;
/// How many brackets that never close are passed over. Each costs a look at the rest of the reply.
const STRAY_BRACKETS: usize = 20;

impl Thread {
    /// Runs a turn whose reply is a `T`.
    ///
    /// The model is given the type's JSON Schema after the message, and its reply is read with or
    /// without a code fence or prose around it. If that does not fit, the model is told why and
    /// asked again, twice at most. The format is asked for in words: no provider enforces it.
    ///
    /// # Errors
    ///
    /// [`InvalidAnswer`](ErrorKind::InvalidAnswer), with the last reply in [`Error::reply`];
    /// [`InputRequired`](ErrorKind::InputRequired) if the agent asks for something and the thread
    /// has no handler; those of [`send`](Self::send) and [`Turn::finish`](crate::Turn::finish).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future interrupts its turn.
    pub async fn ask<T>(&self, message: impl Into<Message>) -> Result<T>
    where
        T: DeserializeOwned + JsonSchema,
    {
        let schema = Value::from(schemars::schema_for!(T));
        let format = format!(
            "\n\nAnswer with one JSON value that fits this JSON Schema, and nothing else:\n{schema}"
        );
        let mut message = message.into();
        // `send` checks the rest, but would take the schema for the message's text.
        message.check_not_empty().map_err(|error| error.unsent(true))?;
        let mut tries = 1..TRIES;
        loop {
            let (this, whole) = (self.clone(), message.with_hidden_suffix(&format));
            // In a task, so that there is a turn to drop even if this future goes first.
            let sent = async move { Ok(this.send(whole).await?.interrupt_on_drop()) };
            let sent = self.ade.hub().uninterrupted(sent).await;
            // A correction that fails does so after the message has gone.
            let mut turn =
                sent.map_err(|it| if tries.start > 1 { it.unsent(false) } else { it })?;
            if turn.waits_for_input().await {
                turn.interrupt().await?;
                let message = "the agent asked for an approval or an answer, so its turn was \
                               stopped; open the thread with `on_request`, or allow the tool";
                return Err(Error::refused(message).of_kind(ErrorKind::InputRequired));
            }
            let reply = turn.finish().await?;
            if reply.status != TurnStatus::Completed {
                let error =
                    Error::refused("the turn was interrupted before it answered; ask again");
                return Err(error.of_kind(ErrorKind::FailedTurn).with_reply(reply));
            }
            let mismatch = match read_answer(&reply.text, &schema) {
                Ok(answer) => return Ok(answer),
                Err(mismatch) => mismatch,
            };
            if tries.next().is_none() {
                let error = Error::refused(format!(
                    "the model's answer did not fit the type in {TRIES} tries: {mismatch}; simplify \
                     the type, or describe its fields"
                ));
                return Err(error.of_kind(ErrorKind::InvalidAnswer).with_reply(reply));
            }
            message = Message::new(format!("That answer could not be used: {mismatch}."));
        }
    }
}

/// The last JSON value in `text` that is a `T`, or why the likeliest one is not.
fn read_answer<T: DeserializeOwned>(text: &str, schema: &Value) -> Result<T, String> {
    let mut longest_mismatch = (0, "it holds no JSON value".to_owned());
    for candidate in candidates(text).into_iter().rev().map(str::trim) {
        let mismatch = match serde_json::from_str(candidate) {
            // Serde would fill a struct's fields from an array, such as the `[1]` of a footnote.
            _ if schema["type"] == "object" && candidate.starts_with('[') => {
                "it is an array, not an object".to_owned()
            }
            Ok(answer) => return Ok(answer),
            Err(error) => error.to_string(),
        };
        if candidate.len() > longest_mismatch.0 {
            longest_mismatch = (candidate.len(), mismatch);
        }
    }
    Err(longest_mismatch.1)
}

/// The parts of a reply that may be its answer: all of it, else its code blocks, else what stands
/// out from its prose.
fn candidates(text: &str) -> Vec<&str> {
    let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    if is_json(&text) {
        return vec![text];
    }
    let fenced = text.split("```").skip(1).step_by(2);
    let fenced = fenced.map(|block| block.strip_prefix("json").unwrap_or(block));
    let mut found: Vec<_> = fenced.filter(is_json).collect();
    if found.is_empty() && text.contains(['{', '[']) {
        found = bracketed(text);
        // Prose has short arrays of its own, such as `[1]` and `[ ]`.
        let longest = found.iter().map(|part| part.len()).max();
        found.retain(|part| part.starts_with('{') || Some(part.len()) == longest);
    } else if found.is_empty() {
        found = text.lines().map(|line| line.trim().trim_matches('`')).filter(is_json).collect();
    }
    found
}

/// The outermost stretches in brackets, well-formed or not. What lies inside a value that is
/// broken or cut off is not the answer.
fn bracketed(mut text: &str) -> Vec<&str> {
    let (mut found, mut strays) = (Vec::new(), 0..STRAY_BRACKETS);
    while let Some(start) = text.find(['{', '[']) {
        text = &text[start..];
        let length = length_in_brackets(text);
        found.extend(length.map(|length| &text[..length]));
        let is_cut_off = || serde_json::from_str::<IgnoredAny>(text).is_err_and(|e| e.is_eof());
        if length.is_none() && (is_cut_off() || strays.next().is_none()) {
            break;
        }
        text = &text[length.unwrap_or(1)..];
    }
    found
}

/// How far it is to the end of the bracket that `text` begins with.
fn length_in_brackets(text: &str) -> Option<usize> {
    let (mut depth, mut is_quoted) = (0_usize, false);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => drop(bytes.next()),
            _ if is_quoted => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize, JsonSchema)]
    struct Triage {
        urgency: u8,
    }

    fn read<T: DeserializeOwned + JsonSchema>(text: &str) -> Result<T, String> {
        read_answer(text, &schemars::schema_for!(T).into())
    }

    #[test]
    fn the_answer_is_found_bare_fenced_or_in_prose() {
        for text in [
            r#"{"urgency": 3}"#,
            "Here you go:\n```json\n{\"urgency\": 3}\n```\nAnything else?",
            "```\r\n{\"urgency\": 3}\r\n```",
            r#"As in [1] and {braces}, it is {"urgency": 3}, I think."#,
            r#"Not {"urgency": 1} but {"urgency": 3, "why": "``` \"}"}"#,
            r#"In [0, 5) it is {"urgency": 3} [1]"#,
        ] {
            assert_eq!(read(text), Ok(Triage { urgency: 3 }), "{text}");
        }
        assert_eq!(read("It is:\n\n42\n"), Ok(42));
        assert_eq!(read("```json\n\"red\"\n```"), Ok("red".to_owned()));
        assert_eq!(read("They are [7, 8, 9], see [1].\n- [ ] Check"), Ok(vec![7, 8, 9]));
    }

    #[test]
    fn a_mismatch_names_its_cause() {
        let mismatch = |text: &str| read::<Triage>(text).unwrap_err();
        assert!(mismatch(r#"See [1]: {"urgency": "high"}"#).contains("expected u8"));
        assert!(mismatch(r#"{"outer": {"urgency": 3}}"#).contains("missing field `urgency`"));
        assert!(mismatch(r#"{"a": {"urgency": 3},}"#).contains("trailing comma"));
        assert_eq!(mismatch("Quite urgent [1]."), "it is an array, not an object");
        for text in ["Quite urgent.", r#"{"outer": {"urgency": 3}, "cut"#, &"[x".repeat(20_000)] {
            assert_eq!(mismatch(text), "it holds no JSON value");
        }
    }
}
