//! The events of a conversation.
//!
//! A turn is a [`UserMessage`], a [`Status`] of started, any mix of [`Text`], [`Reasoning`] and
//! tool events, a closing `Status`, and [`Done`]. An [`Error`] does not end a turn.

mod conversation;
mod provider;
mod queue;
mod synthetic;
mod tools;
mod turn;
mod usage;

use std::borrow::Cow;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

pub use self::conversation::*;
pub use self::provider::*;
pub use self::queue::*;
pub use self::synthetic::*;
pub use self::tools::*;
pub use self::turn::*;
pub use self::usage::*;

macro_rules! events {
    ($($wire:literal => $variant:ident($payload:ident),)*) => {
        /// What happened. Each payload documents its event.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(tag = "type")]
        #[non_exhaustive]
        pub enum Event {
            $(
                #[doc = concat!("`", $wire, "`: see [`", stringify!($payload), "`].")]
                #[serde(rename = $wire)]
                $variant($payload),
            )*
            /// A type this version does not know. Its fields are in [`Envelope::json`].
            ///
            /// [`Envelope::json`]: crate::Envelope::json
            #[serde(untagged)]
            Unknown(UnknownEvent),
        }

        impl Event {
            /// The event's `type` as it is spelt on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $wire,)*
                    Self::Unknown(event) => &event.name,
                }
            }

            /// The turn this belongs to, if the runtime names one.
            pub fn turn_id(&self) -> Option<&str> {
                match self {
                    $(Self::$variant(event) => event.turn_id.as_deref(),)*
                    Self::Unknown(event) => event.turn_id.as_deref(),
                }
            }

            fn from_fields<'de, D: Deserializer<'de>>(name: &str, fields: D) -> Result<Self, D::Error> {
                match name {
                    $($wire => Deserialize::deserialize(fields).map(Self::$variant),)*
                    _ => Notice::deserialize(fields).map(|Notice { turn_id }| {
                        Self::Unknown(UnknownEvent { name: name.to_owned(), turn_id })
                    }),
                }
            }
        }
    };
}

