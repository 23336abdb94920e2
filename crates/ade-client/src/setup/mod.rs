//! Creates sessions, binds keys to them, configures them and reads their transcripts: plain async
//! functions of a link and a store, which decide nothing about turns.

mod adopting;
mod binding;
mod budget;
mod bypass;
mod capabilities;
mod catalog;
mod commands;
mod confinement;
mod consent;
mod create;
mod disk;
mod draft;
pub(crate) mod file_names;
mod folder;
mod guards;
mod headers;
mod history;
mod judging;
mod limits;
pub(crate) mod onward;
mod opencode;
mod options;
mod paying;
pub(crate) mod processes;
mod replacing;
mod server_failures;
mod servers;
mod settings;
mod slash;
mod stamps;
mod title;
#[cfg(feature = "tools")]
mod tools;
mod validate;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ade_protocol::config::{Headers, Instructions, Prices, Provider};
use futures_util::future::BoxFuture;

pub(crate) use self::adopting::adopt;
pub(crate) use self::binding::{Binding, Facts, bind, load};
pub(crate) use self::budget::{check_budget_on, check_prices, costing, replace_budget};
pub(crate) use self::bypass::is_unconfined;
pub use self::capabilities::Capabilities;
pub(crate) use self::catalog::CatalogCache;
pub(crate) use self::commands::end_commands;
pub(crate) use self::confinement::{check_confined, check_switch, claim_turn};
pub(crate) use self::consent::{
    needs_consent, note_consent, tools_with_consent, withdraw_consents,
};
pub(crate) use self::disk::Disk;
pub(crate) use self::folder::in_folder;
pub(crate) use self::guards::{Watch, may_wake};
pub use self::history::HistoryPage;
pub(crate) use self::history::{
    PageHint, Reader, Source, Stored, end_torn_row, is_stored, last_said_at, page, without_verdicts,
};
pub(crate) use self::judging::{Court, judge, with_allowances};
pub use self::limits::{MAX_KEY_BYTES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, MAX_TITLE_BYTES};
pub(crate) use self::limits::{check_name, check_size, check_update};
pub(crate) use self::options::Options;
pub(crate) use self::paying::{capabilities_of, switch_account};
pub(crate) use self::replacing::{await_launcher, gain_launchers, outlast_dead_server};
pub(crate) use self::server_failures::tell_of_failed_servers;
pub(crate) use self::servers::{recorded, renew_servers, replace_servers, require_replacing};
pub(crate) use self::settings::{check_offered_effort, store_effort, update};
pub(crate) use self::slash::{outlast_shell_command, ready_for_command};
pub(crate) use self::title::name_after;
pub(crate) use self::validate::{check_budget, check_instructions, check_key, check_servers};
use crate::connection::Hub;

/// The name under which a thread's Rust tools are offered to the agent.
const TOOL_SERVER: &str = "host";

pub(crate) type HeaderSource =
    Arc<dyn Fn(String, String) -> BoxFuture<'static, Headers> + Send + Sync>;
pub(crate) type SecretSource =
    Arc<dyn Fn(Provider, String) -> BoxFuture<'static, Option<String>> + Send + Sync>;

/// The choices that hold for all of a client's threads.
#[derive(Clone)]
pub(crate) struct Defaults {
    pub(crate) instructions: Option<Instructions>,
    pub(crate) mcp_headers: Option<HeaderSource>,
    pub(crate) resolve_secret: Option<SecretSource>,
    pub(crate) poll_interval: Duration,
    /// Whether the host wants a record of every tool call.
    pub(crate) audits: bool,
    pub(crate) prices: Arc<Prices>,
}

/// What these functions work on.
pub(crate) struct Context {
    pub(crate) hub: Arc<Hub>,
    pub(crate) disk: Disk,
    pub(crate) defaults: Defaults,
    pub(crate) catalog: CatalogCache,
    /// Whether each of the runtime's workspaces is from another path of the home.
    foreign_lanes: Mutex<HashMap<String, bool>>,
    #[cfg(feature = "tools")]
    pub(crate) tools: tools::ToolServers,
}

impl Context {
    pub(crate) fn new(hub: Arc<Hub>, disk: Disk, defaults: Defaults) -> Self {
        Self {
            hub,
            disk,
            defaults,
            catalog: CatalogCache::default(),
            foreign_lanes: Mutex::default(),
            #[cfg(feature = "tools")]
            tools: Default::default(),
        }
    }
}
