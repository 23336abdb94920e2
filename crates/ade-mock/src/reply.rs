//! What the model does with a message.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const CRASH_REASON: &str = "The mock runtime crashed, as it was told to.";

/// The steps of one turn, played in order. The turn completes after the last one.
///
/// ```
/// use ade_mock::Reply;
/// use serde_json::json;
///
/// let simple = Reply::text("It ships today.");
/// let with_tool = Reply::text("One moment.").tool("find_order", json!({"id": 7})).say_output();
/// let broken = Reply::text("It shi").fail("The model is overloaded.");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Reply {
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Step {
    Say(String),
    SayOutput,
    NextMessage,
    Cue(String),
    Think(String),
    Tool { server: Option<String>, name: String, arguments: Value },
    CutOffTool { server: String, name: String, arguments: Value },
    FakeTool { name: String, arguments: Value, output: String },
    Shell { command: String, output: String, consent: Consent },
    Question { question: String, choices: Vec<String> },
    IfRefused(Reply),
    Task(String),
    Usage(Usage),
    Cost(f64),
    Fail(String),
    HttpError(u16),
    UsageLimit { alternate: Option<String> },
    Hold,
    Stall,
    Pause(Duration),
    Events { events: Vec<String>, times: usize },
    LiveEvent(String),
    AfterDone(String),
    Raw { bytes: Vec<u8>, times: usize },
    Cut { mid_frame: bool },
    Exit { code: u8, reason: String },
    Noise(usize),
}

/// How much a shell call needs the user's consent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Consent {
    Sandboxed,
    Escalated,
    Always,
}

/// The tokens of one model request. `input` includes `cached`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) input: u64,
    pub(crate) cached: u64,
    pub(crate) output: u64,
}

impl Usage {
    pub(crate) const NONE: Usage = Usage { input: 0, cached: 0, output: 0 };
    pub(crate) const DEFAULT: Usage = Usage { input: 100, cached: 20, output: 10 };

    pub(crate) fn plus(self, other: Usage) -> Usage {
        Usage {
            input: self.input.saturating_add(other.input),
            cached: self.cached.saturating_add(other.cached),
            output: self.output.saturating_add(other.output),
        }
    }

    pub(crate) fn uncached(self) -> u64 {
        self.input.saturating_sub(self.cached)
    }
}

/// What a model does.
impl Reply {
    /// A reply with no steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A reply that begins with this text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new().say(text)
    }

    pub(crate) fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Streams one text delta.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Step::Say(text.into()))
    }

    /// Streams `Tool said: <output>`, with the output of the last call or question. An image in it
    /// is a line such as `[image/png]`.
    pub fn say_output(self) -> Self {
        self.then(Step::SayOutput)
    }

    /// Ends the message, so that the next text begins another. A call or a question does so too.
    pub fn next_message(self) -> Self {
        self.then(Step::NextMessage)
    }

    /// Does what a message with this text would do without rules, such as `{{flood 1000 80}}`.
    pub fn cue(self, prompt: impl Into<String>) -> Self {
        self.then(Step::Cue(prompt.into()))
    }

    /// Streams one reasoning delta.
    pub fn think(self, text: impl Into<String>) -> Self {
        self.then(Step::Think(text.into()))
    }

    /// Really calls a tool, on whichever of the thread's HTTP MCP servers has it.
    ///
    /// The server must be on loopback. The thread's permissions apply as on the real provider.
    pub fn tool(self, name: impl Into<String>, arguments: Value) -> Self {
        self.then(Step::Tool { server: None, name: name.into(), arguments })
    }

    /// As [`Reply::tool`], on the server of this name.
    pub fn server_tool(
        self,
        server: impl Into<String>,
        name: impl Into<String>,
        arguments: Value,
    ) -> Self {
        self.then(Step::Tool { server: Some(server.into()), name: name.into(), arguments })
    }

    /// Reports an MCP call that the provider has stopped waiting for, and runs nothing. Your Rust
    /// tools are on the server `host`.
    pub fn cut_off_tool(
        self,
        server: impl Into<String>,
        name: impl Into<String>,
        arguments: Value,
    ) -> Self {
        self.then(Step::CutOffTool { server: server.into(), name: name.into(), arguments })
    }

    /// Reports a tool call and its output, and calls nothing.
    pub fn fake_tool(
        self,
        name: impl Into<String>,
        arguments: Value,
        output: impl Into<String>,
    ) -> Self {
        self.then(Step::FakeTool { name: name.into(), arguments, output: output.into() })
    }

    /// Reports a shell call, which asks if the real provider would. Nothing is run.
    pub fn shell(self, command: impl Into<String>, output: impl Into<String>) -> Self {
        self.then(Step::Shell {
            command: command.into(),
            output: output.into(),
            consent: Consent::Sandboxed,
        })
    }

    /// Asks for approval of a shell call, whatever the provider and permissions, and waits.
    pub fn approval(self, command: impl Into<String>) -> Self {
        self.then(Step::Shell {
            command: command.into(),
            output: String::new(),
            consent: Consent::Always,
        })
    }

    /// Asks a structured question, whose id is `answer`, and waits.
    pub fn question(
        self,
        question: impl Into<String>,
        choices: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let choices = choices.into_iter().map(Into::into).collect();
        self.then(Step::Question { question: question.into(), choices })
    }

    /// Plays `instead` in place of the remaining steps if the last call or question was refused.
    pub fn if_refused(self, instead: Reply) -> Self {
        self.then(Step::IfRefused(instead))
    }

    /// Starts a background task, which runs until it is stopped.
    pub fn task(self, task_id: impl Into<String>) -> Self {
        self.then(Step::Task(task_id.into()))
    }

    /// Sets the tokens of this and the turn's later model requests. `input` includes `cached`.
    ///
    /// A turn makes one request, and one more after each call or question.
    pub fn usage(self, input: u64, cached: u64, output: u64) -> Self {
        self.then(Step::Usage(Usage { input, cached, output }))
    }

    /// Reports this cost on `done`. Only the current profile marks it as the provider's own.
    pub fn cost(self, usd: f64) -> Self {
        self.then(Step::Cost(usd))
    }

    /// Fails the turn with an `error` event.
    pub fn fail(self, message: impl Into<String>) -> Self {
        self.then(Step::Fail(message.into()))
    }

    /// Fails the turn as its provider does when the model's server answers with this status.
    pub fn http_error(self, status: u16) -> Self {
        self.then(Step::HttpError(status))
    }

    /// Fails the turn on a usage limit, naming the id of an account that still has room, if any.
    pub fn usage_limit(self, alternate: Option<&str>) -> Self {
        self.then(Step::UsageLimit { alternate: alternate.map(Into::into) })
    }

    /// Waits for [`Control::release`](crate::Control::release) or an interrupt.
    pub fn hold(self) -> Self {
        self.then(Step::Hold)
    }

    /// Reports the turn as stalled and holds. On Codex, a nudge releases it.
    pub fn stall(self) -> Self {
        self.then(Step::Stall)
    }

    /// Waits for this long.
    pub fn pause(self, duration: Duration) -> Self {
        self.then(Step::Pause(duration))
    }
}

