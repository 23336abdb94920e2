//! The health report of [`Ade::doctor`]. It serializes with the TypeScript client's field names.

use std::path::PathBuf;
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::action::List;
use ade_runtime::{
    Compatibility, Logins, RuntimeSource, Signature, probe_signature, probe_version,
};
use serde::{Deserialize, Serialize};

use super::{Ade, ProviderStatuses};
use crate::connection::{Hub, Source};
use crate::setup::Context;
use crate::util::lock;
use crate::{Error, Result};

/// How long the runtime gets for each question. Its own probe of the providers takes up to 8 s.
const CHECK_LIMIT: Duration = Duration::from_secs(15);

macro_rules! reports {
    ($($report:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        $report
    )*};
}

reports! {
    /// The health of a client.
    pub struct Report {
        /// Whether the connection is up and some provider has a usable model.
        pub ok: bool,
        /// The version of this crate.
        pub sdk_version: &'static str,
        /// The runtime's binary, in short.
        pub binary: BinaryReport,
        /// The runtime's files and where they came from.
        pub runtime: RuntimeReport,
        /// The connection.
        pub socket: SocketReport,
        /// How events arrive.
        pub events: EventsReport,
        /// Each provider's state. It is empty while the connection is down.
        pub providers: ProviderStatuses,
        /// Whose sign-ins are used, or `None` if another client started the runtime.
        pub logins: Option<Logins>,
        /// The keys in the store.
        pub threads: ThreadsReport,
        /// The last 20 failures that had no caller to go to, oldest first.
        pub recent_errors: Vec<RecentError>,
    }

    /// The runtime's binary, in short.
    pub struct BinaryReport {
        /// Its path, or `(attached)`.
        pub path: PathBuf,
        /// What `--version` printed.
        pub version: Option<String>,
        /// `option`, `path`, `download` or `cache`.
        pub source: &'static str,
        /// Whether it was checked against the release's checksums.
        pub checksum_verified: bool,
    }

    /// The runtime's files and where they came from.
    pub struct RuntimeReport {
        /// Which step of the search found it.
        pub source: RuntimeSource,
        /// The binary, or `(attached)`.
        pub binary_path: PathBuf,
        /// What `--version` printed; for an attached runtime, what the handshake said.
        pub version: Option<String>,
        /// Its native tree.
        pub runtime_root: Option<PathBuf>,
        /// The modules in that tree.
        pub node_modules_path: Option<PathBuf>,
        /// Its code signature. `None` means not known, as always on Linux.
        pub signature: Option<Signature>,
        /// Whether this client downloaded it.
        pub downloaded_this_session: bool,
        /// Whether it was checked against the release's checksums.
        pub checksum_verified: bool,
        /// Whether its version is supported.
        pub compatibility: Compatibility,
    }

    /// The connection.
    pub struct SocketReport {
        /// The socket or pipe.
        pub path: PathBuf,
        /// Whether it is up.
        pub connected: bool,
        /// The version in the last handshake.
        pub runtime_version: Option<String>,
        /// The runtime's process, while connected.
        pub pid: Option<u32>,
    }

    /// How events arrive.
    pub struct EventsReport {
        /// By which means.
        pub mode: EventMode,
        /// The identity of the runtime's event buffer, which each start renews.
        pub epoch: Option<String>,
        /// How often missed events had to be read from the transcripts.
        pub gaps_recovered: u64,
    }

    /// By which means events arrive.
    #[derive(Copy, Eq, Hash, Deserialize)]
    pub enum EventMode {
        /// The runtime pushes them.
        Push,
        /// The client polls for them.
        Drain,
        /// The connection is down.
        Unavailable,
    }

    /// The keys in the store.
    pub struct ThreadsReport {
        /// How many there are.
        pub tracked: usize,
        /// How many of them the runtime lists a session for.
        pub live: usize,
    }

    /// A failure that had no caller to go to.
    pub struct RecentError {
        /// When.
        pub at: String,
        /// What the client was doing, such as `transport` or `restart attempt 2`.
        pub scope: String,
        /// What went wrong.
        pub message: String,
    }
}

