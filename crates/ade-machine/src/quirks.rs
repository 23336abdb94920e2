//! What differs between providers and between runtimes, and what only their wording tells.

use std::time::Duration;

use ade_protocol::Envelope;
use ade_protocol::action::{PendingInputs, RespondToInput};
use ade_protocol::config::{Provider, ToolFilter};
use ade_protocol::event::{ScheduledWorkUpdate, SystemNotice, ToolCall, ToolResult, UserMessage};
use ade_protocol::method::Handshake;

/// How a provider behaves under the runtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quirks {
    /// The runtime stores its queue, and a successor runs that after the next turn.
    pub stores_queue: bool,
    /// An interrupt that comes before it has begun to work overtakes the message, which it then
    /// answers all the same.
    pub misses_early_interrupt: bool,
    /// The runtime goes on reading an interrupted turn after its `done`, and no event marks the
    /// end. A turn begun sooner can get its text, or fail and lose the queue.
    pub winds_up: bool,
    /// Its turns go by steps. The runtime can drop a step's text, and can take a subagent that has
    /// ended for a new one, whose end it then awaits for good.
    pub has_steps: bool,
    /// Its session ends with its process, which the runtime ends a little after it has idled so long.
    pub forgets_after: Option<Duration>,
    /// The runtime echoes a message before it waits for the provider to start, so one with no echo
    /// has not arrived.
    pub echoes_at_once: bool,
    /// It gives each turn its id, so a start that has one shows that it runs.
    pub names_turns: bool,
    /// It can be kept to a list of a server's tools.
    pub takes_allowed_tools: bool,
    /// Some of them can be hidden from it.
    pub takes_denied_tools: bool,
    /// Only some runtimes have it. The others would take its name, and run the turn on Claude.
    pub is_new: bool,
    /// It takes a queued message that is handed to the running turn, and never reads it.
    pub loses_dispatched: bool,
    /// Its last turn can be taken back.
    pub rolls_back: bool,
    /// It lists a server's tools again when told to, unless it found no server at its start.
    pub relists_tools: bool,
    /// One process serves many threads.
    pub shares_process: bool,
    /// It gives a figure for what it has cost, by list prices.
    pub estimates_cost: bool,
    /// The variable that it gives to its commands and to no server. The others run their commands
    /// in the launchers' shell, which marks them.
    pub command_variable: Option<&'static str>,
    /// The longest message that it takes, in UTF-16 units.
    pub longest_message: Option<usize>,
    /// What becomes of its own commands.
    pub commands: Commands,
    /// The beginnings of those that would change its settings for good, begin turns that nobody sees, or never end.
    pub unruly_commands: &'static [&'static str],
}

/// What runtime 1.2.77 does with a message that is one of a provider's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commands {
    /// Nothing is known against it.
    Run,
    /// The model gets each as text.
    None,
    /// After its restart or a switch of provider, it puts earlier turns in front of the first message,
    /// which is then text.
    NotFirst,
    /// It drops the events of the turn that does the work, unless the provider has just resumed its
    /// session.
    Unseen,
}

impl Quirks {
    const NONE: Self = Self {
        stores_queue: false,
        misses_early_interrupt: false,
        winds_up: false,
        has_steps: false,
        forgets_after: None,
        echoes_at_once: false,
        names_turns: false,
        takes_allowed_tools: false,
        takes_denied_tools: false,
        is_new: false,
        loses_dispatched: false,
        rolls_back: false,
        relists_tools: false,
        shares_process: false,
        estimates_cost: false,
        command_variable: None,
        longest_message: None,
        commands: Commands::Run,
        unruly_commands: &[],
    };
    /// For one that has not been observed. Each of these costs a wait, where its lack loses a message.
    const CAREFUL: Self =
        Self { stores_queue: true, misses_early_interrupt: true, winds_up: true, ..Self::NONE };

    /// The table.
    pub fn of(provider: &Provider) -> Self {
        match provider {
            Provider::Claude => Self {
                echoes_at_once: true,
                takes_denied_tools: true,
                rolls_back: true,
                relists_tools: true,
                estimates_cost: true,
                commands: Commands::NotFirst,
                unruly_commands: &["/output-style"],
                ..Self::CAREFUL
            },
            Provider::Codex => Self {
                echoes_at_once: true,
                names_turns: true,
                takes_allowed_tools: true,
                takes_denied_tools: true,
                rolls_back: true,
                command_variable: Some("CODEX_THREAD_ID"),
                longest_message: Some(1 << 20),
                commands: Commands::Unseen,
                unruly_commands: &["/fast", "/goal", "/plan", "/review"],
                ..Self::NONE
            },
            Provider::OpenCode => Self {
                misses_early_interrupt: true,
                has_steps: true,
                loses_dispatched: true,
                forgets_after: Some(Duration::from_secs(55)),
                relists_tools: true,
                shares_process: true,
                commands: Commands::None,
                ..Self::NONE
            },
            Provider::Cursor | Provider::Droid | Provider::Pi => Self::CAREFUL,
            _ => Self {
                forgets_after: Some(Duration::from_secs(170)),
                is_new: true,
                ..Self::CAREFUL
            },
        }
    }

