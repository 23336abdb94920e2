//! What a scenario runs on: a runtime and a provider.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;

/// A program that speaks the runtime's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// The mock, behaving as runtime 1.2.77.
    MockOld,
    /// The mock, behaving as a runtime in the supported range.
    MockCurrent,
    /// Runtime 1.2.77 itself, with the real provider and the scripted model.
    Real,
}

impl Runtime {
    /// Every runtime, quickest first.
    pub const ALL: [Self; 3] = [Self::MockOld, Self::MockCurrent, Self::Real];

    /// Its name in a scenario's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::MockOld => "mock-1.2.77",
            Self::MockCurrent => "mock-current",
            Self::Real => "real",
        }
    }
}

/// A coding agent that the runtime drives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// Codex, which speaks the Responses API.
    Codex,
    /// Claude Code, which speaks the Messages API.
    Claude,
    /// OpenCode, which speaks Chat Completions.
    OpenCode,
}

impl Agent {
    /// Every agent, quickest first.
    pub const ALL: [Self; 3] = [Self::Codex, Self::Claude, Self::OpenCode];

    /// Its provider name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claude",
            Self::OpenCode => "opencode",
        }
    }

    /// The catalog id of the model that the lab uses with it.
    pub const fn model_id(self) -> &'static str {
        match self {
            Self::Codex => "openai/gpt-5.5",
            Self::Claude => "anthropic/claude-sonnet-5",
            Self::OpenCode => "opencode/ollama/lab-model",
        }
    }
}

/// One runtime with one agent. It prints and parses as `real::codex`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend {
    /// The runtime.
    pub runtime: Runtime,
    /// The agent.
    pub agent: Agent,
}

impl Backend {
    /// The real runtime with this agent.
    pub fn real(agent: Agent) -> Self {
        Self { runtime: Runtime::Real, agent }
    }

    /// Whether this is the real runtime.
    pub fn is_real(self) -> bool {
        self.runtime == Runtime::Real
    }

    /// Whether this is 1.2.77, real or mocked, which lacks the newer actions.
    pub fn is_old(self) -> bool {
        self.runtime != Runtime::MockCurrent
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.runtime.name(), self.agent.name())
    }
}

impl FromStr for Backend {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        Backends::ALL.iter().find(|backend| backend.to_string() == name).with_context(|| {
            let names: Vec<_> = Backends::ALL.iter().map(|backend| backend.to_string()).collect();
            format!("there is no backend {name:?}; choose one of {}", names.join(", "))
        })
    }
}

/// A set of backends, such as `Backends::REAL.only(&[Agent::Codex])`.
#[derive(Clone, Copy, Debug)]
pub struct Backends {
    runtimes: &'static [Runtime],
    agents: &'static [Agent],
}

impl Backends {
    /// Both mock profiles and the real runtime.
    pub const ALL: Self = Self::of(&Runtime::ALL);
    /// The real runtime.
    pub const REAL: Self = Self::of(&[Runtime::Real]);
    /// Both mock profiles.
    pub const MOCKS: Self = Self::of(&[Runtime::MockOld, Runtime::MockCurrent]);
    /// The mock's current profile.
    pub const CURRENT: Self = Self::of(&[Runtime::MockCurrent]);

    /// These runtimes, each with every agent.
    pub const fn of(runtimes: &'static [Runtime]) -> Self {
        Self { runtimes, agents: &Agent::ALL }
    }

    /// The same runtimes with these agents alone.
    pub const fn only(self, agents: &'static [Agent]) -> Self {
        Self { agents, ..self }
    }

    /// Each backend of the set.
    pub fn iter(self) -> impl Iterator<Item = Backend> {
        self.runtimes.iter().flat_map(move |&runtime| {
            self.agents.iter().map(move |&agent| Backend { runtime, agent })
        })
    }
}
