//! The JSON-RPC methods: each type is a method's parameters.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::action::Action;
use crate::catalog::ProviderProbes;
use crate::frame::BufferedEvent;
use crate::outcome::Accepted;

/// The parameters of one method, and what it answers with.
pub trait Method: Serialize + Send + Sync {
    /// The method's name on the wire.
    const NAME: &'static str;
    /// What to call it in a message: the action's name, where it carries one.
    const LABEL: &'static str = Self::NAME;
    /// How long the runtime may take over it.
    const TIMEOUT: Duration = Duration::from_secs(30);
    /// Its answer.
    type Output: DeserializeOwned;
}

/// Carries an [`Action`].
#[derive(Debug, Serialize)]
pub struct Call<'a, A> {
    action: &'static str,
    args: Arguments<'a, A>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Arguments<'a, A> {
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
    #[serde(flatten)]
    action: &'a A,
}

impl<'a, A: Action> Call<'a, A> {
    /// A call of `action`, on a session unless the action takes none.
    pub fn new(session_id: Option<&'a str>, action: &'a A) -> Self {
        Self { action: A::NAME, args: Arguments { session_id, action } }
    }
}

impl<A: Action> Method for Call<'_, A> {
    const NAME: &'static str = "personalChats.call";
    const LABEL: &'static str = A::NAME;
    const TIMEOUT: Duration = A::TIMEOUT;
    type Output = CallResult<A::Output>;
}

/// The answer to a [`Call`].
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct CallResult<T> {
    /// The action's own answer, if it gave one.
    pub result: Option<T>,
}

/// The first call on every connection.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Initialize(serde_json::Value);

impl Initialize {
    /// A handshake from the process `pid`, with the token it gave the runtime if it spawned it.
    pub fn new(client_name: &str, pid: u32, host_token: Option<&str>) -> Self {
        let mut params = json!({
            "protocolVersion": "2025-06-18",
            "clientName": client_name,
            "identity": { "role": "agent", "callerId": format!("ade-sdk:{pid}") },
        });
        if let Some(token) = host_token {
            params["embeddedHostToken"] = token.into();
        }
        Self(params)
    }
}

impl std::fmt::Debug for Initialize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Initialize").finish_non_exhaustive()
    }
}

impl Method for Initialize {
    const NAME: &'static str = "ade/initialize";
    const TIMEOUT: Duration = Duration::from_secs(60);
    type Output = Handshake;
}

/// Ends the handshake.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Initialized {}

impl Method for Initialized {
    const NAME: &'static str = "ade/initialized";
    type Output = Option<Accepted>;
}

/// Asks for a sign of life. Before the handshake, that is a refusal.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Ping {}

impl Method for Ping {
    const NAME: &'static str = "ping";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Output = Option<Accepted>;
}

/// Asks the runtime to stop. It may close the connection without an answer.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Shutdown {}

impl Method for Shutdown {
    const NAME: &'static str = "shutdown";
    type Output = Option<Accepted>;
}

/// Has conversation events pushed from now on, until the connection ends.
#[derive(Debug, Serialize)]
pub struct SubscribeEvents {
    category: &'static str,
    replay: bool,
}

impl Default for SubscribeEvents {
    fn default() -> Self {
        // The runtime's own replay stops after one page, so catching up is left to `StreamEvents`.
        Self { category: "runtime", replay: false }
    }
}

impl Method for SubscribeEvents {
    const NAME: &'static str = "personalChats.subscribeEvents";
    type Output = EventPage;
}

/// Ends a subscription.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnsubscribeEvents {
    subscription_id: String,
}

impl UnsubscribeEvents {
    /// Ends the subscription with this id.
    pub fn new(subscription_id: impl Into<String>) -> Self {
        Self { subscription_id: subscription_id.into() }
    }
}

impl Method for UnsubscribeEvents {
    const NAME: &'static str = "personalChats.unsubscribeEvents";
    type Output = Accepted;
}

/// Reads a page of the event buffer.
#[derive(Debug, Serialize)]
pub struct StreamEvents {
    cursor: u64,
    limit: u64,
}