    /// Whether the provider keeps this filter on a runtime with these `features`.
    pub fn keeps(&self, filter: &ToolFilter, features: Features) -> bool {
        let keeps = |list: &[String], can: bool| list.is_empty() || (can && features.filters_tools);
        keeps(&filter.allowed, self.takes_allowed_tools)
            && keeps(&filter.denied, self.takes_denied_tools)
    }
}

/// What a runtime says in its handshake that it can do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Features {
    /// It lists open requests. Otherwise only events show them.
    pub lists_requests: bool,
    /// It takes answers to questions.
    pub answers_questions: bool,
    /// It pushes its events. Otherwise they are polled.
    pub pushes_events: bool,
    /// It says that it cannot give a thread MCP servers.
    pub refuses_servers: bool,
    /// It can replace a thread's MCP servers.
    pub replaces_servers: bool,
    /// It takes a server's lists of allowed and denied tools. Otherwise it drops them.
    pub filters_tools: bool,
    /// It lets a thread name an account, a key or a preset. Otherwise it drops those.
    pub has_accounts: bool,
    /// It can look for the providers' programs.
    pub probes_providers: bool,
    /// It is a mock, which is told all that a runtime with launchers would be.
    pub is_scripted: bool,
}

impl Features {
    /// The table.
    pub fn of(handshake: &Handshake) -> Self {
        let (all, chats) =
            (&handshake.capabilities, handshake.capabilities.personal_chats.as_ref());
        Self {
            lists_requests: all.lists::<PendingInputs>() == Some(true),
            answers_questions: all.lists::<RespondToInput>() == Some(true),
            pushes_events: chats.is_some_and(|chats| chats.push_events),
            refuses_servers: chats.is_some_and(|chats| !chats.mcp_servers),
            replaces_servers: chats.is_some_and(|chats| chats.update_mcp_servers),
            filters_tools: chats.is_some_and(|chats| chats.mcp_tool_filters),
            has_accounts: all.providers.capabilities,
            probes_providers: all.providers.status,
            is_scripted: all.scripted,
        }
    }
}

/// Whether an error has the words with which the runtime refuses a message because a turn runs.
pub(crate) fn is_busy_refusal(message: &str) -> bool {
    let beginnings = ["Turn already active", "Turn is already active", "A turn is already active"];
    beginnings.iter().any(|beginning| message.starts_with(beginning))
}

/// Whether Codex has refused a steer because its turn has ended, and the `done` is on its way.
pub(crate) fn is_late_steer(refusal: &str) -> bool {
    refusal.contains("no active turn")
}

/// Whether the runtime has refused a page of a transcript because its last row is too long.
pub fn is_long_row(refusal: &str) -> bool {
    refusal.contains("chat_history_row_too_large")
}

/// The row that newer runtimes leave out of a page instead, if this stands in its place.
pub fn omitted_row(envelope: &Envelope) -> Option<OmittedRow> {
    let ade_protocol::Event::SystemNotice(notice) = envelope.event() else { return None };
    if notice.status.as_deref() != Some("history_row_omitted") {
        return None;
    }
    let json = serde_json::from_str::<serde_json::Value>(envelope.json()).unwrap_or_default();
    let places = ["/event/omittedRow/offset", "/omittedRow/offset"];
    Some(OmittedRow { offset: places.iter().find_map(|place| json.pointer(place)?.as_u64()) })
}

/// A row that is too long for a page.
#[derive(Debug, Clone, Copy)]
pub struct OmittedRow {
    /// Where it begins in the transcript, if the runtime says.
    pub offset: Option<u64>,
}

/// Whether a page was refused only because the transcript was rewritten while it was read.
pub fn is_torn_read(refusal: &str) -> bool {
    refusal.contains("chat_history_changed_during_read")
}

/// Whether the runtime fetches a provider's program, before it can begin the turn.
pub(crate) fn is_download(notice: &SystemNotice) -> bool {
    notice.status.as_deref() == Some("agent_download")
}

/// Why the runtime has begun a turn by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    /// A usage limit that had stopped the last one has been lifted.
    AfterUsageLimit,
    /// The end of its predecessor had cut the last one off.
    AfterRestart,
    /// The agent has asked it to.
    Scheduled,
}

/// `None` for a client's message.
pub fn wake_of(echo: &UserMessage) -> Option<Wake> {
    let wake = echo.metadata.get("scheduledWake").filter(|wake| !wake.is_null())?;
    Some(match wake["scheduleId"].as_str().and_then(|id| id.split_once(':')) {
        Some(("auto-resume", _)) => Wake::AfterUsageLimit,
        Some(("update-resume", _)) => Wake::AfterRestart,
        _ => Wake::Scheduled,
    })
}

/// A little less than any provider waits for a silent server.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(50);

