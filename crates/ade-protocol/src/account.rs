//! Who pays for a thread: a provider's accounts, API keys, and presets that pair one with a model.
//!
//! No type here has a field for a key, so none can come back from the runtime.

use serde::{Deserialize, Serialize};

use crate::config::Provider;
use crate::lenient::Field;

records! {
    /// One sign-in of a provider's. Only Claude and Codex can have several.
    pub struct Account {
        /// What a thread and the other calls name it by.
        pub id: String,
        /// Whose it is.
        pub provider: Provider,
        /// Its name for people.
        pub label: String,
        /// Whether it is signed in.
        pub signed_in: bool,
        /// Whether a thread that names no account gets it.
        pub is_default: bool,
        /// The address that it is signed in with.
        pub email: Option<String>,
        /// The vendor's name for its plan.
        pub plan: Option<String>,
        /// Whether its sign-in has stopped working.
        pub login_broken: bool,
        /// A colour to show it in, as `#rrggbb`.
        pub accent_color: Option<String>,
        /// When it was added.
        pub created_at: Option<String>,
        /// How much of its plan is left.
        pub usage: Option<AccountUsage>,
    }

    /// How much of an account's plan is left.
    pub struct AccountUsage {
        /// Whether the figures can be believed.
        pub state: UsageState,
        /// When they were read.
        pub read_at: Option<String>,
        /// Why there are none, or why they are old.
        pub note: Option<String>,
        /// One for each of the plan's limits.
        pub windows: Vec<UsageWindow>,
    }

    /// One limit of a plan, such as that of a week.
    pub struct UsageWindow {
        /// The vendor's word for it.
        #[serde(rename = "type")]
        pub kind: String,
        /// Its name for people.
        pub label: String,
        /// What is left, from 0 to 100.
        pub percent_left: Option<f64>,
        /// When it is full again.
        pub resets_at: Option<String>,
        /// Whether it never runs out.
        pub unlimited: bool,
        /// What is left, where the vendor counts requests.
        pub count_left: Option<f64>,
        /// Out of how many.
        pub count_total: Option<f64>,
    }

    /// How far a sign-in has got.
    pub struct SignInStatus {
        /// The runtime's id for this attempt.
        pub login_id: String,
        /// The account.
        pub instance_id: String,
        /// Its provider.
        pub provider: Provider,
        /// The stage.
        pub state: SignInState,
        /// The page that the user has to open, once it is known.
        pub url: Option<String>,
        /// What the user has to type into that page.
        pub device_code: Option<String>,
        /// Whether the page gives the user a code, which has to be submitted.
        pub awaiting_code: bool,
        /// The address that has signed in.
        pub email: Option<String>,
        /// Why it has failed.
        pub message: Option<String>,
        /// When it began.
        pub started_at: String,
        /// When it ended.
        pub ended_at: Option<String>,
    }

    /// An API key that the runtime has, without the key.
    pub struct Credential {
        /// The vendor, such as `anthropic` or `openai`.
        pub provider: String,
        /// What a thread and the other calls name it by.
        pub credential_id: String,
        /// Its name for people.
        pub label: String,
        /// Where the runtime has it from.
        pub source: CredentialSource,
        /// Its last few characters.
        pub masked_tail: Option<String>,
        /// The variable in which a provider gets it.
        pub env_var: Option<String>,
        /// The server that it is for, if not the vendor's own.
        pub base_url: Option<String>,
        /// What that server speaks.
        pub protocol: Option<ApiProtocol>,
        /// The models that it serves.
        pub models: Vec<String>,
        /// When it was added.
        pub created_at: String,
        /// When it was last changed.
        pub updated_at: String,
    }

    /// What a vendor has said of its default key.
    pub struct KeyCheck {
        /// The vendor.
        pub provider: String,
        /// Whether it takes the key.
        pub ok: bool,
        /// Its words.
        pub message: String,
        /// The HTTP status of its answer.
        pub status_code: Option<u16>,
        /// When it was asked.
        pub verified_at: Option<String>,
    }

    /// A provider and a model with what pays for them, under one name.
    pub struct Preset {
        /// What a thread and the other calls name it by. The runtime chooses it.
        pub id: String,
        /// Its name for people.
        pub name: String,
        /// The provider that runs it.
        #[serde(rename = "harness")]
        pub provider: Provider,
        /// The model.
        pub model: String,
        /// What pays. `None` is a kind that this version does not know.
        pub source: Option<PresetSource>,
        /// The reasoning effort.
        pub reasoning_effort: Option<String>,
    }

    /// What a provider can be given on this runtime.
    #[derive(Eq)]
    pub struct ProviderCapabilities {
        /// Whether a thread can name an [`Account`].
        pub multiple_accounts: bool,
        /// Whether it can name a [`Credential`].
        pub api_keys: bool,
        /// Whether it can name a [`Preset`].
        pub presets: bool,
        /// The runtime's permission modes for it.
        pub permission_modes: Vec<String>,
        /// The reasoning efforts that it takes.
        pub reasoning_efforts: Vec<String>,
        /// Whether it has a fast mode.
        pub fast_mode: bool,
        /// How one signs in.
        pub sign_in: SignInKind,
        /// How much of MCP it has.
        pub mcp: McpSupport,
    }
}

