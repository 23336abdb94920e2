//! The prompt language: a message says what the model answers.

use std::time::Duration;

use serde_json::Value;

/// An instruction to a scripted model, written in a message between `{{` and `}}`.
///
/// ```
/// use ade_mock::Cue;
///
/// assert_eq!(Cue::find("Hi {{say Hello}}"), Some(Cue::Say("Hello".into())));
/// assert_eq!(Cue::find("Hi"), None);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cue {
    /// `{{say TEXT}}`: replies with the text.
    Say(String),
    /// `{{count N MILLIS}}`: streams `1 `, `2 `, … up to N, with a pause before each.
    Count(usize, Duration),
    /// `{{flood N SIZE}}`: streams N deltas of SIZE bytes, each `x`s and a closing space.
    Flood(usize, usize),
    /// `{{recall}}`: replies `Earlier: a | b`, the user's earlier messages.
    Recall,
    /// `{{think}}`: reasons ([`Cue::THOUGHT`]), then replies [`Cue::CONCLUSION`].
    Think,
    /// `{{fail STATUS}}`: the model's server answers with this HTTP status and [`Cue::FAILURE`].
    Fail(u16),
    /// `{{shell COMMAND}}`: makes a shell call, then replies `Tool said: <output>`.
    Shell(String),
    /// `{{escalate COMMAND}}`: as [`Cue::Shell`], but outside the sandbox, so that Codex asks.
    Escalate(String),
    /// `{{tool SERVER TOOL JSON}}`: calls an MCP tool, then replies `Tool said: <output>`.
    Tool(String, String, Value),
    /// `{{question}}`: asks [`Cue::QUESTION`] with [`Cue::CHOICES`], then replies
    /// `Tool said: <answer>`.
    Question,
    /// `{{hold}}`: streams [`Cue::HOLDING`], waits to be released or interrupted, then streams
    /// [`Cue::RELEASED`].
    Hold,
    /// `{{split}}`: streams `before 😀 after`, with the emoji's surrogates in two deltas.
    Split,
    /// `{{lone}}`: streams `lone \ud83d half`, whose surrogate has no partner.
    Lone,
    /// `{{unicode}}`: streams [`Cue::UNICODE`].
    Unicode,
}

/// A piece of streamed text. Like a JavaScript string, it may hold half a surrogate pair.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Delta {
    json: String,
    pause: Duration,
}

impl Delta {
    /// A delta with this text and no pause.
    pub fn new(text: &str) -> Self {
        Self::literal(Value::from(text).to_string())
    }

    fn literal(json: impl Into<String>) -> Self {
        Self { json: json.into(), pause: Duration::ZERO }
    }

    /// The text as a JSON string literal, quotes included, to be put on the wire as it is.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// How long to wait before sending it.
    pub fn pause(&self) -> Duration {
        self.pause
    }
}

impl Cue {
    /// What precedes the message in the reply to a message with no cue.
    pub const ECHO: &str = "You said: ";
    /// What precedes a tool's output in the reply that follows the call.
    pub const TOOL_SAID: &str = "Tool said: ";
    /// The reasoning of [`Cue::Think`].
    pub const THOUGHT: &str = "Let me think.";
    /// The reply of [`Cue::Think`].
    pub const CONCLUSION: &str = "I have thought about it.";
    /// The error message of [`Cue::Fail`].
    pub const FAILURE: &str = "scripted failure";
    /// The question of [`Cue::Question`].
    pub const QUESTION: &str = "Which colour?";
    /// The options of [`Cue::Question`].
    pub const CHOICES: [&str; 2] = ["Red", "Blue"];
    /// The first delta of [`Cue::Hold`].
    pub const HOLDING: &str = "holding ";
    /// The last delta of [`Cue::Hold`].
    pub const RELEASED: &str = "released";
    /// The reply of [`Cue::Unicode`], with the separators that some line readers break on.
    pub const UNICODE: &str = "naïve 日本語 🦀 line\u{2028}paragraph\u{2029}end";

    /// The last well-formed cue in the text.
    pub fn find(prompt: &str) -> Option<Cue> {
        let mut last = None;
        let mut rest = prompt;
        while let Some(start) = rest.find("{{") {
            match parse(&rest[start + 2..]) {
                Some((cue, after)) => (last, rest) = (Some(cue), after),
                None => rest = &rest[start + 1..],
            }
        }
        last
    }

    /// The reply to a message with no cue: `You said: <message>`.
    #[doc(hidden)]
    pub fn echo(message: &str) -> Cue {
        Cue::Say(format!("{}{message}", Cue::ECHO))
    }