/// Whether the provider has stopped waiting for an MCP call. It tells only the model, and goes on.
pub(crate) fn is_cut_off(call: &ToolResult, waited: Duration) -> bool {
    // Any tool can have these words of its own. A Rust tool is never silent for so long.
    let is_silence = |words: &str| {
        waited >= SHORTEST_PATIENCE
            && words == "The operation timed out."
            && !["mcp__host__", "host_", "webfetch"].iter().any(|it| call.tool.starts_with(it))
    };
    if call.mcp.is_some() {
        let of_codex = call.result["message"].as_str();
        return of_codex.is_some_and(|words| words.contains("timed out awaiting tools/call"));
    }
    if call.tool.starts_with("mcp__") {
        let of_claude = call.structured.as_str().and_then(|it| it.strip_prefix("Error: "));
        let limits = ["\" timed out after ", "\" sent no response or progress for "];
        return of_claude.is_some_and(|words| {
            is_silence(words)
                || (words.starts_with("MCP server \"")
                    && limits.iter().any(|it| words.contains(it)))
        });
    }
    let of_opencode = call.result["error"].as_str();
    of_opencode.is_some_and(|it| it == "MCP error -32001: Request timed out" || is_silence(it))
}

/// Claude sends the text left over from an interrupted turn as a turn of its own.
pub(crate) fn is_leftover(turn_id: &str) -> bool {
    turn_id.starts_with("claude-idle-")
}

/// Whether Claude is asked to run a command as a task that outlives the call.
pub(crate) fn begins_background_task(call: &ToolCall) -> bool {
    call.tool == "Bash" && call.args["run_in_background"] == true
}

/// Whether an update is of a background task that has not ended.
pub(crate) fn is_running_task(work: &ScheduledWorkUpdate) -> bool {
    work.kind == "background_task" && work.status == "running"
}

/// The runtime completes `/compact` before the turn that does the work has started.
pub fn is_compaction(command: &str) -> bool {
    command.trim().starts_with("/compact")
}

/// Codex runs these in a turn that the runtime does not follow.
pub fn is_shell_command(command: &str) -> bool {
    let command = command.trim().to_lowercase();
    command.starts_with('!') || command.starts_with("/shell")
}

/// Whether a title is the one that the runtime gives to every thread of a provider.
pub fn is_placeholder_title(title: &str, provider: &Provider) -> bool {
    [format!("{provider} chat"), "ai chat".into()].contains(&title.to_lowercase())
}

/// What a notice says of a queued message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueNews {
    Delivering,
    Cancelled,
    CancelledByFailure,
    CancelledByInterrupt,
    SessionEnded,
}

const SESSION_ENDED: &str = "its session has ended";

pub(crate) fn queue_news(notice: &SystemNotice) -> Option<(&str, QueueNews)> {
    let Some(id) = notice.cancelled_steer() else {
        return Some((notice.delivering_steer()?, QueueNews::Delivering));
    };
    let news = match &notice.message {
        message if message.contains(SESSION_ENDED) => QueueNews::SessionEnded,
        message if message.contains("failed") => QueueNews::CancelledByFailure,
        message if message.contains("interrupted") => QueueNews::CancelledByInterrupt,
        _ => QueueNews::Cancelled,
    };
    Some((id, news))
}

/// The notice that a message has left the queue unread, worded so that every fold takes it as that.
pub(crate) fn cancellation(steer_id: String, why: &str) -> SystemNotice {
    let mut notice = SystemNotice::default();
    notice.notice_kind = "info".into();
    (notice.steer_id, notice.message) =
        (Some(steer_id), format!("Queued message cancelled: {why}"));
    notice
}

/// The same for one that waited in a session that the key has left. Its sender sends it again.
pub fn end_with_session(steer_id: String) -> SystemNotice {
    cancellation(steer_id, SESSION_ENDED)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_providers_limit_is_told_from_a_tools_own_failure() {
        let silence = "The operation timed out.";
        let of_codex = "tool call error: tool call failed for `crm/look`\n\nCaused by:\n    \
                        timed out awaiting tools/call after 2s";
        let claude = |tool, words| json!({"tool": tool, "structured": format!("Error: {words}")});
        let codex = |result| json!({"mcp": {"server": "crm", "tool": "look"}, "result": result});
        let opencode = |tool, words| json!({"tool": tool, "result": {"error": words}});
        for (call, is_cut) in [
            (claude("mcp__crm__look", silence), true),
            (claude("mcp__crm__look", "The database timed out after 5s"), false),
            (claude("mcp__host__look", silence), false),
            (claude("WebFetch", silence), false),
            (codex(json!({"message": of_codex})), true),
            (codex(json!({"content": [{"type": "text", "text": of_codex}]})), false),
            (opencode("crm_look", "MCP error -32001: Request timed out"), true),
            (opencode("host_look", silence), false),
        ] {
            let result = serde_json::from_value(call.clone()).unwrap();
            assert_eq!(is_cut_off(&result, SHORTEST_PATIENCE), is_cut, "{call}");
        }
    }

    #[test]
    fn a_tools_own_timeout_is_no_cut() {
        let mut call = ToolResult::default();
        call.result = serde_json::json!({"error": "The operation timed out."});
        let after = |seconds| is_cut_off(&call, Duration::from_secs(seconds));
        assert_eq!([after(5), after(300)], [false, true]);
    }
}
