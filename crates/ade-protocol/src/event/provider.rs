//! Events that only some providers or modes send.

use serde_json::Value;

use super::{ItemStatus, Progress};
use crate::input::QuestionOption;

payloads! {
    /// An event with no documented fields. Read them from the envelope's JSON.
    pub struct Notice {}

    /// A second form of the `subagent_*` events. Use one family or the other.
    pub struct AgentUpdate {
        /// The subagent.
        pub agent_id: String,
    }

    /// The form in which older runtimes asked a question.
    pub struct StructuredQuestion {
        /// The question.
        pub question: String,
        /// The answers on offer.
        pub options: Vec<QuestionOption>,
        /// The id to answer with.
        pub item_id: String,
    }

    /// The provider begins another request within the turn.
    pub struct StepBoundary {
        /// Which, from 1.
        pub step_number: u64,
    }

    /// The provider is judging a request by itself.
    pub struct AutoApprovalReview {
        /// The item under review.
        pub target_item_id: String,
        /// How far the review has got.
        pub review_status: Progress,
    }

    /// News of a wake-up, a recurring job or a background job.
    pub struct ScheduledWorkUpdate {
        /// The job.
        pub id: String,
        /// Its kind.
        pub kind: String,
        /// Its state.
        pub status: String,
        /// When it runs next.
        pub next_run_at: Option<String>,
        /// The id by which a background job is stopped.
        pub source_task_id: Option<String>,
    }

    /// What a turn changed in a Git working tree.
    pub struct TurnDiffSummary {
        /// The files changed.
        pub files: Vec<Value>,
        /// Lines added.
        pub total_additions: u64,
        /// Lines removed.
        pub total_deletions: u64,
    }

    /// What went on around a turn.
    pub struct TurnDiagnostics {
        /// The provider's moderation checks.
        pub moderation_checks: Value,
        /// Integrations that failed without failing the turn. The client leaves only their names.
        pub optional_integration_failures: Value,
    }

    /// The agent's account of finished work.
    pub struct CompletionReport {
        /// Its `summary`, `status` and `artifacts`.
        pub report: Value,
    }

    /// A rich card for ADE's own window.
    pub struct AdeCard {
        /// The card this updates.
        pub card_id: String,
        /// What to show in its place.
        pub fallback_text: String,
    }

    /// The state of work delegated to another session.
    pub struct DelegationState {
        /// Its terms.
        pub contract: Value,
    }

    /// The provider's goal was set or cleared.
    pub struct GoalUpdate {
        /// The goal.
        pub goal: Value,
    }

    /// Codex is making an image.
    pub struct CodexImageGeneration {
        /// The image's id.
        pub item_id: String,
        /// How far it has got.
        pub status: ItemStatus,
        /// What was asked for.
        pub prompt: Option<String>,
        /// The image.
        pub result: Option<String>,
        /// Where it was saved.
        pub saved_path: Option<String>,
    }

    /// Codex is looking at an image.
    pub struct CodexImageView {
        /// The item's id.
        pub item_id: String,
        /// How far it has got.
        pub status: ItemStatus,
        /// The image's path.
        pub path: Option<String>,
        /// The image's address.
        pub url: Option<String>,
    }

    /// Codex is waiting on purpose.
    pub struct CodexSleep {
        /// The item's id.
        pub item_id: String,
        /// How far it has got.
        pub status: ItemStatus,
        /// For how long.
        pub duration_ms: Option<u64>,
    }
}