events! {
    "user_message" => UserMessage(UserMessage),
    "text" => Text(Text),
    "reasoning" => Reasoning(Reasoning),
    "transcript_retraction" => TranscriptRetraction(TranscriptRetraction),
    "activity" => Activity(Activity),
    "plan" => Plan(Plan),
    "todo_update" => TodoUpdate(TodoUpdate),
    "system_notice" => SystemNotice(SystemNotice),
    "sources" => Sources(Sources),
    "prompt_suggestion" => PromptSuggestion(PromptSuggestion),
    "conversation_reset" => ConversationReset(ConversationReset),

    "tool_call" => ToolCall(ToolCall),
    "tool_result" => ToolResult(ToolResult),
    "tool_use_summary" => ToolUseSummary(ToolUseSummary),
    "command" => Command(Command),
    "file_change" => FileChange(FileChange),
    "web_search" => WebSearch(WebSearch),
    "subagent_started" => SubagentStarted(SubagentStarted),
    "subagent_progress" => SubagentProgress(SubagentProgress),
    "subagent_result" => SubagentResult(SubagentResult),
    "approval_request" => ApprovalRequest(ApprovalRequest),
    "pending_input_resolved" => PendingInputResolved(PendingInputResolved),

    "status" => Status(Status),
    "done" => Done(Done),
    "error" => Error(Error),
    "interrupt_receipt" => InterruptReceipt(InterruptReceipt),
    "turn_health" => TurnHealth(TurnHealth),
    "turn_recovery" => TurnRecovery(TurnRecovery),
    "api_retry" => ApiRetry(ApiRetry),
    "context_compact" => ContextCompact(ContextCompact),
    "model_handoff" => ModelHandoff(ModelHandoff),
    "session_meta_updated" => SessionMetaUpdated(SessionMetaUpdated),

    "user_message_resolution" => UserMessageResolution(UserMessageResolution),
    "queue_recovery" => QueueRecovery(QueueRecovery),
    "queue_reordered" => QueueReordered(QueueReordered),
    "command_lifecycle" => CommandLifecycle(CommandLifecycle),

    "tokens" => Tokens(Tokens),
    "codex_token_usage" => CodexTokenUsage(CodexTokenUsage),
    "context_usage" => ContextUsage(ContextUsage),

    "capabilities_changed" => CapabilitiesChanged(CapabilitiesChanged),
    "budget_exceeded" => BudgetExceeded(BudgetExceeded),
    "thread_continued" => ThreadContinued(ThreadContinued),
    "gap" => Gap(Gap),

    "subagent.started" => AgentStarted(AgentUpdate),
    "subagent.progress" => AgentProgress(AgentUpdate),
    "subagent.completed" => AgentCompleted(AgentUpdate),
    "structured_question" => StructuredQuestion(StructuredQuestion),
    "step_boundary" => StepBoundary(StepBoundary),
    "auto_approval_review" => AutoApprovalReview(AutoApprovalReview),
    "scheduled_work_update" => ScheduledWorkUpdate(ScheduledWorkUpdate),
    "turn_diff_summary" => TurnDiffSummary(TurnDiffSummary),
    "turn_diagnostics" => TurnDiagnostics(TurnDiagnostics),
    "completion_report" => CompletionReport(CompletionReport),
    "ade_card" => AdeCard(AdeCard),
    "delegation_state" => DelegationState(DelegationState),
    "claude_goal_updated" => ClaudeGoalUpdated(GoalUpdate),
    "claude_goal_cleared" => ClaudeGoalCleared(GoalUpdate),
    "codex_goal_updated" => CodexGoalUpdated(GoalUpdate),
    "codex_goal_cleared" => CodexGoalCleared(GoalUpdate),
    "codex_context_compaction" => CodexContextCompaction(ContextCompact),
    "codex_turn_stalled" => CodexTurnStalled(TurnHealth),
    "codex_turn_recovery" => CodexTurnRecovery(TurnRecovery),
    "codex_image_generation" => CodexImageGeneration(CodexImageGeneration),
    "codex_image_view" => CodexImageView(CodexImageView),
    "codex_sleep" => CodexSleep(CodexSleep),
    "codex_safety_buffering" => CodexSafetyBuffering(Notice),
    "codex_moderation_metadata" => CodexModerationMetadata(Notice),
    "codex_thread_deleted" => CodexThreadDeleted(Notice),
    "cloud_status" => CloudStatus(Notice),
    "cloud_artifact" => CloudArtifact(Notice),
    "mission_state" => MissionState(Notice),
    "mission_features" => MissionFeatures(Notice),
    "mission_progress" => MissionProgress(Notice),
}

impl Event {
    /// Whether this is a `done`, or the closing `status` just before one. It is true twice for
    /// most turns, so count turns by [`Event::Done`].
    pub fn ends_turn(&self) -> bool {
        use TurnStatus::{Completed, Failed, Interrupted};
        matches!(
            self,
            Self::Done(_)
                | Self::Status(Status { turn_status: Completed | Interrupted | Failed, .. })
        )
    }
}

/// An event of a type that this version does not know. Read the type with [`Event::as_str`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnknownEvent {
    #[serde(rename = "type")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: Option<String>,
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(EventVisitor)
    }
}

struct EventVisitor;

impl<'de> Visitor<'de> for EventVisitor {
    type Value = Event;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a string `type`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Event, A::Error> {
        #[derive(Deserialize)]
        struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

        // The runtime writes `type` first, so the payload is usually decoded in the same pass.
        let mut fields = Map::new();
        while let Some(Word(key)) = map.next_key()? {
            if key != "type" {
                fields.insert(key.into_owned(), map.next_value()?);
                continue;
            }
            let Word(name) = map.next_value()?;
            let rest = MapAccessDeserializer::new(map);
            if fields.is_empty() {
                return Event::from_fields(&name, rest);
            }
            fields.extend(Map::deserialize(rest)?);
            return reordered(&name, fields).map_err(A::Error::custom);
        }
        Err(A::Error::missing_field("type"))
    }
}

/// Reads an event again with its `type` first, so that the payloads' code serves one kind of input.
fn reordered(name: &str, fields: Map<String, Value>) -> serde_json::Result<Event> {
    #[derive(Serialize)]
    struct Ordered<'a> {
        r#type: &'a str,
        #[serde(flatten)]
        fields: Map<String, Value>,
    }
    serde_json::from_str(&serde_json::to_string(&Ordered { r#type: name, fields })?)
}
