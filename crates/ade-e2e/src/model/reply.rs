//! What the model does about a request.

use ade_mock::{Cue, Delta};
use serde_json::{Value, json};

use super::Request;
use crate::Agent;

pub(super) type Deltas = Box<dyn Iterator<Item = Delta> + Send>;

pub(super) enum Reply {
    Text(Deltas),
    Think,
    /// Waits for a release after the first delta.
    Hold(Deltas),
    Call(Call),
    /// A message, and then the other reply in the same response.
    Preceded(String, Box<Reply>),
    Fail(u16),
}

pub(super) struct Call {
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    pub(super) arguments: Value,
}

impl Reply {
    pub(super) fn say(text: &str) -> Self {
        Self::Text(Box::new(std::iter::once(Delta::new(text))))
    }

    /// The message that comes first, if there is one, and the rest.
    pub(super) fn split(self) -> (Option<Self>, Self) {
        match self {
            Self::Preceded(first, rest) => (Some(Self::say(&first)), *rest),
            only => (None, only),
        }
    }

    fn call(request: &Request, name: &str, arguments: Value) -> Self {
        // Codex keeps these behind a search, as it does MCP tools.
        if let Some((namespace, name)) = name.split_once('.') {
            return Self::Call(Call {
                name: name.into(),
                namespace: Some(namespace.into()),
                arguments,
            });
        }
        if !request.offers(name) {
            return Self::say(&format!("No tool {name} was offered."));
        }
        Self::Call(Call { name: name.into(), namespace: None, arguments })
    }

    pub(super) fn to_side_request(request: &Request) -> Self {
        const TITLE: &str = "Scripted conversation";
        let status = json!({"chatTitle": TITLE, "laneName": "Lab", "statusLine": "Answered"});
        if request.offers("StructuredOutput") && request.tool_output.is_none() {
            Self::call(request, "StructuredOutput", status)
        } else if request.message().contains("statusLine") {
            Self::say(&status.to_string())
        } else {
            Self::say(TITLE)
        }
    }

    pub(super) fn to_tool_output(output: &str) -> Self {
        Self::say(&format!("{}{}", Cue::TOOL_SAID, output.trim()))
    }

    pub(super) fn to_cue(cue: Cue, request: &Request) -> Self {
        let earlier = request.messages.split_last().map_or(&[][..], |(_, earlier)| earlier);
        if let Some(deltas) = cue.deltas(earlier) {
            // The runtime joins deltas that reach it together, and no pause is sure to part them.
            return if cue == Cue::Split { Self::Hold(deltas) } else { Self::Text(deltas) };
        }
        match cue {
            Cue::Think => Self::Think,
            Cue::Hold => {
                Self::Hold(Box::new([Cue::HOLDING, Cue::RELEASED].map(Delta::new).into_iter()))
            }
            Cue::Fail(status) => Self::Fail(status),
            Cue::Shell(command) => shell(request, &command, "use_default"),
            Cue::Escalate(command) => shell(request, &command, "require_escalated"),
            Cue::Tool(server, tool, arguments) if server == "builtin" => {
                Self::call(request, &tool, arguments)
            }
            Cue::Tool(server, tool, arguments) => mcp(request, &server, tool, arguments),
            Cue::Question => question(request),
            unknown => Self::say(&format!("The scripted model cannot play {unknown:?}.")),
        }
    }
}

fn shell(request: &Request, command: &str, codex_sandbox: &str) -> Reply {
    const WHY: &str = "A scripted command";
    let arguments = json!({"command": command, "description": WHY});
    match request.agent {
        Agent::Codex => {
            let mut arguments = json!({"cmd": command, "sandbox_permissions": codex_sandbox});
            if codex_sandbox != "use_default" {
                arguments["justification"] = WHY.into();
            }
            Reply::call(request, "exec_command", arguments)
        }
        Agent::Claude => {
            let in_background = command.strip_suffix(" &").map(
                |command| json!({"command": command, "description": WHY, "run_in_background": true}),
            );
            Reply::call(request, "Bash", in_background.unwrap_or(arguments))
        }
        Agent::OpenCode => Reply::call(request, "bash", arguments),
    }
}

fn mcp(request: &Request, server: &str, tool: String, arguments: Value) -> Reply {
    match request.agent {
        // Codex keeps MCP tools behind a search, but runs one that is named outright.
        Agent::Codex => {
            let namespace = Some(format!("mcp__{}", server.replace('-', "_")));
            Reply::Call(Call { name: tool.replace('-', "_"), namespace, arguments })
        }
        Agent::Claude => Reply::call(request, &format!("mcp__{server}__{tool}"), arguments),
        Agent::OpenCode => Reply::call(request, &format!("{server}_{tool}"), arguments),
    }
}

fn question(request: &Request) -> Reply {
    let options = Cue::CHOICES.map(|choice| json!({"label": choice, "description": choice}));
    let mut question = json!({"question": Cue::QUESTION, "header": "Colour", "options": options});
    let tool = match request.agent {
        Agent::Codex => {
            question["id"] = "colour".into();
            "request_user_input"
        }
        Agent::Claude => {
            question["multiSelect"] = false.into();
            "AskUserQuestion"
        }
        Agent::OpenCode => "question",
    };
    Reply::call(request, tool, json!({"questions": [question]}))
}
