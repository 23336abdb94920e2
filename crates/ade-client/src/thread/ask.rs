//! Answers in a Rust type.

use ade_protocol::event::TurnStatus;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, ErrorKind, Message, Result, Thread};

/// The first turn, and two corrections.
const TRIES: usize = 3;
/// How many places in one reply are tried as the start of the answer.
const STARTS: usize = 200;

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
        let mut message = message.into().checked(&self.conversation).await?;
        let mut tries = 1..TRIES;
        loop {
            let mut turn =
                self.send(message.with_hidden_suffix(&format)).await?.interrupt_on_drop();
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
            let mismatch = match read_answer(&reply.text) {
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
fn read_answer<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let fenced = text.split("```").skip(1).step_by(2);
    let fenced = fenced.map(|block| block.strip_prefix("json").unwrap_or(block));
    let is_json = |text: &&str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let lines = text.lines().map(|line| line.trim_matches('`'));
    let mut candidates: Vec<_> = [text].into_iter().chain(fenced).filter(is_json).collect();
    if candidates.is_empty() {
        candidates = lines.filter(is_json).filter(|_| !text.contains(['{', '['])).collect();
        candidates.extend(bracketed(text));
    }
    let mut longest_mismatch = (0, "it holds no JSON value".to_owned());
    for candidate in candidates.into_iter().rev() {
        match serde_json::from_str(candidate.trim()) {
            Ok(answer) => return Ok(answer),
            Err(error) if candidate.len() > longest_mismatch.0 => {
                longest_mismatch = (candidate.len(), error.to_string());
            }
            Err(_) => {}
        }
    }
    Err(longest_mismatch.1)
}

/// The outermost objects and arrays in prose.
fn bracketed(mut text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for _ in 0..STARTS {
        let Some(start) = text.find(['{', '[']) else { break };
        text = &text[start..];
        let mut values =
            serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
        let end = match values.next() {
            Some(Ok(_)) => {
                found.push(&text[..values.byte_offset()]);
                values.byte_offset()
            }
            // What lies inside a value that was cut off is not the answer.
            Some(Err(error)) if error.is_eof() => break,
            _ => 1,
        };
        text = &text[end..];
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Triage {
        urgency: u8,
    }

    #[test]
    fn the_answer_is_found_bare_fenced_or_in_prose() {
        for text in [
            r#"{"urgency": 3}"#,
            "Here you go:\n```json\n{\"urgency\": 3}\n```\nAnything else?",
            "```\r\n{\"urgency\": 3}\r\n```",
            r#"As in [1] and {braces}, it is {"urgency": 3}, I think."#,
            r#"Not {"urgency": 1} but {"urgency": 3, "why": "```"}"#,
        ] {
            assert_eq!(read_answer(text), Ok(Triage { urgency: 3 }), "{text}");
        }
        assert_eq!(read_answer("It is:\n\n42\n"), Ok(42));
        assert_eq!(read_answer("```json\n\"red\"\n```"), Ok("red".to_owned()));
    }

    #[test]
    fn a_mismatch_names_its_cause() {
        let mismatch = |text| read_answer::<Triage>(text).unwrap_err();
        assert!(mismatch(r#"See [1]: {"urgency": "high"}"#).contains("expected u8"));
        assert!(mismatch(r#"{"outer": {"urgency": 3}}"#).contains("missing field `urgency`"));
        assert_eq!(mismatch("Quite urgent."), "it holds no JSON value");
        assert_eq!(mismatch(r#"{"outer": {"urgency": 3}, "cut"#), "it holds no JSON value");
    }
}
