//! What becomes of messages that wait for a turn to end.

use crate::config::Attachment;
use crate::outcome::{StopMode, UnprocessedAction};

payloads! {
    /// A steer that its turn never took has been run or dismissed.
    pub struct UserMessageResolution {
        /// The steer.
        pub steer_id: String,
        /// What was done with it.
        pub action: UnprocessedAction,
        /// How far that has got.
        pub state: super::Progress,
        /// When.
        pub resolved_at: String,
        /// The message that it became.
        pub replacement_message_id: Option<String>,
    }

    /// The messages that an interrupt dropped can be, or have been, restored.
    pub struct QueueRecovery {
        /// The id to restore them with.
        pub recovery_id: String,
        /// Whether that is still possible.
        pub state: QueueRecoveryState,
        /// How many there are.
        pub message_count: u64,
        /// When the chance ends.
        pub expires_at: String,
        /// How the turn was stopped.
        pub stop_mode: StopMode,
        /// The messages, once restored.
        pub restored_steers: Vec<RestoredSteer>,
    }

    /// The queue has a new order.
    pub struct QueueReordered {
        /// The steers that now come first.
        pub steer_ids: Vec<String>,
    }

    /// The provider's own news of a queued message.
    pub struct CommandLifecycle {
        /// The provider's id for it.
        pub command_uuid: String,
        /// How far it has got.
        pub status: CommandState,
        /// Its first words.
        pub preview: Option<String>,
        /// Its id as a steer.
        pub steer_id: Option<String>,
    }
}

records! {
    /// A message that is back in the queue.
    pub struct RestoredSteer {
        /// Its id.
        pub steer_id: String,
        /// Its text.
        pub text: String,
        /// The files sent with it.
        pub attachments: Vec<Attachment>,
    }
}

open_enums! {
    /// Whether dropped messages can be restored.
    pub enum QueueRecoveryState {
        Available = "available",
        Restored = "restored",
        Expired = "expired",
    }

    /// How far a queued message has got in the provider.
    pub enum CommandState {
        Queued = "queued",
        Started = "started",
        Completed = "completed",
        Cancelled = "cancelled",
        Discarded = "discarded",
    }
}
