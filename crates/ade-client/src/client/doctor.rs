//! The health report of [`Ade::doctor`]. It serializes with the TypeScript client's field names.

use std::path::PathBuf;

use ade_protocol::action::List;
use ade_runtime::{
    Compatibility, Logins, RuntimeSource, Signature, probe_signature, probe_version,
};
use serde::Serialize;

use super::link::Peer;
use super::source::Source;
use super::{Ade, Link, Shared};
use crate::util::lock;
use crate::{ProviderStatuses, Result};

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
        /// Whose sign-ins are used, or `None` if another process started the runtime.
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

impl Ade {
    /// Checks the client's health. It works while the connection is down, and a check that fails
    /// shows in [`Report::recent_errors`].
    ///
    /// # Errors
    ///
    /// `disposed`.
    pub async fn doctor(&self) -> Result<Report> {
        let shared = self.shared();
        shared.check_not_disposed()?;
        let link = shared.link_now();
        let peer = lock(&shared.peer).clone();
        let mode = match &link {
            Some(link) if link.pushes => EventMode::Push,
            Some(_) => EventMode::Drain,
            None => EventMode::Unavailable,
        };
        let providers = async {
            link.as_ref()?;
            let statuses = self.providers().status().await;
            statuses.inspect_err(|error| shared.report("providers.status", error)).ok()
        };
        let (runtime, providers, threads) =
            tokio::join!(runtime(shared, &peer), providers, threads(shared, link.as_deref()));
        let providers = providers.unwrap_or_default();
        let intake = lock(&shared.intake);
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
            logins: match &shared.source {
                Source::Own { environment, .. } => peer.is_own.then(|| environment.login_mode()),
                Source::Attached(_) => None,
            },
            threads,
            recent_errors: lock(&shared.recent_errors).iter().cloned().collect(),
        })
    }
}

async fn runtime(shared: &Shared, peer: &Peer) -> RuntimeReport {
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
    let Source::Own { binary, environment } = &shared.source else { return attached };
    RuntimeReport {
        source: binary.source,
        binary_path: binary.path.clone(),
        version: probe_version(binary, environment).await,
        runtime_root: binary.root.clone(),
        node_modules_path: binary.node_modules.clone(),
        signature: shared.signature.get_or_init(|| probe_signature(binary)).await.clone(),
        downloaded_this_session: binary.source == RuntimeSource::Downloaded,
        checksum_verified: binary.checksum_verified,
        ..attached
    }
}

async fn threads(shared: &Shared, link: Option<&Link>) -> ThreadsReport {
    let keys = shared.store(|store| store.keys_by_session()).await;
    let keys = keys.inspect_err(|error| shared.report("store", error)).unwrap_or_default();
    let sessions = match link {
        Some(link) => link.call(None, &List::new(true)).await,
        None => Ok(Vec::new()),
    };
    let sessions = sessions.inspect_err(|error| shared.report("list", error)).unwrap_or_default();
    let live = sessions.iter().filter(|session| keys.contains_key(&session.session_id)).count();
    ThreadsReport { tracked: keys.len(), live }
}
