//! One connection, and what the runtime behind it can do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ade_confine::{Guard, Site};
use ade_protocol::ErrorCode;
use ade_protocol::action::Action;
use ade_protocol::config::Provider;
use ade_protocol::method::{Call, ChatFeatures, Handshake, Initialize, Initialized, Method, Ping};
use ade_rpc::Connection;
use ade_runtime::{Child, Compatibility, Endpoint, Exit, Logins, Stream, variables_of};
use secrecy::ExposeSecret;
use semver::Version;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::{Shared, intake};
use crate::util::{blocking, lock};
use crate::{Error, Result};

/// How long after its socket has gone a runtime's exit may take to show.
const EXIT_LAG: Duration = Duration::from_secs(2);

/// What is still known of a runtime when the connection to it has ended.
#[derive(Clone, Default)]
pub(super) struct Peer {
    pub(super) endpoint: PathBuf,
    pub(super) version: Option<String>,
    pub(super) pid: Option<u32>,
    /// Not known of a runtime that another client started.
    pub(super) logins: Option<Logins>,
}

pub(crate) struct Link {
    connection: Connection,
    pub(super) endpoint: Endpoint,
    /// The runtime, if this client started it.
    pub(super) child: Option<Arc<Child>>,
    handshake: Handshake,
    /// What can be made to hold on this runtime.
    pub(crate) site: Site,
    /// Whether the runtime pushes its events. Otherwise they are polled.
    pub(super) pushes: bool,
    disposing: CancellationToken,
    loss: OnceCell<Error>,
}

impl Link {
    /// Shakes hands, and brings the client up to date with the runtime's events.
    pub(super) async fn open(
        shared: &Arc<Shared>,
        stream: Stream,
        endpoint: Endpoint,
    ) -> Result<Arc<Self>> {
        let mut link = Self {
            connection: Connection::open(stream, intake::receiver(shared)),
            endpoint,
            child: lock(&shared.child).clone(),
            handshake: Handshake::default(),
            site: Site::of(&shared.home, None),
            pushes: false,
            disposing: shared.disposing.clone(),
            loss: OnceCell::new(),
        };
        let failed = |cause: Error| {
            let message = format!("the runtime did not complete the handshake: {cause}");
            Error::new(ErrorCode::HandshakeFailed, message).caused_by(cause)
        };
        link.handshake = link.shake_hands().await.map_err(failed)?;
        link.check_version(shared)?;
        link.site = link.find_site(shared).await?;
        link.check_logins(shared)?;
        link.pushes = intake::resume(shared, &link).await.map_err(failed)?;
        *lock(&shared.peer) = Peer {
            endpoint: link.endpoint.as_path().to_owned(),
            version: link.version().map(str::to_owned),
            pid: link.handshake.runtime_info.pid.or(link.child.as_ref().map(|child| child.pid())),
            logins: link.child.as_ref().map(|_| shared.settings.logins),
        };
        Ok(Arc::new(link))
    }

    async fn shake_hands(&self) -> Result<Handshake> {
        let token = self.child.as_ref().map(|child| child.host_token().expose_secret());
        let handshake =
            self.request(&Initialize::new("ade-sdk", std::process::id(), token)).await?;
        self.request(&Initialized::default()).await?;
        Ok(handshake)
    }

    fn check_version(&self, shared: &Shared) -> Result<()> {
        let Compatibility { supported, range, .. } = Compatibility::of(self.version());
        let version = self.version().unwrap_or_default();
        if !supported && shared.settings.require_compatible_runtime {
            let message = format!("runtime {version} is outside {range}; install one inside it");
            return Err(Error::new(ErrorCode::RuntimeIncompatible, message));
        }
        if !supported && lock(&shared.peer).version.as_deref() != self.version() {
            tracing::warn!(version, range, "the runtime is outside the supported range");
        }
        Ok(())
    }

    async fn find_site(&self, shared: &Shared) -> Result<Site> {
        let own = self.child.as_ref().map(|child| child.variables().clone());
        let (home, pid) = (shared.home.clone(), self.handshake.runtime_info.pid);
        blocking(move || Ok(Site::of(&home, own.or_else(|| variables_of(pid?))))).await
    }

