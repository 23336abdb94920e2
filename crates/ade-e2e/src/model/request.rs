//! A request to the model, read the same way whichever API it came through.

use serde_json::Value;

use crate::Agent;

/// How the texts begin that a provider adds to the user's side of a conversation.
const NOT_THE_USER: &[&str] = &[
    "<system-reminder>",
    "<environment_context>",
    "<turn_aborted>",
    "<image",
    "</image>",
    "# AGENTS.md instructions",
    "[Request interrupted by user",
    "[Image",
    "[File attached:",
];

/// How the prompts begin with which the runtime or a provider asks on its own account.
const SIDE_PROMPTS: &[&str] = &[
    "You write a short status line",
    "You name the visible metadata",
    "This is a long-running coding thread",
    "You title software development chat sessions",
    "Write a concise title",
    "Write a final concise title",
    "Generate a title for this conversation",
    "[SUGGESTION MODE:",
];

/// How the runtime begins when it puts the conversation so far in front of the message: after a
/// switch of provider, and for Codex and OpenCode after a restart.
const REPLAYS: &[&str] =
    &["Full prior transcript (verbatim replay", "System context (ADE continuity"];

/// What the runtime appends to a message with attachments, for OpenCode.
const ATTACHMENT_LIST: &str = "\n\nAttached context:\n";

/// A request that the scripted model received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Who sent it, going by the API it used.
    pub agent: Agent,
    /// The model it named.
    pub model: String,
    /// The user's messages, oldest first, without what the provider adds.
    pub messages: Vec<String>,
    /// Those that are not part of a replay, which also lists messages that are still queued.
    pub(super) said: Vec<String>,
    /// The output of the tool call that this request follows up, if it does.
    pub tool_output: Option<String>,
    /// The names of the tools on offer. Codex does not list MCP tools.
    pub tools: Vec<String>,
    /// How many images the conversation holds.
    pub images: usize,
    /// The whole request.
    pub body: Value,
}

impl Request {
    pub(super) fn read(agent: Agent, body: Value) -> Self {
        let name = |tool: &Value| {
            tool["name"].as_str().or(tool["function"]["name"].as_str()).map(Into::into)
        };
        let mut request = Self {
            agent,
            model: body["model"].as_str().unwrap_or_default().into(),
            messages: Vec::new(),
            said: Vec::new(),
            tool_output: None,
            tools: items(&body["tools"]).iter().filter_map(name).collect(),
            images: 0,
            body: Value::Null,
        };
        for item in items(&body["input"]).iter().chain(items(&body["messages"])) {
            match (item["role"].as_str(), item.get("output")) {
                (Some("user"), _) => {
                    for (index, part) in items(&item["content"]).iter().enumerate() {
                        // OpenCode puts attached files after the message, as unmarked text.
                        if agent != Agent::OpenCode || index == 0 || part["type"] != "text" {
                            request.hear(part);
                        }
                    }
                }
                (Some("tool"), _) => request.tool_output = Some(text(&item["content"])),
                (None, Some(output)) => request.tool_output = Some(codex_output(&text(output))),
                _ => {}
            }
        }
        Self { body, ..request }
    }

    fn hear(&mut self, part: &Value) {
        match part["type"].as_str() {
            Some("tool_result") => self.tool_output = Some(text(&part["content"])),
            Some("image" | "input_image" | "image_url") => self.images += 1,
            _ => self.hear_text(text(part).trim()),
        }
    }

    fn hear_text(&mut self, said: &str) {
        let mut said = said.split_once(ATTACHMENT_LIST).map_or(said, |(said, _)| said);
        if said.is_empty() || NOT_THE_USER.iter().any(|start| said.starts_with(start)) {
            return;
        }
        let (recap, own) = ade_mock::split_recap(said);
        self.messages.extend(recap);
        said = own;
        if REPLAYS.iter().any(|start| said.starts_with(start)) {
            // Codex gets the replay as a part of its own.
            let joined = said.rsplit_once("\n\n").filter(|_| self.agent != Agent::Codex);
            let (replay, message) = joined.unwrap_or((said, ""));
            let after_restart = replay.lines().filter_map(|line| line.strip_prefix("User: "));
            let turns = replay.split("\n[user]\n").skip(1);
            let after_switch = turns.filter_map(|turn| turn.split("\n[").next()).map(str::trim);
            for earlier in after_switch.chain(after_restart) {
                // The provider may know it already, and a replay may list it twice.
                if !self.messages.iter().any(|known| known == earlier) {
                    self.messages.push(earlier.into());
                }
            }
            said = message;
        }
        if !said.is_empty() {
            self.messages.push(said.into());
            self.said.push(said.into());
        }
        self.tool_output = None;
    }

    /// The newest message of the user.
    pub fn message(&self) -> &str {
        self.messages.last().map_or("", String::as_str)
    }

    /// Whether any string in the request contains the text: instructions, files and tools too.
    pub fn contains(&self, text: &str) -> bool {
        fn search(value: &Value, text: &str) -> bool {
            match value {
                Value::String(string) => string.contains(text),
                Value::Array(values) => values.iter().any(|value| search(value, text)),
                Value::Object(fields) => fields.values().any(|value| search(value, text)),
                _ => false,
            }
        }
        search(&self.body, text)
    }

    /// Whether it asks for a title, a status line or a suggestion, and so is no part of a turn.
    pub(super) fn is_side(&self) -> bool {
        let asks = |message: &String| SIDE_PROMPTS.iter().any(|start| message.starts_with(start));
        self.messages.iter().any(asks)
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|offered| offered == tool)
    }
}

/// Content is a list of parts, or one part by itself.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn text(content: &Value) -> String {
    let parts = items(content).iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
    parts.collect::<Vec<_>>().join("\n")
}

/// Codex heads a tool's output with timings, which would make every reply differ.
fn codex_output(output: &str) -> String {
    output.split_once("\nOutput:").map_or(output, |(_, output)| output.trim_start()).into()
}
