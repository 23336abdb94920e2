//! What the user and the model say.

use serde_json::Value;

use crate::config::Attachment;

payloads! {
    /// A message of the user's. A steer is repeated once for each state, under one `steer_id`.
    pub struct UserMessage {
        /// What the model is given.
        pub text: String,
        /// What to show in place of `text`.
        pub display_text: Option<String>,
        /// The runtime's id for the message.
        pub message_id: Option<String>,
        /// The files sent with it.
        pub attachments: Vec<Attachment>,
        /// Set if the message is a steer.
        pub steer_id: Option<String>,
        /// How far a steer has got.
        pub delivery_state: Option<DeliveryState>,
        /// Whether the running turn took it in.
        pub processed: Option<bool>,
        /// What the sender attached for itself. The model never sees it.
        pub metadata: Value,
    }

    /// The next piece of the reply. No event repeats the whole text: append these.
    pub struct Text {
        /// The piece.
        pub text: String,
        /// The message it extends. A turn that uses tools has several.
        pub message_id: Option<String>,
        /// The provider's id for that message.
        pub item_id: Option<String>,
        /// Whether this is narration or the answer, where the provider tells them apart.
        pub phase: Option<TextPhase>,
        /// When the provider produced it.
        pub origin_timestamp: Option<String>,
    }

    /// The next piece of the model's reasoning.
    pub struct Reasoning {
        /// The piece.
        pub text: String,
        /// The block it extends.
        pub item_id: Option<String>,
        /// The part of that block it extends.
        pub summary_index: Option<u64>,
    }

    /// Messages that the provider has taken back. Remove them from view.
    pub struct TranscriptRetraction {
        /// The `message_id` of each.
        pub message_ids: Vec<String>,
        /// Why.
        pub reason: Option<RetractionReason>,
        /// The message that stands in their place.
        pub replacement_message_id: Option<String>,
    }

    /// What the agent is busy with, for a status line.
    pub struct Activity {
        /// The kind of work.
        pub activity: ActivityKind,
        /// The same in words.
        pub detail: Option<String>,
        /// Whether the provider is trying a failed request again.
        pub provider_retry: bool,
    }

    /// The agent's plan.
    pub struct Plan {
        /// Its steps, in order.
        pub steps: Vec<PlanStep>,
        /// The reasons for it.
        pub explanation: Option<String>,
        /// The plan this updates.
        pub item_id: Option<String>,
        /// How far the plan itself is written.
        pub state: Option<PlanState>,
        /// Its text so far, while it is being written.
        pub streaming_text: Option<String>,
    }

    /// The agent's whole to-do list.
    pub struct TodoUpdate {
        /// Its entries.
        pub items: Vec<Todo>,
    }

    /// A remark of the runtime's.
    pub struct SystemNotice {
        /// Its subject.
        pub notice_kind: NoticeKind,
        /// The remark.
        pub message: String,
        /// How much it matters.
        pub severity: Option<Severity>,
        /// A state that goes with the subject.
        pub status: Option<String>,
        /// More on it, as text or an object.
        pub detail: Value,
        /// The queued message it is about.
        pub steer_id: Option<String>,
    }

    /// What the reply cites.
    pub struct Sources {
        /// The citations.
        pub sources: Vec<Source>,
    }

    /// What the user might say next. Never stored.
    pub struct PromptSuggestion {
        /// The suggested message.
        pub suggestion: String,
    }

    /// The provider has begun a new conversation.
    pub struct ConversationReset {
        /// The provider's id for it.
        pub new_conversation_id: String,
    }
}

impl UserMessage {
    /// The member of a message's `metadata` that has its sender's id.
    #[doc(hidden)]
    pub const ID_FIELD: &str = "adeSdkMessageId";

    /// The id that its sender gave it, if any.
    pub fn given_id(&self) -> Option<&str> {
        self.metadata[Self::ID_FIELD].as_str()
    }

    /// Whether it begins a turn, as opposed to waiting for one or joining one.
    #[doc(hidden)]
    pub fn begins_turn(&self) -> bool {
        self.steer_id.is_none()
            || matches!(self.delivery_state, None | Some(DeliveryState::Delivered))
    }