/// What a runtime does, faults included.
impl Reply {
    /// Emits and stores an event, given as JSON. `$TURN` in it becomes the turn's id.
    ///
    /// The JSON is not checked, so it may hold a lone surrogate.
    pub fn event(self, json: impl Display) -> Self {
        self.events([json], 1)
    }

    /// Reports that the thread's MCP server of this name could not be started or reached, on any
    /// provider. The turn goes on.
    pub fn server_fails(self, server: impl Into<String>, reason: impl Into<String>) -> Self {
        let failures = json!([{"integration": server.into(), "message": reason.into()}]);
        self.event(json!({"type": "turn_diagnostics", "turnId": "$TURN", "optionalIntegrationFailures": failures}))
    }

    /// Emits these events, as [`Reply::event`] does, `times` times over and at full speed.
    pub fn events(self, json: impl IntoIterator<Item: Display>, times: usize) -> Self {
        self.then(Step::Events { events: json.into_iter().map(|e| e.to_string()).collect(), times })
    }

    /// As [`Reply::event`], but with no `sequence` and not stored.
    pub fn live_event(self, json: impl Display) -> Self {
        self.then(Step::LiveEvent(json.to_string()))
    }

    /// As [`Reply::event`], but emitted just after the turn's `done`.
    pub fn after_done(self, json: impl Display) -> Self {
        self.then(Step::AfterDone(json.to_string()))
    }

    /// Writes these bytes to every client `times` times over, with no newline added.
    pub fn raw(self, bytes: impl Into<Vec<u8>>, times: usize) -> Self {
        self.then(Step::Raw { bytes: bytes.into(), times })
    }

    /// Closes every client's connection. The turn goes on.
    pub fn cut(self) -> Self {
        self.then(Step::Cut { mid_frame: false })
    }

    /// Closes every client's connection halfway through the next frame. The turn goes on.
    pub fn cut_mid_frame(self) -> Self {
        self.then(Step::Cut { mid_frame: true })
    }

    /// Crashes, as [`Control::crash`](crate::Control::crash) does.
    pub fn crash(self) -> Self {
        self.exit(1, CRASH_REASON)
    }

    /// Crashes. A spawned mock prints the reason to stderr and exits with the code.
    pub fn exit(self, code: u8, reason: impl Into<String>) -> Self {
        self.then(Step::Exit { code, reason: reason.into() })
    }

    /// A spawned mock writes this many bytes to stdout and to stderr: invalid UTF-8, no newline.
    pub fn noise(self, bytes: usize) -> Self {
        self.then(Step::Noise(bytes))
    }
}