impl StreamEvents {
    /// The largest page of entries whose id is above `cursor`.
    pub fn after(cursor: u64) -> Self {
        Self { cursor, limit: 1000 }
    }
}

impl Method for StreamEvents {
    const NAME: &'static str = "personalChats.streamEvents";
    type Output = EventPage;
}

/// Looks for each provider's program.
#[derive(Debug, Serialize)]
pub struct ProbeProviders {
    refresh: bool,
}

impl ProbeProviders {
    /// With `refresh`, the runtime looks again instead of answering from its cache.
    pub fn new(refresh: bool) -> Self {
        Self { refresh }
    }
}

impl Method for ProbeProviders {
    const NAME: &'static str = "providers.status";
    type Output = ProviderProbes;
}

/// A place in the runtime's event buffer, and the entries up to it.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct EventPage {
    /// The id of a new subscription.
    #[serde(deserialize_with = "crate::json::lenient")]
    pub subscription_id: Option<String>,
    /// The entries. A subscription's answer has none.
    #[serde(deserialize_with = "entries")]
    pub events: Vec<BufferedEvent>,
    /// The id to read on from.
    #[serde(deserialize_with = "crate::json::lenient")]
    pub next_cursor: u64,
    /// Whether there are more entries already.
    #[serde(deserialize_with = "crate::json::lenient")]
    pub has_more: bool,
    /// The buffer's identity. A new one means that the runtime has restarted.
    #[serde(deserialize_with = "crate::json::lenient")]
    pub event_epoch: Option<String>,
    /// Whether entries after the cursor are no longer, or were never, in the buffer.
    #[serde(deserialize_with = "crate::json::lenient")]
    pub gap: bool,
}

fn entries<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<BufferedEvent>, D::Error> {
    crate::json::readable_items(from, BufferedEvent::from_raw)
}

records! {
    /// What the runtime says of itself.
    pub struct Handshake {
        /// Its version and process.
        pub runtime_info: RuntimeInfo,
        /// What it can do.
        pub capabilities: Features,
    }

    /// A runtime's version and process.
    pub struct RuntimeInfo {
        /// Its version. A development build has none.
        pub version: Option<String>,
        /// Its process id.
        pub pid: Option<u32>,
    }

    /// What a runtime can do.
    pub struct Features {
        /// What it can do with conversations, if it says.
        pub personal_chats: Option<ChatFeatures>,
        /// What it can tell about providers.
        pub providers: ProviderFeatures,
        /// Whether it is a mock, which starts no provider and so has none to confine.
        pub scripted: bool,
        /// Whether it is a mock that no client has started, and that takes any for its host.
        pub hostless: bool,
        /// What it can do with accounts.
        pub provider_accounts: HostFeatures,
        /// What it can do with API keys.
        pub credentials: HostFeatures,
        /// What it can do with presets.
        pub presets: HostFeatures,
    }

    /// What a runtime can do in one [`Domain`](crate::host::Domain).
    pub struct HostFeatures {
        /// The names of its actions.
        pub actions: Vec<String>,
    }

    /// What a runtime can do with conversations.
    pub struct ChatFeatures {
        /// The names of its actions, if it lists them.
        pub actions: Option<Vec<String>>,
        /// Whether it serves [`SubscribeEvents`].
        pub push_events: bool,
        /// Whether a new session can have MCP servers.
        pub mcp_servers: bool,
        /// Whether a session's MCP servers can be replaced.
        pub update_mcp_servers: bool,
        /// Whether a server can have lists of allowed and denied tools.
        pub mcp_tool_filters: bool,
    }

    /// What a runtime can tell about providers.
    pub struct ProviderFeatures {
        /// Whether it serves [`ProbeProviders`].
        pub status: bool,
        /// Whether those say what each provider can be given.
        pub capabilities: bool,
    }
}

impl Features {
    /// Whether the runtime lists action `A`, or `None` if it lists no actions at all.
    pub fn lists<A: Action>(&self) -> Option<bool> {
        let actions = self.personal_chats.as_ref()?.actions.as_ref()?;
        Some(actions.iter().any(|name| name == A::NAME))
    }
}