    /// The text to show to a person.
    pub fn shown_text(&self) -> &str {
        self.display_text.as_deref().unwrap_or(&self.text)
    }
}

impl Text {
    /// Whether it is known to be of another part of the reply than text of this `phase`.
    pub(crate) fn leaves(&self, phase: &Option<TextPhase>) -> bool {
        self.phase.is_some() && phase.is_some() && self.phase != *phase
    }
}

impl SystemNotice {
    /// The id of the queued message that this reports as cancelled.
    pub fn cancelled_steer(&self) -> Option<&str> {
        self.steer_if_it_says("cancelled")
    }

    /// The id of the queued message that is being taken from the queue.
    #[doc(hidden)]
    pub fn delivering_steer(&self) -> Option<&str> {
        self.steer_if_it_says("delivering")
    }

    /// Only the wording tells what became of the message.
    fn steer_if_it_says(&self, word: &str) -> Option<&str> {
        self.steer_id.as_deref().filter(|_| self.message.to_lowercase().contains(word))
    }
}

records! {
    /// One step of a [`Plan`].
    pub struct PlanStep {
        /// What is to be done.
        pub text: String,
        /// How far it has got.
        pub status: StepStatus,
        /// The provider's word for its urgency.
        pub priority: Option<String>,
        /// Whether it was dropped.
        pub cancelled: bool,
    }

    /// One entry of a [`TodoUpdate`].
    pub struct Todo {
        /// Its id within the list.
        pub id: String,
        /// What is to be done.
        pub description: String,
        /// How far it has got.
        pub status: StepStatus,
        /// The wording to show while it is in progress.
        pub active_form: Option<String>,
        /// Whether it was dropped.
        pub cancelled: bool,
    }

    /// A page or file that the agent found or cites.
    pub struct Source {
        /// What sort of source it is.
        pub kind: Option<String>,
        /// Its address.
        pub url: Option<String>,
        /// Its title.
        pub title: Option<String>,
        /// An excerpt.
        pub snippet: Option<String>,
        /// Its path, for a file.
        pub path: Option<String>,
    }
}

open_enums! {
    /// How far a steer has got.
    pub enum DeliveryState {
        /// It waits for the running turn to end.
        Queued = "queued",
        /// It was offered to the running turn. Another state follows.
        Accepted = "accepted",
        /// The running turn took it at once.
        Inline = "inline",
        /// The running turn took it.
        Processed = "processed",
        /// It ran as a turn of its own.
        Delivered = "delivered",
        /// The turn ended before taking it.
        Unprocessed = "unprocessed",
        Failed = "failed",
    }

    /// The part of a reply that a [`Text`] belongs to.
    pub enum TextPhase {
        /// What the model says of its work, beside the answer.
        Commentary = "commentary",
        PartialAnswer = "partial_answer",
        FinalAnswer = "final_answer",
    }

    /// Why messages were taken back.
    pub enum RetractionReason {
        ModelRefusalFallback = "model_refusal_fallback",
        AssistantSupersedes = "assistant_supersedes",
        Provider = "provider",
    }

    /// A kind of work.
    pub enum ActivityKind {
        Thinking = "thinking",
        Working = "working",
        EditingFile = "editing_file",
        RunningCommand = "running_command",
        Searching = "searching",
        Reading = "reading",
        ToolCalling = "tool_calling",
        WebSearching = "web_searching",
        SpawningAgent = "spawning_agent",
    }

    /// How far a [`Plan`] is written.
    pub enum PlanState {
        Active = "active",
        Delta = "delta",
        Updated = "updated",
        Complete = "complete",
    }

    /// How far a plan step or a to-do has got.
    pub enum StepStatus {
        Pending = "pending",
        InProgress = "in_progress",
        Completed = "completed",
        Failed = "failed",
    }

    /// The subject of a [`SystemNotice`].
    pub enum NoticeKind {
        Auth = "auth",
        RateLimit = "rate_limit",
        Hook = "hook",
        FilePersist = "file_persist",
        Info = "info",
        ProviderHealth = "provider_health",
        ThreadError = "thread_error",
        Warning = "warning",
        Error = "error",
        Config = "config",
    }

    /// How much a [`SystemNotice`] matters.
    pub enum Severity { Info = "info", Warning = "warning", Error = "error", }
}
