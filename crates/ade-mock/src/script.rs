//! Everything that a mock is told before it starts.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::answer::{Answer, Effect};
use crate::reply::{Reply, Usage};

/// The runtime release that a mock behaves like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Profile {
    /// Release 1.2.77, as recorded.
    #[serde(rename = "1.2.77")]
    V1_2_77,
    /// A release in the client's supported range, as documented.
    #[default]
    #[serde(rename = "current")]
    Current,
}

/// How a mock replies and misbehaves.
///
/// A message gets the reply of the first rule that fits, else that of its [`Cue`](crate::Cue),
/// else `You said: <message>`.
///
/// ```
/// use ade_mock::{Reply, Script};
///
/// let script = Script::new()
///     .on("order", Reply::text("It ships today."))
///     .on("", Reply::text("I only know about orders."));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Script {
    pub(crate) profile: Option<Profile>,
    pub(crate) version: Option<String>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) answers: BTreeMap<String, Answer>,
    pub(crate) usage: Usage,
    pub(crate) providers: Vec<(String, Value)>,
    pub(crate) models: Vec<(String, String, Value)>,
    pub(crate) without_actions: Vec<String>,
    pub(crate) without_capabilities: Vec<String>,
    pub(crate) ring_size: usize,
    /// `None` is never.
    pub(crate) flush_delay: Option<Duration>,
    /// `None` is until released.
    pub(crate) lag: Option<Duration>,
    pub(crate) trickle: Option<usize>,
    pub(crate) crash_after_start: bool,
    pub(crate) exit_at_start: Option<(u8, String)>,
    pub(crate) noise_at_start: usize,
    pub(crate) start_delay: Duration,
    pub(crate) stubborn: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    contains: String,
    reply: Reply,
    #[serde(default)]
    once: bool,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            profile: None,
            version: None,
            rules: Vec::new(),
            answers: BTreeMap::new(),
            usage: Usage::DEFAULT,
            providers: Vec::new(),
            models: Vec::new(),
            without_actions: Vec::new(),
            without_capabilities: Vec::new(),
            ring_size: 10_000,
            flush_delay: Some(Duration::from_millis(100)),
            lag: Some(Duration::from_millis(10)),
            trickle: None,
            crash_after_start: false,
            exit_at_start: None,
            noise_at_start: 0,
            start_delay: Duration::ZERO,
            stubborn: false,
        }
    }
}

/// Replies.
impl Script {
    /// The variable that names a spawned mock's script file.
    pub const VARIABLE: &str = "MOCK_SCRIPT";

    /// A script with no rules and no faults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives this reply to every message that contains the text. `""` fits all.
    pub fn on(mut self, contains: impl Into<String>, reply: Reply) -> Self {
        self.rules.push(Rule { contains: contains.into(), reply, once: false });
        self
    }

    /// As [`Script::on`], for the first such message that this process gets.
    pub fn once(mut self, contains: impl Into<String>, reply: Reply) -> Self {
        self.rules.push(Rule { contains: contains.into(), reply, once: true });
        self
    }

    /// Sets the tokens of each model request. The default is 100, 20 of them cached, and 10.
    pub fn usage(mut self, input: u64, cached: u64, output: u64) -> Self {
        self.usage = Usage { input, cached, output };
        self
    }

    /// Writes the script as JSON, for a spawned mock to find through [`Script::VARIABLE`].
    ///
    /// # Errors
    ///
    /// The file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        std::fs::write(path, serde_json::to_vec(self)?)
    }

    pub(crate) fn take_reply(&mut self, message: &str) -> Option<Reply> {
        let index = self.rules.iter().position(|rule| message.contains(&rule.contains))?;
        let rule = &self.rules[index];
        Some(if rule.once { self.rules.remove(index).reply } else { rule.reply.clone() })
    }

    pub(crate) fn take_effect(&mut self, name: &str) -> Effect {
        match self.answers.get_mut(name) {
            None | Some(Answer { times: Some(0), .. }) => Effect::Normal,
            Some(answer) => {
                answer.times = answer.times.map(|left| left - 1);
                answer.with.clone()
            }
        }
    }
}