ade_protocol::spelt_by_serde!(EventMode);

impl Ade {
    /// Checks the client's health. It works while the connection is down. A check that fails, or
    /// that the runtime leaves unanswered for 15 s, shows in [`Report::recent_errors`].
    ///
    /// # Errors
    ///
    /// `disposed`.
    pub async fn doctor(&self) -> Result<Report> {
        let hub = self.hub();
        hub.check_not_disposed()?;
        let providers = self.providers();
        let providers = ask(hub, "providers.status", providers.status());
        let (runtime, providers, threads) =
            tokio::join!(runtime(hub), providers, threads(self.context()));
        // Last, because the checks take time.
        let link = hub.link_now();
        let peer = lock(&hub.peer).clone();
        let mode = match &link {
            Some(link) if link.pushes => EventMode::Push,
            Some(_) => EventMode::Drain,
            None => EventMode::Unavailable,
        };
        let intake = lock(&hub.intake);
        Ok(Report {
            ok: link.is_some() && providers.values().any(|status| status.available),
            sdk_version: env!("CARGO_PKG_VERSION"),
            binary: BinaryReport {
                path: runtime.binary_path.clone(),
                version: runtime.version.clone(),
                source: runtime.source.binary_source(),
                checksum_verified: runtime.checksum_verified,
            },
            runtime,
            socket: SocketReport {
                path: peer.endpoint,
                connected: link.is_some(),
                runtime_version: peer.version,
                pid: link.and(peer.pid),
            },
            events: EventsReport {
                mode,
                epoch: intake.epoch.clone(),
                gaps_recovered: intake.gaps_recovered,
            },
            providers,
            logins: peer.logins,
            threads,
            recent_errors: (lock(&hub.recent_errors).iter().cloned())
                .map(|(at, scope, message)| RecentError { at, scope, message })
                .collect(),
        })
    }
}

/// The runtime's answer, or an empty one if it is down, refuses or hangs.
async fn ask<T: Default>(hub: &Hub, scope: &str, call: impl Future<Output = Result<T>>) -> T {
    if hub.link_now().is_none() {
        return T::default();
    }
    let answer = tokio::time::timeout(CHECK_LIMIT, call).await.unwrap_or_else(|_| {
        let message = format!("the runtime did not answer within {CHECK_LIMIT:?}; restart it");
        Err(Error::new(ErrorCode::RpcTimeout, message))
    });
    answer.inspect_err(|error| hub.report(scope, error)).unwrap_or_default()
}

async fn runtime(hub: &Hub) -> RuntimeReport {
    let peer = lock(&hub.peer).clone();
    let attached = RuntimeReport {
        source: RuntimeSource::Attached,
        binary_path: "(attached)".into(),
        version: peer.version.clone(),
        runtime_root: None,
        node_modules_path: None,
        signature: None,
        downloaded_this_session: false,
        checksum_verified: false,
        compatibility: Compatibility::of(peer.version.as_deref()),
    };
    let Source::Own { binary, environment } = &hub.source else { return attached };
    RuntimeReport {
        source: binary.source,
        binary_path: binary.path.clone(),
        version: probe_version(binary, environment).await,
        runtime_root: binary.root.clone(),
        node_modules_path: binary.node_modules.clone(),
        signature: hub.signature.get_or_init(|| probe_signature(binary)).await.clone(),
        downloaded_this_session: binary.source == RuntimeSource::Downloaded,
        checksum_verified: binary.checksum_verified,
        ..attached
    }
}

async fn threads(Context { hub, disk, .. }: &Context) -> ThreadsReport {
    let keys = disk.store(|store| store.keys_by_session()).await;
    let keys = keys.inspect_err(|error| hub.report("store", error)).unwrap_or_default();
    let sessions = ask(hub, "list", hub.read(None, &List::new(true))).await;
    let live = sessions.iter().filter(|session| keys.contains_key(&session.session_id)).count();
    ThreadsReport { tracked: keys.len(), live }
}
