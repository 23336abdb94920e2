//! One connection, and what the runtime behind it can do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ade_confine::{Guard, Site};
use ade_machine::quirks::Features;
use ade_protocol::ErrorCode;
use ade_protocol::action::Action;
use ade_protocol::config::Provider;
use ade_protocol::method::{Call, Handshake, Initialize, Initialized, Method, Ping};
use ade_rpc::Connection;
use ade_runtime::{Child, Compatibility, Endpoint, Exit, Logins, Stream, variables_of};
use secrecy::ExposeSecret;
use semver::Version;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::pulse::{Heartbeat, Pulse};
use super::{Hub, Source, intake};
use crate::util::{blocking, boxed, lock};
use crate::{Error, ErrorKind, Result};

/// How long after its socket has gone a runtime's exit may take to show.
const EXIT_LAG: Duration = Duration::from_secs(2);

/// What is still known of a runtime when the connection to it has ended.
#[derive(Clone, Default)]
pub(crate) struct Peer {
    pub(crate) endpoint: PathBuf,
    pub(crate) version: Option<String>,
    pub(crate) pid: Option<u32>,
    /// Not known of a runtime that another client started.
    pub(crate) logins: Option<Logins>,
}

pub(crate) struct Link {
    connection: Connection,
    pub(crate) endpoint: Endpoint,
    /// The runtime, if this client started it.
    pub(super) child: Option<Arc<Child>>,
    pub(super) handshake: Handshake,
    pub(crate) features: Features,
    /// What can be made to hold on this runtime.
    pub(crate) site: Site,
    /// Whether the runtime pushes its events. Otherwise they are polled.
    pub(crate) pushes: bool,
    pulse: Arc<Pulse>,
    /// Whether another connection follows this one.
    is_mended: bool,
    /// Whether the client would start another runtime in place of a frozen one.
    is_replaceable: bool,
    disposing: CancellationToken,
    loss: OnceCell<Error>,
}

impl Link {
    /// Shakes hands, and brings the client up to date with the runtime's events.
    #[boxed]
    pub(super) async fn open(
        hub: &Arc<Hub>,
        stream: Stream,
        endpoint: Endpoint,
    ) -> Result<Arc<Self>> {
        let pulse = Arc::new(Pulse::default());
        let mut link = Self {
            connection: Connection::open(stream, intake::receiver(hub, pulse.clone())),
            endpoint,
            child: lock(&hub.child).clone(),
            handshake: Handshake::default(),
            features: Features::default(),
            site: Site::of(&hub.home, None),
            pushes: false,
            pulse,
            is_replaceable: matches!(hub.source, Source::Own { .. }),
            is_mended: hub.rules.auto_restart.is_on(),
            disposing: hub.disposing.clone(),
            loss: OnceCell::new(),
        };
        let failed = |cause: Error| {
            let message = format!("the runtime did not complete the handshake: {cause}");
            Error::new(ErrorCode::HandshakeFailed, message).caused_by(cause)
        };
        link.handshake = link.shake_hands().await.map_err(failed)?;
        link.features = Features::of(&link.handshake);
        link.check_version(hub)?;
        link.site = link.find_site(hub).await?;
        link.check_logins(hub)?;
        link.pushes = intake::resume(hub, &link).await.map_err(failed)?;
        *lock(&hub.peer) = Peer {
            endpoint: link.endpoint.as_path().to_owned(),
            version: link.version().map(str::to_owned),
            pid: link.handshake.runtime_info.pid.or(link.child.as_ref().map(|child| child.pid())),
            logins: link.child.as_ref().map(|_| hub.rules.logins),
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

    fn check_version(&self, hub: &Hub) -> Result<()> {
        let Compatibility { supported, range, .. } = Compatibility::of(self.version());
        let version = self.version().unwrap_or_default();
        if !supported && hub.rules.require_compatible_runtime {
            let message = format!("runtime {version} is outside {range}; install one inside it");
            return Err(Error::new(ErrorCode::RuntimeIncompatible, message));
        }
        if !supported && lock(&hub.peer).version.as_deref() != self.version() {
            tracing::warn!(version, range, "the runtime is outside the supported range");
        }
        Ok(())
    }

    async fn find_site(&self, hub: &Hub) -> Result<Site> {
        let own = self.child.as_ref().map(|child| child.variables().clone());
        let (home, pid) = (hub.home.clone(), self.handshake.runtime_info.pid);
        blocking(move || Ok(Site::of(&home, own.or_else(|| variables_of(pid?))))).await
    }

    fn check_logins(&self, hub: &Hub) -> Result<()> {
        let can_isolate = self.site.is_prepared() || !self.predates(&Version::new(1, 2, 82));
        let is_isolated = can_isolate && self.site.wants_isolated_logins();
        if hub.rules.logins == Logins::Isolated && !is_isolated && !self.features.is_scripted {
            let message = "another client has started this runtime, and not with isolated \
                           sign-ins; end that client, or use another home";
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        Ok(())
    }

    pub(crate) fn lacks_launcher(&self, provider: &Provider) -> bool {
        !self.features.is_scripted && self.site.real_program(provider).is_none()
    }

    /// As [`Site::guard`], and so it may block.
    pub(crate) fn guard(&self, provider: &Provider, is_strict: bool) -> Guard {
        match provider {
            Provider::Codex | Provider::Claude | Provider::OpenCode
                if self.features.is_scripted =>
            {
                Guard::Launcher
            }
            _ => self.site.guard(provider, is_strict),
        }
    }

    pub(crate) async fn request<M: Method>(&self, method: &M) -> Result<M::Output> {
        let _waiting = self.pulse.wait();
        let answer = self.connection.call(method).await;
        if matches!(answer, Ok(_) | Err(ade_rpc::Error::Refused(..))) {
            self.pulse.hear();
        }
        match answer {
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

    /// Ends the connection once the runtime has stopped answering.
    pub(super) async fn watch_pulse(&self) {
        self.pulse.stops(|| self.connection.call(&Heartbeat {})).await;
        self.give_up_as_frozen("the runtime");
    }

    pub(crate) fn give_up_as_frozen(&self, what: &str) {
        self.give_up_for_replacement(&format!("{what} had frozen"));
    }

    /// Ends the connection, and has the supervisor replace the runtime.
    pub(crate) fn give_up_for_replacement(&self, why: &str) {
        let message = format!("{why}, so the connection was given up");
        let error = Error::new(ErrorCode::TransportClosed, message).of_kind(ErrorKind::Frozen);
        if self.loss.set(error.retryable(self.is_mended || self.is_replaceable)).is_ok() {
            self.close();
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// Waits until the connection has ended and its last event has been handed on.
    pub(crate) async fn closed(&self) -> Error {
        Error::rpc(self.connection.closed().await)
    }

    /// Waits for the connection to end, and tells why: with the runtime's exit, if that is why.
    #[boxed]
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
        self.loss.get_or_init(|| async { explain.await.retryable(self.is_mended) }).await.clone()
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