/// The kind of runtime.
impl Script {
    /// Behaves like this release. The default is [`Profile::Current`].
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profile = Some(profile);
        self
    }

    /// Reports this version, and behaves no differently.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Neither lists nor serves this action.
    pub fn without_action(mut self, action: impl Into<String>) -> Self {
        self.without_actions.push(action.into());
        self
    }

    /// Leaves a capability out of the handshake: `pushEvents`, `mcpServers`, `updateMcpServers`,
    /// `deferredMcpUpdates`, `mcpToolFilters`, `actions`, `personalChats`, `providerAccounts`,
    /// `credentials`, `presets` or `providers`. The methods behind `pushEvents` and `providers`
    /// go with them.
    pub fn without_capability(mut self, capability: impl Into<String>) -> Self {
        self.without_capabilities.push(capability.into());
        self
    }

    /// Sets these fields of a provider's status record; `null` removes the record.
    ///
    /// With `{"installed": false}`, the provider's turns fail as they do without its program.
    pub fn provider(mut self, provider: impl Into<String>, fields: Value) -> Self {
        self.providers.push((provider.into(), fields));
        self
    }

    /// Sets these fields of a model in the catalog, adding it if need be; `null` removes it.
    pub fn model(
        mut self,
        provider: impl Into<String>,
        id: impl Into<String>,
        fields: Value,
    ) -> Self {
        self.models.push((provider.into(), id.into(), fields));
        self
    }

    /// Keeps this many events for replay, in place of 10,000.
    pub fn ring_size(mut self, events: usize) -> Self {
        self.ring_size = events;
        self
    }

    /// Writes events to disk this long after they are emitted, in place of 100 ms.
    pub fn flush_delay(mut self, delay: Duration) -> Self {
        self.flush_delay = Some(delay);
        self
    }

    /// Writes a session's events to disk only when its history is read.
    pub fn never_flush(mut self) -> Self {
        self.flush_delay = None;
        self
    }

    /// Sets the length of the moments in which the runtime mishandles calls, in place of 10 ms.
    ///
    /// There are three: before a Codex turn has its id, between an interrupted turn's `done` and
    /// the reply to `interrupt`, and between `done` and the start of a queued message.
    pub fn lag(mut self, lag: Duration) -> Self {
        self.lag = Some(lag);
        self
    }

    /// Makes each moment of [`Script::lag`] last until
    /// [`Control::release`](crate::Control::release).
    pub fn hold_lags(mut self) -> Self {
        self.lag = None;
        self
    }
}

/// Faults.
impl Script {
    /// Overrides an action, such as `getSummary`, or a method, such as `ade/initialize`.
    pub fn answer(mut self, name: impl Into<String>, answer: Answer) -> Self {
        self.answers.insert(name.into(), answer);
        self
    }

    /// Writes to clients this many bytes at a time.
    pub fn trickle(mut self, bytes: usize) -> Self {
        self.trickle = Some(bytes);
        self
    }

    /// Crashes whenever it has answered a subscription to its events.
    pub fn crash_after_start(mut self) -> Self {
        self.crash_after_start = true;
        self
    }

    /// A spawned mock prints the reason to stderr and exits with the code before it listens.
    pub fn exit_at_start(mut self, code: u8, reason: impl Into<String>) -> Self {
        self.exit_at_start = Some((code, reason.into()));
        self
    }

    /// A spawned mock makes [`Reply::noise`] before it listens.
    pub fn noise_at_start(mut self, bytes: usize) -> Self {
        self.noise_at_start = bytes;
        self
    }

    /// A spawned mock waits this long before it listens.
    pub fn start_delay(mut self, delay: Duration) -> Self {
        self.start_delay = delay;
        self
    }

    /// A spawned mock ignores SIGTERM and `shutdown`, and starts a child in a process group of
    /// its own. That child ignores SIGTERM too, and ends by itself after five minutes.
    pub fn stubborn(mut self) -> Self {
        self.stubborn = true;
        self
    }
}
