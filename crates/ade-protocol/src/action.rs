//! What can be asked of a conversation. Each action travels in a [`Call`](crate::method::Call).

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::catalog::{Catalog, CatalogMode};
use crate::config::{
    Attachment, Instructions, McpServers, PermissionPolicy, Provider, SettingSources,
};
use crate::event::Patch;
use crate::host::Secret;
use crate::input::Response;
use crate::outcome::*;
use crate::session::SessionSummary;

/// The arguments of one action, less its session, and what it answers with.
pub trait Action: Serialize + Send + Sync {
    /// The action's name on the wire.
    const NAME: &'static str;
    /// How long the runtime may take over it.
    const TIMEOUT: Duration;
    /// Its answer. A missing one reads as the default.
    type Output: DeserializeOwned + Default;
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares actions. Fields before the `;` go to `new`; those after it are left out until set.
macro_rules! actions {
    ($(
        $(#[$meta:meta])*
        $name:ident($wire:literal, $seconds:literal) -> $output:ty {
            $($(#[$required_meta:meta])* $required:ident: $required_type:ty),*;
            $($(#[$optional_meta:meta])* $optional:ident: $optional_type:ty,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$required_meta])* pub $required: $required_type,)*
            $(
                $(#[$optional_meta])*
                #[serde(skip_serializing_if = "is_default")]
                pub $optional: $optional_type,
            )*
        }

        #[allow(clippy::new_without_default, reason = "one constructor for every action")]
        impl $name {
            #[doc = concat!("A `", $wire, "` with only its required arguments.")]
            pub fn new($($required: impl Into<$required_type>),*) -> Self {
                Self { $($required: $required.into(),)* $($optional: Default::default(),)* }
            }
        }

        impl Action for $name {
            const NAME: &'static str = $wire;
            const TIMEOUT: Duration = Duration::from_secs($seconds);
            type Output = $output;
        }
    )*};
}

actions! {
    /// Lists at most 500 sessions. It takes no session.
    List("list", 120) -> Vec<SessionSummary> {
        /// Whether archived ones are listed.
        include_archived: bool;
    }

    /// Creates a session. It takes none. Repeating a call that timed out can make two.
    Create("create", 180) -> SessionSummary {
        /// The provider.
        provider: Provider,
        /// The model, by the catalog's id or the provider's name.
        model: String;
        /// The id that the session is to have. A runtime may choose another.
        session_id: Option<String>,
        /// Whether the provider's fast mode is on.
        fast_mode: bool,
        /// The catalog's id again, without which OpenCode's are refused.
        model_id: Option<String>,
        /// A title that the runtime will not replace.
        title: Option<String>,
        /// The reasoning effort.
        reasoning_effort: Option<String>,
        /// The permission modes by argument name. See [`Create::set_modes`].
        #[serde(flatten)]
        permission_modes: BTreeMap<&'static str, &'static str>,
        /// Rules for each tool.
        permission_policy: Option<PermissionPolicy>,
        /// System instructions.
        instructions: Option<Instructions>,
        /// The working directory, in canonical form.
        requested_cwd: Option<String>,
        /// Further directories that attachments may lie in.
        attachment_roots: Vec<String>,
        /// Which configuration files the provider loads.
        setting_sources: Option<SettingSources>,
        /// MCP servers.
        mcp_servers: McpServers,
        /// Whether the user's own MCP servers are kept out.
        strict_mcp_config: Option<bool>,
        /// The account that pays.
        instance_id: Option<String>,
        /// The API key that does.
        credential_id: Option<String>,
        /// That key, if the host holds it.
        credential_secret: Option<Secret>,
        /// The preset that says who does.
        preset_id: Option<String>,
    }

    /// Reads a session's summary. An unknown session is an error.
    GetSummary("getSummary", 120) -> SessionSummary { ; }

    /// Reads the header values of a session's MCP servers, which runtime 1.2.77 stores.
    GetServers("getSummary", 120) -> StoredServers { ; }

    /// Changes a session. On 1.2.77 the answer is only part of a summary.
    UpdateSession("updateSession", 120) -> SessionSummary {
        ;
        /// The title.
        title: Patch<String>,
        /// Whether the title counts as the host's.
        manually_named: Option<bool>,
        /// The model, of any provider.
        model_id: Option<String>,
        /// The reasoning effort.
        reasoning_effort: Patch<String>,
        /// The permission modes by argument name.
        #[serde(flatten)]
        permission_modes: BTreeMap<&'static str, &'static str>,
        /// Whether fast mode is on.
        fast_mode: Option<bool>,
        /// All of the session's MCP servers. Needs 1.2.81.
        mcp_servers: Option<McpServers>,
        /// All of its attachment roots. Needs 1.2.82.
        attachment_roots: Option<Vec<String>>,
        /// The session's API key.
        credential_id: Option<String>,
        /// That key, which a runtime keeps only in its memory.
        credential_secret: Option<Secret>,
    }

    /// Moves a session to another account of its provider's. Not in 1.2.77.
    SwitchAccount("switchAccount", 120) -> Verdict {
        /// The account.
        instance_id: String;
    }

    /// Hides a session from the default list.
    Archive("archive", 60) -> Verdict { ; }

    /// Undoes [`Archive`].
    Unarchive("unarchive", 60) -> Verdict { ; }

    /// Deletes a session and its transcript.
    Delete("delete", 120) -> Verdict { ; }

    /// Starts a turn. During another turn the call succeeds and the message is lost.
    SendMessage("send", 300) -> Accepted {
        /// The message.
        text: String;
        /// What to show in place of `text`.
        display_text: Option<String>,
        /// Files to send with it.
        attachments: Vec<Attachment>,
        /// The reasoning effort.
        reasoning_effort: Patch<String>,
        /// An object that the message's event echoes.
        metadata: Value,
        /// A runtime after 1.2.77 may drop, without a word, a message that repeats a recent one's.
        client_send_id: Option<String>,
    }

    /// Adds a message to the running turn or its queue, or starts a turn if none runs.
    Steer("steer", 120) -> SteerReceipt {
        /// The message.
        text: String;
        /// What to show in place of `text`.
        display_text: Option<String>,
        /// Files to send with it.
        attachments: Vec<Attachment>,
        /// The reasoning effort.
        reasoning_effort: Patch<String>,
        /// An object that the message's event echoes.
        metadata: Value,
    }

    /// Stops the running turn and drops the queue.
    Interrupt("interrupt", 60) -> Interruption { ; }

    /// Stops the running turn, and what else the mode names.
    InterruptWithMode("interruptWithQueueMode", 60) -> Interruption {
        /// What else is stopped.
        mode: StopMode;
    }

    /// Takes a message out of the queue.
    CancelSteer("cancelSteer", 60) -> Accepted {
        /// The message.
        steer_id: String;
        /// Whether it is an error that the message is not queued.
        require_queued: bool,
    }

    /// Rewrites a queued message.
    EditSteer("editSteer", 60) -> Accepted {
        /// The message.
        steer_id: String,
        /// Its new text. Blank text cancels it.
        text: String;
    }

    /// Moves a message within the queue. Not in 1.2.77.
    MoveSteer("moveSteer", 60) -> Accepted {
        /// The message.
        steer_id: String,
        /// Its new place, from 0.
        to_index: usize;
    }

    /// Hands a queued message to the running turn.
    DispatchSteer("dispatchSteer", 120) -> Dispatch {
        /// The message.
        steer_id: String,
        /// How.
        mode: DispatchMode;
    }

    /// Takes back a dispatched message that Claude has not read yet.
    CancelDispatchedSteer("cancelDispatchedSteer", 60) -> Cancellation {
        /// The message.
        steer_id: String;
    }

    /// Puts back the messages that an interrupt dropped.
    RestoreCancelledQueue("restoreCancelledQueue", 60) -> Restoration {
        /// The id that the interrupt gave.
        recovery_id: String;
    }

    /// Stops a background task.
    StopTask("stopTask", 60) -> TaskStop {
        /// The task.
        task_id: String;
    }

    /// Tries to get a stuck turn going.
    RecoverTurn("recoverTurn", 120) -> Recovery {
        /// The turn.
        turn_id: String,
        /// What to try.
        action: RecoveryAction;
    }

    /// Runs or dismisses a steer that its turn never took.
    ResolveUnprocessed("resolveUnprocessedMessage", 120) -> UnprocessedResolution {
        /// The steer.
        steer_id: String,
        /// What to do with it.
        action: UnprocessedAction;
    }

    /// Answers an approval. It succeeds for an unknown one too.
    Approve("approve", 60) -> Accepted {
        /// The request.
        item_id: String,
        /// The answer.
        #[serde(flatten)]
        response: Response;
    }

    /// Answers a question.
    RespondToInput("respondToInput", 60) -> Accepted {
        /// The request.
        item_id: String,
        /// The answer.
        #[serde(flatten)]
        response: Response;
    }

    /// Lists the requests that wait for an answer.
    PendingInputs("pendingInputs", 120) -> PendingList { ; }

    /// Runs the last message again, or another in its place. Needs 1.2.82.
    RerunLastTurn("rerunLastTurn", 300) -> Option<Rollback> {
        ;
        /// The other message.
        text: Option<String>,
        /// What to show in place of `text`.
        display_text: Option<String>,
        /// Files in place of the original ones.
        attachments: Option<Vec<Attachment>>,
    }

    /// Lists a provider's commands. Not in 1.2.77.
    SlashCommands("slashCommands", 120) -> Vec<SlashCommand> {
        /// The provider.
        provider: Provider;
    }

    /// Goes on with a turn that a usage limit stopped, without waiting.
    ResumeUsageLimitNow("resumeUsageLimitNow", 120) -> Verdict { ; }

    /// Goes on under another account, in a new session unless the runtime can move this one.
    ContinueOnAlternate("continueUsageLimitOnAlternate", 120) -> Verdict { ; }

    /// Reads the newest events, after writing out those that the runtime still buffers.
    ///
    /// Unanswered approvals from before them are put in front, and the answer's offset is then that
    /// of the first approval: paging back from it skips what lies between.
    GetEventHistory("getEventHistory", 120) -> StoredEvents {
        /// At most this many, up to 20,000.
        max_events: u64,
        /// At most this many bytes, from 1,024 to 8,000,000.
        max_bytes: u64;
    }

    /// Reads the events before a place in the transcript.
    GetEventHistoryPage("getEventHistoryPage", 120) -> StoredEvents {
        /// The byte offset. One past the end stands for the end.
        before_offset: u64,
        /// About this many bytes, from 64 KiB to 2,000,000.
        max_bytes: u64;
        /// A sequence to read before instead. 1.2.77 ignores it.
        before_sequence: Option<u64>,
    }

    /// Reads the model catalog. It takes no session.
    ModelCatalog("modelCatalog", 120) -> Catalog {
        /// How fresh it has to be.
        mode: CatalogMode;
        /// A provider to ask for its models again.
        refresh_provider: Option<Provider>,
    }
}

impl From<Steer> for SendMessage {
    fn from(steer: Steer) -> Self {
        let Steer { text, display_text, attachments, reasoning_effort, metadata } = steer;
        Self { text, display_text, attachments, reasoning_effort, metadata, client_send_id: None }
    }
}

impl Create {
    /// Sets the arguments by which the session's provider runs everything, or keeps its own rules.
    pub fn set_modes(&mut self, always_allow: bool) {
        let provider_modes: &[_] = match self.provider {
            _ if !always_allow => &[],
            Provider::Claude => &[("claudePermissionMode", "bypassPermissions")],
            Provider::Codex => {
                &[("codexApprovalPolicy", "never"), ("codexSandbox", "danger-full-access")]
            }
            Provider::OpenCode => &[("opencodePermissionMode", "full-auto")],
            Provider::Droid => &[("droidPermissionMode", "auto-high")],
            _ => &[],
        };
        let mode = ("permissionMode", if always_allow { "full-auto" } else { "default" });
        self.permission_modes = provider_modes.iter().copied().chain([mode]).collect();
    }
}