    /// The whole reply of a cue that only streams text; `None` for the others.
    ///
    /// `earlier` holds the user's messages before this one, oldest first.
    #[doc(hidden)]
    pub fn deltas(&self, earlier: &[String]) -> Option<Box<dyn Iterator<Item = Delta> + Send>> {
        let fixed = match *self {
            Cue::Count(count, pause) => {
                return Some(Box::new(
                    (1..=count).map(move |n| Delta { pause, ..Delta::new(&format!("{n} ")) }),
                ));
            }
            Cue::Flood(count, size) => {
                let delta = Delta::new(&("x".repeat(size.saturating_sub(1)) + " "));
                return Some(Box::new(std::iter::repeat_n(delta, count)));
            }
            Cue::Say(ref text) => vec![Delta::new(text)],
            Cue::Recall => vec![Delta::new(&format!("Earlier: {}", earlier.join(" | ")))],
            Cue::Split => {
                vec![Delta::literal(r#""before \ud83d""#), Delta::literal(r#""\ude00 after""#)]
            }
            Cue::Lone => vec![Delta::literal(r#""lone \ud83d half""#)],
            Cue::Unicode => vec![Delta::new(Cue::UNICODE)],
            _ => return None,
        };
        Some(Box::new(fixed.into_iter()))
    }
}

/// Reads one cue from just after its `{{`, and returns what follows its `}}`.
fn parse(text: &str) -> Option<(Cue, &str)> {
    let name_end = text.find(|c: char| !c.is_ascii_lowercase())?;
    let (name, rest) = text.split_at(name_end);
    if name == "tool" {
        return parse_tool(rest);
    }
    if !rest.starts_with([' ', '}']) || name.is_empty() {
        return None;
    }
    // In `{{say {"a":1}}}` the cue ends at the last two braces of the run.
    let first = rest.find("}}")?;
    let after = rest[first..].trim_start_matches('}');
    let body = &rest[..rest.len() - after.len() - 2];
    let body = body.strip_prefix(' ').unwrap_or(body);
    let pair = || {
        let (count, second) = body.trim().split_once(' ')?;
        Some((count.parse().ok()?, second.trim().parse::<u32>().ok()?))
    };
    let cue = match (name, body) {
        ("say", _) => Cue::Say(body.into()),
        ("shell", _) => Cue::Shell(body.into()),
        ("escalate", _) => Cue::Escalate(body.into()),
        ("fail", _) => Cue::Fail(body.trim().parse().ok()?),
        ("count", _) => pair().map(|(n, ms)| Cue::Count(n, Duration::from_millis(ms.into())))?,
        ("flood", _) => pair().map(|(n, size)| Cue::Flood(n, size as usize))?,
        ("recall", "") => Cue::Recall,
        ("think", "") => Cue::Think,
        ("question", "") => Cue::Question,
        ("hold", "") => Cue::Hold,
        ("split", "") => Cue::Split,
        ("lone", "") => Cue::Lone,
        ("unicode", "") => Cue::Unicode,
        _ => return None,
    };
    Some((cue, after))
}

fn parse_tool(text: &str) -> Option<(Cue, &str)> {
    let (server, rest) = text.strip_prefix(' ')?.split_once(' ')?;
    let (tool, rest) = rest.split_once(' ')?;
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let arguments = values.next()?.ok()?;
    let after = rest[values.byte_offset()..].trim_start().strip_prefix("}}")?;
    Some((Cue::Tool(server.into(), tool.into(), arguments), after))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn literals(prompt: &str) -> Option<Vec<String>> {
        let deltas = Cue::find(prompt)?.deltas(&["a".into(), "b".into()])?;
        Some(deltas.map(|delta| delta.json).collect())
    }

    #[test]
    fn the_last_well_formed_cue_wins() {
        let prompt = "{{say one}} and {{{hold}} {{count x}} {{nonsense}} {{say";
        assert_eq!(Cue::find(prompt), Some(Cue::Hold));
    }

    #[test]
    fn braces_may_end_an_argument() {
        assert_eq!(
            Cue::find(r#"{{tool crm find {"a":{"b":"}} {{hold}}"}}}} now"#),
            Some(Cue::Tool("crm".into(), "find".into(), json!({"a": {"b": "}} {{hold}}"}})))
        );
        assert_eq!(
            Cue::find(r#"{{say {"a":{"b":1}}}}"#),
            Some(Cue::Say(r#"{"a":{"b":1}}"#.into()))
        );
    }

    #[test]
    fn textual_cues_yield_json_literals() {
        assert_eq!(literals("{{count 2 0}}").unwrap(), [r#""1 ""#, r#""2 ""#]);
        assert_eq!(literals("{{flood 2 3}}").unwrap(), [r#""xx ""#; 2]);
        assert_eq!(literals("{{recall}}").unwrap(), [r#""Earlier: a | b""#]);
        assert_eq!(literals("{{hold}}"), None);
    }
}