impl SignInStatus {
    /// Whether nothing more will come of it.
    pub fn has_ended(&self) -> bool {
        use SignInState::{Cancelled, Expired, Failed, Succeeded};
        matches!(self.state, Succeeded | Failed | Cancelled | Expired)
    }
}

impl Preset {
    /// One that has yet to be added.
    pub fn new(
        name: impl Into<String>,
        provider: Provider,
        model: impl Into<String>,
        source: PresetSource,
    ) -> Self {
        let (name, model, source) = (name.into(), model.into(), Some(source));
        Self { name, provider, model, source, ..Self::default() }
    }
}

/// What pays for a [`Preset`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum PresetSource {
    /// An [`Account`].
    Account {
        /// Its provider.
        provider: Provider,
        /// Its id.
        instance_id: String,
    },
    /// A [`Credential`].
    Key {
        /// Its vendor.
        provider: String,
        /// Its id.
        credential_id: String,
        /// Its name for people.
        #[serde(default)]
        label: String,
    },
    /// The sign-in of another provider's program.
    Subscription {
        /// That provider.
        provider: Provider,
    },
    /// A vendor that is signed in inside OpenCode.
    OpenCode {
        /// OpenCode's id for it.
        provider_id: String,
    },
}

impl Field for PresetSource {}

impl From<&Account> for PresetSource {
    fn from(account: &Account) -> Self {
        Self::Account { provider: account.provider.clone(), instance_id: account.id.clone() }
    }
}

impl From<&Credential> for PresetSource {
    fn from(key: &Credential) -> Self {
        let Credential { provider, credential_id, label, .. } = key.clone();
        Self::Key { provider, credential_id, label }
    }
}

open_enums! {
    /// Whether the figures of an [`AccountUsage`] can be believed.
    pub enum UsageState {
        Ok = "ok",
        Stale = "stale",
        Expired = "expired",
        SignedOut = "signed_out",
        NoReading = "no_reading",
        Error = "error",
    }

    /// The stage of a sign-in.
    pub enum SignInState {
        /// It waits for the user.
        Running = "running",
        Verifying = "verifying",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
        Expired = "expired",
    }

    /// Where the runtime has a [`Credential`] from.
    pub enum CredentialSource { Store = "store", Env = "env", Config = "config", }

    /// What a model's server speaks.
    pub enum ApiProtocol {
        OpenAiCompatible = "openai-compatible",
        OpenAiResponses = "openai-responses",
        Anthropic = "anthropic",
    }

    /// How one signs in to a provider.
    pub enum SignInKind {
        CliLogin = "cli-login",
        DeviceCode = "device-code",
        ApiKey = "api-key",
        None = "none",
    }

    /// How much of MCP a provider has.
    pub enum McpSupport { Full = "full", Partial = "partial", None = "none", }

    /// Whether a provider's sign-in is apart from the machine user's own.
    pub enum Isolation { Isolated = "isolated", Shared = "shared", }
}