    fn check_logins(&self, shared: &Shared) -> Result<()> {
        let can_isolate = self.site.is_prepared() || !self.predates(&Version::new(1, 2, 82));
        let is_isolated = can_isolate && self.site.wants_isolated_logins();
        if shared.settings.logins == Logins::Isolated && !is_isolated && !self.is_scripted() {
            let message = "another client has started this runtime, and not with isolated \
                           sign-ins; end that client, or use another home";
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        Ok(())
    }

    /// Whether it is a mock. That is told all that a runtime with launchers would be.
    pub(crate) fn is_scripted(&self) -> bool {
        self.handshake.capabilities.scripted
    }

    pub(crate) fn lacks_launcher(&self, provider: &Provider) -> bool {
        !self.is_scripted() && self.site.real_program(provider).is_none()
    }

    /// As [`Site::guard`], and so it may block.
    pub(crate) fn guard(&self, provider: &Provider, is_strict: bool) -> Guard {
        match provider {
            Provider::Codex | Provider::Claude | Provider::OpenCode if self.is_scripted() => {
                Guard::Launcher
            }
            _ => self.site.guard(provider, is_strict),
        }
    }

    pub(crate) async fn request<M: Method>(&self, method: &M) -> Result<M::Output> {
        match self.connection.call(method).await {
            Ok(output) => Ok(output),
            Err(ade_rpc::Error::Closed(_)) => Err(self.loss().await),
            Err(error) => Err(Error::rpc(error)),
        }
    }

    pub(crate) async fn call<A: Action>(
        &self,
        session_id: Option<&str>,
        action: &A,
    ) -> Result<A::Output> {
        Ok(self.request(&Call::new(session_id, action)).await?.result.unwrap_or_default())
    }

    pub(super) fn close(&self) {
        self.connection.close();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// Waits until the connection has ended and its last event has been handed on.
    pub(super) async fn closed(&self) -> Error {
        Error::rpc(self.connection.closed().await)
    }

    /// Waits for the connection to end, and tells why: with the runtime's exit, if that is why.
    pub(super) async fn loss(&self) -> Error {
        let closed = self.closed().await;
        if self.disposing.is_cancelled() {
            return Error::disposed();
        }
        let explain = async {
            if let Some(child) = &self.child
                && (child.has_exited() || !self.is_still_served().await)
                && let Ok(exit) = tokio::time::timeout(EXIT_LAG, child.exited()).await
            {
                return exit_error(&exit).caused_by(closed);
            }
            closed
        };
        self.loss.get_or_init(|| explain).await.clone()
    }

    /// A dying process may accept a connection after it has dropped ours, but it answers no call.
    async fn is_still_served(&self) -> bool {
        let Ok(stream) = self.endpoint.connect().await else { return false };
        let answer = Connection::open(stream, drop).call(&Ping::default()).await;
        !matches!(answer, Err(ade_rpc::Error::Closed(_)))
    }

    fn version(&self) -> Option<&str> {
        self.handshake.runtime_info.version.as_deref()
    }

    pub(crate) fn probes_providers(&self) -> bool {
        self.handshake.capabilities.providers.status
    }

    /// One of the flags by which the runtime announces a feature; `None` if it announces nothing.
    pub(crate) fn flag(&self, flag: fn(&ChatFeatures) -> bool) -> Option<bool> {
        self.handshake.capabilities.personal_chats.as_ref().map(flag)
    }

    /// Whether the runtime has action `A`; `None` if it does not list its actions.
    pub(crate) fn lists<A: Action>(&self) -> Option<bool> {
        self.handshake.capabilities.lists::<A>()
    }

    /// Refuses an action that the runtime does not list.
    pub(crate) fn require<A: Action>(&self) -> Result<()> {
        match self.lists::<A>() {
            Some(true) => Ok(()),
            _ => Err(self.unsupported(&format!("has no `{}` action", A::NAME))),
        }
    }

    /// The error for a runtime that, as `lack` puts it, cannot do something.
    pub(crate) fn unsupported(&self, lack: &str) -> Error {
        let version = self.version().unwrap_or("of unknown version");
        Error::new(ErrorCode::Unsupported, format!("runtime {version} {lack}; use a newer one"))
    }

    /// Whether the runtime is older than `release`. A development build is not.
    pub(crate) fn predates(&self, release: &Version) -> bool {
        let version =
            self.version().map(|text| Version::parse(text.trim().trim_start_matches('v')));
        version.and_then(Result::ok).is_some_and(|version| {
            let version = Version::new(version.major, version.minor, version.patch);
            version != Version::new(0, 0, 0) && version < *release
        })
    }
}

pub(super) fn exit_error(exit: &Exit) -> Error {
    let reason = exit.error.as_ref().map(|words| format!(" and said: {words}")).unwrap_or_default();
    Error::new(ErrorCode::TransportClosed, format!("the runtime {exit}{reason}"))
}
